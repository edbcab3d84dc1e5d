/* Writing values. */
#include "binding.h"

static tdb_status store(const char *name, tdb_expr *x, const lengths *chunks, double tolerance)
{
    tdb_status status = check_chunks(chunks, tdb_expr_rank(x));
    const tdb_store_options options = {chunks->given ? chunks->items : NULL, tolerance};
    return status ? status : tdb_store_with(name, x, &options);
}

FUNCTION(store)
{
    const char *name;
    node_object *x;
    lengths chunks;
    double tolerance;
    if (!PyArg_ParseTuple(args, "sO!O&d", &name, node_type, &x, to_lengths, &chunks, &tolerance))
        return NULL;
    RETURN_RUN(NONE, x->txn, store(name, x->expr, &chunks, tolerance));
}

static PyObject *update(PyObject *args,
                        tdb_status (*write)(tdb_expr *, int, const tdb_index *, tdb_expr *))
{
    node_object *target;
    PyObject *key, *value;
    if (!PyArg_ParseTuple(args, "O!OO", node_type, &target, &key, &value) || !enter(target->txn))
        return NULL;
    operands all = {target->txn};
    subscript index;
    tdb_status status = TDB_OK;
    tdb_expr *x = operand_of(&all, value);
    if (x && subscript_of(&all, key, &index))
        WITHOUT_GIL(status = write(target->expr, index.count, index.items, x));
    bool ok = succeeded(status);
    leave(target->txn);
    Py_XDECREF(all.memory);
    return ok ? NONE : NULL;
}

FUNCTION(assign)
{
    return update(args, tdb_assign);
}

FUNCTION(add_at)
{
    return update(args, tdb_add_at);
}

FUNCTION(append)
{
    const char *name;
    node_object *x;
    int axis;
    if (!PyArg_ParseTuple(args, "sO!i", &name, node_type, &x, &axis))
        return NULL;
    RETURN_RUN(NONE, x->txn, tdb_append(name, x->expr, axis));
}

FUNCTION(execute)
{
    txn_object *txn;
    const char *text;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &text))
        return NULL;
    RETURN_RUN(NONE, txn, tdb_exec_whole(txn->txn, text));
}

PyMethodDef write_functions[] = {ENTRY(store),  ENTRY(assign),  ENTRY(add_at),
                                 ENTRY(append), ENTRY(execute), {0}};
