/* Building expressions. Those that may have to read data are built without the GIL. */
#include "binding.h"

_Static_assert(sizeof(Py_ssize_t) == sizeof(int64_t), "a buffer's shape is passed on as it is");

/* A tree of pairs: Python frees even a deep one without recursion. */
static bool keep_memory(operands *all, PyObject *memory)
{
    if (!memory || memory == all->memory)
        return true;
    PyObject *earlier = all->memory;
    all->memory = earlier ? PyTuple_Pack(2, earlier, memory) : Py_NewRef(memory);
    Py_XDECREF(earlier);
    return all->memory;
}

static tdb_expr *integer_of(tdb_txn *txn, PyObject *value)
{
    int overflow;
    int64_t small = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!overflow)
        return tdb_int(txn, small);
    uint64_t large = PyLong_AsUnsignedLongLong(value);
    if (!PyErr_Occurred())
        return tdb_uint(txn, large);
    PyErr_Clear();
    succeeded(tdb_fail(TDB_ERANGE, "an integer does not fit 64 bits; write it as a float"));
    return NULL;
}

tdb_expr *operand_of(operands *all, PyObject *value)
{
    tdb_txn *txn = all->txn->txn;
    if (Py_IS_TYPE(value, node_type)) {
        node_object *node = (node_object *)value;
        if (node->txn == all->txn)
            return keep_memory(all, node->memory) ? node->expr : NULL;
        succeeded(tdb_fail(TDB_EMISUSE, "the operands belong to different transactions"));
        return NULL;
    }
    if (PyLong_Check(value))
        return integer_of(txn, value);
    if (PyComplex_Check(value))
        return tdb_complex(txn, PyComplex_RealAsDouble(value), PyComplex_ImagAsDouble(value));
    PyErr_Format(PyExc_TypeError, "expected a tensor or a number, not %R", Py_TYPE(value));
    return NULL;
}

static bool args_of(operands *all, PyObject *sequence, tdb_arg *list);

/* The slice keeps its parts, and so any text that they lend. */
static bool slice_of(operands *all, PyObject *slice, tdb_arg *arg)
{
    PyObject *parts =
        Py_BuildValue("NNN", PyObject_GetAttrString(slice, "start"),
                      PyObject_GetAttrString(slice, "stop"), PyObject_GetAttrString(slice, "step"));
    const bool ok = parts && args_of(all, parts, arg);
    Py_XDECREF(parts);
    arg->kind = TDB_ARG_SLICE;
    return ok;
}

/* The dict keeps its keys and values, and so any text that they lend. */
static bool dict_of(operands *all, PyObject *dict, tdb_arg *arg)
{
    PyObject *values = PyDict_Values(dict), *key;
    bool ok = values && args_of(all, values, arg);
    Py_XDECREF(values);
    arg->kind = TDB_ARG_DICT;
    tdb_arg *item = (tdb_arg *)arg->items;
    for (Py_ssize_t at = 0; ok && PyDict_Next(dict, &at, &key, NULL); item++)
        ok = PyUnicode_Check(key)
                 ? PyArg_Parse(key, "s", &item->keyword)
                 : succeeded(tdb_fail(TDB_ETYPE, "the keys of a dict must be strings"));
    return ok;
}

static bool arg_of(operands *all, PyObject *value, tdb_arg *arg)
{
    int overflow = 0;
    if (value == Py_None)
        return true;
    if (PyTuple_Check(value) || PyList_Check(value))
        return args_of(all, value, arg);
    if (PyDict_Check(value))
        return dict_of(all, value, arg);
    if (PySlice_Check(value))
        return slice_of(all, value, arg);
    if (PyFloat_Check(value)) {
        *arg = (tdb_arg){TDB_ARG_FLOAT, .real = PyFloat_AsDouble(value)};
        return true;
    }
    if (PyUnicode_Check(value)) {
        arg->kind = TDB_ARG_TEXT;
        return PyArg_Parse(value, "s", &arg->text);
    }
    if (PyLong_Check(value)) {
        arg->kind = PyBool_Check(value) ? TDB_ARG_BOOL : TDB_ARG_INT;
        arg->integer = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow)
            return true;
    }
    *arg = (tdb_arg){TDB_ARG_EXPR, .expr = operand_of(all, value)};
    return arg->expr;
}

static bool args_of(operands *all, PyObject *sequence, tdb_arg *list)
{
    const bool is_list = PyList_Check(sequence);
    PyObject *(*item_at)(PyObject *, Py_ssize_t) = is_list ? PyList_GetItem : PyTuple_GetItem;
    const size_t count = (size_t)(is_list ? PyList_Size(sequence) : PyTuple_Size(sequence));
    tdb_arg *items = PyMem_Calloc(count, sizeof *items);
    if (!items)
        return PyErr_NoMemory();
    *list = (tdb_arg){is_list ? TDB_ARG_LIST : TDB_ARG_TUPLE, .items = items, .count = count};
    for (size_t i = 0; i < count; i++)
        if (!arg_of(all, item_at(sequence, (Py_ssize_t)i), &items[i]))
            return false;
    return true;
}

static void free_args(const tdb_arg *list)
{
    for (size_t i = 0; i < list->count; i++)
        free_args(&list->items[i]);
    PyMem_Free((void *)list->items);
}

static bool name_last_args(const tdb_arg *list, PyObject *keywords)
{
    tdb_arg *arg = (tdb_arg *)list->items + list->count;
    for (Py_ssize_t i = PyTuple_Size(keywords); i-- && arg-- > list->items;)
        if (!PyArg_Parse(PyTuple_GetItem(keywords, i), "s", &arg->keyword))
            return false;
    return true;
}

static PyObject *finish(operands *all, tdb_expr *x)
{
    PyObject *node = leave_with(all->txn, x, all->memory);
    Py_XDECREF(all->memory);
    return node;
}

/* A node, or a tuple of them. */
static PyObject *nodes_of(const operands *all, const tdb_results *results)
{
    if (!results->tuple)
        return node_of(all->txn, results->items[0], all->memory);
    PyObject *nodes = PyTuple_New((Py_ssize_t)results->count);
    for (size_t i = 0; nodes && i < results->count; i++) {
        PyObject *node = node_of(all->txn, results->items[i], all->memory);
        if (!node || PyTuple_SetItem(nodes, (Py_ssize_t)i, node))
            Py_CLEAR(nodes);
    }
    return nodes;
}

FUNCTION(call)
{
    operands all = {0};
    const char *function;
    PyObject *keywords, *values;
    if (!PyArg_ParseTuple(args, "O!sO!O!", txn_type, &all.txn, &function, &PyTuple_Type, &keywords,
                          &PyTuple_Type, &values) ||
        !enter(all.txn))
        return NULL;
    tdb_arg list = {0};
    PyObject *nodes = NULL;
    if (args_of(&all, values, &list) && name_last_args(&list, keywords)) {
        tdb_results results;
        tdb_status status;
        WITHOUT_GIL(status =
                        tdb_call_many(all.txn->txn, function, list.count, list.items, &results));
        nodes = succeeded(status) ? nodes_of(&all, &results) : NULL;
    }
    free_args(&list);
    leave(all.txn);
    Py_XDECREF(all.memory);
    return nodes;
}

FUNCTION(select)
{
    operands all = {0};
    PyObject *from, *key;
    if (!PyArg_ParseTuple(args, "O!OO", txn_type, &all.txn, &from, &key) || !enter(all.txn))
        return NULL;
    subscript index;
    tdb_expr *x = operand_of(&all, from);
    if (!x || !subscript_of(&all, key, &index))
        return finish(&all, NULL);
    if (index.has_array)
        WITHOUT_GIL(x = tdb_select(x, index.count, index.items));
    else
        x = tdb_select(x, index.count, index.items);
    return finish(&all, x);
}

FUNCTION(assigned)
{
    operands all = {0};
    PyObject *to, *key, *value;
    if (!PyArg_ParseTuple(args, "O!OOO", txn_type, &all.txn, &to, &key, &value) || !enter(all.txn))
        return NULL;
    subscript index;
    tdb_expr *x = operand_of(&all, to), *values = x ? operand_of(&all, value) : NULL;
    if (!values || !subscript_of(&all, key, &index))
        return finish(&all, NULL);
    WITHOUT_GIL(x = tdb_assigned(x, index.count, index.items, values));
    return finish(&all, x);
}

FUNCTION(ref)
{
    txn_object *txn;
    const char *name;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &name) || !enter(txn))
        return NULL;
    return leave_with(txn, tdb_ref(txn->txn, name), NULL);
}

FUNCTION(query)
{
    txn_object *txn;
    const char *text;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &text) || !enter(txn))
        return NULL;
    tdb_expr *x;
    WITHOUT_GIL(x = tdb_query(txn->txn, text));
    return leave_with(txn, x, NULL);
}

static PyObject *build_in(PyObject *args, tdb_expr *(*build)(tdb_txn *, const char *, tdb_state))
{
    txn_object *txn;
    const char *text;
    tdb_state state;
    if (!PyArg_ParseTuple(args, "O!sO&", txn_type, &txn, &text, to_state, &state) || !enter(txn))
        return NULL;
    tdb_expr *x;
    WITHOUT_GIL(x = build(txn->txn, text, state));
    return leave_with(txn, x, NULL);
}

FUNCTION(ref_in)
{
    return build_in(args, tdb_ref_in);
}

FUNCTION(query_in)
{
    return build_in(args, tdb_query_in);
}

FUNCTION(fix)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter(node->txn))
        return NULL;
    return leave_with(node->txn, tdb_fix(node->expr), node->memory);
}

FUNCTION(with_dims)
{
    operands all = {0};
    PyObject *value;
    dim_names dims;
    if (!PyArg_ParseTuple(args, "O!OO&", txn_type, &all.txn, &value, to_dims, &dims) ||
        !enter(all.txn))
        return NULL;
    return finish(&all, tdb_with_dims(operand_of(&all, value), dims.count, dims.items));
}

/* The node keeps the array, and an array that is referred to keeps its memory. */
FUNCTION(wrap)
{
    txn_object *txn;
    PyObject *array, *node = NULL;
    int dtype, is_fixed;
    Py_buffer view;
    if (!PyArg_ParseTuple(args, "O!Oip", txn_type, &txn, &array, &dtype, &is_fixed) ||
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES))
        return NULL;
    const tdb_array values = {view.buf, dtype, view.ndim, view.shape, view.strides};
    if (enter(txn))
        node =
            view.ndim
                ? leave_with(txn, (is_fixed ? tdb_wrap_fixed : tdb_wrap)(txn->txn, &values), array)
                : leave_with(txn, tdb_constant(txn->txn, dtype, view.buf), NULL);
    PyBuffer_Release(&view);
    return node;
}

FUNCTION(convert)
{
    operands all = {0};
    PyObject *value;
    int dtype;
    if (!PyArg_ParseTuple(args, "O!Oi", txn_type, &all.txn, &value, &dtype) || !enter(all.txn))
        return NULL;
    return finish(&all, tdb_convert(operand_of(&all, value), dtype));
}

/* A single value becomes a constant, which has no attributes unless it is given them again. */
static tdb_expr *persisted(tdb_txn *txn, tdb_expr *x)
{
    const tdb_arg args[] = {{TDB_ARG_EXPR, .expr = tdb_compute(x)}, {TDB_ARG_EXPR, .expr = x}};
    bool timed = false;
    if (tdb_expr_status(args->expr) || tdb_expr_rank(x) || tdb_expr_timed(x, &timed) || !timed)
        return args->expr;
    return tdb_call(txn, "with_attrs", 2, args);
}

FUNCTION(persist)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !enter(node->txn))
        return NULL;
    tdb_expr *x;
    WITHOUT_GIL(x = persisted(node->txn->txn, node->expr));
    return leave_with(node->txn, x, node->memory);
}

PyMethodDef build_functions[] = {ENTRY(call),
                                 ENTRY(select),
                                 ENTRY(ref),
                                 ENTRY(query),
                                 ENTRY(wrap),
                                 ENTRY(convert),
                                 ENTRY(persist),
                                 ENTRY(ref_in),
                                 ENTRY(query_in),
                                 ENTRY(fix),
                                 ENTRY(with_dims),
                                 ENTRY(assigned),
                                 {0}};
