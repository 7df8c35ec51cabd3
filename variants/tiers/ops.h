/* The operations that the Bloom variants share. variant.h says what each does. */
#pragma once

#include "variants/tiers/stack.h"

EVB_OP(create, evb_tiers_create); /* growth.c */
EVB_OP(expire, evb_tiers_expire);
EVB_OP(admits, evb_tiers_admit); /* replay.c */
EVB_OP(read_table, evb_tiers_read_table);
EVB_OP(replay, evb_tiers_replay);
EVB_OP(append, evb_tiers_append);
EVB_OP(load, evb_tiers_load); /* chunks.c */
EVB_OP(detach, evb_tiers_detach);
EVB_OP(write, evb_tiers_write);       /* survey.c */
EVB_OP(upkeep, evb_tiers_upkeep);     /* upkeep.c */
EVB_OP(verify, evb_tiers_verify);     /* table.c */
EVB_OP(inherit, evb_tiers_inherit);   /* config.c */
EVB_OP(describe, evb_tiers_describe); /* describe.c */
EVB_OP(measure, evb_tiers_measure);
EVB_OP(get_tier, evb_tiers_get_tier);
EVB_OP(key_cells, evb_tiers_key_cells);
EVB_OP(tier_cells, evb_tiers_tier_cells);
EVB_OP(add_absent, evb_tiers_add_absent); /* search.c */
EVB_OP(make_room, evb_tiers_make_room);
EVB_OP(headroom, evb_tiers_headroom);
EVB_OP(apply, evb_bits_apply); /* bits.c */
EVB_OP(apply_one, evb_bits_apply_one);
EVB_OP(apply, evb_counters_apply); /* counters.c */
EVB_OP(apply_one, evb_counters_apply_one);

/* For a variant's table: a stack of tiers of bits or of counters. */
#define EVB_TIERS_OF(cells)                                                                        \
    .size = sizeof(struct evb_stack), .apply = evb_##cells##_apply,                                \
    .apply_one = evb_##cells##_apply_one, .create = evb_tiers_create, .expire = evb_tiers_expire,  \
    .clear = evb_tiers_clear, .admits = evb_tiers_admit, .read_table = evb_tiers_read_table,       \
    .replay = evb_tiers_replay, .append = evb_tiers_append, .load = evb_tiers_load,                \
    .write = evb_tiers_write, .upkeep = evb_tiers_upkeep, .detach = evb_tiers_detach,              \
    .verify = evb_tiers_verify, .inherit = evb_tiers_inherit, .headroom = evb_tiers_headroom,      \
    .take_back = evb_no_take_back, .look_ahead = evb_no_look_ahead, .rewrite = evb_no_rewrite,     \
    .get_run = evb_no_run, .visit_parts = evb_no_parts, .key_place = evb_no_key_place,             \
    .describe = evb_tiers_describe, .measure = evb_tiers_measure, .get_tier = evb_tiers_get_tier,  \
    .key_cells = evb_tiers_key_cells, .tier_cells = evb_tiers_tier_cells,                          \
    .add_absent = evb_tiers_add_absent, .make_room = evb_tiers_make_room
