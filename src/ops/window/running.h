/* Folds of every window of a lane, at a cost that does not depend on their length.
 *
 *  1. A window is known by its first row, which may be negative. Rows that are not there are empty.
 *  2. Those first rows are cut into blocks. All the windows of a block share the row at which it
 *     ends, so each is a suffix of the rows before that one, and a prefix of those from it on. The
 *     suffixes are one sweep backwards, and the prefixes one forwards.
 *  3. Nothing is ever taken out of a fold, so no cell affects a window that it is not in.
 *  4. If blocks are shorter than windows, a fold of the rows in the middle is given for each block.
 *  5. The bits of a result depend on the blocks alone, and not on which results are asked for. */
#pragma once

#include "kernel/kernel.h"
#include "ops/order/bracket.h"

typedef enum tdb_running_fold {
    /* The state is a value; a window's cells are counted by its place. */
    TDB_RUN_SUM,
    TDB_RUN_MAX,
    TDB_RUN_LAST, /* that is not NaN */
    /* A value and a count, which lets these skip NaN and go on along another axis. */
    TDB_RUN_COUNTED_SUM,
    TDB_RUN_COUNTED_MAX,
    TDB_RUN_PRODUCT,
    /* Those and an index; or the mean, the count, and the sum of squared deviations. */
    TDB_RUN_ARGMAX,
    TDB_RUN_MOMENTS,
    TDB_RUN_QUANTILE /* no fold, but run alike */
} tdb_running_fold;

static inline int tdb_running_planes(tdb_running_fold fold)
{
    return fold >= TDB_RUN_ARGMAX ? 3 : fold >= TDB_RUN_COUNTED_SUM ? 2 : 1;
}

/* What a row holds. States are doubles, in a plane for each field. */
typedef enum tdb_row_form {
    TDB_ROW_FLOATS,
    TDB_ROW_DOUBLES,
    TDB_ROW_STATES,
    TDB_ROW_FORMS
} tdb_row_form;

typedef struct tdb_running {
    int64_t length; /* of a window */
    tdb_running_fold fold;
    tdb_row_form from, to;
    bool skips_nan;
    bool averages;                /* a sum */
    bool roots;                   /* a variance */
    bool negates;                 /* a maximum's cells and its result, which makes it the minimum */
    double least;                 /* cells that give a result other than NaN */
    double ddof;                  /* of a variance */
    double index_step;            /* what each row adds to an index */
    const tdb_bracket *quantiles; /* for each count of cells, up to the length */
} tdb_running;

/* Rows [first, end) of lanes [outer][inner], whose inner ones are adjacent. `data` is row `first`,
 * and the rest are distances in bytes. */
typedef struct tdb_rows {
    char *data;
    int64_t first, end;
    int64_t outer, row, plane;
} tdb_rows;

typedef struct tdb_slide {
    int64_t outer, inner;
    int64_t block, origin; /* blocks start at the origin, which is not past `out` */
    int64_t spanned;       /* rows in a middle; 0 if there are none, and then `head` is `tail` */
    tdb_rows tail, head;   /* for the suffixes and for the prefixes */
    tdb_rows middles;      /* states, a row for each block */
    tdb_rows out;          /* a row for each window */
} tdb_slide;

/* slide.c */

size_t tdb_row_size(tdb_row_form form);

/* Rows that lie as [planes][outer][end - first][inner]. */
tdb_rows tdb_rows_packed(void *data, tdb_row_form form, int64_t outer, int64_t inner, int64_t first,
                         int64_t end);

/* The part of `rows` within [first, end). */
tdb_rows tdb_rows_part(tdb_rows rows, int64_t first, int64_t end);

/* Narrow `tail`, `head` and `middles` to the rows that `out` needs. */
void tdb_slide_narrow(const tdb_running *run, tdb_slide *slide);

/* Compute `out`, in scratch memory of about tdb_slide_memory() for so many rows and lanes. */
tdb_status tdb_slide_run(const tdb_running *run, const tdb_slide *slide);
int64_t tdb_slide_memory(const tdb_running *run, int64_t block, int64_t rows, int64_t lanes);

/* Fewer lanes than this are too few for vectors. */
enum { TDB_FEW_LANES = 16 };

/* isa/folds.c: one row of adjacent lanes. */

typedef struct tdb_step {
    int64_t lanes;
    int64_t plane;        /* doubles between the planes of each of the next three */
    const double *so_far; /* the states that `x` joins, */
    double *joined;       /* and where they then go, which may be the same */
    const double *suffix;
    const char *x;
    int64_t x_plane, position;
    char *out;
    int64_t out_plane, window, cells; /* its first row, and how many of its rows are there */
} tdb_step;

typedef void tdb_step_kernel(const tdb_running *run, const tdb_step *step);

typedef struct tdb_step_kernels {
    tdb_step_kernel *clear;                  /* empties `joined` */
    tdb_step_kernel *prepend[TDB_ROW_FORMS]; /* by the form of `x` */
    tdb_step_kernel *append[TDB_ROW_FORMS];
    /* Append, and put out the suffix and that prefix; by the forms of `x` and of `out`. */
    tdb_step_kernel *emit[TDB_ROW_FORMS][TDB_ROW_FORMS];
} tdb_step_kernels;

typedef const tdb_step_kernels tdb_step_table[TDB_RUN_QUANTILE];
TDB_ISA_DECLARE_WIDE(tdb_step_table, tdb_steps);
