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

/* The texts in a tuple of bytes, or NULL after an error. */
static const char **texts_in(PyObject *tuple)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    const char **texts = PyMem_Calloc((size_t)count + 1, sizeof *texts);
    bool ok = texts || PyErr_NoMemory();
    for (Py_ssize_t i = 0; ok && i < count; i++)
        ok = PyArg_Parse(PyTuple_GetItem(tuple, i), "y", &texts[i]);
    if (!ok)
        PyMem_Free(texts);
    return ok ? texts : NULL;
}

static PyObject *run_import(txn_object *txn, size_t count, const char *const *paths,
                            const char *const *samples, tdb_import_options *how)
{
    import_lists *lists = how->context;
    how->sample = *samples;
    lists->stored = PyList_New(0);
    RETURN_RUN(lists->stored, txn,
               how->if_exists == TDB_IF_EXISTS_APPEND
                   ? tdb_append_files(txn->txn, count, paths, *samples ? samples : NULL, NULL, how)
                   : tdb_import(txn->txn, *paths, how));
}

FUNCTION(import_file)
{
    txn_object *txn;
    PyObject *path_tuple, *sample_tuple;
    int if_exists, join, dtype, layout, raw, coordinates;
    lengths chunks;
    import_lists lists;
    tdb_import_options how = {.stored = on_stored, .masked = on_masked, .context = &lists};
    if (!PyArg_ParseTuple(args, "O!O!O!(zzzzz)(iiii)O&(ppcci)OOd", txn_type, &txn, &PyTuple_Type,
                          &path_tuple, &PyTuple_Type, &sample_tuple, &how.format, &how.name,
                          &how.only, &how.prefix, &how.append_dim, &if_exists, &join, &dtype,
                          &layout, to_lengths, &chunks, &raw, &coordinates, &how.delimiter,
                          &how.decimal, &how.header, &lists.skipped, &lists.masked, &how.tolerance))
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
    const Py_ssize_t count = PyTuple_Size(path_tuple), named = PyTuple_Size(sample_tuple);
    if (count != 1 && if_exists != TDB_IF_EXISTS_APPEND)
        return only_if(succeeded(tdb_fail(
                           TDB_EINVAL, "give one file, or if_exists=\"append\" to join several")),
                       NONE);
    if (named && named != count)
        return only_if(
            succeeded(tdb_fail(TDB_EINVAL, "sample takes a name for each of the %zd files, not %zd",
                               count, named)),
            NONE);
    const char **paths = texts_in(path_tuple), **samples = paths ? texts_in(sample_tuple) : NULL;
    PyObject *stored = samples ? run_import(txn, (size_t)count, paths, samples, &how) : NULL;
    PyMem_Free(paths);
    PyMem_Free(samples);
    return stored;
}

bool named_values_of(operands *all, PyObject *pairs, named_values *result)
{
    const size_t count = (size_t)PyTuple_Size(pairs);
    *result = (named_values){count, PyMem_Calloc(count, sizeof(char *)),
                             PyMem_Calloc(count, sizeof(tdb_expr *))};
    bool ok = (result->names && result->values) || PyErr_NoMemory();
    for (size_t i = 0; ok && i < count; i++) {
        PyObject *pair = PyTuple_GetItem(pairs, (Py_ssize_t)i), *value;
        ok = PyArg_ParseTuple(pair, "sO", &result->names[i], &value) &&
             (result->values[i] = operand_of(all, value));
    }
    return ok;
}

void free_named_values(const named_values *list)
{
    PyMem_Free(list->names);
    PyMem_Free(list->values);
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
    named_values given;
    tdb_status status = TDB_OK;
    if (named_values_of(&all, items, &given))
        WITHOUT_GIL(status = tdb_export(path, format, given.count, given.names, given.values));
    const bool ok = succeeded(status);
    leave(all.txn);
    Py_XDECREF(all.memory);
    free_named_values(&given);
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

FUNCTION(is_url)
{
    const char *path;
    return PyArg_ParseTuple(args, "y", &path) ? PyBool_FromLong(tdb_is_url(path)) : NULL;
}

PyMethodDef file_functions[] = {
    ENTRY(import_file), ENTRY(export),  ENTRY(describe_store), ENTRY(verify),
    ENTRY(backup),      ENTRY(compact), ENTRY(is_url),         {0}};
