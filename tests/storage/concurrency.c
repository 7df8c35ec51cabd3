/* Writers, a remover and readers on one filter, as processes and as threads. */
#include "tests/support/filters.h"
#include "tests/support/generations.h"
#include "tests/support/keys.h"
#include "tests/support/system.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum {
    WRITERS = 4,
    WORKERS = WRITERS + 4, /* a remover, a merger and two readers */
    BATCH = 100,
    BATCHES = 300,
    KEYS = BATCHES * BATCH,
    DOOMED_END = KEYS + KEYS / 2 /* the keys from KEYS to here are for the remover */
};

#ifdef __SANITIZE_THREAD__
/* ThreadSanitizer does not see mremap(). When addresses that one thread gave up that way go to
 * another, it takes the two for a race. So here the same is done by calls that it does see. */
void *mremap(void *old, size_t size, size_t new_size, int flags, ...)
{
    REQUIRE(flags == MREMAP_MAYMOVE);
    void *moved = mmap(NULL, new_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(moved != MAP_FAILED);
    memcpy(moved, old, size < new_size ? size : new_size);
    munmap(old, size);
    return moved;
}
#endif

static struct board {
    enum store store;
    atomic_int next_worker, writers_done;
    atomic_int found_new[BATCHES]; /* keys, counted once they are committed */
} *board;

static void wait_for_all(void)
{
    while (board->next_worker < WORKERS)
        sched_yield();
}

/* Each writer offers every batch, in an order of its own. */
static void write_keys(evb_filter *filter, uint64_t worker)
{
    static const uint64_t strides[WRITERS] = {1, 1, 7, BATCHES - 1};
    for (uint64_t turn = 0; turn < BATCHES; turn++) {
        uint64_t batch = turn * strides[worker] % BATCHES;
        int found_new = 0;
        for (uint64_t key = batch * BATCH; key < (batch + 1) * BATCH; key++) {
            int result = evb_add_new(filter, &key, sizeof key);
            OK(result);
            found_new += result;
        }
        uint64_t luck = next_random(&(uint64_t){turn * WRITERS + worker}) % 40;
        OK(luck == 0 ? evb_checkpoint(filter) : luck < 5 ? evb_sync(filter) : evb_commit(filter));
        board->found_new[batch] += found_new;
    }
    board->writers_done++;
}

static void remove_keys(evb_filter *filter)
{
    for (uint64_t key = KEYS; key < DOOMED_END; key++) {
        REQUIRE(evb_remove(filter, &key, sizeof key) == EVB_REMOVED);
        if ((key + 1) % BATCH == 0)
            OK(evb_commit(filter));
    }
}

static void merge_onto_itself(const char *location)
{
    for (int merges = 0; merges < 5; merges++) {
        while (!board->found_new[merges * BATCHES / 10])
            usleep(1000);
        OK(evb_merge(location, &location, 1, NULL, NULL));
    }
}

static void read_keys(evb_filter **filter, bool reopen)
{
    for (bool last = false; !last;) {
        bool committed[BATCHES];
        last = board->writers_done == WRITERS;
        for (int batch = 0; batch < BATCHES; batch++)
            committed[batch] = board->found_new[batch];
        if (reopen) {
            OK(evb_close(*filter));
            *filter = open_filter(location_in(board->store, SEEN), EVB_READ_ONLY);
        }
        OK(evb_refresh(*filter));
        for (uint64_t first = 0; first < DOOMED_END; first += BATCH) {
            uint64_t present = count_present(*filter, first, first + BATCH);
            REQUIRE(present == BATCH || (!present && (first >= KEYS || !committed[first / BATCH])));
        }
    }
}

static void *work(void *unused)
{
    int worker = board->next_worker++;
    const char *location = location_in(board->store, SEEN);
    evb_filter *filter = open_filter(location, worker > WRITERS ? EVB_READ_ONLY : 0);
    wait_for_all();
    if (worker < WRITERS)
        write_keys(filter, worker);
    else if (worker == WRITERS)
        remove_keys(filter);
    else if (worker == WRITERS + 1)
        merge_onto_itself(location);
    else
        read_keys(&filter, worker % 2);
    OK(evb_close(filter));
    return unused;
}

static void set_up(enum store store)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(board != MAP_FAILED);
    board->store = store;
    evb_filter *filter = open_filter(location_in(store, SEEN), EVB_CREATE);
    add_range(filter, KEYS, DOOMED_END);
    OK(evb_close(filter));
}

static void require_each_key_once(void)
{
    evb_filter *filter = open_filter(location_in(board->store, SEEN), EVB_READ_ONLY);
    for (uint64_t key = 0; key < DOOMED_END; key++)
        REQUIRE(evb_count(filter, &key, sizeof key) == (key < KEYS));
    for (int batch = 0; batch < BATCHES; batch++)
        REQUIRE(board->found_new[batch] == BATCH);
    OK(evb_verify(filter, NULL, NULL));
    OK(evb_close(filter));
}

static void run_threads(void *(*start)(void *), void *argument)
{
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, start, argument) == 0);
    for (int i = 0; i < WORKERS; i++)
        REQUIRE(pthread_join(threads[i], NULL) == 0);
}

START_TEST(processes_find_each_key_new_once)
{
    pid_t children[WORKERS];
    set_up(_i);
    for (int i = 0; i < WORKERS; i++) {
        if (!(children[i] = start_child())) {
            work(NULL);
            _exit(0);
        }
    }
    for (int i = 0; i < WORKERS; i++)
        REQUIRE(!was_killed(children[i]));
    require_each_key_once();
}
END_TEST

START_TEST(threads_find_each_key_new_once)
{
    set_up(_i);
    run_threads(work, NULL);
    require_each_key_once();
}
END_TEST

static void *query(void *filter)
{
    uint64_t worker = board->next_worker++;
    wait_for_all();
    for (uint64_t key = worker; key < KEYS; key += WORKERS)
        REQUIRE(evb_contains(filter, &key, sizeof key) == 1 && info_of(filter).bytes);
    REQUIRE(count_present(filter, 0, KEYS) == KEYS);
    return NULL;
}

START_TEST(threads_share_a_handle_while_it_loads)
{
    evb_filter *filter;
    set_up(_i);
    OK(evb_create(location_in(_i, OTHER),
                  OPTIONS(.variant = QUOTIENT_OR(EVB_SCALABLE), .capacity = 2000000), &filter));
    add_range(filter, 0, KEYS / 2);
    if (on_quotient) /* a small one would be loaded whole by the first query */
        add_range(filter, KEYS, 20 * KEYS);
    OK(evb_checkpoint(filter));
    add_range(filter, KEYS / 2, KEYS);
    OK(evb_close(filter));
    filter = open_filter(location_in(_i, OTHER), EVB_READ_ONLY);
    run_threads(query, filter);
    OK(evb_close(filter));
}
END_TEST

static void *take_a_turn(void *filter)
{
    OK(evb_begin(filter));
    REQUIRE(evb_is_awaited(filter) == 0);
    OK(evb_commit(filter));
    return NULL;
}

START_TEST(a_writer_can_tell_that_another_waits)
{
    pthread_t thread;
    set_up(_i);
    evb_filter *holder = open_filter(location_in(_i, SEEN), 0);
    evb_filter *waiter = open_filter(location_in(_i, SEEN), 0);
    evb_filter *bystander = open_filter(location_in(_i, SEEN), 0);
    OK(evb_begin(holder));
    REQUIRE(evb_is_awaited(holder) == 0);
    REQUIRE(pthread_create(&thread, NULL, take_a_turn, waiter) == 0);
    while (!evb_is_awaited(holder))
        usleep(1000);
    REQUIRE(evb_is_awaited(holder) == 1 && evb_is_awaited(bystander) == 0);
    OK(evb_close(holder));
    REQUIRE(pthread_join(thread, NULL) == 0);
    OK(evb_close(waiter));
    OK(evb_close(bystander));
}
END_TEST

void add_tests(TCase *tests)
{
    ON_BOTH_STORES(tests, a_writer_can_tell_that_another_waits);
    ALSO_ON_QUOTIENT(tests, processes_find_each_key_new_once, STORES);
    ALSO_ON_SMALL_RUNS(tests, threads_find_each_key_new_once, STORES);
    ALSO_ON_QUOTIENT(tests, threads_share_a_handle_while_it_loads, STORES);
}
