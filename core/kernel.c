#include "core/kernel.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

size_t evb_kernels(const struct evb_kernel *kernels[EVB_KERNELS_MAX])
{
    size_t count = 0;
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("popcnt")) {
        /* VBMI2 is not used: it marks the processors that 512-bit vectors do not slow down. */
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
            __builtin_cpu_supports("avx512vbmi2"))
            kernels[count++] = &evb_kernel_avx512;
        kernels[count++] = &evb_kernel_avx2;
    }
#endif
    kernels[count++] = &evb_kernel_baseline;
    return count;
}

static const struct evb_kernel *chosen;

static void choose(void)
{
    const struct evb_kernel *kernels[EVB_KERNELS_MAX];
    size_t count = evb_kernels(kernels);
    const char *name = getenv("EVERBLOOM_KERNEL");
    chosen = kernels[0];
    for (size_t i = 0; name && i < count; i++)
        if (strcmp(name, kernels[i]->name) == 0)
            chosen = kernels[i];
}

const struct evb_kernel *evb_kernel(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose);
    return chosen;
}

const char *evb_kernel_name(void)
{
    return evb_kernel()->name;
}
