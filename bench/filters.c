/* Times everbloom or libbloom on one case. For example: echo | filters -n 5e7 classic batch */
#include "measure.h"

#include <bloom.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHARDS 8

static evb_options options = EVB_INIT(evb_options);
static struct workload work;

static int must(int result)
{
    if (result < 0)
        errx(2, "%s", evb_last_error());
    return result;
}

/* ---- everbloom ---- */

static void *create(const struct workload *workload)
{
    bool fixed = options.variant == EVB_CLASSIC || options.variant == EVB_COUNTING;
    evb_filter *filter;
    options.capacity = fixed ? workload->count : workload->capacity;
    options.fpr = workload->fpr;
    options.threads = workload->threads;
    must(evb_create(NULL, &options, &filter));
    return filter;
}

/* Each kind of key goes through the call that is made for it. */
static void apply(void *filter, enum evb_operation operation, const struct key_set *set,
                  uint8_t *results)
{
    evb_column column = {sizeof column, set->bytes, set->count, sizeof(uint64_t), NULL};
    if (work.kind == KEY_DIGEST || work.kind == KEY_CROWDED)
        must(evb_apply(filter, operation, (const void *)set->bytes, set->count, results));
    else if (work.kind == KEY_INTEGER)
        must(evb_apply_column(filter, operation, &column, results));
    else if (operation == EVB_OP_ADD)
        must(evb_add_batch(filter, set->keys, set->count, results));
    else if (operation == EVB_OP_REMOVE)
        must(evb_remove_batch(filter, set->keys, set->count, results));
    else
        must(evb_contains_batch(filter, set->keys, set->count, results));
}

static void add_batch(void *filter, const struct key_set *set)
{
    apply(filter, EVB_OP_ADD, set, NULL);
}

static void contains_batch(void *filter, const struct key_set *set, uint8_t *results)
{
    apply(filter, EVB_OP_CONTAINS, set, results);
}

static void remove_batch(void *filter, const struct key_set *set)
{
    apply(filter, EVB_OP_REMOVE, set, NULL);
}

static void add_singly(void *filter, const struct key_set *set)
{
    for (const evb_key *key = set->keys, *end = key + set->count; key < end; key++)
        must(evb_add(filter, key->data, key->size));
}

static void contains_singly(void *filter, const struct key_set *set, uint8_t *results)
{
    for (const evb_key *key = set->keys, *end = key + set->count; key < end; key++)
        *results++ = (uint8_t)must(evb_contains(filter, key->data, key->size));
}

static void remove_singly(void *filter, const struct key_set *set)
{
    for (const evb_key *key = set->keys, *end = key + set->count; key < end; key++)
        must(evb_remove(filter, key->data, key->size));
}

static double bits(void *filter)
{
    evb_info info = EVB_INIT(evb_info);
    must(evb_get_info(filter, &info));
    return 8.0 * (double)info.bytes;
}

static void destroy(void *filter)
{
    must(evb_close(filter));
}

/* The union of shards that have each taken their part of the keys already. */
static void *create_merged(const struct workload *workload)
{
    evb_filter *shards[SHARDS], *merged;
    for (size_t i = 0; i < SHARDS; i++) {
        size_t first = workload->count * i / SHARDS, end = workload->count * (i + 1) / SHARDS;
        shards[i] = create(workload);
        must(evb_add_batch(shards[i], workload->added.keys + first, end - first, NULL));
    }
    must(evb_union(shards, SHARDS, NULL, NULL, &merged));
    for (size_t i = 0; i < SHARDS; i++)
        destroy(shards[i]);
    return merged;
}

static void add_nothing(void *, const struct key_set *)
{
}

/* ---- libbloom ---- */

static void *libbloom_create(const struct workload *workload)
{
    static struct bloom filter;
    if (bloom_init(&filter, (int)workload->count, workload->fpr))
        errx(2, "libbloom refuses that size");
    return &filter;
}

static void libbloom_add(void *filter, const struct key_set *set)
{
    for (const evb_key *key = set->keys, *end = key + set->count; key < end; key++)
        bloom_add(filter, key->data, (int)key->size);
}

static void libbloom_contains(void *filter, const struct key_set *set, uint8_t *results)
{
    for (const evb_key *key = set->keys, *end = key + set->count; key < end; key++)
        *results++ = (uint8_t)bloom_check(filter, key->data, (int)key->size);
}

static double libbloom_bits(void *filter)
{
    return ((struct bloom *)filter)->bits;
}

static void libbloom_destroy(void *filter)
{
    bloom_free(filter);
}

static struct subject choose(const char *name, const char *calls)
{
    static const struct subject
        batch = {create, add_batch, contains_batch, remove_batch, bits, destroy, true},
        single = {create, add_singly, contains_singly, remove_singly, bits, destroy, false},
        libbloom = {libbloom_create,  libbloom_add, libbloom_contains, NULL, libbloom_bits,
                    libbloom_destroy, false};
    if (strcmp(name, "libbloom") == 0)
        return libbloom;
    if (strcmp(calls, "batch") != 0 && strcmp(calls, "single") != 0)
        errx(2, "%s: calls are batch or single", calls);
    struct subject subject = strcmp(calls, "batch") == 0 ? batch : single;
    if (strcmp(name, "merged") == 0) {
        options.variant = EVB_SCALABLE;
        subject.create = create_merged;
        subject.add = add_nothing;
    } else if (strcmp(name, "textbook") == 0) {
        options.variant = EVB_CLASSIC;
        options.layout = EVB_TEXTBOOK;
    }
    for (uint32_t variant = 1; evb_variant_name(variant); variant++)
        if (strcmp(name, evb_variant_name(variant)) == 0)
            options.variant = variant;
    if (!options.variant)
        errx(2, "%s: no such filter", name);
    if (options.variant == EVB_CLASSIC || options.variant == EVB_SCALABLE)
        subject.remove = NULL;
    return subject;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        printf("everbloom %s, %s kernel\n", evb_version(), evb_kernel_name());
        return 0;
    }
    char **names =
        read_options(argc, argv, 1, "VARIANT|textbook|merged|libbloom [batch|single]", &work);
    struct subject subject = choose(names[0], names[1] ? names[1] : "batch");
    generate_keys(&work);
    measure(&subject, &work, names[0]);
    return 0;
}
