/* A piece of input, cut into records. A record is a line, or the lines of one row of a CSV file. */
#pragma once

#include <everbloom.h>
#include <stdbool.h>

enum {
    LINE_SIZE_MAX = 64 << 20, /* without its terminator */
    BLOCK_PADDING = 128       /* bytes that may be read past the end of any record */
};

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
    char *text;
    size_t text_capacity;
    struct record *records;
    size_t count, capacity, key_count, keyless_count;
};

void block_free(struct block *block);

/* Grows the array that `*array` points to, if it cannot hold `count` items. False if memory is
 * short. */
bool make_room(void *array, size_t *capacity, size_t count, size_t item_size);
