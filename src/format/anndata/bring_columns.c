/* The columns that go with a matrix which is exported without them: the vectors along its axis that
 * lie beside the coordinate, or in the group of its name; there, or in any group above. */
#include "expr/labels.h"
#include "format/anndata/write.h"

typedef struct search {
    tdb_arrangement *arrangement;
    tdb_anndata_axis which;
    const char *dim, *coordinate;
    size_t group, first; /* that is being searched; and the first element that the search added */
    tdb_status status;
} search;

static bool is_brought(const search *s, const char *path)
{
    const tdb_arrangement *a = s->arrangement;
    for (size_t i = s->first; i < a->elements.count; i++)
        if (!strcmp(a->elements.items[i].path, path))
            return true;
    return false;
}

static tdb_status bring(const search *s, const char *name, const char *column)
{
    tdb_arrangement *a = s->arrangement;
    const struct tdb_arranged_axis *axis = &a->axes[s->which];
    tdb_element e = {tdb_arranged_text(a, "%s/%s", tdb_anndata_frames[s->which], column),
                     .stored = tdb_arranged_text(a, "%s", name), .attributes = {a->arena}};
    const tdb_expr *whole = tdb_ref(a->txn, name);
    TDB_TRY(e.path && e.stored ? tdb_expr_status(whole) : TDB_ENOMEM);
    if (whole->rank != 1 || tdb_axis_named(whole, s->dim) != 0 || is_brought(s, e.path))
        return TDB_OK;
    const tdb_status status = tdb_expr_status(e.value = tdb_coord(axis->labels, name + s->group));
    if (status) /* one of another dataset need not have these cells */
        return status <= TDB_ERANGE ? TDB_OK : status;
    e.is_selection = e.value->shape[0] != whole->shape[0];
    TDB_TRY(tdb_attributes_load(a->txn, name, &e.attributes));
    return TDB_LIST_PUSH(&a->elements, e) ? TDB_OK : TDB_ENOMEM;
}

static bool consider(void *context, const char *name)
{
    search *s = context;
    const size_t length = strlen(s->dim);
    if (strncmp(name, s->coordinate, s->group) != 0 || !strcmp(name + s->group, s->dim))
        return true;
    const char *rest = name + s->group;
    if (!strncmp(rest, s->dim, length) && rest[length] == '/')
        s->status = bring(s, name, rest + length + 1);
    else if (!strchr(rest, '/'))
        s->status = bring(s, name, rest);
    return !s->status;
}

tdb_status tdb_bring_columns(tdb_arrangement *a, tdb_anndata_axis which)
{
    const struct tdb_arranged_axis *axis = &a->axes[which];
    search s = {a, which, axis->labels->dims[0], axis->index.stored, .first = a->elements.count};
    if (!s.coordinate || !s.dim)
        return TDB_OK;
    for (s.group = tdb_group_length(s.coordinate);;
         s.group = tdb_group_above(s.coordinate, s.group)) {
        const tdb_status status = tdb_list(a->txn, consider, &s);
        if (status || !s.group)
            return s.status ? s.status : status;
    }
}
