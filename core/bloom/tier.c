#include "core/bloom/tier.h"

#include <string.h>

bool evb_shape_valid(const struct evb_shape *shape)
{
    static const uint8_t zero[sizeof shape->zero];
    if ((shape->cell_bits != 1 && shape->cell_bits != 4) || shape->cells == 0 ||
        shape->cells > EVB_CELLS_MAX || shape->probes == 0 ||
        memcmp(shape->zero, zero, sizeof zero) != 0)
        return false;
    if (shape->layout == EVB_TEXTBOOK)
        return shape->probes <= EVB_KEY_CELLS_MAX;
    return shape->layout == EVB_LINES && shape->probes <= EVB_LINE_PROBES_MAX &&
           shape->cells * shape->cell_bits == evb_shape_bytes(shape) * 8;
}

uint64_t evb_tier_line(const struct evb_tier *tier, evb_digest digest, unsigned probe)
{
    if (tier->shape.layout == EVB_LINES)
        return evb_probe_line(digest, probe, tier->lines);
    uint64_t position = evb_textbook_position(digest, probe, tier->shape.cells);
    return position * tier->shape.cell_bits / (EVB_LINE_BYTES * 8);
}

unsigned evb_tier_key_cells(const struct evb_tier *tier, evb_digest digest, evb_cell *cells)
{
    unsigned count = 0, bits = tier->shape.cell_bits, per_word = 64 / bits;
    for (unsigned probe = 0; probe < tier->shape.probes; probe++) {
        if (tier->shape.layout == EVB_TEXTBOOK) {
            cells[count++].position = evb_textbook_position(digest, probe, tier->shape.cells);
            continue;
        }
        uint64_t word = evb_probe_line(digest, probe, tier->lines) * EVB_LINE_WORDS;
        uint64_t choices = evb_probe_choices(digest, probe);
        for (unsigned i = 0; i < EVB_LINE_WORDS; i++, choices >>= 8)
            cells[count++].position = (word + i) * per_word + choices % per_word;
    }
    for (unsigned i = 0; i < count; i++) {
        uint64_t bit = cells[i].position * bits;
        cells[i].value = tier->words[bit / 64] >> bit % 64 & ((1U << bits) - 1);
    }
    return count;
}
