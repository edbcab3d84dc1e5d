/* Sorting, quantiles, ranks and sets. Real numbers and text have an order, in which NaN and missing
 * text come last; complex numbers are refused. An optional operand may be NULL. */
#pragma once

#include "expr/expr.h"

/* lanes.c: the index of `given` among `names`, which end with NULL; for NULL, the first. */
tdb_status tdb_option_find(const char *option, const char *const *names, const char *given,
                           int *index);

/* sort.c. Equal values keep their order, and NaN is last in both directions. */
tdb_expr *tdb_sort(tdb_expr *x, int axis, bool descending);
tdb_expr *tdb_argsort(tdb_expr *x, int axis, bool descending);

/* sortby.c: xarray's. Each key is a vector along an axis of `x`, and earlier ones count more. */
tdb_expr *tdb_sortby(tdb_expr *x, size_t count, tdb_expr *const *keys, bool ascending);

/* rank.c: SciPy's, where NULL is the default of either option. */
tdb_expr *tdb_rankdata(tdb_expr *x, int axis, const char *method, const char *nan_policy);

/* For a rule: the sums of `ranks` by the codes along `axes`, given a vector of the groups' sizes,
 * at the cost of the entries. NULL unless it is tdb_rankdata() of a sparse tensor along that axis.
 */
tdb_expr *tdb_rank_sums(tdb_expr *ranks, tdb_axes axes, tdb_expr *codes, tdb_expr *sizes);

/* quantile.c */

typedef struct tdb_quantiles {
    tdb_expr *q;        /* a number or a vector, which is evaluated; NULL for the median */
    bool percent;       /* whether q goes up to 100 */
    const char *method; /* NumPy's; NULL is "linear" */
    bool skips_nan;
} tdb_quantiles;

/* What a reduction such as "nanpercentile" asks for. */
tdb_quantiles tdb_quantiles_named(const char *op, const tdb_reduction *how);

/* A vector of q adds a first axis, "quantile", in all of these. */
tdb_expr *tdb_quantile(tdb_expr *x, const tdb_quantiles *what, tdb_axes axes, bool keepdims);

/* tdb_reduce() for "median", "quantile", "percentile" and their nan forms. */
tdb_expr *tdb_reduce_quantile(const char *op, tdb_expr *x, const tdb_reduction *how);

/* `codes` is a vector of integers that puts each slice along `axis` in one of `groups`, or if
 * negative in none. The groups take the place of the axis, without labels. The result is dense and
 * floating, and NaN for an empty group. */
tdb_expr *tdb_grouped_quantile(tdb_expr *x, const tdb_quantiles *what, int axis, tdb_expr *codes,
                               int64_t groups);

/* For rules. If `node` is the step that takes one quantile of each lane of floats, as float64:
 * those floats, with what it takes and along which axes. Otherwise NULL. */
tdb_expr *tdb_quantile_operand(const tdb_expr *node, tdb_quantiles *what, tdb_axes *axes);

/* lanes.c */

/* The set of its one axis, if `x` is a dense node of quantiles without groups; and otherwise 0. */
tdb_axes tdb_axis_of_selection(const tdb_expr *x);

/* The quantiles of such a node, of other keys in groups of which none is empty. */
tdb_expr *tdb_select_by_group(const tdb_expr *selection, tdb_expr *keys, tdb_expr *codes,
                              int64_t groups);

/* The same without groups, along an axis that is as long as its own. */
tdb_expr *tdb_select_along(const tdb_expr *selection, tdb_expr *keys, int axis);

/* unique.c. This evaluates `x`. */

typedef struct tdb_distinct {
    tdb_expr *values; /* ascending; all NaNs are one value, and so is all missing text */
    tdb_expr *counts;
    tdb_expr *inverse; /* lazy: for each cell of `x`, the position of its value, as int64 */
    bool has_missing;  /* whether the last value is NaN or missing text */
    tdb_expr *firsts;  /* where each first occurs; tdb_unique() leaves that to its caller */
} tdb_distinct;

tdb_status tdb_unique(tdb_expr *x, tdb_distinct *distinct);

/* slices.c: the same for the slices along an axis, in lexical order, and for complex numbers. Those
 * that hold a NaN or missing text are all one if `equal_nan`, and otherwise each equals no other.
 */
tdb_status tdb_unique_slices(tdb_expr *x, int axis, bool equal_nan, tdb_distinct *distinct);

/* search.c: as NumPy's. */
tdb_expr *tdb_searchsorted(tdb_expr *sorted, tdb_expr *values, bool right);
tdb_expr *tdb_digitize(tdb_expr *x, tdb_expr *bins, bool right); /* evaluates `bins` */
tdb_expr *tdb_isin(tdb_expr *x, tdb_expr *set);

/* positions.c. These evaluate `wanted`, and the chunks of `labels` whose range has any of it. */

/* For each cell of `wanted`, its first position in the vector `labels` as int64, or -1. Numbers of
 * any dtypes are compared exactly. NaN finds NaN, and missing text finds missing text. */
tdb_expr *tdb_label_positions(tdb_expr *labels, tdb_expr *wanted);

typedef struct tdb_matches {
    tdb_expr *positions; /* as above */
    tdb_expr *counts;    /* of the labels that equal each cell of `wanted` */
    int64_t repeated;    /* the position of a label that was found more than once, or -1 */
} tdb_matches;

tdb_status tdb_label_matches(tdb_expr *labels, tdb_expr *wanted, tdb_matches *matches);
