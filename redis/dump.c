/* A dump is a filter's file, cut into chunks. A chunk's iterator is
 *
 *     1 + (tag << 36) + the number of bytes that follow the chunk
 *
 * which a double holds exactly, as Lua and JavaScript need. The tag tells one snapshot from the
 * next. The last chunk has no use for that, so its tag carries the filter's EXPANSION, or 0 for the
 * usual one. A whole file is therefore one chunk with the iterator 1. */
#include "redis/module.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { CHUNK_BYTES = 16 << 20, TAG_SHIFT = 36, TAGS = 1 << 16 };

struct place {
    uint64_t tag, following;
};

static long long iterator_of(const struct value *value, uint64_t following)
{
    uint64_t last_tag = value->expansion == USUAL_EXPANSION ? 0 : value->expansion;
    uint64_t bits = (following ? value->snapshot_number % TAGS : last_tag) << TAG_SHIFT | following;
    return (long long)bits + 1;
}

static struct place place_of(long long iterator)
{
    uint64_t bits = (uint64_t)iterator - 1;
    return (struct place){bits >> TAG_SHIFT, bits % (UINT64_C(1) << TAG_SHIFT)};
}

/* ---- Out ---- */

static void reply_chunk(const struct call *call, long long iterator, const char *bytes, size_t size)
{
    redis.ReplyWithArray(call->context, 2);
    redis.ReplyWithLongLong(call->context, iterator);
    redis.ReplyWithStringBuffer(call->context, bytes, size);
}

static void reply_next_chunk(const struct call *call, uint64_t left)
{
    struct snapshot *snapshot = snapshot_of(call->value);
    size_t size = MIN(left, CHUNK_BYTES);
    reply_chunk(call, iterator_of(call->value, left - size),
                snapshot->bytes + snapshot->size - left, size);
    snapshot->read_at = redis.Milliseconds();
    if (size == left)
        snapshot_free(call->value);
}

void scandump_command(struct call *call)
{
    long long iterator = 0;
    bool is_number = redis.StringToLongLong(call->argv[2], &iterator) == REDIS_OK;
    struct place place = place_of(iterator);
    struct value *value = call->value;
    int result = value && is_number && !iterator ? snapshot_take(call->context, value) : 0;
    const struct snapshot *snapshot = value ? snapshot_of(value) : NULL;
    if (!value || !is_number)
        reply_error(call, value ? "Second argument must be numeric" : "ERR not found");
    else if (result < 0)
        reply_error(call, failure_text(result));
    else if (snapshot && !iterator)
        reply_next_chunk(call, snapshot->size);
    else if (!place.following)
        reply_chunk(call, 0, "", 0);
    else if (snapshot && place.tag == snapshot->number % TAGS && place.following < snapshot->size)
        reply_next_chunk(call, place.following);
    else
        reply_error(call, "ERR that dump has ended, or another has replaced it; start again at 0");
}

/* ---- In ---- */

static int import(struct value *value, const void *bytes, size_t size)
{
    evb_options options = value_options(value, (evb_options){0});
    task.imports = true;
    return value_finish(value, evb_import(bytes, size, &options, &value->filter));
}

/* Takes a whole dump, or its first chunk. The library calls the start of a filter damaged, and
 * anything else no filter. So trying to import the first chunk refuses another product's dump at
 * once. */
static int load_first(struct value *value, const void *bytes, size_t size, uint64_t missing)
{
    /* The filter is held to the limit as it is imported. Its file can be larger: that has headers,
     * and up to half of it may be dead space. */
    if (missing && !fits_limit((size + missing) / 2))
        return -ENOMEM;
    int result = import(value, bytes, size);
    if (!missing || (result < 0 && result != EVB_EDAMAGED))
        return result;
    evb_close(value->filter);
    value->filter = NULL;
    char *whole = redis.TryAlloc(size + missing);
    if (!whole)
        return -ENOMEM;
    value->dump = (struct partial_dump){memcpy(whole, bytes, size), size + missing, missing};
    return 0;
}

static int load_next(struct value *value, const void *bytes, size_t size)
{
    struct partial_dump *dump = &value->dump;
    memcpy(dump->bytes + dump->size - dump->missing, bytes, size);
    if ((dump->missing -= size))
        return 0;
    int result = import(value, dump->bytes, dump->size);
    redis.Free(dump->bytes);
    *dump = (struct partial_dump){0};
    return result;
}

static const char *load_chunk(struct call *call, struct place place)
{
    size_t size;
    const char *bytes = redis.StringPtrLen(call->argv[3], &size);
    struct value *value = call->value ? call->value : value_new(USUAL_EXPANSION);
    if (value->filter)
        return "ERR item exists";
    if (call->value && size + place.following != value->dump.missing)
        return "ERR invalid offset: that is not the next chunk; to start again, delete the key";
    int result = call->value ? load_next(value, bytes, size)
                             : load_first(value, bytes, size, place.following);
    if (result == 0 && !place.following && place.tag)
        value->expansion = place.tag;
    if (result == 0 && !call->value)
        redis.ModuleTypeSetValue(call->key, filter_type, value);
    if (result == 0)
        return NULL;
    if (call->value) { /* the key goes back to what it was before the first chunk */
        redis.DeleteKey(call->key);
        redis.Replicate(call->context, "DEL", "s", call->argv[1]);
    } else {
        value_free(value);
    }
    return failure_text(result);
}

void loadchunk_command(struct call *call)
{
    long long iterator;
    const char *error = redis.StringToLongLong(call->argv[2], &iterator) != REDIS_OK
                            ? "ERR Second argument must be numeric"
                        : place_of(iterator).tag >= TAGS ? "ERR invalid offset"
                                                         : load_chunk(call, place_of(iterator));
    if (error) {
        reply_error(call, error);
        return;
    }
    replicate(call, call->argc);
    redis.ReplyWithSimpleString(call->context, "OK");
}

/* ---- The type's methods ---- */

/* What is saved of a value: its filter's export, or as much of a partial dump as has come. */
struct saved {
    void *bytes;
    size_t size;
    uint64_t missing;
    void *exported; /* to free() */
};

static int save(const struct value *value, struct saved *saved)
{
    const struct partial_dump *dump = &value->dump;
    task = (struct task){0};
    *saved = (struct saved){dump->bytes, dump->size - dump->missing, dump->missing, NULL};
    if (!value->filter)
        return 0;
    int result = evb_export(value->filter, &saved->exported, &saved->size);
    saved->bytes = saved->exported;
    return result;
}

/* An export fails only if memory runs out. The API has no way to report that, and returning would
 * put a file that lacks the filter in place of a good one. So abort, as the server does when its
 * own allocations fail. A background save then fails, and the server goes on. */
static struct saved save_or_abort(const struct value *value)
{
    struct saved saved;
    int result = save(value, &saved);
    if (result < 0) {
        redis.Log(NULL, "warning", "everbloom cannot save a filter: %s", failure_text(result));
        abort();
    }
    return saved;
}

static struct value *restore(const struct saved *saved, uint64_t expansion)
{
    struct value *value = value_new(expansion);
    int result = load_first(value, saved->bytes, saved->size, saved->missing);
    if (result == 0)
        return value;
    redis.Log(NULL, "warning", "everbloom cannot load a filter: %s", failure_text(result));
    value_free(value);
    return NULL;
}

static void rdb_save(redis_io *io, void *value)
{
    struct saved saved = save_or_abort(value);
    redis.SaveUnsigned(io, ((struct value *)value)->expansion);
    redis.SaveUnsigned(io, saved.missing);
    redis.SaveStringBuffer(io, saved.bytes, saved.size);
    free(saved.exported);
}

static void *rdb_load(redis_io *io, int encoding)
{
    if (encoding != 0) {
        redis.Log(NULL, "warning", "everbloom cannot load a filter from a later release");
        return NULL;
    }
    task = (struct task){.context = redis.GetContextFromIO(io)};
    uint64_t expansion = redis.LoadUnsigned(io);
    struct saved saved = {.missing = redis.LoadUnsigned(io)};
    saved.bytes = redis.LoadStringBuffer(io, &saved.size);
    bool sound = !redis.IsIOError(io) && expansion < TAGS && !(saved.missing >> TAG_SHIFT);
    struct value *value = sound ? restore(&saved, expansion) : NULL;
    redis.Free(saved.bytes);
    return value;
}

static void aof_rewrite(redis_io *io, redis_string *name, void *value)
{
    struct saved saved = save_or_abort(value);
    for (size_t done = 0, size; done < saved.size; done += size) {
        size = MIN(saved.size - done, CHUNK_BYTES);
        redis.EmitAOF(io, "EVB.LOADCHUNK", "slb", name,
                      iterator_of(value, saved.size - done - size + saved.missing),
                      (char *)saved.bytes + done, size);
    }
    free(saved.exported);
}

static void *copy(redis_string *, redis_string *, const void *value)
{
    struct saved saved;
    struct value *made =
        save(value, &saved) < 0 ? NULL : restore(&saved, ((const struct value *)value)->expansion);
    free(saved.exported);
    return made;
}

static void unlinked(redis_string *, const void *value)
{
    snapshot_free(value);
}

/* If the effort is over 64, which here is 1 MiB, UNLINK frees the value on another thread. */
static size_t free_effort(redis_string *, const void *value)
{
    return 1 + value_bytes(value) / 16384;
}

struct redis_type_methods type_methods = {.version = 3,
                                          .rdb_load = rdb_load,
                                          .rdb_save = rdb_save,
                                          .aof_rewrite = aof_rewrite,
                                          .mem_usage = value_bytes,
                                          .free = value_free,
                                          .free_effort = free_effort,
                                          .unlink = unlinked,
                                          .copy = copy};
