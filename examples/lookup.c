/* A filter in front of a slow lookup. Prints the lines of standard input that are in LIST. The
 * filter's "absent" is certain, so only its "present" needs the lookup, and the result is exact.
 *
 *   cc lookup.c $(pkg-config --cflags --libs everbloom) -o lookup
 *   ./lookup blocked-domains.txt < domains.txt */
#include <everbloom.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct line {
    char *text;
    size_t size, capacity;
};

static bool read_line(FILE *file, struct line *line)
{
    if (getline(&line->text, &line->capacity, file) < 0) {
        if (!ferror(file))
            return false;
        perror("lookup: cannot read");
        _Exit(EXIT_FAILURE);
    }
    line->size = strcspn(line->text, "\r\n");
    /* NOLINTNEXTLINE(*.ArrayBound): strcspn() stays within the text */
    line->text[line->size] = '\0';
    return true;
}

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "lookup: %s\n", evb_last_error());
        _Exit(EXIT_FAILURE);
    }
    return result;
}

/* Reads the whole list each time. Yours might ask a database, or another machine. */
static bool slow_lookup(FILE *list, const char *wanted)
{
    struct line entry = {0};
    bool found = false;
    if (fseek(list, 0, SEEK_SET) != 0) {
        perror("lookup: cannot read");
        _Exit(EXIT_FAILURE);
    }
    while (!found && read_line(list, &entry))
        found = strcmp(entry.text, wanted) == 0;
    free(entry.text);
    return found;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: lookup LIST < QUERIES\n", stderr);
        return EXIT_FAILURE;
    }
    FILE *list = fopen(argv[1], "r");
    if (!list || fseek(list, 0, SEEK_SET) != 0) {
        perror(argv[1]);
        return EXIT_FAILURE;
    }

    /* A false positive costs only one lookup, so a loose rate will do. The filter grows to fit. */
    evb_options options = EVB_INIT(evb_options);
    options.fpr = 0.01;
    options.capacity = 1000;
    evb_filter *filter;
    struct line line = {0};
    check(evb_create(NULL, &options, &filter));
    while (read_line(list, &line))
        check(evb_add(filter, line.text, line.size));

    size_t queries = 0, saved = 0;
    for (; read_line(stdin, &line); queries++) {
        if (!check(evb_contains(filter, line.text, line.size)))
            saved++;
        else if (slow_lookup(list, line.text))
            puts(line.text);
    }
    fprintf(stderr, "saved %zu of %zu lookups\n", saved, queries);
    free(line.text);
    fclose(list);
    check(evb_close(filter));
    return fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
