/* Single numbers, and whole tensors as JSON. */
#include "print/print.h"

#include <math.h>

#include "exec/exec.h"
#include "expr/text.h"
#include "kernel/digits.h"

enum { PIECE = 2048, MOST_PIECES = 64 }; /* items that a thread writes at a time, and a round */

void tdb_element_write(tdb_text *out, tdb_dtype dtype, const void *element, tdb_style style)
{
    double real = tdb_scalar_cast(TDB_FLOAT64, dtype, element).f64;
    if (style == TDB_STYLE_JSON && tdb_dtype_kind(dtype) == TDB_KIND_COMPLEX) {
        tdb_dtype part = tdb_real_dtype(dtype);
        for (size_t i = 0; i < 2; i++) {
            tdb_text_collect(out, i ? ", " : "[");
            tdb_element_write(out, part, (const char *)element + i * tdb_dtype_size(part), style);
        }
        tdb_text_collect(out, "]");
    } else if (style == TDB_STYLE_JSON && dtype == TDB_BOOL) {
        tdb_text_collect(out, real != 0 ? "true" : "false");
    } else if (style == TDB_STYLE_JSON && !isfinite(real)) {
        tdb_text_collect(out, isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity");
    } else {
        tdb_text_collect(out, tdb_element_format(dtype, element).text);
    }
}

/* Nested lists. All threads write pieces, which are sent in order. */
typedef struct nesting {
    const tdb_expr *x;
    tdb_text_fn *write;
    void *context;
    int rank;           /* up to the first empty axis, which makes each item "[]" */
    int64_t done;       /* items before this round */
    int64_t count;      /* and in it */
    const char *values; /* NULL if there are none */
    tdb_text pieces[MOST_PIECES];
} nesting;

/* How many lists start at an item, or end before it. */
static size_t lists_at(const nesting *n, int64_t item)
{
    int axis = n->rank;
    for (; axis && item % n->x->shape[axis - 1] == 0; axis--)
        item /= n->x->shape[axis - 1];
    return (size_t)(n->rank - axis);
}

static tdb_status write_piece(void *context, int64_t index)
{
    nesting *n = context;
    tdb_text out = n->pieces[index]; /* a copy, since its neighbours share a cache line */
    const tdb_dtype dtype = n->x->dtype;
    for (int64_t i = index * PIECE; i < tdb_min((index + 1) * PIECE, n->count); i++) {
        tdb_text_collect(&out, n->done + i ? ", " : "");
        tdb_text_repeat(&out, '[', lists_at(n, n->done + i));
        if (n->values && n->x->words)
            tdb_word_write(&out, tdb_words_at(&n->x->words->words, ((const int32_t *)n->values)[i]),
                           TDB_STYLE_JSON);
        else if (n->values)
            tdb_element_write(&out, dtype, n->values + (size_t)i * tdb_dtype_size(dtype),
                              TDB_STYLE_JSON);
        else
            tdb_text_collect(&out, "[]");
        tdb_text_repeat(&out, ']', lists_at(n, n->done + i + 1));
    }
    n->pieces[index] = out;
    return TDB_OK;
}

static tdb_status write_items(nesting *n, const char *values, int64_t count)
{
    for (int64_t first = 0; first < count; first += n->count, n->done += n->count) {
        n->count = tdb_min(count - first, PIECE * MOST_PIECES);
        n->values = values ? values + (size_t)first * tdb_dtype_size(n->x->dtype) : NULL;
        int64_t pieces = tdb_ceil_div(n->count, PIECE);
        TDB_TRY(tdb_job_run(&n->x->txn->job, &(tdb_tasks){write_piece, n, pieces, "writing"}));
        for (int64_t i = 0; i < pieces; i++)
            TDB_TRY(tdb_text_flush(&n->pieces[i], n->write, n->context));
    }
    return TDB_OK;
}

static tdb_status write_blocks(nesting *n, tdb_cursor *cursor)
{
    for (const tdb_block *block;;) {
        TDB_TRY(tdb_cursor_next_block(cursor, &block));
        if (!block)
            return TDB_OK;
        const tdb_array *array = &block->array;
        TDB_TRY(write_items(n, array->data, tdb_cells(array->rank, array->shape)));
    }
}

static tdb_status print_json(tdb_expr *x, tdb_text_fn *write, void *context)
{
    nesting n = {x, write, context};
    while (n.rank < x->rank && x->shape[n.rank])
        n.rank++;
    if (tdb_cells(n.rank, x->shape) > (int64_t)1 << 36)
        return TDB_FAIL(TDB_ELIMIT, "shape %s is too large to print as JSON",
                        tdb_shape_format(x->rank, x->shape).text);
    tdb_cursor *cursor = NULL;
    tdb_status status;
    if (n.rank < x->rank)
        status = write_items(&n, NULL, tdb_cells(n.rank, x->shape));
    else if (!(status = tdb_cursor_blocks(tdb_cells_of(x), TDB_ORDER_ROW_MAJOR, &cursor)))
        status = write_blocks(&n, cursor);
    tdb_cursor_close(cursor);
    for (int i = 0; i < MOST_PIECES; i++)
        tdb_text_free(&n.pieces[i]);
    return status;
}

static tdb_status print(tdb_expr *x, tdb_style style, tdb_text *out, tdb_text_fn *write,
                        void *context)
{
    tdb_scalar value;
    if (x->words && (!x->rank || style == TDB_STYLE_JSON))
        TDB_TRY(tdb_expr_status(x = tdb_text_in_memory(x, false)));
    if (x->rank && style == TDB_STYLE_JSON)
        return print_json(x, write, context);
    if (x->rank) {
        TDB_TRY(tdb_print_array(x, out));
    } else if (x->words) {
        TDB_TRY(tdb_read(tdb_text_codes(x), &value, sizeof value.i32));
        const char *word = tdb_words_at(&x->words->words, value.i32);
        if (word && style == TDB_STYLE_TEXT)
            tdb_word_show(out, word);
        else
            tdb_word_write(out, word, style);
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
