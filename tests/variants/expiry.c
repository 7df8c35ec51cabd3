/* Keys that expire, on a clock that the tests set. Every test runs in both stores. */
#include "tests/support/clock.h"
#include "tests/support/keys.h"
#include "tests/support/rates.h"
#include "tests/support/system.h"

#define TIMED(...) CLOCKED(.variant = QUOTIENT_OR(EVB_SCALABLE), __VA_ARGS__)
#define ON_THE_CLOCK TIMED(.flags = 0)

static evb_filter *create_timed(const char *location, uint64_t capacity, double rate)
{
    return create(location, TIMED(.ttl = TTL / 1000, .capacity = capacity, .fpr = rate));
}

static evb_filter *open_timed_reader(const char *location)
{
    return reopen(location, TIMED(.flags = EVB_READ_ONLY));
}

/* Key n was added at START + n * step. At the rates used here, a key that is gone tests absent. */
static void require_lives(evb_filter *filter, uint64_t added, int64_t step)
{
    for (uint64_t key = 0; key < added; key++) {
        int64_t age = now - START - (int64_t)key * step;
        int present = has_key(filter, key);
        EXPECT(age <= TTL ? present : age < TTL + SLICE || !present,
               "a key is %s at the age of %" PRId64 " ms", present ? "present" : "absent", age);
        REQUIRE(count_present(filter, key, key + 1) == (uint64_t)present);
    }
}

START_TEST(keys_live_from_one_ttl_to_an_eighth_more)
{
    enum { STEP = 1250, KEYS = 150 };
    const char *location = location_in(_i, SEEN);
    evb_filter *writer = create_timed(location, 100, 1e-9), *follower = open_timed_reader(location);
    for (uint64_t key = 0; key < KEYS + 80; key++) {
        now = START + (int64_t)key * STEP;
        if (key < KEYS) {
            REQUIRE((key % 2 ? add_key : add_new_key)(writer, key));
            OK(evb_commit(writer));
            OK(evb_refresh(follower));
        }
        uint64_t added = key < KEYS ? key + 1 : KEYS;
        evb_filter *fresh = open_timed_reader(location);
        require_lives(writer, added, STEP);
        require_lives(follower, added, STEP);
        require_lives(fresh, added, STEP);
        OK(evb_close(fresh));
    }
    OK(evb_close(follower));
    OK(evb_close(writer));
}

START_TEST(keys_age_while_the_filter_is_closed)
{
    static const int64_t offsets[] = {0, 1, SLICE - 1};
    const char *location = location_in(_i, SEEN);
    for (size_t i = 0; i < COUNT(offsets); i++) {
        int64_t added = now = START + offsets[i];
        create_with_range(location, TIMED(.ttl = TTL / 1000, .flags = EVB_REPLACE), 0, 100);
        now = added + TTL;
        evb_filter *filter = reopen(location, ON_THE_CLOCK);
        require_range(filter, 0, 100);
        ck_assert_int_eq(tier_of(filter, 0).expires, START + SLICE + TTL);
        ck_assert_uint_eq(info_of(filter).ttl, TTL / 1000);
        OK(evb_close(filter));

        now = added + TTL + SLICE;
        filter = reopen(location, ON_THE_CLOCK);
        ck_assert_uint_eq(count_present(filter, 0, 100), 0);
        ck_assert_uint_eq(tier_of(filter, 0).flags, EVB_TIER_EXPIRED);
        evb_stats stats = stats_of(filter);
        ck_assert(stats.tiers == 0 && stats.keys == 0 && stats.fpr == 0);
        /* The tier goes once a second gap has confirmed the first. */
        ck_assert(add_new_key(filter, 0) && info_of(filter).tiers == 2);
        now += TTL + SLICE;
        ck_assert(add_new_key(filter, 1) && add_new_key(filter, 2));
        ck_assert_int_gt(tier_of(filter, 0).expires, START + SLICE + TTL);
        OK(evb_close(filter));
    }
}

START_TEST(an_add_renews_a_key_and_a_repeat_held_back_does_not)
{
    const char *location = location_in(_i, SEEN);
    evb_filter *filter = create_timed(location, 100, 1e-9);
    add_range(filter, 0, 1000);
    now += TTL / 2;
    uint64_t staged = 999;
    evb_digest digest;
    uint8_t fresh;
    evb_hash(filter, &(evb_key){&staged, sizeof staged}, 1, &digest);
    ck_assert(evb_stage(filter, &digest, 1, &fresh) == 1 && !fresh);
    OK(evb_add_staged(filter, 0));
    ck_assert(!add_key(filter, 0) && !add_new_key(filter, 998));
    add_range(filter, 1, 500);
    OK(evb_close(filter));
    now += TTL;
    filter = open_timed_reader(location);
    require_range(filter, 0, 500);
    ck_assert_uint_eq(count_present(filter, 500, 1000), 0);
    now += SLICE;
    ck_assert_uint_eq(count_present(filter, 0, 500), 0);
    OK(evb_close(filter));
}

/* ---- Traffic ---- */

/* Ticks. There is one commit in a slice, because each waits for the disk in LMDB. */
enum { PER_TTL = 32 };

struct traffic {
    int store;
    evb_filter *filter;
    uint64_t keys, ticks;
    uint64_t firsts[PER_TTL]; /* the first key of each of the last ticks */
    double rate;
    uint64_t bytes, stored, tiers; /* the most that each has been */
};

/* An LMDB environment never shrinks, so there it is the filter's values that count. */
static uint64_t stored_bytes(const struct traffic *traffic)
{
    evb_info info = info_of(traffic->filter);
    return traffic->store ? info.image_bytes + info.journal_bytes
                          : file_size(location_in(IN_FILE, SEEN));
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Runs for some ticks, and leaves the peaks of those in `traffic`. */
static void run(struct traffic *traffic, uint64_t ticks, uint64_t keys_per_tick)
{
    evb_filter *filter = traffic->filter;
    traffic->bytes = traffic->stored = traffic->tiers = 0;
    while (ticks--) {
        now += TTL / PER_TTL;
        traffic->firsts[traffic->ticks++ % PER_TTL] = traffic->keys;
        add_range(filter, traffic->keys, traffic->keys + keys_per_tick);
        traffic->keys += keys_per_tick;
        if (traffic->ticks % (PER_TTL / 8) == 0)
            OK(evb_commit(filter));
        traffic->bytes = larger(traffic->bytes, info_of(filter).bytes);
        traffic->tiers = larger(traffic->tiers, info_of(filter).tiers);
        traffic->stored = larger(traffic->stored, stored_bytes(traffic));
        if (traffic->ticks % 13 == 0)
            traffic->rate = fmax(traffic->rate, require_rate_kept(filter, 2000));
    }
    require_range(filter, traffic->firsts[traffic->ticks % PER_TTL], traffic->keys);
}

START_TEST(the_rate_holds_and_space_returns_after_a_burst)
{
    enum { STEADY = 500 };
    struct traffic traffic = {
        .store = _i, .filter = create_timed(location_in(_i, SEEN), STEADY * PER_TTL, 0.01)};
    run(&traffic, 3 * PER_TTL, STEADY);
    struct traffic before = traffic;
    run(&traffic, PER_TTL / 2, 100 * STEADY);
    require_rate_kept(traffic.filter, 200000);
    struct traffic burst = traffic;
    run(&traffic, 3 * PER_TTL / 2, STEADY);
    run(&traffic, PER_TTL, STEADY);
    note("cells %" PRIu64 ", %" PRIu64 " and %" PRIu64 " bytes, stored %" PRIu64 ", %" PRIu64
         " and %" PRIu64 ", before, in and after the burst",
         before.bytes, burst.bytes, traffic.bytes, before.stored, burst.stored, traffic.stored);
    ck_assert_uint_gt(burst.bytes, 20 * before.bytes);
    require_near((double)traffic.bytes, (double)before.bytes, 0.1);
    ck_assert_uint_le(traffic.stored, before.stored * 5 / 4);

    now += 1000 * TTL;
    ck_assert_uint_eq(count_present(traffic.filter, 0, traffic.keys), 0);
    /* A pause looks like a wrong clock, so the old tiers go as if there had been none. */
    run(&traffic, 3 * PER_TTL / 2, STEADY);
    ck_assert_uint_le(traffic.bytes, before.bytes * 3 / 2);
    run(&traffic, 2 * PER_TTL, STEADY);
    require_near((double)traffic.bytes, (double)before.bytes, 0.1);
    note("at most %.2f of the target", traffic.rate);
    OK(evb_close(traffic.filter));
}

/* The capacity is right, far too small, or far too large. The filter to compare with has the same
 * options but for the TTL, and gets one TTL's keys in the same commits. Its image alone is the
 * measure for stored bytes, and its environment the measure for LMDB's file. */
START_TEST(steady_traffic_keeps_the_filter_level_for_100_ttls)
{
    static const struct {
        double capacity, rate;
    } cases[] = {{1, 1e-6}, {0.01, 1e-6}, {10, 1e-6}, {1, 1e-3}, {1, 0.1}};
    int store = _i % STORES;
    double share = cases[_i / STORES].capacity, rate = cases[_i / STORES].rate;
    uint64_t per_tick = large_runs() ? 20000 : 1000;
    uint64_t capacity = (uint64_t)((double)(per_tick * PER_TTL) * share);
    struct traffic plain = {.store = store,
                            .filter =
                                create(store ? "lmdb:plain#filter" : location_in(IN_FILE, SEEN),
                                       OPTIONS(.capacity = capacity, .fpr = rate))};
    run(&plain, PER_TTL, per_tick);
    OK(evb_checkpoint(plain.filter));
    uint64_t image = info_of(plain.filter).image_bytes;
    OK(evb_close(plain.filter));
    REQUIRE(store || remove(location_in(IN_FILE, SEEN)) == 0);

    struct traffic traffic = {.store = store,
                              .filter = create_timed(location_in(store, SEEN), capacity, rate)};
    run(&traffic, 3 * PER_TTL, per_tick);
    run(&traffic, 7 * PER_TTL, per_tick);
    struct traffic early = traffic;
    uint64_t environment = store ? file_size("env/data.mdb") : 0;
    run(&traffic, 90 * PER_TTL, per_tick);
    note("%s, capacity %gx, %g: %.2fx the cells, %.2fx the stored bytes, %" PRIu64
         " tiers to %" PRIu64,
         store ? "LMDB" : "file", share, rate, (double)traffic.bytes / (double)plain.bytes,
         (double)traffic.stored / (double)image, traffic.tiers, plain.tiers);
    if (store) {
        uint64_t size = file_size("env/data.mdb"), yardstick = file_size("plain/data.mdb");
        note("%.2fx the environment", (double)size / (double)yardstick);
        ck_assert_uint_le(size, environment * 5 / 4);
        ck_assert_uint_le(size, 2 * yardstick);
    }
    ck_assert(traffic.tiers == early.tiers && traffic.tiers <= 9);
    require_near((double)traffic.bytes, (double)early.bytes, 0.05);
    require_near((double)traffic.stored, (double)early.stored, 0.1);
    ck_assert_uint_le(traffic.bytes, 2 * plain.bytes);
    ck_assert_uint_le(traffic.stored, 2 * image);
    OK(evb_close(traffic.filter));
}

START_TEST(a_clock_that_steps_back_loses_nothing)
{
    static const int64_t steps[] = {1, SLICE, 3 * TTL, START};
    const char *location = location_in(_i % STORES, SEEN);
    evb_filter *filter = create_timed(location, 100, 1e-6);
    for (now = START - TTL; now < START; now += SLICE)
        add_key(filter, 0);
    add_range(filter, 0, 1000);
    now = START - steps[_i / STORES];
    require_range(filter, 0, 1000);
    OK(evb_close(filter));
    filter = reopen(location, ON_THE_CLOCK);
    add_range(filter, 1000, 5000);
    require_range(filter, 0, 5000);
    /* Put right again, the clock must not take the keys that were added meanwhile for old. */
    now = START + TTL;
    add_key(filter, 5000);
    require_range(filter, 0, 5001);
    require_rate_kept(filter, 10000);
    now += SLICE;
    ck_assert_uint_eq(count_present(filter, 0, 5000), 0);
    OK(evb_close(filter));
}

/* ---- Wrong clocks ---- */

enum { RUN = 100 }; /* keys */
#define FAR (40 * TTL)

/* Run n adds its keys at START + n * SLICE, by a clock that is off by `error`. */
static void add_run(const char *location, uint64_t n, int64_t error)
{
    evb_filter *filter;
    now = START + (int64_t)n * SLICE + error;
    OK(evb_open(location,
                TIMED(.flags = EVB_CREATE | EVB_NO_SYNC, .ttl = TTL / 1000, .capacity = 16 * RUN,
                      .fpr = 1e-9),
                &filter));
    uint64_t first = n * RUN + (error ? NEVER_ADDED / 2 : 0);
    add_range(filter, first, first + RUN / 2);
    add_range(filter, first + RUN / 2, first + RUN);
    OK(evb_close(filter));
    now -= error;
}

/* From now on, the keys of the first `runs` runs must live exactly as long as they should. */
static void require_runs(const char *location, int64_t runs, uint64_t most_tiers)
{
    evb_filter *filter = open_timed_reader(location);
    int64_t then = now;
    for (; now <= then + TTL + SLICE; now += SLICE)
        for (int64_t n = 0; n < runs; n++)
            REQUIRE(count_present(filter, n * RUN, (n + 1) * RUN) ==
                    (now - START - n * SLICE <= TTL ? RUN : 0));
    now = then;
    ck_assert_uint_le(info_of(filter).tiers, most_tiers);
    OK(evb_close(filter));
}

/* The wrong run makes the filter, or is its second, or comes later; and another comes after it. */
START_TEST(a_wrong_clock_changes_the_life_of_no_other_key)
{
    static const uint64_t places[] = {0, 1, 2, 12};
    const char *location = location_in(_i % STORES, SEEN);
    uint64_t place = places[_i / STORES / 2];
    for (uint64_t n = 0; n < 26; n++) {
        if (n == place || n == place + 3)
            add_run(location, n, _i / STORES % 2 ? FAR : -FAR);
        add_run(location, n, 0);
        /* A young filter follows a clock that is behind, and takes a TTL to trust the way back. */
        bool followed = (place == 1 || place == 2) && _i / STORES % 2 == 0 && n < 18;
        require_runs(location, (int64_t)n + 1, followed ? 18 : 14);
    }
}

/* The wrong run lasts for 1 ms across a boundary, or for some slices, or has lulls. It is the
 * filter's first, or follows one run or many. */
START_TEST(a_wrong_run_of_several_slices_changes_the_life_of_no_other_key)
{
    static const int64_t runs_before[] = {0, 1, 12};
    static const struct {
        int64_t step, steps;
    } shapes[] = {{1, 1}, {SLICE, 4}, {2 * SLICE, 2}};
    int64_t runs = runs_before[_i % 3], step = shapes[_i / 3 % 3].step;
    int64_t error = _i / 9 ? -FAR : FAR, start = START + runs * SLICE - 1;
    for (int64_t n = 0; n < runs; n++)
        add_run("f", n, 0);
    evb_filter *filter;
    now = start + error;
    OK(evb_open("f",
                TIMED(.flags = EVB_CREATE | EVB_NO_SYNC, .ttl = TTL / 1000, .fpr = 1e-9,
                      .capacity = 16 * RUN),
                &filter));
    for (int64_t i = 0; i <= shapes[_i / 3 % 3].steps; i++) {
        now = start + error + i * step;
        add_key(filter, NEVER_ADDED / 2 + 2 * i);
        add_key(filter, NEVER_ADDED / 2 + 2 * i + 1);
    }
    OK(evb_close(filter));
    now -= error + 1;
    filter = open_timed_reader("f");
    for (int64_t n = 0; n < runs; n++)
        REQUIRE(count_present(filter, n * RUN, (n + 1) * RUN) ==
                (now - START - n * SLICE < TTL + SLICE ? RUN : 0));
    OK(evb_close(filter));

    int64_t next = (now - START) / SLICE + 1;
    add_run("f", next, 0);
    filter = open_timed_reader("f");
    now += TTL;
    require_range(filter, next * RUN, (next + 1) * RUN);
    now += SLICE;
    ck_assert_uint_eq(count_present(filter, 0, (next + 1) * RUN), 0);
    OK(evb_close(filter));
}

START_TEST(a_clock_that_is_ahead_by_part_of_a_ttl_erases_no_key)
{
    for (uint64_t n = 0; n < 12; n++)
        add_run("f", n, 0);
    add_run("f", 12, TTL / 2);
    add_run("f", 12, 0);
    require_runs("f", 13, 14);
}

START_TEST(keys_stay_expired_when_the_clock_reaches_a_wrong_first_run)
{
    add_run("f", 0, TTL + 3 * SLICE);
    add_run("f", 0, 0);
    add_run("f", 11, 0);
    evb_filter *filter = open_timed_reader("f");
    ck_assert_uint_eq(count_present(filter, 0, RUN), 0);
    OK(evb_close(filter));
}

START_TEST(runs_many_ttls_apart_free_their_space)
{
    for (uint64_t day = 0; day < 10; day++)
        for (uint64_t n = 0; n < 2; n++)
            add_run("f", day * 24 * 8 + n, 0);
    evb_filter *filter = reopen("f", ON_THE_CLOCK);
    OK(evb_checkpoint(filter));
    OK(evb_close(filter));
    filter = open_timed_reader("f");
    /* Those of the last two runs are left. */
    ck_assert_uint_eq(on_quotient ? keys_held(filter) : info_of(filter).tiers,
                      on_quotient ? 4 * RUN : 4);
    OK(evb_close(filter));
}

START_TEST(a_filter_made_empty_under_a_wrong_clock_keeps_no_trace_of_it)
{
    now += _i ? FAR : -FAR;
    OK(evb_close(create("f", TIMED(.ttl = TTL / 1000, .capacity = 16 * RUN, .fpr = 1e-9))));
    add_run("f", 0, 0);
    require_runs("f", 1, 1);
}

/* Each of two shards has a wrong run, and then the merges themselves have a wrong clock or not. */
START_TEST(a_wrong_clock_does_not_spread_by_merging)
{
    for (uint64_t n = 0; n < 4; n++)
        add_run(n % 2 ? "a" : "b", n, 0);
    int64_t error = _i % 2 ? FAR : -FAR;
    if (_i / 2) {
        now += error;
    } else {
        add_run("a", 3, error);
        add_run("b", 3, error + TTL);
    }
    merge("all", INPUTS("a", "b"), ON_THE_CLOCK);
    merge("all", INPUTS("all"), ON_THE_CLOCK);
    for (uint64_t n = 4; n < 16; n++) {
        add_run("all", n, 0);
        require_runs("all", (int64_t)n + 1, 14);
    }
}

START_TEST(clocks_that_differ_a_little_share_a_tier)
{
    evb_filter *filter = create_timed(NULL, 10000, 1e-6);
    for (uint64_t key = 0; key < 100; key++) {
        now = START - 1 + (int64_t)(key % 2);
        add_key(filter, key);
    }
    evb_stats stats = stats_of(filter);
    ck_assert(on_quotient ? stats.expiring[1].keys == 99 : stats.tiers == 2);
    OK(evb_close(filter));
}

/* After a pause, trusted time is far behind both clocks, and so cannot hold them together. */
START_TEST(clocks_that_differ_a_little_share_a_tier_after_a_pause)
{
    evb_filter *filter = create_timed(NULL, 10000, 1e-6);
    add_key(filter, NEVER_ADDED / 2);
    for (uint64_t key = 0; key < 100; key++) {
        now = START + FAR - 1 + (int64_t)(key % 2);
        add_key(filter, key);
    }
    evb_stats stats = stats_of(filter);
    ck_assert(on_quotient ? stats.expiring[1].keys == 99 : stats.tiers == 2);
    OK(evb_close(filter));
}

START_TEST(room_ends_with_the_slice)
{
    evb_filter *filter = create_timed(NULL, 10000, 1e-6);
    add_key(filter, 0);
    now += SLICE - 1;
    uint64_t room = stats_of(filter).room;
    ck_assert_uint_gt(room, 1000);
    add_range(filter, 1, room / 2);
    ck_assert_uint_eq(info_of(filter).tiers, 1);
    now++;
    ck_assert_uint_eq(stats_of(filter).room, 0);
    add_key(filter, room);
    ck_assert(info_of(filter).tiers == 2 && stats_of(filter).room > 0);
    OK(evb_close(filter));
}

/* ---- Merging ---- */

START_TEST(merged_keys_keep_their_own_lives)
{
    enum { STEP = 700, KEYS = 200, SHARDS = 3 };
    const char *inputs[SHARDS], *output = location_in(_i, SHARDS);
    evb_filter *shards[SHARDS];
    for (int i = 0; i < SHARDS; i++)
        shards[i] = create_timed(inputs[i] = location_in(_i, i), i ? 100 : 5000, 1e-9);
    for (uint64_t key = 0; key < KEYS; key++) {
        now = START + (int64_t)key * STEP;
        add_key(shards[key % SHARDS], key);
    }
    for (int i = 0; i < SHARDS; i++)
        OK(evb_close(shards[i]));
    ck_assert(merge(output, inputs, SHARDS, ON_THE_CLOCK).tiers_folded > 0 || on_quotient);
    evb_filter *all = reopen(output, TIMED(.ttl = TTL / 1000));
    for (uint64_t key = KEYS; key < 3 * KEYS; key++) {
        now = START + (int64_t)key * STEP;
        add_key(all, key);
        if (key % 5 == 0)
            require_lives(all, key + 1, STEP);
    }
    OK(evb_close(all));
}

START_TEST(shards_that_take_the_result_back_stay_level)
{
    enum { SHARDS = 4, EACH = 400, ROUNDS = 64, ROUNDS_PER_TTL = 16 };
    const char *inputs[SHARDS], *all = location_in(_i, SHARDS);
    for (int i = 0; i < SHARDS; i++)
        OK(evb_close(create_timed(inputs[i] = location_in(_i, i), 5000, 0.01)));
    uint64_t keys = 0, peaks[ROUNDS / ROUNDS_PER_TTL] = {0};
    for (uint64_t round = 0; round < ROUNDS; round++, now += TTL / ROUNDS_PER_TTL) {
        for (int i = 0; i < SHARDS; i++, keys += EACH) {
            evb_filter *shard = reopen(inputs[i], ON_THE_CLOCK);
            if (round >= ROUNDS_PER_TTL)
                require_range(shard, (round - ROUNDS_PER_TTL) * SHARDS * EACH, keys - i * EACH);
            add_range(shard, keys, keys + EACH);
            require_rate_kept(shard, 500);
            OK(evb_close(shard));
        }
        uint64_t *peak = &peaks[round / ROUNDS_PER_TTL];
        *peak = larger(*peak, merge(all, inputs, SHARDS, TIMED(.flags = EVB_REPLACE)).bytes);
        for (int i = 0; i < SHARDS; i++)
            merge(inputs[i], INPUTS(inputs[i], all), ON_THE_CLOCK);
    }
    note("at most %" PRIu64 ", %" PRIu64 ", %" PRIu64 " and %" PRIu64 " bytes, TTL by TTL",
         peaks[0], peaks[1], peaks[2], peaks[3]);
    ck_assert_uint_le(peaks[3], peaks[1] * 5 / 4);
}

START_TEST(inputs_that_have_expired_merge_to_a_usable_filter)
{
    const char *a = location_in(_i, SEEN), *b = location_in(_i, 1);
    create_with_range(a, TIMED(.ttl = TTL / 1000, .capacity = 100), 0, 100);
    create_with_range(b, TIMED(.ttl = TTL / 1000, .capacity = 100), 100, 200);
    now += 2 * TTL;
    evb_merge_report report = merge(a, INPUTS(a, b), ON_THE_CLOCK);
    /* A quotient filter counts the bytes of expired keys until later ones confirm the clock. */
    ck_assert(report.keys == 0 && (report.bytes == 0 || on_quotient));
    evb_filter *filter = reopen(a, ON_THE_CLOCK);
    ck_assert(count_present(filter, 0, 200) == 0 && stats_of(filter).keys == 0);
    ck_assert(add_new_key(filter, 0) && has_key(filter, 0));
    OK(evb_close(filter));
}

START_TEST(a_union_runs_on_the_clock_that_it_is_given)
{
    evb_filter *inputs[2], *united;
    for (int i = 0; i < 2; i++)
        add_key(inputs[i] = create_timed(location_in(_i, i), 100, 1e-9), i);
    OK(evb_union(inputs, 2, ON_THE_CLOCK, NULL, &united));
    require_lives(united, 2, 0);
    now += TTL + SLICE;
    require_lives(united, 2, 0);
    OK(evb_close(united));
    OK(evb_close(inputs[0]));
    OK(evb_close(inputs[1]));
}

START_TEST(different_ttls_are_refused_by_name)
{
    const char *a = location_in(_i, SEEN), *b = location_in(_i, 1), *c = location_in(_i, 2);
    create_with_range(a, OPTIONS(.capacity = 10, .ttl = 30 * 86400), 0, 1);
    create_with_range(b, OPTIONS(.capacity = 10, .ttl = 5400), 0, 1);
    create_with_range(c, OPTIONS(.capacity = 10), 0, 1);
    REFUSED(evb_merge("out", INPUTS(a, b), NULL, NULL), EVB_EMISMATCH, a, b, "TTL", "30d", "90m");
    REFUSED(evb_merge("out", INPUTS(c, b), NULL, NULL), EVB_EMISMATCH, c, b, "TTL", "none", "90m");
}

START_TEST(runs_far_apart_learn_their_size)
{
    enum { KEYS = 20000, RUNS = 12 };
    evb_filter *filter = create_timed(location_in(_i, SEEN), 100, 1e-6);
    for (uint64_t run = 0; run < RUNS; run++) {
        now = START + (int64_t)run * 3 * SLICE;
        add_range(filter, run * KEYS, (run + 1) * KEYS);
    }
    ck_assert_uint_eq(info_of(filter).tiers,
                      4); /* the runs alive at the last but one, and the last */
    OK(evb_close(filter));
}

START_TEST(a_union_without_options_keeps_its_inputs_clock)
{
    evb_filter *filter = create_timed(location_in(_i, SEEN), 100, 1e-9), *both;
    add_range(filter, 0, 100);
    OK(evb_union(&filter, 1, NULL, NULL, &both));
    require_range(both, 0, 100);
    now += TTL + SLICE;
    ck_assert_uint_eq(count_present(both, 0, 100), 0);
    OK(evb_close(both));
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    ON_BOTH_STORES(tests, runs_far_apart_learn_their_size);
    ALSO_ON_QUOTIENT(tests, a_union_without_options_keeps_its_inputs_clock, STORES);
    ALSO_ON_SMALL_RUNS(tests, keys_live_from_one_ttl_to_an_eighth_more, STORES);
    ON_BOTH_STORES(tests, keys_age_while_the_filter_is_closed);
    ALSO_ON_SMALL_RUNS(tests, an_add_renews_a_key_and_a_repeat_held_back_does_not, STORES);
    ON_BOTH_STORES(tests, the_rate_holds_and_space_returns_after_a_burst);
    tcase_add_loop_test(tests, steady_traffic_keeps_the_filter_level_for_100_ttls, 0,
                        (large_runs() ? 5 : 2) * STORES);
    ALSO_ON_QUOTIENT(tests, a_clock_that_steps_back_loses_nothing, 4 * STORES);
    ALSO_ON_QUOTIENT(tests, a_wrong_clock_changes_the_life_of_no_other_key, 8 * STORES);
    ALSO_ON_QUOTIENT(tests, a_filter_made_empty_under_a_wrong_clock_keeps_no_trace_of_it, 2);
    ALSO_ON_QUOTIENT(tests, a_wrong_clock_does_not_spread_by_merging, 4);
    ALSO_ON_QUOTIENT(tests, clocks_that_differ_a_little_share_a_tier, 1);
    ALSO_ON_QUOTIENT(tests, clocks_that_differ_a_little_share_a_tier_after_a_pause, 1);
    ALSO_ON_QUOTIENT(tests, a_wrong_run_of_several_slices_changes_the_life_of_no_other_key, 18);
    ALSO_ON_QUOTIENT(tests, a_clock_that_is_ahead_by_part_of_a_ttl_erases_no_key, 1);
    ALSO_ON_QUOTIENT(tests, keys_stay_expired_when_the_clock_reaches_a_wrong_first_run, 1);
    ALSO_ON_QUOTIENT(tests, runs_many_ttls_apart_free_their_space, 1);
    tcase_add_test(tests, room_ends_with_the_slice);
    ALSO_ON_SMALL_RUNS(tests, merged_keys_keep_their_own_lives, STORES);
    ALSO_ON_QUOTIENT(tests, shards_that_take_the_result_back_stay_level, STORES);
    ALSO_ON_QUOTIENT(tests, inputs_that_have_expired_merge_to_a_usable_filter, STORES);
    ALSO_ON_QUOTIENT(tests, a_union_runs_on_the_clock_that_it_is_given, STORES);
    ON_BOTH_STORES(tests, different_ttls_are_refused_by_name);
}
