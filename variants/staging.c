/* Deciding which keys are new in one step, and adding them in another. */
#include "core/error.h"
#include "variants/growth.h"
#include "variants/keys.h"
#include "variants/picks.h"

/* The slot that holds the digest, or else the empty one where it belongs. */
static uint16_t *slot_for(struct evb_staging *staging, size_t mask, evb_digest digest)
{
    for (size_t i = digest.low;; i++) {
        uint16_t *slot = &staging->slots[i & mask];
        if (!*slot || memcmp(&staging->digests[*slot - 1], &digest, sizeof digest) == 0)
            return slot;
    }
}

int evb_stack_stage(struct evb_stack *stack, struct evb_staging *staging, const evb_digest *digests,
                    size_t count, uint8_t *results, int64_t now)
{
    size_t slots = 4;
    while (slots < 4 * count)
        slots *= 2;
    memset(staging->slots, 0, slots * sizeof *staging->slots);
    staging->count = 0;
    uint64_t room = evb_room_now(stack, now);
    for (size_t start = 0; start < count; start += EVB_BLOCK) {
        size_t block = MIN(count - start, EVB_BLOCK);
        struct evb_picks absent;
        evb_stack_search(stack, stack->count, digests + start, block, now, results + start,
                         &absent);
        memset(results + start, 0, block);
        for (size_t i = 0; i < absent.count; i++) {
            size_t key = start + absent.index[i];
            uint16_t *slot = slot_for(staging, slots - 1, digests[key]);
            if (*slot)
                continue;
            if (staging->count == room) {
                if (key)
                    return (int)key;
                TRY(evb_make_room(stack, now));
                room = evb_room_now(stack, now);
            }
            staging->digests[staging->count++] = digests[key];
            *slot = staging->count;
            results[key] = 1;
        }
    }
    return (int)count;
}

int evb_stack_add_staged(struct evb_stack *stack, const struct evb_staging *staging, size_t count)
{
    TRY(evb_changes_reserve(&stack->changes, count, howmany(count, EVB_BLOCK)));
    for (size_t start = 0; start < count; start += EVB_BLOCK) {
        struct evb_picks keys, fresh;
        evb_pick_all(&keys, MIN(count - start, EVB_BLOCK));
        evb_stack_add_to(stack, evb_stack_open_tier(stack), staging->digests + start, &keys,
                         &fresh);
    }
    return 0;
}
