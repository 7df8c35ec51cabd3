#include "tools/survey.h"

#include "tools/cli.h"

#include <stdlib.h>
#include <string.h>

enum { MEASURED_UNASKED = 16 << 20 };

static void note_damage(void *context, uint64_t offset, uint64_t size, const char *what)
{
    struct survey *survey = context;
    survey->damage = cli_allocated(
        reallocarray(survey->damage, survey->damage_count + 1, sizeof(struct damage)));
    survey->damage[survey->damage_count++] =
        (struct damage){offset, size, cli_allocated(strdup(what))};
}

static void open_filter(struct survey *survey)
{
    evb_options reading = EVB_INIT(evb_options);
    reading.flags = EVB_READ_ONLY;
    reading.progress = cli_progress_bytes;
    reading.context = "reading";
    int error = evb_open(survey->location, &reading, &survey->filter);
    if (error == EVB_EDAMAGED) {
        survey->verify = true;
        reading.flags |= EVB_SALVAGE;
        error = evb_open(survey->location, &reading, &survey->filter);
    }
    if (error < 0)
        cli_fail_library(error, error == EVB_EDAMAGED ? "restore a copy" : NULL);
}

static void measure_tiers(struct survey *survey)
{
    for (size_t i = 0; survey->measure && i < survey->info.tiers; i++) {
        int error = evb_measure_tier(survey->filter, i, &survey->tiers[i]);
        if (error == EVB_EDAMAGED) {
            survey->measure = false;
            survey->verify = true;
        } else {
            cli_check(error);
        }
    }
}

void survey_open(struct survey *survey)
{
    open_filter(survey);
    survey->info = (evb_info)EVB_INIT(evb_info);
    cli_check(evb_get_info(survey->filter, &survey->info));
    survey->tiers = cli_allocated(calloc(survey->info.tiers + 1, sizeof(evb_tier_info)));
    for (size_t i = 0; i < survey->info.tiers; i++) {
        survey->tiers[i].size = sizeof(evb_tier_info);
        cli_check(evb_get_tier(survey->filter, i, &survey->tiers[i]));
    }

    survey->measure |= survey->info.bytes <= MEASURED_UNASKED;
    measure_tiers(survey);
    if (survey->verify) {
        int error = evb_verify(survey->filter, note_damage, survey);
        if (error != EVB_EDAMAGED || survey->damage_count == 0)
            cli_check(error);
    }
    cli_progress_clear();
}

void survey_close(struct survey *survey)
{
    for (size_t i = 0; i < survey->damage_count; i++)
        free(survey->damage[i].what);
    free(survey->damage);
    free(survey->tiers);
    evb_close(survey->filter);
}

struct probe survey_probe(const struct survey *survey, size_t index, const char *key)
{
    struct probe probe = {0};
    probe.count = cli_check(evb_key_cells(survey->filter, index, key, strlen(key), probe.cells));
    for (int i = 0; i < probe.count; i++)
        probe.set += probe.cells[i].value != 0;
    probe.claims = probe.set == probe.count && !(survey->tiers[index].flags & EVB_TIER_EXPIRED);
    return probe;
}
