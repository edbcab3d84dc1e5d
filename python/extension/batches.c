/* Rows in batches. */
#include "binding.h"

FUNCTION(batches)
{
    operands all = {0};
    PyObject *nodes;
    int shuffle, drop_last;
    unsigned long long seed, epoch;
    tdb_batch_options how = {0};
    if (!PyArg_ParseTuple(args, "O!O!LppKKLiiii", txn_type, &all.txn, &PyTuple_Type, &nodes,
                          &how.size, &shuffle, &drop_last, &seed, &epoch, &how.run, &how.rank,
                          &how.ranks, &how.worker, &how.workers) ||
        !enter(all.txn))
        return NULL;
    how.shuffle = shuffle;
    how.drop_last = drop_last;
    how.seed = seed;
    how.epoch = epoch;
    const size_t count = (size_t)PyTuple_Size(nodes);
    tdb_expr **values = PyMem_Calloc(count, sizeof(tdb_expr *));
    bool ok = values || PyErr_NoMemory();
    for (size_t i = 0; ok && i < count; i++)
        ok = (values[i] = operand_of(&all, PyTuple_GetItem(nodes, (Py_ssize_t)i)));
    tdb_cursor *cursor = NULL;
    tdb_status status = TDB_OK;
    if (ok)
        WITHOUT_GIL(status = tdb_cursor_batches(count, values, &how, &cursor));
    PyObject *node = leave_with_loan(all.txn, (loan){.cursor = cursor}, all.memory, status);
    Py_XDECREF(all.memory);
    PyMem_Free(values);
    return node;
}

static PyObject *copy_of(const void *data, tdb_dtype dtype, int64_t count)
{
    return PyByteArray_FromStringAndSize(data, count * (int64_t)tdb_dtype_size(dtype));
}

/* The bytes of its cells; or of its values, columns and pointers, and the dtype of the last two. */
static PyObject *from_part(const tdb_batch_part *part, int64_t rows)
{
    int64_t cells = 1;
    for (int axis = 0; axis < part->values.rank; axis++)
        cells *= part->values.shape[axis];
    PyObject *values = copy_of(part->values.data, part->values.dtype, cells);
    if (!values || !part->pointers)
        return values;
    return Py_BuildValue("NNNi", values, copy_of(part->columns, part->index_dtype, cells),
                         copy_of(part->pointers, part->index_dtype, rows + 1), part->index_dtype);
}

static PyObject *from_batch(const tdb_row_batch *batch)
{
    PyObject *list = Py_BuildValue("[N]", copy_of(batch->rows, TDB_INT64, batch->size));
    for (size_t i = 0; list && i < batch->count; i++)
        list = only_if(append_new(list, from_part(&batch->parts[i], batch->size)), list);
    return list;
}

/* The numbers of the rows, and then each part. None at the end. */
FUNCTION(next_batch)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter_cursor(node))
        return NULL;
    const tdb_row_batch *batch;
    tdb_status status;
    WITHOUT_GIL(status = tdb_cursor_next_batch(node->loan->cursor, &batch));
    PyObject *result = !succeeded(status) ? NULL : batch ? from_batch(batch) : NONE;
    leave(node->txn);
    return result;
}

PyMethodDef batch_functions[] = {ENTRY(batches), ENTRY(next_batch), {0}};
