/* Text, in and out as lists of str and None. */
#include "binding.h"

#include <math.h>

enum { BATCH = 1024 };

static bool take_text(PyObject *item, PyObject *missing, const char **text, size_t *size)
{
    Py_ssize_t length = 0;
    *text = NULL;
    if (PyUnicode_Check(item))
        *text = PyUnicode_AsUTF8AndSize(item, &length);
    else if (PyBytes_Check(item))
        PyBytes_AsStringAndSize(item, (char **)text, &length);
    else if (item == Py_None || item == missing ||
             (PyFloat_Check(item) && isnan(PyFloat_AsDouble(item))))
        return true;
    else
        succeeded(
            tdb_fail(TDB_ETYPE, "an array of objects must hold text: str, bytes, None or NaN"));
    *size = (size_t)length;
    return *text;
}

static bool load_list(tdb_text_loader *loader, PyObject *list, PyObject *missing)
{
    const char *texts[BATCH];
    size_t sizes[BATCH];
    const Py_ssize_t length = PyList_Size(list);
    for (Py_ssize_t at = 0; at < length;) {
        size_t count = 0;
        for (; count < BATCH && at < length; count++, at++)
            if (!take_text(PyList_GetItem(list, at), missing, &texts[count], &sizes[count]))
                return false;
        if (!succeeded(tdb_text_loader_add(loader, count, texts, sizes)))
            return false;
    }
    return length >= 0;
}

FUNCTION(load_texts)
{
    txn_object *txn;
    lengths shape;
    PyObject *lists, *missing;
    if (!PyArg_ParseTuple(args, "O!O&OO", txn_type, &txn, to_lengths, &shape, &lists, &missing) ||
        !succeeded(PyIter_Check(lists) ? TDB_OK : tdb_fail(TDB_ETYPE, "expected an iterator")) ||
        !enter(txn))
        return NULL;
    tdb_text_loader *loader;
    if (!succeeded(tdb_text_loader_begin(txn->txn, &loader)))
        return leave_with(txn, NULL, NULL);
    bool ok = true;
    for (PyObject *list; ok && (list = PyIter_Next(lists)); Py_DECREF(list))
        ok = load_list(loader, list, missing);
    return leave_with(txn, tdb_text_loader_end(loader, shape.count, shape.items), NULL);
}

/* Texts wait here, each with its NUL, so that the GIL is taken once for many. */
typedef struct delivery {
    PyObject *receive;
    size_t count, used;
    bool is_missing[BATCH];
    char chars[64 * BATCH];
} delivery;

/* Pass on those that wait, and then `last` unless it is NULL. */
static bool deliver(delivery *d, const char *last)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *list = PyList_New(0);
    const char *next = d->chars;
    bool ok = list;
    for (size_t i = 0; ok && i < d->count; i++, next += strlen(next) + 1)
        ok = append_new(list, d->is_missing[i] ? NONE : PyUnicode_FromString(next));
    ok = ok && (!last || append_new(list, PyUnicode_FromString(last)));
    PyObject *result = ok ? PyObject_CallFunctionObjArgs(d->receive, list, NULL) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(list);
    PyGILState_Release(state);
    d->count = d->used = 0;
    return result;
}

static bool gather_text(void *context, const char *text)
{
    delivery *d = context;
    const size_t size = text ? strlen(text) + 1 : 1;
    if (text && d->used + size > sizeof d->chars - BATCH)
        return deliver(d, text);
    memcpy(d->chars + d->used, text ? text : "", size);
    d->used += size;
    d->is_missing[d->count++] = !text;
    return d->count < BATCH || deliver(d, NULL);
}

FUNCTION(read_texts)
{
    node_object *node;
    delivery *d = PyMem_Malloc(sizeof *d);
    if (!d)
        return PyErr_NoMemory();
    d->count = d->used = 0;
    bool ok = PyArg_ParseTuple(args, "O!O", node_type, &node, &d->receive);
    if (ok)
        RUN(ok, node->txn, tdb_read_texts(node->expr, gather_text, d));
    ok = ok && deliver(d, NULL);
    PyMem_Free(d);
    return ok ? NONE : NULL;
}

static PyObject *build_from(PyObject *args, tdb_expr *(*build)(tdb_expr *))
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter(node->txn))
        return NULL;
    tdb_expr *x;
    WITHOUT_GIL(x = build(node->expr));
    return leave_with(node->txn, x, node->memory);
}

FUNCTION(text_codes)
{
    return build_from(args, tdb_text_codes);
}

FUNCTION(text_words)
{
    return build_from(args, tdb_text_words);
}

FUNCTION(text_kind)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !check_live(node->txn))
        return NULL;
    return PyLong_FromLong(tdb_expr_text_kind(node->expr));
}

PyMethodDef text_functions[] = {ENTRY(load_texts), ENTRY(read_texts), ENTRY(text_codes),
                                ENTRY(text_words), ENTRY(text_kind),  {0}};
