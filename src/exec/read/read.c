/* Evaluating into memory. */
#include "exec/exec.h"
#include "exec/plan/pass.h"
#include "expr/text.h"

tdb_status tdb_check_numbers(const tdb_expr *x)
{
    TDB_TRY(tdb_expr_status(x));
    return x->words ? tdb_detailed(TDB_DETAIL_IS_TEXT,
                                   TDB_FAIL(TDB_ETYPE, "text cannot be read as numbers"))
                    : TDB_OK;
}

static tdb_status evaluate(tdb_expr *x, const tdb_window *out)
{
    tdb_plan plan;
    tdb_stream *stream;
    tdb_status status;
    if (!(status = tdb_plan_open(&plan, x)) && !(status = tdb_plan_only(&plan, x, &stream)) &&
        !(status = tdb_plan_prepare(&plan)))
        status = tdb_stream_evaluate(stream, NULL, out);
    tdb_plan_close(&plan);
    return status;
}

static tdb_status buffer_window(const tdb_expr *x, void *out, size_t size, tdb_window *window)
{
    TDB_TRY(tdb_check_numbers(x));
    if ((uint64_t)tdb_expr_bytes(x) != size)
        return TDB_FAIL(TDB_ESHAPE, "%s of shape %s takes %lld bytes, but the buffer has %zu",
                        tdb_dtype_name(x->dtype), tdb_shape_format(x->rank, x->shape).text,
                        (long long)tdb_expr_bytes(x), size);
    tdb_window_packed(window, out, x->rank, x->shape, tdb_dtype_size(x->dtype));
    return TDB_OK;
}

tdb_status tdb_read(tdb_expr *x, void *out, size_t size)
{
    tdb_window window;
    TDB_TRY(buffer_window(x, out, size, &window));
    return evaluate(x, &window);
}

static tdb_status check_count(const tdb_expr *x, size_t count)
{
    TDB_TRY(tdb_check_numbers(x));
    if ((uint64_t)tdb_cells(x->rank, x->shape) != count)
        return TDB_FAIL(TDB_ESHAPE, "the result has shape %s, but the buffer holds %zu elements",
                        tdb_shape_format(x->rank, x->shape).text, count);
    return TDB_OK;
}

tdb_status tdb_read_as(tdb_expr *x, tdb_dtype dtype, void *out, size_t count)
{
    TDB_TRY(check_count(x, count));
    const size_t mark = tdb_mark(x->txn);
    const tdb_status status = tdb_read(tdb_convert(x, dtype), out, count * tdb_dtype_size(dtype));
    tdb_rewind(x->txn, mark);
    return status;
}

tdb_status tdb_read_strided(tdb_expr *x, void *out, const int64_t *strides)
{
    TDB_TRY(tdb_check_numbers(x));
    tdb_window window = {out};
    for (int axis = 0; axis < x->rank; axis++)
        window.stride[axis] = strides[axis];
    return evaluate(x, &window);
}

/* ---- Several results ---- */

typedef struct result {
    tdb_output output;
    tdb_window window;  /* for a dense one */
    tdb_sorter *sorter; /* for a sparse one */
} result;

static tdb_status take_tile(const tdb_stream *stream, void *unused, const tdb_box *tile)
{
    (void)unused;
    tdb_window part;
    tdb_window_shift(&((const result *)stream)->window, tile->rank, tile->start, &part);
    return tdb_stream_read(stream->inputs[0], tile, &part);
}

static tdb_status take_entries(const tdb_stream *stream, void *unused, const tdb_columns *entries)
{
    (void)unused;
    return tdb_sorter_add(((const result *)stream)->sorter, entries);
}

static tdb_status finish_result(tdb_stream *stream)
{
    return ((result *)stream)->sorter ? tdb_sorter_finish(((result *)stream)->sorter) : TDB_OK;
}

/* Have `x` go to the sorter, or if that is NULL to the buffer, once the plan is prepared. */
static tdb_status plan_result(tdb_plan *plan, tdb_expr *x, tdb_sorter *sorter, void *out,
                              size_t size)
{
    static const tdb_sink_class class = {"computing", take_tile, take_entries,
                                         .finish = finish_result};
    tdb_stream *dense;
    tdb_entry_stream *sparse;
    TDB_TRY(sorter ? tdb_plan_entries(plan, x, NULL, &sparse)
                   : tdb_plan_stream(plan, x, NULL, &dense));
    result *r = tdb_output_create(&class, sizeof *r, sorter ? &sparse->base : dense);
    if (!r)
        return TDB_ENOMEM;
    r->sorter = sorter;
    r->output.base.inputs[0]->lasts = false; /* so that many results are not all held at once */
    return sorter ? TDB_OK : buffer_window(x, out, size, &r->window);
}

tdb_status tdb_check_results(size_t count, tdb_expr *const *values)
{
    for (size_t i = 0; i < count; i++) {
        TDB_TRY(tdb_expr_check(values[i]));
        if (values[i]->txn != values[0]->txn)
            return TDB_FAIL(TDB_EMISUSE, "the expressions belong to different transactions");
    }
    return TDB_OK;
}

static tdb_status plan_buffer(tdb_plan *plan, tdb_expr *x, const tdb_buffer *buffer)
{
    TDB_TRY(check_count(x, buffer->count));
    TDB_TRY(tdb_check_numbers(x = tdb_convert(x, buffer->dtype)));
    return plan_result(plan, x, NULL, buffer->data, buffer->count * tdb_dtype_size(buffer->dtype));
}

tdb_status tdb_read_many(size_t count, tdb_expr *const *values, const tdb_buffer *buffers)
{
    if (count < 2)
        return count ? tdb_read_as(*values, buffers->dtype, buffers->data, buffers->count) : TDB_OK;
    TDB_TRY(tdb_check_results(count, values));
    const size_t mark = tdb_mark(values[0]->txn);
    tdb_plan plan;
    tdb_status status = tdb_plan_open(&plan, values[0]);
    for (size_t i = 0; i < count && !status; i++)
        status = plan_buffer(&plan, values[i], &buffers[i]);
    if (!status)
        status = tdb_plan_prepare(&plan);
    tdb_plan_close(&plan);
    tdb_rewind(values[0]->txn, mark);
    return status;
}

/* Where a computed value is gathered. */
typedef struct holder {
    tdb_scalar value; /* if it has rank 0; or its fill */
    tdb_spill cells;
    tdb_sorter *entries;
} holder;

static tdb_status plan_holder(tdb_plan *plan, tdb_expr *x, holder *h)
{
    TDB_TRY(tdb_expr_status(x = tdb_cells_of(x)));
    const size_t size = tdb_dtype_size(x->dtype);
    if (x->fill) {
        TDB_TRY(tdb_sorter_create(plan->job, x->dtype, x->rank, x->shape, TDB_DUPLICATES_NONE,
                                  &h->entries));
        TDB_TRY(plan_result(plan, x, h->entries, NULL, 0));
    }
    if (x->fill || x->rank == 0)
        return plan_result(plan, x->fill ? x->fill : x, NULL, &h->value, size);
    TDB_TRY(tdb_spill_create(plan->job, tdb_expr_bytes(x), &h->cells));
    return plan_result(plan, x, NULL, h->cells.data, h->cells.size);
}

/* Takes over what the holder has. */
static tdb_expr *leaf_of(const tdb_expr *x, holder *h)
{
    const tdb_dtype dtype = tdb_cell_dtype(x->dtype);
    if (x->rank == 0)
        return tdb_text_leaf(tdb_constant(x->txn, dtype, &h->value), x);
    tdb_expr *leaf = x->fill ? tdb_entries_node(tdb_constant(x->txn, dtype, &h->value), x->rank,
                                                x->shape, h->entries)
                             : tdb_spilled_node(x->txn, dtype, x->rank, x->shape, &h->cells);
    h->entries = NULL;
    tdb_inherit_labels(leaf, x, 0);
    tdb_inherit_origin(leaf, x);
    tdb_fix_labels(leaf);
    return tdb_text_leaf(leaf, x);
}

static tdb_status fill_holders(size_t count, tdb_expr *const *values, holder *holders)
{
    tdb_plan plan;
    tdb_status status = tdb_plan_open(&plan, values[0]);
    for (size_t i = 0; i < count && !status; i++)
        status = plan_holder(&plan, values[i], &holders[i]);
    if (!status)
        status = tdb_plan_prepare(&plan);
    tdb_plan_close(&plan);
    return status;
}

tdb_status tdb_compute_many(size_t count, tdb_expr *const *values, tdb_expr **results)
{
    TDB_TRY(tdb_check_results(count, values));
    holder *holders = tdb_alloc_zero(count * sizeof *holders);
    if (!holders)
        return TDB_ENOMEM;
    tdb_status status = count ? fill_holders(count, values, holders) : TDB_OK;
    for (size_t i = 0; i < count; i++) {
        if (!status)
            status = tdb_expr_status(results[i] = values[i]->kind == TDB_NODE_CONSTANT
                                                      ? values[i]
                                                      : leaf_of(values[i], &holders[i]));
        tdb_spill_free(&holders[i].cells);
        tdb_sorter_free(holders[i].entries);
    }
    tdb_free(holders);
    return status;
}

tdb_expr *tdb_compute(tdb_expr *x)
{
    TDB_PASS(x);
    tdb_expr *computed = x;
    if (x->kind != TDB_NODE_CONSTANT)
        TDB_BUILD(x->txn, tdb_compute_many(1, &x, &computed));
    return computed;
}

/* ---- Single elements ---- */

tdb_status tdb_convert_element(tdb_txn *txn, tdb_dtype to, void *out, tdb_dtype from,
                               const void *value)
{
    size_t mark = tdb_mark(txn);
    tdb_expr *converted = tdb_convert(tdb_constant(txn, from, value), to);
    tdb_status status = tdb_expr_status(converted);
    if (!status)
        memcpy(out, &converted->value, tdb_dtype_size(to));
    tdb_rewind(txn, mark);
    return status;
}

tdb_status tdb_element_region(const tdb_schema *schema, const int64_t *index, tdb_region *region)
{
    region->rank = schema->rank;
    for (int axis = 0; axis < schema->rank; axis++) {
        region->start[axis] = index[axis];
        region->count[axis] = region->step[axis] = 1;
        TDB_TRY(tdb_index_resolve(schema->shape[axis], axis, &region->start[axis]));
    }
    return TDB_OK;
}

tdb_status tdb_get(tdb_txn *txn, const char *name, const int64_t *index, tdb_dtype dtype,
                   void *value)
{
    tdb_tensor *tensor;
    tdb_region region;
    tdb_scalar element;
    TDB_TRY(tdb_tensor_find(txn, TDB_READ, name, &tensor));
    const tdb_stored *stored = &tensor->now.stored;
    if (stored->schema.dtype == TDB_STR)
        return TDB_FAIL(TDB_ETYPE, "'%s' is text, which tdb_read_texts() reads", name);
    TDB_TRY(tdb_element_region(&stored->schema, index, &region));
    TDB_TRY(tdb_tensor_get(tensor, &region, &element));
    return tdb_convert_element(txn, dtype, value, stored->schema.dtype, &element);
}
