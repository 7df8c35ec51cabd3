/* Makes the golden files, the same on every run, and asks filters about their keys.
 *
 *   recipes make PREFIX      makes each filter at PREFIX and its name
 *   recipes make-large PATH  makes one too large to keep
 *   recipes keys             prints the keys
 *   recipes ask FILTER       prints a hexadecimal digit for each key: its count at ASKED
 *   recipes convert FILTER   takes the writer lock, as any writer would, and changes no key
 *   recipes kernel           prints the kernel in use
 *
 * With "format-2" or "format-3" before the command, it has the filters and the keys of that format.
 * Release 2.0 made format 2 from the recipes that now give the same filters in format 3. */
#include "filter/filter.h"
#include "variants/quotient/contents.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define MADE INT64_C(1700000000000)
#define ASKED (MADE + 100000)
enum { KEYS_MAX = 4000, STEPS_MAX = 16, CROWDED_PART = 7, NEIGHBOURS = 40 };

struct step {
    enum {
        END,
        ADD, /* the keys from `first` up to `end` */
        REMOVE,
        COMMIT,
        SYNC,
        CHECKPOINT,
        WAIT,    /* for `first` seconds */
        MERGE,   /* takes in a shard with those keys */
        TRICKLE, /* adds a hundred of them every ten seconds */
        PAD,     /* adds so many digests of no key */
        CROWD,   /* adds the digests next to each key's, and not its own */
        FLUSH,   /* makes a run of the changes since the last run */
        COMPACT  /* merges runs until `first` entries have been read */
    } action;
    unsigned first, end;
};

struct recipe {
    const char *name;
    evb_options options;
    struct step steps[STEPS_MAX];
    unsigned first_held, end_held; /* the keys that must test present at ASKED */
};

// clang-format off
#define STEP(name) {.action = (name)}
#define BITS {{ADD, 0, 400}, STEP(CHECKPOINT)}, 0, 400
#define COUNTS {{ADD, 0, 400}, {ADD, 300, 400}, {REMOVE, 0, 50}, STEP(CHECKPOINT)}, 50, 400
#define FIXED(kind, cells) {.variant = (kind), .layout = (cells), .capacity = 400, .fpr = 0.05}
#define GROWN(kind, cells) {.variant = (kind), .layout = (cells), .capacity = 20, .fpr = 0.05}

static const struct recipe recipes[] = {
    {"classic-lines.bloom", FIXED(EVB_CLASSIC, EVB_LINES), BITS},
    {"classic-textbook.bloom", FIXED(EVB_CLASSIC, EVB_TEXTBOOK), BITS},
    {"counting-lines.bloom", FIXED(EVB_COUNTING, EVB_LINES), COUNTS},
    {"counting-textbook.bloom", FIXED(EVB_COUNTING, EVB_TEXTBOOK), COUNTS},
    {"scalable-lines.bloom", GROWN(EVB_SCALABLE, EVB_LINES), BITS},
    {"scalable-textbook.bloom", GROWN(EVB_SCALABLE, EVB_TEXTBOOK), BITS},
    {"scalable-counting-lines.bloom", GROWN(EVB_SCALABLE_COUNTING, EVB_LINES), COUNTS},
    {"scalable-counting-textbook.bloom", GROWN(EVB_SCALABLE_COUNTING, EVB_TEXTBOOK), COUNTS},
    {"wide.bloom", {.variant = EVB_SCALABLE, .capacity = 20, .fpr = 1e-12, .seed = 12345},
     {{ADD, 0, 200}, STEP(CHECKPOINT), {ADD, 200, 400}}, 0, 400},
    /* So crowded that counters stick. */
    {"untargeted.bloom", {.variant = EVB_COUNTING, .cells = 131, .hashes = 3},
     {{ADD, 0, 300}, STEP(CHECKPOINT), {ADD, 300, 550}, {REMOVE, 0, 500}}, 500, 550},
    /* By ASKED the first hundred have expired, though their tier is still there. */
    {"ttl.bloom", {.variant = EVB_SCALABLE, .capacity = 800, .fpr = 0.01, .ttl = 80},
     {{ADD, 0, 150}, {WAIT, 30, 0}, {ADD, 100, 300}, STEP(CHECKPOINT), {WAIT, 30, 0},
      {ADD, 300, 400}}, 100, 400},
    {"merged.bloom", GROWN(EVB_SCALABLE, EVB_LINES),
     {{ADD, 0, 250}, {MERGE, 200, 400}, {ADD, 400, 450}}, 0, 450},
    {"merged-counting.bloom", GROWN(EVB_SCALABLE_COUNTING, EVB_LINES),
     {{ADD, 0, 250}, {MERGE, 200, 400}, {ADD, 400, 450}, {REMOVE, 0, 50}}, 50, 450},
    /* An empty image, and every kind of record. */
    {"journal.bloom", {.variant = EVB_SCALABLE_COUNTING, .capacity = 20, .fpr = 1e-6},
     {{ADD, 0, 100}, STEP(SYNC), {ADD, 100, 400}, STEP(COMMIT), {REMOVE, 0, 300}}, 300, 400},
};

/* A tier that is aligned to 2 MiB. */
static const struct recipe large = {"", {.variant = EVB_SCALABLE, .capacity = 8000000},
    {{ADD, 0, 20}, STEP(CHECKPOINT), {ADD, 20, 400}}, 0, 400};

#define EXACT(...) {.variant = EVB_QUOTIENT, __VA_ARGS__}

static const struct recipe recipes_2[] = {
    {"empty.bloom", EXACT(), {STEP(END)}, 0, 0},
    /* An empty image, and every kind of record. Its clock runs past ASKED, so keys 200 to 399 are
     * absent only because they are erased. */
    {"journal.bloom", EXACT(.ttl = 80, .seed = 12345),
     {{TRICKLE, 0, 1300}, STEP(SYNC), {ADD, 0, 50}, STEP(COMMIT), {REMOVE, 1200, 1250}}, 400, 1200},
    /* 6-byte entries, a spill, and lines that have lost keys since they spilled. */
    {"spill.bloom", EXACT(),
     {{ADD, 0, 3500}, {REMOVE, 0, 100}, STEP(CHECKPOINT), {REMOVE, 100, 200}, {ADD, 3500, 3600}},
     200, 3600},
    /* The same with labels. By ASKED the first 500 have expired, but for those that are renewed. */
    {"ttl.bloom", EXACT(.ttl = 80),
     {{ADD, 0, 1000}, {WAIT, 30, 0}, {ADD, 500, 3400}, STEP(CHECKPOINT), {WAIT, 30, 0},
      {ADD, 0, 100}, {ADD, 3400, 3500}}, 500, 3500},
    /* The first merge writes an image, and the second is small enough to be a commit. */
    {"merged.bloom", EXACT(.ttl = 80),
     {{ADD, 0, 700}, {WAIT, 30, 0}, {MERGE, 500, 2000}, {WAIT, 10, 0}, {MERGE, 495, 505}},
     495, 2000},
};

#define FOUR_RUNS {ADD, 0, 200}, STEP(FLUSH), {ADD, 200, 400}, STEP(FLUSH), \
    {REMOVE, 0, 100}, {ADD, 400, 500}, STEP(FLUSH), {ADD, 0, 50}, {ADD, 500, 650}, STEP(FLUSH)

static const struct recipe recipes_3[] = {
    {"empty.bloom", EXACT(), {STEP(END)}, 0, 0},
    {"journal.bloom", EXACT(.seed = 12345),
     {{ADD, 0, 300}, STEP(SYNC), {REMOVE, 0, 100}, {ADD, 0, 50}, STEP(COMMIT), {ADD, 300, 400}},
     100, 400},
    /* A run in the image; runs of removals alone, of both, and of one entry; and a journal. */
    {"runs.bloom", EXACT(),
     {{ADD, 0, 600}, STEP(CHECKPOINT), {REMOVE, 0, 200}, STEP(FLUSH), {ADD, 0, 50},
      {REMOVE, 200, 250}, STEP(FLUSH), {ADD, 999, 1000}, STEP(FLUSH), STEP(SYNC), {REMOVE, 0, 10},
      {ADD, 240, 250}}, 240, 600},
    /* Pieces with several times, and every kind of record. Its clock runs past ASKED, so keys 200
     * to 499 are absent only because they are erased. */
    {"ttl.bloom", EXACT(.ttl = 80),
     {{TRICKLE, 0, 600}, STEP(CHECKPOINT), {WAIT, 10, 0}, {TRICKLE, 500, 900}, {REMOVE, 500, 550},
      STEP(FLUSH), STEP(SYNC), {WAIT, 10, 0}, {TRICKLE, 600, 1000}, {ADD, 0, 20}, {REMOVE, 550, 570}},
     570, 1000},
    /* In the image and in the journal, pieces that are large enough to be read in place. */
    {"mapped.bloom", EXACT(),
     {{ADD, 0, 300}, {PAD, 0, 4700}, STEP(CHECKPOINT), {REMOVE, 0, 100}, {ADD, 300, 500},
      {PAD, 4700, 9400}, STEP(FLUSH)}, 100, 500},
    /* Buckets too full to compare at once, and a piece so narrow that its rests have no bits. */
    {"crowded.bloom", EXACT(),
     {{ADD, 10, 400}, {CROWD, 0, 20}, STEP(CHECKPOINT), {CROWD, 500, 501}, {ADD, 500, 501},
      STEP(FLUSH)}, 10, 400},
    {"compacting.bloom", EXACT(), {FOUR_RUNS, {COMPACT, 100, 0}, {COMPACT, 100, 0}, {ADD, 650, 700}},
     100, 700},
    /* One run of several pieces, which has kept the removals of its inputs. */
    {"compacted.bloom", EXACT(), {FOUR_RUNS, {COMPACT, 100, 0}, {COMPACT, 100, 0}, {COMPACT, 800, 0}},
     100, 650},
};

/* Pieces that are full. */
static const struct recipe large_3 = {"", EXACT(),
    {{PAD, 0, 200000}, {ADD, 0, 600}, STEP(CHECKPOINT), {REMOVE, 0, 100}, {ADD, 600, 700},
     {PAD, 200000, 270000}}, 100, 700};
// clang-format on

static int64_t now = ASKED;
static uint8_t draws;
static evb_key keys[KEYS_MAX];
static unsigned key_count;

static int64_t read_clock(void *)
{
    return now;
}

/* Takes the place of the C library's, for nonces and origins. */
ssize_t getrandom(void *buffer, size_t length, unsigned)
{
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)buffer)[i] = ++draws;
    return (ssize_t)length;
}

[[noreturn]] static void fail(const char *subject, const char *what)
{
    fprintf(stderr, "%s %s\n", subject, what);
    exit(EXIT_FAILURE);
}

static int must(int result)
{
    if (result < 0)
        fail("recipes:", evb_last_error());
    return result;
}

/* From 2 to 400 bytes, since XXH3 treats each range of lengths in its own way. */
static void make_keys(void)
{
    static char texts[1000][512];
    key_count = sizeof texts / sizeof *texts;
    for (unsigned n = 0; n < key_count; n++) {
        size_t size = 0;
        for (unsigned i = 0; i <= n % 100; i++)
            size += (size_t)snprintf(texts[n] + size, sizeof texts[n] - size, "%u/", n);
        keys[n] = (evb_key){texts[n], size};
    }
}

/* Nearly all are in one part, so that a small file has a large part. */
static void make_keys_2(void)
{
    static char texts[KEYS_MAX][12];
    evb_filter *hasher;
    must(evb_create(NULL, NULL, &hasher));
    for (unsigned n = 0; key_count < KEYS_MAX; n++) {
        evb_digest digest;
        keys[key_count] =
            (evb_key){texts[key_count], (size_t)snprintf(texts[key_count], sizeof *texts, "%u", n)};
        evb_hash(hasher, &keys[key_count], 1, &digest);
        key_count += digest.low >> 56 == CROWDED_PART || n % 8192 == 0;
    }
    must(evb_close(hasher));
}

/* Half one at a time and half as a batch, since a kernel has code for each. */
static void apply(evb_filter *filter, const struct step *step)
{
    bool removes = step->action == REMOVE;
    unsigned i = step->first;
    for (; i < (step->first + step->end) / 2; i++)
        must((removes ? evb_remove : evb_add)(filter, keys[i].data, keys[i].size));
    must((removes ? evb_remove_batch : evb_add_batch)(filter, keys + i, step->end - i, NULL));
}

static void trickle(evb_filter *filter, const struct step *step)
{
    for (unsigned first = step->first; first < step->end; first += 100) {
        now += first == step->first ? 0 : 10000;
        apply(filter, &(struct step){ADD, first, first + 100});
    }
}

static void add_digest(evb_filter *filter, uint64_t digest)
{
    must(evb_apply(filter, EVB_OP_ADD, &(evb_digest){digest, 0}, 1, NULL));
}

static void pad(evb_filter *filter, const struct step *step)
{
    for (uint64_t i = step->first; i < step->end; i++)
        add_digest(filter, (i + 1) * UINT64_C(0x9e3779b97f4a7c15));
}

static void crowd(evb_filter *filter, const struct step *step)
{
    for (unsigned i = step->first; i < step->end; i++) {
        evb_digest digest;
        evb_hash(filter, &keys[i], 1, &digest);
        for (uint64_t distance = 1; distance <= NEIGHBOURS / 2; distance++) {
            add_digest(filter, digest.low - distance);
            add_digest(filter, digest.low + distance);
        }
    }
}

/* This and the next are internal, since a writer does neither for a filter as small as these. */
static void flush(evb_filter *filter)
{
    struct evb_commit_point end;
    must(evb_begin(filter));
    must(evb_write_commit(filter, EVB_FLUSH, &end));
    evb_follow_commit(filter, end);
    evb_unlock(filter);
}

static void compact(evb_filter *filter, uint64_t entries)
{
    must(evb_begin(filter));
    struct evb_quotient *quotient = evb_quotient_of(filter->contents);
    const struct evb_stored *stored = &filter->position.stored;
    struct evb_run_writer writer = {stored->store, EVB_TO_JOURNAL, stored->header.nonce,
                                    .point = stored->point};
    struct evb_list manifest = {0};
    must(evb_compact(&quotient->runs, &writer, entries));
    must(evb_manifest_make(&quotient->times, &quotient->census, &writer.list, &manifest));
    must(evb_writer_end(&writer, evb_writer_commit(&writer, &manifest)));
    free(manifest.bytes);
    evb_follow_commit(filter, writer.point);
    evb_unlock(filter);
}

static void merge(const char *location, const evb_options *options, const struct step *step)
{
    char other[PATH_MAX + 8];
    snprintf(other, sizeof other, "%s-shard", location);
    evb_filter *shard;
    must(evb_create(other, options, &shard));
    apply(shard, step);
    must(evb_close(shard));
    must(evb_merge(location, (const char *[]){location, other}, 2, options, NULL));
    must(evb_drop(other));
}

static void take_step(evb_filter *filter, const char *location, const evb_options *options,
                      const struct step *step)
{
    if (step->action == ADD || step->action == REMOVE)
        apply(filter, step);
    else if (step->action == TRICKLE)
        trickle(filter, step);
    else if (step->action == PAD)
        pad(filter, step);
    else if (step->action == CROWD)
        crowd(filter, step);
    else if (step->action == FLUSH)
        flush(filter);
    else if (step->action == COMPACT)
        compact(filter, step->first);
    else if (step->action == WAIT)
        now += step->first * INT64_C(1000);
    else if (step->action == CHECKPOINT)
        must(evb_checkpoint(filter));
    else
        must(step->action == SYNC ? evb_sync(filter) : evb_commit(filter));
    if (step->action == MERGE)
        merge(location, options, step);
}

static void ask(const char *location, uint8_t *counts)
{
    evb_options options = {sizeof options, EVB_READ_ONLY, .clock = read_clock};
    evb_filter *filter;
    now = ASKED;
    must(evb_open(location, &options, &filter));
    uint8_t present[KEYS_MAX];
    must(evb_count_batch(filter, keys, key_count, counts));
    must(evb_contains_batch(filter, keys, key_count, present));
    for (unsigned i = 0; i < key_count; i++)
        if (present[i] != (counts[i] > 0) ||
            present[i] != must(evb_contains(filter, keys[i].data, keys[i].size)))
            fail(location, "gives different answers to different queries");
    must(evb_close(filter));
}

static void make(const char *prefix, const struct recipe *recipe)
{
    char location[PATH_MAX];
    snprintf(location, sizeof location, "%s%s", prefix, recipe->name);
    evb_options options = recipe->options;
    options.size = sizeof options;
    options.clock = read_clock;
    now = MADE;
    draws = 0;
    evb_filter *filter;
    must(evb_create(location, &options, &filter));
    for (const struct step *step = recipe->steps; step->action != END; step++)
        take_step(filter, location, &options, step);
    must(evb_close(filter));

    uint8_t counts[KEYS_MAX];
    ask(location, counts);
    if (memchr(counts + recipe->first_held, 0, recipe->end_held - recipe->first_held))
        fail(location, "has lost a key");
}

static void convert(const char *location)
{
    evb_filter *filter;
    must(evb_open(location, &(evb_options){sizeof(evb_options), .clock = read_clock}, &filter));
    must(evb_begin(filter));
    must(evb_close(filter));
}

static const struct format {
    const char *name;
    void (*make_keys)(void);
    const struct recipe *recipes;
    size_t count;
    const struct recipe *large;
} formats[] = {
    {"format-1", make_keys, recipes, sizeof recipes / sizeof *recipes, &large},
    {"format-2", make_keys_2, recipes_2, sizeof recipes_2 / sizeof *recipes_2, NULL},
    {"format-3", make_keys, recipes_3, sizeof recipes_3 / sizeof *recipes_3, &large_3},
};

int main(int argc, char **argv)
{
    const struct format *format = formats;
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (argc > 1 && strcmp(argv[1], formats[i].name) == 0)
            format = &formats[i], argc--, argv++;
    const char *command = argc > 1 ? argv[1] : "";
    format->make_keys();
    if (argc == 3 && strcmp(command, "make") == 0) {
        for (size_t i = 0; i < format->count; i++)
            make(argv[2], &format->recipes[i]);
    } else if (argc == 3 && strcmp(command, "make-large") == 0 && format->large) {
        make(argv[2], format->large);
    } else if (argc == 3 && strcmp(command, "convert") == 0) {
        convert(argv[2]);
    } else if (argc == 3 && strcmp(command, "ask") == 0) {
        uint8_t counts[KEYS_MAX];
        ask(argv[2], counts);
        for (unsigned i = 0; i < key_count; i++)
            printf("%x%s", counts[i], i % 100 == 99 ? "\n" : "");
    } else if (strcmp(command, "keys") == 0) {
        for (unsigned i = 0; i < key_count; i++)
            puts(keys[i].data);
    } else if (strcmp(command, "kernel") == 0) {
        puts(evb_kernel_name());
    } else {
        fputs("usage: recipes [format-N] make PREFIX | make-large PATH | keys | ask FILTER | "
              "convert FILTER | kernel\n",
              stderr);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
