/* Writing a dataset. Its node keeps a list of the arrays that its variables read. */
#include "binding.h"

static bool enter_dataset(node_object *node)
{
    return ENTER_LOAN(node, dataset);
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

/* Its bytes, its dtype, and how far into a chunk the variable begins. */
static PyObject *from_form(const tdb_parcel_form *form)
{
    const tdb_schema *schema = &form->schema;
    int64_t phase[TDB_MAX_RANK];
    for (int axis = 0; axis < schema->rank; axis++)
        phase[axis] = (form->origin[axis] + form->corner[axis]) % schema->chunks[axis];
    return Py_BuildValue("y#iN", form, (Py_ssize_t)sizeof *form, schema->dtype,
                         from_lengths(schema->rank, phase));
}

/* None once it is written; before, the name, chunks and form of the variable that is wanted. */
FUNCTION(dataset_write)
{
    node_object *node;
    const tdb_awaited *awaited;
    tdb_status status;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter_dataset(node))
        return NULL;
    WITHOUT_GIL(status = tdb_dataset_write(node->loan->dataset, &awaited));
    return leave_dataset(node, status,
                         awaited ? Py_BuildValue("sNN", awaited->name,
                                                 from_lengths(TDB_MAX_RANK, awaited->chunks),
                                                 awaited->form ? from_form(awaited->form) : NONE)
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

static bool keep_parcel(void *result, const void *parcel, size_t size)
{
    PyGILState_STATE state = PyGILState_Ensure();
    const bool ok = (*(PyObject **)result = PyBytes_FromStringAndSize(parcel, (Py_ssize_t)size));
    PyGILState_Release(state);
    return ok;
}

static tdb_status encode(const char *bytes, size_t size, const lengths *start,
                         const tdb_array *values, PyObject **parcel)
{
    tdb_parcel_form form;
    if (size != sizeof form || start->count != values->rank)
        return tdb_fail(TDB_EINVAL, "the form or the start of a parcel is malformed");
    memcpy(&form, bytes, sizeof form);
    return tdb_parcel_encode(&form, start->items, values, keep_parcel, parcel);
}

FUNCTION(encode_parcel)
{
    const char *form;
    Py_ssize_t size;
    lengths start;
    PyObject *array, *parcel = NULL;
    int dtype;
    Py_buffer view;
    tdb_status status;
    if (!PyArg_ParseTuple(args, "y#O&Oi", &form, &size, to_lengths, &start, &array, &dtype) ||
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES))
        return NULL;
    const tdb_array values = {view.buf, dtype, view.ndim, view.shape, view.strides};
    WITHOUT_GIL(status = encode(form, (size_t)size, &start, &values, &parcel));
    PyBuffer_Release(&view);
    return only_if(succeeded(status), parcel);
}

FUNCTION(dataset_put_parcel)
{
    node_object *node;
    lengths start;
    Py_buffer parcel;
    PyObject *result = NULL;
    tdb_status status;
    if (!PyArg_ParseTuple(args, "O!O&y*", node_type, &node, to_lengths, &start, &parcel))
        return NULL;
    if (enter_dataset(node)) {
        WITHOUT_GIL(status = tdb_dataset_put_parcel(node->loan->dataset, start.items, parcel.buf,
                                                    (size_t)parcel.len));
        result = leave_dataset(node, status, NONE);
    }
    PyBuffer_Release(&parcel);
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

PyMethodDef dataset_functions[] = {ENTRY(dataset_open),  ENTRY(dataset_add),
                                   ENTRY(dataset_attr),  ENTRY(dataset_write),
                                   ENTRY(dataset_put),   ENTRY(dataset_put_parcel),
                                   ENTRY(encode_parcel), ENTRY(dataset_close),
                                   ENTRY(groups),        {0}};
