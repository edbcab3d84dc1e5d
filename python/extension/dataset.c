/* Writing a dataset. Its node keeps a list of the arrays that its variables read. */
#include "binding.h"

static node_object *enter_dataset(node_object *node)
{
    if (!enter(node->txn))
        return NULL;
    if (node->loan && node->loan->dataset)
        return node;
    succeeded(tdb_fail(TDB_EMISUSE, "this is no open dataset"));
    leave(node->txn);
    return NULL;
}

static PyObject *leave_dataset(node_object *node, tdb_status status, PyObject *result)
{
    const bool ok = succeeded(status);
    leave(node->txn);
    return only_if(ok, result);
}

/* What is left out is added to the list `notes`. */
FUNCTION(dataset_open)
{
    txn_object *txn;
    int if_exists, join;
    PyObject *notes;
    tdb_dataset_options how = {.skipped = collect_text};
    if (!PyArg_ParseTuple(args, "O!siizO!d", txn_type, &txn, &how.group, &if_exists, &join,
                          &how.along, &PyList_Type, &notes, &how.tolerance))
        return NULL;
    how.if_exists = if_exists;
    how.join = join;
    how.context = notes;
    PyObject *memory = Py_BuildValue("[O]", notes), *node = NULL;
    if (memory && enter(txn)) {
        tdb_dataset *dataset;
        const tdb_status status = tdb_dataset_open(txn->txn, &how, &dataset);
        node = leave_with_loan(txn, (loan){.dataset = dataset}, memory, status);
    }
    Py_XDECREF(memory);
    return node;
}

/* The value, the schema or the names may be None. */
FUNCTION(dataset_add)
{
    node_object *node;
    PyObject *value, *form, *names;
    tdb_variable variable = {0};
    tdb_schema schema;
    dim_names dims = {0};
    if (!PyArg_ParseTuple(args, "O!sOOOz(dd)", node_type, &node, &variable.name, &value, &form,
                          &names, &variable.time_units, &variable.scale_factor,
                          &variable.add_offset) ||
        (form != Py_None && !to_schema(form, &schema)) ||
        (names != Py_None && !to_dims(names, &dims)) || !enter_dataset(node))
        return NULL;
    operands all = {node->txn};
    tdb_status status = TDB_OK;
    variable.schema = form == Py_None ? NULL : &schema;
    variable.dims = names == Py_None ? NULL : dims.items;
    if ((value == Py_None || (variable.value = operand_of(&all, value))) &&
        (!all.memory || !PyList_Append(node->memory, all.memory)))
        status = tdb_dataset_add(node->loan->dataset, &variable);
    Py_XDECREF(all.memory);
    return leave_dataset(node, status, NONE);
}

FUNCTION(dataset_attr)
{
    node_object *node;
    const char *owner, *key, *json;
    int dtype;
    if (!PyArg_ParseTuple(args, "O!szzi", node_type, &node, &owner, &key, &json, &dtype) ||
        !enter_dataset(node))
        return NULL;
    return leave_dataset(node, tdb_dataset_attr(node->loan->dataset, owner, key, json, dtype),
                         NONE);
}

/* None once it is written; before, the name and chunks of a variable whose blocks are wanted. */
FUNCTION(dataset_write)
{
    node_object *node;
    const tdb_awaited *awaited;
    tdb_status status;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter_dataset(node))
        return NULL;
    WITHOUT_GIL(status = tdb_dataset_write(node->loan->dataset, &awaited));
    return leave_dataset(
        node, status,
        awaited ? Py_BuildValue("sN", awaited->name, from_lengths(TDB_MAX_RANK, awaited->chunks))
                : NONE);
}

FUNCTION(dataset_put)
{
    node_object *node;
    lengths start;
    PyObject *value;
    if (!PyArg_ParseTuple(args, "O!O&O", node_type, &node, to_lengths, &start, &value) ||
        !enter_dataset(node))
        return NULL;
    operands all = {node->txn};
    tdb_status status = TDB_OK;
    tdb_expr *block = operand_of(&all, value);
    if (block)
        WITHOUT_GIL(status = tdb_dataset_put(node->loan->dataset, start.items, block));
    PyObject *result = leave_dataset(node, status, NONE);
    Py_XDECREF(all.memory);
    return result;
}

/* The end of the transaction may have closed it. */
FUNCTION(dataset_close)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node))
        return NULL;
    if (!is_live(node->txn))
        return NONE;
    if (!enter_dataset(node))
        return NULL;
    tdb_dataset_close(node->loan->dataset);
    node->loan->dataset = NULL;
    return leave_dataset(node, TDB_OK, NONE);
}

FUNCTION(groups)
{
    txn_object *txn;
    if (!PyArg_ParseTuple(args, "O!", txn_type, &txn))
        return NULL;
    PyObject *names = PyList_New(0);
    RETURN_RUN(names, txn, tdb_group_list(txn->txn, collect_text, names));
}

PyMethodDef dataset_functions[] = {
    ENTRY(dataset_open), ENTRY(dataset_add),   ENTRY(dataset_attr), ENTRY(dataset_write),
    ENTRY(dataset_put),  ENTRY(dataset_close), ENTRY(groups),       {0}};
