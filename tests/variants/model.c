/* Random operations against an exact multiset, at rates so loose that keys collide all the time.
 * Whatever happens, no key that the multiset holds may test absent or be counted too low. */
#include "tests/support/filters.h"
#include "tests/support/rates.h"

enum { KEYS = 6000, BATCH = 150, STEPS = 300 };

struct multiset {
    uint32_t counts[KEYS];
};

struct model {
    uint64_t random;
    evb_options options;
    const char *location, *shard;
    evb_filter *filter;
    bool counting;
    struct multiset held, committed;
    uint64_t collisions, merges, removals;
};

static uint64_t below(struct model *model, uint64_t limit)
{
    return next_random(&model->random) % limit;
}

static uint64_t numbers[KEYS];
static evb_key all_keys[KEYS];

static void require_held(evb_filter *filter, struct model *model, const struct multiset *set)
{
    static uint8_t found[KEYS], counts[KEYS];
    OK(evb_contains_batch(filter, all_keys, KEYS, found));
    OK(evb_count_batch(filter, all_keys, KEYS, counts));
    for (size_t key = 0; key < KEYS; key++) {
        uint32_t most = model->counting ? 15 : 1;
        EXPECT(counts[key] >= (set->counts[key] < most ? set->counts[key] : most),
               "key %zu is held %u times, and counted %u", key, set->counts[key], counts[key]);
        REQUIRE(found[key] == !!counts[key]);
        model->collisions += found[key] && !set->counts[key];
    }
}

/* A few keys come up so often that their counters stick. */
static void change(struct model *model, evb_filter *filter, struct multiset *set,
                   enum evb_operation operation)
{
    evb_key keys[BATCH];
    evb_digest digests[BATCH];
    uint8_t results[BATCH];
    uint64_t chosen[BATCH];
    size_t count = 0;
    uint64_t start = below(model, KEYS), run = below(model, 2);
    for (uint64_t tries = 1 + below(model, BATCH); tries--;) {
        uint64_t key = run ? (start + tries) % KEYS : below(model, below(model, 20) ? KEYS : 5);
        if (operation == EVB_OP_REMOVE && !set->counts[key])
            continue;
        set->counts[key] -= operation == EVB_OP_REMOVE;
        keys[count] = all_keys[chosen[count] = key];
        count++;
    }
    evb_hash(filter, keys, count, digests);
    int result = evb_apply(filter, operation, digests, count, results);
    if (result != EVB_EFULL || model->options.variant >= EVB_SCALABLE)
        OK(result);
    for (size_t i = 0; i < count && results[i] != EVB_SKIPPED; i++) {
        uint32_t *held = &set->counts[chosen[i]];
        if (operation == EVB_OP_REMOVE) {
            REQUIRE(results[i] != EVB_ABSENT);
            *held += results[i] == EVB_AMBIGUOUS;
            model->removals += results[i] == EVB_REMOVED;
        } else {
            REQUIRE(!results[i] || !*held);
            *held += operation == EVB_OP_ADD || results[i];
        }
    }
}

static void commit(struct model *model)
{
    OK(evb_commit(model->filter));
    model->committed = model->held;
}

/* The handle stays open, and finds the result in its filter's place. */
static void merge_a_shard(struct model *model)
{
    static struct multiset added;
    evb_options options = model->options;
    options.flags = EVB_REPLACE;
    options.capacity >>= below(model, 2);
    evb_filter *shard = create(model->shard, &options);
    added = (struct multiset){0};
    for (uint64_t batches = below(model, 6); batches--;)
        change(model, shard, &added, EVB_OP_ADD);
    OK(evb_close(shard));
    commit(model);
    int result = evb_merge(model->location, INPUTS(model->shard, model->location),
                           OPTIONS(.flags = EVB_NO_SYNC), NULL);
    if (result == EVB_ERATE)
        return;
    OK(result);
    OK(evb_refresh(model->filter));
    for (size_t key = 0; key < KEYS; key++)
        model->held.counts[key] += added.counts[key];
    model->committed = model->held;
    model->merges++;
}

static void step(struct model *model, bool merging)
{
    uint64_t choice = below(model, 100);
    if (choice < 25) {
        change(model, model->filter, &model->held, EVB_OP_ADD);
    } else if (choice < 45) {
        change(model, model->filter, &model->held, EVB_OP_ADD_NEW);
    } else if (choice < 75) {
        for (int i = 0; i < 3 && model->counting; i++)
            change(model, model->filter, &model->held, EVB_OP_REMOVE);
    } else if (choice < 85) {
        commit(model);
    } else if (choice < 88) {
        OK(evb_abort(model->filter));
        model->held = model->committed;
    } else if (choice < 91) {
        OK(evb_checkpoint(model->filter));
        commit(model);
    } else if (choice < 96) {
        commit(model);
        OK(evb_close(model->filter));
        model->filter = reopen(model->location, NULL);
    } else if (merging) {
        merge_a_shard(model);
    }
}

START_TEST(no_held_key_is_ever_missed)
{
    static struct model model;
    for (uint64_t key = 0; key < KEYS; key++) {
        numbers[key] = key;
        all_keys[key] = (evb_key){&numbers[key], sizeof *numbers};
    }
    uint32_t variant = EVB_CLASSIC + _i % 4;
    model.random = _i;
    model.counting = _i % 2;
    model.location = location_in(_i / 4 % STORES, SEEN);
    model.shard = location_in(IN_FILE, 1);
    model.options = *OPTIONS(.variant = variant, .layout = EVB_LINES + _i / 8 % 2, .seed = _i,
                             .capacity = variant < EVB_SCALABLE ? KEYS / 2 : 20, .fpr = 0.5,
                             .shards = variant < EVB_SCALABLE ? 1 : 2);
    model.filter = create(model.location, &model.options);
    evb_filter *reader = reopen(model.location, OPTIONS(.flags = EVB_READ_ONLY));
    /* Half of the runs that grow do so for a while before any merge takes their order away. */
    int first_merge = variant >= EVB_SCALABLE && below(&model, 2) ? STEPS / 2 : 0;
    for (int i = 0; i < STEPS; i++) {
        step(&model, i >= first_merge);
        if (i % 3 == 0)
            require_held(model.filter, &model, &model.held);
        if (i % 25)
            continue;
        OK(evb_refresh(reader));
        require_held(reader, &model, &model.committed);
        require_rate_kept(model.filter, 2000);
    }
    commit(&model);
    OK(evb_refresh(reader));
    require_same_cells(reader, model.filter);
    ck_assert(model.collisions > 1000 && (!model.counting || model.removals > 100));
    if (!large_runs())
        ck_assert_uint_gt(model.merges, 0);
    OK(evb_close(reader));
    OK(evb_close(model.filter));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_held_key_is_ever_missed, 0, large_runs() ? 320 : 16);
}
