/* Following a tensor through calls that may take its name away. */
#include "binding.h"

FUNCTION(follow)
{
    txn_object *txn;
    const char *name;
    tdb_handle *handle;
    if (!PyArg_ParseTuple(args, "O!s", txn_type, &txn, &name) || !enter(txn))
        return NULL;
    const tdb_status status = tdb_handle_open(txn->txn, name, &handle);
    return leave_with_loan(txn, (loan){.handle = handle}, NULL, status);
}

/* Its name now; or if it has none, a node of its last values. */
FUNCTION(fate)
{
    node_object *node;
    if (!PyArg_ParseTuple(args, "O!", node_type, &node) || !ENTER_LOAN(node, handle))
        return NULL;
    const char *name = tdb_handle_name(node->loan->handle);
    if (!name)
        return leave_with(node->txn, tdb_handle_ref(node->loan->handle), NULL);
    PyObject *text = PyUnicode_FromString(name);
    leave(node->txn);
    return text;
}

FUNCTION(unbinds)
{
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    PyObject *names = PyList_New(0);
    return only_if(names && succeeded(tdb_exec_unbinds(text, collect_text, names)), names);
}

PyMethodDef handle_functions[] = {ENTRY(unbinds), ENTRY(follow), ENTRY(fate), {0}};
