/* Finds members in one line of JSON, and checks the whole of it, without building a tree. */
#pragma once

#include "tools/input/key.h"
#include "tools/input/note.h"
#include "tools/input/rules.h"

enum json_status { JSON_OBJECT, JSON_NO_OBJECT, JSON_INVALID };

/* Sets a value for each field of the rules; null is empty, and an object or an array of several
 * values is like a missing member. `end` points to the line's terminator, in a block. The names of
 * the members that were looked at are added to `names`, unless that is NULL. */
enum json_status json_values(const struct key_rules *rules, const char *text, const char *end,
                             struct value *values, struct note *names);

/* Whether a value from json_values() is an object or an array of several values. */
bool json_is_compound(const struct value *value);
