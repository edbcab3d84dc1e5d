/* Single cells of stored tensors. They are read so often, and so fast, that making a transaction
 * object and nodes for each would cost several times as much as the read. */
#include "binding.h"

typedef struct cell {
    const char *name;
    int count; /* of indices, or -1 if the key is anything but integers */
    int64_t index[TDB_MAX_RANK];
    bool is_single; /* whether they pick one cell */
    tdb_dtype dtype;
    tdb_scalar value;
} cell;

static int count_integers(PyObject *key, PyTypeObject *numpy_integer, int64_t *index)
{
    const bool several = PyTuple_Check(key);
    const Py_ssize_t count = several ? PyTuple_Size(key) : 1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = several ? PyTuple_GetItem(key, i) : key;
        if (i == TDB_MAX_RANK ||
            !(PyLong_CheckExact(item) || PyObject_TypeCheck(item, numpy_integer)))
            return -1;
        index[i] = PyNumber_AsSsize_t(item, NULL);
        if (index[i] == -1 && PyErr_Occurred())
            return -1;
    }
    return (int)count;
}

static tdb_status visit(tdb_txn *txn, cell *c, bool read)
{
    tdb_expr *tensor = tdb_ref(txn, c->name);
    c->dtype = tdb_expr_dtype(tensor);
    if (!(c->is_single = c->dtype && c->count == tdb_expr_rank(tensor)))
        return tdb_expr_status(tensor);
    if (read)
        return tdb_get(txn, c->name, c->index, c->dtype, &c->value);
    tdb_index index[TDB_MAX_RANK];
    for (int axis = 0; axis < c->count; axis++)
        index[axis] = (tdb_index){TDB_INDEX_AT, c->index[axis]};
    return tdb_expr_status(tdb_select(tensor, c->count, index));
}

static tdb_status visit_alone(tdb_db *db, cell *c, bool read)
{
    tdb_txn *txn;
    tdb_status status = tdb_begin(db, TDB_READ, &txn);
    if (!status)
        status = visit(txn, c, read);
    tdb_abort(txn);
    return status;
}

/* The arguments: a transaction or a store, a tensor's name, a key, and NumPy's class of integers.
 */
static bool look_up(PyObject *args, cell *c, bool read)
{
    PyObject *place, *key;
    PyTypeObject *numpy_integer;
    if (!PyArg_ParseTuple(args, "OsOO!", &place, &c->name, &key, &PyType_Type, &numpy_integer))
        return false;
    c->is_single = false;
    if ((c->count = count_integers(key, numpy_integer, c->index)) < 0)
        return !PyErr_Occurred();
    bool ok = false;
    if (Py_IS_TYPE(place, txn_type)) {
        txn_object *txn = (txn_object *)place;
        RUN(ok, txn, visit(txn->txn, c, read));
    } else if (Py_IS_TYPE(place, store_type)) {
        tdb_status status;
        WITHOUT_GIL(status = visit_alone(((store_object *)place)->db, c, read));
        ok = succeeded(status);
    } else {
        PyErr_BadArgument();
    }
    return ok;
}

FUNCTION(is_cell)
{
    cell c;
    return look_up(args, &c, false) ? PyBool_FromLong(c.is_single) : NULL;
}

FUNCTION(read_cell)
{
    cell c;
    if (!look_up(args, &c, true))
        return NULL;
    if (!c.is_single)
        return NONE;
    return Py_BuildValue(
        "iN", c.dtype,
        PyByteArray_FromStringAndSize((char *)c.value.bytes, (Py_ssize_t)tdb_dtype_size(c.dtype)));
}

PyMethodDef cell_functions[] = {ENTRY(is_cell), ENTRY(read_cell), {0}};
