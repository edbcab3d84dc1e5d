/* The readers that a store's values share. Each thread has one for a version, for as long as any
 * node belongs to it, so values that are made together are evaluated together. */
#include "binding.h"

/* Whether this thread can use it without waiting for another, or meeting its own call. */
static bool is_at_hand(const txn_object *txn)
{
    return is_live(txn) && !txn->user && txn->maker == PyThread_get_thread_ident();
}

/* Polling touches only shared memory, unless the store's lock file is out of reach. */
static bool poll_version(store_object *store, uint64_t *version)
{
    tdb_status status;
    WITHOUT_GIL(status = tdb_poll(store->db, version));
    return succeeded(status);
}

FUNCTION(present)
{
    store_object *store;
    uint64_t version = UINT64_MAX;
    if (!PyArg_ParseTuple(args, "O!", store_type, &store) ||
        (store->readers && !poll_version(store, &version)))
        return NULL;
    for (txn_object *txn = store->readers; txn && txn->state.version >= version; txn = txn->older)
        if (is_at_hand(txn) && txn->state.version == version)
            return Py_NewRef((PyObject *)txn);
    txn_object *txn = begin(store, TDB_READ, NULL, NULL);
    if (!txn)
        return NULL;
    if ((txn->older = store->readers))
        txn->older->link = &txn->older;
    txn->link = &store->readers;
    store->readers = txn;
    return (PyObject *)txn;
}

void unshare_reader(txn_object *txn)
{
    if (txn->link && (*txn->link = txn->older))
        txn->older->link = txn->link;
    txn->link = NULL;
}

/* One that is in a call ends when it is dropped. */
FUNCTION(end_readers)
{
    store_object *store;
    if (!PyArg_ParseTuple(args, "O!", store_type, &store))
        return NULL;
    while (store->readers) {
        txn_object *txn = (txn_object *)Py_NewRef((PyObject *)store->readers);
        unshare_reader(txn);
        txn->maker = 0;
        if (!txn->user && is_live(txn))
            Py_XDECREF(end(txn, false));
        Py_DECREF(txn);
    }
    return only_if(!PyErr_Occurred(), NONE);
}

/* The transaction of a node, or None unless it is at hand. */
FUNCTION(txn_at_hand)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node))
        return NULL;
    return is_at_hand(node->txn) ? Py_NewRef((PyObject *)node->txn) : NONE;
}

/* The same, or None only if it has ended or belongs to the parent process. */
FUNCTION(txn_of)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node))
        return NULL;
    return is_live(node->txn) ? Py_NewRef((PyObject *)node->txn) : NONE;
}

static tdb_status look_up(store_object *store, const char *name, uint64_t *version)
{
    tdb_txn *txn;
    tdb_status status = tdb_begin(store->db, TDB_READ_BRIEFLY, &txn);
    if (!status) {
        *version = tdb_txn_version(txn);
        status = tdb_expr_status(tdb_ref(txn, name));
    }
    tdb_abort(txn);
    return status;
}

/* Raises unless the tensor is there. While nothing is committed, having seen it saves a reader. */
FUNCTION(check_name)
{
    store_object *store;
    const char *name;
    uint64_t version;
    tdb_status status;
    if (!PyArg_ParseTuple(args, "O!s", store_type, &store, &name) || !poll_version(store, &version))
        return NULL;
    PyObject *key = PyTuple_GetItem(args, 1);
    const bool is_plain = PyUnicode_CheckExact(key);
    if (is_plain && version == store->version && PySet_Contains(store->names, key))
        return NONE;
    WITHOUT_GIL(status = look_up(store, name, &version));
    if (!succeeded(status))
        return NULL;
    if (version != store->version)
        PySet_Clear(store->names);
    store->version = version;
    return only_if(!is_plain || !PySet_Add(store->names, key), NONE);
}

PyMethodDef reader_functions[] = {ENTRY(present), ENTRY(end_readers), ENTRY(txn_at_hand),
                                  ENTRY(txn_of),  ENTRY(check_name),  {0}};
