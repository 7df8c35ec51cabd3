/* From a digest to its cells. This is part of the stored format, and can never change.
 *
 * A key makes `probes` probes of a tier. In the line layout a probe is one cell in each word of
 * one line; in the textbook layout it is one cell anywhere. Every choice is drawn afresh from the
 * digest, because double hashing within a line has an error floor. Tiers are not salted: they hold
 * different keys, and two of one shape must be able to fold. */
#pragma once

#include "core/digest.h"

EVB_INLINE uint64_t evb_probe_line(evb_digest digest, unsigned probe, uint64_t lines)
{
    return evb_scale(probe ? evb_draw(digest.low, 2 * probe) : digest.low, lines);
}

/* The low bits of byte i choose the cell in word i of the line. */
EVB_INLINE uint64_t evb_probe_choices(evb_digest digest, unsigned probe)
{
    return evb_draw(digest.low ^ digest.high, 2 * probe + 1);
}

EVB_INLINE uint64_t evb_textbook_position(evb_digest digest, unsigned probe, uint64_t cells)
{
    return evb_scale(evb_draw(digest.low ^ (probe & 1 ? digest.high : 0), probe + 1), cells);
}
