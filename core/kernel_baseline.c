/* The kernel for any processor. NEON can shift each lane by its own amount; SSE2 cannot. */
#define KERNEL evb_kernel_baseline
#define KERNEL_NAME "baseline"
#ifdef __aarch64__
#define LANES 2
#else
#define LANES 1
#endif
#define DISJOINT(a, b) ((((a) & (b))[0] == 0) | (((a) & (b))[LANES - 1] == 0))
#include "core/kernel_template.h"
