#include "tools/report/picture.h"

#include "tools/common/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    TEXT_COLUMNS = 64,
    LEAST_WIDTH = 512, /* in pixels; a narrower picture is enlarged */
    MOST_COLUMNS = 1024,
    MOST_ROWS = 1024, /* shared among the tiers, */
    LEAST_BAND = 8,   /* though each may have this many */
    GAP = 6,
    PART_HEIGHT = 2 /* which makes the picture of 256 parts square */
};

/* The palette begins with the values of a counter, and ends with the shades of a stretch of
 * digests that has keys, from nearly empty to full. */
enum { SHADES = 8 };
enum { SET_BIT = EVB_COUNT_MAX + 1, EXPIRED, BACKGROUND, PALEST, COLOURS = PALEST + SHADES };

static const uint8_t palette[COLOURS][3] = {
    {250, 248, 240},
    {70, 130, 180},
    {40, 95, 160},
    {25, 60, 130},
    {50, 40, 120},
    {75, 30, 115},
    {95, 30, 110},
    {115, 30, 105},
    {130, 35, 100},
    {145, 40, 90},
    {160, 45, 80},
    {175, 50, 70},
    {190, 55, 60},
    {205, 60, 50},
    {220, 65, 40},
    [EVB_COUNT_MAX] = {255, 0, 0},
    [SET_BIT] = {20, 50, 90},
    [EXPIRED] = {170, 170, 170},
    [BACKGROUND] = {225, 160, 60},
    [PALEST] = {225, 232, 238},
    {200, 216, 232},
    {172, 198, 224},
    {140, 176, 212},
    {105, 152, 198},
    {70, 125, 180},
    {42, 90, 145},
    {20, 50, 90},
};

static unsigned cell_value(const evb_tier_info *tier, const uint8_t *cells, uint64_t position)
{
    uint64_t bit = position * tier->cell_bits;
    return cells[bit / 8] >> (bit % 8) & ((1u << tier->cell_bits) - 1);
}

void picture_print(evb_filter *filter, size_t index, const evb_tier_info *tier)
{
    const char *symbols = tier->cell_bits == 1 ? ".#" : ".123456789abcdef";
    const uint8_t *cells;
    cli_check(evb_tier_cells(filter, index, &cells));
    for (uint64_t i = 0; i < tier->cells; i++) {
        if (i % TEXT_COLUMNS == 0)
            printf("\n  %9" PRIu64 " ", i);
        putchar(symbols[cell_value(tier, cells, i)]);
    }
}

/* A tier is a band of dots, each `zoom` pixels square and showing one cell. */
struct grid {
    uint64_t columns, most_rows, zoom;
};

static struct grid choose_grid(const evb_tier_info *tiers, size_t count)
{
    uint64_t cells = 0;
    for (size_t i = 0; i < count; i++)
        cells += tiers[i].cells;
    struct grid grid = {.columns = 8, .most_rows = LEAST_BAND, .zoom = 1};
    while (grid.columns < MOST_COLUMNS && grid.columns * grid.columns < cells)
        grid.columns *= 2;
    if (grid.columns < LEAST_WIDTH)
        grid.zoom = LEAST_WIDTH / grid.columns;
    if (cells <= (uint64_t)MOST_COLUMNS * MOST_ROWS)
        grid.most_rows = MOST_ROWS;
    else if (count < MOST_ROWS / LEAST_BAND)
        grid.most_rows = MOST_ROWS / count;
    return grid;
}

static uint64_t dots_of(const struct grid *grid, const evb_tier_info *tier)
{
    return MIN(tier->cells, grid->columns * grid->most_rows);
}

static uint64_t band_height(const struct grid *grid, const evb_tier_info *tier)
{
    return (dots_of(grid, tier) + grid->columns - 1) / grid->columns * grid->zoom;
}

static uint8_t colour_of(const evb_tier_info *tier, unsigned value)
{
    if (value && tier->flags & EVB_TIER_EXPIRED)
        return EXPIRED;
    return value && tier->cell_bits == 1 ? SET_BIT : (uint8_t)value;
}

/* A large tier is sampled at even steps. Averaging its cells would give a flat grey, whereas
 * samples are set as often as the cells are, so a fill has the same texture at any size. */
static void draw_band(uint8_t *pixels, const struct grid *grid, const evb_tier_info *tier,
                      const uint8_t *cells)
{
    uint64_t dots = dots_of(grid, tier), zoom = grid->zoom, width = grid->columns * zoom;
    for (uint64_t dot = 0; dot < dots; dot++) {
        uint64_t position = (uint64_t)((unsigned __int128)dot * tier->cells / dots);
        uint8_t colour = colour_of(tier, cell_value(tier, cells, position));
        uint8_t *corner = pixels + (dot / grid->columns * width + dot % grid->columns) * zoom;
        for (uint64_t row = 0; row < zoom; row++)
            memset(corner + row * width, colour, zoom);
    }
}

/* With the arguments in the wrong order, `path` is a filter. */
static void refuse_other_files(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
        return;
    png_byte signature[8];
    FILE *file = fopen(path, "rb");
    if (!file)
        cli_fail("%s: %s", path, strerror(errno));
    bool is_png = fread(signature, sizeof signature, 1, file) == 1 &&
                  png_sig_cmp(signature, 0, sizeof signature) == 0;
    fclose(file);
    if (!is_png)
        cli_fail("%s: exists and is not a PNG; give --png another name", path);
}

static uint8_t *new_canvas(uint64_t width, uint64_t height)
{
    return memset(cli_allocated(malloc(width * height)), BACKGROUND, width * height);
}

static void save(const uint8_t *pixels, uint64_t width, uint64_t height, const char *path)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)width,
                       .height = (png_uint_32)height,
                       .format = PNG_FORMAT_RGB_COLORMAP,
                       .colormap_entries = COLOURS};
    bool to_file = strcmp(path, "-") != 0;
    if (to_file)
        refuse_other_files(path);
    FILE *file = to_file ? fopen(path, "wb") : stdout;
    if (!file)
        cli_fail("%s: %s", path, strerror(errno));
    if (!png_image_write_to_stdio(&image, file, 0, pixels, 0, palette))
        cli_fail("%s: %s", path, ferror(file) ? strerror(errno) : image.message);
    if (to_file && fclose(file) != 0)
        cli_fail("%s: %s", path, strerror(errno));
}

void picture_write_tiers(evb_filter *filter, const evb_tier_info *tiers, size_t count,
                         const char *path)
{
    struct grid grid = choose_grid(tiers, count);
    uint64_t width = grid.columns * grid.zoom, height = GAP;
    for (size_t i = 0; i < count; i++)
        height += band_height(&grid, &tiers[i]) + GAP;
    uint8_t *pixels = new_canvas(width, height);

    uint64_t top = GAP;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *cells;
        cli_check(evb_tier_cells(filter, i, &cells));
        draw_band(pixels + top * width, &grid, &tiers[i], cells);
        top += band_height(&grid, &tiers[i]) + GAP;
    }
    save(pixels, width, height, path);
    free(pixels);
}

/* The part's range of digests from left to right, darker where it has more keys. */
static void draw_part(uint8_t *row, const evb_part_info *part)
{
    for (size_t i = 0; i < EVB_PART_SAMPLES; i++) {
        unsigned sample = part->samples[i];
        row[i] = sample ? (uint8_t)(PALEST + (sample * SHADES - 1) / part->line_slots) : 0;
    }
}

void picture_write_parts(const evb_part_info *parts, size_t count, const char *path)
{
    uint64_t width = GAP + EVB_PART_SAMPLES + GAP;
    uint64_t rows = count * PART_HEIGHT, height = GAP + rows + GAP;
    uint8_t *pixels = new_canvas(width, height);
    for (uint64_t row = 0; row < rows; row++)
        draw_part(pixels + (GAP + row) * width + GAP, &parts[row / PART_HEIGHT]);
    save(pixels, width, height, path);
    free(pixels);
}
