/* Leases, between handles and processes. */
#include "tests/support/filters.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

enum { KEYS = 5000, VARIANTS = EVB_QUOTIENT };

#define RATE 1e-8

static evb_digest digests[KEYS];

static evb_filter *create_variant(const char *location, uint32_t variant)
{
    evb_filter *filter =
        create(location, OPTIONS(.variant = variant, .capacity = KEYS, .fpr = RATE));
    for (uint64_t key = 0; key < KEYS; key++)
        evb_hash(filter, &(evb_key){&key, sizeof key}, 1, &digests[key]);
    return filter;
}

/* Leases those that are new, and returns how many. */
static size_t take(evb_filter *filter, size_t first, size_t end, uint64_t timeout_ms)
{
    uint8_t results[KEYS];
    size_t leased = 0;
    for (int decided; first < end; first += (size_t)decided) {
        OK(decided = evb_stage(filter, digests + first, end - first, results));
        size_t fresh = 0;
        for (int i = 0; i < decided; i++)
            fresh += results[i];
        OK(evb_lease_staged(filter, fresh, timeout_ms));
        leased += fresh;
    }
    return leased;
}

static size_t lease(evb_filter *filter, size_t first, size_t end, uint64_t timeout_ms)
{
    size_t leased = take(filter, first, end, timeout_ms);
    OK(evb_commit(filter));
    return leased;
}

static evb_lease_counts leases_of(evb_filter *filter)
{
    evb_lease_counts counts = EVB_INIT(evb_lease_counts);
    OK(evb_count_leases(filter, NULL, 0, &counts));
    return counts;
}

START_TEST(a_leased_key_is_absent_but_new_to_nobody)
{
    const char *location = location_in(_i % STORES, SEEN);
    evb_filter *owner = create_variant(location, 1 + _i / STORES), *other = reopen(location, NULL);
    ck_assert_uint_eq(lease(owner, 0, 10, 0), 10);
    ck_assert_uint_eq(lease(other, 0, 20, 0), 10);
    ck_assert_uint_eq(lease(owner, 0, 3000, 0), 2980); /* the table grows under the other handle */
    ck_assert_uint_eq(count_present(owner, 0, 3000), 0);
    ck_assert(leases_of(other).own == 10 && leases_of(other).others == 2990);

    uint8_t results[KEYS];
    OK(evb_apply(other, EVB_OP_ADD_NEW, digests + 2990, 20, results));
    for (size_t i = 0; i < 20; i++)
        ck_assert_int_eq(results[i], i >= 10);
    ck_assert(!add_new_key(other, 0) && add_key(other, 1));
    OK(evb_add_leased(other, digests, 5)); /* not its own */
    OK(evb_commit(other));

    OK(evb_release(owner, digests + 2, 1));
    OK(evb_add_leased(owner, digests, 3000));
    OK(evb_commit(owner));
    ck_assert_uint_eq(count_present(owner, 0, 3010), 3010 - 10 - 1);
    ck_assert_int_eq(count_key(owner, 1), 1);
    OK(evb_close(other));
    ck_assert_uint_eq(lease(owner, 0, 3010, 0), 10 + 1);
    OK(evb_close(owner));
}

START_TEST(a_removal_ends_a_lease_and_its_owner_adds_nothing)
{
    evb_filter *owner = create_variant("f", _i ? EVB_COUNTING : EVB_QUOTIENT);
    evb_filter *other = reopen("f", NULL);
    lease(owner, 0, 2, 0);
    ck_assert_int_eq(remove_key(other, 0), EVB_REMOVED);
    ck_assert_int_eq(remove_key(other, 0), EVB_ABSENT);
    OK(evb_close(other));
    OK(evb_add_leased(owner, (evb_digest[]){digests[0], digests[1], digests[1]}, 3));
    ck_assert(!has_key(owner, 0) && count_key(owner, 1) == 1);
    OK(evb_close(owner));
}

START_TEST(a_key_that_a_union_brings_while_it_is_leased_is_counted_once)
{
    evb_filter *owner = create_variant("f", EVB_QUOTIENT);
    add_range(owner, KEYS, 2 * KEYS);
    OK(evb_checkpoint(owner));
    lease(owner, 0, 100, 0);
    evb_look_ahead(owner, digests, 100); /* its notes are no part of a digest */
    create_with_range("g", OPTIONS(.variant = EVB_QUOTIENT, .fpr = RATE), 0, 50);
    merge("f", INPUTS("f", "g"), OPTIONS(.flags = 0));
    OK(evb_add_leased(owner, digests, 100));
    ck_assert_uint_eq(info_of(owner).keys, KEYS + 100);
    OK(evb_close(owner));
}

/* In memory, and in a file. */
START_TEST(a_lease_ends_at_its_deadline)
{
    evb_filter *filter = create_variant(_i ? "f" : NULL, EVB_QUOTIENT);
    lease(filter, 0, 10, 1);
    lease(filter, 10, 20, UINT64_MAX);
    usleep(5000);
    OK(evb_add_leased(filter, digests, 5));
    ck_assert_uint_eq(lease(filter, 0, 20, 0), 10);
    OK(evb_close(filter));
}

START_TEST(a_filter_that_cannot_grow_keeps_room_for_leased_keys)
{
    evb_filter *owner = create_variant("f", _i ? EVB_COUNTING : EVB_CLASSIC);
    evb_filter *other = reopen("f", NULL);
    ck_assert_uint_eq(lease(owner, 0, KEYS, 0), KEYS);
    uint64_t refused = fill(other, KEYS);
    ck_assert_uint_lt(refused, KEYS + KEYS / 4);
    evb_digest digest;
    evb_hash(other, &(evb_key){&refused, sizeof refused}, 1, &digest);
    REFUSED(evb_stage(other, &digest, 1, &(uint8_t){0}), EVB_EFULL, "5000 in flight");
    ck_assert(add_key(other, 0));
    OK(evb_close(other));
    OK(evb_add_leased(owner, digests, KEYS));
    require_range(owner, 0, refused);
    OK(evb_close(owner));
}

/* The child lives on until the test closes the pipe. */
START_TEST(leases_end_with_their_owner_though_its_child_lives)
{
    evb_filter *filter = create_variant("f", EVB_QUOTIENT);
    lease(filter, 100, 101, 0);
    int ready[2], alive[2];
    REQUIRE(pipe(ready) == 0 && pipe(alive) == 0);
    pid_t pid = fork();
    if (pid == 0) {
        OK(evb_close(filter));
        filter = reopen("f", NULL);
        lease(filter, 0, 10, 0);
        close(alive[1]);
        if (fork() == 0)
            REQUIRE(evb_add_leased(filter, digests, 10) == EVB_EMISUSE &&
                    write(ready[1], "", 1) == 1);
        _exit((int)read(alive[0], &(char){0}, 1));
    }
    REQUIRE(read(ready[0], &(char){0}, 1) == 1);
    ck_assert_uint_eq(lease(filter, 0, 10, 0), 0);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    evb_filter *heir = reopen("f", NULL); /* it takes the dead owner's number */
    ck_assert_uint_eq(lease(heir, 5, 101, 0), 95);
    ck_assert_uint_eq(lease(filter, 0, 10, 0), 5);
    close(alive[1]);
    close(ready[1]);
    REQUIRE(read(ready[0], &(char){0}, 1) == 0); /* the child has gone */
    OK(evb_close(heir));
    OK(evb_close(filter));
    ck_assert_int_lt(access("f.evb-leases", F_OK), 0);
}

/* The first leases have a deadline, and so are in the table. The others are still pending. */
START_TEST(a_child_owns_no_lease_of_a_filter_in_memory)
{
    evb_filter *filter = create_variant(NULL, EVB_QUOTIENT);
    take(filter, 0, 10, 60000);
    take(filter, 10, 20, 0);
    pid_t child = start_child();
    if (child == 0) {
        OK(evb_add_leased(filter, digests, 20));
        REQUIRE(take(filter, 0, 30, 60000) == 30);
        _exit(0);
    }
    ck_assert(!was_killed(child));
    ck_assert_uint_eq(leases_of(filter).own, 20);
    OK(evb_close(filter));
}

/* Against an array of each key's state. A turn is a few calls, so some leases never leave it. */
START_TEST(random_calls_agree_with_a_model)
{
    enum { ABSENT, PRESENT, LEASED }; /* to handle `state - LEASED` */
    static uint8_t states[KEYS];
    uint64_t random = 1 + (uint64_t)_i;
    evb_filter *handles[] = {create_variant("f", EVB_QUOTIENT), reopen("f", NULL)};
    memset(states, ABSENT, sizeof states);
    for (unsigned step = 0, who = 0; step < 4000; step++) {
        unsigned call = next_random(&random) % 7;
        size_t first = next_random(&random) % KEYS, length = 1 + next_random(&random) % 1500;
        size_t count = MIN(length, KEYS - first), fresh = 0;
        evb_filter *filter = handles[who];
        for (uint8_t *state = states + first; state < states + first + count; state++) {
            fresh += *state == ABSENT;
            if (call <= 2 && *state == ABSENT)
                *state = call == 2 ? PRESENT : LEASED + who;
            else if ((call == 3 || call == 4) && *state == LEASED + who)
                *state = call == 3 ? PRESENT : ABSENT;
            else if (call >= 5)
                *state = ABSENT;
        }
        if (call <= 1)
            REQUIRE(take(filter, first, first + count, 0) == fresh);
        else if (call == 3 || call == 4)
            OK((call == 3 ? evb_add_leased : evb_release)(filter, digests + first, count));
        else
            OK(evb_apply(filter, call == 2 ? EVB_OP_ADD_NEW : EVB_OP_REMOVE, digests + first, count,
                         NULL));
        if (next_random(&random) % 4)
            continue;
        OK(evb_commit(filter));
        uint64_t tally[LEASED + 2] = {0};
        for (size_t key = 0; key < KEYS; key++)
            tally[states[key]]++;
        evb_lease_counts counts = leases_of(filter);
        REQUIRE(counts.own == tally[LEASED + who] && counts.others == tally[LEASED + !who]);
        REQUIRE(info_of(filter).keys == tally[PRESENT]);
        who = next_random(&random) % 2;
    }
    OK(evb_commit(handles[1]));
    OK(evb_close(handles[0]));
    OK(evb_close(handles[1]));
}

/* As for a fast consumer: batches overlap, and each is added one batch later, with few commits. */
START_TEST(a_stream_of_leases_lets_each_key_through_once)
{
    enum { BATCH = 4000, BATCHES = 60 };
    static evb_digest batch[BATCH], out[2][BATCH];
    static bool seen[BATCH * BATCHES];
    size_t counts[2] = {0}, total = 0;
    uint64_t random = 1, keys[BATCH];
    evb_filter *filter = create("f", OPTIONS(.flags = 0));
    for (size_t step = 0; step <= BATCHES; step++) {
        uint8_t results[BATCH];
        size_t *count = &counts[step % 2];
        for (size_t i = 0; i < BATCH; i++) {
            keys[i] = MIN(step, BATCHES - 9) * BATCH / 2 + next_random(&random) % (5 * BATCH);
            evb_hash(filter, &(evb_key){&keys[i], sizeof *keys}, 1, &batch[i]);
        }
        REQUIRE(evb_stage(filter, batch, BATCH, results) == BATCH);
        size_t taken = step == BATCHES ? 0 : step % 11 ? BATCH : BATCH / 2;
        for (size_t i = *count = 0; i < taken; i++) {
            REQUIRE(results[i] == !seen[keys[i]]);
            seen[keys[i]] = true;
            out[step % 2][*count] = batch[i];
            *count += results[i];
        }
        OK(evb_lease_staged(filter, *count, 0));
        total += *count;
        if (step % 25 == 24)
            OK(evb_commit(filter));
        OK(evb_add_leased(filter, out[!(step % 2)], counts[!(step % 2)]));
    }
    ck_assert_uint_eq(info_of(filter).keys, total);
    ck_assert_uint_eq(leases_of(filter).own, 0);
    OK(evb_close(filter));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_leased_key_is_absent_but_new_to_nobody, 0, STORES * VARIANTS);
    tcase_add_loop_test(tests, a_removal_ends_a_lease_and_its_owner_adds_nothing, 0, 2);
    tcase_add_test(tests, a_key_that_a_union_brings_while_it_is_leased_is_counted_once);
    tcase_add_loop_test(tests, a_lease_ends_at_its_deadline, 0, 2);
    tcase_add_loop_test(tests, a_filter_that_cannot_grow_keeps_room_for_leased_keys, 0, 2);
    tcase_add_test(tests, leases_end_with_their_owner_though_its_child_lives);
    tcase_add_test(tests, a_child_owns_no_lease_of_a_filter_in_memory);
    tcase_add_test(tests, a_stream_of_leases_lets_each_key_through_once);
    tcase_add_test(tests, random_calls_agree_with_a_model);
}
