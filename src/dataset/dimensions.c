/* The dimensions of a dataset. Axes of one name share a dimension if they share its coordinate, or
 * have none and are in one group. */
#include <inttypes.h>
#include <stdio.h>

#include "dataset/dataset.h"

typedef struct path {
    char text[2 * TDB_MAX_NAME + 1];
} path;

static path path_in(const char *member, size_t group, const char *name)
{
    path p;
    snprintf(p.text, sizeof p.text, "%.*s%s", (int)group, member, name);
    return p;
}

static bool has_path(const void *dimension, const void *text)
{
    return !strcmp(((const tdb_dimension *)dimension)->path, text);
}

static tdb_status dimension_at(tdb_dataset *dataset, const char *text, tdb_var *labels,
                               const char *name, tdb_dimension **dimension)
{
    const uint64_t hash = tdb_hash(text, strlen(text), 0);
    if ((*dimension = tdb_table_find(&dataset->dimensions_by_path, hash, has_path, text)))
        return TDB_OK;
    tdb_dimension *d = *dimension = tdb_arena_alloc(&dataset->arena, sizeof *d);
    if (!d)
        return TDB_ENOMEM;
    *d = (tdb_dimension){name,
                         tdb_dataset_text(dataset, "%s", text),
                         labels,
                         .lengths = {-1, -1},
                         .routes = {TDB_STRAIGHT, TDB_STRAIGHT},
                         .overlap = TDB_STRAIGHT};
    for (tdb_side side = 0; labels && side < TDB_SIDES; side++)
        if (tdb_var_has(labels, side))
            d->lengths[side] = tdb_part_length(labels, side, 0);
    return d->path && TDB_LIST_PUSH(&dataset->dimensions, d) &&
                   tdb_table_add(&dataset->dimensions_by_path, hash, d)
               ? TDB_OK
               : TDB_ENOMEM;
}

static tdb_status load(tdb_dataset *dataset, const char *name, tdb_var **m)
{
    TDB_TRY(tdb_var_load(dataset, name, m));
    if (*m && (*m)->bounds && !(*m)->bounds->axes)
        TDB_TRY(tdb_axes_of_stored(dataset, (*m)->bounds));
    return *m && !(*m)->axes ? tdb_axes_of_stored(dataset, *m) : TDB_OK;
}

/* As tdb_coordinate_find() has it, but in the store as it will be. */
static bool is_coordinate(const tdb_var *vector, const char *dim, int64_t length)
{
    const tdb_side side = tdb_var_has(vector, TDB_STORED) ? TDB_STORED : TDB_INCOMING;
    return vector->rank == 1 && (vector->axes[0].name ? !strcmp(vector->axes[0].name, dim)
                                                      : tdb_part_length(vector, side, 0) == length);
}

static tdb_status find_coordinate(tdb_dataset *dataset, const char *member, size_t group,
                                  const char *dim, int64_t length, tdb_var **coordinate)
{
    for (;; group = tdb_group_above(member, group)) {
        TDB_TRY(load(dataset, path_in(member, group, dim).text, coordinate));
        if (*coordinate && is_coordinate(*coordinate, dim, length))
            return TDB_OK;
        *coordinate = NULL;
        if (!group)
            return TDB_OK;
    }
}

static tdb_status find_dimension(tdb_dataset *dataset, tdb_var *m, int axis)
{
    tdb_var_axis *a = &m->axes[axis];
    const tdb_side side = tdb_var_has(m, TDB_STORED) ? TDB_STORED : TDB_INCOMING;
    const size_t group = tdb_group_length(m->name);
    const int64_t length = tdb_part_length(m, side, axis);
    tdb_var *coordinate;
    TDB_TRY(find_coordinate(dataset, m->name, group, a->name, length, &coordinate));
    if (!coordinate)
        return dimension_at(dataset, path_in(m->name, group, a->name).text, NULL, a->name,
                            &a->dimension);
    /* A file may give a name to axes of any length, and a group may have a dimension of its own. */
    const bool brought = tdb_var_has(coordinate, TDB_INCOMING);
    const tdb_side meeting = !tdb_var_has(m, TDB_INCOMING) || !brought ? TDB_STORED : TDB_INCOMING;
    if (meeting == TDB_INCOMING || tdb_var_has(coordinate, TDB_STORED)) {
        const int64_t own = meeting == TDB_INCOMING ? tdb_part_length(m, meeting, axis) : length;
        if (own != tdb_part_length(coordinate, meeting, 0) &&
            (brought || !m->given || tdb_group_length(coordinate->name) < group)) {
            a->name = m->given ? NULL : a->name;
            return TDB_OK;
        }
    }
    return dimension_at(dataset, coordinate->name, coordinate, a->name, &a->dimension);
}

static tdb_status find_dimensions(tdb_dataset *dataset, tdb_var *m)
{
    for (int axis = 0; axis < m->rank; axis++) {
        tdb_var_axis *a = &m->axes[axis];
        if (a->name && !a->dimension)
            TDB_TRY(find_dimension(dataset, m, axis));
        tdb_dimension *d = a->dimension;
        if (!d || !a->grows)
            continue;
        d->grows = true;
        for (tdb_side side = 0; side < TDB_SIDES; side++)
            if (d->lengths[side] < 0 && tdb_var_has(m, side))
                d->lengths[side] = tdb_part_length(m, side, axis);
    }
    return TDB_OK;
}

typedef struct user_search {
    tdb_dataset *dataset;
    tdb_dimension *dimension;
} user_search;

static bool is_rewritten(const tdb_dataset *dataset, const char *name)
{
    const tdb_var *m = tdb_var_find(dataset, name);
    return tdb_dataset_clears(dataset, name) || (m && !tdb_var_has(m, TDB_STORED));
}

static tdb_status load_user(void *context, tdb_tensor *user, int axis)
{
    const user_search *search = context;
    const tdb_dimension *d = search->dimension;
    const char *name = user->now.stored.name;
    tdb_var *m;
    if (user->now.stored.schema.shape[axis] != d->lengths[TDB_STORED] ||
        (!d->labels && tdb_group_length(name) != tdb_group_length(d->path)))
        return TDB_OK;
    return load(search->dataset, name, &m);
}

/* A coordinate that is new to its group labels the tensors that are there already. */
static tdb_status check_newly_labelled(void *context, tdb_tensor *user, int axis)
{
    const user_search *search = context;
    const tdb_dimension *d = search->dimension;
    const char *name = user->now.stored.name;
    const int64_t length = user->now.stored.schema.shape[axis];
    if (is_rewritten(search->dataset, name) || length == d->lengths[TDB_INCOMING] ||
        (d->grows && tdb_var_find(search->dataset, name)))
        return TDB_OK;
    return tdb_detailed(TDB_DETAIL_NEEDS_GROUP,
                        tdb_fail(TDB_ESHAPE,
                                 "the coordinate '%s' has length %" PRId64 ", but '%s' has %" PRId64
                                 " along it; store it in another group",
                                 d->path, d->lengths[TDB_INCOMING], name, length));
}

typedef struct shadow_search {
    const tdb_dataset *dataset;
    bool has_users;
} shadow_search;

static tdb_status note_shadowed(void *context, tdb_tensor *user, int axis)
{
    shadow_search *search = context;
    (void)axis;
    search->has_users |= !is_rewritten(search->dataset, user->now.stored.name);
    return TDB_OK;
}

/* A new coordinate must not come between stored tensors and theirs in a group above. So where there
 * are such tensors, it is taken to be that one. */
static tdb_status merge_with_shadowed(tdb_dataset *dataset, tdb_var *m)
{
    const size_t group = tdb_group_length(m->name);
    const char *dim = m->name + group;
    shadow_search search = {dataset};
    tdb_var *above;
    if (!group || m->exists || !tdb_part_is_index(m, TDB_INCOMING))
        return TDB_OK;
    TDB_TRY(tdb_dimension_users(dataset->txn, m->name, group, dim, note_shadowed, &search));
    if (!search.has_users)
        return TDB_OK;
    TDB_TRY(find_coordinate(dataset, m->name, tdb_group_above(m->name, group), dim, -1, &above));
    if (!above || !tdb_var_has(above, TDB_STORED))
        return TDB_OK;
    if (!above->given) {
        above->parts[TDB_INCOMING] = m->parts[TDB_INCOMING];
        above->axes[0] = m->axes[0];
        above->given = above->coordinate = true;
        above->grows = m->grows;
    }
    if (above->parts[TDB_INCOMING].value != m->parts[TDB_INCOMING].value || m->awaited)
        return tdb_detailed(TDB_DETAIL_NEEDS_GROUP,
                            tdb_fail(TDB_ESHAPE,
                                     "it would relabel tensors that lie under '%s'; store it in "
                                     "another group",
                                     above->name));
    if (m->bounds)
        m->bounds->bounded = above;
    above->bounds = above->bounds ? above->bounds : m->bounds;
    *m = (tdb_var){m->name, .labelled = m->labelled, .axes = m->axes};
    return TDB_OK;
}

static tdb_status visit_users(tdb_dataset *dataset, tdb_dimension *d, tdb_axis_fn *visit)
{
    return tdb_dimension_users(dataset->txn, d->path, tdb_group_length(d->path), d->name, visit,
                               &(user_search){dataset, d});
}

tdb_status tdb_dimensions_find(tdb_dataset *dataset)
{
    tdb_var *m;
    tdb_dimension *d;
    TDB_EACH (m, dataset->members)
        TDB_TRY(tdb_var_outcome(dataset, m, merge_with_shadowed(dataset, m)));
    TDB_EACH (m, dataset->members)
        TDB_TRY(m->given ? find_dimensions(dataset, m) : TDB_OK);
    TDB_EACH (d, dataset->dimensions) {
        if (d->labels && !tdb_var_has(d->labels, TDB_STORED))
            TDB_TRY(visit_users(dataset, d, check_newly_labelled));
        if (d->lengths[TDB_STORED] >= 0 && (d->grows || (d->labels && dataset->options.join)))
            TDB_TRY(visit_users(dataset, d, load_user));
    }
    TDB_EACH (m, dataset->members) {
        TDB_TRY(m->given ? TDB_OK : find_dimensions(dataset, m));
        for (int axis = 0; axis < m->rank; axis++) {
            tdb_var_axis *a = &m->axes[axis];
            a->grows |= a->dimension && a->dimension->grows;
            m->grows |= a->grows;
        }
    }
    m = dataset->key;
    if (m && m->rank == 1 && m->axes[0].dimension)
        m->axes[0].dimension->key = m;
    return TDB_OK;
}
