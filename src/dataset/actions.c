/* What is to be done with each member, once its axes, encoding and routes are known. */
#include <inttypes.h>

#include "dataset/dataset.h"

static bool is_labelled(const tdb_dimension *d)
{
    const tdb_var *key = !d ? NULL : d->key ? d->key : d->labels;
    return key && tdb_var_is_paired(key);
}

/* Where no labels line the parts up, they meet by position. */
static tdb_status check_length(const tdb_var *m, int axis)
{
    const tdb_dimension *d = m->axes[axis].dimension;
    const int64_t length = tdb_part_length(m, TDB_INCOMING, axis);
    const int64_t stored = tdb_part_length(m, TDB_STORED, axis);
    if (is_labelled(d))
        return !tdb_var_has(m, TDB_STORED) || d->lengths[TDB_STORED] < 0 ||
                       stored == d->lengths[TDB_STORED]
                   ? TDB_OK
                   : TDB_FAIL(TDB_ESHAPE,
                              "the stored tensor has %" PRId64
                              " along '%s', and its coordinate has "
                              "%" PRId64 "; resize one of them",
                              stored, d->name, d->lengths[TDB_STORED]);
    if (tdb_var_has(m, TDB_STORED) && length != stored)
        return tdb_axes_refuse(m);
    if (!d || !d->labels || length == d->length)
        return TDB_OK;
    return tdb_detailed(TDB_DETAIL_NEEDS_GROUP,
                        tdb_fail(TDB_ESHAPE,
                                 "it has %" PRId64
                                 " along '%s', and the coordinate '%s' has %" PRId64
                                 "; give it labels, or store it in another group",
                                 length, d->name, d->path, d->length));
}

/* Tensors that share a dimension must grow alike, or their slices would not line up. */
static tdb_status check_in_step(const tdb_var *m, int axis)
{
    const tdb_dimension *d = m->axes[axis].dimension;
    const int64_t stored = tdb_part_length(m, TDB_STORED, axis);
    const int64_t added = tdb_part_length(m, TDB_INCOMING, axis);
    if (!d || (stored == tdb_max(d->lengths[TDB_STORED], 0) && added == d->lengths[TDB_INCOMING]))
        return TDB_OK;
    if (!tdb_var_has(m, TDB_INCOMING))
        return TDB_FAIL(
            TDB_ESHAPE,
            "it lies along '%s' in the store, and is missing from what is appended; "
            "every part must have the same variables, so add it or delete the stored one",
            d->name);
    if (!tdb_var_has(m, TDB_STORED))
        return TDB_FAIL(TDB_ESHAPE,
                        "the store lacks it for the first %" PRId64 " along '%s'; every part must "
                        "have the same variables, so leave it out or add it to those first",
                        d->lengths[TDB_STORED], d->name);
    return TDB_FAIL(TDB_ESHAPE,
                    "it would grow from %" PRId64 " by %" PRId64 " along '%s', and the others from "
                    "%" PRId64 " by %" PRId64,
                    stored, added, d->name, d->lengths[TDB_STORED], d->lengths[TDB_INCOMING]);
}

/* What relates cells to cells is known only within each part, so those go along the diagonal. */
static tdb_status grow_pairs(tdb_dataset *dataset, tdb_var *m)
{
    const tdb_dimension *cells = m->axes[0].dimension;
    m->axes[1].grows = true;
    m->axes[1].dimension = m->axes[0].dimension;
    m->has_gaps = cells->lengths[TDB_STORED] > 0 && cells->lengths[TDB_INCOMING] > 0;
    for (tdb_side side = 0; side < TDB_SIDES; side++)
        if (tdb_var_has(m, side) && tdb_part_length(m, side, 1) != cells->lengths[side])
            return TDB_FAIL(TDB_ESHAPE, "it is not square");
    return m->has_gaps ? tdb_dataset_skip(dataset,
                                          "'%s' has no values for pairs of cells from different "
                                          "parts; compute it again",
                                          m->name)
                       : TDB_OK;
}

static tdb_status check_axes(tdb_dataset *dataset, tdb_var *m)
{
    const bool pairs = m->rank >= 2 && m->axes[0].grows && m->axes[0].dimension &&
                       tdb_var_is_annotation(dataset, m, "obsp/ ");
    int growing = 0;
    if (pairs)
        TDB_TRY(grow_pairs(dataset, m));
    for (int axis = pairs ? 2 : 0; axis < m->rank; axis++) {
        if (m->axes[axis].grows && growing++)
            return TDB_FAIL(TDB_ESHAPE,
                            "it has the dimension that grows twice, so cells of it would "
                            "be in neither part; leave it out");
        if (m->axes[axis].grows)
            TDB_TRY(check_in_step(m, axis));
        else if (tdb_var_has(m, TDB_INCOMING))
            TDB_TRY(check_length(m, axis));
    }
    return TDB_OK;
}

/* Whether an outer join leaves cells of the result that neither part has. */
static bool has_gaps(const tdb_var *m)
{
    int widened = 0;
    for (int axis = 0; axis < m->rank; axis++) {
        const tdb_dimension *d = m->axes[axis].dimension;
        bool short_of_it = false;
        for (tdb_side side = 0; side < TDB_SIDES; side++)
            short_of_it |= !m->axes[axis].grows && is_labelled(d) && tdb_var_has(m, side) &&
                           d->lengths[side] < d->length;
        widened += short_of_it;
    }
    return widened > (tdb_var_is_paired(m) && !m->grows);
}

static bool is_own_key(const tdb_var *m)
{
    const tdb_dimension *d = m->rank == 1 ? m->axes[0].dimension : NULL;
    return d && m == (d->key ? d->key : d->labels);
}

static tdb_status choose_action(tdb_dataset *dataset, tdb_var *m)
{
    const tdb_dataset_options *options = &dataset->options;
    const bool updates = options->if_exists == TDB_IF_EXISTS_UPDATE;
    if (!tdb_var_has(m, TDB_INCOMING))
        return TDB_OK;
    if (!tdb_var_has(m, TDB_STORED) && updates)
        return TDB_FAIL(TDB_EINVAL, "it is not stored, so it cannot be updated; add it first, or "
                                    "leave it out");
    if (!tdb_var_has(m, TDB_STORED) || m->grows || (updates && !m->coordinate)) {
        m->writes = true;
    } else if (is_own_key(m)) { /* which lining up has checked */
        m->writes = m->axes[0].dimension->length > m->axes[0].dimension->lengths[TDB_STORED];
    } else {
        for (int axis = 0; options->join == TDB_JOIN_OUTER && axis < m->rank; axis++)
            m->merges |= is_labelled(m->axes[axis].dimension);
        m->checks = true;
        m->writes = m->merges;
    }
    return TDB_OK;
}

static tdb_status decide(tdb_dataset *dataset, tdb_var *m)
{
    if (!tdb_var_has(m, TDB_STORED) && !tdb_var_has(m, TDB_INCOMING))
        return TDB_OK;
    TDB_TRY(tdb_var_outcome(dataset, m, check_axes(dataset, m)));
    TDB_TRY(tdb_var_outcome(dataset, m, choose_action(dataset, m)));
    m->has_gaps |= dataset->options.join == TDB_JOIN_OUTER && has_gaps(m);
    TDB_TRY(tdb_var_outcome(dataset, m, tdb_encoding_widen(m)));
    /* Without a dtype, its incoming part has just been left out. */
    return m->dtype ? TDB_OK : tdb_var_outcome(dataset, m, tdb_encoding_widen(m));
}

tdb_status tdb_dataset_plan(tdb_dataset *dataset)
{
    tdb_var *m;
    tdb_dimension *d;
    TDB_TRY(tdb_own_labels_describe(dataset));
    tdb_labels_keep_exact(dataset);
    TDB_TRY(tdb_vars_gather(dataset));
    TDB_TRY(tdb_axes_match(dataset));
    if (dataset->options.if_exists != TDB_IF_EXISTS_ASSIGN)
        TDB_TRY(tdb_dimensions_find(dataset));
    TDB_EACH (m, dataset->members)
        TDB_TRY(tdb_var_outcome(dataset, m, tdb_var_is_paired(m) ? tdb_kinds_agree(m) : TDB_OK));
    TDB_EACH (m, dataset->members)
        if (!m->bounded || m->bounded->bounds != m)
            TDB_TRY(tdb_var_outcome(dataset, m, tdb_times_agree(m)));
    TDB_EACH (d, dataset->dimensions)
        TDB_TRY(tdb_dimension_line_up(dataset, d));
    TDB_EACH (m, dataset->members)
        TDB_TRY(decide(dataset, m));
    return tdb_tolerances_settle(dataset);
}
