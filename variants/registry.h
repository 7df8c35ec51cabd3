/* Which variants there are, and the making of their contents. */
#pragma once

#include "variants/variant.h"

/* The contents of a new filter, of the variant that the options choose. */
int evb_contents_create(const evb_options *options, int64_t now, const struct evb_stored *stored,
                        struct evb_contents **contents);

/* Contents of the header's variant, which have yet to be given their table. */
int evb_contents_for(const struct evb_header *header, const struct evb_stored *stored,
                     struct evb_contents **contents);

void evb_contents_free(struct evb_contents *contents);
