/* Single cells of stored tensors, by name and key. One is read or written so fast that making nodes
 * for it would cost several times as much. */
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

static tdb_status read_if_cell(tdb_txn *txn, cell *c)
{
    const tdb_expr *x = tdb_ref(txn, c->name);
    c->dtype = tdb_expr_dtype(x);
    c->found = c->dtype && tdb_expr_rank(x) == c->rank;
    return c->found ? tdb_get(txn, c->name, c->index, c->dtype, &c->value) : tdb_expr_status(x);
}

static tdb_status write_if_cell(tdb_txn *txn, cell *c)
{
    const tdb_expr *x = tdb_ref(txn, c->name);
    c->found = tdb_expr_dtype(x) && tdb_expr_rank(x) == c->rank;
    return c->found ? tdb_set(txn, c->name, c->index, c->dtype, &c->value) : tdb_expr_status(x);
}

/* The dtype and bytes of the cell that the items of a key pick, or None for any other key. */
FUNCTION(read_cell)
{
    cell c;
    txn_object *txn;
    PyObject *items;
    bool ok;
    if (!PyArg_ParseTuple(args, "O!sO", txn_type, &txn, &c.name, &items))
        return NULL;
    if (!take_index(items, &c))
        return NONE;
    RUN(ok, txn, read_if_cell(txn->txn, &c));
    if (!ok)
        return NULL;
    const Py_ssize_t size = (Py_ssize_t)tdb_dtype_size(c.dtype);
    return c.found ? Py_BuildValue("iy#", c.dtype, c.value.bytes, size) : NONE;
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

PyMethodDef cell_functions[] = {ENTRY(read_cell), ENTRY(write_cell), {0}};
