/* tensordb._core: the C interface, call for call, made safe against any order of calls.
 *
 *  1. A transaction is used only between enter() and leave(), by one thread at a time.
 *  2. The fields of these objects are touched only with the GIL held.
 *  3. Arguments are plain values that the package has prepared, so reading them runs no user code.
 */
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>

#include "tensordb.h"

typedef struct store_object {
    PyObject ob_base;
    tdb_db *db;
    PyObject *progress;
    bool provisional; /* a store that was made for this handle goes with it, if it is unused */
    PyObject *names;  /* a set, of tensors that were found in `version` */
    uint64_t version;
    struct txn_object
        *readers; /* that its values share, newest first; they do not own each other */
} store_object;

/* Something to be given back to the library when the transaction is next free. */
typedef struct loan {
    struct loan *next;
    tdb_expr *expr;
    tdb_cursor *cursor;
    tdb_handle *handle;
    tdb_dataset *dataset;
    bool due;
    PyObject *memory; /* of a node that has gone, since its cursor may still be reading ahead */
} loan;

typedef struct txn_object {
    PyObject ob_base;
    tdb_txn *txn; /* NULL once it has ended */
    store_object *store;
    PyThread_type_lock lock;
    unsigned long user; /* the thread between enter() and leave(), or 0 */
    unsigned forks;     /* how many this process had been through when it began */
    size_t mark;
    loan *loans;
    bool loans_due;
    tdb_state state;
    unsigned long maker;              /* the thread that began it */
    struct txn_object *older, **link; /* among the store's readers, if `link` is set */
} txn_object;

typedef struct node_object {
    PyObject ob_base;
    txn_object *txn;
    tdb_expr *expr;
    PyObject *memory; /* keeps alive the arrays that `expr` reads; may be NULL */
    loan *loan;       /* if this is a cursor over `expr`, a handle or a dataset */
} node_object;

extern PyTypeObject *store_type, *txn_type, *node_type;
extern PyMethodDef store_functions[], txn_functions[], build_functions[], read_functions[],
    write_functions[], catalog_functions[], sparse_functions[], key_functions[], part_functions[],
    reader_functions[], handle_functions[], file_functions[], several_functions[];
extern PyMethodDef text_functions[], dataset_functions[], diff_functions[], batch_functions[],
    anndata_functions[];

#define FUNCTION(name) static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *args)
#define ENTRY(name)                    \
    {                                  \
#name, py_##name, METH_VARARGS \
    }

#define WITHOUT_GIL(statement)                       \
    do {                                             \
        PyThreadState *thread = PyEval_SaveThread(); \
        statement;                                   \
        PyEval_RestoreThread(thread);                \
    } while (0)

/* Make a call in a transaction, without the GIL, and set `ok`. */
#define RUN(ok, txn, call)                \
    do {                                  \
        tdb_status run_status;            \
        if (!((ok) = enter(txn)))         \
            break;                        \
        WITHOUT_GIL(run_status = (call)); \
        (ok) = succeeded(run_status);     \
        leave(txn);                       \
    } while (0)

/* The same, and return `result`, a reference that this takes over. */
#define RETURN_RUN(result, txn, call)       \
    do {                                    \
        PyObject *run_result = (result);    \
        bool run_ok = false;                \
        if (run_result)                     \
            RUN(run_ok, txn, call);         \
        return only_if(run_ok, run_result); \
    } while (0)

#define NONE Py_NewRef(Py_None)

/* module.c */

/* Whether all is well. If not, an exception is set: a callback's, or else that of `status`. */
bool succeeded(tdb_status status);
PyObject *only_if(bool ok, PyObject *result);
void free_object(PyObject *self);
PyObject *import_from(const char *module, const char *name);

/* values.c */
typedef struct lengths {
    int count;
    bool given; /* false for None */
    int64_t items[TDB_MAX_RANK];
} lengths;

/* Converters for "O&". A schema is (dtype, shape, chunks or None, sparse, the fill's bytes). */
int to_lengths(PyObject *tuple, void *result);
int to_schema(PyObject *tuple, void *result);
int to_state(PyObject *tuple, void *result);

/* The names last as long as the tuple. */
typedef struct dim_names {
    int count;
    const char *items[TDB_MAX_RANK];
} dim_names;

int to_dims(PyObject *tuple, void *result);
tdb_status check_chunks(const lengths *chunks, int rank);
PyObject *from_lengths(int count, const int64_t *items);

/* These append to a list. The first takes over `item`; the second does not need the GIL. */
bool append_new(PyObject *list, PyObject *item);
bool collect_text(void *list, const char *text);

/* store.c */
void store_dealloc(PyObject *self);
bool on_progress(void *callback, const tdb_progress *progress);

/* txn.c */
void txn_dealloc(PyObject *self);
void node_dealloc(PyObject *self);
void count_fork(void);

/* A reader may be of a snapshot, or of a state. */
txn_object *begin(store_object *store, tdb_access access, const char *snapshot,
                  const tdb_state *state);
PyObject *end(txn_object *txn, bool commit);

/* One that was inherited through fork() may be in the middle of a call, and is never touched. */
bool is_live(const txn_object *txn);
bool check_live(const txn_object *txn); /* which raises */
bool enter(txn_object *txn);
void leave(txn_object *txn); /* frees the expressions that no node holds */

/* A loan is freed with its transaction, so it is looked at only once that is entered. */
#define ENTER_LOAN(node, lent) \
    (enter((node)->txn) &&     \
     (((node)->loan && (node)->loan->lent) || leave_without((node)->txn, #lent)))
bool leave_without(txn_object *txn, const char *lent);

/* Leave with a node for `x`, or with the exception that it carries. */
PyObject *leave_with(txn_object *txn, tdb_expr *x, PyObject *memory);

/* Leave with a node that owns what is `lent`, or with the exception of `status`. */
PyObject *leave_with_loan(txn_object *txn, loan lent, PyObject *memory, tdb_status status);

/* A node for `x`, in a transaction that has been entered and stays so. */
PyObject *node_of(txn_object *txn, tdb_expr *x, PyObject *memory);

/* readers.c */
void unshare_reader(txn_object *txn);

/* build.c */

/* The expressions for one call. They last until leave(), and `memory` must be released. */
typedef struct operands {
    txn_object *txn;
    PyObject *memory;
} operands;

tdb_expr *operand_of(operands *all, PyObject *value);

/* files.c: pairs of a name and a node. Free them whether or not this succeeds. */
typedef struct named_values {
    size_t count;
    const char **names;
    tdb_expr **values;
} named_values;

bool named_values_of(operands *all, PyObject *pairs, named_values *result);
void free_named_values(const named_values *list);

/* source.c */
extern PyMethodDef source_functions[];

/* Set the exception that a source raised during this thread's call, if there was one. */
bool raise_from_source(void);

/* keys.c */
enum { MOST_INDICES = 2 * TDB_MAX_RANK + 1 };

typedef struct subscript {
    int count;
    bool has_array;
    tdb_index items[MOST_INDICES];
} subscript;

bool prepare_keys(void);

bool subscript_of(operands *all, PyObject *tuple, subscript *result);

/* read.c */
PyObject *open_cursor(node_object *node, tdb_status (*open)(tdb_expr *, tdb_cursor **));
bool enter_cursor(node_object *node);
