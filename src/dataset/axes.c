/* Which axis of a variable is which of the stored tensor, and along which of them an append goes.
 */
#include <stdio.h>
#include <stdlib.h>

#include "dataset/dataset.h"

enum { NO_AXIS = -1 };

static int axis_named(const tdb_part *part, const char *name)
{
    for (int axis = 0; name && axis < part->value->rank; axis++)
        if (part->dims[axis] && !strcmp(part->dims[axis], name))
            return axis;
    return NO_AXIS;
}

static bool has_distinct_names(const tdb_part *part)
{
    for (int axis = 0; axis < part->value->rank; axis++)
        if (axis_named(part, part->dims[axis]) != axis)
            return false;
    return true;
}

int64_t tdb_part_length(const tdb_var *m, tdb_side side, int axis)
{
    const tdb_expr *x = m->parts[side].value;
    axis = side == TDB_INCOMING ? m->axes[axis].source : axis;
    return !x ? 0 : axis == NO_AXIS ? 1 : x->shape[axis];
}

/* Axes like those of one part, after `extra` more. */
static tdb_status make_axes(tdb_dataset *dataset, tdb_var *m, tdb_side side, int extra)
{
    const tdb_part *part = &m->parts[side];
    if ((m->rank = part->value->rank + extra) > TDB_MAX_RANK)
        return TDB_FAIL(TDB_ELIMIT, "it would have over %d axes", TDB_MAX_RANK);
    if (!(m->axes = tdb_arena_zero(&dataset->arena, (size_t)m->rank * sizeof *m->axes + 1)))
        return TDB_ENOMEM;
    for (int axis = 0; axis < m->rank; axis++)
        m->axes[axis] = (tdb_var_axis){axis < extra ? NULL : part->dims[axis - extra],
                                       .source = axis < extra ? NO_AXIS : axis - extra};
    return TDB_OK;
}

tdb_status tdb_axes_of_stored(tdb_dataset *dataset, tdb_var *m)
{
    return make_axes(dataset, m, TDB_STORED, 0);
}

/* The variable of this name in the member's group, or the nearest above. */
static tdb_var *variable_near(const tdb_dataset *dataset, const tdb_var *m, const char *name)
{
    char full[2 * TDB_MAX_NAME + 1];
    for (size_t group = tdb_group_length(m->name);; group = tdb_group_above(m->name, group)) {
        snprintf(full, sizeof full, "%.*s%s", (int)group, m->name, name);
        tdb_var *found = tdb_var_find(dataset, full);
        if (found && tdb_var_has(found, TDB_INCOMING))
            return found;
        if (!group)
            return NULL;
    }
}

/* Whether the dataset is one slice along the dimension, which is left as a scalar coordinate. */
static bool is_one_slice(const tdb_dataset *dataset, const tdb_var *m, const char *dim)
{
    const tdb_var *label = dim ? variable_near(dataset, m, dim) : NULL;
    return label && !label->parts[TDB_INCOMING].value->rank;
}

static bool match_by_name(const tdb_dataset *dataset, tdb_var *m)
{
    const tdb_part *incoming = &m->parts[TDB_INCOMING];
    int found = 0;
    if (!has_distinct_names(&m->parts[TDB_STORED]) || !has_distinct_names(incoming))
        return false;
    for (int axis = 0; axis < m->rank; axis++)
        if ((m->axes[axis].source = axis_named(incoming, m->axes[axis].name)) != NO_AXIS)
            found++;
        else if (!is_one_slice(dataset, m, m->axes[axis].name))
            return false;
    return found == incoming->value->rank;
}

/* The incoming part lacks the axis `absent`, unless that is NO_AXIS. */
static bool match_by_position(tdb_var *m, int absent)
{
    const tdb_part *incoming = &m->parts[TDB_INCOMING];
    if (incoming->value->rank + (absent != NO_AXIS) != m->rank)
        return false;
    for (int axis = 0, source = 0; axis < m->rank; axis++) {
        tdb_var_axis *a = &m->axes[axis];
        a->source = axis == absent ? NO_AXIS : source++;
        const char *name = axis == absent ? NULL : incoming->dims[a->source];
        if (name && a->name && strcmp(name, a->name) != 0)
            return false;
        a->name = a->name ? a->name : name;
    }
    return true;
}

typedef struct axes_text {
    char text[300];
} axes_text;

static axes_text format_axes(const tdb_part *part)
{
    axes_text out = {""};
    size_t at = 0;
    for (int axis = 0; axis < part->value->rank && at < sizeof out.text; axis++)
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%s%s%lld", axis ? ", " : "",
                               part->dims[axis] ? part->dims[axis] : "",
                               part->dims[axis] ? ": " : "", (long long)part->value->shape[axis]);
    return out;
}

tdb_status tdb_axes_refuse(const tdb_var *m)
{
    return TDB_FAIL(TDB_ESHAPE, "its axes are (%s), and the stored tensor's are (%s)",
                    format_axes(&m->parts[TDB_INCOMING]).text,
                    format_axes(&m->parts[TDB_STORED]).text);
}

/* How an append finds the axis of each member. */
typedef struct growth {
    const char *name;
    bool by_name_only;
    bool by_unlimited; /* for a member without names: its own unlimited axis, or else this one */
    int axis;
} growth;

static bool is_axis_number(const char *option, int *axis)
{
    char *end;
    *axis = (int)tdb_min(tdb_max(strtol(option, &end, 10), -TDB_MAX_RANK - 1), TDB_MAX_RANK);
    return *option && !*end;
}

static int resolved(int axis, int rank)
{
    axis += axis < 0 ? rank : 0;
    return axis >= 0 && axis < rank ? axis : NO_AXIS;
}

/* The largest variable of highest rank decides, among those with an unlimited axis if any. */
static bool outranks(const tdb_var *a, const tdb_var *b, bool by_unlimited)
{
    const tdb_expr *x = a->parts[TDB_INCOMING].value, *y = b->parts[TDB_INCOMING].value;
    if (by_unlimited && !a->unlimited != !b->unlimited)
        return a->unlimited;
    return x->rank != y->rank ? x->rank > y->rank : tdb_expr_cells(x) > tdb_expr_cells(y);
}

/* The option may name a vector, whose values are then the labels of its dimension. */
static const char *dimension_meant(tdb_dataset *dataset, const char *option)
{
    tdb_var *m, *vector = NULL;
    TDB_EACH (m, dataset->members) {
        const tdb_part *part = &m->parts[TDB_INCOMING];
        if (part->value && axis_named(part, option) != NO_AXIS)
            return option;
        if (part->value && part->value->rank == 1 && part->dims[0] && !vector &&
            !strcmp(m->name + tdb_group_length(m->name), option))
            vector = m;
    }
    dataset->key = vector;
    return vector ? vector->parts[TDB_INCOMING].dims[0] : option;
}

static growth choose_growth(tdb_dataset *dataset)
{
    const char *option = dataset->options.along;
    const tdb_var *m, *best = NULL;
    growth g = {0};
    if (option && !is_axis_number(option, &g.axis))
        return (growth){dimension_meant(dataset, option), .by_name_only = true};
    if (!option && dataset->annotated)
        return (growth){"obs", .by_name_only = true};
    TDB_EACH (m, dataset->members)
        if (tdb_var_has(m, TDB_INCOMING) && (!best || outranks(m, best, !option)))
            best = m;
    if (!best)
        return g;
    const tdb_part *part = &best->parts[TDB_INCOMING];
    g.by_unlimited = !option && best->unlimited;
    const int axis =
        g.by_unlimited ? __builtin_ctz(best->unlimited) : resolved(g.axis, part->value->rank);
    g.name = axis == NO_AXIS ? NULL : part->dims[axis];
    return g;
}

tdb_var *tdb_growth_labels(tdb_dataset *dataset)
{
    const char *name = choose_growth(dataset).name;
    tdb_var *m;
    if (dataset->key || !name)
        return dataset->key;
    TDB_EACH (m, dataset->members)
        if (!strcmp(m->name + tdb_group_length(m->name), name))
            return m;
    return NULL;
}

/* The axis that grows, in a member whose incoming part does not say by name. */
static int growing_position(const growth *g, const tdb_var *m)
{
    if (g->by_name_only)
        return tdb_var_has(m, TDB_STORED) ? axis_named(&m->parts[TDB_STORED], g->name) : NO_AXIS;
    if (g->by_unlimited)
        return m->unlimited ? __builtin_ctz(m->unlimited) : NO_AXIS;
    return resolved(g->axis, m->rank);
}

static tdb_status match(tdb_dataset *dataset, tdb_var *m, const growth *g)
{
    const bool appends = dataset->options.if_exists == TDB_IF_EXISTS_APPEND;
    const bool named = tdb_part_has_names(&m->parts[TDB_INCOMING]), paired = tdb_var_is_paired(m);
    const bool stacks = appends && !paired && is_one_slice(dataset, m, g->name) &&
                        (!m->coordinate || m == variable_near(dataset, m, g->name));
    TDB_TRY(make_axes(dataset, m, paired ? TDB_STORED : TDB_INCOMING, stacks));
    if (stacks)
        m->axes[0].name = g->name;
    const int position = appends && !(named && g->name) ? growing_position(g, m) : NO_AXIS;
    if (paired && !match_by_name(dataset, m) && !match_by_position(m, NO_AXIS) &&
        (named || position == NO_AXIS || !match_by_position(m, position)))
        return tdb_axes_refuse(m);
    for (int axis = 0; appends && axis < m->rank; axis++) {
        tdb_var_axis *a = &m->axes[axis];
        a->grows = axis == position || (g->name && a->name && !strcmp(a->name, g->name));
        m->grows |= a->grows;
    }
    return TDB_OK;
}

tdb_status tdb_axes_match(tdb_dataset *dataset)
{
    const growth g = choose_growth(dataset);
    tdb_var *m;
    TDB_EACH (m, dataset->members) {
        if (tdb_var_has(m, TDB_INCOMING))
            TDB_TRY(tdb_var_outcome(dataset, m, match(dataset, m, &g)));
        if (!tdb_var_has(m, TDB_INCOMING))
            TDB_TRY(tdb_axes_of_stored(dataset, m));
        dataset->grows |= m->grows;
    }
    return dataset->options.if_exists != TDB_IF_EXISTS_APPEND || dataset->grows || dataset->is_piece
               ? TDB_OK
               : tdb_refuse_no_growth(dataset->options.along);
}

tdb_status tdb_refuse_no_growth(const char *along)
{
    return along ? TDB_FAIL(TDB_EINVAL, "no array has the dimension '%s'", along)
                 : TDB_FAIL(TDB_ESHAPE, "no array has a dimension to append along");
}
