/* Groups without tensors, which no value's name leads to. */
#include <stdio.h>

#include "expr/expr.h"
#include "format/export.h"

typedef struct walk {
    const tdb_exported *exported;
    tdb_txn *txn;
    const char *root; /* its first `length` bytes are the group that the file stands for */
    size_t length, tensors;
    tdb_bare_group_fn *visit;
    void *context;
    tdb_error failure;
} walk;

static bool count_tensor(void *context, const char *name)
{
    walk *w = context;
    (void)name;
    return ++w->tensors <= w->exported->count;
}

static tdb_status visit_if_bare(const walk *w, const char *group)
{
    tdb_attributes attributes = {w->exported->arena};
    char namesake[TDB_MAX_NAME + 1];
    bool has_tensors, is_taken;
    TDB_TRY(tdb_group_has_tensors(w->txn, group, &has_tensors));
    snprintf(namesake, sizeof namesake, "%.*s", (int)strlen(group) - 1, group);
    TDB_TRY(tdb_tensor_exists(w->txn, w->txn->view, namesake, &is_taken));
    if (has_tensors || is_taken) /* as AnnData's obs/ is, when it has no columns */
        return TDB_OK;
    TDB_TRY(tdb_attributes_load(w->txn, group, &attributes));
    tdb_attributes_remove(&attributes, TDB_EMPTY_GROUP);
    const tdb_status status = w->visit(w->context, group + w->length, &attributes);
    return status ? tdb_error_prefix(status, "'%s': ", group) : TDB_OK;
}

static bool visit_group(void *context, const char *group)
{
    walk *w = context;
    if (!strncmp(group, w->root, w->length) && group[w->length] && group[w->length] != '/')
        tdb_error_save(&w->failure, visit_if_bare(w, group));
    return !w->failure.status;
}

tdb_status tdb_exported_bare_groups(const tdb_exported *exported, tdb_bare_group_fn *visit,
                                    void *context)
{
    const tdb_expr *first = exported->values[0]->origin;
    const char *name = exported->names[0], *stored = first ? first->tensor->now.stored.name : "";
    if (!first || strlen(stored) < strlen(name))
        return TDB_OK;
    walk w = {exported, first->txn, stored, strlen(stored) - strlen(name), 0, visit, context};
    if (strcmp(stored + w.length, name) != 0 || (w.length && stored[w.length - 1] != '/'))
        return TDB_OK;
    tdb_status status = tdb_list_group(w.txn->view, stored, w.length, count_tensor, &w);
    if (w.tensors > exported->count)
        return TDB_OK;
    status = status ? status : tdb_group_list(w.txn, visit_group, &w);
    return w.failure.status ? tdb_error_raise(&w.failure) : status;
}
