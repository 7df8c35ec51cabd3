/* Reads the records of one input on the caller's thread, as pool.c does on several. The Python
 * package compiles this in, so it and all that it uses never print or exit. */
#pragma once

#include "tools/input/cutter.h"
#include "tools/input/parser.h"

/* Starts zeroed, and then cutter_open() is called on `cutter`. */
struct reader {
    struct cutter cutter;
    struct parser parser;
    struct lines unused;
    struct block block;
};

/* Returns 1 as soon as the block has a record, 0 at the end, or -1 with the block's `error` set.
 * Every record before a fault is delivered first. */
int reader_next(struct reader *reader);
void reader_free(struct reader *reader);
