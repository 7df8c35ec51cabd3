/* Kernel: passes over many keys. A key's lines are seldom in the cache, and one fetch takes as long
 * as testing twenty keys. So each line is asked for early, and its probe waits in a queue. */
#pragma once

#include "core/bloom/kernel_line.h"
#include "core/kernel_hash.h"

enum {
    AHEAD = 96, /* lines between a prefetch and its use; from 64 to 192 a line took the same 5 ns */
    QUEUE = 128 /* holds that many and one key's more */
};

/* A probe that waits in a circular queue while its line is fetched. */
struct probe {
    uint64_t *line, choices;
};

EVB_INLINE struct probe aim(struct lines lines, evb_digest digest, unsigned probe)
{
    uint64_t *line = line_at(lines, digest, probe);
    __builtin_prefetch(line);
    return (struct probe){line, evb_probe_choices(digest, probe)};
}

/* The keys of a pass: some that are hashed already, or else all of a block, which are hashed on
 * the way, while the lines of earlier ones arrive. */
struct pass {
    size_t count;
    evb_digest *digests;
    const uint16_t *index;
    bool hashes;
    const evb_key *keys;
    size_t keys_ahead;
};

EVB_INLINE struct pass over_picks(const evb_digest *digests, const struct evb_picks *keys)
{
    return (struct pass){
        .count = keys->count, .digests = (evb_digest *)digests, .index = keys->index};
}

EVB_INLINE struct pass over_keys(const struct evb_unhashed *block)
{
    size_t ahead = MIN(block->following, KEYS_AHEAD);
    return (struct pass){block->count, block->digests, NULL, true, block->keys, ahead};
}

EVB_INLINE uint16_t key_at(struct pass pass, size_t i)
{
    return pass.hashes ? i : pass.index[i];
}

EVB_INLINE evb_digest arrive(struct pass pass, size_t i)
{
    if (!pass.hashes)
        return pass.digests[pass.index[i]];
    return pass.digests[i] =
               digest_next((struct evb_hashing){0}, true, pass.keys + i, pass.keys_ahead);
}

enum action { TEST, RAISE, LOWER };

/* With several probes a key the queue wraps round, to stay in the cache. With one, a whole block
 * fits, and leaving out the remainder saves an instruction for each key. */
EVB_INLINE size_t place_in_queue(size_t i, unsigned probes)
{
    return probes == 1 ? i : i % QUEUE;
}

/* Acts on one key's probes, which start at `first` in the queue. Returns whether the key is
 * claimed, whether it was new, or an enum evb_removal. */
EVB_INLINE unsigned act(enum action action, const struct probe *queue, size_t first,
                        unsigned probes, unsigned bits)
{
    bool claimed = true, lowered = false;
    for (size_t i = first; i < first + probes; i++) {
        struct probe probe = queue[place_in_queue(i, probes)];
        claimed &= action == RAISE ? !line_raise(probe.line, probe.choices, bits)
                                   : line_claims(probe.line, probe.choices, bits);
    }
    if (action != LOWER)
        return action == TEST ? claimed : !claimed;
    for (size_t i = first; claimed && i < first + probes; i++)
        lowered |= line_lower(queue[place_in_queue(i, probes)].line,
                              queue[place_in_queue(i, probes)].choices);
    return !claimed ? EVB_ABSENT : lowered ? EVB_REMOVED : EVB_STUCK;
}

/* Makes `probes` probes of each key, from number `first`. Keys for which act() is true go to
 * `kept`, or when lowering, its results to `results`. */
EVB_INLINE void run(enum action action, struct lines lines, unsigned first, unsigned probes,
                    struct pass pass, struct evb_picks *kept, uint8_t *results, unsigned bits)
{
    struct probe queue[EVB_BLOCK];
    size_t ahead = MIN(pass.count, AHEAD / probes), count = 0, i = 0;
#define ENQUEUE(i)                                                                                 \
    do {                                                                                           \
        evb_digest digest = arrive(pass, i);                                                       \
        for (unsigned j = 0; j < probes; j++)                                                      \
            queue[place_in_queue((i)*probes + j, probes)] = aim(lines, digest, first + j);         \
    } while (0)
#define DEQUEUE(i)                                                                                 \
    do {                                                                                           \
        uint16_t key = key_at(pass, i);                                                            \
        unsigned result = act(action, queue, (i)*probes, probes, bits);                            \
        if (action == LOWER) {                                                                     \
            results[key] = result;                                                                 \
        } else {                                                                                   \
            kept->index[count] = key;                                                              \
            count += result;                                                                       \
        }                                                                                          \
    } while (0)
    for (; i < ahead; i++)
        ENQUEUE(i);
    for (i = 0; i + ahead < pass.count; i++) {
        ENQUEUE(i + ahead);
        DEQUEUE(i);
    }
    for (; i < pass.count; i++)
        DEQUEUE(i);
    if (action != LOWER)
        kept->count = count;
}

/* Few absent keys survive their first probe, so testing line by line costs them one line each. */
EVB_INLINE void find(const struct evb_tier *tier, struct pass pass, struct evb_picks *hits,
                     unsigned bits)
{
    struct lines lines = lines_of(tier);
    run(TEST, lines, 0, 1, pass, hits, NULL, bits);
    for (unsigned probe = 1; probe < lines.probes && hits->count; probe++)
        run(TEST, lines, probe, 1, over_picks(pass.digests, hits), hits, NULL, bits);
}

/* The usual numbers of probes get loops of their own, unrolled. */
EVB_INLINE void add(const struct evb_tier *tier, struct pass pass, struct evb_picks *fresh,
                    unsigned bits)
{
    struct lines lines = lines_of(tier);
    if (lines.probes == 1)
        run(RAISE, lines, 0, 1, pass, fresh, NULL, bits);
    else if (lines.probes == 2)
        run(RAISE, lines, 0, 2, pass, fresh, NULL, bits);
    else if (lines.probes == 3)
        run(RAISE, lines, 0, 3, pass, fresh, NULL, bits);
    else
        run(RAISE, lines, 0, lines.probes, pass, fresh, NULL, bits);
}

EVB_INLINE void replay(const struct evb_tier *tier, const struct evb_window *window,
                       const uint64_t *packed, size_t count, bool wide, bool lower, unsigned bits)
{
    struct probe due[AHEAD + EVB_LINE_PROBES_MAX];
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
