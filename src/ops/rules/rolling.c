/* xarray's rolling reductions. It fills the NaNs, pads, and folds windows; and then masks that by
 * the like sum of what is not NaN. Each of those has become a running fold, and here they are one.
 */
#include <math.h>

#include "ops/rules/match.h"
#include "ops/rules/rules.h"
#include "ops/window/window.h"

/* Windows of `x`, one for each of its cells. */
typedef struct rolled {
    tdb_expr *x;
    int axis;
    int64_t length, before;
    double least;
} rolled;

/* Below casts that lose nothing of values that are, or were, of `dtype`. */
static tdb_expr *uncast(tdb_expr *x, tdb_dtype dtype)
{
    while (x->kind == TDB_NODE_CAST && (x->dtype == dtype || x->dtype == TDB_FLOAT64))
        x = x->operands[0];
    return x;
}

/* Below those, and below views that only cut off the start of an axis, or axes of length 1 at the
 * end. Adds to `cut`. */
static tdb_expr *uncut(tdb_expr *x, tdb_dtype dtype, int rank, int64_t *cut)
{
    for (; (x = uncast(x, dtype))->kind == TDB_NODE_VIEW; x = x->operands[0]) {
        if (x->operands[0]->rank < rank)
            return NULL;
        for (int axis = 0; axis < rank; axis++) {
            if (x->map[axis].axis != axis || x->map[axis].step != 1)
                return NULL;
            cut[axis] += x->map[axis].start;
        }
    }
    return x;
}

/* The run of `node`, if that folds the whole windows of something padded with `margin`. */
static const tdb_running *find_padded(tdb_expr *node, tdb_dtype dtype, double margin, rolled *r)
{
    int64_t cut[TDB_MAX_RANK] = {0};
    const tdb_expr *folded = uncut(node, dtype, node->rank, cut);
    const tdb_rolling_spec *spec = folded ? tdb_rolling_spec_of(folded) : NULL;
    if (!spec || folded->rank != node->rank || spec->before != spec->run.length - 1 ||
        cut[spec->axis] != spec->before || spec->run.averages || spec->run.least > 1)
        return NULL;
    const tdb_expr *padded = uncast(folded->operands[0], dtype);
    if (padded->kind != TDB_NODE_CONCAT || padded->axis != spec->axis || padded->count < 2)
        return NULL;
    *r = (rolled){padded->operands[1], spec->axis, spec->run.length,
                  padded->operands[0]->shape[spec->axis]};
    for (int i = 0; i < padded->count; i++)
        if (i != 1 && !tdb_is_number(padded->operands[i], margin))
            return NULL;
    const bool fits = !r->x->fill && tdb_shape_equal(node->rank, node->shape, r->x->shape) &&
                      padded->shape[r->axis] == node->shape[r->axis] + r->length - 1 &&
                      (r->before == r->length - 1 || r->before == r->length / 2);
    return fits ? &spec->run : NULL;
}

/* Whether `node` is how many cells of each window are not NaN. */
static bool find_counts(tdb_expr *node, rolled *r)
{
    const tdb_running *run = find_padded(node, TDB_INT64, 0, r);
    return run && run->fold == TDB_RUN_SUM && (r->x = tdb_tested_for_nan(r->x, true)) &&
           (r->x->dtype == TDB_FLOAT32 || r->x->dtype == TDB_FLOAT64);
}

/* The values of where(counts >= least, values, nan), or NULL. */
static tdb_expr *find_masked(const tdb_expr *node, rolled *r)
{
    if (node->kind != TDB_NODE_WHERE || !tdb_is_op(node->operands[0], TDB_OP_greater_equal) ||
        !tdb_is_number(node->operands[2], NAN))
        return NULL;
    tdb_expr *const *compared = node->operands[0]->operands;
    const tdb_expr *least = tdb_view_base(compared[1]);
    if (least->kind != TDB_NODE_CONSTANT || compared[0]->rank != node->rank ||
        node->operands[1]->rank != node->rank || !find_counts(compared[0], r))
        return NULL;
    r->least = tdb_scalar_cast(TDB_FLOAT64, least->dtype, &least->value).f64;
    return r->least >= 1 && r->least <= (double)r->length ? node->operands[1] : NULL;
}

static bool same_windows(const rolled *a, const rolled *b)
{
    return a->x == b->x && a->axis == b->axis && a->length == b->length && a->before == b->before;
}

static tdb_expr *roll(const rolled *r, const char *op)
{
    tdb_windows windows = {.centered = (tdb_axes)(r->before != r->length - 1) << r->axis,
                           .least = r->least};
    for (int axis = 0; axis < r->x->rank; axis++)
        windows.length[axis] = axis == r->axis ? r->length : 1;
    return tdb_reduce_windows(r->x, &windows, op, &(tdb_reduction){0});
}

tdb_expr *tdb_fold_of_present(tdb_expr *node)
{
    static const struct {
        const char *op;
        double identity;
        tdb_running_fold fold;
        bool negates;
    } folds[] = {{"nansum", 0, TDB_RUN_SUM},
                 {"nanmax", -INFINITY, TDB_RUN_MAX},
                 {"nanmin", INFINITY, TDB_RUN_MAX, true}};
    rolled counted, own;
    tdb_expr *values = find_masked(node, &counted);
    for (size_t i = 0; values && node->dtype == counted.x->dtype && i < TDB_COUNT_OF(folds); i++) {
        const tdb_running *run = find_padded(values, node->dtype, folds[i].identity, &own);
        if (!run || run->fold != folds[i].fold || run->negates != folds[i].negates)
            continue;
        own.x = tdb_filled_with(own.x, folds[i].identity);
        return same_windows(&own, &counted) ? roll(&counted, folds[i].op) : NULL;
    }
    return NULL;
}

tdb_expr *tdb_mean_of_present(tdb_expr *node)
{
    if (node->op != TDB_OP_divide)
        return NULL;
    rolled masked, counted;
    const tdb_expr *sums = uncast(node->operands[0], node->dtype);
    const tdb_rolling_spec *spec = tdb_rolling_spec_of(sums);
    tdb_expr *counts = spec ? find_masked(uncast(node->operands[1], node->dtype), &masked) : NULL;
    if (!counts || !find_counts(counts, &counted) || !same_windows(&masked, &counted))
        return NULL;
    const tdb_running *run = &spec->run;
    const rolled summed = {sums->operands[0], spec->axis, run->length, spec->before};
    const bool skips_nan = (run->fold == TDB_RUN_COUNTED_SUM && run->skips_nan) ||
                           (run->fold == TDB_RUN_SUM && run->least == (double)run->length);
    return skips_nan && !run->averages && run->least == masked.least &&
                   same_windows(&summed, &masked) && masked.x->dtype == node->dtype
               ? roll(&masked, "nanmean")
               : NULL;
}
