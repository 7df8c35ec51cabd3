#include "core/cgroup.h"

#include <everbloom.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* The last of the first `count` numbers in the file; 0 if that is missing, "max" or -1. */
static uint64_t number_in(const char *folder, const char *name, int count)
{
    char path[3 * PATH_MAX], text[64], *at = text;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long long number = 0;
    if (fgets(text, sizeof text, file))
        while (count-- > 0)
            number = strtoll(at, &at, 10);
    fclose(file);
    return MAX(number, 0);
}

static uint64_t memory_of(const char *folder, int version)
{
    return number_in(folder, version == 2 ? "memory.max" : "memory.limit_in_bytes", 1);
}

static uint64_t processors_of(const char *folder, int version)
{
    uint64_t quota = number_in(folder, version == 2 ? "cpu.max" : "cpu.cfs_quota_us", 1);
    uint64_t period = number_in(folder, version == 2 ? "cpu.max" : "cpu.cfs_period_us", version);
    return period ? (quota + period - 1) / period : 0;
}

/* Each line is ID:CONTROLLERS:GROUP, with no controllers named in version 2. A group is bound by
 * the limits of those above it too, and a container sees its own group at the top, whatever that is
 * called. */
static uint64_t least_limit(const char *controller, uint64_t (*limit_of)(const char *, int))
{
    uint64_t least = UINT64_MAX;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return least;
    for (char line[PATH_MAX], folder[2 * PATH_MAX]; fgets(line, sizeof line, groups);) {
        char *group = line;
        strsep(&group, ":");
        char *names = strsep(&group, ":"), *name;
        group[strcspn(group, "\n")] = '\0';
        while ((name = strsep(&names, ",")) && *name && strcmp(name, controller) != 0)
            continue;
        for (char *end = strchr(group, '\0'); name && end; end = strrchr(group, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s", name, group);
            uint64_t limit = limit_of(folder, *name ? 1 : 2);
            least = limit ? MIN(least, limit) : least;
        }
    }
    fclose(groups);
    return least;
}

uint64_t evb_cgroup_memory(void)
{
    return least_limit("memory", memory_of);
}

uint64_t evb_processors(void)
{
    cpu_set_t set;
    uint64_t allowed = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : 1;
    static _Atomic uint64_t quota; /* read once, since that takes longer than making a filter */
    if (!quota)
        quota = least_limit("cpu", processors_of);
    return MIN(allowed, quota);
}
