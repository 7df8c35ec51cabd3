/* The limits that Linux's control groups put on this process. */
#pragma once

#include <stdint.h>

/* In bytes; UINT64_MAX if there is no limit. */
uint64_t evb_cgroup_memory(void);
