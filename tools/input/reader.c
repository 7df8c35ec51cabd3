#include "tools/input/reader.h"

int reader_next(struct reader *reader)
{
    struct block *block = &reader->block;
    while (!block->lines.last && !block->error.size) {
        while (!cutter_read(&reader->cutter, &block->lines))
            continue;
        if (reader->parser.unfinished)
            lines_rejoin(&block->lines, &reader->unused);
        parser_parse(&reader->parser, block);
        if (reader->parser.unfinished && !lines_split(&block->lines, block->used, &reader->unused))
            note_add(&block->error, "out of memory");
        if (block->count > 0)
            return 1;
    }
    return block->error.size ? -1 : 0;
}

void reader_free(struct reader *reader)
{
    cutter_close(&reader->cutter);
    lines_free(&reader->unused);
    block_free(&reader->block);
}
