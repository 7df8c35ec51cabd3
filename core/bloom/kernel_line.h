/* Kernel: the cells of one line, and the lines of one key. Functions that take `bits`, the width
 * of a cell, are inlined with it constant. */
#pragma once

#include "core/kernel_target.h"

/* For each word of one part of a line, where the chosen cell starts. */
EVB_INLINE vector cell_shifts(uint64_t choices, unsigned part, unsigned bits)
{
    static const alignas(EVB_LINE_BYTES) uint64_t bytes[] = {0, 8, 16, 24, 32, 40, 48, 56};
    vector all = (vector){0} + choices;
    return (all >> ((const vector *)bytes)[part] & (64 / bits - 1)) << (bits == 4 ? 2 : 0);
}

EVB_INLINE vector cell_masks(vector shifts, unsigned bits)
{
    return ((vector){0} + ((1U << bits) - 1)) << shifts;
}

EVB_INLINE vector cell_values(vector words, vector shifts, unsigned bits)
{
    return words >> shifts & ((1U << bits) - 1);
}

EVB_INLINE bool line_claims(const uint64_t *line, uint64_t choices, unsigned bits)
{
    unsigned zero = 0;
    UNROLLED
    for (unsigned part = 0; part < VECTORS; part++) {
        vector words = ((const vector *)line)[part];
        vector cells = cell_masks(cell_shifts(choices, part, bits), bits);
        zero |= DISJOINT(words, cells);
    }
    return !zero;
}

/* Says whether a cell was zero. */
EVB_INLINE bool line_raise(uint64_t *line, uint64_t choices, unsigned bits)
{
    unsigned zero = 0;
    UNROLLED
    for (unsigned part = 0; part < VECTORS; part++) {
        vector *words = (vector *)line + part;
        vector shifts = cell_shifts(choices, part, bits);
        vector cells = cell_masks(shifts, bits);
        zero |= DISJOINT(*words, cells);
        if (bits == 1)
            *words |= cells;
        else /* only 15 + 1 reaches the fifth bit */
            *words += ((cell_values(*words, shifts, 4) + 1) >> 4 ^ 1) << shifts;
    }
    return zero;
}

/* Lowers the counters from 1 to 14, and says whether there was one. */
EVB_INLINE bool line_lower(uint64_t *line, uint64_t choices)
{
    unsigned lowered = 0;
    UNROLLED
    for (unsigned part = 0; part < VECTORS; part++) {
        vector *words = (vector *)line + part;
        vector shifts = cell_shifts(choices, part, 4);
        vector values = cell_values(*words, shifts, 4);
        vector stays = (values + 1) >> 4 | (values - 1) >> 63;
        lowered |= DISJOINT(stays, stays);
        *words -= (stays ^ 1) << shifts;
    }
    return lowered;
}

/* ---- One key ---- */

/* A tier's few hot fields, copied so that stores to its cells cannot alias them. */
struct lines {
    uint64_t *words;
    uint64_t count;
    unsigned probes;
};

EVB_INLINE struct lines lines_of(const struct evb_tier *tier)
{
    return (struct lines){tier->words, tier->lines, tier->shape.probes};
}

EVB_INLINE uint64_t *line_at(struct lines lines, evb_digest digest, unsigned probe)
{
    return lines.words + evb_probe_line(digest, probe, lines.count) * EVB_LINE_WORDS;
}

EVB_INLINE bool key_claimed(struct lines lines, evb_digest digest, unsigned bits)
{
    if (!line_claims(line_at(lines, digest, 0), evb_probe_choices(digest, 0), bits))
        return false;
    bool claimed = true;
    for (unsigned probe = 1; probe < lines.probes; probe++)
        claimed &=
            line_claims(line_at(lines, digest, probe), evb_probe_choices(digest, probe), bits);
    return claimed;
}

EVB_INLINE bool key_raise(struct lines lines, evb_digest digest, unsigned bits)
{
    bool fresh = line_raise(line_at(lines, digest, 0), evb_probe_choices(digest, 0), bits);
    for (unsigned probe = 1; probe < lines.probes; probe++)
        fresh |= line_raise(line_at(lines, digest, probe), evb_probe_choices(digest, probe), bits);
    return fresh;
}

/* Newest first, because most keys are in the largest tiers. */
EVB_INLINE int any_claims(const struct evb_tier *tiers, size_t count, evb_digest digest,
                          unsigned bits)
{
    while (count--)
        if (key_claimed(lines_of(&tiers[count]), digest, bits))
            return 1;
    return 0;
}

EVB_INLINE size_t oldest_claimant(const struct evb_tier *tiers, size_t count, evb_digest digest,
                                  unsigned bits)
{
    struct lines last = lines_of(&tiers[count - 1]);
    for (unsigned probe = 0; probe < last.probes; probe++)
        __builtin_prefetch(line_at(last, digest, probe));
    size_t i = 0;
    while (i + 1 < count && !key_claimed(lines_of(&tiers[i]), digest, bits))
        i++;
    return i;
}
