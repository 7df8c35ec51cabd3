#include "redis/module.h"

/* An import gives each part of a quotient filter fresh room to grow, which may be one step of a
 * third. The whole was measured at up to 12% more than the filter that was dumped. Without an
 * allowance, a filter near the limit could not be restored, nor its slot be migrated. */
bool fits_limit(uint64_t bytes)
{
    uint64_t limit = (uint64_t)max_filter_bytes;
    task.over_limit = bytes > limit + (task.imports ? limit / 3 : 0) && !must_obey(task.context);
    return !task.over_limit;
}

/* Zeroing a large tier ourselves would block the server, whereas Calloc() takes fresh pages. But
 * Calloc() ends the server if memory is out, and Redis 7.0 has no TryCalloc(). So TryAlloc() first
 * finds out whether there is enough. */
static void *allocate(void *context, size_t size, int zeroed)
{
    struct value *value = context;
    void *memory = fits_limit(value->bytes + size) ? redis.TryAlloc(size) : NULL;
    if (!memory)
        return NULL;
    value->bytes += size;
    if (!zeroed)
        return memory;
    redis.Free(memory);
    return redis.Calloc(1, size);
}

/* After UNLINK, this runs on another thread. */
static void release(void *context, void *memory, size_t size)
{
    struct value *value = context;
    value->bytes -= size;
    redis.Free(memory);
}

static int64_t read_clock(void *)
{
    if (!task.now)
        task.now = redis.Milliseconds();
    return task.now;
}

evb_options value_options(struct value *value, evb_options options)
{
    options.size = sizeof options;
    options.context = value;
    options.clock = read_clock;
    options.allocate = allocate;
    options.release = release;
    return options;
}

struct value *value_new(uint64_t expansion)
{
    struct value *value = redis.Calloc(1, sizeof *value);
    value->expansion = expansion;
    return value;
}

evb_info info_of(const struct value *value)
{
    evb_info info = EVB_INIT(evb_info);
    evb_get_info(value->filter, &info);
    return info;
}

int value_finish(struct value *value, int result)
{
    if (result < 0)
        return result;
    evb_info info = info_of(value);
    value->counts = info.variant == EVB_COUNTING || info.variant == EVB_SCALABLE_COUNTING;
    if (info.variant == EVB_CLASSIC && info.shards == 1 && info.fpr_target != 0)
        value->most_items = info.capacity;
    return 0;
}

void value_free(void *value)
{
    struct value *own = value;
    evb_close(own->filter);
    redis.Free(own->dump.bytes);
    redis.Free(own);
}

size_t value_bytes(const void *value)
{
    const struct value *own = value;
    return sizeof *own + own->bytes + own->dump.size;
}
