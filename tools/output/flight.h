/* The keys in flight under bloom-dedup --ack: printed, and not yet added to the filter by the far
 * end of the pipeline. A key is in flight until it shows up there, or its time runs out. */
#pragma once

#include <everbloom.h>

/* The filter is only read. Its TTL, if that is shorter, stands in for the timeout. */
void flight_start(evb_filter *filter, int64_t timeout_ms);

/* Like evb_stage() and evb_add_staged(), but a key is new if it is neither in the filter nor in
 * flight, and it is added only to those in flight. Every key is decided. */
void flight_stage(const evb_digest *digests, size_t count, uint8_t *results);
void flight_add_staged(size_t count);

/* Forgets the keys that have shown up or timed out. Returns the milliseconds after which a tool
 * that is waiting should call it again. */
int flight_tend(void);
