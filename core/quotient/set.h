/* An exact set of 64-bit digests in memory: a hash table. A filter in memory is one such set, and a
 * stored filter keeps its latest changes in one. In a timed set each digest has an expiry time.
 *
 *   digest:  top byte -> one of 256 parts       other 56 bits -> one of that part's home lines
 *
 *   part:    | home line | home line | ... | overflow line | overflow line | ...
 *
 * A line is 64 bytes, with 7 to 12 slots and eight hints. Three bits of a digest choose its hint.
 *
 * Find compares the digest with all the slots of its home line at once. If it is not there and its
 * hint is clear, it is absent, so most absent digests cost one line. If the hint is set, the search
 * goes on in the overflow, at a line chosen by a salted hash and then line by line, by the same
 * rule.
 *
 * Add searches likewise, and stops at the first line that has a free slot and a clear hint. It sets
 * the hint in each line that it passes. Remove moves the line's last digest into the freed slot,
 * and leaves the hints.
 *
 * A part is rebuilt when its overflow has no room left, when removals have left it sparse, or to
 * erase expired digests. Parts are rebuilt one at a time, so growing needs little spare memory and
 * makes short pauses. An add makes room first, so the change itself cannot fail.
 *
 * In a timed set each slot has a label: a byte that names one of its part's 15 expiry times. An
 * expired digest tests absent, and keeps its slot until the part is rebuilt.
 *
 * Each file uses only those above it:
 *
 *   line.h    the bytes of a line
 *   arena.h   memory for the parts
 *   part.h    building a part, and unpacking it
 *   kernel.h  find, add and remove, compiled for each instruction set
 *   set.c     the functions below, and when a part is rebuilt */
#pragma once

#include "core/quotient/part.h"

enum evb_set_action {
    EVB_SET_FIND,
    EVB_SET_ADD,   /* if it is absent or has expired */
    EVB_SET_RENEW, /* the same, and else put off its expiry */
    EVB_SET_REMOVE,
    /* For evb_set_apply() on a set that is not timed, after evb_set_make_room(): add digests that
     * are distinct and known to be absent. Not comparing them saves a quarter of the time. */
    EVB_SET_INSERT
};

EVB_INLINE bool evb_set_adds(enum evb_set_action action)
{
    return action == EVB_SET_ADD || action == EVB_SET_RENEW;
}

/* What a change did. EVB_SET_FIND gives the digest's label instead, or 0. */
enum evb_outcome {
    EVB_UNTOUCHED,
    EVB_TURNED, /* from absent to present, or back */
    EVB_AMENDED /* renewed, or erased after it had expired */
};

struct evb_set_call {
    enum evb_set_action action;
    const uint64_t *digests;
    size_t stride; /* in words, from one digest to the next */
    size_t count;
    /* For a timed set. A digest is present if it expires after `now`. An add gives it `expires`,
     * and a removal leaves it if it expires later than that. */
    int64_t now, expires;
};

int evb_set_new(const evb_options *heap, bool timed, uint64_t salt, struct evb_set **made);
void evb_set_free(struct evb_set *set);
/* Takes every digest out, and keeps the memory. */
void evb_set_empty(struct evb_set *set);
/* Its digests, expired ones included. NULL has none. */
uint64_t evb_set_count(const struct evb_set *set);

/* Makes sure that the digests can be added, without adding any. */
int evb_set_make_room(struct evb_set *set, const struct evb_set_call *call);

/* Takes at most EVB_BLOCK digests, in order. A failure changes none of them. */
int evb_set_apply(struct evb_set *set, const struct evb_set_call *call, uint8_t *outcomes);

/* The same for one digest, for less; returns its outcome. */
int evb_set_apply_one(struct evb_set *set, enum evb_set_action action, uint64_t digest, int64_t now,
                      int64_t expires);

/* How many of a part's digests its next rebuild will leave out. */
uint64_t evb_part_erasable(const struct evb_set *set, unsigned index);
