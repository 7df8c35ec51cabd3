/* Synthetic keys. Each number below 2^35 gives its own key, the same in every run. */
#ifndef EVB_BENCH_KEYS_H
#define EVB_BENCH_KEYS_H

#include <stddef.h>
#include <stdint.h>

enum key_kind {
    KEY_URL,     /* 34 to 141 bytes, about 60 on average */
    KEY_DOMAIN,  /* 10 to 19 bytes */
    KEY_INTEGER, /* 8 bytes */
    KEY_DIGEST,  /* an evb_digest of 64 random bits */
    KEY_CROWDED  /* the same, but all share their top 32 bits, so a few in a million are equal */
};

/* Room that write_key() needs. */
#define KEY_ROOM 160

/* No filter is given a key from this number on. */
#define FIRST_ABSENT_KEY (UINT64_C(1) << 34)

/* Returns the key's size. */
size_t write_key(enum key_kind kind, uint64_t number, char *key);

uint64_t scramble(uint64_t number);

#endif
