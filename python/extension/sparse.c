/* The entries of sparse tensors, in and out. */
#include "binding.h"

/* The bytes of the value of the cells that have no entry. A dense tensor's entries are its
 * non-zeros. */
FUNCTION(fill)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter(node->txn))
        return NULL;
    tdb_scalar fill = {{0}};
    tdb_status status = TDB_OK;
    const size_t size = tdb_dtype_size(tdb_expr_dtype(node->expr));
    if (tdb_expr_sparse(node->expr))
        WITHOUT_GIL(status = tdb_read(tdb_expr_fill(node->expr), &fill, size));
    const bool ok = succeeded(status);
    leave(node->txn);
    return ok ? PyBytes_FromStringAndSize((char *)fill.bytes, (Py_ssize_t)size) : NULL;
}

/* `batch` is a tuple of contiguous arrays: one of int64 for each axis, then the values. */
static bool load_batch(tdb_loader *loader, const tdb_schema *schema, PyObject *batch)
{
    Py_buffer views[TDB_MAX_RANK + 1];
    const int64_t *coordinates[TDB_MAX_RANK + 1];
    const int rank = schema->rank;
    int held = 0;
    for (PyObject *column; held <= rank && (column = PyTuple_GetItem(batch, held)) &&
                           !PyObject_GetBuffer(column, &views[held], PyBUF_SIMPLE);
         held++)
        coordinates[held] = views[held].buf;
    tdb_status status = TDB_OK;
    if (held > rank) {
        size_t count = (size_t)views[rank].len / tdb_dtype_size(schema->dtype);
        for (int axis = 0; axis < rank; axis++)
            if ((size_t)views[axis].len != count * sizeof(int64_t))
                status = tdb_fail(TDB_ESHAPE, "there are not as many coordinates as values");
        if (!status)
            WITHOUT_GIL(status = tdb_loader_add(
                            loader, &(tdb_entries){count, coordinates, views[rank].buf}));
    }
    bool ok = succeeded(status);
    while (held--)
        PyBuffer_Release(&views[held]);
    return ok;
}

FUNCTION(load)
{
    txn_object *txn;
    tdb_schema schema;
    PyObject *batches;
    if (!PyArg_ParseTuple(args, "O!O&O", txn_type, &txn, to_schema, &schema, &batches) ||
        !succeeded(PyIter_Check(batches) ? TDB_OK : tdb_fail(TDB_ETYPE, "expected an iterator")) ||
        !enter(txn))
        return NULL;
    tdb_loader *loader;
    if (!succeeded(tdb_loader_begin(txn->txn, &schema, &loader)))
        return leave_with(txn, NULL, NULL);
    bool ok = true;
    for (PyObject *batch; ok && (batch = PyIter_Next(batches)); Py_DECREF(batch))
        ok = load_batch(loader, &schema, batch);
    tdb_expr *x;
    WITHOUT_GIL(x = tdb_loader_end(loader));
    return leave_with(txn, x, NULL);
}

FUNCTION(entries)
{
    node_object *node;
    return PyArg_ParseTuple(args, "O!", node_type, &node) ? open_cursor(node, tdb_cursor_entries)
                                                          : NULL;
}

static bool extend(PyObject *bytes, const void *data, size_t size)
{
    if (!bytes || !PyByteArray_Check(bytes))
        return succeeded(tdb_fail(TDB_ETYPE, "expected a bytearray"));
    Py_ssize_t old = PyByteArray_Size(bytes);
    if (PyByteArray_Resize(bytes, old + (Py_ssize_t)size))
        return false;
    memcpy(PyByteArray_AsString(bytes) + old, data, size);
    return true;
}

/* Append the next batch to a bytearray for each axis and one for the values. False at the end. */
FUNCTION(next_entries)
{
    node_object *node;
    PyObject *columns;
    if (!PyArg_ParseTuple(args, "O!O", node_type, &node, &columns) || !enter_cursor(node))
        return NULL;
    const tdb_entries *batch;
    tdb_status status;
    WITHOUT_GIL(status = tdb_cursor_next_entries(node->loan->cursor, &batch));
    bool ok = succeeded(status);
    const int rank = tdb_expr_rank(node->expr);
    for (int axis = 0; ok && batch && axis < rank; axis++)
        ok = extend(PyList_GetItem(columns, axis), batch->coordinates[axis],
                    batch->count * sizeof(int64_t));
    if (ok && batch)
        ok = extend(PyList_GetItem(columns, rank), batch->values,
                    batch->count * tdb_dtype_size(tdb_expr_dtype(node->expr)));
    leave(node->txn);
    return ok ? PyBool_FromLong(batch != NULL) : NULL;
}

static bool extend_narrowed(PyObject *bytes, const int64_t *columns, size_t count)
{
    const Py_ssize_t old = PyByteArray_Size(bytes);
    if (PyByteArray_Resize(bytes, old + (Py_ssize_t)(count * sizeof(int32_t))))
        return false;
    int32_t *narrow = (int32_t *)(PyByteArray_AsString(bytes) + old);
    for (size_t i = 0; i < count; i++)
        narrow[i] = (int32_t)columns[i];
    return true;
}

/* Rows ascend, so the end of each is found by doubling a step. */
static void count_by_row(const int64_t *rows, size_t count, int64_t *counts)
{
    for (size_t first = 0, step; first < count; first += step) {
        for (step = 1; first + 2 * step <= count && rows[first + 2 * step - 1] == rows[first];)
            step *= 2;
        counts[rows[first]] += (int64_t)step;
    }
}

/* As next_entries() for a matrix, but rows are only counted, in an int64 for each. Columns are
 * int32 unless they are `wide`. */
FUNCTION(next_row_entries)
{
    node_object *node;
    PyObject *values, *columns;
    Py_buffer counts;
    int wide;
    if (!PyArg_ParseTuple(args, "O!YYpw*", node_type, &node, &values, &columns, &wide, &counts))
        return NULL;
    const tdb_entries *batch = NULL;
    bool ok = enter_cursor(node);
    if (ok) {
        tdb_status status = TDB_OK;
        if (tdb_expr_rank(node->expr) != 2 ||
            counts.len / (Py_ssize_t)sizeof(int64_t) != tdb_expr_shape(node->expr)[0])
            status = tdb_fail(TDB_ESHAPE, "expected a count for each row of a matrix");
        else
            WITHOUT_GIL(status = tdb_cursor_next_entries(node->loan->cursor, &batch));
        if ((ok = succeeded(status)) && batch) {
            const size_t count = batch->count;
            count_by_row(batch->coordinates[0], count, counts.buf);
            ok =
                extend(values, batch->values, count * tdb_dtype_size(tdb_expr_dtype(node->expr))) &&
                (wide ? extend(columns, batch->coordinates[1], count * sizeof(int64_t))
                      : extend_narrowed(columns, batch->coordinates[1], count));
        }
        leave(node->txn);
    }
    PyBuffer_Release(&counts);
    return ok ? PyBool_FromLong(batch != NULL) : NULL;
}

PyMethodDef sparse_functions[] = {
    ENTRY(fill), ENTRY(load), ENTRY(entries), ENTRY(next_entries), ENTRY(next_row_entries), {0}};
