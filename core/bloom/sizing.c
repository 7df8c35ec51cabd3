#include "core/bloom/sizing.h"

#include <math.h>

/* More lines per key save space and cost time. Take the fewest within this of the least space. */
constexpr double SPACE_TOLERANCE = 1.045;
/* And for bits, within this of a textbook filter, which the margins then bring to 1.12. */
constexpr double TEXTBOOK_TOLERANCE = 1.103;
/* Expressed in keys, the rate that n keys leave has a deviation of about sqrt(n). A tier's room
 * stops this many deviations short of its budget. */
constexpr int DEVIATIONS = 6;
/* A tier is full when its room is under this share of it, so that measuring stays cheap per key. */
constexpr double LEAST_STEP = 1.0 / 1024;
/* exp(-load) underflows a little past this. */
constexpr int LOAD_MAX = 700;

/* The chance that a line claims an absent key, when the number of probes that fell on it is
 * Poisson with mean `load`. The closed form of this sum cancels badly at low loads. */
static double line_rate(unsigned cell_bits, double load)
{
    if (load > LOAD_MAX)
        return 1;
    double rate = 0, chance = exp(-load), empty = 1, missed = 1 - cell_bits / 64.0;
    int last = (int)(load + 10 * sqrt(load)) + 20;
    for (int probes = 1; probes <= last; probes++) {
        chance *= load / probes;
        empty *= missed;
        double fill = 1 - empty, square = fill * fill, fourth = square * square;
        rate += chance * fourth * fourth;
    }
    return rate;
}

/* The inverse of line_rate(), rounded down. */
static double line_load(unsigned cell_bits, double rate)
{
    double low = 0, high = 1;
    while (high <= LOAD_MAX && line_rate(cell_bits, high) < rate) {
        low = high;
        high *= 2;
    }
    for (int i = 0; i < 28; i++) {
        double middle = (low + high) / 2;
        *(line_rate(cell_bits, middle) < rate ? &low : &high) = middle;
    }
    return low;
}

/* How many keys per cell bring a tier to a rate. */
static double density(enum evb_layout layout, unsigned cell_bits, unsigned probes, double rate)
{
    double per_probe = pow(rate, 1.0 / probes);
    if (layout == EVB_TEXTBOOK)
        return -log1p(-per_probe) / probes;
    return line_load(cell_bits, per_probe) / probes * cell_bits / (EVB_LINE_BYTES * 8);
}

static unsigned choose_probes(enum evb_layout layout, unsigned cell_bits, double rate)
{
    if (layout == EVB_TEXTBOOK)
        return (unsigned)fmin(fmax(round(-log2(rate)), 1), EVB_KEY_CELLS_MAX);
    double densities[EVB_LINE_PROBES_MAX + 1] = {0};
    unsigned best = 0;
    while (best < EVB_LINE_PROBES_MAX) {
        densities[best + 1] = density(layout, cell_bits, best + 1, rate);
        if (densities[best + 1] < densities[best])
            break;
        best++;
    }
    unsigned probes = 1;
    double textbook = cell_bits == 1 ? M_LN2 * M_LN2 / -log(rate) : 0;
    double least = fmax(densities[best] / SPACE_TOLERANCE, textbook / TEXTBOOK_TOLERANCE);
    while (probes < best && densities[probes] < least)
        probes++;
    return probes;
}

struct evb_shape evb_size(enum evb_layout layout, unsigned cell_bits, uint64_t capacity,
                          double rate)
{
    struct evb_shape shape = {.layout = layout, .cell_bits = cell_bits};
    shape.probes = choose_probes(layout, cell_bits, rate);
    /* The margin covers both what evb_room() holds back and an unlucky set of keys. */
    double keys = (double)capacity * (1 + 3 * LEAST_STEP) + 8 * sqrt((double)capacity) + 64;
    double cells = ceil(keys / density(layout, cell_bits, shape.probes, rate));
    shape.cells = (uint64_t)fmin(cells, (double)EVB_CELLS_MAX);
    if (layout == EVB_LINES)
        shape.cells = evb_shape_bytes(&shape) * 8 / cell_bits;
    return shape;
}

static unsigned cells_per_probe(const struct evb_shape *shape)
{
    return shape->layout == EVB_LINES ? EVB_LINE_WORDS : 1;
}

double evb_expected_fill(const struct evb_shape *shape, double keys)
{
    return -expm1(-keys * shape->probes * cells_per_probe(shape) / (double)shape->cells);
}

double evb_expected_rate(const struct evb_shape *shape, double keys)
{
    if (shape->layout == EVB_TEXTBOOK)
        return pow(evb_expected_fill(shape, keys), shape->probes);
    double load = keys * shape->probes / (double)evb_shape_lines(shape);
    return pow(line_rate(shape->cell_bits, load), shape->probes);
}

static double cells_tallied(const struct evb_shape *shape, const struct evb_tally *tally)
{
    uint64_t cells = tally->lines * (EVB_LINE_BYTES * 8 / shape->cell_bits);
    return (double)MIN(cells, shape->cells);
}

double evb_measured_fill(const struct evb_shape *shape, const struct evb_tally *tally)
{
    return fmin((double)tally->used / cells_tallied(shape, tally), 1);
}

double evb_measured_rate(const struct evb_shape *shape, const struct evb_tally *tally)
{
    if (shape->layout == EVB_TEXTBOOK)
        return pow(evb_measured_fill(shape, tally), shape->probes);
    double most = pow(64.0 / shape->cell_bits, EVB_LINE_WORDS) * (double)tally->lines;
    return pow((double)tally->products / most, shape->probes);
}

/* A tier with no empty cell left counts as if half of one were. */
double evb_measured_keys(const struct evb_shape *shape, const struct evb_tally *tally)
{
    double fill = fmin(evb_measured_fill(shape, tally), 1 - 0.5 / cells_tallied(shape, tally));
    double hit = fmin(cells_per_probe(shape) / (double)shape->cells, 0.5);
    return fill > 0 ? log1p(-fill) / log1p(-hit) / shape->probes : 0;
}

/* How many keys bring an empty tier to a rate. */
static double keys_at(const struct evb_shape *shape, double rate)
{
    return (double)shape->cells * density(shape->layout, shape->cell_bits, shape->probes, rate);
}

uint64_t evb_slack(const struct evb_shape *shape, double rate, double budget)
{
    if (rate >= budget)
        return 0;
    double left = fmax(keys_at(shape, budget) - (rate ? keys_at(shape, rate) : 0), 0);
    /* The model counts all keys, of which false positives are not new. */
    return (uint64_t)fmax((left - DEVIATIONS * sqrt(left)) * (1 - budget), 0);
}

uint64_t evb_room(const struct evb_shape *shape, double rate, double budget)
{
    uint64_t slack = evb_slack(shape, rate, budget);
    return slack && (double)slack >= keys_at(shape, budget) * LEAST_STEP ? slack : 0;
}

double evb_collision_rate(bool wide, double keys)
{
    return ldexp(keys, wide ? -128 : -64);
}
