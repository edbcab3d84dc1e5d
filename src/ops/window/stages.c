/* From windows to rolling nodes, each of which runs along one axis. */
#include <math.h>

#include "ops/shape/shape.h"
#include "ops/window/window.h"

#define MOST_CELLS (INT64_C(1) << 53) /* that a double counts */

static const tdb_operator rolling = {"rolling", tdb_plan_rolling, tdb_plan_rolling_entries,
                                     .keeps_places = true};

static tdb_row_form form_of(const tdb_expr *x)
{
    return x->dtype == TDB_FLOAT32 ? TDB_ROW_FLOATS : TDB_ROW_DOUBLES;
}

/* A window need reach no further than from one end of the axis to the other. Returns how many cells
 * that cuts off its start. */
static int64_t aim(tdb_rolling_spec *spec, const tdb_expr *x, const tdb_windows *windows, int axis)
{
    const int64_t before = tdb_cells_before(windows, axis), most = tdb_max(x->shape[axis] - 1, 0);
    spec->axis = axis;
    spec->before = tdb_min(before, most);
    spec->run.length = spec->before + 1 + tdb_min(windows->length[axis] - 1 - before, most);
    return before - spec->before;
}

static tdb_expr *node_of(tdb_expr *x, const tdb_rolling_spec *spec, tdb_expr *fill)
{
    TDB_PASS(x);
    if (spec->run.length > MOST_CELLS)
        return TDB_REFUSE(x->txn, TDB_ELIMIT, "a window can span at most 2^53 cells of an axis");
    int64_t shape[TDB_MAX_RANK];
    memcpy(shape, x->shape, (size_t)x->rank * sizeof *shape);
    if (spec->run.to == TDB_ROW_STATES)
        shape[0] = tdb_running_planes(spec->run.fold);
    else if (spec->run.from == TDB_ROW_STATES)
        shape[0] = 1;
    const tdb_expr model = {.dtype = x->dtype,
                            .rank = x->rank,
                            .shape = shape,
                            .fill = fill,
                            .count = 1,
                            .operands = &x};
    return tdb_operator_node(&rolling, model, spec, sizeof *spec);
}

/* ---- One axis ---- */

/* What a window gives that has so many cells, all with one value. */
static double result_of_same(const tdb_running *run, double value, int64_t cells)
{
    const double count = run->skips_nan && isnan(value) ? 0 : (double)cells;
    if (count < run->least)
        return NAN;
    switch (run->fold) {
    case TDB_RUN_SUM:
    case TDB_RUN_COUNTED_SUM: return run->averages ? value : count ? value * count : 0;
    case TDB_RUN_PRODUCT: return pow(value, count);
    case TDB_RUN_ARGMAX: return (double)(run->length - cells);
    case TDB_RUN_MOMENTS: return isfinite(value) && count > run->ddof ? 0 : NAN;
    default: return value;
    }
}

/* Windows without an entry give the fill value, unless they are cut short by an edge and that
 * changes their result. Then the edges of every lane are computed densely. */
static tdb_expr *run_sparsely(tdb_expr *x, const tdb_rolling_spec *spec)
{
    const tdb_running *run = &spec->run;
    const int axis = spec->axis;
    const int64_t before = spec->before, after = run->length - 1 - before, rows = x->shape[axis];
    const double value = tdb_scalar_cast(TDB_FLOAT64, x->dtype, &x->fill->value).f64;
    const double inside = result_of_same(run, value, run->length);
    const double at_edge = result_of_same(run, value, tdb_min(before, after) + 1);
    const bool alternates = run->fold == TDB_RUN_PRODUCT && value < 0;
    tdb_expr *sparse = node_of(x, spec, tdb_number(x->txn, x->dtype, inside));
    if (!alternates && (inside == at_edge || (isnan(inside) && isnan(at_edge))))
        return sparse;
    tdb_expr *dense = node_of(x, spec, NULL);
    if (before + after >= rows / 2)
        return dense;
    return tdb_concatenate(3,
                           (tdb_expr *[]){tdb_narrow(dense, axis, 0, before),
                                          tdb_narrow(sparse, axis, before, rows - before - after),
                                          tdb_narrow(dense, axis, rows - after, after)},
                           axis);
}

static tdb_expr *moved_by(tdb_expr *indices, const tdb_rolling_spec *spec, double offset)
{
    TDB_PASS(indices);
    return spec->run.fold == TDB_RUN_ARGMAX && offset != 0
               ? TDB_DO(add, indices, tdb_float(indices->txn, offset))
               : indices;
}

static tdb_expr *run_along(tdb_expr *x, const tdb_windows *windows, int axis, tdb_rolling_spec spec)
{
    TDB_PASS(x);
    const int64_t cut = aim(&spec, x, windows, axis);
    spec.run.from = spec.run.to = form_of(x);
    spec.run.index_step = 1;
    const bool follows = x->fill && x->fill->kind == TDB_NODE_CONSTANT && tdb_expr_cells(x);
    return moved_by(follows ? run_sparsely(x, &spec) : node_of(x, &spec, NULL), &spec, (double)cut);
}

/* ---- Several axes ---- */

/* Whether the results along one axis can be the cells for the next. The NaN of a short window then
 * spoils those that hold it. That of an empty one can be skipped only where no other can arise. */
static bool is_separable(const tdb_running *run, double cells)
{
    if (run->fold >= TDB_RUN_ARGMAX)
        return false;
    if (!run->skips_nan)
        return run->least <= 1 || run->least == cells;
    return run->fold == TDB_RUN_COUNTED_MAX ? run->least <= 1 : run->least == 0 && !run->averages;
}

static tdb_expr *run_in_turn(tdb_expr *x, const tdb_windows *windows, tdb_axes axes,
                             tdb_rolling_spec spec)
{
    const bool needs_all = spec.run.least > 1;
    const bool selects = spec.run.fold == TDB_RUN_MAX || spec.run.fold == TDB_RUN_COUNTED_MAX;
    x = selects ? x : tdb_cast(x, TDB_FLOAT64);
    for (; axes; axes &= axes - 1) {
        const int axis = __builtin_ctz(axes);
        spec.run.least = needs_all ? (double)windows->length[axis] : spec.run.least;
        x = run_along(x, windows, axis, spec);
        spec.run.skips_nan &= selects;
    }
    return x;
}

/* Sums that must count their cells are two separable ones, which keeps a sparse operand so. */
static tdb_expr *sum_and_count(tdb_expr *x, const tdb_windows *windows, tdb_axes axes,
                               const tdb_running *run)
{
    const tdb_rolling_spec plain = {{.fold = TDB_RUN_SUM}};
    tdb_txn *txn = x->txn;
    tdb_expr *skipped =
        TDB_DO(logical_and, TDB_DO1(isnan, x), tdb_number(txn, TDB_BOOL, run->skips_nan));
    tdb_expr *sums = run_in_turn(tdb_where(skipped, tdb_int(txn, 0), x), windows, axes, plain);
    tdb_expr *counts = run_in_turn(TDB_DO1(logical_not, skipped), windows, axes, plain);
    const double least = fmax(run->least, run->averages); /* an unstored 0 over 0 would be 0 */
    return tdb_where(TDB_DO(less, counts, tdb_float(txn, least)), tdb_float(txn, NAN),
                     run->averages ? TDB_DO(divide, sums, counts) : sums);
}

/* States go from one axis to the next. The last axis is first, so that an index counts in row-major
 * order and a tie goes to the lowest. */
static tdb_expr *run_on_states(tdb_expr *x, const tdb_windows *windows, tdb_axes axes,
                               tdb_rolling_spec spec)
{
    tdb_expr *states = tdb_expand_dims(tdb_cast(x, TDB_FLOAT64), 1, (int[]){0});
    double offset = 0;
    if (spec.run.fold == TDB_RUN_SUM || spec.run.fold == TDB_RUN_MAX)
        spec.run.fold = spec.run.fold == TDB_RUN_SUM ? TDB_RUN_COUNTED_SUM : TDB_RUN_COUNTED_MAX;
    spec.run.from = TDB_ROW_DOUBLES;
    spec.run.index_step = 1;
    for (int axis = x->rank; axis--;) {
        if (!tdb_has_axis(axes, axis))
            continue;
        offset += (double)aim(&spec, x, windows, axis) * spec.run.index_step;
        spec.axis++;
        spec.run.to = axis == __builtin_ctz(axes) ? TDB_ROW_DOUBLES : TDB_ROW_STATES;
        states = node_of(states, &spec, NULL);
        spec.run.from = TDB_ROW_STATES;
        spec.run.index_step *= (double)windows->length[axis];
    }
    return moved_by(tdb_drop_axes(states, 1), &spec, offset);
}

tdb_expr *tdb_run_windows(tdb_expr *x, const tdb_windows *windows, tdb_rolling_spec spec)
{
    TDB_PASS(x);
    const tdb_axes axes = tdb_rolled_axes(windows, x->rank);
    if (__builtin_popcount(axes) < 2)
        return run_along(x, windows, axes ? __builtin_ctz(axes) : 0, spec);
    if (is_separable(&spec.run, tdb_window_cells(windows, x->rank)))
        return run_in_turn(x, windows, axes, spec);
    if (x->fill && (spec.run.fold == TDB_RUN_SUM || spec.run.fold == TDB_RUN_COUNTED_SUM))
        return sum_and_count(x, windows, axes, &spec.run);
    return run_on_states(x, windows, axes, spec);
}

tdb_expr *tdb_last_in_window(tdb_expr *x, int axis, int64_t length)
{
    tdb_windows windows = {0};
    windows.length[axis] = length;
    return tdb_labelled_like(
        run_along(x, &windows, axis, (tdb_rolling_spec){{.fold = TDB_RUN_LAST}}), x, 0);
}
