/* A run of records, with the digests of those that have a key. */
#pragma once

#include "tools/input/block.h"

/* The digests lie side by side, so that the library takes them in one call however many records
 * between them have none. A tool that prints nothing needs only `digests` and `key_count`. */
struct batch {
    const char *text;
    const struct record *records;
    size_t count; /* from 1 to EVB_STAGE_MAX */
    const evb_digest *digests;
    size_t key_count; /* may be 0 */
};

/* The first `count` records. */
struct batch batch_head(const struct batch *batch, size_t count);

/* Leaves out the first `count` records. */
void batch_advance(struct batch *batch, size_t count);

/* What became of a record: the library's answer for its key, or why there was no question. */
enum outcome {
    OUTCOME_NO,
    OUTCOME_YES,
    OUTCOME_KEYLESS = RECORD_KEYLESS,
    OUTCOME_HEADING = RECORD_HEADING
};

/* Turns the library's answers, 0 or 1, for the first `answered` keys into one outcome a record, in
 * place: `results` needs room for batch->count. Returns the records that have an outcome, which
 * are all before the first key without an answer. */
struct batch batch_outcomes(const struct batch *batch, size_t answered, uint8_t *results);

/* How many of the first `count` outcomes are `wanted`. */
size_t batch_tally(const uint8_t *outcomes, size_t count, enum outcome wanted);
