#include "tools/output/output.h"

#include "tools/common/cli.h"

#include <stdlib.h>
#include <sys/param.h>

static struct {
    /* Line i ends at byte ends[i] of the output. Its digest is kept only if the channel marks. */
    uint64_t *ends;
    evb_digest *digests;
    size_t taken, read, written, count, capacity; /* where each part of the queue ends */

    /* The last selection, which begins with line `first` and at byte `start`. */
    char *text;
    size_t text_capacity, first;
    uint64_t start;
    uint32_t
        places[EVB_STAGE_MAX + 1]; /* of its lines in their batch, and then the batch's count */
} lines;

/* Moves the lines to the front. With room for twice as many, that is seldom needed. */
static void reserve(size_t more)
{
    if (lines.count + more < lines.capacity)
        return;
    size_t done = channel.marks ? lines.taken : lines.read, left = lines.count - done;
    if (2 * (left + more) >= lines.capacity) {
        lines.capacity = 2 * (left + more) + 1;
        lines.ends = cli_allocated(realloc(lines.ends, lines.capacity * sizeof *lines.ends));
        lines.digests = cli_allocated(realloc(lines.digests, lines.capacity * sizeof(evb_digest)));
    }
    memmove(lines.ends, lines.ends + done, left * sizeof *lines.ends);
    if (channel.marks)
        memmove(lines.digests, lines.digests + done, left * sizeof *lines.digests);
    lines.taken = 0;
    lines.read -= done;
    lines.written = lines.count = left;
}

/* No loop branches on whether a line is wanted, which no processor can predict. So each also writes
 * to the place after the last line. */
void output_select(const struct batch *batch, const uint8_t *outcomes, unsigned wanted)
{
    const struct record *records = batch->records, *last = &records[batch->count - 1];
    size_t needed = last->start + last->size - records->start + BLOCK_PADDING, count = 0;
    if (!make_room(&lines.text, &lines.text_capacity, needed, 1))
        cli_fail("out of memory");
    reserve(batch->count);
    for (size_t i = 0, end = batch->count; i < end; i++) {
        lines.places[count] = i;
        count += wanted >> outcomes[i] & 1;
    }
    lines.places[count] = batch->count;

    const evb_digest *key = batch->digests;
    evb_digest *digest = lines.digests + lines.count;
    for (size_t i = 0, end = channel.marks ? batch->count : 0; i < end; i++) {
        *digest = outcomes[i] <= OUTCOME_YES ? *key++ : (evb_digest){0};
        digest += wanted >> outcomes[i] & 1;
    }

    const char *from = batch->text;
    char *to = lines.text;
    uint64_t *ends = lines.ends + lines.count, end = lines.start = channel.written;
    for (size_t i = 0; i < count; i++) {
        struct record record = records[lines.places[i]];
        output_copy(to, from, record);
        to += record.size;
        ends[i] = end += record.size;
    }
    lines.first = lines.count;
    lines.count += count;
    if (count && !channel.written)
        channel_end_old_line(to[-1]);
}

/* The first line from number `low` on that does not end within so many bytes. */
static size_t first_beyond(size_t low, uint64_t bytes)
{
    for (size_t high = lines.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (lines.ends[middle] <= bytes)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int output_send(size_t most, bool queue)
{
    for (size_t end = lines.written + MIN(most, output_waiting()); lines.written < end;) {
        uint64_t at = channel.written, wanted = lines.ends[end - 1] - at;
        size_t room = channel_room(lines.ends[lines.written] - at, wanted, queue);
        size_t whole = first_beyond(lines.written, at + MIN(room, wanted));
        size_t size = whole > lines.written ? lines.ends[whole - 1] - at : room;
        ssize_t done = size ? channel_write(lines.text + (at - lines.start), size, queue) : 0;
        lines.written = first_beyond(lines.written, channel.written);
        if (!channel.paced)
            output_look();
        if (done < 0)
            return (int)-done;
        if (channel.may_stall && (queue || !done || (size_t)done < size))
            break;
    }
    return 0;
}

size_t output_drop_waiting(bool finishes)
{
    uint64_t whole = lines.written > lines.first ? lines.ends[lines.written - 1] : lines.start;
    lines.count = lines.written + (finishes && channel.written > whole);
    return lines.places[lines.count - lines.first];
}

size_t output_look(void)
{
    size_t before = lines.read;
    channel_look();
    lines.read = first_beyond(before, channel.read);
    return lines.read - before;
}

size_t output_waiting(void)
{
    return lines.count - lines.written;
}

size_t output_unread(void)
{
    return lines.written - lines.read;
}

bool output_has_keys(void)
{
    return channel.marks && lines.taken < lines.written;
}

size_t output_take_keys(const evb_digest **digests)
{
    size_t count = channel.marks ? lines.read - lines.taken : 0;
    *digests = count ? lines.digests + lines.taken : NULL;
    lines.taken = lines.read;
    return count;
}
