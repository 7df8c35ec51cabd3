#include "tools/common/spool.h"

#include "tools/common/cli.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* Digests kept in memory: 8 or 16 MiB, which is little beside a filter that has so many keys. A
 * whole number of reads, so that none is partly from the file. */
enum { HELD = 128 * EVB_STAGE_MAX };

struct spool spool_new(uint32_t digest_bits)
{
    size_t words = digest_bits / 64;
    return (struct spool){.words = words,
                          .first = cli_allocated(malloc(HELD * words * sizeof(uint64_t)))};
}

static FILE *open_nameless(void)
{
    char path[PATH_MAX];
    cli_temporary_name(path);
    int fd = mkstemp(path);
    FILE *file = fd >= 0 && unlink(path) == 0 ? fdopen(fd, "w+") : NULL;
    if (!file)
        cli_fail_temporary();
    return file;
}

void spool_add(struct spool *spool, const evb_digest *digests, size_t count)
{
    uint64_t packed[2 * EVB_STAGE_MAX], *end = packed;
    for (size_t i = 0; i < count; i++, spool->count++) {
        uint64_t *words = spool->count < HELD ? spool->first + spool->count * spool->words : end;
        end += spool->count < HELD ? 0 : spool->words;
        words[spool->words - 1] = digests[i].high;
        words[0] = digests[i].low;
    }
    if (end == packed)
        return;
    if (!spool->rest)
        spool->rest = open_nameless();
    /* Flushed, so that a full disk shows before the filter is locked. */
    if (fwrite(packed, (end - packed) * sizeof *packed, 1, spool->rest) != 1 ||
        fflush(spool->rest) != 0)
        cli_fail_temporary();
}

size_t spool_read(struct spool *spool, uint64_t from, evb_digest digests[EVB_STAGE_MAX])
{
    size_t count = MIN(spool->count - from, EVB_STAGE_MAX);
    uint64_t packed[2 * EVB_STAGE_MAX];
    const uint64_t *words = from < HELD ? spool->first + from * spool->words : packed;
    if (count && from >= HELD &&
        ((from == HELD && fseek(spool->rest, 0, SEEK_SET) != 0) ||
         fread(packed, spool->words * sizeof *packed, count, spool->rest) != count))
        cli_fail_temporary();
    for (size_t i = 0; i < count; i++, words += spool->words)
        digests[i] = (evb_digest){words[0], spool->words > 1 ? words[1] : 0};
    return count;
}

void spool_free(struct spool *spool)
{
    free(spool->first);
    if (spool->rest)
        fclose(spool->rest);
}
