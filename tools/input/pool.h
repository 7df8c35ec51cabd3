/* Turns a tool's input files into blocks of records and digests, on several threads. The blocks
 * come in order, and hold what one thread would have found. A process has one pool. */
#pragma once

#include "tools/input/block.h"

struct input {
    struct key_rules rules;
    char *const *files; /* "-" is standard input */
    size_t file_count;
    size_t threads; /* the most that work at once, the caller's among them */
    bool selects;   /* the tool passes some records, and calls feed_count_passed() */
    bool summary;   /* feed_finish() gives the counts */
};

static inline bool is_stdin(const char *file)
{
    return strcmp(file, "-") == 0;
}

static inline const char *input_name(const char *file)
{
    return is_stdin(file) ? "standard input" : file;
}

/* The input must outlast the pool. Until there is a filter, blocks come without digests. */
void pool_start(const struct input *input, evb_filter *filter);

/* Also hashes the keys of the block that pool_next() gave last. */
void pool_set_filter(evb_filter *filter);

/* Works until the next block is ready, and then waits for other threads or for input. NULL if the
 * time passed or a signal came. The block lasts until the next call, which must not be made once
 * pool_ended() is true. */
const struct block *pool_next(int wait_ms);

/* Whether the latest block ended the last file, or had an error. No thread then uses the filter. */
bool pool_ended(void);

/* Whether the last file is a table with a header. */
bool pool_found_header(void);
