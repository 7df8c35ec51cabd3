#include "redis/module.h"

#include <string.h>
#include <sys/param.h>

enum { BATCH = 1024 };

struct operation {
    int (*one)(evb_filter *filter, const void *key, size_t size);
    int (*many)(evb_filter *filter, const evb_key *keys, size_t count, uint8_t *results);
    bool adds, changes;
};

static const struct operation adding = {evb_add, evb_add_batch, true, true},
                              adding_new = {evb_add_new, evb_add_new_batch, true, true},
                              removing = {evb_remove, evb_remove_batch, false, true},
                              finding = {evb_contains, evb_contains_batch, false, false};

/* ---- Counting ---- */

struct totals {
    uint64_t items, capacity, tiers;
};

/* No cell is read. As in RedisBloom, a Bloom filter does not count an item that it took for a
 * repeat by mistake. */
static struct totals totals_of(const struct value *value)
{
    evb_info info = info_of(value);
    if (info.variant == EVB_QUOTIENT) {
        evb_stats stats = EVB_INIT(evb_stats);
        uint64_t items = info.ttl && evb_get_stats(value->filter, &stats) == 0
                             ? (uint64_t)stats.keys
                             : info.keys;
        return (struct totals){items, MAX(items, info.capacity ? info.capacity : USUAL_CAPACITY),
                               1};
    }
    struct totals totals = {0};
    for (size_t i = 0; i < info.tiers; i++) {
        evb_tier_info tier = EVB_INIT(evb_tier_info);
        if (evb_get_tier(value->filter, i, &tier) < 0 || tier.flags & EVB_TIER_EXPIRED)
            continue;
        totals.items += tier.added;
        totals.capacity += tier.capacity;
        totals.tiers++;
    }
    return totals;
}

void card_command(struct call *call)
{
    redis.ReplyWithLongLong(call->context,
                            call->value ? (long long)totals_of(call->value).items : 0);
}

static bool grows(const struct value *value)
{
    uint32_t variant = info_of(value).variant;
    return variant != EVB_CLASSIC && variant != EVB_COUNTING;
}

void info_command(struct call *call)
{
    if (!call->value) {
        reply_error(call, "ERR not found");
        return;
    }
    struct totals totals = totals_of(call->value);
    enum { EXPANSION = 4, FIELDS };
    const struct {
        const char *word, *title;
        uint64_t number;
    } fields[FIELDS] = {{"CAPACITY", "Capacity", totals.capacity},
                        {"SIZE", "Size", value_bytes(call->value)},
                        {"FILTERS", "Number of filters", totals.tiers},
                        {"ITEMS", "Number of items inserted", totals.items},
                        {"EXPANSION", "Expansion rate", call->value->expansion}};
    int first = 0, count = call->argc == 2 ? FIELDS : 1;
    while (count == 1 && first < FIELDS && !is_word(call->argv[2], fields[first].word))
        first++;
    if (first == FIELDS) {
        reply_error(call, "Invalid information value");
        return;
    }
    /* In RESP2, one field comes without its title. */
    bool titled = count > 1 || redis.GetContextFlags(call->context) & REDIS_RESP3;
    (titled ? redis.ReplyWithMap : redis.ReplyWithArray)(call->context, count);
    for (int i = first; i < first + count; i++) {
        if (titled)
            redis.ReplyWithSimpleString(call->context, fields[i].title);
        if (i == EXPANSION && !grows(call->value))
            redis.ReplyWithNull(call->context);
        else
            redis.ReplyWithLongLong(call->context, (long long)fields[i].number);
    }
}

/* ---- Adding, finding and removing ---- */

/* Applies the operation to the first item or more, and adds how many to *done. Returns a failure
 * or 0. */
static int apply_some(const struct value *value, const struct operation *operation,
                      redis_string **items, size_t count, uint8_t *results, size_t *done)
{
    evb_key keys[BATCH];
    count = MIN(count, BATCH);
    /* The filter itself could take a few more, but clients expect it to be full at its capacity. */
    bool full = false;
    if (operation->adds && value->most_items) {
        uint64_t room = value->most_items - MIN(totals_of(value).items, value->most_items);
        full = !room;
        count = MIN(count, MAX(room, 1));
    }
    for (size_t i = 0; i < count; i++)
        keys[i].data = redis.StringPtrLen(items[i], &keys[i].size);
    if (count > 1) {
        int result = operation->many(value->filter, keys, count, results);
        *done +=
            result < 0 ? (size_t)((uint8_t *)memchr(results, EVB_SKIPPED, count) - results) : count;
        return result;
    }
    if (full && evb_contains(value->filter, keys->data, keys->size) == 0)
        return EVB_EFULL;
    int result = operation->one(value->filter, keys->data, keys->size);
    *results = (uint8_t)result;
    *done += result >= 0;
    return MIN(result, 0);
}

/* Applies the operation to the arguments from `first` on, and returns how many succeeded. As in
 * RedisBloom, the reply to a list ends with the error, if there is one. */
static size_t apply(const struct call *call, const struct operation *operation, int first,
                    bool is_list)
{
    struct value *value = call->value;
    size_t count = (size_t)(call->argc - first), done = value ? 0 : count;
    uint8_t few[BATCH], *results = count <= BATCH ? few : redis.PoolAlloc(call->context, count);
    int failure = 0;
    memset(results, 0, count);
    while (done < count && !failure)
        failure = apply_some(value, operation, call->argv + first + done, count - done,
                             results + done, &done);
    if (is_list && failure != EVB_EMISUSE)
        redis.ReplyWithArray(call->context, (long)done + (failure < 0));
    for (size_t i = 0; i < done; i++)
        redis.ReplyWithBool(call->context, results[i] == 1);
    if (failure)
        reply_error(call, failure == EVB_EFULL && !grows(value) ? "ERR non scaling filter is full"
                                                                : failure_text(failure));
    /* Even an old item changes a counting filter, and is renewed in a filter with a TTL, which is
     * the only kind that reads the clock. */
    if (operation->changes && value && done &&
        (task.now || value->counts || memchr(results, 1, done)))
        replicate(call, first + (int)done);
    return done;
}

/* An add that fails at its first item is not replicated, so it must not leave a new, empty filter
 * under the key. */
static void add(struct call *call, const struct operation *operation, int first, bool is_list,
                const evb_options *options, uint64_t expansion)
{
    if (call->value) {
        apply(call, operation, first, is_list);
    } else if ((call->value = create_value(call, *options, expansion))) {
        if (apply(call, operation, first, is_list))
            redis.ModuleTypeSetValue(call->key, filter_type, call->value);
        else
            value_free(call->value);
    }
}

static const evb_options defaults;

void insert_items(struct call *call, int first, evb_options options, uint64_t expansion)
{
    add(call, &adding, first, true, &options, expansion);
}

void add_command(struct call *call)
{
    add(call, &adding, 2, false, &defaults, USUAL_EXPANSION);
}

void madd_command(struct call *call)
{
    add(call, &adding, 2, true, &defaults, USUAL_EXPANSION);
}

void addnew_command(struct call *call)
{
    add(call, &adding_new, 2, true, &defaults, USUAL_EXPANSION);
}

void remove_command(struct call *call)
{
    apply(call, &removing, 2, true);
}

void exists_command(struct call *call)
{
    apply(call, &finding, 2, false);
}

void mexists_command(struct call *call)
{
    apply(call, &finding, 2, true);
}
