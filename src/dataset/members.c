/* The members of a dataset: which stored tensors they are paired with, and which are coordinates.
 */
#include <stdio.h>

#include "dataset/dataset.h"

static bool has_name(const void *member, const void *name)
{
    return !strcmp(((const tdb_var *)member)->name, name);
}

static uint64_t hash_of(const char *name)
{
    return tdb_hash(name, strlen(name), 0);
}

tdb_var *tdb_var_find(const tdb_dataset *dataset, const char *name)
{
    return tdb_table_find(&dataset->members_by_name, hash_of(name), has_name, name);
}

tdb_status tdb_var_add(tdb_dataset *dataset, const char *name, tdb_var **member)
{
    tdb_var *m = *member = tdb_arena_zero(&dataset->arena, sizeof *m);
    if (!m || !(m->name = tdb_dataset_text(dataset, "%s", name)) ||
        !TDB_LIST_RESERVE(&dataset->members, 1) ||
        !tdb_table_add(&dataset->members_by_name, hash_of(name), m))
        return TDB_ENOMEM;
    m->parts[TDB_STORED].attributes.arena = &dataset->arena;
    m->parts[TDB_INCOMING].attributes.arena = &dataset->arena;
    dataset->members.items[dataset->members.count++] = m;
    return TDB_OK;
}

static tdb_status find_tensor(const tdb_dataset *dataset, const char *name, tdb_tensor **tensor)
{
    return tdb_tensor_in_group(dataset->txn, dataset->txn->view, "", 0, name, tensor);
}

static tdb_status load_part(tdb_dataset *dataset, tdb_var *m, tdb_tensor *tensor)
{
    tdb_part *part = &m->parts[TDB_STORED];
    const size_t size = (size_t)tensor->now.stored.schema.rank * sizeof *part->dims;
    if (!(part->dims = tdb_arena_alloc(&dataset->arena, size + 1)))
        return TDB_ENOMEM;
    memcpy(part->dims, tensor->now.dims, size);
    m->exists = true;
    TDB_TRY(tdb_attributes_load(dataset->txn, tensor->now.stored.name, &part->attributes));
    part->value = tdb_bare_node(tensor);
    TDB_TRY(tdb_dataset_hold(dataset, &part->value));
    return tdb_old_text_load(dataset, m);
}

bool tdb_part_is_index(const tdb_var *m, tdb_side side)
{
    const tdb_part *part = &m->parts[side];
    return part->value && part->value->rank == 1 && part->dims[0] &&
           !strcmp(part->dims[0], m->name + tdb_group_length(m->name));
}

/* The full name of a neighbour, which is "" if it would be too long. */
typedef struct sibling {
    char name[TDB_MAX_NAME + 1];
} sibling;

static sibling sibling_of(const char *member, const char *name, size_t length)
{
    sibling s;
    if (snprintf(s.name, sizeof s.name, "%.*s%.*s", (int)tdb_group_length(member), member,
                 (int)length, name) > TDB_MAX_NAME)
        *s.name = '\0';
    return s;
}

static tdb_status link_bounds(tdb_dataset *dataset, tdb_var *m)
{
    for (tdb_side side = 0; side < TDB_SIDES && !m->bounds; side++) {
        const tdb_attributes *attributes = &m->parts[side].attributes;
        const char *name = tdb_attributes_text(attributes, "bounds");
        if (m->bounded || !(name = name ? name : tdb_attributes_text(attributes, "climatology")))
            continue;
        const sibling full = sibling_of(m->name, name, strlen(name));
        tdb_var *bounds = tdb_var_find(dataset, full.name);
        if (!bounds && side == TDB_STORED)
            TDB_TRY(tdb_var_load(dataset, full.name, &bounds));
        if (bounds && bounds != m && !bounds->bounded && !bounds->bounds) {
            m->bounds = bounds;
            bounds->bounded = m;
        }
    }
    return TDB_OK;
}

tdb_status tdb_var_load(tdb_dataset *dataset, const char *name, tdb_var **member)
{
    tdb_tensor *tensor;
    if ((*member = tdb_var_find(dataset, name)))
        return TDB_OK;
    TDB_TRY(find_tensor(dataset, name, &tensor));
    if (!tensor || tdb_dataset_clears(dataset, name))
        return TDB_OK;
    TDB_TRY(tdb_var_add(dataset, name, member));
    TDB_TRY(load_part(dataset, *member, tensor));
    return tdb_part_is_index(*member, TDB_STORED) ? link_bounds(dataset, *member) : TDB_OK;
}

bool tdb_var_is_annotation(const tdb_dataset *dataset, const tdb_var *m, const char *groups)
{
    const size_t top = dataset->annotated ? strlen(dataset->annotated) : 0;
    if (!dataset->annotated || strncmp(m->name, dataset->annotated, top) != 0)
        return false;
    for (size_t length; *groups; groups += length + 1)
        if (!strncmp(m->name + top, groups, length = strcspn(groups, " ")))
            return true;
    return false;
}

/* Those that the owner's attributes name are coordinates. */
static void mark_named(tdb_dataset *dataset, const char *owner, const tdb_attributes *attributes)
{
    for (const char *const *key = tdb_naming_attributes; *key; key++) {
        const char *at = tdb_attributes_text(attributes, *key);
        for (size_t length; at && *(at += strspn(at, " :")); at += length) {
            length = strcspn(at, " :");
            tdb_var *named = tdb_var_find(dataset, sibling_of(owner, at, length).name);
            if (named)
                named->coordinate = true;
        }
    }
}

const char *const tdb_naming_attributes[] = {"coordinates", "bounds", "climatology", "grid_mapping",
                                             NULL};

static tdb_status mark_named_by_stored(tdb_dataset *dataset, const char *owner)
{
    tdb_arena arena = {0};
    tdb_attributes attributes = {&arena};
    const tdb_status status = tdb_attributes_load(dataset->txn, owner, &attributes);
    if (!status)
        mark_named(dataset, owner, &attributes);
    tdb_arena_free(&arena);
    return status;
}

typedef struct group_search {
    tdb_dataset *dataset;
    size_t group;
    bool survivors_only;
    tdb_status status;
} group_search;

static bool ask_neighbour(void *context, const char *name)
{
    group_search *search = context;
    tdb_var *m = tdb_var_find(search->dataset, name);
    if (search->status || tdb_group_length(name) != search->group)
        return true;
    if (m)
        m->searched = true;
    if (!m || !search->survivors_only)
        search->status = mark_named_by_stored(search->dataset, name);
    return true; /* since stopping would replace the message */
}

static tdb_status search_group(tdb_dataset *dataset, const tdb_var *m, bool survivors_only)
{
    group_search search = {dataset, tdb_group_length(m->name), survivors_only};
    if (m->searched)
        return TDB_OK;
    TDB_TRY(tdb_list_group(dataset->txn->view, m->name, search.group, ask_neighbour, &search));
    return search.status || survivors_only
               ? search.status
               : mark_named_by_stored(dataset, sibling_of(m->name, "", 0).name);
}

typedef struct survivor_search {
    const tdb_dataset *dataset;
    tdb_var *coordinate;
} survivor_search;

static tdb_status note_survivor(void *context, tdb_tensor *user, int axis)
{
    const survivor_search *search = context;
    const tdb_var *m = tdb_var_find(search->dataset, user->now.stored.name);
    (void)axis;
    search->coordinate->coordinate |= !m || !m->given;
    return TDB_OK;
}

bool tdb_part_has_names(const tdb_part *part)
{
    for (int axis = 0; part->value && axis < part->value->rank; axis++)
        if (part->dims[axis])
            return true;
    return false;
}

/* When tensors are replaced, only those count as coordinates that label one which stays. */
static tdb_status mark_shared(tdb_dataset *dataset, bool labelled)
{
    tdb_var *m;
    TDB_EACH (m, dataset->members) {
        const size_t group = tdb_group_length(m->name);
        if (m->exists && labelled)
            TDB_TRY(search_group(dataset, m, true));
        if (tdb_part_is_index(m, TDB_STORED))
            TDB_TRY(tdb_dimension_users(dataset->txn, m->name, group, m->name + group,
                                        note_survivor, &(survivor_search){dataset, m}));
    }
    TDB_EACH (m, dataset->members)
        if (m->coordinate)
            mark_named(dataset, m->name, &m->parts[TDB_STORED].attributes);
    return TDB_OK;
}

static void mark_side(tdb_dataset *dataset, tdb_side side)
{
    tdb_var *m;
    TDB_EACH (m, dataset->members) {
        m->coordinate |= tdb_part_is_index(m, side);
        mark_named(dataset, m->name, &m->parts[side].attributes);
    }
}

void tdb_vars_mark_incoming(tdb_dataset *dataset)
{
    for (size_t i = 0; i < dataset->groups.count; i++)
        mark_named(dataset, dataset->groups.items[i].owner, &dataset->groups.items[i].attributes);
    mark_side(dataset, TDB_INCOMING);
}

static tdb_status mark_coordinates(tdb_dataset *dataset, bool labelled)
{
    tdb_var *m;
    tdb_vars_mark_incoming(dataset);
    mark_side(dataset, TDB_STORED);
    TDB_EACH (m, dataset->members) {
        if (m->exists && labelled && dataset->options.if_exists == TDB_IF_EXISTS_OVERWRITE)
            TDB_TRY(search_group(dataset, m, false));
    }
    return TDB_OK;
}

static tdb_status refuse_existing(const tdb_dataset *dataset)
{
    const tdb_var *m, *taken = NULL;
    bool adds = false;
    TDB_EACH (m, dataset->members) {
        adds |= !m->exists;
        if (m->exists && (!taken || (taken->coordinate && !m->coordinate)))
            taken = m;
    }
    return !taken || (adds && taken->coordinate)
               ? TDB_OK
               : TDB_FAIL(TDB_EEXIST,
                          "there is already a tensor '%s'; replace it, append to it, update it, or "
                          "choose another name",
                          taken->name);
}

static tdb_status find_annotated(tdb_dataset *dataset)
{
    const tdb_var *m;
    TDB_EACH (m, dataset->members) {
        if (strcmp(m->name + tdb_group_length(m->name), "obs") != 0)
            continue;
        const tdb_var *genes = tdb_var_find(dataset, sibling_of(m->name, "var", 3).name);
        if (!genes || !tdb_part_is_index(m, TDB_INCOMING) ||
            !tdb_part_is_index(genes, TDB_INCOMING))
            continue;
        dataset->annotated =
            tdb_dataset_text(dataset, "%.*s", (int)tdb_group_length(m->name), m->name);
        return dataset->annotated ? TDB_OK : TDB_ENOMEM;
    }
    return TDB_OK;
}

tdb_status tdb_vars_gather(tdb_dataset *dataset)
{
    const tdb_if_exists mode = dataset->options.if_exists;
    const bool replaces = mode == TDB_IF_EXISTS_REPLACE || mode == TDB_IF_EXISTS_OVERWRITE;
    bool labelled = false;
    tdb_var *m;
    TDB_EACH (m, dataset->members) {
        tdb_tensor *tensor;
        m->coordinate = false;
        TDB_TRY(find_tensor(dataset, m->name, &tensor));
        if ((m->exists = tensor) && mode != TDB_IF_EXISTS_CLEAR && mode != TDB_IF_EXISTS_ASSIGN)
            TDB_TRY(tdb_var_outcome(dataset, m, load_part(dataset, m, tensor)));
        labelled |= tdb_part_has_names(&m->parts[TDB_STORED]) ||
                    tdb_part_has_names(&m->parts[TDB_INCOMING]);
    }
    TDB_TRY(mode == TDB_IF_EXISTS_REPLACE ? mark_shared(dataset, labelled)
                                          : mark_coordinates(dataset, labelled));
    if (mode == TDB_IF_EXISTS_REFUSE)
        TDB_TRY(refuse_existing(dataset));
    if (mode == TDB_IF_EXISTS_APPEND)
        TDB_TRY(find_annotated(dataset));
    TDB_EACH (m, dataset->members)
        if (replaces && !m->coordinate)
            m->parts[TDB_STORED] = (tdb_part){.attributes = {&dataset->arena}};
    TDB_EACH (m, dataset->members)
        TDB_TRY(m->given ? link_bounds(dataset, m) : TDB_OK);
    return TDB_OK;
}
