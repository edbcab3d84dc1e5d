#include "format/csr.h"

#include "exec/sparse/entries.h"
#include "sort/duplicates.h"

enum { POINTERS, COLUMNS, VALUES, OPERANDS };

typedef struct matrix {
    const int64_t *shape, *starts;
    const tdb_expr *columns, *values;
    int64_t page; /* a row with more entries is long, and known to be in order */
} matrix;

static matrix matrix_of(const tdb_expr *node)
{
    tdb_expr *const *arrays = node->operands;
    return (matrix){node->shape, (const int64_t *)arrays[POINTERS]->array.data, arrays[COLUMNS],
                    arrays[VALUES], tdb_page_entries(&node->txn->job)};
}

static bool is_long(const matrix *m, int64_t row)
{
    return m->starts[row + 1] - m->starts[row] > m->page;
}

static int64_t row_of(const int64_t *starts, int64_t rows, int64_t entry)
{
    int64_t row = 0;
    for (int64_t after = rows; after - row > 1;) {
        const int64_t middle = row + (after - row) / 2;
        *(starts[middle] <= entry ? &row : &after) = middle;
    }
    return row;
}

void tdb_csr_rows(const tdb_expr *pointers, int64_t first, int64_t count, int64_t *rows)
{
    const int64_t *starts = (const int64_t *)pointers->array.data;
    for (int64_t row = row_of(starts, pointers->shape[0] - 1, first), i = 0; i < count; row++) {
        const int64_t end = tdb_min(starts[row + 1] - first, count);
        if (end - i > 16)
            tdb_fill_flat((size_t)(end - i), sizeof row, rows + i, &row);
        else
            for (; i < end; i++)
                rows[i] = row;
        i = end;
    }
}

/* Whether fetch() can read any part of it, on any thread, at the cost of that part. */
static bool is_at_hand(const tdb_expr *vector)
{
    if (vector->kind == TDB_NODE_SOURCE)
        return vector->source.calls.concurrent && vector->source.calls.chunks[0] == 1;
    return vector->kind == TDB_NODE_ARRAY &&
           *(const int64_t *)vector->extra == (int64_t)tdb_dtype_size(vector->dtype);
}

static tdb_status fetch(const tdb_expr *vector, int64_t first, int64_t count, void *out)
{
    const size_t size = tdb_dtype_size(vector->dtype);
    if (vector->kind == TDB_NODE_SOURCE)
        return vector->source.calls.read(vector->source.calls.context, &first, &count, out);
    memcpy(out, vector->array.data + (size_t)first * size, (size_t)count * size);
    return TDB_OK;
}

/* *falls is as isa/csr.c counts them. */
static tdb_status read_columns(const matrix *m, int64_t first, int64_t count, int64_t *out,
                               size_t *falls)
{
    const tdb_arena_mark mark = tdb_scratch_mark();
    void *narrow = tdb_scratch((size_t)count * tdb_dtype_size(m->columns->dtype));
    const tdb_status status = narrow ? fetch(m->columns, first, count, narrow) : TDB_ENOMEM;
    if (!status)
        *falls = (*TDB_ISA_PICK(tdb_csr_columns))[m->columns->dtype == TDB_INT64](
            (size_t)count, narrow, m->shape[1], out);
    tdb_scratch_release(mark);
    return status;
}

static tdb_status read_values(const matrix *m, int64_t first, int64_t count, tdb_dtype dtype,
                              void *out)
{
    const tdb_dtype own = m->values->dtype;
    void *in = own == dtype ? out : tdb_scratch((size_t)count * tdb_dtype_size(own));
    TDB_TRY(in ? fetch(m->values, first, count, in) : TDB_ENOMEM);
    if (in != out)
        tdb_cast_kernel(dtype, own)((size_t)count, out, in, NULL);
    return TDB_OK;
}

/* The number of the first entry at or after `cell`; or within a short row, of one at an end of it.
 */
static tdb_status find_entry(const matrix *m, const int64_t *cell, bool rounds_up, int64_t *entry)
{
    const int64_t row = tdb_min(cell[0], m->shape[0]);
    *entry = m->starts[row];
    if (row == m->shape[0] || !cell[1])
        return TDB_OK;
    if (!is_long(m, row)) {
        *entry = m->starts[row + rounds_up];
        return TDB_OK;
    }
    for (int64_t end = m->starts[row + 1], column; *entry < end;) {
        const int64_t middle = *entry + (end - *entry) / 2;
        TDB_TRY(read_columns(m, middle, 1, &column, &(size_t){0}));
        if (column < cell[1])
            *entry = middle + 1;
        else
            end = middle;
    }
    return TDB_OK;
}

/* The falls that come with the start of a row, and so are in order. */
static size_t falls_between_rows(const matrix *m, int64_t first, const tdb_columns *entries)
{
    size_t falls = 0;
    for (int64_t i = 0; (i = m->starts[entries->at[0][i] + 1] - first) < (int64_t)entries->count;)
        falls += entries->at[1][i] <= entries->at[1][i - 1];
    return falls;
}

static tdb_status put_in_order(const matrix *m, tdb_dtype dtype, tdb_columns *entries)
{
    const tdb_record_type type = {2,
                                  {{TDB_SORT_INDEX, m->shape[0]}, {TDB_SORT_INDEX, m->shape[1]}},
                                  entries->size,
                                  TDB_DUPLICATES_CHECKED,
                                  dtype};
    tdb_record_columns columns = {
        entries->count, {entries->at[0], entries->at[1]}, entries->values};
    tdb_record_layout layout;
    tdb_record_layout_init(&layout, &type);
    char *records = tdb_scratch(columns.count * layout.form.size);
    const tdb_status status =
        records ? tdb_pack_records(&layout, &columns, 0, columns.count, records) : TDB_ENOMEM;
    TDB_TRY(status == TDB_EINDEX ? TDB_EFORMAT : status);
    TDB_TRY(tdb_radix_sort_in_place(layout.form, columns.count, records));
    TDB_TRY(tdb_combine_duplicates(&layout, true, &columns.count, records));
    tdb_unpack_records(&layout, records, &columns);
    entries->count = columns.count;
    return TDB_OK;
}

static tdb_status read_range(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                             tdb_columns *out)
{
    const tdb_expr *node = ((const tdb_stream *)sorted->context)->node;
    const matrix m = matrix_of(node);
    int64_t first = 0, end = m.starts[m.shape[0]];
    size_t falls;
    TDB_TRY(low ? find_entry(&m, low, false, &first) : TDB_OK);
    TDB_TRY(high ? find_entry(&m, high, true, &end) : TDB_OK);
    const int64_t count = tdb_max(end - first, 0);
    TDB_TRY(tdb_columns_create(out, 2, sorted->size, (size_t)count));
    if (!(out->count = (size_t)count))
        return TDB_OK;
    tdb_csr_rows(node->operands[POINTERS], first, count, out->at[0]);
    TDB_TRY(read_columns(&m, first, count, out->at[1], &falls));
    TDB_TRY(read_values(&m, first, count, node->dtype, out->values));
    if (falls > falls_between_rows(&m, first, out))
        TDB_TRY(put_in_order(&m, node->dtype, out));
    tdb_columns_clip(out, low, high);
    return TDB_OK;
}

static tdb_status plan_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"rows", .release = tdb_entry_stream_release};
    const matrix m = matrix_of(node);
    tdb_entry_stream *s = *stream =
        tdb_entry_stream_create(plan, &class, sizeof *s, node, node->shape, 0, NULL);
    if (!s)
        return TDB_ENOMEM;
    s->estimate = m.starts[m.shape[0]];
    s->own.read = read_range;
    s->own.typical = m.page;
    for (int64_t entry = m.page; entry < s->estimate; entry += m.page) {
        int64_t cell[2] = {row_of(m.starts, m.shape[0], entry)};
        if (is_long(&m, cell[0]))
            TDB_TRY(read_columns(&m, entry, 1, &cell[1], &(size_t){0}));
        TDB_TRY(tdb_sorted_cut(&s->own, cell));
    }
    return tdb_select_entries(region, stream);
}

typedef struct checking {
    matrix matrix;
    atomic_bool failed;
} checking;

static tdb_status check_stretch(checking *c, int64_t first, int64_t end)
{
    int64_t *columns = tdb_scratch((size_t)(end - first) * sizeof *columns);
    size_t falls;
    TDB_TRY(columns ? read_columns(&c->matrix, first, end - first, columns, &falls) : TDB_ENOMEM);
    if (falls)
        c->failed = true;
    return TDB_OK;
}

/* A page's worth of entries, and the first of the next, can meet a long row only at either end. */
static tdb_status check_long_rows(void *context, int64_t index)
{
    checking *c = context;
    const matrix *m = &c->matrix;
    const int64_t first = index * m->page,
                  end = tdb_min(first + m->page + 1, m->starts[m->shape[0]]);
    const int64_t top = row_of(m->starts, m->shape[0], first),
                  bottom = row_of(m->starts, m->shape[0], end - 1);
    if (!c->failed && is_long(m, top))
        TDB_TRY(check_stretch(c, first, tdb_min(m->starts[top + 1], end)));
    return !c->failed && bottom > top && is_long(m, bottom)
               ? check_stretch(c, m->starts[bottom], end)
               : TDB_OK;
}

static tdb_expr *at_hand(tdb_expr *x)
{
    TDB_PASS(x);
    return is_at_hand(x) ? x : tdb_compute(x);
}

tdb_expr *tdb_csr_matrix(const int64_t *shape, tdb_dtype dtype, tdb_expr *pointers,
                         tdb_expr **columns, tdb_expr *values)
{
    static const tdb_operator of_rows = {"rows", .plan_sparse = plan_entries};
    tdb_txn *txn = values->txn;
    const bool usual = (*columns)->dtype == TDB_INT32 || (*columns)->dtype == TDB_INT64;
    *columns = at_hand(usual ? *columns : tdb_convert(*columns, TDB_INT64));
    TDB_PASS(*columns);
    checking c = {{shape, (const int64_t *)pointers->array.data, *columns, NULL,
                   tdb_page_entries(&txn->job)}};
    const int64_t parts = tdb_ceil_div(c.matrix.starts[shape[0]], c.matrix.page);
    TDB_BUILD(txn, tdb_job_run(&txn->job, &(tdb_tasks){check_long_rows, &c, parts, "checking"}));
    if (c.failed)
        return NULL;
    tdb_expr *arrays[OPERANDS] = {pointers, *columns, at_hand(values)};
    return tdb_node(&(tdb_expr){TDB_NODE_OPERATOR, txn, dtype, 2, (int64_t *)shape,
                                .fill = tdb_number(txn, dtype, 0), .count = OPERANDS,
                                .operands = arrays, .operator= & of_rows},
                    0);
}
