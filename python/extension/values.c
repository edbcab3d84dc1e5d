/* Plain values, between Python and C. */
#include "binding.h"

int to_lengths(PyObject *tuple, void *result)
{
    lengths *list = result;
    *list = (lengths){.given = tuple != Py_None};
    Py_ssize_t count = list->given ? PyTuple_Size(tuple) : 0;
    if (count > TDB_MAX_RANK)
        return succeeded(
            tdb_fail(TDB_ELIMIT, "a tensor has at most %d axes, not %zd", TDB_MAX_RANK, count));
    for (; list->count < count && !PyErr_Occurred(); list->count++)
        list->items[list->count] = PyLong_AsLongLong(PyTuple_GetItem(tuple, list->count));
    return !PyErr_Occurred();
}

int to_state(PyObject *tuple, void *result)
{
    unsigned long long store, version;
    if (!PyArg_ParseTuple(tuple, "KK", &store, &version))
        return false;
    *(tdb_state *)result = (tdb_state){store, version};
    return true;
}

int to_dims(PyObject *tuple, void *result)
{
    dim_names *dims = result;
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count > TDB_MAX_RANK)
        return succeeded(tdb_fail(TDB_ESHAPE, "%zd names are too many", count));
    for (dims->count = 0; dims->count < count && !PyErr_Occurred(); dims->count++)
        PyArg_Parse(PyTuple_GetItem(tuple, dims->count), "z", &dims->items[dims->count]);
    return !PyErr_Occurred();
}

tdb_status check_chunks(const lengths *chunks, int rank)
{
    if (!chunks->given || chunks->count == rank)
        return TDB_OK;
    return tdb_fail(TDB_ESHAPE, "the tensor has %d axes, but chunks are given for %d", rank,
                    chunks->count);
}

int to_schema(PyObject *tuple, void *result)
{
    tdb_schema *schema = result;
    lengths shape, chunks;
    int dtype, sparse;
    const char *fill;
    Py_ssize_t size;
    double tolerance = 0;
    if (!PyArg_ParseTuple(tuple, "iO&O&py#|d", &dtype, to_lengths, &shape, to_lengths, &chunks,
                          &sparse, &fill, &size, &tolerance) ||
        !succeeded(check_chunks(&chunks, shape.count)))
        return false;
    if ((size_t)size != tdb_dtype_size(dtype))
        return succeeded(tdb_fail(TDB_ESHAPE, "the fill value must be a single number"));
    *schema = (tdb_schema){dtype, shape.count, .sparse = sparse, .tolerance = tolerance};
    memcpy(schema->shape, shape.items, sizeof schema->shape);
    memcpy(schema->chunks, chunks.items, sizeof schema->chunks);
    memcpy(&schema->fill, fill, (size_t)size);
    return true;
}

PyObject *from_lengths(int count, const int64_t *items)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(items[i]);
        tuple = only_if(item && !PyTuple_SetItem(tuple, i, item), tuple);
    }
    return tuple;
}

bool append_new(PyObject *list, PyObject *item)
{
    bool ok = item && !PyList_Append(list, item);
    Py_XDECREF(item);
    return ok;
}

bool collect_text(void *list, const char *text)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool ok = append_new(list, PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace"));
    PyGILState_Release(state);
    return ok;
}
