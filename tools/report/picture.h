/* Drawing a filter's cells, or the spread of its keys. Errors end the tool. */
#pragma once

#include <everbloom.h>

/* Prints a tier at one character a cell. As in a report, each row begins with a newline. */
void picture_print(evb_filter *filter, size_t index, const evb_tier_info *tier);

/* These write a PNG to `path` or, for "-", to standard output, and replace nothing but another PNG.
 * The picture has a band for each tier, the oldest on top, or a row for each part. */
void picture_write_tiers(evb_filter *filter, const evb_tier_info *tiers, size_t count,
                         const char *path);
void picture_write_parts(const evb_part_info *parts, size_t count, const char *path);
