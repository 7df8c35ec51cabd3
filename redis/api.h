/* The part of the module API of Redis 7.0 and Valkey that we use. No package ships its header, so
 * this file follows the API's reference, whose names begin with RedisModule_. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct redis_context redis_context;
typedef struct redis_string redis_string;
typedef struct redis_key redis_key;
typedef struct redis_type redis_type;
typedef struct redis_io redis_io;
typedef struct redis_command redis_command;

enum { REDIS_OK, REDIS_FAILED };
enum { REDIS_READ = 1, REDIS_WRITE = 2 };
enum { REDIS_NO_KEY = 0 };
enum { REDIS_HANDLES_IO_ERRORS = 1 << 0, REDIS_HANDLES_ASYNC_LOAD = 1 << 2 };
enum { REDIS_CONFIG_IS_MEMORY = 1 << 7 };
enum {
    REDIS_READ_ONLY_REPLICA = 1 << 4,
    REDIS_FROM_PRIMARY = 1 << 12,
    REDIS_LOADING = 1 << 13,
    REDIS_RESP3 = 1 << 22,
    REDIS_ASYNC_LOADING = 1 << 23
};

struct redis_type_methods {
    uint64_t version; /* 3 has the fields below */
    void *(*rdb_load)(redis_io *io, int encoding);
    void (*rdb_save)(redis_io *io, void *value);
    void (*aof_rewrite)(redis_io *io, redis_string *name, void *value);
    size_t (*mem_usage)(const void *value);
    void *digest;
    void (*free)(void *value);
    void *aux_load, *aux_save;
    int aux_save_triggers;
    size_t (*free_effort)(redis_string *name, const void *value);
    void (*unlink)(redis_string *name, const void *value);
    void *(*copy)(redis_string *from, redis_string *to, const void *value);
    void *defrag;
};

/* Which arguments are keys, and what is done to them. A spec of zeros ends a list of specs. */
enum {
    REDIS_KEY_IS_READ = 1 << 0 | 1 << 4,            /* RO, ACCESS */
    REDIS_KEY_IS_CHANGED = 1 << 1 | 1 << 4 | 1 << 5 /* RW, ACCESS, UPDATE */
};
enum { REDIS_BY_INDEX = 2, REDIS_BY_RANGE = 2 };
struct redis_key_spec {
    const char *notes;
    uint64_t flags;
    int begin_by;
    union {
        int index;
        void *keyword[2];
    } begin;
    int find_by;
    int last, step, limit; /* `last` counts from the first key, or is -1 for the last word */
};

struct redis_command_info {
    const struct redis_info_version {
        int version;
        size_t history_bytes, key_spec_bytes, argument_bytes;
    } *version;
    const char *summary, *complexity, *since;
    void *history;
    const char *tips;
    int arity;
    struct redis_key_spec *key_specs;
    void *arguments;
};

typedef int redis_handler(redis_context *context, redis_string **argv, int argc);
typedef long long redis_getter(const char *name, void *data);
typedef int redis_setter(const char *name, long long number, void *data, redis_string **error);

/* clang-format off */
#define REDIS_FUNCTIONS(F) \
    F(void, SetModuleAttribs, (redis_context *, const char *name, int version, int api)) \
    F(int, IsModuleNameBusy, (const char *name)) \
    F(void, SetModuleOptions, (redis_context *, int options)) \
    F(int, CreateCommand, (redis_context *, const char *name, redis_handler *, const char *flags, \
                           int first_key, int last_key, int step)) \
    F(redis_command *, GetCommand, (redis_context *, const char *name)) \
    F(int, SetCommandInfo, (redis_command *, const struct redis_command_info *)) \
    F(redis_type *, CreateDataType, (redis_context *, const char *name, int encoding, \
                                     struct redis_type_methods *)) \
    F(int, RegisterNumericConfig, (redis_context *, const char *name, long long usual, \
                                   unsigned flags, long long least, long long most, \
                                   redis_getter *, redis_setter *, void *apply, void *data)) \
    F(int, LoadConfigs, (redis_context *)) \
    F(int, GetContextFlags, (redis_context *)) \
    F(long long, Milliseconds, (void)) \
    F(uint64_t, CreateTimer, (redis_context *, long long milliseconds, \
                              void (*)(redis_context *, void *data), void *data)) \
    F(void, Log, (redis_context *, const char *level, const char *format, ...)) \
    F(void *, TryAlloc, (size_t)) \
    F(void *, Calloc, (size_t, size_t)) \
    F(void *, PoolAlloc, (redis_context *, size_t)) \
    F(void, Free, (void *)) \
    F(redis_string *, CreateString, (redis_context *, const char *, size_t)) \
    F(const char *, StringPtrLen, (const redis_string *, size_t *)) \
    F(int, StringToLongLong, (const redis_string *, long long *)) \
    F(int, StringToDouble, (const redis_string *, double *)) \
    F(redis_key *, OpenKey, (redis_context *, redis_string *name, int mode)) \
    F(void, CloseKey, (redis_key *)) \
    F(int, KeyType, (redis_key *)) \
    F(int, DeleteKey, (redis_key *)) \
    F(redis_type *, ModuleTypeGetType, (redis_key *)) \
    F(void *, ModuleTypeGetValue, (redis_key *)) \
    F(int, ModuleTypeSetValue, (redis_key *, redis_type *, void *value)) \
    F(int, ModuleTypeReplaceValue, (redis_key *, redis_type *, void *value, void **old)) \
    F(int, WrongArity, (redis_context *)) \
    F(int, ReplyWithError, (redis_context *, const char *)) \
    F(int, ReplyWithSimpleString, (redis_context *, const char *)) \
    F(int, ReplyWithStringBuffer, (redis_context *, const char *, size_t)) \
    F(int, ReplyWithLongLong, (redis_context *, long long)) \
    F(int, ReplyWithBool, (redis_context *, int)) \
    F(int, ReplyWithNull, (redis_context *)) \
    F(int, ReplyWithArray, (redis_context *, long)) \
    F(int, ReplyWithMap, (redis_context *, long)) \
    F(int, Replicate, (redis_context *, const char *command, const char *format, ...)) \
    F(int, ReplicateVerbatim, (redis_context *)) \
    F(void, EmitAOF, (redis_io *, const char *command, const char *format, ...)) \
    F(void, SaveUnsigned, (redis_io *, uint64_t)) \
    F(uint64_t, LoadUnsigned, (redis_io *)) \
    F(void, SaveStringBuffer, (redis_io *, const char *, size_t)) \
    F(char *, LoadStringBuffer, (redis_io *, size_t *)) \
    F(int, IsIOError, (redis_io *)) \
    F(redis_context *, GetContextFromIO, (redis_io *))

/* These are NULL in a server that is too old for them. */
#define REDIS_LATER_FUNCTIONS(F) \
    F(int, SetCommandACLCategories, (redis_command *, const char *categories)) \
    F(int, AddACLCategory, (redis_context *, const char *name)) \
    F(int, MustObeyClient, (redis_context *))
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration */
#define REDIS_DECLARE(type, name, parameters) type(*name) parameters;
extern struct redis_api {
    REDIS_FUNCTIONS(REDIS_DECLARE)
    REDIS_LATER_FUNCTIONS(REDIS_DECLARE)
} redis;
