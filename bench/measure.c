#include "measure.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MOST_LOOKUPS 5000000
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
    static const char *const names[] = {"url", "domain", "integer"};
    for (enum key_kind kind = KEY_URL; kind <= KEY_INTEGER; kind++)
        if (strcmp(name, names[kind]) == 0)
            return kind;
    errx(2, "-k takes url, domain or integer");
}

char **read_options(int argc, char **argv, int least, const char *usage, struct workload *workload)
{
    double values[128] = {['n'] = 1e6, ['p'] = 1e-6, ['r'] = 3, ['b'] = INFINITY};
    *workload = (struct workload){0};
    for (int option; (option = getopt(argc, argv, "k:n:p:c:a:b:r:")) != -1;) {
        if (option == 'k')
            workload->kind = kind_named(optarg);
        else
            values[option] = option == '?' ? 1 : strtod(optarg, NULL);
    }
    if (values['?'] || argc - optind < least || !(values['n'] >= 1000 && values['r'] >= 1))
        errx(2,
             "usage: [-k url|domain|integer] [-n KEYS, from 1000] [-p RATE] [-c CAPACITY] "
             "[-a ABSENT_KEYS] [-r REPEATS] %s",
             usage);
    workload->count = (size_t)values['n'];
    workload->fpr = values['p'];
    workload->capacity = values['c'] ? (size_t)values['c'] : workload->count / 100;
    workload->probes = (size_t)values['a'];
    workload->bits_limit = values['b'];
    workload->repeats = (int)values['r'];
    return argv + optind;
}

static struct key_set room_for(size_t count)
{
    return (struct key_set){allocate(count * sizeof(evb_key)), allocate(count * KEY_ROOM), count};
}

static struct key_set fill(struct key_set set, enum key_kind kind, uint64_t first, uint64_t step)
{
    char *at = set.bytes;
    for (size_t i = 0; i < set.count; i++) {
        set.keys[i] = (evb_key){at, write_key(kind, first + i * step, at)};
        at += set.keys[i].size;
    }
    return set;
}

void generate_keys(struct workload *workload)
{
    size_t count = workload->count, lookups = count < MOST_LOOKUPS ? count : MOST_LOOKUPS;
    workload->added = fill(room_for(count), workload->kind, 0, 1);
    workload->hits = fill(room_for(lookups), workload->kind, 0, count / lookups);
    workload->misses = fill(room_for(lookups), workload->kind, FIRST_ABSENT_KEY, 1);
}

double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void keep_best(double *best, double start, size_t keys)
{
    *best = fmin(*best, (nanoseconds() - start) / (double)keys);
}

/* Returns how many of the keys test present. */
static size_t look_up(const struct subject *subject, void *filter, const struct key_set *keys,
                      double *best)
{
    static uint8_t results[MOST_LOOKUPS];
    explicit_bzero(results, keys->count);
    double start = nanoseconds();
    subject->contains(filter, keys, results);
    keep_best(best, start, keys->count);
    size_t present = 0;
    for (size_t i = 0; i < keys->count; i++)
        present += results[i];
    return present;
}

/* Goes on from the `*probes` absent keys tried so far, and returns the new false positives. */
static size_t probe_further(const struct subject *subject, void *filter,
                            const struct workload *workload, size_t *probes)
{
    struct key_set set = room_for(PROBE_BATCH);
    size_t present = 0;
    for (double unused = 0; *probes < workload->probes; *probes += set.count) {
        fill(set, workload->kind, FIRST_ABSENT_KEY + *probes, 1);
        present += look_up(subject, filter, &set, &unused);
    }
    free(set.keys);
    free(set.bytes);
    return present;
}

void measure(const struct subject *subject, const struct workload *workload, const char *name)
{
    double add = INFINITY, hit = INFINITY, miss = INFINITY, removal = INFINITY, bits = 0;
    size_t false_positives = 0, probes = workload->misses.count;
    for (int left = workload->repeats; left > 0; left--) {
        double start = nanoseconds();
        void *filter = subject->create(workload);
        subject->add(filter, &workload->added);
        keep_best(&add, start, workload->count);
        if (look_up(subject, filter, &workload->hits, &hit) != workload->hits.count)
            errx(2, "%s gave a false negative", name);
        false_positives = look_up(subject, filter, &workload->misses, &miss);
        if (left == 1)
            false_positives += probe_further(subject, filter, workload, &probes);
        bits = subject->bits(filter);
        if (subject->remove) {
            start = nanoseconds();
            subject->remove(filter, &workload->hits);
            keep_best(&removal, start, workload->hits.count);
        }
        subject->destroy(filter);
    }
    printf("{\"name\": \"%s\", \"add\": %.2f, \"hit\": %.2f, \"miss\": %.2f, ", name, add, hit,
           miss);
    if (subject->remove)
        printf("\"remove\": %.2f, ", removal);
    printf("\"bits_per_key\": %.2f, \"false_positives\": %zu, \"probes\": %zu}\n",
           bits / (double)workload->count, false_positives, probes);
}
