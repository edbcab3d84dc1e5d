#include "ops/order/selection.h"

#include <math.h>

static double interpolate(int how, double low, double high, double fraction)
{
    return how == TDB_Q_MEDIAN && fraction != 0 && low != high && isfinite(low + high)
               ? (low + high) / 2
               : tdb_interpolate(low, high, fraction);
}

static void put_quantile(const tdb_lanes *lanes, const tdb_level *l, int64_t low, int64_t high,
                         double fraction, tdb_lane_results *results)
{
    const tdb_quantile_spec *s = lanes->parameters;
    const tdb_dtype dtype = lanes->spec.dtype;
    if (s->gives_keys)
        tdb_put_integer(results, l->result, low);
    else
        tdb_put_double(results, l->result,
                       interpolate(s->method, tdb_number_of_key(dtype, low),
                                   tdb_number_of_key(dtype, high), fraction));
}

static void put_nans(const tdb_lanes *lanes, tdb_lane_results *results)
{
    for (int64_t i = 0; i < lanes->spec.results; i++)
        if (((const tdb_quantile_spec *)lanes->parameters)->gives_keys)
            tdb_put_integer(results, i, lanes->kernels->last);
        else
            tdb_put_double(results, i, NAN);
}

/* The cells that quantiles are taken of; with none, they are NaN. */
static int64_t cells_that_count(const tdb_quantile_spec *s, int64_t length, int64_t missing)
{
    return missing && !s->skips_nan ? 0 : length - missing;
}

static void select_whole(const tdb_lanes *lanes, char *keys, int64_t length, int64_t *places,
                         tdb_lane_results *results)
{
    const tdb_quantile_spec *s = lanes->parameters;
    const tdb_level *const end = s->levels + lanes->spec.results;
    const int64_t count =
        cells_that_count(s, length,
                         tdb_may_be_missing(lanes->spec.dtype)
                             ? lanes->kernels->count(keys, length, lanes->kernels->last)
                             : 0);
    if (count == 0) {
        put_nans(lanes, results);
        return;
    }
    int64_t wanted = 0;
    for (const tdb_level *l = s->levels; l < end; l++) {
        const tdb_bracket b = tdb_bracket_of(s->method, count, l->q);
        for (int64_t place = b.place; place <= b.place + (b.fraction > 0); place++)
            if (wanted == 0 || place > places[wanted - 1])
                places[wanted++] = place;
    }
    lanes->kernels->select(keys, length, places, wanted);
    for (const tdb_level *l = s->levels; l < end; l++) {
        const tdb_bracket b = tdb_bracket_of(s->method, count, l->q);
        put_quantile(lanes, l, tdb_key_at(keys, lanes->size, b.place),
                     tdb_key_at(keys, lanes->size, b.place + (b.fraction > 0)), b.fraction,
                     results);
    }
}

/* The key at a place in the lane, from the part's first to the first of the next. */
static int64_t key_at_place(const tdb_lane_part *part, int64_t place)
{
    const int64_t past_below = place - part->lane.below;
    if (past_below >= 0 && past_below < part->unstored)
        return part->fill;
    const int64_t index = place - (past_below < 0 ? 0 : part->unstored) - part->before.all;
    return index < part->count ? part->keys[index] : part->next;
}

/* A part answers for the places up to the first key of the next. */
static void select_in_part(const tdb_lanes *lanes, const tdb_lane_part *part,
                           tdb_lane_results *results)
{
    const tdb_quantile_spec *s = lanes->parameters;
    const bool fill_is_missing = tdb_is_missing_key(lanes, part->fill);
    const int64_t length = part->lane.all + part->unstored, done = part->before.all + part->count,
                  missing = part->lane.missing + (fill_is_missing ? part->unstored : 0),
                  count = cells_that_count(s, length, missing);
    const int64_t start = part->before.all ? tdb_place_in_lane(part, 0) : 0,
                  end = done + (done >= part->lane.below ? part->unstored : 0);
    if (count == 0 && part->before.all == 0)
        put_nans(lanes, results);
    for (const tdb_level *l = s->levels; count && l < s->levels + lanes->spec.results; l++) {
        const tdb_bracket b = tdb_bracket_of(s->method, count, l->q);
        if (b.place >= start && b.place < end)
            put_quantile(lanes, l, key_at_place(part, b.place),
                         key_at_place(part, b.place + (b.fraction > 0)), b.fraction, results);
    }
}

const tdb_lane_class tdb_selecting = {select_in_part, select_whole, .selects = true};
