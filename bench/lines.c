/* lines COUNT REPEAT_PERCENT FIRST: prints COUNT URLs, numbered from FIRST, of which that share
 * repeat a random earlier line. The number of distinct lines goes to standard error. */
#include "keys.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(2, "usage: lines COUNT REPEAT_PERCENT FIRST");
    uint64_t count = strtoull(argv[1], NULL, 10), percent = strtoull(argv[2], NULL, 10),
             first = strtoull(argv[3], NULL, 10), distinct = 0;
    for (uint64_t i = 0; i < count; i++) {
        char line[KEY_ROOM + 1];
        uint64_t dice = scramble(~i);
        uint64_t number = distinct && dice % 100 < percent ? dice / 100 % distinct : distinct++;
        size_t size = write_key(KEY_URL, first + number, line);
        line[size++] = '\n';
        fwrite_unlocked(line, 1, size, stdout);
    }
    if (ferror(stdout) || fclose(stdout))
        err(2, "standard output");
    fprintf(stderr, "%" PRIu64 "\n", distinct);
    return 0;
}
