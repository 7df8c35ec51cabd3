#include "tools/output/unread.h"

#include "tools/output/output.h"

/* Lines first to next - 1 are unread. unread_add() also writes to the place after the last. */
static struct {
    struct line {
        evb_digest digest;
        int64_t expiry;
        uint64_t end; /* as a count of all the bytes written */
    } ring[2 * UNREAD_MAX];
    size_t first, next;
    uint64_t end;
} unread;

static struct line *line_at(size_t number)
{
    return &unread.ring[number % (sizeof unread.ring / sizeof *unread.ring)];
}

/* The loop does not branch on whether a key was new, which no processor can predict. */
void unread_add(const struct batch *lines, const uint8_t *outcomes, unsigned printed,
                int64_t expiry)
{
    const int64_t expiries[] = {UNREAD_UNMARKED, expiry, UNREAD_UNMARKED, UNREAD_UNMARKED};
    const evb_digest *digest = lines->digests;
    size_t next = unread.next;
    uint64_t end = unread.end;
    for (size_t i = 0, count = lines->count; i < count; i++) {
        struct record record = lines->records[i];
        uint64_t is_printed = printed >> outcomes[i] & 1;
        struct line *line = line_at(next);
        if (record.kind == RECORD_KEYED)
            line->digest = *digest++;
        line->expiry = expiries[outcomes[i]];
        line->end = end += record.size * is_printed;
        next += is_printed;
    }
    unread.next = next;
    unread.end = end;
}

size_t unread_update(void)
{
    if (unread_count() == 0)
        return 0;
    uint64_t read = output_bytes_read();
    size_t before = unread.first;
    for (size_t high = unread.next; unread.first < high;) {
        size_t middle = unread.first + (high - unread.first) / 2;
        if (line_at(middle)->end <= read)
            unread.first = middle + 1;
        else
            high = middle;
    }
    return unread.first - before;
}

size_t unread_count(void)
{
    return unread.next - unread.first;
}

size_t unread_count_marked(void)
{
    size_t count = 0;
    for (size_t i = unread.first; i < unread.next; i++)
        count += line_at(i)->expiry != UNREAD_UNMARKED;
    return count;
}

int unread_take_back(evb_filter *filter)
{
    int result = 0;
    for (; unread.first < unread.next && result >= 0; unread.first++) {
        const struct line *line = line_at(unread.first);
        if (line->expiry != UNREAD_UNMARKED)
            result = evb_take_back(filter, &line->digest, 1, line->expiry);
    }
    return result;
}
