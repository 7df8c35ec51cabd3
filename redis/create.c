#include "redis/module.h"
#include "tools/common/quantities.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* A quotient filter takes no memory for its capacity at first, so its plan is what is checked. */
struct value *create_value(const struct call *call, evb_options options, uint64_t expansion)
{
    struct value *value = value_new(expansion);
    evb_tier_info plan = EVB_INIT(evb_tier_info);
    options = value_options(value, options);
    int result = evb_plan(&options, NULL, &plan);
    if (result == 0)
        result = fits_limit(plan.bytes) ? evb_create(NULL, &options, &value->filter) : -ENOMEM;
    if (value_finish(value, result) == 0)
        return value;
    reply_error(call, failure_text(result));
    value_free(value);
    return NULL;
}

static void create_key(struct call *call, const char *error, evb_options options,
                       uint64_t expansion)
{
    if (error || call->value) {
        reply_error(call, error ? error : "ERR item exists");
    } else if ((call->value = create_value(call, options, expansion))) {
        redis.ModuleTypeSetValue(call->key, filter_type, call->value);
        replicate(call, call->argc);
        redis.ReplyWithSimpleString(call->context, "OK");
    }
}

/* ---- RedisBloom's options, with its limits and its errors ---- */

struct reservation {
    double rate;
    long long capacity, expansion;
    bool nonscaling;
};

static evb_options options_of(struct reservation wanted)
{
    return (evb_options){.variant =
                             wanted.nonscaling || !wanted.expansion ? EVB_CLASSIC : EVB_SCALABLE,
                         .capacity = (uint64_t)wanted.capacity,
                         .fpr = MIN(wanted.rate, 0.25)};
}

/* These two return NULL, or `bad` if the word is no number, or `out_of_range`. */
static const char *read_rate(const redis_string *word, double *rate, const char *bad,
                             const char *out_of_range)
{
    if (redis.StringToDouble(word, rate) != REDIS_OK)
        return bad;
    return *rate > 0 && *rate < 1 ? NULL : out_of_range;
}

static const char *read_integer(const redis_string *word, long long least, long long most,
                                long long *number, const char *bad, const char *out_of_range)
{
    if (redis.StringToLongLong(word, number) != REDIS_OK)
        return bad;
    return *number >= least && *number <= most ? NULL : out_of_range;
}

/* RedisBloom passes over words that it does not know, and clients send some: "NONSCALING 1". */
static const char *read_reservation(const struct call *call, struct reservation *wanted)
{
    bool expands = false;
    const char *error = read_rate(call->argv[2], &wanted->rate, "ERR bad error rate",
                                  "ERR error rate must be in the range (0.000000, 1.000000)");
    if (!error)
        error = read_integer(call->argv[3], 1, 1 << 30, &wanted->capacity, "ERR bad capacity",
                             "ERR capacity must be in the range [1, 1073741824]");
    for (int i = 4; !error && i < call->argc; i++) {
        wanted->nonscaling |= is_word(call->argv[i], "NONSCALING");
        if (!is_word(call->argv[i], "EXPANSION"))
            continue;
        if (++i == call->argc)
            return "ERR no expansion";
        error = read_integer(call->argv[i], 0, EXPANSION_MAX, &wanted->expansion,
                             "ERR bad expansion", "ERR expansion must be in the range [0, 32768]");
        expands = wanted->expansion;
    }
    return !error && expands && wanted->nonscaling ? "Nonscaling filters cannot expand" : error;
}

void reserve_command(struct call *call)
{
    struct reservation wanted = {.expansion = USUAL_EXPANSION};
    const char *error = read_reservation(call, &wanted);
    create_key(call, error, options_of(wanted), (uint64_t)wanted.expansion);
}

void insert_command(struct call *call)
{
    struct reservation wanted = {0.01, USUAL_CAPACITY, USUAL_EXPANSION, false};
    bool creates = true, sized = false;
    const char *error = NULL;
    int i = 2;
    /* The last word can only be an item. */
    for (; !error && i < call->argc - 1 && !is_word(call->argv[i], "ITEMS"); i++) {
        const redis_string *word = call->argv[i];
        sized |= is_word(word, "ERROR") || is_word(word, "CAPACITY");
        if (is_word(word, "NOCREATE"))
            creates = false;
        else if (is_word(word, "NONSCALING"))
            wanted.nonscaling = true;
        else if (is_word(word, "ERROR"))
            error = read_rate(call->argv[++i], &wanted.rate, "Bad error rate", "Bad error rate");
        else if (is_word(word, "CAPACITY"))
            error = read_integer(call->argv[++i], 1, 1 << 30, &wanted.capacity, "Bad capacity",
                                 "Bad capacity");
        else if (is_word(word, "EXPANSION"))
            error = read_integer(call->argv[++i], 0, EXPANSION_MAX, &wanted.expansion,
                                 "Bad expansion", "Bad expansion");
        else
            error = "Unknown argument received";
    }
    sized |= wanted.nonscaling || !wanted.expansion;
    if (error)
        reply_error(call, error);
    else if (i >= call->argc - 1)
        redis.WrongArity(call->context);
    else if (!call->value && !creates)
        reply_error(call, "ERR not found");
    else
        insert_items(call, i + 1, sized ? options_of(wanted) : (evb_options){0},
                     (uint64_t)wanted.expansion);
}

/* ---- bloom-create's options ---- */

/* A word that holds a NUL is no option's name or value. */
static const char *text_of(const redis_string *word)
{
    size_t size;
    const char *text = redis.StringPtrLen(word, &size);
    return strlen(text) == size ? text : "";
}

static const char *read_option(const char *name, const char *text, evb_options *options)
{
    static char error[128];
    const char *expected = parse_creation_option(name, text, options);
    if (expected && !*expected)
        return "ERR the options are VARIANT, CAPACITY, FPR, TTL, KEYS, SHARDS, SEED, LAYOUT, BITS "
               "and HASHES";
    if (expected)
        snprintf(error, sizeof error, "ERR %s is %s", name, expected);
    return expected ? error : NULL;
}

void create_command(struct call *call)
{
    evb_options options = {0};
    const char *error = call->argc % 2 ? "ERR each option needs a value" : NULL;
    for (int i = 2; !error && i < call->argc; i += 2)
        error = read_option(text_of(call->argv[i]), text_of(call->argv[i + 1]), &options);
    create_key(call, error, options, USUAL_EXPANSION);
}

/* ---- Merging ---- */

/* The destination is an input if it exists, and a key that is named twice is taken once. */
static const char *find_inputs(const struct call *call, struct value **inputs, size_t *count)
{
    for (int i = call->value ? 1 : 2; i < call->argc; i++) {
        struct value *value;
        redis_key *key = redis.OpenKey(call->context, call->argv[i], REDIS_READ);
        bool is_filter = get_value(key, &value);
        redis.CloseKey(key);
        if (!value || !value->filter)
            return !is_filter ? WRONG_TYPE : value ? STILL_LOADING : "ERR not found";
        if (!value->is_input)
            inputs[(*count)++] = value;
        value->is_input = true;
    }
    return NULL;
}

void merge_command(struct call *call)
{
    size_t count = 0, room = (size_t)call->argc * sizeof(void *);
    struct value **inputs = redis.PoolAlloc(call->context, room);
    evb_filter **filters = redis.PoolAlloc(call->context, room);
    const char *error = find_inputs(call, inputs, &count);
    for (size_t i = 0; i < count; i++) {
        filters[i] = inputs[i]->filter;
        inputs[i]->is_input = false;
    }
    struct value *merged = value_new(count ? inputs[0]->expansion : 0);
    evb_options options = value_options(merged, (evb_options){0});
    int result =
        error ? 0
              : value_finish(merged, evb_union(filters, count, &options, NULL, &merged->filter));
    if (error || result < 0) {
        reply_error(call, error ? error : failure_text(result));
        value_free(merged);
        return;
    }
    /* Replacing the value keeps the key's own expiry. */
    if (redis.ModuleTypeReplaceValue(call->key, filter_type, merged, NULL) == REDIS_OK)
        value_free(call->value);
    else
        redis.ModuleTypeSetValue(call->key, filter_type, merged);
    replicate(call, call->argc);
    redis.ReplyWithSimpleString(call->context, "OK");
}
