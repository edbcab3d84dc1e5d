/* The groups of an AnnData: mappings, data frames and arrays of records. */
#include "format/anndata/write.h"

#include <stdio.h>

#include "expr/labels.h"

typedef struct writer {
    const tdb_element_sink *sink;
    tdb_arrangement *arrangement;
} writer;

/* The elements under one group. */
typedef struct group {
    const char *path;
    size_t skip; /* from the path of an element to its name in the group */
    tdb_element *first, *end;
    tdb_attributes attributes;
} group;

static tdb_status write_element(const writer *w, const char *path, tdb_element *e)
{
    const size_t mark = tdb_mark(w->arrangement->txn);
    const tdb_status status = path ? tdb_write_element(w->sink, path, e) : TDB_ENOMEM;
    tdb_rewind(w->arrangement->txn, mark);
    return status && status != TDB_ECANCELED ? tdb_error_prefix(status, "'%s': ", e->path) : status;
}

/* Those of the stored group that has the element under the same name, if it has any. */
static tdb_status load_attributes(const writer *w, const tdb_element *e, const char *name, group *g)
{
    const size_t length = e->stored ? strlen(e->stored) : 0, own = strlen(name);
    if (g->attributes.first || length < own || strcmp(e->stored + length - own, name) != 0 ||
        (length > own && e->stored[length - own - 1] != '/') || (length == own && *g->path))
        return TDB_OK;
    const char *owner = tdb_arena_text(w->arrangement->arena, e->stored, length - own);
    return owner ? tdb_attributes_load(w->arrangement->txn, owner, &g->attributes) : TDB_ENOMEM;
}

static tdb_status find_group(const writer *w, const group *parent, const char *path, group *g)
{
    if (!path)
        return TDB_ENOMEM;
    const size_t length = strlen(path);
    *g = (group){path, length + 1, parent->first, .attributes = {w->arrangement->arena}};
    for (size_t count = (size_t)(parent->end - g->first); count;) {
        const char *middle = g->first[count / 2].path;
        const int order = strncmp(middle, path, length);
        const bool before = order < 0 || (order == 0 && (unsigned char)middle[length] < '/');
        g->first += before ? count / 2 + 1 : 0;
        count = before ? (count - 1) / 2 : count / 2;
    }
    for (g->end = g->first; g->end < parent->end && !strncmp(g->end->path, path, length) &&
                            g->end->path[length] == '/';
         g->end++)
        TDB_TRY(load_attributes(w, g->end, g->end->path + g->skip, g));
    return TDB_OK;
}

static tdb_element *find_in(const group *g, const char *name)
{
    for (tdb_element *first = g->first, *end = g->end; first < end;) {
        tdb_element *middle = first + (end - first) / 2;
        const int order = strcmp(middle->path + g->skip, name);
        if (!order)
            return middle;
        if (order < 0)
            first = middle + 1;
        else
            end = middle;
    }
    return NULL;
}

/* The columns in their recorded order, and then any others. `except` is not one. */
static tdb_status order_columns(const writer *w, group *g, const tdb_element *except,
                                tdb_attribute **order)
{
    const tdb_attribute *recorded = tdb_attributes_remove(&g->attributes, "column-order");
    const size_t count = (size_t)(g->end - g->first);
    bool *listed = tdb_arena_zero(w->arrangement->arena, count + 1);
    tdb_attribute *a = *order = tdb_attributes_add(&g->attributes, "column-order", TDB_AUTO, count);
    if (!listed || !a)
        return TDB_ENOMEM;
    a->list = true;
    a->count = 0;
    const size_t known = recorded && !recorded->dtype ? recorded->count : 0;
    for (size_t i = 0; i < known + count; i++) {
        const tdb_element *e =
            i < known ? find_in(g, recorded->strings[i]) : g->first + (i - known);
        if (!e || listed[e - g->first] || (e == except && i >= known))
            continue;
        listed[e - g->first] = true;
        a->strings[a->count++] = e->path + g->skip;
    }
    return TDB_OK;
}

/* A column may have the name of the index only if it is the same. */
static tdb_status name_index(const group *g, const tdb_element *index, const char **name)
{
    const tdb_element *column = find_in(g, *name);
    bool same = !column || column == index;
    if (!same && (column->value->dtype == TDB_STR) == (index->value->dtype == TDB_STR))
        TDB_TRY(tdb_read(tdb_labels_equal(column->value, index->value), &same, sizeof same));
    *name = same ? *name : "_index";
    return same || !find_in(g, *name)
               ? TDB_OK
               : TDB_FAIL(TDB_EINVAL, "AnnData keeps the name '%s/_index' for the index", g->path);
}

static tdb_status write_frame(const writer *w, group *g, const tdb_element *index, const char *name)
{
    tdb_attribute *order;
    name = name ? name : "_index";
    for (const tdb_element *e = g->first; e < g->end; e++)
        if (e->value->rank != 1 || e->value->shape[0] != index->value->shape[0])
            return TDB_FAIL(TDB_ESHAPE,
                            "'%s' has the shape %s, which is not that of a column of '%s'", e->path,
                            tdb_shape_format(e->value->rank, e->value->shape).text, g->path);
    TDB_TRY(name_index(g, index, &name));
    TDB_TRY(order_columns(w, g, index, &order));
    tdb_attributes_remove(&g->attributes, "_index");
    TDB_TRY(tdb_attributes_add_text(&g->attributes, "_index", name, strlen(name)));
    TDB_TRY(w->sink->add(w->sink, g->path, NULL));
    TDB_TRY(w->sink->mark(w->sink, g->path, "dataframe", "0.2.0"));
    TDB_TRY(w->sink->annotate(w->sink, g->path, &g->attributes));
    for (tdb_element *e = g->first; e < g->end; e++)
        TDB_TRY(write_element(w, e->path, e));
    if (find_in(g, name))
        return TDB_OK;
    tdb_element copy = *index; /* other frames may have it too, so its attributes stay */
    tdb_attribute *type = tdb_attributes_find(&index->attributes, "encoding-type");
    copy.attributes = (tdb_attributes){w->arrangement->arena};
    if (type && !type->dtype && type->count)
        TDB_TRY(tdb_attributes_add_text(&copy.attributes, type->name, *type->strings,
                                        strlen(*type->strings)));
    return write_element(w, tdb_arranged_text(w->arrangement, "%s/%s", g->path, name), &copy);
}

static tdb_status write_aligned_frame(const writer *w, group *g, tdb_anndata_axis axis)
{
    const tdb_element *index = &w->arrangement->axes[axis].index;
    return write_frame(w, g, index, tdb_attributes_text(&index->attributes, "_index"));
}

static bool is_table(const group *g)
{
    for (const tdb_element *e = g->first; e < g->end; e++)
        if (e->value->rank != 1 || e->value->shape[0] != g->first->value->shape[0])
            return false;
    return true;
}

static tdb_status write_records(const writer *w, group *g)
{
    tdb_attribute *order;
    TDB_TRY(order_columns(w, g, NULL, &order));
    tdb_expr **fields = tdb_arena_alloc(w->arrangement->arena, order->count * sizeof(tdb_expr *));
    if (!fields)
        return TDB_ENOMEM;
    for (size_t i = 0; i < order->count; i++)
        fields[i] = find_in(g, order->strings[i])->value;
    TDB_TRY(w->sink->add_records(w->sink, g->path, order, fields));
    return w->sink->mark(w->sink, g->path, "rec-array", "0.2.0");
}

static tdb_status write_mapping(const writer *w, group *g);

static tdb_status write_inner_group(const writer *w, group *g)
{
    const tdb_slot *slot = tdb_slot_of(g->first->path);
    if (slot && slot->has_more_axes)
        return write_aligned_frame(w, g, slot->axes[0]);
    if (slot)
        return TDB_FAIL(TDB_EINVAL, "AnnData has no groups in '%s', so no place for '%s'",
                        slot->path, g->first->path);
    const char *type = tdb_attributes_text(&g->attributes, "encoding-type"),
               *name = tdb_attributes_text(&g->attributes, "_index");
    const tdb_element *index = name ? find_in(g, name) : NULL;
    if (type && is_table(g) && !strcmp(type, "rec-array"))
        return write_records(w, g);
    if (type && is_table(g) && !strcmp(type, "dataframe") && index)
        return write_frame(w, g, index, name);
    return write_mapping(w, g);
}

static tdb_status add_mapping(const writer *w, const char *path)
{
    TDB_TRY(w->sink->add(w->sink, path, NULL));
    return w->sink->mark(w->sink, path, "dict", "0.1.0");
}

static tdb_status write_mapping(const writer *w, group *g)
{
    TDB_TRY(add_mapping(w, g->path));
    TDB_TRY(w->sink->annotate(w->sink, g->path, &g->attributes));
    for (tdb_element *e = g->first; e < g->end;) {
        const char *slash = strchr(e->path + g->skip, '/');
        group inner;
        if (!slash) {
            TDB_TRY(write_element(w, e->path, e));
            e++;
            continue;
        }
        TDB_TRY(find_group(
            w, g, tdb_arena_text(w->arrangement->arena, e->path, (size_t)(slash - e->path)),
            &inner));
        TDB_TRY(write_inner_group(w, &inner));
        e = inner.end;
    }
    return TDB_OK;
}

/* A None or an empty mapping in uns, unless something has taken its place. */
static tdb_status add_key(const writer *w, const char *key, bool is_none)
{
    char path[2 * TDB_MAX_NAME];
    snprintf(path, sizeof path, "uns/%s/", key);
    for (char *slash = strchr(path, '/'); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (w->sink->exists(w->sink, path))
            continue;
        if (slash[1] || !is_none) {
            TDB_TRY(add_mapping(w, path));
        } else {
            TDB_TRY(w->sink->add(w->sink, path, tdb_number(w->arrangement->txn, TDB_FLOAT32, 0)));
            TDB_TRY(w->sink->mark(w->sink, path, "null", "0.1.0"));
        }
    }
    return TDB_OK;
}

/* Its keys without a tensor come along only with the whole dataset. */
static tdb_status write_uns(const writer *w, const group *root)
{
    static const char *const lists[] = {"empty-keys", "none-keys"};
    const struct tdb_arranged_axis *cells = &w->arrangement->axes[TDB_OBS];
    const tdb_attribute *keys[TDB_COUNT_OF(lists)];
    group g;
    TDB_TRY(find_group(w, root, "uns", &g));
    if (cells->given && cells->index.stored && !g.attributes.first) {
        const char *name = cells->index.stored;
        const char *owner =
            tdb_arranged_text(w->arrangement, "%.*suns/", (int)tdb_group_length(name), name);
        TDB_TRY(owner ? tdb_attributes_load(w->arrangement->txn, owner, &g.attributes)
                      : TDB_ENOMEM);
    }
    for (size_t k = 0; k < TDB_COUNT_OF(lists); k++)
        keys[k] = tdb_attributes_remove(&g.attributes, lists[k]);
    TDB_TRY(write_mapping(w, &g));
    for (size_t k = 0; k < TDB_COUNT_OF(lists); k++)
        for (size_t i = 0; cells->given && keys[k] && !keys[k]->dtype && i < keys[k]->count; i++)
            TDB_TRY(add_key(w, keys[k]->strings[i], k));
    return TDB_OK;
}

static tdb_status write_root(const writer *w)
{
    static const char *const mappings[] = {"layers", "obsm", "obsp", "varm", "varp", "raw/varm"};
    const tdb_arrangement *a = w->arrangement;
    group root = {"", 0, a->elements.items, a->elements.items + a->elements.count, {a->arena}}, g;
    tdb_element *x = find_in(&root, "X"), *raw = find_in(&root, "raw/X");
    TDB_TRY(w->sink->mark(w->sink, "", "anndata", "0.1.0"));
    if (x) {
        TDB_TRY(load_attributes(w, x, "X", &root));
        TDB_TRY(w->sink->annotate(w->sink, "", &root.attributes));
        TDB_TRY(write_element(w, x->path, x));
    }
    if (raw) {
        TDB_TRY(write_element(w, raw->path, raw));
        TDB_TRY(w->sink->mark(w->sink, "raw", "raw", "0.1.0"));
    }
    for (int axis = 0; axis < TDB_ANNDATA_AXES - !raw; axis++) {
        TDB_TRY(find_group(w, &root, tdb_anndata_frames[axis], &g));
        TDB_TRY(write_aligned_frame(w, &g, axis));
    }
    for (size_t i = 0; i < TDB_COUNT_OF(mappings) - !raw; i++) {
        TDB_TRY(find_group(w, &root, mappings[i], &g));
        TDB_TRY(write_mapping(w, &g));
    }
    return write_uns(w, &root);
}

tdb_status tdb_write_arrangement(const tdb_element_sink *sink, tdb_arrangement *a)
{
    return write_root(&(writer){sink, a});
}
