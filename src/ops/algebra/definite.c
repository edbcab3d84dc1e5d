/* A - bound I is positive definite just if it has Cholesky's factors, U'U. The rows of U are found
 * a panel at a time, from those above, so a failure has cost only what came before it. They are
 * kept as columns under the diagonal. */
#include "ops/algebra/definite.h"

#include <math.h>

#include "base/error.h"
#include "base/memory.h"

enum { PANEL_ROWS = 64 };

/* What is left of the rows from `first` on, once the rows of U above them are taken off. */
static tdb_status load_panel(tdb_job *job, tdb_sheet a, double bound, int64_t first,
                             tdb_sheet panel)
{
    const tdb_sheet above = tdb_sheet_columns(tdb_sheet_rows(a, first, panel.columns), 0, first);
    if (first)
        TDB_TRY(tdb_sheet_multiply(job, panel, tdb_sheet_rows(above, 0, panel.rows),
                                   tdb_sheet_turned(above), false));
    for (int64_t i = 0; i < panel.rows; i++) {
        const double *cells = tdb_sheet_cell(a, first + i, first);
        double *row = tdb_sheet_cell(panel, i, 0);
        for (int64_t j = i; j < panel.columns; j++)
            row[j] = cells[j] - (first ? row[j] : 0);
        row[i] -= bound;
    }
    return TDB_OK;
}

static tdb_status factor_panel(tdb_job *job, tdb_sheet panel, bool *positive)
{
    for (int64_t i = 0; i < panel.rows; i++) {
        const tdb_sheet rest = tdb_sheet_columns(panel, i, panel.columns - i),
                        row = tdb_sheet_rows(rest, i, 1);
        double factors[PANEL_ROWS];
        for (int64_t j = 0; j < i; j++)
            factors[j] = -*tdb_sheet_cell(rest, j, 0);
        TDB_TRY(tdb_sheet_multiply(job, row, tdb_sheet_of(factors, 1, i),
                                   tdb_sheet_rows(rest, 0, i), true));
        if (!(*positive = *row.at > 0))
            return TDB_OK;
        tdb_sheet_divide(row, sqrt(*row.at));
    }
    return TDB_OK;
}

tdb_status tdb_eigenvalues_exceed(tdb_job *job, tdb_sheet symmetric, double bound, bool *exceed)
{
    const int64_t side = symmetric.rows;
    double *room = tdb_scratch((size_t)(PANEL_ROWS * side) * sizeof *room);
    if (!room)
        return TDB_ENOMEM;
    for (int64_t first = 0;; first += PANEL_ROWS) {
        const int64_t rows = tdb_min(PANEL_ROWS, side - first), after = side - first - rows;
        const tdb_sheet panel = tdb_sheet_of(room, rows, rows + after);
        TDB_TRY(load_panel(job, symmetric, bound, first, panel));
        TDB_TRY(factor_panel(job, panel, exceed));
        if (!*exceed || !after)
            return TDB_OK;
        tdb_sheet_copy(
            tdb_sheet_columns(tdb_sheet_rows(symmetric, first + rows, after), first, rows),
            tdb_sheet_turned(tdb_sheet_columns(panel, rows, after)));
    }
}
