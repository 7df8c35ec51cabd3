/* Reading a stored filter: its latest manifest, and then the journal's records since that. */
#include "variants/quotient/contents.h"

#include <stdlib.h>
#include <unistd.h>

/* A manifest is this, an evb_expiry for each cohort, and a list of runs. Stored as it stands here.
 */
struct head {
    uint64_t keys, cohorts;
    struct evb_times times;
};

int evb_manifest_make(const struct evb_times *times, const struct evb_census *census,
                      const struct evb_list *runs, struct evb_list *manifest)
{
    struct head head = {.keys = census->keys, .times = *times};
    for (size_t i = 0; i < census->count; i++)
        head.cohorts += census->cohorts[i].keys != 0;
    TRY(evb_list_add(manifest, &head, sizeof head));
    for (size_t i = 0; i < census->count; i++) {
        evb_expiry cohort = {census->cohorts[i].expires, census->cohorts[i].keys};
        TRY(evb_list_add(manifest, &cohort, cohort.keys ? sizeof cohort : 0));
    }
    return evb_list_add(manifest, runs->bytes, runs->size);
}

/* A program may send digests, hints and all, to another process that has a filter of its own. So
 * each process counts from a different number. Its address tells it from one in another container.
 */
static uint32_t new_runs_id(void)
{
    static atomic_uint manifests;
    return ++manifests + (uint32_t)evb_draw((uintptr_t)&manifests, (unsigned)getpid());
}

int evb_manifest_read_runs(struct evb_quotient *quotient, const char *list, size_t size,
                           uint64_t end)
{
    size_t keys = evb_list_division(list, size);
    size_t notices = MIN(keys + sizeof(struct evb_run_entry), size);
    TRY(evb_runs_read(&quotient->runs, list, keys, end));
    return evb_runs_read(&quotient->notices.runs, list + notices, size - notices, end);
}

static int read_manifest(struct evb_quotient *quotient, const char *bytes, size_t size,
                         uint64_t end)
{
    const struct head *head = (const struct head *)bytes;
    const evb_expiry *cohorts = (const evb_expiry *)(head + 1);
    struct evb_census *census = &quotient->census;
    bool timed = quotient->base.config.ttl;
    bool possible = size >= sizeof *head && evb_times_possible(&head->times, timed) &&
                    head->cohorts <= (timed ? (size - sizeof *head) / sizeof *cohorts : 0);
    census->count = census->keys = 0;
    for (size_t i = 0; possible && i < head->cohorts; i++) {
        possible = cohorts[i].expires > (i ? cohorts[i - 1].expires : head->times.erased) &&
                   evb_time_possible(cohorts[i].expires) && cohorts[i].keys <= head->keys;
        TRY(evb_census_reserve(census));
        evb_census_add(census, cohorts[i].expires, possible ? cohorts[i].keys : 0);
    }
    if (possible) {
        size_t counts = sizeof *head + head->cohorts * sizeof *cohorts;
        quotient->counts.size = 0;
        TRY(evb_list_add(&quotient->counts, bytes, counts));
        TRY(evb_manifest_read_runs(quotient, bytes + counts, size - counts, end));
    }
    if (!possible || (timed && census->keys != head->keys) ||
        head->keys > evb_runs_entries(&quotient->runs, 0))
        return evb_fail(EVB_EDAMAGED, "damaged: the manifest's values are impossible");
    quotient->runs_id = new_runs_id();
    census->keys = head->keys;
    quotient->times = head->times;
    quotient->runs_erased = head->times.erased;
    quotient->clock_slice = quotient->record_expiry = 0;
    evb_table_reset(quotient);
    evb_notices_reset(&quotient->notices);
    return 0;
}

int evb_quotient_read_table(struct evb_contents *contents, void *table)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    const struct evb_header *header = &contents->stored->header;
    quotient->notices.runs = EVB_RUNS(contents->stored->store, header->nonce);
    quotient->runs = EVB_RUNS(contents->stored->store, header->nonce);
    if (header->format == 2)
        return evb_format_2_read_table(quotient, table);
    int result = read_manifest(quotient, table, header->table_bytes, evb_table_offset(header));
    free(table);
    return result;
}

/* ---- The journal ---- */

static int replay_manifest(struct evb_quotient *quotient, const struct evb_record *record,
                           uint64_t end)
{
    char *bytes;
    size_t size;
    TRY(evb_attachment_read(quotient->base.stored->store, record, end, &bytes, &size));
    int result = read_manifest(quotient, bytes, size, end - size);
    free(bytes);
    return result < 0 ? result : 1;
}

/* A writer records only keys that changed, so each digest is applied and counted with no lookup in
 * the runs, and with no clock. */
static int replay_digests(struct evb_quotient *quotient, const struct evb_record *record,
                          int64_t time)
{
    const uint64_t *digests = (const uint64_t *)(record + 1);
    size_t count = evb_record_digests(record, false);
    for (size_t done = 0; done < count; done += EVB_BLOCK) {
        uint8_t outcomes[EVB_BLOCK];
        TRY(evb_table_prepare(quotient, time));
        TRY(evb_table_put(&quotient->table, digests + done, MIN(count - done, EVB_BLOCK), time,
                          outcomes));
    }
    if (time > quotient->times.erased)
        evb_census_add(&quotient->census, time, count);
    else if (!quotient->base.config.ttl) /* with a TTL, a record says which cohort they leave */
        evb_census_take(&quotient->census, EVB_NEVER, count);
    return 1;
}

static int replay_time(struct evb_quotient *quotient, const struct evb_record *record)
{
    const int64_t *payload = (const int64_t *)(record + 1);
    bool leaves = record->kind == EVB_RECORD_LEAVE;
    if (!quotient->base.config.ttl || record->size != (leaves ? 16 : 8) ||
        !evb_time_possible(*payload))
        return 0;
    quotient->clock_slice = 0;
    if (leaves && *payload > quotient->times.erased) {
        evb_census_take(&quotient->census, *payload, (uint64_t)payload[1]);
    } else if (record->kind == EVB_RECORD_TIME) {
        quotient->record_expiry = *payload;
        if (record->tier) /* the time came from the writer's clock, and not from another filter */
            evb_times_add_slice(&quotient->times, *payload);
    } else if (record->kind == EVB_RECORD_ERASE) {
        if (*payload > EVB_TIME_MAX) /* new keys expire later still, which could not be stored */
            return 0;
        evb_quotient_erase(quotient, *payload);
    }
    return 1;
}

int evb_quotient_replay(struct evb_contents *contents, const struct evb_record *record,
                        uint64_t end)
{
    struct evb_quotient *quotient = evb_quotient_of(contents);
    int64_t expiry = contents->config.ttl ? quotient->record_expiry : EVB_NEVER;
    bool old = contents->stored->header.format == 2;
    switch (record->kind) {
    case EVB_RECORD_ADD:
        return expiry ? replay_digests(quotient, record, expiry) : 0;
    case EVB_RECORD_REMOVE:
        return replay_digests(quotient, record, EVB_REMOVAL);
    case EVB_RECORD_TIME:
    case EVB_RECORD_ERASE:
        return replay_time(quotient, record);
    case EVB_RECORD_INDEX:
        return old;
    case EVB_RECORD_LEAVE:
        return old ? 0 : replay_time(quotient, record);
    case EVB_RECORD_PIECE:
        return !old && evb_is_attachment(record);
    case EVB_RECORD_MANIFEST:
        return !old && evb_is_attachment(record) ? replay_manifest(quotient, record, end) : 0;
    default:
        return 0;
    }
}

/* A renewed or removed key leaves its old cohort. A reader could not tell which that was without a
 * lookup, so the commit ends with a leave record for each cohort that has lost keys. */
int evb_quotient_seal(struct evb_contents *contents)
{
    struct evb_census *census = &evb_quotient_of(contents)->census;
    evb_quotient_of(contents)->flushed = 0;
    for (size_t i = 0; i < census->count; i++) {
        evb_expiry left = {census->cohorts[i].expires, census->cohorts[i].left};
        if (!left.keys)
            continue;
        TRY(evb_changes_reserve(&contents->changes, 0, 1));
        evb_changes_note(&contents->changes, EVB_RECORD_LEAVE, 0, &left, sizeof left);
        census->cohorts[i].left = 0;
    }
    return 0;
}
