#include "tools/input/feed.h"

#include "tools/common/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static struct {
    struct input input;
    const struct block *block; /* the one taken last */
    struct batch left;         /* of that block */
    uint64_t keyed, keyless, passed;
} feed;

static bool same_file(const struct stat *a, const struct stat *b)
{
    return S_ISREG(a->st_mode) && a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

void feed_check(const struct input *input, const char *location)
{
    struct stat output = {0}, filter = {0}, status;
    fstat(STDOUT_FILENO, &output);
    if (location && stat(location, &filter) == 0 && same_file(&filter, &output))
        cli_fail("%s: the filter is also the output; send the output elsewhere", location);

    for (size_t i = 0; i < input->file_count; i++) {
        const char *file = input->files[i], *name = input_name(file);
        if (is_stdin(file) ? fstat(STDIN_FILENO, &status) != 0
                           : stat(file, &status) != 0 || access(file, R_OK) != 0)
            cli_fail("%s: %s", name, strerror(errno));
        if (S_ISDIR(status.st_mode))
            cli_fail("%s: %s; name the files in it", name, strerror(EISDIR));
        if (same_file(&status, &output))
            cli_fail("%s: the input is also the output; send the output elsewhere", name);
        if (same_file(&status, &filter))
            cli_fail("%s: the input is the filter itself; name only lists of keys after it", name);
    }
}

void feed_start(const struct input *input, evb_filter *filter)
{
    feed.input = *input;
    pool_start(&feed.input, filter);
}

void feed_set_filter(evb_filter *filter)
{
    pool_set_filter(filter);
}

/* False if the time passed, or if the block has no record: a tool must obey signals even while it
 * reads endless blank lines. */
static bool take_block(int wait_ms)
{
    const struct block *block = feed.block = pool_next(wait_ms);
    if (!block)
        return false;
    feed.left = (struct batch){block->lines.text, block->records, block->count, block->digests,
                               block->key_count};
    if (feed.keyless == 0 && block->keyless_count > 0)
        cli_note("%s: %s", block->lines.name, block->flaw.text);
    if (block->cut_off_line)
        cli_note("%s: a quote in line %" PRIu64 " is not closed, so the lines from there on are "
                 "left out as one unfinished record",
                 block->lines.name, block->cut_off_line);
    feed.keyed += block->key_count;
    feed.keyless += block->keyless_count;
    return block->count > 0 || block->lines.last;
}

/* Progress would erase keys as they are typed, or run into what a consumer prints. */
static bool shares_terminal(void)
{
    for (size_t i = 0; i < feed.input.file_count; i++)
        if (is_stdin(feed.input.files[i]) && isatty(STDIN_FILENO))
            return true;
    return feed.input.rules.prints &&
           (isatty(STDOUT_FILENO) || fcntl(STDOUT_FILENO, F_GETPIPE_SZ) > 0);
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

enum feed_status feed_next(struct batch *batch, int wait_ms)
{
    uint64_t records = feed.keyed + feed.keyless;
    if (cli_progress_due() && !shares_terminal())
        cli_progress("%s line%s read", cli_format_count(records).text, plural(records));

    while (feed.left.count == 0 && !pool_ended())
        if (!take_block(wait_ms))
            return FEED_PAUSED;
    if (feed.left.count == 0) {
        cli_progress_clear();
        return FEED_END;
    }
    *batch =
        batch_head(&feed.left, feed.left.count < EVB_STAGE_MAX ? feed.left.count : EVB_STAGE_MAX);
    batch_advance(&feed.left, batch->count);
    return FEED_BATCH;
}

bool feed_wait(struct batch *batch)
{
    enum feed_status status;
    while ((status = feed_next(batch, 1000)) == FEED_PAUSED)
        continue;
    return status == FEED_BATCH;
}

void feed_count_passed(size_t count)
{
    feed.passed += count;
}

static void report_counts(void)
{
    uint64_t records = feed.keyed + feed.keyless;
    if (feed.input.summary && feed.input.selects)
        cli_note("%" PRIu64 " record%s read, %" PRIu64 " passed, %" PRIu64 " held back, %" PRIu64
                 " without a key",
                 records, plural(records), feed.passed, feed.keyed - feed.passed, feed.keyless);
    else if (feed.input.summary)
        cli_note("%" PRIu64 " record%s read, %" PRIu64 " without a key", records, plural(records),
                 feed.keyless);
    else if (feed.keyless > 0 && feed.keyed > 0)
        cli_note("%" PRIu64 " of %" PRIu64 " records had no key", feed.keyless, records);
}

void feed_finish(void)
{
    report_counts();
    if (feed.block->error.size)
        cli_fail("%s: %s", feed.block->lines.name, feed.block->error.text);
    /* Once every key is marked, bloom-dedup passes only the header and the rows without a key.
     * The header shows that -f is right. */
    bool nothing_new = feed.input.rules.acks && pool_found_header();
    if (feed.keyless > 0 && feed.keyed == 0 && !nothing_new)
        cli_fail("no record had the key, of %" PRIu64 " read; check -f and -d", feed.keyless);
}
