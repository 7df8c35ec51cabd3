/* From a location to its store. */
#include "storage/stores/posix.h"
#include "storage/stores/store.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LMDB_PREFIX "lmdb:"

int evb_store_open(const char *location, enum evb_access access, struct evb_store **store)
{
    if (!location || !*location)
        return evb_fail(EVB_EOPTION, "the filter's location is empty");
    if (strncmp(location, LMDB_PREFIX, strlen(LMDB_PREFIX)) != 0)
        return evb_file_store(location, access, store);

    const char *start = location + strlen(LMDB_PREFIX), *hash = strrchr(start, '#');
    if (!hash || hash == start)
        return evb_fail(EVB_EOPTION, "a filter in LMDB is named as lmdb:PATH#NAME");
    char *path = strndup(start, (size_t)(hash - start));
    if (!path)
        return evb_no_memory();
    int result = evb_lmdb_store(path, NULL, hash + 1, access, store);
    free(path);
    return result;
}

/* Only a file's identity is a path, and two hard links to a file share its lock. */
bool evb_same_store(const struct evb_store *a, const struct evb_store *b)
{
    struct stat one, other;
    return strcmp(a->identity, b->identity) == 0 ||
           (stat(a->identity, &one) == 0 && stat(b->identity, &other) == 0 &&
            evb_same_file(&one, &other));
}

int evb_absolute(const char *location, char **absolute)
{
    int prefix = strncmp(location, LMDB_PREFIX, strlen(LMDB_PREFIX)) == 0 ? strlen(LMDB_PREFIX) : 0;
    const char *path = location + prefix;
    char folder[PATH_MAX] = "";
    bool relative = *path && *path != '/' && !(prefix && *path == '#');
    if (relative && !getcwd(folder, sizeof folder))
        return evb_at(location, evb_fail_errno("find the current folder"));
    const char *slash = relative && folder[1] ? "/" : "";
    return asprintf(absolute, "%.*s%s%s%s", prefix, location, folder, slash, path) < 0
               ? evb_no_memory()
               : 0;
}
