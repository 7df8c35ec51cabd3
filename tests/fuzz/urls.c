/* Fuzzes the normal form of URLs, and each kernel's short cuts to it. */
#include "core/kernel.h"
#include "tests/fuzz/fuzz.h"

#include <everbloom.h>
#include <string.h>

static int same(evb_key a, evb_key b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char once[EVB_NORMAL_URL_MAX], twice[EVB_NORMAL_URL_MAX];
    evb_key key = {data, size}, normal = evb_normalize_url(key, once);
    EXPECT(normal.size <= 3 * size);
    EXPECT(same(evb_normalize_url(normal, twice), normal));
    const struct evb_kernel *kernels[EVB_KERNELS_MAX];
    for (size_t i = evb_kernels(kernels); i--;)
        EXPECT(kernels[i]->hash_one((struct evb_hashing){.urls = true}, data, size).low ==
               kernels[i]->hash_one((struct evb_hashing){0}, normal.data, normal.size).low);
    return 0;
}
