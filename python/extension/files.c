/* Whole files: import, export and the upkeep of a store. */
#include "binding.h"

#include <stdio.h>

typedef struct import_lists {
    PyObject *stored, *skipped, *masked;
} import_lists;

static bool on_stored(void *lists, const char *name)
{
    return collect_text(((import_lists *)lists)->stored, name);
}

static bool on_skipped(void *lists, const char *message)
{
    return collect_text(((import_lists *)lists)->skipped, message);
}

/* The variable's name, then its count, since only text is collected without the GIL. */
static bool on_masked(void *lists, const char *variable, int64_t cells)
{
    char count[24];
    snprintf(count, sizeof count, "%lld", (long long)cells);
    return collect_text(((import_lists *)lists)->masked, variable) &&
           collect_text(((import_lists *)lists)->masked, count);
}

FUNCTION(import_file)
{
    txn_object *txn;
    const char *path;
    int if_exists, join, dtype, layout, raw, coordinates;
    lengths chunks;
    import_lists lists;
    tdb_import_options how = {.stored = on_stored, .masked = on_masked, .context = &lists};
    if (!PyArg_ParseTuple(args, "O!y(zzzzzz)(iiii)O&(ppcci)OO", txn_type, &txn, &path, &how.format,
                          &how.name, &how.only, &how.prefix, &how.append_dim, &how.sample,
                          &if_exists, &join, &dtype, &layout, to_lengths, &chunks, &raw,
                          &coordinates, &how.delimiter, &how.decimal, &how.header, &lists.skipped,
                          &lists.masked))
        return NULL;
    how.if_exists = if_exists;
    how.join = join;
    how.dtype = dtype;
    how.layout = layout;
    how.raw = raw;
    how.coordinates = coordinates;
    how.chunk_rank = chunks.count;
    how.chunks = chunks.given ? chunks.items : NULL;
    how.skipped = lists.skipped == Py_None ? NULL : on_skipped;
    lists.stored = PyList_New(0);
    RETURN_RUN(lists.stored, txn, tdb_import(txn->txn, path, &how));
}

FUNCTION(export)
{
    operands all = {0};
    const char *path, *format;
    PyObject *items;
    if (!PyArg_ParseTuple(args, "O!yzO!", txn_type, &all.txn, &path, &format, &PyTuple_Type,
                          &items) ||
        !enter(all.txn))
        return NULL;
    size_t count = (size_t)PyTuple_Size(items);
    const char **names = PyMem_Calloc(count, sizeof *names);
    tdb_expr **values = PyMem_Calloc(count, sizeof *values);
    bool ok = (names && values) || PyErr_NoMemory();
    for (size_t i = 0; ok && i < count; i++) {
        PyObject *value;
        ok = PyArg_ParseTuple(PyTuple_GetItem(items, (Py_ssize_t)i), "sO", &names[i], &value) &&
             (values[i] = operand_of(&all, value));
    }
    tdb_status status = TDB_OK;
    if (ok)
        WITHOUT_GIL(status = tdb_export(path, format, count, names, values));
    ok = succeeded(status);
    leave(all.txn);
    Py_XDECREF(all.memory);
    PyMem_Free(names);
    PyMem_Free(values);
    return ok ? NONE : NULL;
}

FUNCTION(describe_store)
{
    store_object *store;
    if (!PyArg_ParseTuple(args, "O!", store_type, &store))
        return NULL;
    tdb_db_info info;
    tdb_status status;
    WITHOUT_GIL(status = tdb_describe_db(store->db, &info));
    if (!succeeded(status))
        return NULL;
    return Py_BuildValue("iOKKKiiK", info.format, info.sealed ? Py_True : Py_False,
                         (unsigned long long)info.version, (unsigned long long)info.bytes,
                         (unsigned long long)info.free_bytes, info.readers, info.oldest_reader,
                         (unsigned long long)info.oldest_reader_lag);
}

FUNCTION(verify)
{
    store_object *store;
    PyObject *faults;
    if (!PyArg_ParseTuple(args, "O!O", store_type, &store, &faults))
        return NULL;
    tdb_status status;
    WITHOUT_GIL(status = tdb_verify(store->db, collect_text, faults));
    return succeeded(status) ? NONE : NULL;
}

FUNCTION(backup)
{
    store_object *store;
    const char *path;
    int sealed;
    if (!PyArg_ParseTuple(args, "O!yp", store_type, &store, &path, &sealed))
        return NULL;
    tdb_status status;
    WITHOUT_GIL(status = tdb_backup(store->db, path, sealed));
    return succeeded(status) ? NONE : NULL;
}

FUNCTION(compact)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    tdb_status status;
    WITHOUT_GIL(status = tdb_compact(path, &(tdb_options){.progress = on_progress}));
    return succeeded(status) ? NONE : NULL;
}

PyMethodDef file_functions[] = {ENTRY(import_file),
                                ENTRY(export),
                                ENTRY(describe_store),
                                ENTRY(verify),
                                ENTRY(backup),
                                ENTRY(compact),
                                {0}};
