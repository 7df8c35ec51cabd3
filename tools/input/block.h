/* A piece of input, cut into records. A record is a line, or the lines of one row of a CSV file. */
#pragma once

#include "tools/input/lines.h"
#include "tools/input/note.h"

#include <everbloom.h>

/* 1 is left out, so that one byte can hold either a kind or a yes or no for the record's key. */
enum record_kind {
    RECORD_KEYED = 0,
    RECORD_KEYLESS = 2, /* its key is missing or empty, or it is not valid */
    RECORD_HEADING = 3  /* the header of a table, or a title above that */
};

struct record {
    uint32_t start;     /* in the block's text */
    uint32_t size : 30; /* with the terminator */
    uint32_t kind : 2;
};

/* Starts zeroed, and is meant to be filled again and again. */
struct block {
    struct lines lines;
    size_t used; /* lines that were parsed; the record in the others needs lines still to come */
    struct record *records;
    size_t count, key_count, keyless_count;
    evb_key *keys;           /* of the records that have one */
    evb_digest *digests;     /* room for those keys' digests */
    char *built, *built_end; /* keys that do not stand in the text as they are */
    size_t capacity;         /* in bytes, of the one allocation that holds these four arrays */

    struct note flaw;      /* where the first record without a key is, and why */
    struct note error;     /* what ends the input after these records, and the way out */
    uint64_t cut_off_line; /* with `acks`: the line, from 1, of a quote that was open at the end */
};

/* The most bytes that the records, keys and digests of these lines can take. */
size_t block_need(const struct lines *lines);

/* Empties the block of records, and makes room for all that its lines can hold. If memory is short,
 * that becomes the lines' fault. */
void block_reset(struct block *block);
void block_free(struct block *block);
