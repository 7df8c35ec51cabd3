/* Operations for a variant that has nothing to do in them, and parts that all variants share. */
#include "variants/variant.h"

int evb_no_take_back(struct evb_contents *, const evb_digest *, size_t, int64_t)
{
    return evb_fail(EVB_EMISUSE, "only a quotient filter can take keys back");
}

bool evb_no_look_ahead(struct evb_contents *, evb_digest *, size_t)
{
    return false;
}

int evb_no_rewrite(struct evb_contents *contents, struct evb_rewrite *, enum evb_rewrite_phase)
{
    return evb_fail(EVB_EMISUSE, "a %s filter is not written in steps", contents->variant->name);
}

int evb_no_key_cells(struct evb_contents *, size_t index, evb_digest, evb_cell *)
{
    return evb_check_index("tier", index, 0);
}

int evb_no_tier_cells(struct evb_contents *, size_t index, const uint8_t **)
{
    return evb_check_index("tier", index, 0);
}

int evb_no_run(const struct evb_contents *contents, size_t index, evb_run_info *run)
{
    (void)contents, (void)run;
    return evb_check_index("run", index, 0);
}

int evb_no_parts(struct evb_contents *, evb_part_fn *, void *)
{
    return 0;
}

int evb_no_key_place(struct evb_contents *contents, evb_digest, int64_t, evb_key_info *)
{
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
