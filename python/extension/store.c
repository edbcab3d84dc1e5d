/* Store handles. One closes when nothing refers to it, so no call can outlive it. */
#include "binding.h"

#include <unistd.h>

/* An exception stays set on this thread, where succeeded() finds it. */
bool on_progress(void *callback, const tdb_progress *progress)
{
    if (!callback && gettid() != getpid())
        return true; /* only the main thread handles signals */
    PyGILState_STATE state = PyGILState_Ensure();
    if (!PyErr_Occurred() && !PyErr_CheckSignals() && callback)
        Py_XDECREF(PyObject_CallFunction(callback, "sKK", progress->stage,
                                         (unsigned long long)progress->done,
                                         (unsigned long long)progress->total));
    bool go_on = !PyErr_Occurred();
    PyGILState_Release(state);
    return go_on;
}

void store_dealloc(PyObject *self)
{
    store_object *store = (store_object *)self;
    WITHOUT_GIL((store->provisional ? tdb_close_unused : tdb_close)(store->db));
    Py_XDECREF(store->progress);
    Py_XDECREF(store->names);
    free_object(self);
}

FUNCTION(open)
{
    const char *path;
    int create, read_only, threads;
    Py_ssize_t memory;
    double timeout;
    PyObject *progress;
    if (!PyArg_ParseTuple(args, "yppindO", &path, &create, &read_only, &threads, &memory, &timeout,
                          &progress))
        return NULL;
    store_object *store = (store_object *)PyType_GenericAlloc(store_type, 0);
    if (!store)
        return NULL;
    if (!(store->names = PySet_New(NULL)))
        return only_if(false, (PyObject *)store);
    store->progress = progress == Py_None ? NULL : Py_NewRef(progress);
    const tdb_options options = {create,  read_only,   threads,        (size_t)memory,
                                 timeout, on_progress, store->progress};
    tdb_status status;
    WITHOUT_GIL(status = tdb_open(path, &options, &store->db));
    return only_if(succeeded(status), (PyObject *)store);
}

FUNCTION(make_provisional)
{
    store_object *store;
    if (!PyArg_ParseTuple(args, "O!", store_type, &store))
        return NULL;
    store->provisional = true;
    return NONE;
}

PyMethodDef store_functions[] = {ENTRY(open), ENTRY(make_provisional), {0}};
