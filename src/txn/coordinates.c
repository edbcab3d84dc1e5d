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
