/* growth VARIANT add|expire|remove FROM TO: follows a filter's memory, and prints the least and the
 * most bits a key that it took, and the most that the process's peak was of the filter's size.
 *
 *   add     grows it to TO keys, watching from FROM on
 *   expire  adds FROM keys in each TTL until TO are added, watching from the second TTL on
 *   remove  grows it to TO keys, and watches while all but FROM are removed */
#include "keys.h"

#include <err.h>
#include <everbloom.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BATCH 1000
#define TTL_SECONDS 86400

static evb_filter *filter;
static int64_t now = 1;
static double least_bits = INFINITY, most_bits, most_peak, peak_when_empty;

static void must(int result)
{
    if (result < 0)
        errx(2, "%s", evb_last_error());
}

static int64_t read_clock(void *)
{
    return now;
}

/* Not from getrusage(), whose figure starts at the size of the program that started this one. */
static double peak_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];
    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0) {
            fclose(status);
            return 1024 * strtod(line + strlen("VmHWM:"), NULL);
        }
    errx(2, "cannot read the peak of memory from /proc/self/status");
}

static void apply(enum evb_operation operation, uint64_t first)
{
    evb_digest digests[BATCH];
    for (size_t i = 0; i < BATCH; i++)
        write_key(KEY_DIGEST, first + i, (char *)&digests[i]);
    must(evb_apply(filter, operation, digests, BATCH, NULL));
}

static void watch(uint64_t keys)
{
    evb_info info = EVB_INIT(evb_info);
    must(evb_get_info(filter, &info));
    double bytes = (double)info.bytes, bits = 8 * bytes / (double)keys;
    least_bits = fmin(least_bits, bits);
    most_bits = fmax(most_bits, bits);
    most_peak = fmax(most_peak, (peak_bytes() - peak_when_empty) / bytes);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        errx(2, "usage: growth VARIANT add|expire|remove FROM TO");
    bool expires = strcmp(argv[2], "expire") == 0, removes = strcmp(argv[2], "remove") == 0;
    uint64_t from = strtoull(argv[3], NULL, 10), to = strtoull(argv[4], NULL, 10), keys = 0;
    evb_options options = EVB_INIT(evb_options);
    for (options.variant = 1; evb_variant_name(options.variant); options.variant++)
        if (strcmp(argv[1], evb_variant_name(options.variant)) == 0)
            break;
    options.ttl = expires ? TTL_SECONDS : 0;
    options.clock = read_clock;
    must(evb_create(NULL, &options, &filter));
    peak_when_empty = peak_bytes();

    while (keys < to) {
        apply(EVB_OP_ADD, keys);
        keys += BATCH;
        now = 1 + (int64_t)(keys * TTL_SECONDS * 1000 / from);
        if (keys >= from && !removes)
            watch(expires ? from : keys);
    }
    while (removes && keys > from) {
        keys -= BATCH;
        apply(EVB_OP_REMOVE, keys);
        watch(keys);
    }
    printf("{\"least\": %.2f, \"most\": %.2f, \"peak\": %.3f}\n", least_bits, most_bits, most_peak);
    must(evb_close(filter));
    return 0;
}
