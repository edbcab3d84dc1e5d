/* Tensors by name, their attributes, and snapshots. */
#include "binding.h"

FUNCTION(names)
{
    txn_object *txn;
    if (!PyArg_ParseTuple(args, "O!", txn_type, &txn))
        return NULL;
    PyObject *list = PyList_New(0);
    RETURN_RUN(list, txn, tdb_list(txn->txn, collect_text, list));
}

FUNCTION(exists)
{
    txn_object *txn;
    const char *name;
    bool ok, exists = false;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &name))
        return NULL;
    RUN(ok, txn, tdb_exists(txn->txn, name, &exists));
    return ok ? PyBool_FromLong(exists) : NULL;
}

FUNCTION(create)
{
    txn_object *txn;
    const char *name;
    tdb_schema schema;
    if (!PyArg_ParseTuple(args, "O!sO&", txn_type, &txn, &name, to_schema, &schema))
        return NULL;
    RETURN_RUN(NONE, txn, tdb_create(txn->txn, name, &schema));
}

FUNCTION(describe)
{
    txn_object *txn;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &name))
        return NULL;
    tdb_info info;
    bool ok;
    RUN(ok, txn, tdb_describe(txn->txn, name, &info));
    if (!ok)
        return NULL;
    const tdb_schema *schema = &info.schema;
    return Py_BuildValue(
        "Ny#KKd", schema->sparse ? NONE : from_lengths(schema->rank, schema->chunks),
        schema->fill.bytes, (Py_ssize_t)tdb_dtype_size(schema->dtype),
        (unsigned long long)info.entries, (unsigned long long)info.stored_bytes, schema->tolerance);
}

static PyObject *with_name(PyObject *args, tdb_status (*call)(tdb_txn *, const char *))
{
    txn_object *txn;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &name))
        return NULL;
    RETURN_RUN(NONE, txn, call(txn->txn, name));
}

static PyObject *with_lengths(PyObject *args,
                              tdb_status (*call)(tdb_txn *, const char *, int, const int64_t *))
{
    txn_object *txn;
    const char *name;
    lengths list;
    if (!PyArg_ParseTuple(args, "O!sO&", txn_type, &txn, &name, to_lengths, &list))
        return NULL;
    RETURN_RUN(NONE, txn, call(txn->txn, name, list.count, list.given ? list.items : NULL));
}

#define FORWARD(name, how)            \
    FUNCTION(name)                    \
    {                                 \
        return how(args, tdb_##name); \
    }

FORWARD(drop, with_name)
FORWARD(snapshot_create, with_name)
FORWARD(snapshot_delete, with_name)
FORWARD(resize, with_lengths)
FORWARD(rechunk, with_lengths)

FUNCTION(snapshot_restore)
{
    txn_object *txn;
    const char *name;
    char kept[TDB_MAX_NAME + 1];
    bool ok;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &name))
        return NULL;
    RUN(ok, txn, tdb_snapshot_restore_keeping(txn->txn, name, kept));
    return ok ? PyUnicode_FromString(kept) : NULL;
}

FUNCTION(trim)
{
    txn_object *txn;
    const char *name;
    long long count;
    int axis;
    if (!PyArg_ParseTuple(args, "O!sLi", txn_type, &txn, &name, &count, &axis))
        return NULL;
    RETURN_RUN(NONE, txn, tdb_trim(txn->txn, name, count, axis));
}

FUNCTION(rename)
{
    txn_object *txn;
    const char *name, *new_name;
    if (!PyArg_ParseTuple(args, "O!ss", txn_type, &txn, &name, &new_name))
        return NULL;
    RETURN_RUN(NONE, txn, tdb_rename(txn->txn, name, new_name));
}

FUNCTION(set_dims)
{
    txn_object *txn;
    const char *name;
    dim_names dims;
    if (!PyArg_ParseTuple(args, "O!sO&", txn_type, &txn, &name, to_dims, &dims))
        return NULL;
    RETURN_RUN(NONE, txn, tdb_set_dims(txn->txn, name, dims.count, dims.items));
}

FUNCTION(attr_set)
{
    txn_object *txn;
    const char *owner, *key, *json;
    int dtype = TDB_AUTO;
    if (!PyArg_ParseTuple(args, "O!ssz|i", txn_type, &txn, &owner, &key, &json, &dtype))
        return NULL;
    RETURN_RUN(NONE, txn, tdb_attr_set_as(txn->txn, owner, key, json, (tdb_dtype)dtype));
}

FUNCTION(attr_dtype)
{
    txn_object *txn;
    const char *owner, *key;
    tdb_dtype dtype;
    bool ok;
    if (!PyArg_ParseTuple(args, "O!ss", txn_type, &txn, &owner, &key))
        return NULL;
    RUN(ok, txn, tdb_attr_dtype(txn->txn, owner, key, &dtype));
    return ok ? PyLong_FromLong(dtype) : NULL;
}

FUNCTION(attr_get)
{
    txn_object *txn;
    const char *owner, *key;
    if (!PyArg_ParseTuple(args, "O!ss", txn_type, &txn, &owner, &key))
        return NULL;
    PyObject *pieces = PyList_New(0);
    RETURN_RUN(pieces, txn, tdb_attr_get(txn->txn, owner, key, collect_text, pieces));
}

FUNCTION(attr_list)
{
    txn_object *txn;
    const char *owner;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &owner))
        return NULL;
    PyObject *keys = PyList_New(0);
    RETURN_RUN(keys, txn, tdb_attr_list(txn->txn, owner, collect_text, keys));
}

static bool collect_snapshot(void *list, const tdb_snapshot *snapshot)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool ok =
        append_new(list, Py_BuildValue("sKL", snapshot->name, (unsigned long long)snapshot->version,
                                       (long long)snapshot->time));
    PyGILState_Release(state);
    return ok;
}

FUNCTION(snapshot_list)
{
    txn_object *txn;
    if (!PyArg_ParseTuple(args, "O!", txn_type, &txn))
        return NULL;
    PyObject *list = PyList_New(0);
    RETURN_RUN(list, txn, tdb_snapshot_list(txn->txn, collect_snapshot, list));
}

PyMethodDef catalog_functions[] = {ENTRY(names),
                                   ENTRY(exists),
                                   ENTRY(create),
                                   ENTRY(describe),
                                   ENTRY(drop),
                                   ENTRY(rename),
                                   ENTRY(resize),
                                   ENTRY(trim),
                                   ENTRY(rechunk),
                                   ENTRY(set_dims),
                                   ENTRY(attr_set),
                                   ENTRY(attr_get),
                                   ENTRY(attr_dtype),
                                   ENTRY(attr_list),
                                   ENTRY(snapshot_create),
                                   ENTRY(snapshot_list),
                                   ENTRY(snapshot_delete),
                                   ENTRY(snapshot_restore),
                                   {0}};
