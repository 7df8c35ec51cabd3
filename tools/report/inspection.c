#include "tools/report/inspection.h"

#include "tools/report/picture.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MEASURED_UNASKED = 16 << 20, MOST_CELLS_DRAWN = 2048, CELLS_PER_ROW = 8 };

/* ---- Reading the filter ---- */

struct subject {
    evb_filter *filter;
    evb_info info;
    evb_tier_info *tiers;
    evb_part_info *parts;
    bool measured; /* so the tiers have their keys, fill and rate, and the parts are filled in */
    bool damaged;
    struct report damage;  /* the list that evb_verify() adds to */
    uint64_t first_damage; /* its offset */
};

static void keep_part(void *parts, size_t index, const evb_part_info *part)
{
    ((evb_part_info *)parts)[index] = *part;
}

static struct subject read_filter(const char *location, const struct inspection *wanted)
{
    struct subject subject = {.info = EVB_INIT(evb_info)};
    evb_options reading = {sizeof reading, .flags = EVB_READ_ONLY, .progress = cli_progress_bytes,
                           .context = "reading"};
    int error = evb_open(location, &reading, &subject.filter);
    if (error == EVB_EDAMAGED) {
        subject.damaged = true;
        reading.flags |= EVB_SALVAGE;
        error = evb_open(location, &reading, &subject.filter);
    }
    if (error == EVB_EDAMAGED)
        cli_fail_library(error, "restore a copy");
    if (error < 0) {
        cli_note_filter(error, location, "if it was one, restore a copy");
        exit(EXIT_TROUBLE);
    }
    cli_check(evb_get_info(subject.filter, &subject.info));
    subject.tiers = cli_allocated(calloc(subject.info.tiers + 1, sizeof *subject.tiers));
    subject.parts = cli_allocated(calloc(subject.info.parts + 1, sizeof *subject.parts));
    bool measure = wanted->measure || subject.info.bytes <= MEASURED_UNASKED ||
                   (wanted->png && subject.info.parts);
    error = measure ? evb_visit_parts(subject.filter, keep_part, subject.parts) : 0;
    for (size_t i = 0; i < subject.info.tiers; i++) {
        subject.tiers[i].size = sizeof *subject.tiers;
        cli_check(evb_get_tier(subject.filter, i, &subject.tiers[i]));
        if (measure && error >= 0)
            error = evb_measure_tier(subject.filter, i, &subject.tiers[i]);
    }
    subject.damaged |= error == EVB_EDAMAGED;
    subject.measured = measure && error != EVB_EDAMAGED && cli_check(error) >= 0;
    cli_progress_clear();
    return subject;
}

/* ---- The header, the tiers, the runs and the parts ---- */

static void report_header(struct report report, const evb_info *info)
{
    report_string(report, "variant", evb_variant_name(info->variant), "variant\t{}");
    report_string(report, "layout", evb_layout_name(info->layout),
                  info->parts ? NULL : ", {} layout");
    report_number(report, "format", info->format, ", format {}");
    report_number(report, "digest_bits", info->digest_bits, "digest\tXXH3, {} bits");
    report_number(report, "seed", info->seed, ", seed {}");
    report_number(report, "fpr_target", or_null(info->fpr_target), "target\t{}");
    report_number(report, "shards", info->shards,
                  info->fpr_target > 0 && !info->parts ? ", with room for {} shard{s}" : NULL);
    report_number(report, "capacity", or_null(info->capacity), "capacity\t{count} at creation");
    report_rules(report, info);
    report_number(report, "origins", info->origins, info->origins ? "origins\t{}" : NULL);
    report_number(report, "commit", info->commit, "commit\t{}");
    report_sizes(report, info, info->bytes);
    report_number(report, "image_bytes", info->image_bytes, "image\t{size}");
    report_number(report, "journal_bytes", info->journal_bytes, "journal\t{size}");
    report_number(report, "journal_commits", info->journal_commits, " in {} commit{s}");
    report_number(report, "synced_bytes", info->synced_bytes, ", {size} synced");
    report_number(report, "torn_bytes", info->torn_bytes,
                  info->torn_bytes ? "tail\t{size} of an unfinished commit, ignored" : NULL);
}

static void report_tier(struct report item, const evb_tier_info *tier, bool measured)
{
    report_number(item, "id", tier->id, NULL);
    report_flag(item, "open", tier->flags & EVB_TIER_OPEN, ", open");
    report_flag(item, "sealed", tier->flags & EVB_TIER_SEALED, ", sealed");
    report_flag(item, "unordered", tier->flags & EVB_TIER_UNORDERED, ", unordered");
    report_flag(item, "expired", tier->flags & EVB_TIER_EXPIRED, ", expired");
    report_string(item, "layout", evb_layout_name(tier->layout), NULL);
    report_number(item, "cells", tier->cells, "cells\t{count}");
    report_number(item, "cell_bits", tier->cell_bits, tier->cell_bits == 1 ? " bits" : " counters");
    report_number(item, "bytes", tier->bytes, ", {size}");
    report_number(item, "hashes", tier->hashes, "per key\t{} cell{s}");
    report_number(item, "lines", tier->lines, tier->lines ? " in {} line{s}" : " anywhere");
    report_number(item, "offset", or_null(tier->offset), "place\tbyte {} of the image");
    if (!tier->offset)
        report_say(item, "place\tthe journal");
    report_number(item, "budget", or_null(tier->budget), "budget\trate {rate}");
    report_number(item, "capacity", or_null(tier->capacity),
                  tier->budget > 0 ? ", sized for {count} keys" : NULL);
    if (measured) {
        report_number(item, "fpr", tier->fpr, "measured\trate {rate}");
        report_number(item, "keys", round(tier->keys),
                      tier->fill > SATURATED_FILL ? ", at least {count} key{s}"
                                                  : ", about {count} key{s}");
        report_number(item, "fill", tier->fill, ", {percent} fill");
        report_number(item, "stuck", tier->stuck, tier->stuck ? "stuck\t{count} at 15" : NULL);
    }
    report_expiry(item, "expires", tier->expires, "expires\t{time}");
}

static void report_tiers(struct report list, const struct subject *subject)
{
    uint64_t cells = 0;
    for (size_t i = 0; i < subject->info.tiers; i++)
        cells += subject->tiers[i].cells;
    for (size_t i = 0; i < subject->info.tiers; i++) {
        report_say(list, "\n\ntier %zu", i);
        report_tier(report_item(list), &subject->tiers[i], subject->measured);
        if (list.text && !subject->damaged && cells <= MOST_CELLS_DRAWN)
            picture_print(subject->filter, i, &subject->tiers[i]);
    }
}

static void report_runs(struct report list, const struct subject *subject)
{
    size_t count = subject->info.runs;
    if (count)
        report_say(list, "\n\n%zu run%s", count, count > 1 ? "s, the newest first" : "");
    for (size_t i = 0; i < count; i++) {
        evb_run_info run = EVB_INIT(evb_run_info);
        cli_check(evb_get_run(subject->filter, i, &run));
        struct report item = report_item(list);
        report_say(item, "run %zu\t", i);
        report_number(item, "entries", run.entries,
                      run.entries == 1 ? "1 entry" : "{count} entries");
        report_number(item, "pieces", run.pieces, " in {count} piece{s}");
        report_number(item, "bytes", run.bytes, ", {size}");
        report_number(item, "inputs", or_null(run.inputs), NULL);
        if (run.inputs)
            report_say(item, "; an unfinished compaction of runs %zu to %" PRIu64, i + 1,
                       i + run.inputs);
    }
}

/* The text sums the parts up, as there are hundreds. A part far larger than the others means that
 * keys were chosen to share their digests' first byte. */
static void report_parts(struct report list, const struct subject *subject)
{
    uint64_t keys = 0, fewest = UINT64_MAX, most = 0;
    for (size_t i = 0; subject->measured && i < subject->info.parts; i++) {
        const evb_part_info *part = &subject->parts[i];
        keys += part->keys;
        fewest = MIN(fewest, part->keys);
        most = MAX(most, part->keys);
        struct report item = report_item(list);
        report_number(item, "keys", part->keys, NULL);
        report_number(item, "bytes", part->bytes, NULL);
        /* The null fields, here and for a key, described the hash table of release 2.0. */
        report_number(item, "spilled", NAN, NULL);
        report_number(item, "lines", NAN, NULL);
        report_number(item, "line_slots", NAN, NULL);
        report_number(item, "kept_bytes", NAN, NULL);
    }
    if (!subject->info.parts || subject->damaged)
        return;
    report_say(list, "\n\n%" PRIu64 " parts", subject->info.parts);
    if (subject->measured)
        report_say(list, "keys\t%s, from %s to %s in a part%s", cli_format_count(keys).text,
                   cli_format_count(fewest).text, cli_format_count(most).text,
                   subject->info.ttl ? "; some may have expired" : "");
    else
        report_say(list, "keys\tnot measured; --measure reads them all");
}

/* ---- Damage ---- */

static void report_damage(void *context, uint64_t offset, uint64_t size, const char *what)
{
    struct subject *subject = context;
    cli_progress_clear();
    if (json_object_array_length(subject->damage.json) == 0) {
        subject->first_damage = offset;
        report_say(subject->damage, "\n\ndamage");
    }
    struct report item = report_item(subject->damage);
    report_number(item, "size", size, "\n  {} bytes");
    report_number(item, "offset", offset, " at byte {}");
    report_string(item, "what", what, ": {}");
}

/* Returns how many places are damaged. */
static size_t report_verdict(struct report report, struct subject *subject, bool verify)
{
    subject->damage = report_list(report, "damage");
    int error = verify ? evb_verify(subject->filter, report_damage, subject) : 0;
    size_t places = json_object_array_length(subject->damage.json);
    if (error != EVB_EDAMAGED || places == 0)
        cli_check(error);
    cli_progress_clear();
    report_flag(report, "verified", verify, places ? NULL : "\n\nverified: every checksum holds");
    return places;
}

/* ---- Keys ---- */

static void report_cells(struct report item, const struct subject *subject, size_t tier,
                         const char *key)
{
    evb_cell cells[EVB_KEY_CELLS_MAX];
    int count = cli_check(evb_key_cells(subject->filter, tier, key, strlen(key), cells)), set = 0;
    for (int i = 0; i < count; i++)
        set += cells[i].value != 0;
    bool claims = set == count && !(subject->tiers[tier].flags & EVB_TIER_EXPIRED);
    const char *verdict = claims ? "claims the key" : set < count ? "rules it out" : "has expired";
    report_flag(item, "claims", claims, NULL);
    report_say(item, "\n  tier %zu %s: %d of %d cells set", tier, verdict, set, count);
    struct report list = report_list(item, "cells");
    for (int i = 0; i < count; i++) {
        struct report cell = report_item(list);
        report_number(cell, "position", cells[i].position, i % CELLS_PER_ROW ? " {}" : "\n    {}");
        report_number(cell, "value", cells[i].value, "={}");
    }
}

/* The digest is a string, as many readers of JSON round a number of 64 bits. */
static void report_entry(struct report item, evb_filter *filter, const char *key)
{
    evb_key_info entry = EVB_INIT(evb_key_info);
    cli_check(evb_locate_key(filter, key, strlen(key), &entry));
    char digest[17];
    snprintf(digest, sizeof digest, "%016" PRIx64, entry.digest);
    report_string(item, "digest", digest, "digest\t{}");
    report_number(item, "part", entry.part, NULL);
    report_number(item, "line", NAN, NULL);
    report_number(item, "spilled", NAN, NULL);
    report_expiry(item, "expires", entry.expires,
                  entry.present ? "expires\t{time}" : "expired\t{time}");
}

static void report_lookup(struct report item, const struct subject *subject, const char *key)
{
    bool exact = subject->info.parts, is_url = subject->info.key_rule == EVB_KEYS_URL;
    int count = cli_check(evb_count(subject->filter, key, strlen(key)));
    report_string(item, "key", key, "\n\nkey {}: ");
    report_flag(item, "present", count > 0, exact ? "present" : "probably present");
    report_number(item, "count", count,
                  !count                            ? (exact ? "absent" : "certainly absent")
                  : subject->tiers[0].cell_bits > 1 ? ", count {}"
                                                    : NULL);
    char buffer[EVB_NORMAL_URL_MAX];
    evb_key hashed = {key, strlen(key)};
    hashed = is_url ? evb_normalize_url(hashed, buffer) : hashed;
    char *normal_form = cli_allocated(strndup(hashed.data, hashed.size));
    report_string(item, "normal_form", normal_form, is_url ? "hashed as\t{}" : NULL);
    free(normal_form);
    if (exact)
        report_entry(item, subject->filter, key);
    struct report tiers = report_list(item, "tiers");
    for (size_t i = 0; i < subject->info.tiers; i++)
        report_cells(report_item(tiers), subject, i, key);
}

void inspect(const char *location, struct inspection wanted, FILE *text)
{
    struct subject subject = read_filter(location, &wanted);
    bool png_is_output = wanted.png && strcmp(wanted.png, "-") == 0;
    struct report report = report_new(png_is_output ? NULL : text);
    report_string(report, "filter", location, "{}");
    report_header(report, &subject.info);
    report_tiers(report_list(report, "tiers"), &subject);
    report_runs(report_list(report, "runs"), &subject);
    report_parts(report_list(report, "parts"), &subject);
    size_t places = report_verdict(report, &subject, wanted.verify || subject.damaged);
    struct report lookups = report_list(report, "lookups");
    for (size_t i = 0; !places && i < wanted.key_count; i++)
        report_lookup(report_item(lookups), &subject, wanted.keys[i]);
    if (png_is_output)
        json_object_put(report.json);
    else
        report_end(report);
    cli_flush();

    /* Not all damage touches a key. bloom-stats reads every byte that does. */
    if (places)
        cli_fail("%s: damaged in %zu place%s, from byte %" PRIu64
                 "; restore a copy if bloom-stats refuses the filter",
                 location, places, places > 1 ? "s" : "", subject.first_damage);
    if (wanted.png && subject.info.parts)
        picture_write_parts(subject.parts, subject.info.parts, wanted.png);
    else if (wanted.png)
        picture_write_tiers(subject.filter, subject.tiers, subject.info.tiers, wanted.png);
    free(subject.tiers);
    free(subject.parts);
    evb_close(subject.filter);
}
