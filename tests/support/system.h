/* Files, memory and child processes. Each call fails the test if the system does. */
#ifndef TESTS_SUPPORT_SYSTEM_H
#define TESTS_SUPPORT_SYSTEM_H

#include "tests/support/runner.h"

#include <sys/stat.h>

struct bytes {
    char *data; /* to be freed */
    size_t size;
};
struct bytes read_file(const char *path);
void write_file(const char *path, struct bytes bytes);
struct stat status_of(const char *path);
uint64_t file_size(const char *path);

void *allocate(size_t count, size_t size);
/* A figure of /proc/self/status, such as "RssAnon:". */
uint64_t resident_bytes(const char *field);

/* fork(), but the child dies with its parent. */
pid_t start_child(void);
/* Waits, and returns true if SIGKILL ended the child. Otherwise it must have exited with 0. */
bool was_killed(pid_t child);

#endif
