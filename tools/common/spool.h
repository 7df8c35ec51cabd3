/* Any number of digests, kept in order in little memory. Errors end the tool. */
#pragma once

#include <everbloom.h>
#include <stdio.h>

struct spool {
    uint64_t count;
    size_t words;    /* of each digest: 1, or 2 if it has 128 bits */
    uint64_t *first; /* the digests of a short list, which then needs no disk */
    FILE *rest;      /* a file in TMPDIR that has no name, or NULL */
};

struct spool spool_new(uint32_t digest_bits);

/* Takes at most EVB_STAGE_MAX at a time. */
void spool_add(struct spool *spool, const evb_digest *digests, size_t count);

/* Once all are added: copies the digests from number `from` on, which is 0 or where the last call
 * ended. Returns how many, and 0 at the end. */
size_t spool_read(struct spool *spool, uint64_t from, evb_digest digests[EVB_STAGE_MAX]);

/* The count can still be read afterwards. */
void spool_free(struct spool *spool);
