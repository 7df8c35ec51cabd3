/* The normal form of a URL. Stored filters depend on every detail of it, so it never changes;
 * docs/format.md specifies it.
 *
 *   scheme://[user@]host[:port][/path][?query][#fragment]
 *
 * url.c has the whole rule. kernel_url.h only spares most URLs the need for it. */
#pragma once

#include <everbloom.h>

/* Hashing cannot fail, so it cannot allocate, and sorting a query needs memory. A longer key is
 * therefore hashed as it is. In the normal form, an escape may take three bytes for one. */
enum { EVB_URL_MAX = EVB_NORMAL_URL_MAX / 3 };

/* evb_normalize_url() for a well-formed URL whose escapes are all normal, and which is normal up to
 * byte `tail`, where its query or else its fragment begins. */
evb_key evb_normalize_url_tail(evb_key key, size_t tail, char buffer[EVB_NORMAL_URL_MAX]);
