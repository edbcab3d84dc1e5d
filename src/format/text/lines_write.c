/* Numbers as lines of text, formatted by all threads. */
#include "format/entries.h"
#include "format/text/lines.h"

typedef struct writer {
    tdb_output *output;
    tdb_dtype dtype;
    char separator;
    int64_t columns, written; /* of rows */
    int rank, base;           /* of entries */
    int64_t highest[TDB_MAX_RANK];
    const tdb_entries *batch;
    const tdb_words *heads;
    size_t longest_head;
} writer;

enum { FIELD = TDB_LONGEST_NUMERAL + 1 };

static char *put_value(const writer *w, char *out, int64_t index)
{
    const void *values = w->batch->values;
    switch (w->dtype) {
    case TDB_INT64: return tdb_put_signed(out, ((const int64_t *)values)[index]);
    case TDB_UINT64: return tdb_put_unsigned(out, ((const uint64_t *)values)[index]);
    case TDB_FLOAT64: return tdb_put_double(out, ((const double *)values)[index]);
    default:
        out = tdb_put_double(out, ((const double *)values)[2 * index]);
        *out = w->separator;
        return tdb_put_double(out + 1, ((const double *)values)[2 * index + 1]);
    }
}

static tdb_status encode_cells(void *context, int64_t first, int64_t count, char *out, size_t *size)
{
    const writer *w = context;
    char *at = out;
    for (int64_t i = first, column = (w->written + first) % w->columns; i < first + count; i++) {
        if (w->heads && !column) {
            const tdb_bytes head = tdb_word(w->heads, (int32_t)((w->written + i) / w->columns));
            at = mempcpy(at, head.data, head.size);
        }
        at = put_value(w, at, i);
        column = column + 1 < w->columns ? column + 1 : 0;
        *at++ = column ? w->separator : '\n';
    }
    *size = (size_t)(at - out);
    return TDB_OK;
}

static tdb_status write_block(void *context, const tdb_block *block)
{
    writer *w = context;
    int64_t count = tdb_cells(block->array.rank, block->array.shape);
    w->batch = &(tdb_entries){.values = block->array.data};
    tdb_status status = tdb_output_encode(
        w->output, &(tdb_encoding){encode_cells, w, count, 2 * FIELD + w->longest_head});
    w->batch = NULL;
    w->written += count;
    return status;
}

tdb_status tdb_write_rows(tdb_output *output, tdb_expr *x, int64_t columns, char separator,
                          const tdb_words *heads)
{
    TDB_TRY(tdb_expr_status(x));
    writer w = {output, tdb_widest_dtype(x->dtype), separator, columns, .heads = heads};
    for (int32_t row = 0; heads && row < heads->count; row++)
        if (tdb_word(heads, row).size > w.longest_head)
            w.longest_head = tdb_word(heads, row).size;
    return tdb_output_blocks(output, tdb_cast(x, w.dtype), write_block, &w);
}

static tdb_status encode_entries(void *context, int64_t first, int64_t count, char *out,
                                 size_t *size)
{
    const writer *w = context;
    char *at = out;
    for (int64_t i = first; i < first + count; i++) {
        for (int axis = 0; axis < w->rank; axis++) {
            at = tdb_put_unsigned(at, (uint64_t)(w->batch->coordinates[axis][i] + w->base));
            *at++ = w->separator;
        }
        at = put_value(w, at, i);
        *at++ = '\n';
    }
    *size = (size_t)(at - out);
    return TDB_OK;
}

static tdb_status write_batch(void *context, const tdb_entries *entries)
{
    writer *w = context;
    for (int axis = 0; axis < w->rank; axis++)
        for (size_t i = 0; i < entries->count; i++)
            w->highest[axis] = tdb_max(w->highest[axis], entries->coordinates[axis][i] + 1);
    w->batch = entries;
    return tdb_output_encode(w->output, &(tdb_encoding){encode_entries, w, (int64_t)entries->count,
                                                        (size_t)(w->rank + 2) * FIELD});
}

tdb_status tdb_write_entries(tdb_output *output, tdb_expr *x, int base, char separator,
                             bool mark_shape)
{
    writer w = {output, tdb_widest_dtype(x->dtype), separator, .rank = x->rank, .base = base};
    if (mark_shape && (x->rank == 0 || tdb_expr_cells(x) == 0))
        return TDB_FAIL(TDB_ESHAPE, "lines of entries cannot show the shape %s; use .npz",
                        tdb_shape_format(x->rank, x->shape).text);
    TDB_TRY(tdb_entries_visit(tdb_cast(x, w.dtype), write_batch, &w));
    if (!mark_shape || tdb_shape_equal(x->rank, w.highest, x->shape))
        return TDB_OK;
    int64_t last[TDB_MAX_RANK];
    const int64_t *columns[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        last[axis] = x->shape[axis] - 1;
        columns[axis] = &last[axis];
    }
    return write_batch(&w, &(tdb_entries){1, columns, &(tdb_scalar){{0}}});
}
