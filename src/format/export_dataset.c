/* Making a dataset of the values that are exported, by adding what says where their cells are.
 *
 *  1. No value comes to lie under a coordinate that is not its own. Where two values differ along
 *     one dimension, the second has "time_2" for "time", as in CDO.
 *  2. An attribute names only variables that are in the file, or that the store lacks too. */
#include <stdio.h>

#include "exec/exec.h"
#include "exec/write/coordinates.h"
#include "format/export.h"
#include "ops/labels/lineage.h"

typedef struct variable {
    const char *name;
    tdb_expr *value;
    const char *dims[TDB_MAX_RANK];
    tdb_attributes attributes;
    struct variable *brought_by; /* NULL for one that was given */
} variable;

typedef struct dataset {
    tdb_arena *arena;
    TDB_LIST(variable *) variables;
    tdb_table by_name;
    size_t given;
} dataset;

/* The attributes that name other variables. Only from a plain list can one name be left out. */
static const struct {
    const char *key;
    bool is_list, outlasts_computing;
} references[] = {{"coordinates", true, true},
                  {"grid_mapping", false, true},
                  {"bounds"},
                  {"climatology"},
                  {"cell_measures"},
                  {"formula_terms"}};

static bool has_name(const void *item, const void *name)
{
    return !strcmp(((const variable *)item)->name, name);
}

static const char *base_of(const variable *v)
{
    return v->name + tdb_group_length(v->name);
}

static variable *find_in(const dataset *d, const variable *member, size_t group, const char *base)
{
    char name[2 * TDB_MAX_NAME + 32];
    const int length = snprintf(name, sizeof name, "%.*s%s", (int)group, member->name, base);
    return tdb_table_find(&d->by_name, tdb_hash(name, (size_t)length, 0), has_name, name);
}

static variable *find_nearest(const dataset *d, const variable *member, const char *base)
{
    size_t group = tdb_group_length(member->name);
    variable *found;
    while (!(found = find_in(d, member, group, base)) && group)
        group = tdb_group_above(member->name, group);
    return found;
}

static tdb_status load_attributes(variable *v)
{
    const tdb_expr *x = v->value;
    if (!x->origin)
        return TDB_OK;
    const tdb_stored *stored = &x->origin->tensor->now.stored;
    TDB_TRY(tdb_attributes_load_in(x->txn, stored->view, stored->name, &v->attributes));
    if (x->kind != TDB_NODE_STORED || v->brought_by)
        tdb_attributes_remove(&v->attributes, "original_unlimited");
    if (x->kind != TDB_NODE_STORED) { /* these two describe the whole tensor */
        tdb_attributes_remove(&v->attributes, "actual_range");
        tdb_attributes_remove(&v->attributes, "columns");
    }
    return TDB_OK;
}

static tdb_status add(dataset *d, const variable *model, variable **added)
{
    variable *v = *added = tdb_arena_copy(d->arena, model, sizeof *model);
    if (!v || !TDB_LIST_PUSH(&d->variables, v) ||
        !tdb_table_add(&d->by_name, tdb_hash(v->name, strlen(v->name), 0), v))
        return TDB_ENOMEM;
    v->attributes = (tdb_attributes){d->arena};
    return load_attributes(v);
}

static const char *origin_name(const variable *v)
{
    return v->value->origin ? v->value->origin->tensor->now.stored.name : "";
}

static bool same_name(const char *a, const char *b)
{
    return a && b ? !strcmp(a, b) : a == b;
}

static tdb_status is_same(const variable *a, const variable *b, bool is_index, bool *same)
{
    tdb_expr *x = a->value, *y = b->value;
    *same = x->rank == y->rank && tdb_shape_equal(x->rank, x->shape, y->shape) &&
            (is_index || !strcmp(origin_name(a), origin_name(b)));
    for (int axis = 0; *same && axis < x->rank; axis++)
        *same = same_name(a->dims[axis], b->dims[axis]);
    if (!*same ||
        (x->kind == TDB_NODE_STORED && y->kind == TDB_NODE_STORED && x->tensor == y->tensor))
        return TDB_OK;
    return tdb_labels_compare(tdb_flatten(x), tdb_flatten(y), same);
}

static bool names_an_axis(const dataset *d, const char *name)
{
    for (size_t i = 0; i < d->given; i++)
        for (int axis = 0; axis < d->variables.items[i]->value->rank; axis++)
            if (same_name(d->variables.items[i]->dims[axis], name))
                return true;
    return false;
}

/* Find or add `wanted`, whose name is only a base so far. An index names its own axis. */
static tdb_status place(dataset *d, variable wanted, bool is_index, variable **placed)
{
    const variable *owner = wanted.brought_by;
    const size_t group = tdb_group_length(owner->name), size = group + strlen(wanted.name) + 24;
    char *name = tdb_arena_alloc(d->arena, size);
    const char *base = wanted.name;
    TDB_TRY(name ? tdb_expr_status(wanted.value) : TDB_ENOMEM);
    wanted.name = name;
    wanted.dims[0] = is_index ? name + group : wanted.dims[0];
    for (size_t number = 1;; number++) {
        bool same = false;
        snprintf(name, size, number > 1 ? "%.*s%s_%zu" : "%.*s%s", (int)group, owner->name, base,
                 number);
        if ((*placed = find_nearest(d, owner, name + group)))
            TDB_TRY(is_same(*placed, &wanted, is_index, &same));
        if (same)
            return TDB_OK;
        if (!find_in(d, owner, group, name + group) &&
            ((is_index && number == 1) || !names_an_axis(d, name + group)))
            return add(d, &wanted, placed);
    }
}

/* A vector that was given under a dimension's name is its coordinate, even with new values. */
static bool is_given_for(variable *vector, const char *dim, int64_t length,
                         const tdb_labels *labels)
{
    const tdb_expr *x = vector ? vector->value : NULL;
    if (!x || vector->brought_by || x->rank != 1 || x->shape[0] != length ||
        (x->dims[0] && strcmp(x->dims[0], dim) != 0) || x->labels[0].lost ||
        (x->labels[0].source && !tdb_labels_same(&x->labels[0], labels)))
        return false;
    vector->dims[0] = dim;
    return true;
}

static tdb_status bring_index(dataset *d, variable *v, int axis, const tdb_labels *labels)
{
    const char *dim = v->dims[axis];
    const int64_t length = v->value->shape[axis];
    variable *index = find_nearest(d, v, dim);
    if ((index == v && v->value->rank == 1) || is_given_for(index, dim, length, labels))
        return TDB_OK;
    TDB_TRY(place(d, (variable){dim, tdb_labels_values(labels, length), .brought_by = v}, true,
                  &index));
    v->dims[axis] = base_of(index);
    return TDB_OK;
}

static bool would_be_mislabelled(const dataset *d, const variable *v, int axis, bool lost)
{
    const variable *index = find_nearest(d, v, v->dims[axis]);
    return index && index != v && index->value->rank == 1 &&
           same_name(index->dims[0], v->dims[axis]) &&
           (lost || index->value->shape[0] != v->value->shape[axis]);
}

/* Axes with labels go first, since the coordinates that they bring decide for the others. */
static tdb_status settle_axes(dataset *d, variable *v, bool labelled)
{
    for (int axis = 0; axis < v->value->rank; axis++) {
        tdb_labels labels;
        if (!v->dims[axis])
            continue;
        TDB_TRY(tdb_labels_settle(v->value, axis, &labels));
        if (labelled && labels.source)
            TDB_TRY(bring_index(d, v, axis, &labels));
        if (!labelled && !labels.source && would_be_mislabelled(d, v, axis, labels.lost))
            v->dims[axis] = NULL;
    }
    return TDB_OK;
}

/* The part of `tensor` that goes with the given variable; *placed is NULL if there is none. */
static tdb_status bring(dataset *d, variable *given, const tdb_lineage *lineage, tdb_tensor *tensor,
                        variable **placed)
{
    const char *name = tensor->now.stored.name;
    tdb_expr *stored = tdb_bare_node(tensor);
    int along[TDB_MAX_RANK];
    TDB_TRY(tdb_expr_status(stored));
    variable wanted = {name + tdb_group_length(name), tdb_lineage_select(lineage, stored, along),
                       .brought_by = given};
    *placed = NULL;
    if (!wanted.value)
        return TDB_OK;
    for (int axis = 0; axis < wanted.value->rank; axis++) {
        wanted.dims[axis] = along[axis] < 0 ? wanted.value->dims[axis] : given->dims[along[axis]];
        if (along[axis] >= 0 && !wanted.dims[axis])
            return TDB_OK;
    }
    const bool is_index = wanted.value->rank == 1 && tdb_is_named_coordinate(&tensor->now);
    if (is_index && along[0] >= 0 && (*placed = find_nearest(d, given, wanted.dims[0])))
        return TDB_OK;
    return place(d, wanted, false, placed);
}

typedef struct rewriting {
    dataset *d;
    variable *given;
    tdb_lineage lineage;
    const tdb_tensor *holder; /* of the attribute */
    tdb_text text;
    bool changed, broken;
} rewriting;

static void add_word(rewriting *r, const char *word, const char *mark)
{
    tdb_text_format(&r->text, "%s%s%s", r->text.chars.count ? " " : "", word, mark);
}

/* A word that ends in ':' is a role, except in a grid_mapping, where it too names a variable. */
static tdb_status rewrite_word(rewriting *r, const char *key, char *word)
{
    const tdb_tensor *holder = r->holder;
    char *colon = strchr(word, ':');
    tdb_tensor *tensor = NULL;
    variable *placed = NULL;
    if (colon && !colon[1])
        *colon = '\0';
    if (!colon || !strcmp(key, "grid_mapping"))
        TDB_TRY(tdb_tensor_nearest(holder->txn, tdb_view_around(holder), holder->now.stored.name,
                                   word, &tensor));
    if (tensor && !(holder->users && tensor->written_at > holder->written_at))
        TDB_TRY(bring(r->d, r->given, &r->lineage, tensor, &placed));
    r->broken |= tensor && !placed;
    r->changed |= tensor && (!placed || strcmp(base_of(placed), word) != 0);
    if (placed || !tensor)
        add_word(r, placed ? base_of(placed) : word, colon && !*colon ? ":" : "");
    return TDB_OK;
}

/* An index that took an axis away leaves its label as a coordinate of one cell. */
static tdb_status add_scalar_coordinates(rewriting *r)
{
    const tdb_expr *leaf = r->lineage.leaf;
    for (int axis = 0; leaf && axis < leaf->rank; axis++) {
        const tdb_expr *index = leaf->labels[axis].source;
        variable *placed;
        if (!index || index->kind != TDB_NODE_STORED || r->lineage.map[axis].axis >= 0 ||
            tdb_has_axis(r->lineage.mixed, axis))
            continue;
        TDB_TRY(bring(r->d, r->given, &r->lineage, index->tensor, &placed));
        if (placed && placed != r->given) {
            add_word(r, base_of(placed), "");
            r->changed = true;
        }
    }
    return TDB_OK;
}

static tdb_status rewrite_reference(rewriting *r, variable *v, size_t row)
{
    const char *key = references[row].key, *old = tdb_attributes_text(&v->attributes, key);
    char *words = tdb_arena_text(r->d->arena, old ? old : "", old ? strlen(old) : 0), *rest;
    r->text.chars.count = r->changed = r->broken = false;
    if (!words)
        return TDB_ENOMEM;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest))
        TDB_TRY(rewrite_word(r, key, word));
    if (references[row].is_list && v == r->given)
        TDB_TRY(add_scalar_coordinates(r));
    if (r->text.failed)
        return TDB_ENOMEM;
    if (r->changed)
        tdb_attributes_remove(&v->attributes, key);
    return r->changed && r->text.chars.count && (references[row].is_list || !r->broken)
               ? tdb_attributes_add_text(&v->attributes, key, r->text.chars.items,
                                         r->text.chars.count)
               : TDB_OK;
}

/* A computed value has no attributes, but its cells still lie where its operand's do. */
static tdb_status borrow_references(variable *v, const tdb_tensor *tensor)
{
    for (size_t row = 0; references[row].outlasts_computing; row++) {
        char text[TDB_MESSAGE_SIZE];
        TDB_TRY(tdb_attribute_text(tensor, references[row].key, text, sizeof text));
        if (*text)
            TDB_TRY(
                tdb_attributes_add_text(&v->attributes, references[row].key, text, strlen(text)));
    }
    return TDB_OK;
}

static tdb_status follow_references(dataset *d, variable *v)
{
    rewriting r = {d, v->brought_by ? v->brought_by : v};
    tdb_lineage_trace(r.given->value, &r.lineage);
    const tdb_expr *holder = v->value->origin || v->brought_by ? v->value->origin : r.lineage.leaf;
    if (!holder)
        return TDB_OK;
    r.holder = holder->tensor;
    tdb_status status = v->value->origin ? TDB_OK : borrow_references(v, r.holder);
    for (size_t row = 0; !status && row < TDB_COUNT_OF(references); row++)
        status = rewrite_reference(&r, v, row);
    tdb_text_free(&r.text);
    return status;
}

static tdb_status gather(dataset *d, const tdb_exported *exported)
{
    for (size_t i = 0; i < d->given; i++) {
        variable given = {exported->names[i], exported->values[i]}, *added;
        memcpy(given.dims, given.value->dims, (size_t)given.value->rank * sizeof *given.dims);
        TDB_TRY(add(d, &given, &added));
    }
    for (size_t i = 0; i < 2 * d->given; i++)
        TDB_TRY(settle_axes(d, d->variables.items[i % d->given], i < d->given));
    for (size_t i = 0; i < d->variables.count; i++)
        TDB_TRY(follow_references(d, d->variables.items[i]));
    return TDB_OK;
}

static tdb_status hand_over(const dataset *d, tdb_exported *exported)
{
    const size_t count = d->variables.count;
    const char **names = tdb_arena_alloc(d->arena, count * sizeof *names);
    tdb_expr **values = tdb_arena_alloc(d->arena, count * sizeof(tdb_expr *));
    tdb_attributes *attributes = tdb_arena_alloc(d->arena, count * sizeof *attributes);
    if (!names || !values || !attributes)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; i++) {
        const variable *v = d->variables.items[i];
        bool renamed = false;
        for (int axis = 0; axis < v->value->rank; axis++)
            renamed |= !same_name(v->dims[axis], v->value->dims[axis]);
        names[i] = v->name;
        attributes[i] = v->attributes;
        values[i] = renamed ? tdb_with_dims(v->value, v->value->rank, v->dims) : v->value;
        TDB_TRY(tdb_expr_status(values[i]));
    }
    *exported = (tdb_exported){count, names, values, d->arena, attributes};
    return TDB_OK;
}

tdb_status tdb_exported_complete(tdb_exported *exported)
{
    dataset d = {exported->arena, .given = exported->count};
    tdb_status status = gather(&d, exported);
    if (!status)
        status = hand_over(&d, exported);
    tdb_free(d.variables.items);
    tdb_table_free(&d.by_name);
    return status;
}
