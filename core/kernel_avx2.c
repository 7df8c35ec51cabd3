/* The kernel for x86-64 with AVX2. */
#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL evb_kernel_avx2
#define KERNEL_NAME "avx2"
#define TARGET "avx2,bmi,bmi2,popcnt"
#define XXH_VECTOR XXH_AVX2
#define LANES 4
#define DISJOINT(a, b) _mm256_movemask_pd((__m256d)(((a) & (b)) == 0))
#define LOW_PRODUCTS(a, b) (vector) _mm256_mul_epu32((__m256i)(a), (__m256i)(b))
#define SPAN 32
#define SPREAD(word, picks)                                                                        \
    (byte_vector) _mm256_shuffle_epi8(_mm256_set1_epi64x(word), (__m256i)(picks))
#define SAME_BYTES(a, b) (uint32_t)_mm256_movemask_epi8((__m256i)((a) == (b)))
#include "core/kernel_template.h"
#endif
