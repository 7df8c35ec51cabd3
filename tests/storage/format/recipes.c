/* Makes the golden files, the same on every run, and asks filters about their keys.
 *
 *   recipes make PREFIX      makes each filter at PREFIX and its name
 *   recipes make-large PATH  makes one too large to keep, with a tier aligned to 2 MiB
 *   recipes keys             prints the keys
 *   recipes ask FILTER       prints a hexadecimal digit for each key: its count at ASKED
 *   recipes kernel           prints the kernel in use
 *
 * With "format-2" before the command, it has the filters and the keys of that format. Its large
 * filter has a part of 5-byte entries, and a commit with an index. */
#include <everbloom.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define MADE INT64_C(1700000000000)
#define ASKED (MADE + 100000)
enum { KEYS_MAX = 4000, STEPS_MAX = 12, CROWDED_PART = 7 };

struct step {
    enum { END, ADD, REMOVE, COMMIT, SYNC, CHECKPOINT, WAIT, MERGE, TRICKLE, PAD } action;
    /* Keys. WAIT has seconds; MERGE takes in a shard with those keys; TRICKLE adds a hundred every
     * ten seconds; and PAD adds so many digests of no key to the crowded part. */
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

static const struct recipe large_2 = {"", EXACT(),
    {{PAD, 0, 900000}, {ADD, 0, 3000}, STEP(CHECKPOINT), {REMOVE, 0, 100}, {ADD, 3000, 4000},
     {PAD, 900000, 970000}}, 100, 4000};
// clang-format on

static int64_t now = ASKED;
static uint8_t draws;
static evb_key keys[KEYS_MAX];
static unsigned key_count;

static int64_t read_clock(void *context)
{
    (void)context;
    return now;
}

/* Takes the place of the C library's, for nonces and origins. */
ssize_t getrandom(void *buffer, size_t length, unsigned flags)
{
    (void)flags;
    for (size_t i = 0; i < length; i++)
        ((uint8_t *)buffer)[i] = ++draws;
    return (ssize_t)length;
}

static _Noreturn void fail(const char *subject, const char *what)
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

static void pad(evb_filter *filter, const struct step *step)
{
    for (uint64_t i = step->first, x = 1 + i; i < step->end; i++) {
        x ^= x << 13, x ^= x >> 7, x ^= x << 17;
        must(evb_apply(filter, EVB_OP_ADD, &(evb_digest){(uint64_t)CROWDED_PART << 56 | x >> 8, 0},
                       1, NULL));
    }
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

int main(int argc, char **argv)
{
    bool second = argc > 1 && strcmp(argv[1], "format-2") == 0;
    argc -= second, argv += second;
    const char *command = argc > 1 ? argv[1] : "";
    (second ? make_keys_2 : make_keys)();
    if (argc == 3 && strcmp(command, "make") == 0) {
        for (size_t i = 0; i < (second ? sizeof recipes_2 : sizeof recipes) / sizeof *recipes; i++)
            make(argv[2], second ? &recipes_2[i] : &recipes[i]);
    } else if (argc == 3 && strcmp(command, "make-large") == 0) {
        make(argv[2], second ? &large_2 : &large);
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
        fputs("usage: recipes [format-2] make PREFIX | make-large PATH | keys | ask FILTER | "
              "kernel\n",
              stderr);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
