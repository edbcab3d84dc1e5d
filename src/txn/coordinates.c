/* Which tensor labels a dimension: the vector of that name in the group, or the nearest above it.
 */
#include <stdio.h>

#include "txn/txn.h"

size_t tdb_group_length(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? (size_t)(slash + 1 - name) : 0;
}

tdb_status tdb_tensor_in_group(tdb_txn *txn, tdb_view view, const char *member, size_t group,
                               const char *name, tdb_tensor **tensor)
{
    char full[TDB_MAX_NAME + 1];
    bool exists = false;
    *tensor = NULL;
    if (snprintf(full, sizeof full, "%.*s%s", (int)group, member, name) <= TDB_MAX_NAME)
        TDB_TRY(tdb_tensor_exists(txn, view, full, &exists));
    return exists ? tdb_tensor_find_in(txn, view, full, tensor) : TDB_OK;
}

size_t tdb_group_above(const char *member, size_t group)
{
    const char *slash = memrchr(member, '/', group - 1);
    return slash ? (size_t)(slash + 1 - member) : 0;
}

tdb_status tdb_tensor_nearest(tdb_txn *txn, tdb_view view, const char *member, const char *name,
                              tdb_tensor **tensor)
{
    for (size_t group = tdb_group_length(member);; group = tdb_group_above(member, group)) {
        TDB_TRY(tdb_tensor_in_group(txn, view, member, group, name, tensor));
        if (*tensor || !group)
            return TDB_OK;
    }
}

/* A vector whose axis has no name may be anything, so it counts only where it fits. */
static bool is_coordinate(const tdb_descriptor *vector, const char *dim, int64_t length)
{
    const tdb_schema *schema = &vector->stored.schema;
    return schema->rank == 1 &&
           (vector->dims[0] ? !strcmp(vector->dims[0], dim) : schema->shape[0] == length);
}

tdb_status tdb_coordinate_find(tdb_txn *txn, tdb_view view, const char *member, const char *dim,
                               int64_t length, tdb_tensor **coordinate)
{
    for (size_t group = tdb_group_length(member);; group = tdb_group_above(member, group)) {
        TDB_TRY(tdb_tensor_in_group(txn, view, member, group, dim, coordinate));
        if (*coordinate && is_coordinate(&(*coordinate)->now, dim, length))
            return TDB_OK;
        *coordinate = NULL;
        if (!group)
            return TDB_OK;
    }
}

bool tdb_is_named_coordinate(const tdb_descriptor *tensor)
{
    const char *name = tensor->stored.name;
    return tensor->exists && tensor->stored.schema.rank == 1 && tensor->dims[0] &&
           !strcmp(tensor->dims[0], name + tdb_group_length(name));
}

typedef struct user_search {
    tdb_txn *txn;
    size_t group;
    const char *dim;
    tdb_axis_fn *visit;
    void *context;
    tdb_status status;
} user_search;

static tdb_status visit_axes(const user_search *search, const char *name)
{
    tdb_txn *txn = search->txn;
    tdb_tensor *tensor, *coordinate;
    TDB_TRY(tdb_tensor_find_in(txn, txn->view, name, &tensor));
    const tdb_schema *schema = &tensor->now.stored.schema;
    for (int axis = 0; axis < schema->rank; axis++) {
        const char *dim = tensor->now.dims[axis];
        if (!dim || strcmp(dim, search->dim) != 0)
            continue;
        TDB_TRY(tdb_coordinate_find(txn, txn->view, name, dim, schema->shape[axis], &coordinate));
        if (!coordinate || tdb_group_length(coordinate->now.stored.name) <= search->group)
            TDB_TRY(search->visit(search->context, tensor, axis));
    }
    return TDB_OK;
}

static bool visit_name(void *context, const char *name)
{
    user_search *search = context;
    search->status = search->status ? search->status : visit_axes(search, name);
    return true; /* since stopping would replace the message */
}

tdb_status tdb_dimension_users(tdb_txn *txn, const char *member, size_t group, const char *dim,
                               tdb_axis_fn *visit, void *context)
{
    user_search search = {txn, group, dim, visit, context};
    TDB_TRY(tdb_list_group(txn->view, member, group, visit_name, &search));
    return search.status;
}

tdb_status tdb_bounds_name(const tdb_tensor *coordinate, const char **key,
                           char name[TDB_MAX_NAME + 1])
{
    static const char *const keys[] = {"bounds", "climatology"};
    for (size_t i = 0; i < TDB_COUNT_OF(keys); i++) {
        TDB_TRY(tdb_attribute_text(coordinate, *key = keys[i], name, TDB_MAX_NAME + 1));
        if (*name)
            return TDB_OK;
    }
    *key = NULL;
    return TDB_OK;
}
