#include "storage/runs/writer.h"

#include "core/pages.h"

#include <stdlib.h>

/* Linux caches a file in folios as large as the writes that made it. Where those are whole huge
 * pages it maps them as such, which spares each lookup a walk of the page tables. */
enum { WRITE_BYTES = EVB_HUGE_PAGE };

struct evb_writer_buffers {
    /* The piece that is being filled. */
    size_t count, time_count;
    uint64_t digests[EVB_PIECE_ENTRIES_MAX];
    uint16_t labels[EVB_PIECE_ENTRIES_MAX];
    int64_t times[EVB_PIECE_TIMES_MAX];
    /* For each label of the window in hand: 1 + its label in the piece, or 0 if it has none yet. */
    struct evb_list relabel;
    /* Bytes that end at the point, and have not gone to the store. */
    size_t held;
    uint8_t bytes[WRITE_BYTES + sizeof(struct evb_attachment) + EVB_PIECE_BYTES_MAX];
};

/* ---- Lists ---- */

static int list_run(struct evb_list *list, const struct evb_run *run)
{
    TRY(evb_list_add(list, &run->entry, sizeof run->entry));
    for (size_t i = 0; i < run->entry.pieces; i++)
        TRY(evb_list_add(list, &run->pieces[i].entry, sizeof run->pieces[i].entry));
    return 0;
}

int evb_list_runs(struct evb_list *list, const struct evb_runs *runs, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        TRY(list_run(list, &runs->runs[i]));
    return 0;
}

int evb_list_divide(struct evb_list *list)
{
    return evb_list_add(list, NULL, sizeof(struct evb_run_entry));
}

/* ---- Bytes ---- */

static int put(struct evb_run_writer *writer, uint64_t offset, const void *bytes, size_t size)
{
    return writer->store->ops->put(writer->store, writer->destination == EVB_TO_DRAFT, offset,
                                   bytes, size);
}

/* Puts the buffered bytes in the store, except for the last `kept` of them. */
static int drain(struct evb_run_writer *writer, size_t kept)
{
    struct evb_writer_buffers *buffers = writer->buffers;
    if (!buffers || buffers->held <= kept)
        return 0;
    TRY(put(writer, writer->point.offset - buffers->held, buffers->bytes, buffers->held - kept));
    memmove(buffers->bytes, buffers->bytes + buffers->held - kept, kept);
    buffers->held = kept;
    return 0;
}

int evb_writer_drain(struct evb_run_writer *writer)
{
    return drain(writer, 0);
}

static int make_buffers(struct evb_run_writer *writer)
{
    return writer->buffers || (writer->buffers = calloc(1, sizeof *writer->buffers))
               ? 0
               : evb_no_memory();
}

static int write_piece(struct evb_run_writer *owner)
{
    struct evb_run_writer *writer = owner->through ? owner->through : owner;
    struct evb_writer_buffers *piece = owner->buffers;
    for (size_t i = 1; i < piece->count; i++)
        assert(piece->digests[i - 1] < piece->digests[i]);
    size_t framing = writer->destination == EVB_TO_JOURNAL ? sizeof(struct evb_attachment) : 0;
    struct evb_piece_entry entry =
        evb_piece_plan(piece->digests, piece->count, piece->times, piece->time_count);
    struct evb_piece_layout layout;
    entry.offset = writer->point.offset + framing;
    evb_piece_lay_out(&entry, &layout);
    TRY(make_buffers(writer));
    uint8_t *bytes = writer->buffers->bytes + writer->buffers->held + framing;
    evb_piece_encode(&entry, &layout, piece->digests, piece->labels, piece->times, writer->nonce,
                     bytes);
    if (framing) {
        struct evb_attachment record =
            evb_journal_attach(&writer->point, writer->nonce, EVB_RECORD_PIECE, bytes, layout.size);
        memcpy(bytes - framing, &record, framing);
    }
    writer->point.offset = entry.offset + layout.size;
    writer->buffers->held += framing + layout.size;
    piece->count = piece->time_count = 0;
    TRY(evb_list_add(&owner->list, &entry, sizeof entry));
    if (!writer->store->atomic)
        return drain(writer, writer->point.offset % WRITE_BYTES);
    /* In LMDB a piece must be a value by itself. */
    TRY(drain(writer, layout.size));
    return drain(writer, 0);
}

int evb_writer_commit(struct evb_run_writer *writer, const struct evb_list *manifest)
{
    TRY(drain(writer, 0));
    uint64_t offset = writer->point.offset;
    struct evb_attachment record = evb_journal_attach(
        &writer->point, writer->nonce, EVB_RECORD_MANIFEST, manifest->bytes, manifest->size);
    TRY(put(writer, offset, &record, sizeof record));
    TRY(put(writer, offset + sizeof record, manifest->bytes, manifest->size));
    offset = writer->point.offset;
    struct evb_record end = evb_journal_commit(&writer->point);
    return writer->store->ops->write(writer->store, offset, &end, sizeof end);
}

/* ---- Runs ---- */

int evb_writer_begin_run(struct evb_run_writer *writer, uint64_t commit,
                         const struct evb_run *unfinished)
{
    writer->run = writer->list.size;
    return list_run(&writer->list,
                    unfinished ? unfinished : &(struct evb_run){.entry.commit = commit});
}

/* Gives one of the window's labels a label in the piece. Returns false if the piece has no more. */
static bool relabel(struct evb_writer_buffers *buffers, int64_t time, uint16_t *label)
{
    size_t found = 0;
    while (found < buffers->time_count && buffers->times[found] != time)
        found++;
    if (found == EVB_PIECE_TIMES_MAX)
        return false;
    buffers->times[found] = time;
    buffers->time_count += found == buffers->time_count;
    *label = found + 1;
    return true;
}

/* Adds digests from number `first` until the piece is full, and returns where it stopped. */
static size_t fill_piece(struct evb_writer_buffers *buffers, struct evb_sorted window, size_t first)
{
    uint16_t *known = (uint16_t *)buffers->relabel.bytes,
             *labels = buffers->labels + buffers->count;
    size_t end = MIN(window.count, first + EVB_PIECE_ENTRIES_MAX - buffers->count), i = first;
    for (; i < end; i++) {
        uint32_t label = window.labels[i];
        if (!known[label] && !relabel(buffers, window.times[label], &known[label]))
            break;
        *labels++ = known[label] - 1;
    }
    memcpy(buffers->digests + buffers->count, window.digests + first,
           (i - first) * sizeof(uint64_t));
    buffers->count += i - first;
    return i;
}

int evb_writer_add(struct evb_run_writer *writer, const struct evb_sorted *window)
{
    if (window->count)
        TRY(make_buffers(writer));
    for (size_t done = 0; done < window->count;) {
        writer->buffers->relabel.size = 0;
        TRY(evb_list_add(&writer->buffers->relabel, NULL, window->time_count * sizeof(uint16_t)));
        if ((done = fill_piece(writer->buffers, *window, done)) < window->count)
            TRY(write_piece(writer));
    }
    return 0;
}

int evb_writer_end_with_scan(struct evb_run_writer *writer, struct evb_scan *scan, uint64_t entries,
                             uint32_t inputs)
{
    int result = 0;
    for (struct evb_sorted window;
         result == 0 && !scan->at.done && scan->at.entries_read < entries;)
        if ((result = evb_scan_next(scan, &window)) == 0)
            result = evb_writer_add(writer, &window);
    TRY(evb_scan_end(scan, result));
    return evb_writer_end_run(writer, scan->at.done ? 0 : inputs, scan->at.next);
}

int evb_writer_end_run(struct evb_run_writer *writer, uint32_t inputs, uint64_t next)
{
    if (writer->buffers && writer->buffers->count)
        TRY(write_piece(writer));
    struct evb_run_entry *entry = (struct evb_run_entry *)(writer->list.bytes + writer->run);
    entry->pieces =
        (writer->list.size - writer->run - sizeof *entry) / sizeof(struct evb_piece_entry);
    entry->inputs = inputs;
    entry->next = next;
    if (!entry->pieces && !inputs)
        writer->list.size = writer->run;
    return 0;
}

int evb_writer_free_buffers(struct evb_run_writer *writer, int result)
{
    if (writer->buffers)
        free(writer->buffers->relabel.bytes);
    free(writer->buffers);
    writer->buffers = NULL;
    return result;
}

int evb_writer_end(struct evb_run_writer *writer, int result)
{
    free(writer->list.bytes);
    return evb_writer_free_buffers(writer, result);
}
