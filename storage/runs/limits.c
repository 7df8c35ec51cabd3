#include "storage/runs/limits.h"

struct evb_limits evb_limits = {
    /* The table then takes 27 MB, or 38 MB with a TTL, and the records of its changes 25 MB. */
    .table_changes = 3 << 20,
    /* The turn with which a tool begins a bulk load is more, so its long turns find no journal. */
    .bulk_bytes = 2 << 20,
    /* A reader replays a busy journal in about 40 ms, however small its commits, and an idle
     * journal in 2 ms. */
    .busy_journal = 12 << 20,
    .idle_journal = 512 << 10,
    /* A rewrite costs two syncs. */
    .busy_dead = 64 << 10,
    .idle_dead = 1 << 20,
    /* Merging so many takes 20 ms, or 60 ms where the page cache takes 250 MB a second. One call
     * may take a step of a compaction and a step of a rewrite. */
    .step_entries = 2 << 20,
    /* A window is merged within the processor's L2 cache. */
    .window_entries = 8192,
};
