/* Each entry of a window becomes one word, an item:
 *
 *   digest less the window's first | label
 *
 * The labels number the times of all the sources, in the order that those were added. So merging
 * the items brings each digest's entries together, by input and then from the newest. */
#include "storage/runs/scan.h"

#include "core/runs/sort.h"
#include "storage/runs/combine.h"

#include <stdlib.h>

/* Many sources get larger windows, since each costs a search for every window. */
enum { SOURCES_PER_WINDOW = 64 };

/* A place in a source, which is in one piece of a run, in one part of a set, or in a sorted copy of
 * some slots. */
struct evb_cursor {
    struct evb_owner owner;
    struct evb_runs *runs; /* NULL unless it is a run */
    const struct evb_run *run;
    const struct evb_piece *piece;
    const struct evb_set *set;
    int64_t time;                 /* of a set that is not timed */
    struct evb_scan_buffer items; /* of the part, or the slots, sorted */

    bool placed;
    uint64_t last;     /* the piece or part has no later digest, and the next has no earlier one */
    size_t first, end; /* its entries in the window */
    size_t count, times;
};

static int reserve(struct evb_scan_buffer *buffer, size_t size)
{
    if (size <= buffer->size && buffer->bytes)
        return 0;
    free(buffer->bytes);
    buffer->size = size + size / 8 + 1;
    return (buffer->bytes = malloc(buffer->size)) ? 0 : evb_no_memory();
}

/* Returns the scan's copy of the cursor, or NULL if the source is empty or memory has run out. */
static struct evb_cursor *add_cursor(struct evb_scan *scan, struct evb_cursor cursor,
                                     uint64_t entries)
{
    if (!entries)
        return NULL;
    struct evb_cursor *cursors = realloc(scan->cursors, (scan->count + 1) * sizeof *cursors);
    if (!cursors) {
        scan->failure = evb_no_memory();
        return NULL;
    }
    (scan->cursors = cursors)[scan->count] = cursor;
    scan->entries += entries;
    scan->span = UINT64_MAX / howmany(scan->entries, evb_limits.window_entries);
    return &cursors[scan->count++];
}

void evb_scan_add_set(struct evb_scan *scan, size_t input, const struct evb_set *set, int64_t time)
{
    add_cursor(scan, (struct evb_cursor){.owner.input = input, .set = set, .time = time},
               evb_set_count(set));
}

void evb_scan_add_runs(struct evb_scan *scan, size_t input, struct evb_runs *runs, size_t first,
                       size_t count)
{
    assert(scan->erased == EVB_KEEP_ALL || first + count == runs->count);
    for (size_t i = first; i < first + count; i++) {
        const struct evb_run *run = &runs->runs[i];
        add_cursor(scan, (struct evb_cursor){.owner.input = input, .runs = runs, .run = run},
                   run->entry.inputs ? 0 : run->entries);
    }
}

static int by_digest(const void *one, const void *other)
{
    uint64_t a = ((const struct evb_timed *)one)->digest,
             b = ((const struct evb_timed *)other)->digest;
    return (a > b) - (a < b);
}

void evb_scan_add_slots(struct evb_scan *scan, size_t input, const struct evb_timed *slots,
                        size_t count)
{
    size_t used = 0;
    for (size_t i = 0; i < count; i++)
        used += slots[i].time != 0;
    struct evb_cursor *cursor = add_cursor(
        scan, (struct evb_cursor){.owner.input = input, .last = UINT64_MAX, .count = used}, used);
    if (!cursor || scan->failure || (scan->failure = reserve(&cursor->items, used * sizeof *slots)))
        return;
    struct evb_timed *copy = cursor->items.bytes;
    for (size_t i = 0; i < count; i++)
        if (slots[i].time)
            *copy++ = slots[i];
    qsort(cursor->items.bytes, used, sizeof *slots, by_digest);
}

void evb_scan_flag_notices(struct evb_scan *scan, size_t first)
{
    for (size_t i = first; i < scan->count; i++)
        scan->cursors[i].owner.notice = true;
}

void evb_scan_free(struct evb_scan *scan)
{
    for (size_t i = 0; i < scan->count; i++)
        free(scan->cursors[i].items.bytes);
    free(scan->cursors);
    free(scan->spare.bytes);
    free(scan->sizes.bytes);
    free(scan->owners.bytes);
    evb_window_free(&scan->window);
}

void evb_window_free(struct evb_window_buffers *window)
{
    free(window->items.bytes);
    free(window->labels.bytes);
    free(window->times.bytes);
    free(window->notices.bytes);
}

/* ---- Cursors ---- */

/* How many entries of the piece or part are at most this digest. */
static size_t rank(const struct evb_cursor *cursor, uint64_t digest)
{
    const struct evb_piece *piece = cursor->piece;
    if (!cursor->count)
        return 0;
    if (piece)
        return evb_piece_rank(&piece->entry, &piece->layout, piece->bytes, digest);
    const uint64_t *items = cursor->items.bytes;
    const struct evb_timed *slots = cursor->items.bytes;
    size_t low = 0, high = cursor->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((cursor->set ? evb_item_digest(items[middle], evb_part_of(cursor->last))
                         : slots[middle].digest) <= digest)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static int enter_piece(struct evb_cursor *cursor, uint64_t digest)
{
    size_t index = evb_fence_for(&cursor->run->index, digest) - cursor->run->index.fences;
    const struct evb_piece *piece = cursor->piece = &cursor->run->pieces[index];
    bool passed = digest > piece->entry.last;
    cursor->last = passed ? UINT64_MAX : piece->entry.last;
    cursor->count = passed ? 0 : piece->entry.count;
    cursor->times = passed ? 0 : piece->entry.times;
    return passed ? 0 : evb_piece_verify_whole(cursor->runs, cursor->run, index);
}

static int enter_part(struct evb_scan *scan, struct evb_cursor *cursor, unsigned index)
{
    size_t count = cursor->count = cursor->set->parts[index].keys;
    cursor->last = evb_item_digest(UINT64_MAX, index);
    cursor->times = !count ? 0 : cursor->set->timed ? EVB_LABELS - 1 : 1;
    if (!count)
        return 0;
    TRY(reserve(&cursor->items, (count + EVB_UNPACK_SLACK) * sizeof(uint64_t)));
    TRY(reserve(&scan->spare, (count + EVB_SORT_SLACK) * sizeof(uint64_t)));
    evb_part_unpack(cursor->set, index, cursor->items.bytes);
    evb_sort(cursor->items.bytes, count, 0, UINT64_MAX, scan->spare.bytes);
    return 0;
}

/* Moves the cursor to its first entry in the next window, entering a new piece or part if need
 * be. */
static int advance(struct evb_scan *scan, struct evb_cursor *cursor)
{
    cursor->first = cursor->end;
    if (cursor->placed && scan->at.next <= cursor->last)
        return 0;
    TRY(cursor->run   ? enter_piece(cursor, scan->at.next)
        : cursor->set ? enter_part(scan, cursor, evb_part_of(scan->at.next))
                      : 0);
    cursor->first = scan->at.next ? rank(cursor, scan->at.next - 1) : 0;
    cursor->placed = true;
    return 0;
}

static int64_t time_of(const struct evb_cursor *cursor, size_t label)
{
    const struct evb_piece *piece = cursor->piece;
    if (piece)
        return evb_piece_time(&piece->entry, &piece->layout, piece->bytes, label);
    return cursor->set->timed ? cursor->set->labels[evb_part_of(cursor->last)][label + 1].expires
                              : cursor->time;
}

static int unpack(const struct evb_cursor *cursor, struct evb_range range, unsigned label_bits,
                  uint64_t first_label, uint64_t *items)
{
    const struct evb_piece *piece = cursor->piece;
    if (piece)
        return evb_piece_decode(&piece->entry, &piece->layout, piece->bytes, range, label_bits,
                                first_label, items)
                   ? 0
                   : evb_piece_impossible(piece);
    const uint64_t *part = cursor->items.bytes;
    uint64_t base = evb_item_digest(0, evb_part_of(cursor->last)) - range.least;
    for (size_t i = range.first; i < range.end; i++)
        *items++ =
            ((base + (part[i] >> 8)) << label_bits) + first_label + evb_item_label(part[i]) - 1;
    return 0;
}

/* A source's labels usually stand for all its times. But notices have about as many times as
 * entries, and listing them all for each window would be slow. Such a source gets a label for each
 * entry in the window instead. */
static bool labels_each_entry(const struct evb_cursor *cursor)
{
    return !cursor->set && (!cursor->run || cursor->owner.notice || cursor->times > EVB_LABELS);
}

/* Writes a range's items, and the times of their labels. Returns how many labels they take. */
static int unpack_with_times(const struct evb_cursor *cursor, struct evb_range range,
                             unsigned label_bits, size_t first_label, uint64_t *items,
                             int64_t *times)
{
    const struct evb_timed *slots = cursor->items.bytes;
    size_t count = range.end - range.first;
    if (!labels_each_entry(cursor)) {
        for (size_t label = 0; label < cursor->times; label++)
            times[label] = time_of(cursor, label);
        TRY(unpack(cursor, range, label_bits, first_label, items));
        return (int)cursor->times;
    }
    if (cursor->run)
        TRY(unpack(cursor, range, label_bits, 0, items));
    for (size_t i = 0; i < count; i++) {
        uint64_t place =
            cursor->run ? items[i] >> label_bits : slots[range.first + i].digest - range.least;
        times[i] = cursor->run ? time_of(cursor, items[i] - (place << label_bits))
                               : slots[range.first + i].time;
        items[i] = (place << label_bits) + first_label + i;
    }
    return (int)count;
}

/* ---- Windows ---- */

/* Passes a result on, and records which input a failure came from. */
static int blame(struct evb_scan *scan, const struct evb_cursor *cursor, int result)
{
    scan->at.failed = result < 0 ? cursor->owner.input + 1 : 0;
    return result;
}

struct window {
    uint64_t least, most;
    size_t count, sources;
    size_t times; /* at most */
    unsigned label_bits;
};

/* A window never goes past the end of any cursor's piece or part. Its span is halved while it has
 * too many entries, and doubled for the next window if it has too few. */
static int choose_window(struct evb_scan *scan, struct window *window)
{
    *window = (struct window){.least = scan->at.next, .most = UINT64_MAX};
    for (size_t source = 0; source < scan->count; source++) {
        struct evb_cursor *cursor = &scan->cursors[source];
        TRY(blame(scan, cursor, advance(scan, cursor)));
        window->most = MIN(window->most, cursor->last);
        window->times +=
            labels_each_entry(cursor) ? MAX(cursor->count, cursor->times) : cursor->times;
    }
    size_t usual = evb_limits.window_entries * (scan->count / SOURCES_PER_WINDOW + 1);
    window->times = MIN(window->times, 2 * usual + EVB_PIECE_TIMES_MAX + EVB_LABELS * scan->count);
    window->label_bits = 64 - (unsigned)__builtin_clzll(window->times | 1);
    uint64_t span = MIN(window->most - window->least, UINT64_MAX >> window->label_bits);
    for (span = scan->count ? MIN(span, scan->span) : span;; scan->span = span /= 2) {
        window->most = window->least + span;
        window->count = window->sources = 0;
        for (size_t i = 0; i < scan->count; i++) {
            struct evb_cursor *cursor = &scan->cursors[i];
            if ((cursor->end = rank(cursor, window->most)) < cursor->first)
                return blame(scan, cursor, evb_piece_impossible(cursor->piece));
            window->count += cursor->end - cursor->first;
            window->sources += cursor->end > cursor->first;
        }
        if (window->count <= 2 * usual || !span)
            break;
    }
    if (span == scan->span && window->count < usual / 2)
        scan->span = span << 1 | 1;
    return 0;
}

/* Each source's items are a list, with a word on either side of it for evb_merge_sorted(). */
static uint64_t *end_list(uint64_t *list, size_t count)
{
    list[-1] = 0;
    list[count] = UINT64_MAX;
    return list + count + 2;
}

/* Merges the lists in pairs until there is one, which starts at the second word of
 * scan->window.items. */
static void merge_lists(struct evb_scan *scan, size_t lists)
{
    size_t *sizes = scan->sizes.bytes;
    for (; lists > 1; lists = howmany(lists, 2)) {
        uint64_t *from = (uint64_t *)scan->window.items.bytes + 1,
                 *to = (uint64_t *)scan->spare.bytes + 1;
        for (size_t i = 0; i < lists; i += 2) {
            size_t one = sizes[i], other = i + 1 < lists ? sizes[i + 1] : 0;
            if (other)
                evb_merge_sorted(from, one, from + one + 2, other, to);
            else
                memcpy(to, from, one * sizeof *to);
            from += one + other + 4;
            to = end_list(to, sizes[i / 2] = one + other);
        }
        struct evb_scan_buffer merged = scan->spare;
        scan->spare = scan->window.items;
        scan->window.items = merged;
    }
}

static int reserve_window(struct evb_scan *scan, const struct window *window)
{
    size_t words = window->count + 2 * window->sources + 4;
    TRY(reserve(&scan->window.items, words * sizeof(uint64_t)));
    TRY(reserve(&scan->spare, words * sizeof(uint64_t)));
    TRY(reserve(&scan->sizes, window->sources * sizeof(size_t)));
    TRY(reserve(&scan->window.labels, window->count * sizeof(uint32_t)));
    TRY(reserve(&scan->window.notices, window->count * (sizeof(uint64_t) + sizeof(uint32_t))));
    TRY(reserve(&scan->window.times, (window->times + 1) * sizeof(int64_t)));
    return reserve(&scan->owners, window->times * sizeof(struct evb_owner));
}

/* Returns how many labels the items have. */
static int gather(struct evb_scan *scan, const struct window *window)
{
    uint64_t *items = (uint64_t *)scan->window.items.bytes + 1;
    int64_t *times = scan->window.times.bytes;
    struct evb_owner *owners = scan->owners.bytes;
    size_t *sizes = scan->sizes.bytes, label = 0;
    for (size_t source = 0; source < scan->count; source++) {
        const struct evb_cursor *cursor = &scan->cursors[source];
        struct evb_range range = {cursor->first, cursor->end, window->least, window->most};
        if (range.first == range.end)
            continue;
        int labels =
            unpack_with_times(cursor, range, window->label_bits, label, items, times + label);
        TRY(blame(scan, cursor, labels));
        items = end_list(items, *sizes++ = range.end - range.first);
        for (; labels--; label++) {
            if (times[label] < 0)
                return blame(scan, cursor, evb_piece_impossible(cursor->piece));
            if (scan->convert && !cursor->owner.notice)
                times[label] = scan->convert(scan->context, cursor->owner.input, times[label]);
            owners[label] = cursor->owner;
        }
    }
    times[label] = EVB_REMOVAL;
    merge_lists(scan, window->sources);
    return (int)label;
}

int evb_scan_window(struct evb_scan *scan, struct evb_sorted *sorted)
{
    struct window window;
    TRY(choose_window(scan, &window));
    TRY(reserve_window(scan, &window));
    int labels = gather(scan, &window);
    TRY(labels);
    evb_combine(scan,
                (struct evb_items){(uint64_t *)scan->window.items.bytes + 1, window.count,
                                   window.least, window.label_bits, scan->window.times.bytes,
                                   scan->owners.bytes, (size_t)labels},
                scan->window.labels.bytes, scan->window.notices.bytes, sorted);
    scan->at.entries_read += window.count;
    scan->at.done = window.most == UINT64_MAX;
    scan->at.next = window.most + 1;
    return 0;
}
