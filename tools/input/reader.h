/* Splits one input into blocks of lines, and finds the key of each line. It needs source.c and
 * nothing else, and never prints or exits. */
#ifndef TOOLS_INPUT_READER_H
#define TOOLS_INPUT_READER_H

#include "tools/input/block.h"
#include "tools/input/source.h"

struct key_rules {
    bool raw;        /* no decoding, trimming or skipping */
    char terminator; /* '\n', or NUL with `raw` */
    char separator;
    bool ignore_unterminated;
    uint64_t field; /* from 1; 0 for the whole line */
};

struct reader {
    evb_key *keys;   /* of the lines in the last block; they point into its text */
    char error[256]; /* cause and way out, with the line's number where that helps */
    char flaw[256];  /* where the first record without a key is, and why it has none */

    struct key_rules rules;
    size_t read_size;
    struct source source;
    uint64_t lines_read;
    uint32_t *ends; /* where the terminators are in the block */
    char *rest;     /* the unfinished line that the last block ended with */
    size_t rest_size;
};

/* `read_size`, at least SOURCE_READ_MIN, limits the bytes of one read() and the lines of a block.
 * False if memory is short; free the reader either way. */
bool reader_init(struct reader *reader, const struct key_rules *rules, size_t read_size);
void reader_free(struct reader *reader);
void block_free(struct block *block);

/* Turns to the next input. The descriptor stays the caller's. */
void reader_start(struct reader *reader, int fd);

/* Returns 1 as soon as there is at least one line, 0 at the end, or -1 with `error` set. Every line
 * before a fault is delivered first. */
int reader_next(struct reader *reader, struct block *block);

#endif
