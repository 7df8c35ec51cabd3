/* Drawing a filter's cells. Errors end the tool. */
#ifndef TOOLS_REPORT_PICTURE_H
#define TOOLS_REPORT_PICTURE_H

#include <everbloom.h>

/* Prints a tier at one character a cell. */
void picture_print(evb_filter *filter, size_t index, const evb_tier_info *tier);

/* Writes a PNG with a band for each tier, the oldest on top, to `path` or, for "-", to standard
 * output. Replaces nothing but another PNG. */
void picture_write(evb_filter *filter, const evb_tier_info *tiers, size_t count, const char *path);

#endif
