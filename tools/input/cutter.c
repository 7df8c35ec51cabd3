#include "tools/input/cutter.h"

#include "tools/input/key.h"

#include <inttypes.h>

/* Takes the ending off the first `*size` bytes of the name, if they have it. */
static bool cut_ending(const char *name, size_t *size, const char *ending)
{
    size_t length = strlen(ending);
    bool found = *size >= length && strncasecmp(name + *size - length, ending, length) == 0;
    *size -= found ? length : 0;
    return found;
}

void cutter_open(struct cutter *cutter, const struct key_rules *rules, int fd, const char *name,
                 size_t read_size)
{
    static const char *const packed[] = {".gz", ".zst", ".zstd", ".xz", ".bz2"};
    *cutter =
        (struct cutter){*rules, name, read_size, .source = {.fd = fd, .recognised = rules->raw}};
    size_t size = strlen(name);
    for (size_t i = 0; i < sizeof packed / sizeof *packed; i++)
        cut_ending(name, &size, packed[i]);
    cutter->rules.implied = rules->raw && !rules->field_count ? '\0'
                            : cut_ending(name, &size, ".csv") ? ','
                            : cut_ending(name, &size, ".tsv") ? '\t'
                                                              : '\0';
}

void cutter_close(struct cutter *cutter)
{
    source_close(&cutter->source);
    lines_free(&cutter->rest);
}

/* Of the first line, which may not be whole yet. Only that line can be longer than a read, or be
 * the first or the unterminated last of its input. */
static size_t first_size(const struct lines *lines)
{
    return lines->count ? lines->ends[0] : lines->size;
}

/* ---- Lines that end in CR alone ----
 *
 * Such a file arrives as one line with CRs between its parts. A stray CR in a line that LF ends is
 * an ordinary byte, so it takes two signs to tell. Each CR with more text after it is a sign, and
 * so is an input that ends without any LF. */

static int count_inner_crs(const char *text, size_t size, int enough)
{
    const char *end = text + trimmed(text, size);
    int count = 0;
    while (count < enough && (text = memchr(text, '\r', end - text)))
        count += *++text != '\r';
    return count;
}

static bool ends_inside_quotes(const char *text, size_t size)
{
    bool inside = false;
    for (size_t i = 0; i < size; i++)
        inside ^= text[i] == '"';
    return inside;
}

static bool first_is_many_lines(const struct cutter *cutter, const struct lines *lines)
{
    const struct key_rules *rules = lines->rules;
    size_t size = first_size(lines);
    bool top = lines->before == 0, whole = lines->count > 0;
    /* bloom-dedup ends lines with LF, and the first that it passes may be any line of a file. */
    if (rules->raw || rules->acks)
        return false;
    /* An unfinished line is not searched again after every read once it is long. */
    if (size <= LINE_SIZE_MAX && !lines->last && !(top && (whole || size <= cutter->read_size)))
        return false;
    int crs = count_inner_crs(lines->text, size, 2);
    if (crs != 1 || !top)
        return crs == 2;
    /* A spreadsheet that ends rows with CR still breaks the lines within a cell with LF. */
    return whole ? rules_make_table(rules) && !rules->plain_split &&
                       ends_inside_quotes(lines->text, size)
                 : lines->last;
}

/* ---- Reading ---- */

/* Takes in `got` more bytes, of a text that has no whole line yet. False if memory is short. */
static bool take_in(struct cutter *cutter, struct lines *lines, size_t got)
{
    char *text = lines->text, *end = text + lines->size + got;
    size_t from = lines->size;
    lines->size += got;
    lines->last = got == 0;
    if (!cutter->ends_with_cr && !lines_find_ends(lines, from))
        return false;
    if (!cutter->ends_with_cr && (cutter->ends_with_cr = first_is_many_lines(cutter, lines)))
        from = lines->count = 0;
    for (char *at = text + from; cutter->ends_with_cr && (at = memchr(at, '\r', end - at));)
        *at = '\n';
    if (cutter->ends_with_cr && !lines_find_ends(lines, from))
        return false;
    if (!lines->last || lines->rules->acks || line_start(lines, lines->count) == end)
        return true;
    text[lines->size++] = lines->rules->terminator;
    return lines_find_ends(lines, lines->size - 1);
}

/* False after a fault. If that was not a lack of memory, the cutter's `error` has the cause. */
static bool read_once(struct cutter *cutter, struct lines *lines)
{
    struct source *source = &cutter->source;
    struct note *error = &cutter->error;
    size_t needed = lines->size + cutter->read_size + BLOCK_PADDING;
    if (!make_room(&lines->text, &lines->capacity, needed, 1))
        return false;
    ssize_t got = source_read(source, lines->text + lines->size, cutter->read_size);
    if (got < 0 && source->encoding)
        note_add(error, "line %" PRIu64 ": ", lines->before + 1);
    if (got < 0)
        note_add(error, "%s", source->error.text);
    if (got < 0 || !take_in(cutter, lines, got))
        return false;
    if (first_size(lines) <= LINE_SIZE_MAX)
        return true;
    note_add(error, "line %" PRIu64 " is longer than 64 MiB; %s", lines->before + 1,
             lines->before == 0 && *lines->text == '['
                 ? "if this is one JSON array, pipe it through jq -c '.[]'"
                 : "check the input's line ends and -z");
    return false;
}

bool cutter_read(struct cutter *cutter, struct lines *lines)
{
    if (!cutter->in_first_line) {
        lines->rules = &cutter->rules;
        lines->name = cutter->name;
        lines->size = 0;
        lines->last = false;
        lines->fault = NULL;
        lines_rejoin(lines, &cutter->rest);
    }
    bool failed = lines->fault || !read_once(cutter, lines);
    cutter->in_first_line = !failed && lines->count == 0 && !lines->last;
    if (cutter->in_first_line)
        return false;
    if (failed || !lines_split(lines, lines->count, &cutter->rest))
        lines_fail(lines, cutter->error.size ? cutter->error.text : "out of memory");
    return true;
}
