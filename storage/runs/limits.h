/* The sizes at which a stored quotient filter takes its next step. The library never changes them.
 * Tests lower them, so that a few thousand keys go through every step. */
#pragma once

#include <stdint.h>

extern struct evb_limits {
    uint64_t table_changes; /* past which the table spills; it is flushed at a third of this */
    uint64_t bulk_bytes;    /* of changes that go to the store as a run, and skip the journal */
    uint64_t busy_journal, idle_journal; /* bytes of journal past which a writer flushes */
    uint64_t busy_dead, idle_dead;       /* dead bytes that are too few for a rewrite */
    uint64_t step_entries;               /* that a writer merges in one step of upkeep */
    uint64_t window_entries;             /* that a scan merges at once */
} evb_limits;
