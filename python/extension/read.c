/* What an expression is, and its values. */
#include "binding.h"

/* These three read what never changes, so they do not wait for the transaction's user. */
FUNCTION(form)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !check_live(node->txn))
        return NULL;
    const tdb_expr *x = node->expr;
    return Py_BuildValue("NiO", from_lengths(tdb_expr_rank(x), tdb_expr_shape(x)),
                         tdb_expr_dtype(x), tdb_expr_sparse(x) ? Py_True : Py_False);
}

FUNCTION(grouped)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !check_live(node->txn))
        return NULL;
    return PyBool_FromLong(tdb_expr_grouped(node->expr));
}

FUNCTION(dims)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !check_live(node->txn))
        return NULL;
    PyObject *list = PyList_New(0);
    for (int axis = 0; list && is_live(node->txn) && axis < tdb_expr_rank(node->expr); axis++)
        list = only_if(append_new(list, Py_BuildValue("z", tdb_expr_dim(node->expr, axis))), list);
    return list;
}

static bool collect_operand(void *list, const char *name, tdb_state state)
{
    return append_new(list, Py_BuildValue("s(KK)", name, (unsigned long long)state.store,
                                          (unsigned long long)state.version));
}

FUNCTION(operands)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter(node->txn))
        return NULL;
    PyObject *list = PyList_New(0);
    const bool ok = list && succeeded(tdb_expr_operands(node->expr, collect_operand, list));
    leave(node->txn);
    return only_if(ok, list);
}

FUNCTION(origin)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter(node->txn))
        return NULL;
    tdb_expr *origin = tdb_expr_origin(node->expr);
    PyObject *list = PyList_New(0);
    const bool ok =
        list && (!origin || succeeded(tdb_expr_operands(origin, collect_operand, list)));
    leave(node->txn);
    PyObject *found = ok ? Py_NewRef(origin ? PyList_GetItem(list, 0) : Py_None) : NULL;
    Py_XDECREF(list);
    return found;
}

FUNCTION(label_states)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter(node->txn))
        return NULL;
    const int rank = tdb_expr_rank(node->expr);
    char states[TDB_MAX_RANK];
    tdb_status status = TDB_OK;
    for (int axis = 0; axis < rank && !status; axis++) {
        tdb_label_state state = TDB_LABELS_NONE;
        WITHOUT_GIL(status = tdb_expr_label_state(node->expr, axis, &state));
        states[axis] = (char)state;
    }
    const bool ok = succeeded(status);
    leave(node->txn);
    return ok ? PyBytes_FromStringAndSize(states, rank) : NULL;
}

static tdb_status read_into(tdb_expr *x, const Py_buffer *out)
{
    bool fits =
        out->ndim == tdb_expr_rank(x) && (size_t)out->itemsize == tdb_dtype_size(tdb_expr_dtype(x));
    for (int axis = 0; fits && axis < out->ndim; axis++)
        fits = out->shape[axis] == tdb_expr_shape(x)[axis];
    return fits ? tdb_read_strided(x, out->buf, out->strides)
                : tdb_fail(TDB_ESHAPE, "the array does not have the shape of the tensor");
}

FUNCTION(read)
{
    node_object *node;
    PyObject *array;
    Py_buffer out;
    if (!PyArg_ParseTuple(args, "O!O", node_type, &node, &array) ||
        PyObject_GetBuffer(array, &out, PyBUF_STRIDES | PyBUF_WRITABLE))
        return NULL;
    bool ok;
    RUN(ok, node->txn, read_into(node->expr, &out));
    PyBuffer_Release(&out);
    return ok ? NONE : NULL;
}

FUNCTION(show)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node))
        return NULL;
    PyObject *pieces = PyList_New(0);
    RETURN_RUN(pieces, node->txn, tdb_print(node->expr, TDB_STYLE_TEXT, collect_text, pieces));
}

FUNCTION(expr_attr)
{
    node_object *node;
    const char *key;
    if (!PyArg_ParseTuple(args, "O!s", node_type, &node, &key))
        return NULL;
    PyObject *pieces = PyList_New(0);
    RETURN_RUN(pieces, node->txn, tdb_expr_attr(node->expr, key, collect_text, pieces));
}

FUNCTION(explain)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node))
        return NULL;
    PyObject *lines = PyList_New(0);
    RETURN_RUN(lines, node->txn, tdb_explain(node->expr, collect_text, lines));
}

PyObject *open_cursor(node_object *node, tdb_status (*open)(tdb_expr *, tdb_cursor **))
{
    txn_object *txn = node->txn;
    if (!enter(txn))
        return NULL;
    tdb_cursor *cursor = NULL;
    tdb_status status;
    WITHOUT_GIL(status = open(node->expr, &cursor));
    return leave_with_loan(txn, (loan){.expr = node->expr, .cursor = cursor}, node->memory, status);
}

bool enter_cursor(node_object *node)
{
    return ENTER_LOAN(node, cursor);
}

static tdb_status open_blocks(tdb_expr *x, tdb_cursor **cursor)
{
    return tdb_cursor_blocks(x, TDB_ORDER_ANY, cursor);
}

FUNCTION(blocks)
{
    node_object *node;
    return PyArg_ParseTuple(args, "O!", node_type, &node) ? open_cursor(node, open_blocks) : NULL;
}

static PyObject *from_block(const tdb_block *block)
{
    const tdb_array *array = &block->array;
    Py_ssize_t size = (Py_ssize_t)tdb_dtype_size(array->dtype);
    for (int axis = 0; axis < array->rank; axis++)
        size *= array->shape[axis];
    return Py_BuildValue("NNN", from_lengths(array->rank, block->start),
                         from_lengths(array->rank, array->shape),
                         PyByteArray_FromStringAndSize(array->data, size));
}

FUNCTION(next_block)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter_cursor(node))
        return NULL;
    const tdb_block *block;
    tdb_status status;
    WITHOUT_GIL(status = tdb_cursor_next_block(node->loan->cursor, &block));
    PyObject *result = !succeeded(status) ? NULL : block ? from_block(block) : NONE;
    leave(node->txn);
    return result;
}

PyMethodDef read_functions[] = {
    ENTRY(form),         ENTRY(grouped),   ENTRY(dims), ENTRY(operands), ENTRY(origin),
    ENTRY(label_states), ENTRY(read),      ENTRY(show), ENTRY(explain),  ENTRY(blocks),
    ENTRY(next_block),   ENTRY(expr_attr), {0}};
