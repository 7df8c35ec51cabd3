/* Fuzzes the normal form of URLs, and the kernel's short cuts to it. */
#include "tests/fuzz/fuzz.h"

#include <stdint.h>

/* A whole kernel takes minutes to compile with the sanitizers, so this is the part for URLs alone.
 */
#define LANES 1
#define SPAN 16
#define SAME_BYTES(a, b) top_bits((const uint8_t *)(const url_matches[]){(a) == (b)})

static uint32_t top_bits(const uint8_t *bytes)
{
    uint32_t bits = 0;
    for (unsigned i = 0; i < SPAN; i++)
        bits |= (uint32_t)(bytes[i] >> 7) << i;
    return bits;
}

#include "core/kernel_url.h"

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
    EXPECT(same(normalize_url(key, twice), normal));
    return 0;
}
