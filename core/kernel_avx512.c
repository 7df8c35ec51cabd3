/* The kernel for x86-64 with AVX-512. */
#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL evb_kernel_avx512
#define KERNEL_NAME "avx512"
#define TARGET "avx512f,avx512bw,avx512dq,avx512vl,avx2,bmi,bmi2,popcnt"
#define XXH_VECTOR XXH_AVX512
#define LANES 8
#define DISJOINT(a, b) _mm512_testn_epi64_mask((__m512i)(a), (__m512i)(b))
#define LOW_PRODUCTS(a, b) (vector) _mm512_mul_epu32((__m512i)(a), (__m512i)(b))
#define SPAN 64
#define SPREAD(word, picks)                                                                        \
    (byte_vector) _mm512_shuffle_epi8(_mm512_set1_epi64(word), (__m512i)(picks))
#define SAME_BYTES(a, b) _mm512_cmpeq_epi8_mask((__m512i)(a), (__m512i)(b))
#include "core/kernel_template.h"
#endif
