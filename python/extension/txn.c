/* The life of transactions and their nodes, which Python may drop at any time, on any thread. */
#include "binding.h"

enum { SIGNAL_CHECK_MICROSECONDS = 50000 };

static unsigned forks;

void count_fork(void)
{
    forks++;
}

bool is_live(const txn_object *txn)
{
    return txn->txn && txn->forks == forks;
}

static bool refuse(const char *reason)
{
    return succeeded(tdb_fail(TDB_EMISUSE, "%s", reason));
}

bool check_live(const txn_object *txn)
{
    if (txn->forks != forks)
        return refuse("this transaction began before fork(); begin another in this process");
    return txn->txn || refuse("the transaction has ended; compute its tensors inside the with "
                              "block, or take them from the store itself, as in db[name]");
}

static bool take_turn(txn_object *txn)
{
    const unsigned long self = PyThread_get_thread_ident();
    if (txn->forks != forks)
        return check_live(txn);
    if (txn->user == self)
        return refuse("a transaction cannot be used from inside one of its own calls");
    for (int taken = PyThread_acquire_lock(txn->lock, NOWAIT_LOCK); taken != PY_LOCK_ACQUIRED;) {
        if (PyErr_CheckSignals())
            return false;
        WITHOUT_GIL(taken = PyThread_acquire_lock_timed(txn->lock, SIGNAL_CHECK_MICROSECONDS, 0));
    }
    txn->user = self;
    return true;
}

static void end_turn(txn_object *txn)
{
    txn->user = 0;
    PyThread_release_lock(txn->lock);
}

static void give_back(const loan *held)
{
    tdb_cursor_close(held->cursor);
    tdb_handle_close(held->handle);
    tdb_dataset_close(held->dataset);
    tdb_release(held->expr);
}

static void repay(txn_object *txn, bool everything)
{
    if (!txn->loans_due && !everything)
        return;
    txn->loans_due = false;
    for (loan **link = &txn->loans; *link;) {
        loan *held = *link;
        if (!held->due && !everything) {
            link = &held->next;
            continue;
        }
        *link = held->next;
        give_back(held);
        if (held->memory) { /* freeing it may drop other nodes */
            Py_DECREF(held->memory);
            link = &txn->loans;
        }
        PyMem_Free(held);
    }
}

bool enter(txn_object *txn)
{
    if (!take_turn(txn))
        return false;
    if (txn->txn)
        return true;
    end_turn(txn);
    return check_live(txn);
}

void leave(txn_object *txn)
{
    tdb_rewind(txn->txn, txn->mark);
    repay(txn, false);
    end_turn(txn);
}

bool leave_without(txn_object *txn, const char *lent)
{
    succeeded(tdb_fail(TDB_EMISUSE, "this is no open %s", lent));
    leave(txn);
    return false;
}

PyObject *node_of(txn_object *txn, tdb_expr *x, PyObject *memory)
{
    node_object *node =
        succeeded(tdb_expr_status(x)) ? (node_object *)PyType_GenericAlloc(node_type, 0) : NULL;
    if (node) {
        node->txn = (txn_object *)Py_NewRef((PyObject *)txn);
        node->expr = tdb_retain(x);
        node->memory = Py_XNewRef(memory);
    }
    return (PyObject *)node;
}

PyObject *leave_with(txn_object *txn, tdb_expr *x, PyObject *memory)
{
    PyObject *node = node_of(txn, x, memory);
    leave(txn);
    return node;
}

PyObject *leave_with_loan(txn_object *txn, loan lent, PyObject *memory, tdb_status status)
{
    loan *held = succeeded(status) ? PyMem_Malloc(sizeof *held) : NULL;
    node_object *node = held ? (node_object *)PyType_GenericAlloc(node_type, 0) : NULL;
    if (node) {
        *held = (loan){txn->loans, tdb_retain(lent.expr), lent.cursor, lent.handle, lent.dataset};
        node->txn = (txn_object *)Py_NewRef((PyObject *)txn);
        node->expr = tdb_retain(lent.expr);
        node->memory = Py_XNewRef(memory);
        node->loan = txn->loans = held;
    } else {
        give_back(&(loan){.cursor = lent.cursor, .handle = lent.handle, .dataset = lent.dataset});
        PyMem_Free(held);
    }
    leave(txn);
    return node || PyErr_Occurred() ? (PyObject *)node : PyErr_NoMemory();
}

/* If there is no memory for the loan, the expression goes when the transaction ends. */
static void release_later(txn_object *txn, tdb_expr *x)
{
    loan *held = PyMem_Malloc(sizeof *held);
    if (held) {
        *held = (loan){txn->loans, x, .due = true};
        txn->loans = held;
        txn->loans_due = true;
    }
}

void node_dealloc(PyObject *self)
{
    node_object *node = (node_object *)self;
    txn_object *txn = node->txn;
    if (is_live(txn)) {
        if (node->loan)
            txn->loans_due = node->loan->due = true;
        if (txn->user) {
            if (node->loan)
                node->loan->memory = Py_XNewRef(node->memory);
            release_later(txn, node->expr);
        } else {
            repay(txn, false);
            tdb_release(node->expr);
        }
    }
    Py_XDECREF(node->memory);
    Py_DECREF(txn);
    free_object(self);
}

static tdb_status finish(txn_object *txn, bool commit)
{
    tdb_txn *ending = txn->txn;
    tdb_status status = TDB_OK;
    repay(txn, true);
    txn->txn = NULL;
    WITHOUT_GIL(commit ? (void)(status = tdb_commit(ending)) : tdb_abort(ending));
    return status;
}

void txn_dealloc(PyObject *self)
{
    txn_object *txn = (txn_object *)self;
    unshare_reader(txn);
    if (is_live(txn)) {
        PyObject *type, *value, *traceback; /* a progress call must not meet these */
        PyErr_Fetch(&type, &value, &traceback);
        finish(txn, false);
        PyErr_Restore(type, value, traceback);
    }
    if (txn->lock)
        PyThread_free_lock(txn->lock);
    Py_XDECREF((PyObject *)txn->store);
    free_object(self);
}

txn_object *begin(store_object *store, tdb_access access, const char *snapshot,
                  const tdb_state *state)
{
    txn_object *txn = (txn_object *)PyType_GenericAlloc(txn_type, 0);
    if (!txn)
        return NULL;
    txn->store = (store_object *)Py_NewRef((PyObject *)store);
    txn->forks = forks;
    txn->maker = PyThread_get_thread_ident();
    tdb_status status = TDB_OK;
    if (!(txn->lock = PyThread_allocate_lock()))
        PyErr_NoMemory();
    else
        WITHOUT_GIL(status = snapshot ? tdb_begin_at(store->db, snapshot, &txn->txn)
                             : state  ? tdb_begin_in(store->db, *state, &txn->txn)
                                      : tdb_begin(store->db, access, &txn->txn));
    if (txn->txn) {
        txn->mark = tdb_mark(txn->txn);
        txn->state = tdb_txn_state(txn->txn);
    }
    return (txn_object *)only_if(succeeded(status), (PyObject *)txn);
}

FUNCTION(begin)
{
    store_object *store;
    int write;
    const char *snapshot;
    if (!PyArg_ParseTuple(args, "O!pz", store_type, &store, &write, &snapshot))
        return NULL;
    return (PyObject *)begin(store, write ? TDB_WRITE : TDB_READ, snapshot, NULL);
}

FUNCTION(begin_in)
{
    store_object *store;
    tdb_state state;
    if (!PyArg_ParseTuple(args, "O!O&", store_type, &store, to_state, &state))
        return NULL;
    return (PyObject *)begin(store, TDB_READ, NULL, &state);
}

/* Aborting one that has ended, or that belongs to the parent process, does nothing. */
PyObject *end(txn_object *txn, bool commit)
{
    if (!commit && !is_live(txn))
        return NONE;
    if (!(commit ? enter(txn) : take_turn(txn)))
        return NULL;
    unshare_reader(txn);
    bool ok = succeeded(txn->txn ? finish(txn, commit) : TDB_OK);
    end_turn(txn);
    Py_CLEAR(txn->store);
    return ok ? NONE : NULL;
}

FUNCTION(end)
{
    txn_object *txn;
    int commit;
    return PyArg_ParseTuple(args, "O!p", txn_type, &txn, &commit) ? end(txn, commit) : NULL;
}

FUNCTION(state)
{
    txn_object *txn;
    if (!PyArg_ParseTuple(args, "O!", txn_type, &txn) || !check_live(txn))
        return NULL;
    return Py_BuildValue("KK", (unsigned long long)txn->state.store,
                         (unsigned long long)txn->state.version);
}

FUNCTION(memory)
{
    txn_object *txn;
    if (!PyArg_ParseTuple(args, "O!", txn_type, &txn) || !enter(txn))
        return NULL;
    const size_t memory = tdb_txn_memory(txn->txn);
    leave(txn);
    return PyLong_FromSize_t(memory);
}

PyMethodDef txn_functions[] = {ENTRY(begin), ENTRY(begin_in), ENTRY(end),
                               ENTRY(state), ENTRY(memory),   {0}};
