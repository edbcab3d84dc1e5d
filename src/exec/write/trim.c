/* Dropping leading slices from a tensor, and from all that share its labels along that axis. */
#include <inttypes.h>

#include "dense/dense.h"
#include "exec/exec.h"
#include "exec/write/coordinates.h"
#include "exec/write/write.h"
#include "sparse/sparse.h"

typedef struct cut {
    tdb_tensor *tensor;
    int axis;
} cut;

typedef TDB_LIST(cut) cuts;

static const char *name_of(const tdb_tensor *tensor)
{
    return tensor->now.stored.name;
}

static int64_t length_of(cut c)
{
    return c.tensor->now.stored.schema.shape[c.axis];
}

static bool has_cut(const cuts *all, cut wanted)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].tensor == wanted.tensor && all->items[i].axis == wanted.axis)
            return true;
    return false;
}

static tdb_status add_once(cuts *all, cut c)
{
    return has_cut(all, c) || TDB_LIST_PUSH(all, c) ? TDB_OK : TDB_ENOMEM;
}

/* One that did not fit its coordinate when the transaction began does not have those labels. */
static tdb_status add_user(void *context, tdb_tensor *user, int axis)
{
    bool misfit;
    TDB_TRY(tdb_was_misfit(user, axis, &misfit));
    return misfit || TDB_LIST_PUSH((cuts *)context, ((cut){user, axis})) ? TDB_OK : TDB_ENOMEM;
}

/* A coordinate and its bounds need not have named axes. */
static tdb_status add_coordinate(cuts *all, tdb_tensor *coordinate)
{
    tdb_txn *txn = coordinate->txn;
    const char *key;
    char name[TDB_MAX_NAME + 1];
    tdb_tensor *bounds = NULL;
    TDB_TRY(add_once(all, (cut){coordinate, 0}));
    TDB_TRY(tdb_bounds_name(coordinate, &key, name));
    if (key)
        TDB_TRY(tdb_tensor_nearest(txn, txn->view, name_of(coordinate), name, &bounds));
    const bool unnamed = bounds && bounds->now.stored.schema.rank == 2 && !bounds->now.dims[0];
    return unnamed && length_of((cut){bounds, 0}) == length_of((cut){coordinate, 0})
               ? add_once(all, (cut){bounds, 0})
               : TDB_OK;
}

/* Whether one of them is an auxiliary coordinate of another, as a scan's time is of its pixels. */
static tdb_status has_auxiliary(const cuts *all, bool *found)
{
    *found = false;
    for (const cut *c = all->items; c < all->items + all->count && !*found; c++) {
        tdb_txn *txn = c->tensor->txn;
        char list[16 * TDB_MAX_NAME], *rest = list;
        TDB_TRY(tdb_attribute_text(c->tensor, "coordinates", list, sizeof list));
        for (const char *name; !*found && (name = strsep(&rest, " "));) {
            tdb_tensor *named;
            TDB_TRY(tdb_tensor_nearest(txn, txn->view, name_of(c->tensor), name, &named));
            for (int axis = 0; named && axis < named->now.stored.schema.rank; axis++)
                *found |= has_cut(all, (cut){named, axis});
        }
    }
    return TDB_OK;
}

static tdb_status find_cuts(cut asked, cuts *all)
{
    tdb_txn *txn = asked.tensor->txn;
    const char *name = name_of(asked.tensor), *own = asked.tensor->now.dims[asked.axis];
    const bool bare_vector = !own && asked.tensor->now.stored.schema.rank == 1;
    const char *dim = bare_vector ? name + tdb_group_length(name) : own;
    tdb_tensor *coordinate;
    if (!dim)
        return add_once(all, asked);
    TDB_TRY(tdb_coordinate_find(txn, txn->view, name, dim, length_of(asked), &coordinate));
    const char *member = coordinate ? name_of(coordinate) : name;
    TDB_TRY(tdb_dimension_users(txn, member, tdb_group_length(member), dim, add_user, all));
    bool shares_labels = true;
    TDB_TRY(coordinate ? add_coordinate(all, coordinate) : has_auxiliary(all, &shares_labels));
    if (!shares_labels || !has_cut(all, asked))
        all->count = 0;
    return add_once(all, asked);
}

static tdb_status check_lengths(const cuts *all, int64_t count)
{
    for (const cut *c = all->items; c < all->items + all->count; c++)
        if (length_of(*c) < count)
            return TDB_FAIL(TDB_ESHAPE,
                            "cannot trim %" PRId64 " slices off '%s', which has %" PRId64
                            " along axis %d",
                            count, name_of(c->tensor), length_of(*c), c->axis);
    return TDB_OK;
}

static tdb_status trim_tensor(cut c, int64_t count)
{
    tdb_descriptor next = c.tensor->now;
    const tdb_status status = (next.stored.schema.sparse ? tdb_sparse_trim : tdb_dense_trim)(
        &next.stored, c.axis, count, &c.tensor->txn->job);
    return tdb_tensor_update(c.tensor, &next, status);
}

/* A dictionary never loses a word. So text is stored anew once as many slices have gone as are
 * left, which costs no more than those did. Categories stay, whether or not a cell has them. */
static tdb_status shed_words(cut c)
{
    enum { NEGLIGIBLE_BYTES = 2048 };
    const tdb_descriptor *now = &c.tensor->now;
    if (now->words.kind != TDB_TEXT_PLAIN || now->words.bytes <= NEGLIGIBLE_BYTES ||
        now->stored.origin[c.axis] < length_of(c))
        return TDB_OK;
    const tdb_schema schema = now->stored.schema;
    const bool own_chunks = !schema.sparse && !now->chosen_chunks;
    TDB_RETURN_REWOUND(c.tensor->txn, tdb_store_again(c.tensor, own_chunks ? schema.chunks : NULL));
}

/* Once one tensor is trimmed, a failure would leave the others out of step. */
static tdb_status trim_all(const cuts *all, int64_t count)
{
    tdb_txn *txn = all->items->tensor->txn;
    for (size_t i = 0; i < all->count; i++)
        TDB_TRY(tdb_patches_flush(all->items[i].tensor));
    TDB_TRY(trim_tensor(all->items[0], count));
    for (size_t i = 1; i < all->count; i++)
        TDB_TRY(tdb_txn_poison(txn, trim_tensor(all->items[i], count)));
    for (size_t i = 0; i < all->count; i++)
        TDB_TRY(tdb_txn_poison(txn, shed_words(all->items[i])));
    return TDB_OK;
}

tdb_status tdb_trim(tdb_txn *txn, const char *name, int64_t count, int axis)
{
    tdb_tensor *tensor;
    TDB_TRY(tdb_tensor_find(txn, TDB_WRITE, name, &tensor));
    TDB_TRY(tdb_axis_resolve(tensor->now.stored.schema.rank, &axis));
    if (count < 0)
        return TDB_FAIL(TDB_EINVAL,
                        "cannot trim %" PRId64 " slices; to drop the last ones, use resize", count);
    if (count == 0)
        return TDB_OK;
    cuts all = {0};
    tdb_status status = find_cuts((cut){tensor, axis}, &all);
    if (!status && !(status = check_lengths(&all, count)))
        status = trim_all(&all, count);
    tdb_free(all.items);
    return status;
}
