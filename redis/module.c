#include "redis/module.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

struct redis_api redis;
struct task task;
redis_type *filter_type;
long long max_filter_bytes;

/* ---- What the commands share ---- */

bool must_obey(redis_context *context)
{
    return !context || (redis.MustObeyClient && redis.MustObeyClient(context)) ||
           redis.GetContextFlags(context) &
               (REDIS_FROM_PRIMARY | REDIS_LOADING | REDIS_ASYNC_LOADING | REDIS_READ_ONLY_REPLICA);
}

/* A write is sent as EVB.*, since BF.* may be another module's in the server that replays it.
 *
 * Replicate() looks the command up and builds it anew, which is slow beside a single add. So a
 * command that succeeded whole goes by ReplicateVerbatim(), with our name in argv[0] for the
 * moment. The API does not promise that `argv` is the array which that call copies, though in Redis
 * and Valkey it is. If it were not, BF.* would be sent, which test_aof_and_its_rewrite checks. */
void replicate(const struct call *call, int argc)
{
    size_t count = (size_t)argc - 1;
    redis_string *called = call->argv[0];
    if (task.now) {
        redis.Replicate(call->context, "EVB.AT", "lsv", task.now, call->name, call->argv + 1,
                        count);
    } else if (argc < call->argc) {
        redis.Replicate(call->context, redis.StringPtrLen(call->name, NULL), "v", call->argv + 1,
                        count);
    } else {
        call->argv[0] = call->name;
        redis.ReplicateVerbatim(call->context);
        call->argv[0] = called;
    }
}

bool get_value(redis_key *key, struct value **value)
{
    *value = redis.ModuleTypeGetType(key) == filter_type ? redis.ModuleTypeGetValue(key) : NULL;
    return *value || redis.KeyType(key) == REDIS_NO_KEY;
}

bool is_word(const redis_string *argument, const char *word)
{
    size_t size;
    const char *text = redis.StringPtrLen(argument, &size);
    return size == strlen(word) && strncasecmp(text, word, size) == 0;
}

void reply_error(const struct call *call, const char *message)
{
    redis.ReplyWithError(call->context, message);
}

const char *failure_text(int failure)
{
    static char text[512];
    if (failure == -ENOMEM && task.over_limit)
        snprintf(text, sizeof text,
                 "ERR the filter would take more than everbloom.max-filter-bytes, which is %lld",
                 max_filter_bytes);
    else
        snprintf(text, sizeof text, "ERR %s",
                 failure == -ENOMEM ? "out of memory" : evb_last_error());
    return text;
}

/* ---- Running a command ---- */

enum traits {
    WRITES = 1 << 0,
    GROWS = 1 << 1, /* so it is refused when the server is over maxmemory */
    FAST = 1 << 2,
    BF = 1 << 3,       /* RedisBloom has it too */
    ANY_TYPE = 1 << 4, /* as in RedisBloom, a key of another type has no items */
    LOADS = 1 << 5,    /* its key may hold the start of a dump */
    MANY_KEYS = 1 << 6,
    ADDS = WRITES | GROWS | FAST
};

/* The name, the function, the least and the most arguments, and the traits. */
#define COMMANDS(C)                                                                                \
    C(RESERVE, reserve, 4, 7, ADDS | BF)                                                           \
    C(ADD, add, 3, 3, ADDS | BF)                                                                   \
    C(MADD, madd, 3, INT_MAX, ADDS | BF)                                                           \
    C(INSERT, insert, 4, INT_MAX, ADDS | BF)                                                       \
    C(EXISTS, exists, 3, 3, FAST | ANY_TYPE | BF)                                                  \
    C(MEXISTS, mexists, 3, INT_MAX, FAST | ANY_TYPE | BF)                                          \
    C(CARD, card, 2, 2, FAST | BF)                                                                 \
    C(INFO, info, 2, 3, FAST | BF)                                                                 \
    C(SCANDUMP, scandump, 3, 3, BF)                                                                \
    C(LOADCHUNK, loadchunk, 4, 4, WRITES | GROWS | LOADS | BF)                                     \
    C(CREATE, create, 2, INT_MAX, ADDS)                                                            \
    C(ADDNEW, addnew, 3, INT_MAX, ADDS)                                                            \
    C(REMOVE, remove, 3, INT_MAX, WRITES | FAST)                                                   \
    C(MERGE, merge, 3, INT_MAX, WRITES | GROWS | MANY_KEYS)

struct command {
    const char *name;
    command_fn *run;
    redis_handler *handler;
    int least, most;
    unsigned traits;
    redis_string *string; /* the name, once it is registered */
};

static int run(const struct command *command, redis_context *context, redis_string **argv, int argc,
               long long now)
{
    if (argc < command->least || argc > command->most)
        return redis.WrongArity(context);
    task = (struct task){.context = context, .now = now};
    int mode = REDIS_READ | (command->traits & WRITES ? REDIS_WRITE : 0);
    struct call call = {context, command->string, argv, argc,
                        .key = redis.OpenKey(context, argv[1], mode)};
    if (!get_value(call.key, &call.value) && !(command->traits & ANY_TYPE))
        reply_error(&call, WRONG_TYPE);
    else if (call.value && !call.value->filter && !(command->traits & LOADS))
        reply_error(&call, STILL_LOADING);
    else
        command->run(&call);
    redis.CloseKey(call.key);
    return REDIS_OK;
}

/* The server tells a handler nothing of which command it serves, so each command has its own. */
#define DEFINE(NAME, name, least, most, traits)                                                    \
    static redis_handler name##_handler;                                                           \
    static struct command name##_entry = {                                                         \
        "EVB." #NAME, name##_command, name##_handler, least, most, traits, NULL};                  \
    static int name##_handler(redis_context *context, redis_string **argv, int argc)               \
    {                                                                                              \
        return run(&name##_entry, context, argv, argc, 0);                                         \
    }
COMMANDS(DEFINE)

#define LIST(NAME, name, least, most, traits) &name##_entry,
static struct command *const commands[] = {COMMANDS(LIST) NULL};

/* EVB.AT time command key ...: a write as replicas and the AOF get it. A client may not send it,
 * since the ACL would not see the command inside. */
static int at_handler(redis_context *context, redis_string **argv, int argc)
{
    long long now;
    if (!must_obey(context))
        return redis.ReplyWithError(context, "ERR only a primary or the AOF can send EVB.AT");
    if (argc > 3 && redis.StringToLongLong(argv[1], &now) == REDIS_OK)
        for (struct command *const *command = commands; *command; command++)
            if (is_word(argv[2], (*command)->name))
                return run(*command, context, argv + 2, argc - 2, now);
    return redis.ReplyWithError(context, "ERR syntax error");
}

/* ---- Loading ---- */

static bool find_functions(redis_context *context)
{
    /* A context begins with the function that finds all the others. */
    int (*find)(const char *name, void *function) = *(int (**)(const char *, void *))context;
    bool found = true;
#define FIND(type, name, parameters) found &= find("RedisModule_" #name, &redis.name) == REDIS_OK;
#define TRY_TO_FIND(type, name, parameters) find("RedisModule_" #name, &redis.name);
    REDIS_FUNCTIONS(FIND)
    REDIS_LATER_FUNCTIONS(TRY_TO_FIND)
    return found;
}

/* Without this, the ACL would ask for write access to a key that a command only reads. */
static bool describe_keys(redis_command *command, unsigned traits)
{
    static const struct redis_info_version version = {1, .key_spec_bytes =
                                                             sizeof(struct redis_key_spec)};
    struct redis_key_spec keys[3] = {0};
    for (int i = 0; i < (traits & MANY_KEYS ? 2 : 1); i++)
        keys[i] = (struct redis_key_spec){.flags = i == 0 && traits & WRITES ? REDIS_KEY_IS_CHANGED
                                                                             : REDIS_KEY_IS_READ,
                                          .begin_by = REDIS_BY_INDEX,
                                          .begin.index = 1 + i,
                                          .find_by = REDIS_BY_RANGE,
                                          .last = -i,
                                          .step = 1};
    return redis.SetCommandInfo(
               command, &(struct redis_command_info){&version, .key_specs = keys}) == REDIS_OK;
}

static bool register_command(redis_context *context, const char *prefix,
                             const struct command *command)
{
    unsigned traits = command->traits;
    char name[32], flags[64];
    snprintf(name, sizeof name, "%s%s", prefix, strchr(command->name, '.'));
    for (char *letter = name; *letter; letter++)
        *letter |= 'a' - 'A'; /* which leaves the dot as it is */
    snprintf(flags, sizeof flags, "%s%s%s", traits & WRITES ? "write" : "readonly",
             traits & GROWS ? " deny-oom" : "", traits & FAST ? " fast" : "");
    if (redis.CreateCommand(context, name, command->handler, flags, 1, traits & MANY_KEYS ? -1 : 1,
                            1) != REDIS_OK)
        return false;
    snprintf(flags, sizeof flags, "%s %s%s", traits & WRITES ? "write" : "read",
             traits & FAST ? "fast" : "slow", redis.AddACLCategory ? " bloom" : "");
    if (redis.SetCommandACLCategories)
        redis.SetCommandACLCategories(redis.GetCommand(context, name), flags);
    return describe_keys(redis.GetCommand(context, name), traits);
}

static bool register_commands(redis_context *context)
{
    bool has_bf = true;
    if (redis.AddACLCategory)
        redis.AddACLCategory(context, "bloom"); /* fails if another module has added it */
    for (struct command *const *command = commands; *command; command++) {
        (*command)->string = redis.CreateString(NULL, (*command)->name, strlen((*command)->name));
        if (!register_command(context, "evb", *command))
            return false;
        if (has_bf && (*command)->traits & BF)
            has_bf = register_command(context, "bf", *command);
    }
    if (!has_bf)
        redis.Log(context, "notice", "Another module has the BF.* commands; use EVB.* for ours");
    return redis.CreateCommand(context, "evb.at", at_handler, "write", 3, 3, 1) == REDIS_OK;
}

static long long get_limit(const char *, void *)
{
    return max_filter_bytes;
}

static int set_limit(const char *, long long bytes, void *, redis_string **)
{
    max_filter_bytes = bytes;
    return REDIS_OK;
}

redis_handler RedisModule_OnLoad;
int RedisModule_OnLoad(redis_context *context, redis_string **, int argc)
{
    if (!find_functions(context) || argc) {
        if (redis.Log)
            redis.Log(context, "warning", "everbloom %s",
                      argc ? "takes no arguments; its setting is everbloom.max-filter-bytes"
                           : "needs Redis 7.0 or later, or Valkey");
        return REDIS_FAILED;
    }
    if (redis.IsModuleNameBusy("everbloom"))
        return REDIS_FAILED;
    redis.SetModuleAttribs(context, "everbloom", EVB_VERSION_NUMBER, 1);
    redis.SetModuleOptions(context, REDIS_HANDLES_IO_ERRORS | REDIS_HANDLES_ASYNC_LOAD);
    filter_type = redis.CreateDataType(context, "everbloom", 0, &type_methods);
    /* A dump's iterator can count to 64 GiB, so the limit must stay below that. */
    bool loaded = filter_type && register_commands(context) &&
                  redis.RegisterNumericConfig(context, "max-filter-bytes", 1 << 30,
                                              REDIS_CONFIG_IS_MEMORY, 1 << 16, 63LL << 30,
                                              get_limit, set_limit, NULL, NULL) == REDIS_OK &&
                  redis.LoadConfigs(context) == REDIS_OK;
    return loaded ? REDIS_OK : REDIS_FAILED;
}
