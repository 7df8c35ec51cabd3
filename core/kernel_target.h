/* What a kernel's fragments are written in. The file that compiles them defines:
 *
 *   KERNEL, KERNEL_NAME  the struct evb_kernel to define, and its name
 *   TARGET               the instruction sets to compile for, if not the compiler's own
 *   LANES                words in a vector
 *   DISJOINT(a, b)       non-zero if a and b share no bit in some lane
 *   LOW_PRODUCTS(a, b)   of each lane's low 32 bits; left out if a word at a time is faster
 *   SPAN                 bytes in a vector of bytes
 *   SPREAD(word, picks)  a vector of those bytes of a word that the picks, from 0 to 7, name
 *   SAME_BYTES(a, b)     a bit for each byte in which two vectors are the same */
#pragma once

#include "core/kernel.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PRAGMA_TEXT(text) _Pragma(#text)
#define PRAGMA(text) PRAGMA_TEXT(text)
#if defined TARGET && defined __clang__
PRAGMA(clang attribute push(__attribute__((target(TARGET))), apply_to = function))
#elif defined TARGET
PRAGMA(GCC target(TARGET))
#endif

#if defined __OPTIMIZE__ && !defined __clang__
#pragma GCC optimize("O2") /* GCC cannot inline XXH3 at -Og, and fails */
#endif

#define XXH_INLINE_ALL
#include <xxhash.h>

#define FLATTEN __attribute__((flatten))
#define UNROLLED _Pragma("GCC unroll 8")

typedef uint64_t vector __attribute__((vector_size(LANES * 8), may_alias));
typedef uint8_t byte_vector __attribute__((vector_size(SPAN), may_alias));

enum { VECTORS = EVB_LINE_WORDS / LANES }; /* in a line */
