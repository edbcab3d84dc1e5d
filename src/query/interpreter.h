/* Running a parsed script. */
#pragma once

#include "query/function.h"
#include "query/syntax.h"

typedef struct tdb_binding {
    const char *name;
    tdb_arg value; /* its expressions are fixed and retained */
} tdb_binding;

enum { TDB_MOST_WAITING = 32 };

typedef struct tdb_waiting_stores {
    size_t count;
    const tdb_syntax *statements[TDB_MOST_WAITING];
    const char *names[TDB_MOST_WAITING];
    tdb_expr *values[TDB_MOST_WAITING]; /* retained */
} tdb_waiting_stores;

typedef struct tdb_interpreter {
    tdb_txn *txn;
    const char *source;
    tdb_arena arena;
    tdb_table bindings;
    const char *failed_at;
    tdb_waiting_stores stores;
    const tdb_past *past; /* where tensors are looked up; NULL for the transaction's own view */
} tdb_interpreter;

static inline tdb_view tdb_interpreter_view(const tdb_interpreter *in)
{
    return in->past ? in->past->view : in->txn->view;
}

/* Note the place of a failure, unless a narrower one is known. */
static inline tdb_status tdb_blame(tdb_interpreter *in, const tdb_syntax *node, tdb_status status)
{
    if (status && !in->failed_at)
        in->failed_at = node->at;
    return status;
}

/* evaluate.c */
tdb_status tdb_eval(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value);
tdb_status tdb_eval_expr(tdb_interpreter *in, const tdb_syntax *node, tdb_expr **x);

/* Whether `node` calls a function that changes the store. */
bool tdb_calls_writer(tdb_interpreter *in, const tdb_syntax *node);

/* Evaluate a call's arguments and bind them to its function. */
tdb_status tdb_eval_invocation(tdb_interpreter *in, const tdb_syntax *node, tdb_invocation *call);

/* bindings.c */
tdb_binding *tdb_binding_find(const tdb_interpreter *in, const char *name);
tdb_status tdb_binding_set(tdb_interpreter *in, const char *name, tdb_arg value);
void tdb_bindings_release(tdb_interpreter *in);

/* The graph holds the value as if it had just been built, so it outlasts the binding. */
tdb_status tdb_binding_get(const tdb_binding *binding, tdb_arg *value);

/* names.c */
tdb_status tdb_eval_name(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value);
tdb_status tdb_eval_property(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value);

/* Whether a let or a tensor has the name, which then hides what is built in. */
bool tdb_name_is_taken(tdb_interpreter *in, const char *name);

/* Whether `node` is np, np.linalg or the like, and no tensor has taken the name. */
bool tdb_is_module(tdb_interpreter *in, const tdb_syntax *node);

/* attributes.c */

/* Whether `node` is `x.attrs`, or `attrs` for the store's; and the same with a ["key"]. */
bool tdb_is_attrs(tdb_interpreter *in, const tdb_syntax *node);
bool tdb_is_attrs_item(tdb_interpreter *in, const tdb_syntax *node);
tdb_status tdb_eval_attrs(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value);
tdb_status tdb_eval_attrs_item(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value);

/* A NULL `value` deletes. */
tdb_status tdb_set_attrs_item(tdb_interpreter *in, const tdb_syntax *node, const tdb_arg *value);

/* subscript.c: the indices that `node` stands for, in the arena. */
tdb_status tdb_eval_indices(tdb_interpreter *in, const tdb_syntax *node, tdb_index **indices,
                            int *count);
tdb_status tdb_eval_subscript(tdb_interpreter *in, const tdb_syntax *node, tdb_arg *value);
tdb_status tdb_eval_key(tdb_interpreter *in, const tdb_syntax *subscript, const char **key);

/* query.c */
tdb_status tdb_run_query(tdb_interpreter *in, tdb_arg *value);
tdb_status tdb_value_print(const tdb_arg *value, tdb_style style, tdb_text_fn *write,
                           void *context);

/* Add the place that was blamed to the message of a failure. */
tdb_status tdb_locate_failure(const tdb_interpreter *in, tdb_status status);

/* stores.c */
bool tdb_is_plain_store(const tdb_syntax *node);

/* Whether a statement, which may be NULL, can join the stores that wait. */
bool tdb_stores_admit(tdb_interpreter *in, const tdb_syntax *node);
void tdb_stores_add(tdb_interpreter *in, const tdb_syntax *node, tdb_expr *x);
tdb_status tdb_stores_flush(tdb_interpreter *in);

/* statement.c. A store may wait for the statements after it, so run those too unless this fails. */
tdb_status tdb_run_statement(tdb_interpreter *in, const tdb_syntax *node);
