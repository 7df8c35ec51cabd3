#include "tests/support/locations.h"

const char *const DATA[STORES] = {"seen", "env/data.mdb"};

static char names[STORES][16][32] = {{"seen", "other"}, {"lmdb:env#seen", "lmdb:env#other"}};

/* Before main(), so that a test's threads only read the names. */
[[gnu::constructor]] static void name_the_rest(void)
{
    for (int number = OTHER + 1; number < (int)COUNT(*names); number++) {
        snprintf(names[IN_FILE][number], sizeof **names, "filter-%d", number);
        snprintf(names[IN_LMDB][number], sizeof **names, "lmdb:env#filter-%d", number);
    }
}

const char *location_in(int store, int number)
{
    REQUIRE(number < (int)COUNT(*names));
    return names[store][number];
}

void clear_stores(void)
{
    const char *paths[] = {location_in(IN_FILE, SEEN),
                           location_in(IN_FILE, OTHER),
                           DRAFT,
                           DATA[IN_LMDB],
                           "env/lock.mdb",
                           "env"};
    for (size_t i = 0; i < COUNT(paths); i++)
        REQUIRE(remove(paths[i]) == 0 || errno == ENOENT);
}
