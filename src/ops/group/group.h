/* groupby, resample and coarsen. Each builder lists how the tensor's axes are divided, and all
 * three are then reduced alike, by the folds of exec/reduce/groups.h. */
#pragma once

#include "exec/reduce/groups.h"
#include "expr/groups.h"

/* Some axes of a tensor, divided into the groups of one axis of a result. */
typedef struct tdb_division {
    tdb_axes axes;
    int64_t groups;
    int64_t width;   /* of blocks along one axis; or else 0, and: */
    tdb_expr *codes; /* int32, -1 for no group, with length 1 on the tensor's other axes */
    tdb_expr *sizes; /* of the groups, if that is known already */

    const char *name; /* NULL keeps that of the axis */
    tdb_expr *labels; /* of the groups, or NULL */
} tdb_division;

/* The parameters of such groups. Divisions that share an axis are one key. */
typedef struct tdb_grouped {
    tdb_grouping grouping;
    int axes[TDB_MAX_RANK]; /* for each axis of a result: the tensor's, that it takes the place of
                             */
} tdb_grouped;

/* After the operands of the grouping comes one with the shape, names and labels of a result. */
static inline tdb_expr *tdb_result_form(const tdb_expr *groups)
{
    return groups->operands[groups->count - 1];
}

/* divide.c. Reads the codes. */
tdb_expr *tdb_divide(const tdb_grouper *grouper, tdb_expr *x, int count,
                     const tdb_division *divisions);

/* Whether to keep so many codes for a tensor, and not work them out each time that it is read. */
bool tdb_keeps_codes(const tdb_expr *codes, const tdb_expr *x);

/* `part`, whose axes are `axes` of a tensor of that rank, with length 1 on the others. */
tdb_expr *tdb_lay_along(tdb_expr *part, int rank, const int *axes);

/* factorize.c: set the groups, codes, sizes and labels, from a label for each cell. Reads those. */
tdb_status tdb_factorize(tdb_expr *labels, tdb_division *division);

/* resample.c: tdb_resample() by number, since two axes may have one name. */
tdb_expr *tdb_resample_axis(tdb_expr *x, int axis, const char *frequency);

/* reduce.c and spread.c, for a tdb_grouper. */
tdb_expr *tdb_reduce_divided(tdb_expr *groups, const char *op, const tdb_reduction *how);
tdb_expr *tdb_spread_divided(tdb_expr *groups, tdb_expr *values);

/* histogram.c: as NumPy's, where `weights` and `range` may be NULL. They read `x` for its range,
 * and the second reads `bins`, which is their number or their edges. */
tdb_expr *tdb_bincount(tdb_expr *x, tdb_expr *weights, int64_t least_length);
tdb_expr *tdb_histogram(tdb_expr *x, tdb_expr *bins, tdb_expr *range, tdb_expr *weights,
                        bool density, tdb_expr **edges);

/* The sums of `x` by `codes`, which are a division's, in the widest dtype of its kind. Lazy. */
tdb_expr *tdb_sum_by_codes(tdb_expr *x, tdb_axes axes, tdb_expr *codes, int64_t groups);
