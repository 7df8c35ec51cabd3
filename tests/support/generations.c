#include "tests/support/generations.h"

enum { REMOVED_KEYS = 30, ALL_KEYS = GENERATIONS * GENERATION_KEYS };

evb_filter *open_filter(const char *location, uint32_t flags)
{
    evb_filter *filter;
    OK(evb_open(location, flags & EVB_CREATE ? SMALL(flags) : OPTIONS(.flags = flags), &filter));
    return filter;
}

static uint64_t numbers[ALL_KEYS];
static evb_key keys[ALL_KEYS];

[[gnu::constructor]] static void make_keys(void)
{
    for (size_t i = 0; i < ALL_KEYS; i++) {
        numbers[i] = i;
        keys[i] = (evb_key){&numbers[i], sizeof *numbers};
    }
}

int change_to(evb_filter *filter, int generation)
{
    REQUIRE(generation >= 1 && generation <= GENERATIONS);
    const evb_key *added = keys + (generation - 1) * GENERATION_KEYS;
    int result = evb_add_batch(filter, added, GENERATION_KEYS, NULL);
    if (result < 0 || generation == 1)
        return result;
    return evb_remove_batch(filter, added - REMOVED_KEYS, REMOVED_KEYS, NULL);
}

void commit_generation(evb_filter *filter, int generation)
{
    OK(change_to(filter, generation));
    OK(evb_commit(filter));
}

int generation_of(evb_filter *filter)
{
    uint8_t present[ALL_KEYS];
    int result = evb_contains_batch(filter, keys, ALL_KEYS, present), generation = GENERATIONS;
    if (result < 0)
        return result;
    while (generation && !present[(generation - 1) * GENERATION_KEYS])
        generation--;
    for (int key = 0; key < ALL_KEYS; key++) {
        int added = key / GENERATION_KEYS + 1;
        bool doomed = key % GENERATION_KEYS >= GENERATION_KEYS - REMOVED_KEYS;
        if (present[key] != (added == generation || (added < generation && !doomed)))
            ck_abort_msg("key %d does not belong with generation %d", key, generation);
    }
    return generation;
}

int generation_at(const char *location)
{
    evb_filter *filter;
    int result = evb_open(location, OPTIONS(.flags = EVB_READ_ONLY), &filter);
    if (result == 0)
        result = generation_of(filter);
    OK(evb_close(filter));
    return result;
}

void require_writable(const char *location, int generation)
{
    evb_filter *filter = open_filter(location, EVB_CREATE);
    REQUIRE(generation_of(filter) == generation);
    commit_generation(filter, generation + 1);
    OK(evb_close(filter));
    filter = open_filter(location, EVB_READ_ONLY);
    REQUIRE(generation_of(filter) == generation + 1 && info_of(filter).torn_bytes == 0);
    OK(evb_verify(filter, NULL, NULL));
    OK(evb_close(filter));
}
