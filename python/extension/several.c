/* Several results from one pass. Each function takes a tuple of nodes of one transaction. */
#include "binding.h"

typedef struct several {
    operands all;
    size_t count;
    tdb_expr **values;
} several;

static void *zeroed(size_t count, size_t size)
{
    void *items = PyMem_Calloc(count, size);
    return items ? items : PyErr_NoMemory();
}

/* Free `s` whether or not this succeeds. */
static bool collect(PyObject *nodes, several *s)
{
    s->count = (size_t)PyTuple_Size(nodes);
    if (!(s->values = zeroed(s->count, sizeof(tdb_expr *))))
        return false;
    for (size_t i = 0; i < s->count; i++) {
        PyObject *node = PyTuple_GetItem(nodes, (Py_ssize_t)i);
        if (!Py_IS_TYPE(node, node_type))
            return succeeded(tdb_fail(TDB_EMISUSE, "this is not a node"));
        if (!(s->values[i] = operand_of(&s->all, node)))
            return false;
    }
    return true;
}

static void free_several(several *s)
{
    PyMem_Free(s->values);
    Py_XDECREF(s->all.memory);
}

static bool get_buffers(PyObject *arrays, const several *s, Py_buffer *views, tdb_buffer *buffers)
{
    for (size_t i = 0; i < s->count; i++) {
        PyObject *array = PyTuple_GetItem(arrays, (Py_ssize_t)i);
        if (!array || PyObject_GetBuffer(array, &views[i], PyBUF_CONTIG))
            return false;
        const tdb_dtype dtype = tdb_expr_dtype(s->values[i]);
        buffers[i] =
            (tdb_buffer){dtype, views[i].buf, (size_t)views[i].len / tdb_dtype_size(dtype)};
    }
    return true;
}

FUNCTION(read_many)
{
    several s = {0};
    PyObject *nodes, *arrays;
    Py_buffer *views = NULL;
    tdb_buffer *buffers = NULL;
    bool ok = PyArg_ParseTuple(args, "O!O!O!", txn_type, &s.all.txn, &PyTuple_Type, &nodes,
                               &PyTuple_Type, &arrays) &&
              collect(nodes, &s) && (views = zeroed(s.count, sizeof *views)) &&
              (buffers = zeroed(s.count, sizeof *buffers)) && check_live(s.all.txn) &&
              get_buffers(arrays, &s, views, buffers);
    if (ok)
        RUN(ok, s.all.txn, tdb_read_many(s.count, s.values, buffers));
    for (size_t i = 0; views && i < s.count; i++)
        PyBuffer_Release(&views[i]);
    PyMem_Free(views);
    PyMem_Free(buffers);
    free_several(&s);
    return ok ? NONE : NULL;
}

/* The results are retained, since making each node leaves the transaction. */
static tdb_status compute_and_retain(const several *s)
{
    const tdb_status status = tdb_compute_many(s->count, s->values, s->values);
    for (size_t i = 0; !status && i < s->count; i++)
        tdb_retain(s->values[i]);
    return status;
}

static bool append_result(PyObject *list, txn_object *txn, tdb_expr *retained)
{
    PyObject *node = enter(txn) ? leave_with(txn, retained, NULL) : NULL;
    if (node && enter(txn)) {
        tdb_release(retained);
        leave(txn);
    }
    return append_new(list, node) && !PyErr_Occurred();
}

FUNCTION(persist_many)
{
    several s = {0};
    PyObject *nodes, *list = NULL;
    bool ok = PyArg_ParseTuple(args, "O!O!", txn_type, &s.all.txn, &PyTuple_Type, &nodes) &&
              collect(nodes, &s) && (list = PyList_New(0));
    if (ok)
        RUN(ok, s.all.txn, compute_and_retain(&s));
    for (size_t i = 0; ok && i < s.count; i++)
        ok = append_result(list, s.all.txn, s.values[i]);
    free_several(&s);
    return only_if(ok, list);
}

FUNCTION(store_many)
{
    several s = {0};
    PyObject *nodes, *keys;
    const char **names = NULL;
    bool ok = PyArg_ParseTuple(args, "O!O!O!", txn_type, &s.all.txn, &PyTuple_Type, &keys,
                               &PyTuple_Type, &nodes) &&
              collect(nodes, &s) && (names = zeroed(s.count, sizeof *names));
    for (size_t i = 0; ok && i < s.count; i++) {
        PyObject *key = PyTuple_GetItem(keys, (Py_ssize_t)i);
        ok = key && PyArg_Parse(key, "s", &names[i]);
    }
    if (ok)
        RUN(ok, s.all.txn, tdb_store_many(s.count, names, s.values));
    PyMem_Free(names);
    free_several(&s);
    return ok ? NONE : NULL;
}

PyMethodDef several_functions[] = {ENTRY(read_many), ENTRY(persist_many), ENTRY(store_many), {0}};
