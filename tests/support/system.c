#include "tests/support/system.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct bytes read_file(const char *path)
{
    struct bytes bytes = {.size = status_of(path).st_size};
    FILE *file = fopen(path, "re");
    bytes.data = malloc(bytes.size + 1);
    REQUIRE(file && bytes.data && fread(bytes.data, 1, bytes.size, file) == bytes.size);
    REQUIRE(fclose(file) == 0);
    return bytes;
}

/* Truncating to nothing first would make ext4 flush the file when it is closed. */
void write_file(const char *path, struct bytes bytes)
{
    FILE *file = fopen(path, access(path, F_OK) == 0 ? "r+e" : "wxe");
    REQUIRE(file && fwrite(bytes.data, 1, bytes.size, file) == bytes.size);
    REQUIRE(fclose(file) == 0 && truncate(path, (off_t)bytes.size) == 0);
}

struct stat status_of(const char *path)
{
    struct stat status;
    REQUIRE(lstat(path, &status) == 0);
    return status;
}

uint64_t file_size(const char *path)
{
    return (uint64_t)status_of(path).st_size;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    REQUIRE(memory);
    return memory;
}

uint64_t resident_bytes(const char *field)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "re");
    do
        REQUIRE(status && fgets(line, sizeof line, status));
    while (strncmp(line, field, strlen(field)) != 0);
    uint64_t kib = strtoull(line + strlen(field), NULL, 10);
    REQUIRE(fclose(status) == 0 && kib);
    return kib << 10;
}

pid_t start_child(void)
{
    pid_t child = fork();
    REQUIRE(child > 0 || (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0));
    return child;
}

bool was_killed(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (status && !killed)
        ck_abort_msg("a child ended with status %#x", status);
    return killed;
}
