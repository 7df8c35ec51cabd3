/* Compares the tools' search in a line of JSON with json-c's tree of it. json-c allows more than
 * the standard does, so this judges only lines that the search has accepted. */
#ifndef TESTS_TOOLS_BESIDE_JSON_C_H
#define TESTS_TOOLS_BESIDE_JSON_C_H

#include "tools/input/json.h"

#include <json.h>
#include <stdlib.h>
#include <string.h>

static bool is_array(struct json_object *value)
{
    return json_object_is_type(value, json_type_array);
}

static struct json_object *unwrap(struct json_object *value)
{
    while (is_array(value) && json_object_array_length(value) == 1)
        value = json_object_array_get_idx(value, 0);
    return value;
}

/* Follows a path whose names hold no dots. NULL for null too. */
static struct json_object *follow(struct json_object *object, const char *path)
{
    char name[NAME_SIZE_MAX + 1];
    size_t size = strcspn(path, ".");
    memcpy(name, path, size);
    name[size] = '\0';
    struct json_object *member;
    if (is_array(object) && *name >= '0' && *name <= '9' &&
        strtoul(name, NULL, 10) < json_object_array_length(object))
        member = json_object_array_get_idx(object, strtoul(name, NULL, 10));
    else if (unwrap(object) != object)
        return follow(json_object_array_get_idx(object, 0), path);
    else if (!json_object_object_get_ex(object, name, &member))
        return NULL;
    return path[size] ? follow(member, path + size + 1) : unwrap(member);
}

static bool is_member(struct json_object *member, const char *text, size_t size)
{
    switch (json_object_get_type(member)) {
    case json_type_string:
        return (size_t)json_object_get_string_len(member) == size &&
               memcmp(json_object_get_string(member), text, size) == 0;
    case json_type_boolean:
        return strcmp(text, json_object_get_boolean(member) ? "true" : "false") == 0;
    case json_type_int:
        /* It clamps those that do not fit. */
        return size > 18 || (size > 0 && json_object_get_int64(member) == strtoll(text, NULL, 10));
    case json_type_double:
        return strcmp(text, json_object_to_json_string(member)) == 0;
    default:
        return size == 0;
    }
}

/* `line` ends with its newline. */
static bool json_c_agrees(const struct key_rules *rules, const char *line, size_t size,
                          const struct value *values)
{
    struct json_tokener *tokener = json_tokener_new_ex(1000);
    struct json_object *root = json_tokener_parse_ex(tokener, line, (int)size);
    bool agrees = json_object_is_type(root, json_type_object);
    char *text = malloc(size + DECODE_SLACK);
    for (size_t i = 0; agrees && i < rules->field_count; i++) {
        size_t text_size = value_copy(&values[i], text);
        text[text_size] = '\0';
        agrees = is_member(follow(root, rules->fields[i].name), text, text_size);
    }
    free(text);
    json_object_put(root);
    json_tokener_free(tokener);
    return agrees;
}

#endif
