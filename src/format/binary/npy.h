/* The parts of the .npy format that .npz shares. */
#pragma once

#include "format/format.h"

enum { TDB_NPY_HEADER_ROOM = 1024 };

/* Borrows the bytes. `dtype` is the one that the user asked for. Fails with TDB_ETYPE for a sound
 * array of something other than numbers or UTF-8 text. */
tdb_expr *tdb_npy_parse(tdb_txn *txn, tdb_bytes bytes, tdb_dtype dtype);

/* The header for `x`, and an expression whose elements are the bytes that follow it. That lasts
 * until the next rewind. NumPy has no bfloat16, so that is widened, exactly, to float32. */
tdb_expr *tdb_npy_encode(tdb_expr *x, char *head, size_t *size);

/* Returns the header's size. `descr` is NumPy's code for a dtype, as "<f4". */
size_t tdb_npy_format_header(char *out, const char *descr, int rank, const int64_t *shape);

/* npy_text.c */

typedef struct tdb_npy_text {
    size_t width; /* in characters */
    bool wide, swapped;
} tdb_npy_text;

static inline size_t tdb_npy_text_size(tdb_npy_text form)
{
    return form.width * (form.wide ? sizeof(uint32_t) : 1);
}

/* Add a cell as UTF-8, and return its size. */
size_t tdb_npy_text_spell(tdb_text *out, const uint8_t *cell, tdb_npy_text form);

/* Load cells that are `stride` bytes apart; or all of an array. */
tdb_status tdb_npy_text_add(tdb_job *job, tdb_text_loader *loader, const uint8_t *cells,
                            size_t count, size_t stride, tdb_npy_text form);
tdb_expr *tdb_npy_text_load(tdb_txn *txn, const uint8_t *cells, tdb_npy_text form, int rank,
                            const int64_t *shape);

/* A row of uint32 code points for each cell, as wide as the longest needs. */
tdb_expr *tdb_npy_text_cells(tdb_expr *x);
