/* Text for a reader or a writer that goes through it in its own order. */
#pragma once

#include "expr/text.h"

/* In row-major order; in memory while the budget lasts. Any thread may read it, until a rewind. */
typedef struct tdb_text_cells {
    const tdb_words *words;
    const int32_t *codes;
    int64_t count;
} tdb_text_cells;

tdb_status tdb_text_cells_of(tdb_expr *x, tdb_text_cells *cells);

/* NULL if it is missing. */
static inline const char *tdb_text_cell(const tdb_text_cells *cells, int64_t index)
{
    return tdb_words_at(cells->words, cells->codes[index]);
}

/* End a loader with its cells; or with `status`, if that is a failure. */
tdb_expr *tdb_text_array(tdb_txn *txn, tdb_text_loader *loader, int rank, const int64_t *shape,
                         tdb_status status);
tdb_expr *tdb_text_vector(tdb_txn *txn, tdb_text_loader *loader, tdb_status status);

/* A vector of labels as text: dates as in ISO 8601, and other numbers in decimal. */
tdb_expr *tdb_labels_spelled(tdb_expr *labels);
