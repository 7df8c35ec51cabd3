/* The last stage of a scan: from a window's merged items to what each digest has in the result. */
#pragma once

#include "storage/runs/scan.h"

/* Each item is (digest - least) << label_bits | label, in rising order. */
struct evb_items {
    uint64_t *items;
    size_t count;
    uint64_t least;
    unsigned label_bits;
    /* For each label, its time and whose it is. One more label follows these, whose time is 0. */
    const int64_t *times;
    const struct evb_owner {
        uint32_t input;
        bool notice;
    } *owners;
    size_t labels;
};

/* The digests take the place of the items. `labels` has room for as many, and `notices` for as many
 * digests and then as many labels. */
void evb_combine(struct evb_scan *scan, struct evb_items items, uint32_t *labels, uint64_t *notices,
                 struct evb_sorted *sorted);
