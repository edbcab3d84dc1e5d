/* Nodes without operands: stored tensors, numbers, and data held elsewhere. */
#include "expr/text.h"

tdb_expr *tdb_bare_node(tdb_tensor *tensor)
{
    tdb_schema *schema = &tensor->now.stored.schema;
    tdb_dictionary *words = NULL;
    if (schema->dtype == TDB_STR && !(words = tdb_dictionary_of(tensor)))
        return tdb_expr_error(tensor->txn, TDB_ENOMEM);
    tdb_expr *fill = !schema->sparse ? NULL
                     : words         ? tdb_text_constant(tensor->txn, NULL)
                                     : tdb_constant(tensor->txn, schema->dtype, &schema->fill);
    tdb_expr *node =
        tdb_node(&(tdb_expr){TDB_NODE_STORED, tensor->txn, schema->dtype, schema->rank,
                             schema->shape, .fill = fill, .words = words, .tensor = tensor},
                 0);
    tdb_dictionary_release(words);
    for (int axis = 0; axis < node->rank; axis++)
        node->dims[axis] = tensor->now.dims[axis];
    return node;
}

/* A copy that has lost its name is labelled as the name was, unless that has changed since. */
static tdb_status find_labels(const tdb_expr *node, int axis, tdb_labels *labels)
{
    const tdb_tensor *tensor = node->tensor;
    tdb_tensor *coordinate;
    TDB_TRY(tdb_coordinate_find(node->txn, tdb_view_around(tensor), tensor->now.stored.name,
                                node->dims[axis], node->shape[axis], &coordinate));
    *labels = (tdb_labels){0};
    if (!coordinate)
        return TDB_OK;
    labels->lost = coordinate->now.stored.schema.shape[0] != node->shape[axis] ||
                   (tensor->users && coordinate->written_at > tensor->written_at);
    if (!labels->lost)
        *labels = (tdb_labels){tdb_bare_node(coordinate), .step = 1};
    return labels->source ? tdb_expr_status(labels->source) : TDB_OK;
}

tdb_expr *tdb_stored_node(tdb_tensor *tensor)
{
    tdb_expr *node = tdb_bare_node(tensor);
    for (int axis = 0; axis < node->rank; axis++) {
        tdb_labels labels;
        if (!node->dims[axis])
            continue;
        TDB_BUILD(node->txn, find_labels(node, axis, &labels));
        tdb_labels_set(node, axis, labels);
    }
    return node;
}

tdb_expr *tdb_ref(tdb_txn *txn, const char *name)
{
    tdb_tensor *tensor;
    TDB_BUILD(txn, tdb_tensor_find(txn, TDB_READ, name, &tensor));
    return tdb_stored_node(tensor);
}

tdb_expr *tdb_ref_at(tdb_txn *txn, const char *name, const char *snapshot)
{
    tdb_tensor *tensor;
    TDB_BUILD(txn, tdb_txn_check(txn, TDB_READ));
    tdb_view view = txn->view;
    TDB_BUILD(txn, tdb_snapshots_pin(txn->records, snapshot, &view.version));
    tdb_status status = tdb_tensor_find_in(txn, view, name, &tensor);
    if (status)
        return tdb_expr_error(txn, tdb_error_prefix(status, "in snapshot '%s': ", snapshot));
    return tdb_stored_node(tensor);
}

tdb_expr *tdb_past_node(tdb_txn *txn, const tdb_past *past, const char *name)
{
    tdb_tensor *tensor;
    TDB_BUILD(txn, tdb_past_check(past, name));
    TDB_BUILD(txn, tdb_tensor_find_in(txn, past->view, name, &tensor));
    return tdb_stored_node(tensor);
}

tdb_expr *tdb_ref_in(tdb_txn *txn, const char *name, tdb_state state)
{
    tdb_past past;
    TDB_BUILD(txn, tdb_past_of(txn, state, &past));
    return tdb_past_node(txn, &past, name);
}

typedef struct operand_visit {
    tdb_operand_fn *visit;
    void *context;
} operand_visit;

static bool stops_at(const tdb_expr *x, const void *context)
{
    const operand_visit *v = context;
    if (x->kind != TDB_NODE_STORED)
        return false;
    const tdb_stored *stored = &x->tensor->now.stored;
    tdb_state state = tdb_txn_state(x->txn);
    if (!x->txn->writer || stored->view.version < state.version)
        state.version = stored->view.version;
    return !v->visit(v->context, stored->name, state);
}

tdb_status tdb_expr_operands(tdb_expr *x, tdb_operand_fn *visit, void *context)
{
    TDB_TRY(tdb_expr_status(x));
    return tdb_any_node(x, stops_at, &(operand_visit){visit, context})
               ? TDB_FAIL(TDB_ECANCELED, "stopped by the caller")
               : TDB_OK;
}

tdb_expr *tdb_handle_ref(tdb_handle *handle)
{
    tdb_tensor *tensor = tdb_handle_tensor(handle);
    const char *name = tdb_handle_name(handle);
    return name ? tdb_ref(tensor->txn, name) : tdb_stored_node(tensor);
}

static tdb_expr *constant(tdb_txn *txn, tdb_dtype dtype, const void *value, bool weak)
{
    TDB_BUILD(txn, tdb_dtype_check(dtype));
    tdb_scalar copy = tdb_scalar_cast(dtype, tdb_received_dtype(dtype), value);
    return tdb_node(&(tdb_expr){TDB_NODE_CONSTANT, txn, dtype, .weak = weak, .value = copy}, 0);
}

tdb_expr *tdb_constant(tdb_txn *txn, tdb_dtype dtype, const void *value)
{
    return constant(txn, dtype, value, false);
}

tdb_expr *tdb_number(tdb_txn *txn, tdb_dtype dtype, double value)
{
    tdb_scalar converted = tdb_scalar_cast(dtype, TDB_FLOAT64, &value);
    return constant(txn, dtype, &converted, false);
}

tdb_expr *tdb_int(tdb_txn *txn, int64_t value)
{
    return constant(txn, TDB_INT64, &value, true);
}

tdb_expr *tdb_uint(tdb_txn *txn, uint64_t value)
{
    return constant(txn, value > INT64_MAX ? TDB_UINT64 : TDB_INT64, &value, true);
}

tdb_expr *tdb_float(tdb_txn *txn, double value)
{
    return constant(txn, TDB_FLOAT64, &value, true);
}

tdb_expr *tdb_complex(tdb_txn *txn, double real, double imaginary)
{
    return constant(txn, TDB_COMPLEX128, (double[]){real, imaginary}, true);
}

static tdb_expr *array_node(tdb_txn *txn, const tdb_array *array, bool foreign)
{
    TDB_BUILD(txn, tdb_dtype_check(array->dtype));
    TDB_BUILD(txn, tdb_shape_check(array->rank, array->shape));
    size_t strides_size = (size_t)array->rank * sizeof(int64_t);
    tdb_expr *node = tdb_node(&(tdb_expr){TDB_NODE_ARRAY, txn, array->dtype, array->rank,
                                          (int64_t *)array->shape, .foreign = foreign,
                                          .array.data = (char *)array->data},
                              strides_size);
    TDB_PASS(node);
    tdb_window packed;
    tdb_window_packed(&packed, NULL, array->rank, array->shape, tdb_dtype_size(array->dtype));
    memcpy(node->extra, array->strides ? array->strides : packed.stride, strides_size);
    return node;
}

static tdb_expr *wrap(tdb_txn *txn, const tdb_array *array, bool may_change)
{
    tdb_array received = *array;
    received.dtype = tdb_received_dtype(array->dtype);
    return tdb_cast(array_node(txn, &received, may_change), array->dtype);
}

tdb_expr *tdb_wrap(tdb_txn *txn, const tdb_array *array)
{
    return wrap(txn, array, true);
}

tdb_expr *tdb_wrap_fixed(tdb_txn *txn, const tdb_array *array)
{
    return wrap(txn, array, false);
}

tdb_expr *tdb_spilled_node(tdb_txn *txn, tdb_dtype dtype, int rank, const int64_t *shape,
                           tdb_spill *spill)
{
    tdb_expr *node = array_node(txn, &(tdb_array){spill->data, dtype, rank, shape}, false);
    if (tdb_failed(node))
        tdb_spill_free(spill);
    else
        node->array.owned = *spill;
    *spill = (tdb_spill){0};
    return node;
}

static tdb_expr *source_node(tdb_txn *txn, const tdb_source *source)
{
    TDB_BUILD(txn, tdb_dtype_check(source->dtype));
    TDB_BUILD(txn, tdb_shape_check(source->rank, source->shape));
    size_t extra = sizeof(pthread_mutex_t) + (size_t)source->rank * sizeof(int64_t);
    tdb_expr *node = tdb_node(&(tdb_expr){TDB_NODE_SOURCE, txn, tdb_received_dtype(source->dtype),
                                          source->rank, (int64_t *)source->shape,
                                          .foreign = !source->fixed, .source.calls = *source},
                              extra);
    TDB_PASS(node);
    pthread_mutex_init(node->source.turn = node->extra, NULL);
    int64_t *chunks = (int64_t *)(node->source.turn + 1);
    for (int axis = 0; axis < node->rank; axis++)
        chunks[axis] =
            source->chunks ? tdb_min(tdb_max(source->chunks[axis], 1), TDB_MAX_LENGTH) : 1;
    node->source.calls.shape = node->shape;
    node->source.calls.chunks = chunks;
    return node;
}

tdb_expr *tdb_from_source(tdb_txn *txn, const tdb_source *source)
{
    tdb_expr *node = source_node(txn, source);
    if (tdb_failed(node) && source->close)
        source->close(source->context);
    return tdb_cast(node, source->dtype);
}
