/* The image: a filter's whole state at one commit, never changed once written.
 *
 *   header | slot | slot | table | cells     in formats 1 and 2
 *   header | slot | slot | pieces | table    in format 3, whose table is a manifest
 *
 * The slots are the exception: each gives a length up to which the file has been synced. They are
 * written in turn, so that a power loss can tear only one. The variant says what the table and
 * the cells mean. docs/format.md specifies it all. */
#pragma once

#include "core/kernel.h"
#include "storage/stores/store.h"

#define EVB_MAGIC "\211EVB\r\n\032\n"
enum { EVB_FORMAT = 3 /* the latest */, EVB_PAGE = 4096, EVB_TABLE_OFFSET = 3 * EVB_PAGE };
constexpr uint64_t EVB_IMAGE_BYTES_MAX = UINT64_C(1) << 62;

/* A filter's fixed properties. */
struct evb_config {
    uint8_t variant; /* enum evb_variant */
    uint8_t layout;  /* of the tiers to come */
    uint8_t wide;    /* digests have 128 bits */
    uint8_t urls;    /* keys are hashed as URLs */
    uint32_t shards;
    uint64_t seed;
    uint64_t capacity;
    double target; /* 0 if none */
    uint64_t ttl;  /* seconds, or 0 */
};

static inline struct evb_hashing evb_hashing_of(const struct evb_config *config)
{
    return (struct evb_hashing){config->seed, config->wide, config->urls};
}

static inline enum evb_key_rule evb_key_rule_of(const struct evb_config *config)
{
    return config->urls ? EVB_KEYS_URL : EVB_KEYS_BYTES;
}

/* This flag repeats config.urls. Releases 1.0 and 2.0 refuse a header that has any flag, and so
 * never hash the keys of a filter of URLs as plain bytes. */
enum { EVB_HEADER_URLS = 1 };

struct evb_header {
    [[gnu::nonstring]] char magic[8];
    uint32_t format;
    uint32_t flags; /* EVB_HEADER_URLS or 0 */
    struct evb_config config;
    uint64_t nonce; /* starts the journal's chain of checksums */
    uint64_t commit;
    uint32_t tiers, origins;
    uint32_t next_id, zero;
    uint64_t table_bytes, image_bytes;
    uint64_t table_checksum, checksum;
};

/* Reads the header, and how long the filter was when last synced (0 if it never was). */
int evb_header_read(struct evb_store *store, struct evb_header *header, uint64_t *durable);
uint64_t evb_header_checksum(const struct evb_header *header);

/* Fills in the two pages of slots for a new image. */
void evb_slots_fill(char *pages, uint64_t nonce, uint64_t durable);
/* Notes that the filter is synced up to `durable`, in the slot that has the smaller length. */
int evb_slot_write(struct evb_store *store, uint64_t nonce, uint64_t durable);
/* Whether the slot at this offset is sound; negative if it cannot be read. */
int evb_slot_verify(struct evb_store *store, uint64_t nonce, uint64_t offset);

static inline uint64_t evb_table_offset(const struct evb_header *header)
{
    return header->format < 3 ? EVB_TABLE_OFFSET : header->image_bytes - header->table_bytes;
}

/* Reads and verifies the table, which the caller must free(), of a store that is `size` long. */
int evb_table_read(struct evb_store *store, uint64_t size, const struct evb_header *header,
                   void **table);
