/* Kernel: many keys at once. A key's lines are seldom in the cache, and one fetch takes as long
 * as testing twenty keys. So each line is asked for early, and its probe waits in a queue.
 * Keys go through that in groups, which vector instructions can aim together. */
#pragma once

#include "core/bloom/kernel_aim.h"
#include "core/bloom/kernel_line.h"

enum {
    AHEAD = 96, /* lines between a prefetch and its use; from 64 to 192 a line took the same 5 ns */
    QUEUE = AHEAD / GROUP + 2 * EVB_LINE_PROBES_MAX /* holds that many, and one group's more */
};

#define PROBES_UNROLLED _Pragma("GCC unroll 3") /* the most that have loops of their own */

/* Some keys of a block. */
struct picked {
    const evb_digest *digests;
    const uint16_t *index;
    size_t count;
};

EVB_INLINE struct picked picked_from(const evb_digest *digests, const struct evb_picks *keys)
{
    return (struct picked){digests, keys->index, keys->count};
}

/* How many keys a group has. One that is before the first or after the last has none. */
EVB_INLINE size_t keys_in(struct picked picked, size_t group)
{
    return group < howmany(picked.count, GROUP) ? MIN(picked.count - group * GROUP, GROUP) : 0;
}

EVB_INLINE void gather(struct picked picked, size_t group, struct gathered *restrict gathered)
{
    size_t count = keys_in(picked, group), first = group * GROUP;
    if (count == GROUP && picked.index[first + GROUP - 1] - picked.index[first] == GROUP - 1) {
        /* With none left out and the length constant, this becomes vector code. */
        const evb_digest *digests = picked.digests + picked.index[first];
        for (size_t i = 0; i < GROUP; i++)
            put_digest(gathered, i, digests[i]);
        return;
    }
    for (size_t i = 0; i < count; i++)
        put_digest(gathered, i, picked.digests[picked.index[first + i]]);
}

EVB_INLINE void ask_for(const struct probes *aimed, size_t key, unsigned probes)
{
    PROBES_UNROLLED
    for (unsigned probe = 0; probe < probes; probe++)
        __builtin_prefetch(line_of(aimed + probe, key));
}

enum action { TEST, RAISE, LOWER };

/* Acts on the probes of one key of a group. Returns whether the key is claimed, whether it was new,
 * or an enum evb_removal. */
EVB_INLINE unsigned act(enum action action, const struct probes *due, size_t key, unsigned probes,
                        unsigned bits)
{
    unsigned zero = 0, lowered = 0;
    PROBES_UNROLLED
    for (unsigned probe = 0; probe < probes; probe++) {
        uint64_t *line = line_of(due + probe, key), choices = due[probe].choices[key];
        zero |=
            action == RAISE ? line_raise(line, choices, bits) : !line_claims(line, choices, bits);
    }
    if (action != LOWER)
        return action == TEST ? !zero : zero != 0;
    for (unsigned probe = 0; !zero && probe < probes; probe++)
        lowered |= line_lower(line_of(due + probe, key), due[probe].choices[key]);
    return zero ? EVB_ABSENT : lowered ? EVB_REMOVED : EVB_STUCK;
}

/* Makes `probes` probes of each key, from number `first`. Keys for which act() is true go to
 * `kept`, or when lowering, its results to `results`.
 *
 * Each round gathers one group, aims the one before, and acts on the one that is `lag` behind.
 * Aiming the group just gathered would have to wait for its stores. In the first rounds those
 * groups' numbers wrap round below 0, and keys_in() finds them empty. */
EVB_INLINE void probe_all(enum action action, struct lines lines, unsigned first, unsigned probes,
                          struct picked picked, struct evb_picks *kept, uint8_t *results,
                          unsigned bits)
{
    struct gathered gathered[2] = {0};
    struct probes queue[QUEUE];
    size_t lag = 1 + howmany(AHEAD / GROUP, probes), count = 0;
    struct probes *aimed = queue, *due = queue, *end = queue + lag * probes;
    for (size_t group = 0; group < howmany(picked.count, GROUP) + lag; group++) {
        bool aims = keys_in(picked, group - 1);
        size_t i = 0, acted = keys_in(picked, group - lag);
        gather(picked, group, &gathered[group % 2]);
        if (aims) {
            PROBES_UNROLLED
            for (unsigned probe = 0; probe < probes; probe++)
                aim(lines, &gathered[(group - 1) % 2], first + probe, aimed + probe);
        }
        /* Sixteen prefetches in a row would hold each other up, so they go between the keys. */
#pragma GCC unroll 4
        for (const struct probes *coming = aims ? aimed : due; i < acted; i++) {
            ask_for(coming, i, probes);
            uint16_t key = picked.index[(group - lag) * GROUP + i];
            unsigned result = act(action, due, i, probes, bits);
            if (action == LOWER) {
                results[key] = result;
            } else {
                kept->index[count] = key;
                count += result;
            }
        }
        for (; aims && i < GROUP; i++)
            ask_for(aimed, i, probes);
        if (aims)
            aimed = aimed + probes == end ? queue : aimed + probes;
        if (acted)
            due = due + probes == end ? queue : due + probes;
    }
    if (action != LOWER)
        kept->count = count;
}

/* Few absent keys survive their first probe, so testing line by line costs them one line each. */
EVB_INLINE void find(const struct evb_tier *tier, struct picked picked, struct evb_picks *hits,
                     unsigned bits)
{
    struct lines lines = lines_of(tier);
    probe_all(TEST, lines, 0, 1, picked, hits, NULL, bits);
    for (unsigned probe = 1; probe < lines.probes && hits->count; probe++)
        probe_all(TEST, lines, probe, 1, picked_from(picked.digests, hits), hits, NULL, bits);
}

/* The usual numbers of probes get loops of their own, unrolled. */
EVB_INLINE void add(const struct evb_tier *tier, struct picked picked, struct evb_picks *fresh,
                    unsigned bits)
{
    struct lines lines = lines_of(tier);
    if (lines.probes == 1)
        probe_all(RAISE, lines, 0, 1, picked, fresh, NULL, bits);
    else if (lines.probes == 2)
        probe_all(RAISE, lines, 0, 2, picked, fresh, NULL, bits);
    else if (lines.probes == 3)
        probe_all(RAISE, lines, 0, 3, picked, fresh, NULL, bits);
    else
        probe_all(RAISE, lines, 0, lines.probes, picked, fresh, NULL, bits);
}

EVB_INLINE void replay(const struct evb_tier *tier, const struct evb_window *window,
                       const uint64_t *packed, size_t count, bool wide, bool lower, unsigned bits)
{
    struct probe {
        uint64_t *line, choices;
    } due[AHEAD + EVB_LINE_PROBES_MAX];
    struct lines lines = lines_of(tier);
    for (size_t i = 0; i < count;) {
        size_t waiting = 0;
        for (; i < count && waiting < AHEAD; i++) {
            evb_digest digest = evb_unpack_digest(packed, i, wide);
            for (unsigned probe = 0; probe < lines.probes; probe++) {
                uint64_t *line =
                    evb_window_line(window, evb_probe_line(digest, probe, lines.count));
                if (!line)
                    continue;
                __builtin_prefetch(line);
                due[waiting++] = (struct probe){line, evb_probe_choices(digest, probe)};
            }
        }
        for (size_t j = 0; j < waiting; j++) {
            if (bits == 4 && lower)
                line_lower(due[j].line, due[j].choices);
            else
                line_raise(due[j].line, due[j].choices, bits);
        }
    }
}
