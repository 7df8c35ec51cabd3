/* Kernel: whole lines, in order. */
#pragma once

#include "core/kernel_target.h"

#define EACH_COUNTER(value) (UINT64_C(0x1111111111111111) * (value))

/* At most a chunk, whose sum of products fits in 64 bits. */
EVB_INLINE void measure_cells(const uint64_t *words, uint64_t lines, struct evb_tally *tally,
                              unsigned bits)
{
    uint64_t used = 0, stuck = 0, products = 0;
    for (uint64_t line = 0; line < lines; line++, words += EVB_LINE_WORDS) {
        uint64_t product = 1;
        UNROLLED
        for (unsigned i = 0; i < EVB_LINE_WORDS; i++) {
            uint64_t any = words[i];
            if (bits == 4) {
                uint64_t all = any & any >> 1;
                stuck += __builtin_popcountll(all & all >> 2 & EACH_COUNTER(1));
                any |= any >> 1;
                any = (any | any >> 2) & EACH_COUNTER(1);
            }
            uint64_t cells = __builtin_popcountll(any);
            used += cells;
            product *= cells;
        }
        products += product;
    }
    *tally = (struct evb_tally){tally->lines + lines, tally->used + used, tally->stuck + stuck,
                                tally->products + products};
}

static void measure(unsigned bits, const uint64_t *words, uint64_t lines, struct evb_tally *tally)
{
    for (uint64_t first = 0; first < lines; first += EVB_CHUNK_LINES) {
        uint64_t count = MIN(lines - first, EVB_CHUNK_LINES);
        if (bits == 1)
            measure_cells(words + first * EVB_LINE_WORDS, count, tally, 1);
        else
            measure_cells(words + first * EVB_LINE_WORDS, count, tally, 4);
    }
}

static void fold(unsigned bits, uint64_t *out, const uint64_t *a, const uint64_t *b, uint64_t lines)
{
    for (uint64_t i = 0; i < lines * VECTORS; i++) {
        vector x = ((const vector *)a)[i], y = ((const vector *)b)[i], sum = x | y;
        if (bits == 4) {
            /* Add the low three bits, then the top one; a counter that carries out becomes 15. */
            vector low = (x & EACH_COUNTER(7)) + (y & EACH_COUNTER(7));
            vector carry = ((x & y) | (sum & low)) & EACH_COUNTER(8);
            sum = low | (sum & EACH_COUNTER(8)) | (carry - (carry >> 3));
        }
        ((vector *)out)[i] = sum;
    }
}
