/* What bloom-inspect finds in a filter, as far as it can be read. Errors end the tool. */
#ifndef TOOLS_SURVEY_H
#define TOOLS_SURVEY_H

#include <everbloom.h>
#include <stdbool.h>

struct damage {
    uint64_t offset, size;
    char *what;
};

struct survey {
    /* Set these, and zero the rest. survey_open() turns both on or off to say what it did. */
    const char *location;
    bool measure, verify;

    evb_filter *filter;
    evb_info info;
    evb_tier_info *tiers;
    struct damage *damage;
    size_t damage_count;
};

/* Also measures a small filter unasked, and verifies one in which it meets damage. */
void survey_open(struct survey *survey);
void survey_close(struct survey *survey);

/* The cells of one tier that a key maps to. */
struct probe {
    evb_cell cells[EVB_KEY_CELLS_MAX];
    int count, set;
    bool claims;
};

struct probe survey_probe(const struct survey *survey, size_t index, const char *key);

/* These print the survey and the cells of each key, for people or as a line of JSON. */
void survey_print(const struct survey *survey, char *const *keys, size_t key_count);
void survey_print_json(const struct survey *survey, char *const *keys, size_t key_count);

#endif
