/* Times a filter in memory. everbloom and its peers all go through this code. */
#ifndef EVB_BENCH_MEASURE_H
#define EVB_BENCH_MEASURE_H

#include "keys.h"

#include <everbloom.h>

/* Keys lie end to end in `bytes`, so integers and digests can be read there as an array. */
struct key_set {
    evb_key *keys;
    char *bytes;
    size_t count;
};

struct workload {
    enum key_kind kind;     /* -k url|domain|integer|digest|crowded */
    size_t count;           /* -n: keys to add */
    double fpr;             /* -p */
    size_t capacity;        /* -c: where a Bloom filter that grows starts; 0 for its default */
    size_t probes;          /* -a: absent keys, at least, for the measured rate */
    double bits_limit;      /* -b: bits per key that a peer may choose to use */
    size_t threads;         /* -t */
    struct key_set added;   /* filled by generate_keys(), like the next two */
    struct key_set hits;    /* an even sample of the added keys, to remove */
    struct key_set lookups; /* as many keys, each added or absent by the toss of a coin */
};

struct subject {
    void *(*create)(const struct workload *workload);
    void (*add)(void *filter, const struct key_set *keys);
    void (*contains)(void *filter, const struct key_set *keys, uint8_t *results);
    void (*remove)(void *filter, const struct key_set *keys); /* NULL if it cannot */
    double (*bits)(void *filter);
    void (*destroy)(void *filter);
    /* Its calls use the workload's threads themselves. Any other subject has its lookups split
     * evenly among as many threads. No peer lets two threads add to one filter. */
    bool has_threads;
};

/* Returns the arguments after the options, of which there must be at least `least`. */
char **read_options(int argc, char **argv, int least, const char *usage, struct workload *workload);
void generate_keys(struct workload *workload);
double nanoseconds(void);

/* For each line of standard input, makes a new filter and prints a JSON object: nanoseconds per
 * key, bits per key and the measured rate. So several programs can keep their keys in memory and
 * take turns. Adding includes making the filter, since some fault their memory in then and others
 * on first use. */
void measure(const struct subject *subject, const struct workload *workload, const char *name);

#endif
