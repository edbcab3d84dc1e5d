/* Single numbers, and whole tensors as JSON. */
#include "format/print.h"

#include <math.h>

#include "exec/exec.h"
#include "kernel/digits.h"

enum { PIECE = 64 << 10 };

void tdb_element_write(tdb_text *out, tdb_dtype dtype, const void *element, tdb_style style)
{
    double real = tdb_scalar_cast(TDB_FLOAT64, dtype, element).f64;
    if (style == TDB_JSON && tdb_dtype_kind(dtype) == TDB_KIND_COMPLEX) {
        tdb_dtype part = tdb_real_dtype(dtype);
        for (size_t i = 0; i < 2; i++) {
            tdb_text_collect(out, i ? ", " : "[");
            tdb_element_write(out, part, (const char *)element + i * tdb_dtype_size(part), style);
        }
        tdb_text_collect(out, "]");
    } else if (style == TDB_JSON && dtype == TDB_BOOL) {
        tdb_text_collect(out, real != 0 ? "true" : "false");
    } else if (style == TDB_JSON && !isfinite(real)) {
        tdb_text_collect(out, isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
    } else {
        tdb_text_collect(out, tdb_element_format(dtype, element).text);
    }
}

/* Writes nested lists, one innermost item at a time. */
typedef struct nesting {
    tdb_text *out;
    tdb_text_fn *write;
    void *context;
    int rank;
    const int64_t *shape;
    int64_t at[TDB_MAX_RANK];
} nesting;

static tdb_status end_item(nesting *n)
{
    int axis = n->rank;
    while (axis && ++n->at[axis - 1] == n->shape[axis - 1])
        n->at[--axis] = 0;
    size_t ended = (size_t)(n->rank - axis);
    tdb_text_repeat(n->out, ']', ended);
    if (axis) {
        tdb_text_add(n->out, ", ", 2);
        tdb_text_repeat(n->out, '[', ended);
    }
    return n->out->chars.count >= PIECE ? tdb_text_flush(n->out, n->write, n->context) : TDB_OK;
}

static tdb_status write_elements(tdb_cursor *cursor, nesting *n)
{
    for (const tdb_block *block;;) {
        TDB_TRY(tdb_next_block(cursor, &block));
        if (!block)
            return TDB_OK;
        const tdb_array *array = &block->array;
        for (int64_t i = 0, cells = tdb_cells(array->rank, array->shape); i < cells; i++) {
            tdb_element_write(n->out, array->dtype,
                              (const char *)array->data + (size_t)i * tdb_dtype_size(array->dtype),
                              TDB_JSON);
            TDB_TRY(end_item(n));
        }
    }
}

static tdb_status print_json(tdb_expr *x, nesting *n)
{
    while (n->rank < x->rank && x->shape[n->rank])
        n->rank++;
    if (tdb_cells(n->rank, x->shape) > (int64_t)1 << 36)
        return TDB_FAIL(TDB_ELIMIT, "shape %s is too large to print as JSON",
                        tdb_shape_format(x->rank, x->shape).text);
    tdb_text_repeat(n->out, '[', (size_t)n->rank);
    for (int64_t left = n->rank < x->rank ? tdb_cells(n->rank, x->shape) : 0; left; left--) {
        tdb_text_collect(n->out, "[]");
        TDB_TRY(end_item(n));
    }
    tdb_cursor *cursor;
    TDB_TRY(tdb_blocks(x, TDB_ROW_MAJOR, &cursor));
    tdb_status status = write_elements(cursor, n);
    tdb_cursor_close(cursor);
    return status;
}

static tdb_status print(tdb_expr *x, tdb_style style, tdb_text *out, tdb_text_fn *write,
                        void *context)
{
    tdb_scalar value;
    if (x->rank && style == TDB_JSON) {
        TDB_TRY(print_json(x, &(nesting){out, write, context, 0, x->shape}));
    } else if (x->rank) {
        TDB_TRY(tdb_print_table(x, out));
    } else {
        TDB_TRY(tdb_read(x, &value, tdb_dtype_size(x->dtype)));
        tdb_element_write(out, x->dtype, &value, style);
    }
    return tdb_text_flush(out, write, context);
}

tdb_status tdb_print(tdb_expr *x, tdb_style style, tdb_text_fn *write, void *context)
{
    TDB_TRY(tdb_expr_check(x));
    tdb_text out = {0};
    size_t mark = tdb_mark(x->txn);
    tdb_status status = print(x, style, &out, write, context);
    tdb_rewind(x->txn, mark);
    tdb_text_free(&out);
    return status;
}
