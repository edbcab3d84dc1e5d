/* The half of the commit rule that waits for the commit: see coordinates.h. */
#include <inttypes.h>

#include "exec/exec.h"
#include "exec/write/coordinates.h"

static int64_t length_of(const tdb_tensor *tensor, int axis)
{
    return tensor->now.stored.schema.shape[axis];
}

static const char *name_of(const tdb_tensor *tensor)
{
    return tensor->now.stored.name;
}

static tdb_status view_at_start(tdb_txn *txn, tdb_view *view)
{
    tdb_past past;
    TDB_TRY(tdb_past_of(txn, tdb_txn_state(txn), &past));
    *view = past.view;
    return TDB_OK;
}

tdb_status tdb_was_misfit(const tdb_tensor *user, int axis, bool *misfit)
{
    tdb_view start;
    tdb_tensor *old, *coordinate = NULL;
    TDB_TRY(view_at_start(user->txn, &start));
    TDB_TRY(tdb_tensor_in_group(user->txn, start, "", 0, name_of(user), &old));
    if (old && axis < old->now.stored.schema.rank && old->now.dims[axis] &&
        !strcmp(old->now.dims[axis], user->now.dims[axis]))
        TDB_TRY(tdb_coordinate_find(user->txn, start, name_of(old), old->now.dims[axis],
                                    length_of(old, axis), &coordinate));
    *misfit = coordinate && length_of(coordinate, 0) != length_of(old, axis);
    return TDB_OK;
}

static tdb_status check_length(void *context, tdb_tensor *user, int axis)
{
    const tdb_tensor *coordinate = context;
    bool excused;
    if (length_of(user, axis) == length_of(coordinate, 0))
        return TDB_OK;
    TDB_TRY(tdb_was_misfit(user, axis, &excused));
    return excused ? TDB_OK
                   : TDB_FAIL(TDB_ESHAPE,
                              "'%s' would have length %" PRId64 " along '%s', but the coordinate "
                              "'%s' would have %" PRId64 "; change all that lie along '%s' in one "
                              "transaction, or give the axis another name",
                              name_of(user), length_of(user, axis), user->now.dims[axis],
                              name_of(coordinate), length_of(coordinate, 0), user->now.dims[axis]);
}

/* Its coordinate may have moved with it, and is then found where it was at the start. */
static tdb_status check_move(tdb_tensor *tensor, int axis, tdb_tensor *coordinate)
{
    tdb_txn *txn = tensor->txn;
    const char *dim = tensor->now.dims[axis];
    const int64_t length = length_of(tensor, axis);
    tdb_view start;
    tdb_tensor *former;
    bool equal = true;
    TDB_TRY(view_at_start(txn, &start));
    TDB_TRY(tdb_coordinate_find(txn, txn->view, tensor->moved_from, dim, length, &former));
    if (!former || former == coordinate)
        TDB_TRY(tdb_coordinate_find(txn, start, tensor->moved_from, dim, length, &former));
    const bool moved_along =
        former && coordinate->moved_from && former->now.stored.id == coordinate->now.stored.id;
    if (former && !moved_along && strcmp(name_of(former), name_of(coordinate)) != 0)
        TDB_TRY(tdb_labels_compare(tdb_bare_node(former), tdb_bare_node(coordinate), &equal));
    return equal ? TDB_OK
                 : TDB_FAIL(TDB_ESHAPE,
                            "as '%s', '%s' would lie under '%s', which holds other labels than its "
                            "own; move it to another group",
                            name_of(tensor), tensor->moved_from, name_of(coordinate));
}

static tdb_status check_axes(tdb_tensor *tensor)
{
    for (int axis = 0; axis < tensor->now.stored.schema.rank; axis++) {
        const char *dim = tensor->now.dims[axis];
        tdb_tensor *coordinate = NULL;
        if (dim)
            TDB_TRY(tdb_coordinate_find(tensor->txn, tensor->txn->view, name_of(tensor), dim,
                                        length_of(tensor, axis), &coordinate));
        if (coordinate == tensor) {
            TDB_TRY(tdb_dimension_users(tensor->txn, name_of(tensor),
                                        tdb_group_length(name_of(tensor)), dim, check_length,
                                        tensor));
        } else if (coordinate) {
            TDB_TRY(check_length(coordinate, tensor, axis));
            TDB_TRY(tensor->moved_from ? check_move(tensor, axis, coordinate) : TDB_OK);
        }
    }
    return TDB_OK;
}

static tdb_status check_uncovered(void *context, tdb_tensor *user, int axis)
{
    const tdb_tensor *gone = context;
    tdb_tensor *above;
    TDB_TRY(tdb_coordinate_find(user->txn, user->txn->view, name_of(user), user->now.dims[axis],
                                length_of(user, axis), &above));
    return !above || above == gone || user->next_reformed
               ? TDB_OK
               : TDB_FAIL(TDB_ESHAPE,
                          "without the coordinate '%s', '%s' would lie under '%s'; delete it too, "
                          "or give its axis another name",
                          name_of(gone), name_of(user), name_of(above));
}

static tdb_status check_reformed(tdb_txn *txn)
{
    for (tdb_tensor *t = txn->reformed; t; t = t->next_reformed == t ? NULL : t->next_reformed) {
        const size_t group = tdb_group_length(name_of(t));
        if (t->now.exists)
            TDB_TRY(check_axes(t));
        if (t->was_coordinate && group && !tdb_is_named_coordinate(&t->now))
            TDB_TRY(tdb_dimension_users(txn, name_of(t), group, name_of(t) + group, check_uncovered,
                                        t));
    }
    return TDB_OK;
}

tdb_status tdb_check_commit_rule(tdb_txn *txn)
{
    TDB_TRY(tdb_txn_status(txn));
    return txn->reformed ? check_reformed(txn) : TDB_OK;
}
