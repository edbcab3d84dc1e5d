/* Scans: each cell is combined with the result for the cell before it along an axis. */
#pragma once

#include "exec/sparse/entries.h"

typedef enum tdb_scan_kind {
    TDB_SCAN_SUM,
    TDB_SCAN_PRODUCT,
    TDB_SCAN_LAST, /* that is not NaN */
    TDB_SCAN_KIND_COUNT
} tdb_scan_kind;

/* scan.c: as NumPy's cumsum and cumprod, or their nan forms. */
tdb_expr *tdb_accumulate(tdb_scan_kind kind, tdb_expr *x, int axis, tdb_dtype dtype,
                         bool skips_nan);

/* As xarray's: NaN takes the last value before it, or after it, if that is at most `limit` away. */
tdb_expr *tdb_ffill(tdb_expr *x, int axis, int64_t limit);
tdb_expr *tdb_bfill(tdb_expr *x, int axis, int64_t limit);

/* The parameters of a scan's node. */
typedef struct tdb_scan_spec {
    tdb_scan_kind kind;
    int axis;
} tdb_scan_spec;

/* x[outer][length][inner] is scanned in place along its length, going on from totals[outer][inner],
 * which get the last results. */
typedef void tdb_scan_kernel(int64_t outer, int64_t length, int64_t inner, void *totals, void *x);

typedef struct tdb_scanner {
    tdb_scan_kernel *kernel;
    tdb_scalar nothing; /* the total that leaves the next cell as it is */
    bool in_order;      /* combining totals of parts could overflow where the scan does not */
} tdb_scanner;

typedef const tdb_scanner tdb_scanner_table[TDB_SCAN_KIND_COUNT][TDB_DTYPE_COUNT];
TDB_ISA_DECLARE(tdb_scanner_table, tdb_scanners);

static inline const tdb_scanner *tdb_scanner_of(tdb_scan_kind kind, tdb_dtype dtype)
{
    return &(*TDB_ISA_PICK(tdb_scanners))[kind][dtype];
}

/* scan_dense.c and scan_entries.c */
tdb_planner tdb_plan_scan;
tdb_entry_planner tdb_plan_scan_entries;
