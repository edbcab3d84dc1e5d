/* Values that Python supplies box by box, whenever an evaluation needs them. */
#include "binding.h"

/* What a source raised, by the thread whose call it ends. The source may have run on another. */
static PyObject *raised;

/* The first exception of a call is the one that it ends with. */
static void hand_over_exception(const txn_object *txn)
{
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback)
        PyException_SetTraceback(error, traceback);
    PyObject *user = PyLong_FromUnsignedLong(txn->user);
    if (user && !PyDict_Contains(raised, user))
        PyDict_SetItem(raised, user, error);
    PyErr_Clear();
    Py_XDECREF(user);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
}

bool raise_from_source(void)
{
    if (!raised || !PyDict_Size(raised))
        return false;
    PyObject *user = PyLong_FromUnsignedLong(PyThread_get_thread_ident());
    PyObject *error = user ? Py_XNewRef(PyDict_GetItem(raised, user)) : NULL;
    if (error && !PyDict_DelItem(raised, user))
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(user);
    Py_XDECREF(error);
    return PyErr_Occurred();
}

static bool copy_values(PyObject *array, void *out, int64_t bytes)
{
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_ND))
        return false;
    const bool fits = view.len == bytes;
    if (fits)
        memcpy(out, view.buf, (size_t)bytes);
    else
        PyErr_SetString(PyExc_ValueError, "a source gave a block of the wrong size");
    PyBuffer_Release(&view);
    return fits;
}

/* The context is the arguments of source(), which the node keeps. */
static tdb_status read_box(void *context, const int64_t *start, const int64_t *count, void *out)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    const int rank = (int)PyTuple_Size(PyTuple_GetItem(context, 3));
    int64_t bytes = (int64_t)tdb_dtype_size((tdb_dtype)PyLong_AsLong(PyTuple_GetItem(context, 2)));
    for (int axis = 0; axis < rank; axis++)
        bytes *= count[axis];
    PyObject *array = PyErr_Occurred() ? NULL
                                       : PyObject_CallFunction(PyTuple_GetItem(context, 1), "NN",
                                                               from_lengths(rank, start),
                                                               from_lengths(rank, count));
    const bool ok = array && copy_values(array, out, bytes);
    if (!ok)
        hand_over_exception((const txn_object *)PyTuple_GetItem(context, 0));
    Py_XDECREF(array);
    PyGILState_Release(state);
    return ok ? TDB_OK : tdb_fail(TDB_EINVAL, "a source in Python failed");
}

FUNCTION(source)
{
    txn_object *txn;
    PyObject *read;
    int dtype;
    lengths shape, chunks;
    if (!PyArg_ParseTuple(args, "O!OiO&O&", txn_type, &txn, &read, &dtype, to_lengths, &shape,
                          to_lengths, &chunks) ||
        !succeeded(check_chunks(&chunks, shape.count)) || !(raised || (raised = PyDict_New())) ||
        !enter(txn))
        return NULL;
    const tdb_source source = {dtype,        shape.count,      shape.items,
                               chunks.items, .read = read_box, .context = args,
                               .fixed = true};
    return leave_with(txn, tdb_from_source(txn->txn, &source), args);
}

PyMethodDef source_functions[] = {ENTRY(source), {0}};
