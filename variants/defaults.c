/* Operations for a variant that has nothing to do in them, and parts that all variants share. */
#include "variants/variant.h"

int evb_no_take_back(struct evb_contents *contents, const evb_digest *digests, size_t count,
                     int64_t expiry)
{
    (void)contents, (void)digests, (void)count, (void)expiry;
    return evb_fail(EVB_EMISUSE, "only a quotient filter can take keys back");
}

bool evb_no_look_ahead(struct evb_contents *contents, evb_digest *digests, size_t count)
{
    (void)contents, (void)digests, (void)count;
    return false;
}

int evb_no_rewrite(struct evb_contents *contents, struct evb_rewrite *rewrite,
                   enum evb_rewrite_phase phase)
{
    (void)rewrite, (void)phase;
    return evb_fail(EVB_EMISUSE, "a %s filter is not written in steps", contents->variant->name);
}

int evb_no_key_cells(struct evb_contents *contents, size_t index, evb_digest digest,
                     evb_cell *cells)
{
    (void)contents, (void)digest, (void)cells;
    return evb_check_index("tier", index, 0);
}

int evb_no_tier_cells(struct evb_contents *contents, size_t index, const uint8_t **cells)
{
    (void)contents, (void)cells;
    return evb_check_index("tier", index, 0);
}

int evb_no_run(const struct evb_contents *contents, size_t index, evb_run_info *run)
{
    (void)contents, (void)run;
    return evb_check_index("run", index, 0);
}

int evb_no_parts(struct evb_contents *contents, evb_part_fn *visit, void *context)
{
    (void)contents, (void)visit, (void)context;
    return 0;
}

int evb_no_key_place(struct evb_contents *contents, evb_digest digest, int64_t now,
                     evb_key_info *place)
{
    (void)digest, (void)now, (void)place;
    return evb_fail(EVB_EMISUSE, "a %s filter has tiers, and no parts", contents->variant->name);
}

int evb_check_index(const char *what, size_t index, size_t count)
{
    if (index >= count)
        return evb_fail(EVB_EMISUSE, "there is no %s %zu among its %zu", what, index, count);
    return 0;
}

int evb_append_records(struct evb_contents *contents, struct evb_commit_point *end)
{
    struct evb_store *store = contents->stored->store;
    uint64_t offset = end->offset;
    size_t size;
    TRY(evb_journal_seal(&contents->changes, end, &size));
    return store->ops->write(store, offset, contents->changes.bytes, size);
}
