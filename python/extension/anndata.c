/* AnnData's elements, each a tuple: path, encoding, node, index, columns, whether it is ordered. */
#include "binding.h"

static bool element_of(operands *all, PyObject *tuple, tdb_anndata_element *e)
{
    PyObject *value, *columns;
    int ordered;
    if (!PyArg_ParseTuple(tuple, "ssOzO!p", &e->path, &e->encoding, &value, &e->index,
                          &PyTuple_Type, &columns, &ordered) ||
        (value != Py_None && !(e->value = operand_of(all, value))))
        return false;
    e->ordered = ordered;
    e->count = (size_t)PyTuple_Size(columns);
    const char **names = PyMem_Calloc(e->count, sizeof *names);
    bool ok = (e->columns = names) || PyErr_NoMemory();
    for (size_t i = 0; ok && i < e->count; i++)
        ok = PyArg_Parse(PyTuple_GetItem(columns, (Py_ssize_t)i), "s", &names[i]);
    return ok;
}

/* What is left out is added to the list that comes last. */
FUNCTION(import_anndata)
{
    operands all = {0};
    PyObject *items;
    int if_exists, join;
    tdb_import_options how = {.skipped = collect_text};
    if (!PyArg_ParseTuple(args, "O!O!siizzO!", txn_type, &all.txn, &PyTuple_Type, &items,
                          &how.prefix, &if_exists, &join, &how.append_dim, &how.sample,
                          &PyList_Type, &how.context) ||
        !enter(all.txn))
        return NULL;
    how.if_exists = if_exists;
    how.join = join;
    const size_t count = (size_t)PyTuple_Size(items);
    tdb_anndata_element *elements = PyMem_Calloc(count, sizeof *elements);
    bool ok = elements || PyErr_NoMemory();
    for (size_t i = 0; ok && i < count; i++)
        ok = element_of(&all, PyTuple_GetItem(items, (Py_ssize_t)i), &elements[i]);
    tdb_status status = TDB_OK;
    if (ok)
        WITHOUT_GIL(status = tdb_import_anndata(all.txn->txn, count, elements, &how));
    ok = succeeded(status);
    leave(all.txn);
    Py_XDECREF(all.memory);
    for (size_t i = 0; elements && i < count; i++)
        PyMem_Free((void *)elements[i].columns);
    PyMem_Free(elements);
    return ok ? NONE : NULL;
}

typedef struct collector {
    operands all;
    PyObject *list;
} collector;

static bool collect_element(void *context, const tdb_anndata_element *e)
{
    const collector *c = context;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *columns = PyList_New(0);
    for (size_t i = 0; columns && i < e->count; i++)
        columns = only_if(collect_text(columns, e->columns[i]), columns);
    const bool ok =
        columns &&
        append_new(c->list,
                   Py_BuildValue("szNzNO", e->path, e->encoding,
                                 e->value ? node_of(c->all.txn, e->value, c->all.memory) : NONE,
                                 e->index, PyList_AsTuple(columns),
                                 e->ordered ? Py_True : Py_False));
    Py_XDECREF(columns);
    PyGILState_Release(state);
    return ok;
}

/* The choices of cells and of genes are keys of one item, or of none. */
FUNCTION(export_anndata)
{
    collector c = {0};
    PyObject *items, *cells, *genes;
    if (!PyArg_ParseTuple(args, "O!O!O!O!", txn_type, &c.all.txn, &PyTuple_Type, &items,
                          &PyTuple_Type, &cells, &PyTuple_Type, &genes) ||
        !enter(c.all.txn))
        return NULL;
    subscript obs, var;
    named_values given;
    tdb_status status = TDB_OK;
    if (named_values_of(&c.all, items, &given) && subscript_of(&c.all, cells, &obs) &&
        subscript_of(&c.all, genes, &var) && (c.list = PyList_New(0)))
        WITHOUT_GIL(status = tdb_export_anndata(given.count, given.names, given.values,
                                                obs.count ? obs.items : NULL,
                                                var.count ? var.items : NULL, collect_element, &c));
    const bool ok = succeeded(status);
    leave(c.all.txn);
    Py_XDECREF(c.all.memory);
    free_named_values(&given);
    return only_if(ok, c.list);
}

PyMethodDef anndata_functions[] = {ENTRY(import_anndata), ENTRY(export_anndata), {0}};
