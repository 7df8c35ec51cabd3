#include "measure.h"

#include <err.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MOST_LOOKUPS 5000000
#define MOST_THREADS 256
#define PROBE_BATCH 65536

static void *allocate(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        err(2, "%zu bytes", size);
    return memory;
}

static enum key_kind kind_named(const char *name)
{
    static const char *const names[] = {"url", "domain", "integer", "digest", "crowded"};
    for (enum key_kind kind = KEY_URL; kind <= KEY_CROWDED; kind++)
        if (strcmp(name, names[kind]) == 0)
            return kind;
    errx(2, "-k takes url, domain, integer, digest or crowded");
}

char **read_options(int argc, char **argv, int least, const char *usage, struct workload *workload)
{
    double values[128] = {['n'] = 1e6, ['p'] = 1e-6, ['b'] = INFINITY, ['t'] = 1};
    *workload = (struct workload){0};
    for (int option; (option = getopt(argc, argv, "k:n:p:c:a:b:t:")) != -1;) {
        if (option == 'k')
            workload->kind = kind_named(optarg);
        else
            values[option] = option == '?' ? 1 : strtod(optarg, NULL);
    }
    if (values['?'] || argc - optind < least || !(values['n'] >= 1000) ||
        !(values['t'] >= 1 && values['t'] <= MOST_THREADS))
        errx(2,
             "usage: [-k KIND] [-n KEYS, from 1000] [-p RATE] [-c CAPACITY] "
             "[-a ABSENT_KEYS] [-t THREADS] %s",
             usage);
    workload->count = (size_t)values['n'];
    workload->fpr = values['p'];
    workload->capacity = (size_t)values['c'];
    workload->probes = (size_t)values['a'];
    workload->bits_limit = values['b'];
    workload->threads = (size_t)values['t'];
    return argv + optind;
}

static struct key_set room_for(size_t count)
{
    return (struct key_set){allocate(count * sizeof(evb_key)), allocate(count * KEY_ROOM), count};
}

/* A processor cannot foresee this, as it could if all the added keys came first. */
static bool is_added(size_t lookup)
{
    return scramble(~lookup) & 1;
}

/* Keys numbered from `first`. If `mixed`, about half of them give way to absent ones. */
static struct key_set fill(struct key_set set, enum key_kind kind, uint64_t first, uint64_t step,
                           bool mixed)
{
    char *at = set.bytes;
    for (size_t i = 0; i < set.count; i++) {
        uint64_t number = mixed && !is_added(i) ? FIRST_ABSENT_KEY + i : first + i * step;
        set.keys[i] = (evb_key){at, write_key(kind, number, at)};
        at += set.keys[i].size;
    }
    return set;
}

void generate_keys(struct workload *workload)
{
    size_t count = workload->count, lookups = count < MOST_LOOKUPS ? count : MOST_LOOKUPS;
    workload->added = fill(room_for(count), workload->kind, 0, 1, false);
    workload->hits = fill(room_for(lookups), workload->kind, 0, count / lookups, false);
    workload->lookups = fill(room_for(lookups), workload->kind, 0, count / lookups, true);
}

double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double per_key(double start, size_t keys)
{
    return (nanoseconds() - start) / (double)keys;
}

static uint8_t results[MOST_LOOKUPS];

/* Checks the results of the lookups, and goes on with as many more absent keys as -a asks for. */
static void print_rate(const struct subject *subject, void *filter, const struct workload *workload)
{
    size_t present = 0, probes = 0;
    for (size_t i = 0; i < workload->lookups.count; i++) {
        if (!is_added(i))
            probes++, present += results[i];
        else if (!results[i])
            errx(2, "a key that was added tests absent");
    }
    struct key_set set = room_for(PROBE_BATCH);
    for (; probes < workload->probes; probes += set.count) {
        fill(set, workload->kind, FIRST_ABSENT_KEY + MOST_LOOKUPS + probes, 1, false);
        subject->contains(filter, &set, results);
        for (size_t i = 0; i < set.count; i++)
            present += results[i];
    }
    free(set.keys);
    free(set.bytes);
    printf(", \"false_positives\": %zu, \"probes\": %zu", present, probes);
}

struct share {
    const struct subject *subject;
    void *filter;
    struct key_set keys;
    uint8_t *results;
    pthread_t thread;
};

static void *look_up_share(void *context)
{
    const struct share *share = context;
    share->subject->contains(share->filter, &share->keys, share->results);
    return NULL;
}

static void look_up(const struct subject *subject, void *filter, const struct workload *workload)
{
    static struct share shares[MOST_THREADS];
    size_t threads = subject->has_threads ? 1 : workload->threads, count = workload->lookups.count;
    for (size_t i = threads; i--;) {
        size_t first = count * i / threads, end = count * (i + 1) / threads;
        evb_key *keys = workload->lookups.keys + first;
        shares[i] = (struct share){
            subject, filter, {keys, (char *)keys->data, end - first}, .results = results + first};
        if (i && pthread_create(&shares[i].thread, NULL, look_up_share, &shares[i]))
            errx(2, "cannot start a thread");
    }
    look_up_share(shares);
    for (size_t i = 1; i < threads; i++)
        pthread_join(shares[i].thread, NULL);
}

static void take_turn(const struct subject *subject, const struct workload *workload)
{
    double start = nanoseconds();
    void *filter = subject->create(workload);
    subject->add(filter, &workload->added);
    printf(", \"add\": %.2f", per_key(start, workload->count));

    explicit_bzero(results, workload->lookups.count);
    start = nanoseconds();
    look_up(subject, filter, workload);
    printf(", \"lookup\": %.2f", per_key(start, workload->lookups.count));
    print_rate(subject, filter, workload);
    printf(", \"bits_per_key\": %.2f", subject->bits(filter) / (double)workload->count);

    if (subject->remove) {
        start = nanoseconds();
        subject->remove(filter, &workload->hits);
        printf(", \"remove\": %.2f", per_key(start, workload->hits.count));
    }
    subject->destroy(filter);
}

void measure(const struct subject *subject, const struct workload *workload, const char *name)
{
    for (char line[2]; fgets(line, sizeof line, stdin);) {
        printf("{\"name\": \"%s\"", name);
        take_turn(subject, workload);
        puts("}");
        fflush(stdout);
    }
}
