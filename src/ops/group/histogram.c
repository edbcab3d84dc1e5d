/* Counts and sums in bins. The bin of each cell is worked out as it is read, and never kept. */
#include <math.h>

#include "expr/times.h"
#include "ops/group/group.h"
#include "ops/order/order.h"

tdb_expr *tdb_sum_by_codes(tdb_expr *x, tdb_axes axes, tdb_expr *codes, int64_t groups)
{
    TDB_PASS(x);
    const tdb_grouping grouping = {
        1, 3, {{axes, .groups = groups, .has_strays = true, .codes = 1}}};
    return tdb_group_fold_node(tdb_cast(x, tdb_working_dtype(x->dtype)), &tdb_fold_sum, 0,
                               &grouping,
                               (tdb_expr *[]){x, tdb_todense(codes), tdb_tally(codes, groups)});
}

static tdb_expr *under(tdb_expr *x, tdb_expr *mask)
{
    return tdb_todense(tdb_select(x, 1, &(tdb_index){TDB_INDEX_ARRAY, .array = mask}));
}

static tdb_expr *add_up(const char *name, tdb_expr *codes, int64_t bins, tdb_expr *weights)
{
    TDB_PASS(codes);
    if (!weights)
        return tdb_tally(codes, bins);
    TDB_PASS(weights);
    if (weights->rank != codes->rank || !tdb_shape_equal(codes->rank, codes->shape, weights->shape))
        return TDB_REFUSE(codes->txn, TDB_ESHAPE,
                          "the weights of %s have shape %s, and its values %s", name,
                          tdb_shape_format(weights->rank, weights->shape).text,
                          tdb_shape_format(codes->rank, codes->shape).text);
    TDB_BUILD(codes->txn, tdb_check_names_meet(codes, weights));
    if (!codes->rank)
        return add_up(name, tdb_flatten(codes), bins, tdb_flatten(weights));
    /* Sparse weights look their codes up in a table of all cells, unless that would be large. */
    if (tdb_has_zero_fill(weights) && tdb_expr_bytes(codes) > (int64_t)codes->txn->job.memory) {
        tdb_expr *counts = TDB_DO(not_equal, weights, tdb_int(codes->txn, 0));
        return add_up(name, under(codes, counts), bins, under(weights, counts));
    }
    return tdb_todense(
        tdb_flatten(tdb_sum_by_codes(weights, tdb_all_axes(codes->rank), codes, bins)));
}

static tdb_status read_extremes(tdb_expr *x, double *bounds)
{
    tdb_expr *ends[] = {tdb_reduce("min", x, NULL), tdb_reduce("max", x, NULL)};
    return tdb_read(tdb_cast(tdb_stack(2, ends, 0), TDB_FLOAT64), bounds, 2 * sizeof *bounds);
}

tdb_expr *tdb_bincount(tdb_expr *x, tdb_expr *weights, int64_t least_length)
{
    TDB_PASS(x);
    double bounds[2] = {0, -1};
    if (x->rank != 1)
        return TDB_REFUSE(x->txn, TDB_ESHAPE, "bincount takes a vector, not shape %s",
                          tdb_shape_format(x->rank, x->shape).text);
    if (x->dtype == TDB_STR || (tdb_is_inexact(x->dtype) && x->shape[0]))
        return TDB_REFUSE(x->txn, TDB_ETYPE, "bincount takes integers, not %s",
                          tdb_dtype_name(x->dtype));
    if (least_length < 0)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "minlength cannot be negative");
    if (x->shape[0])
        TDB_BUILD(x->txn, read_extremes(x, bounds));
    if (bounds[0] < 0)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "bincount takes no negative values, such as %.0f",
                          bounds[0]);
    const double bins = fmax(bounds[1] + 1, (double)least_length);
    if (bins > INT32_MAX)
        return TDB_REFUSE(x->txn, TDB_ELIMIT,
                          "bincount would have %.0f bins, and the limit is 2^31 - 1; use unique",
                          bins);
    if (weights && !tdb_failed(weights) && tdb_dtype_kind(weights->dtype) == TDB_KIND_COMPLEX)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "the weights of bincount cannot be complex");
    if (weights && !tdb_is_inexact(tdb_expr_dtype(weights)))
        weights = tdb_cast(weights, TDB_FLOAT64);
    return add_up("bincount", tdb_cast(x, TDB_INT32), (int64_t)bins, weights);
}

static tdb_status find_range(tdb_expr *x, tdb_expr *range, double *bounds)
{
    if (range) {
        TDB_TRY(tdb_expr_status(range));
        if (range->rank != 1 || range->shape[0] != 2)
            return TDB_FAIL(TDB_ESHAPE, "the range of a histogram is two numbers");
        range = tdb_dates_like(range, x, TDB_AUTO);
        TDB_TRY(tdb_read(tdb_cast(range, TDB_FLOAT64), bounds, 2 * sizeof *bounds));
    } else if (tdb_expr_cells(x)) {
        TDB_TRY(read_extremes(x, bounds));
    }
    if (!(isfinite(bounds[0]) && isfinite(bounds[1]) && bounds[0] <= bounds[1]))
        return TDB_FAIL(
            TDB_EINVAL,
            "the range of a histogram must be finite and ascend, and [%g, %g] does not%s",
            bounds[0], bounds[1], range ? "" : "; give range=");
    if (bounds[0] == bounds[1]) {
        bounds[0] -= 0.5;
        bounds[1] += 0.5;
    }
    return TDB_OK;
}

/* NumPy works in the dtype of the values if their range is its own, and otherwise only rounds to
 * it. */
static tdb_expr *even_edges(tdb_expr *x, tdb_expr *bins, tdb_expr *range)
{
    tdb_txn *txn = x->txn;
    double bounds[2] = {0, 1};
    int64_t count;
    TDB_BUILD(txn, tdb_read(tdb_convert(bins, TDB_INT64), &count, sizeof count));
    if (count < 1 || count >= INT32_MAX)
        return TDB_REFUSE(txn, TDB_EINVAL, "a histogram has from 1 to 2^31 - 2 bins, not %lld",
                          (long long)count);
    TDB_BUILD(txn, find_range(x, range, bounds));
    const tdb_dtype dtype = tdb_is_inexact(x->dtype) ? x->dtype : TDB_FLOAT64;
    const tdb_dtype working = range ? TDB_FLOAT64 : dtype;
    tdb_expr *low = tdb_number(txn, working, bounds[0]),
             *high = tdb_number(txn, working, bounds[1]);
    tdb_expr *step = TDB_DO(divide, TDB_DO(subtract, high, low), tdb_int(txn, count));
    tdb_expr *lower = TDB_DO(
        add, TDB_DO(multiply, tdb_cast(tdb_positions(txn, 1, 0, count), working), step), low);
    return tdb_cast(tdb_concatenate(2, (tdb_expr *[]){lower, tdb_flatten(high)}, 0), dtype);
}

static tdb_status check_edges(tdb_expr *edges, bool strictly)
{
    bool ascend;
    TDB_TRY(tdb_expr_status(edges));
    if (edges->rank != 1 || edges->shape[0] < 2 || edges->shape[0] > INT32_MAX)
        return TDB_FAIL(TDB_ESHAPE,
                        "the edges of a histogram's bins are a vector of 2 or more, not shape %s",
                        tdb_shape_format(edges->rank, edges->shape).text);
    const int64_t bins = edges->shape[0] - 1;
    tdb_expr *rises = tdb_apply(strictly ? TDB_OP_less : TDB_OP_less_equal,
                                tdb_narrow(edges, 0, 0, bins), tdb_narrow(edges, 0, 1, bins));
    TDB_TRY(tdb_read(tdb_reduce("all", rises, NULL), &ascend, sizeof ascend));
    return ascend ? TDB_OK
                  : TDB_FAIL(TDB_EINVAL,
                             strictly ? "the range of the histogram is too narrow for so many bins"
                                      : "the edges of a histogram's bins must ascend");
}

enum { MOST_EVEN_BINS = 1 << 14 };

typedef struct even_bins {
    int64_t count;
    double edges[];
} even_bins;

/* Arithmetic finds the bin but for rounding, and the edges settle it. */
static void find_even_bins(void *context, size_t count, void *out, const void *x,
                           const void *unused)
{
    (void)unused;
    const even_bins *bins = context;
    const double *edges = bins->edges, *values = x, low = edges[0], high = edges[bins->count];
    const double scale = (double)bins->count / (high - low), last = (double)(bins->count - 1);
    int32_t *restrict codes = out;
    for (size_t i = 0; i < count; i++) {
        const double guess = (values[i] - low) * scale;
        const bool within = (values[i] >= low) & (values[i] <= high);
        codes[i] = (int32_t)(!within ? -1 : guess < last ? guess : last);
    }
    for (size_t i = 0; i < count; i++) {
        while (codes[i] > 0 && values[i] < edges[codes[i]])
            codes[i]--;
        while (codes[i] >= 0 && codes[i] < bins->count - 1 && values[i] >= edges[codes[i] + 1])
            codes[i]++;
    }
}

/* The transaction keeps the edges. */
static tdb_expr *even_bins_of(tdb_expr *x, tdb_expr *edges)
{
    const size_t size = (size_t)edges->shape[0] * sizeof(double);
    even_bins *bins = tdb_alloc(sizeof *bins + size);
    tdb_mapper mapper = {TDB_FLOAT64, TDB_INT32, find_even_bins};
    tdb_status status =
        bins ? tdb_read(tdb_cast(edges, TDB_FLOAT64), bins->edges, size) : TDB_ENOMEM;
    if (!status) {
        bins->count = edges->shape[0] - 1;
        status =
            (mapper.context = tdb_intern(x->txn, bins, sizeof *bins + size)) ? TDB_OK : TDB_ENOMEM;
    }
    tdb_free(bins);
    return status ? tdb_expr_error(x->txn, status) : tdb_map_pure(&mapper, x, NULL);
}

/* A bin holds its lower edge, and the last holds its upper one too. */
static tdb_expr *bins_of(tdb_expr *x, tdb_expr *edges)
{
    tdb_txn *txn = x->txn;
    const int64_t bins = edges->shape[0] - 1;
    tdb_expr *above = tdb_cast(tdb_searchsorted(tdb_narrow(edges, 0, 0, bins), x, true), TDB_INT32);
    tdb_expr *last = tdb_compute(tdb_reshape(tdb_narrow(edges, 0, bins, 1), 0, NULL));
    return tdb_where(TDB_DO(less_equal, x, last), TDB_DO(subtract, above, tdb_int(txn, 1)),
                     tdb_int(txn, -1));
}

tdb_expr *tdb_histogram(tdb_expr *x, tdb_expr *bins, tdb_expr *range, tdb_expr *weights,
                        bool density, tdb_expr **edges)
{
    *edges = tdb_failure_of(x);
    TDB_PASS(x);
    TDB_PASS(bins);
    if (bins->dtype == TDB_STR || (!bins->rank && tdb_is_inexact(bins->dtype)))
        return TDB_REFUSE(x->txn, TDB_ETYPE,
                          "the bins of a histogram are an integer, or their edges");
    if (x->dtype == TDB_STR || tdb_dtype_kind(x->dtype) == TDB_KIND_COMPLEX)
        return TDB_REFUSE(x->txn, TDB_ETYPE, "a histogram takes real numbers, not %s",
                          tdb_dtype_name(x->dtype));
    x = bins->rank ? tdb_dates_comparable(x, bins) : x;
    TDB_PASS(x);
    *edges =
        tdb_compute(bins->rank ? tdb_unlabelled(tdb_todense(bins)) : even_edges(x, bins, range));
    TDB_BUILD(x->txn, check_edges(*edges, !bins->rank));
    const int64_t count = (*edges)->shape[0] - 1;
    const bool is_even = !bins->rank && count <= MOST_EVEN_BINS;
    tdb_expr *totals =
        add_up("histogram", (is_even ? even_bins_of : bins_of)(x, *edges), count, weights);
    if (!density)
        return weights ? tdb_cast(totals, tdb_expr_dtype(weights)) : totals;
    tdb_expr *widths =
        TDB_DO(subtract, tdb_narrow(*edges, 0, 1, count), tdb_narrow(*edges, 0, 0, count));
    return TDB_DO(divide, TDB_DO(divide, totals, tdb_cast(widths, TDB_FLOAT64)),
                  tdb_reduce("sum", totals, NULL));
}
