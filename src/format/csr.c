#include "format/csr.h"

#include "exec/sparse/entries.h"

enum { POINTERS, COLUMNS, VALUES, OPERANDS };
enum { CHECKED_AT_ONCE = 1 << 14 };

static const int64_t *starts_of(const tdb_expr *pointers)
{
    return (const int64_t *)pointers->array.data;
}

static int64_t entry_count(const tdb_expr *pointers)
{
    return starts_of(pointers)[pointers->shape[0] - 1];
}

void tdb_csr_rows(const tdb_expr *pointers, int64_t first, int64_t count, int64_t *rows)
{
    const int64_t *starts = starts_of(pointers);
    int64_t row = 0;
    for (int64_t after = pointers->shape[0] - 1; after - row > 1;) {
        const int64_t middle = row + (after - row) / 2;
        *(starts[middle] <= first ? &row : &after) = middle;
    }
    for (int64_t i = 0; i < count; row++)
        for (const int64_t end = tdb_min(starts[row + 1] - first, count); i < end; i++)
            rows[i] = row;
}

/* The file's arrays may lie at any alignment. */
static void read_columns(const tdb_expr *columns, int64_t first, int64_t count, int64_t *out)
{
    const char *at = columns->array.data + (size_t)first * tdb_dtype_size(columns->dtype);
    if (columns->dtype == TDB_INT64)
        memcpy(out, at, (size_t)count * sizeof *out);
    else
        for (int64_t i = 0; i < count; i++) {
            int32_t column;
            memcpy(&column, at + 4 * i, sizeof column);
            out[i] = column;
        }
}

/* The number of the first entry at or after `cell`. */
static int64_t find_entry(tdb_expr *const *arrays, const int64_t *cell)
{
    const int64_t *starts = starts_of(arrays[POINTERS]);
    if (cell[0] >= arrays[POINTERS]->shape[0] - 1)
        return entry_count(arrays[POINTERS]);
    int64_t first = starts[cell[0]];
    for (int64_t end = starts[cell[0] + 1], column; first < end;) {
        const int64_t middle = first + (end - first) / 2;
        read_columns(arrays[COLUMNS], middle, 1, &column);
        if (column < cell[1])
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static tdb_status read_range(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                             tdb_columns *out)
{
    tdb_expr *const *arrays = ((const tdb_stream *)sorted->context)->node->operands;
    const int64_t first = low ? find_entry(arrays, low) : 0;
    const int64_t end = high ? find_entry(arrays, high) : entry_count(arrays[POINTERS]);
    const int64_t count = tdb_max(end - first, 0);
    TDB_TRY(tdb_columns_create(out, 2, sorted->size, (size_t)count));
    out->count = (size_t)count;
    tdb_csr_rows(arrays[POINTERS], first, count, out->at[0]);
    read_columns(arrays[COLUMNS], first, count, out->at[1]);
    memcpy(out->values, arrays[VALUES]->array.data + (size_t)first * out->size,
           out->count * out->size);
    return TDB_OK;
}

static tdb_status plan_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"rows", .release = tdb_entry_stream_release};
    tdb_entry_stream *s = *stream =
        tdb_entry_stream_create(plan, &class, sizeof *s, node, node->shape, 0, NULL);
    if (!s)
        return TDB_ENOMEM;
    s->estimate = entry_count(node->operands[POINTERS]);
    s->own.read = read_range;
    s->own.typical = tdb_page_entries(plan->job);
    for (int64_t entry = s->own.typical, cell[2]; entry < s->estimate; entry += s->own.typical) {
        tdb_csr_rows(node->operands[POINTERS], entry, 1, &cell[0]);
        read_columns(node->operands[COLUMNS], entry, 1, &cell[1]);
        TDB_TRY(tdb_sorted_cut(&s->own, cell));
    }
    return tdb_select_entries(region, stream);
}

typedef struct checking {
    const tdb_expr *pointers, *columns;
    int64_t width;
    atomic_bool failed;
} checking;

/* Each part takes in the first entry of the next. */
static tdb_status check_part(void *context, int64_t index)
{
    checking *c = context;
    const int64_t first = index * CHECKED_AT_ONCE;
    const int64_t count = tdb_min(entry_count(c->pointers) - first, CHECKED_AT_ONCE + 1);
    if (c->failed)
        return TDB_OK;
    int64_t *rows = tdb_scratch(2 * (size_t)count * sizeof *rows);
    if (!rows)
        return TDB_ENOMEM;
    int64_t *columns = rows + count;
    tdb_csr_rows(c->pointers, first, count, rows);
    read_columns(c->columns, first, count, columns);
    const uint64_t width = (uint64_t)c->width;
    bool sound = (uint64_t)columns[0] < width;
    for (int64_t i = 1; i < count; i++)
        sound &= ((uint64_t)columns[i] < width) &
                 ((rows[i] != rows[i - 1]) | (columns[i] > columns[i - 1]));
    if (!sound)
        c->failed = true;
    return TDB_OK;
}

static tdb_expr *in_memory(tdb_expr *x)
{
    TDB_PASS(x);
    const bool packed = x->kind == TDB_NODE_ARRAY &&
                        *(const int64_t *)x->extra == (int64_t)tdb_dtype_size(x->dtype);
    return packed ? x : tdb_compute(x);
}

tdb_expr *tdb_csr_if_sorted(const int64_t *shape, tdb_expr *pointers, tdb_expr **columns,
                            tdb_expr *values)
{
    static const tdb_operator of_rows = {"rows", .plan_sparse = plan_entries};
    tdb_txn *txn = values->txn;
    const bool usual = (*columns)->dtype == TDB_INT32 || (*columns)->dtype == TDB_INT64;
    *columns = in_memory(usual ? *columns : tdb_convert(*columns, TDB_INT64));
    TDB_PASS(*columns);
    checking c = {pointers, *columns, shape[1]};
    const int64_t parts = tdb_ceil_div(entry_count(pointers), CHECKED_AT_ONCE);
    TDB_BUILD(txn, tdb_job_run(&txn->job, &(tdb_tasks){check_part, &c, parts, "checking"}));
    if (c.failed)
        return NULL;
    tdb_expr *arrays[OPERANDS] = {pointers, *columns, in_memory(values)};
    return tdb_node(&(tdb_expr){TDB_NODE_OPERATOR, txn, values->dtype, 2, (int64_t *)shape,
                                .fill = tdb_number(txn, values->dtype, 0), .count = OPERANDS,
                                .operands = arrays, .operator= & of_rows},
                    0);
}
