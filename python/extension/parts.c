/* Parts of stored tensors by plain keys. These are taken so often, and a cell is read or written so
 * fast, that a call and a node for each step would cost several times as much. */
#include "binding.h"

typedef struct cell {
    const char *name;
    int rank;
    int64_t index[TDB_MAX_RANK];
    bool found; /* whether the tensor has that rank */
    tdb_dtype dtype;
    tdb_scalar value;
} cell;

static bool take_index(PyObject *items, cell *c)
{
    if (!PyTuple_Check(items) || PyTuple_Size(items) > TDB_MAX_RANK)
        return false;
    for (c->rank = 0; c->rank < PyTuple_Size(items); c->rank++) {
        PyObject *item = PyTuple_GetItem(items, c->rank);
        int overflow = 1;
        if (PyLong_CheckExact(item))
            c->index[c->rank] = PyLong_AsLongLongAndOverflow(item, &overflow);
        if (overflow)
            return false;
    }
    return true;
}

static bool take_number(PyObject *value, cell *c)
{
    int overflow = 1;
    c->dtype = PyFloat_CheckExact(value) ? TDB_FLOAT64 : TDB_INT64;
    if (c->dtype == TDB_FLOAT64)
        c->value.f64 = PyFloat_AsDouble(value);
    else if (PyLong_CheckExact(value))
        c->value.i64 = PyLong_AsLongLongAndOverflow(value, &overflow);
    return c->dtype == TDB_FLOAT64 || !overflow;
}

static tdb_status write_if_cell(tdb_txn *txn, cell *c)
{
    const tdb_expr *x = tdb_ref(txn, c->name);
    c->found = tdb_expr_dtype(x) && tdb_expr_dtype(x) != TDB_STR && tdb_expr_rank(x) == c->rank;
    return c->found ? tdb_set(txn, c->name, c->index, c->dtype, &c->value) : tdb_expr_status(x);
}

/* A time is more than its number, so it does not count as a cell. */
static tdb_status read_if_cell(tdb_txn *txn, cell *c)
{
    const tdb_expr *x = tdb_ref(txn, c->name);
    bool timed = false;
    c->dtype = tdb_expr_dtype(x);
    c->found = c->dtype && c->dtype != TDB_STR && tdb_expr_rank(x) == c->rank;
    const tdb_status status = c->found ? tdb_expr_timed(x, &timed) : tdb_expr_status(x);
    c->found = c->found && !timed;
    return status || !c->found ? status : tdb_get(txn, c->name, c->index, c->dtype, &c->value);
}

static tdb_status read_from_store(tdb_db *db, cell *c)
{
    tdb_txn *txn;
    tdb_status status = tdb_begin(db, TDB_READ_BRIEFLY, &txn);
    if (!status)
        status = read_if_cell(txn, c);
    tdb_abort(txn);
    return status;
}

/* The bytes and dtype of the number that the items of a key pick, or None for any other key. */
FUNCTION(read_cell)
{
    cell c;
    PyObject *place, *items;
    bool ok = false;
    if (!PyArg_ParseTuple(args, "OsO", &place, &c.name, &items))
        return NULL;
    if (!take_index(items, &c))
        return NONE;
    if (Py_IS_TYPE(place, txn_type)) {
        txn_object *txn = (txn_object *)place;
        RUN(ok, txn, read_if_cell(txn->txn, &c));
    } else if (Py_IS_TYPE(place, store_type)) {
        tdb_status status;
        WITHOUT_GIL(status = read_from_store(((store_object *)place)->db, &c));
        ok = succeeded(status);
    } else {
        PyErr_BadArgument();
    }
    if (!ok || !c.found)
        return ok ? NONE : NULL;
    return Py_BuildValue("y#i", c.value.bytes, (Py_ssize_t)tdb_dtype_size(c.dtype), c.dtype);
}

/* The fixed node of a part, and the shape of the whole, which is a node or a tensor's name. */
FUNCTION(part)
{
    subscript index;
    operands all = {0};
    const char *name = NULL;
    PyObject *whole, *items;
    if (!PyArg_ParseTuple(args, "O!OO!", txn_type, &all.txn, &whole, &PyTuple_Type, &items) ||
        (PyUnicode_Check(whole) && !PyArg_Parse(whole, "s", &name)) || !enter(all.txn))
        return NULL;
    tdb_expr *x = name ? tdb_ref(all.txn->txn, name) : operand_of(&all, whole);
    PyObject *shape = x && subscript_of(&all, items, &index)
                          ? from_lengths(tdb_expr_rank(x), tdb_expr_shape(x))
                          : NULL;
    x = shape ? tdb_fix(tdb_select(x, index.count, index.items)) : NULL;
    PyObject *node = leave_with(all.txn, x, all.memory);
    Py_XDECREF(all.memory);
    return Py_BuildValue("NN", node, shape);
}

/* Whether the key was that of one cell and the value a plain number, which is then written. */
FUNCTION(write_cell)
{
    cell c;
    txn_object *txn;
    PyObject *items, *value;
    bool ok;
    if (!PyArg_ParseTuple(args, "O!sOO", txn_type, &txn, &c.name, &items, &value))
        return NULL;
    if (!take_index(items, &c) || !take_number(value, &c))
        return Py_NewRef(Py_False);
    RUN(ok, txn, write_if_cell(txn->txn, &c));
    return ok ? PyBool_FromLong(c.found) : NULL;
}

static tdb_status read_if_dates(tdb_expr *x, PyObject *texts)
{
    bool dated;
    const tdb_status status = tdb_expr_dated(x, &dated);
    return dated ? tdb_read_dates(x, collect_text, texts) : status;
}

/* A node's dates as text; none if it holds other numbers. */
FUNCTION(dates)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node))
        return NULL;
    PyObject *texts = PyList_New(0);
    RETURN_RUN(texts, node->txn, read_if_dates(node->expr, texts));
}

FUNCTION(is_timed)
{
    node_object *node;
    bool ok, timed = false;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node))
        return NULL;
    RUN(ok, node->txn, tdb_expr_timed(node->expr, &timed));
    return ok ? PyBool_FromLong(timed) : NULL;
}

PyMethodDef part_functions[] = {ENTRY(read_cell), ENTRY(dates),      ENTRY(is_timed),
                                ENTRY(part),      ENTRY(write_cell), {0}};
