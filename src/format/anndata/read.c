/* Importing .h5ad, in the forms of AnnData before 0.7 (records), 0.7 (categories in a folder of the
 * data frame) and later ones (each element says what it is). */
#include <stdio.h>

#include "format/anndata/anndata.h"

typedef struct reader {
    tdb_importer *importer;
    tdb_member *root;
    struct index {
        tdb_member *element;
        const char *name; /* NULL if it has none */
    } indexes[TDB_ANNDATA_AXES];
    tdb_uns_keys nones, empties;
} reader;

static const char *type_of(const tdb_member *m)
{
    const char *type = tdb_attributes_text(&m->item.attributes, "encoding-type");
    return type ? type : "";
}

static bool is_type(const tdb_member *m, const char *type)
{
    return !strncmp(type_of(m), type, strlen(type));
}

static bool is_ordered(const tdb_member *m)
{
    const tdb_attribute *a = tdb_attributes_find(&m->item.attributes, "ordered");
    return a && a->dtype && a->count && tdb_attribute_element(a, 0, TDB_BOOL).b;
}

static const tdb_attribute *column_order(const tdb_member *frame)
{
    const tdb_attribute *order = tdb_attributes_find(&frame->item.attributes, "column-order");
    return order && !order->dtype && order->count ? order : NULL;
}

/* Where an element goes. The oldest files have raw.X for raw/X. NULL if memory ran out. */
static const char *path_of(const reader *r, const tdb_member *m)
{
    const char *name = m->item.name;
    if (strncmp(name, "raw.", 4) != 0)
        return name;
    char *path = tdb_arena_text(&r->importer->arena, name, strlen(name));
    if (path)
        path[3] = '/';
    return path;
}

static void take_all(tdb_member *group)
{
    group->taken = true;
    for (tdb_member *m = NULL; (m = tdb_h5_next_under(group, m));)
        m->taken = true;
}

/* The categories of a column of codes in the older forms, or NULL. */
static tdb_member *old_categories(const reader *r, const tdb_member *codes)
{
    const char *name = codes->item.name, *step = basename(name);
    char path[2 * TDB_MAX_NAME];
    if (tdb_h5_has_attribute(codes, "categories")) {
        snprintf(path, sizeof path, "%.*s__categories/%s", (int)(step - name), name, step);
        return tdb_h5_child(r->root, path);
    }
    const bool is_field = codes->facts.storage == TDB_STORAGE_FIELD && !codes->fault &&
                          codes->facts.dtype != TDB_STR &&
                          tdb_dtype_kind(codes->facts.dtype) == TDB_KIND_INT;
    snprintf(path, sizeof path, "uns/%s_categories", step);
    return is_field && (!strncmp(name, "obs/", 4) || !strncmp(name, "var/", 4))
               ? tdb_h5_child(r->root, path)
               : NULL;
}

static tdb_expr *value_of_group(tdb_member *m)
{
    tdb_txn *txn = m->outline->importer->txn;
    tdb_attributes *attributes = &m->item.attributes;
    const bool categorical = is_type(m, "categorical"), ordered = is_ordered(m);
    if (categorical || is_type(m, "nullable")) {
        tdb_member *first = tdb_h5_child(m, categorical ? "codes" : "values"),
                   *second = tdb_h5_child(m, categorical ? "categories" : "mask");
        if (!first || !second || first->facts.is_group || second->facts.is_group)
            return TDB_REFUSE(txn, TDB_EFORMAT, "it lacks a part of its encoding, %s", type_of(m));
        if (!categorical)
            return tdb_anndata_nullable(first, second, attributes);
        tdb_attributes_remove(attributes, "ordered");
        return tdb_anndata_categorical(first, second, ordered, attributes);
    }
    if (is_type(m, "awkward"))
        return TDB_REFUSE(txn, TDB_ETYPE, "holds lists of varying length");
    const bool by_columns = is_type(m, "csc");
    tdb_expr *x = tdb_h5_sparse_value(m, false);
    TDB_PASS(x);
    if (by_columns)
        TDB_BUILD(txn, tdb_attributes_add_text(attributes, "encoding-type", "csc_matrix", 10));
    return x;
}

static tdb_expr *value_of(const reader *r, tdb_member *m)
{
    tdb_member *categories = m->facts.is_group ? NULL : old_categories(r, m);
    if (categories && !categories->facts.is_group) {
        tdb_h5_forget_attribute(m, "categories");
        return tdb_anndata_categorical(m, categories, is_ordered(categories), &m->item.attributes);
    }
    if (m->fault || !m->facts.is_group)
        return tdb_member_value(m);
    return value_of_group(m);
}

/* *item has no value if the element is not wanted, or is lost. */
static tdb_status read_element(const reader *r, tdb_member *m, const char *path, tdb_item *item)
{
    const tdb_slot *slot = tdb_slot_of(path);
    *item = (tdb_item){0};
    if (!tdb_anndata_wants(r->importer, "", path))
        return TDB_OK;
    tdb_expr *x = value_of(r, m);
    const tdb_status status = tdb_expr_status(x);
    if (status == TDB_ETYPE)
        return tdb_importer_lose(r->importer, path, !strcmp(path, "X") ? INT64_MAX : 0);
    if (status)
        return status == TDB_ECANCELED ? status : tdb_error_prefix(status, "'%s': ", path);
    if (slot && (x->rank < slot->aligned || (x->rank > slot->aligned && !slot->has_more_axes)))
        return TDB_FAIL(TDB_EFORMAT, "'%s' has the shape %s, and AnnData has %d axes there", path,
                        tdb_shape_format(x->rank, x->shape).text, slot->aligned);
    if (!is_type(m, "nullable") && !is_type(m, "csc"))
        tdb_attributes_remove(&m->item.attributes, "encoding-type");
    tdb_attributes_remove(&m->item.attributes, "encoding-version");
    TDB_TRY(tdb_member_name_left_out(m));
    *item = m->item;
    item->name = path;
    item->value = x;
    return TDB_OK;
}

static tdb_status store_element(const reader *r, tdb_member *m, const char *path)
{
    tdb_item item;
    TDB_TRY(read_element(r, m, path, &item));
    return item.value ? tdb_anndata_store(r->importer, "", item) : TDB_OK;
}

static bool is_column(const tdb_member *frame, const char *name)
{
    const tdb_attribute *order = column_order(frame);
    for (size_t i = 0; order && i < order->count; i++)
        if (!strcmp(order->strings[i], name))
            return true;
    return false;
}

/* An aligned data frame's index is kept for later, or is that of its axis. */
static tdb_status find_index(reader *r, tdb_member *frame, const char *path)
{
    tdb_attributes *attributes = &frame->item.attributes;
    tdb_attribute *order = (tdb_attribute *)column_order(frame);
    const int axis = tdb_anndata_index_axis(path);
    const char *name = tdb_attributes_text(attributes, "_index");
    if (frame->facts.is_records && order && axis >= 0) {
        name = *order->strings++;
        order->count--;
    }
    tdb_member *index = name ? tdb_h5_child(frame, name) : NULL;
    if (!index)
        return axis < 0 ? TDB_OK : TDB_FAIL(TDB_EFORMAT, "the data frame '%s' has no index", path);
    if (axis >= 0)
        r->indexes[axis] = (struct index){index, strcmp(name, "_index") ? name : NULL};
    if (!is_column(frame, name))
        take_all(index);
    tdb_attributes_remove(attributes, "_index");
    return TDB_OK;
}

static tdb_status read_group(reader *r, tdb_member *group, const char *path)
{
    tdb_attributes *attributes = &group->item.attributes;
    tdb_member *folder = tdb_h5_child(group, "__categories");
    const bool in_uns = !strncmp(path, "uns/", 4), is_frame = is_type(group, "dataframe");
    if (folder)
        take_all(folder);
    if (!in_uns)
        TDB_TRY(find_index(r, group, path));
    if (in_uns && !tdb_h5_next_under(group, NULL) && !TDB_LIST_PUSH(&r->empties, path + 4))
        return TDB_ENOMEM;
    if (!column_order(group))
        tdb_attributes_remove(attributes, "column-order");
    if (!in_uns || !is_frame)
        tdb_attributes_remove(attributes, "encoding-type");
    tdb_attributes_remove(attributes, "encoding-version");
    if (!strcmp(path, "raw"))
        tdb_attributes_remove(attributes, "shape");
    if (in_uns && group->facts.is_records)
        TDB_TRY(tdb_attributes_add_text(attributes, "encoding-type", "rec-array", 9));
    tdb_member renamed = *group;
    renamed.item.name = path;
    return tdb_member_annotate(&renamed);
}

static bool is_one_tensor(const tdb_member *m)
{
    return !m->facts.is_group || is_type(m, "categorical") || is_type(m, "nullable") ||
           is_type(m, "awkward") || is_type(m, "csr") || is_type(m, "csc") || tdb_h5_take_sparse(m);
}

static tdb_status read_member(reader *r, tdb_member *m)
{
    const char *path = path_of(r, m);
    if (!path)
        return TDB_ENOMEM;
    if (!strcmp(type_of(m), "null"))
        return strncmp(path, "uns/", 4) != 0 || TDB_LIST_PUSH(&r->nones, path + 4) ? TDB_OK
                                                                                   : TDB_ENOMEM;
    if (!is_one_tensor(m))
        return read_group(r, m, path);
    take_all(m);
    TDB_RETURN_REWOUND(r->importer->txn, store_element(r, m, path));
}

static tdb_status add_keys(tdb_attributes *attributes, const char *name, const tdb_uns_keys *keys)
{
    tdb_attribute *a =
        keys->count ? tdb_attributes_add(attributes, name, TDB_AUTO, keys->count) : NULL;
    if (!a)
        return keys->count ? TDB_ENOMEM : TDB_OK;
    a->list = true;
    memcpy(a->strings, keys->items, keys->count * sizeof *a->strings);
    return TDB_OK;
}

static tdb_status store_index(const reader *r, tdb_anndata_axis axis)
{
    const struct index *index = &r->indexes[axis];
    tdb_item item;
    if (!index->element)
        return TDB_OK;
    TDB_TRY(read_element(r, index->element, tdb_anndata_frames[axis], &item));
    if (!item.value)
        return TDB_OK;
    tdb_attributes *own = &item.attributes;
    *own = (tdb_attributes){own->arena}; /* since the element may be a column too */
    if (is_type(index->element, "nullable"))
        TDB_TRY(tdb_attributes_add_text(own, "encoding-type", type_of(index->element),
                                        strlen(type_of(index->element))));
    if (index->name)
        TDB_TRY(tdb_attributes_add_text(own, "_index", index->name, strlen(index->name)));
    return axis == TDB_OBS ? tdb_anndata_store_cells(r->importer, "", item,
                                                     tdb_h5_child(r->root, "obs/sample") != NULL)
                           : tdb_anndata_store(r->importer, "", item);
}

static tdb_status read_all(reader *r, tdb_outline *outline)
{
    tdb_member *const end = r->root + outline->members.count;
    tdb_attributes keys = {&r->importer->arena};
    tdb_h5_settle_dims(outline);
    for (const tdb_member *m = r->root; m < end; m++) {
        tdb_member *categories = m->facts.is_group ? NULL : old_categories(r, m);
        if (categories)
            categories->taken = true;
    }
    for (tdb_member *m = r->root; m < end; m++)
        if (!m->taken)
            TDB_TRY(read_member(r, m));
    TDB_TRY(tdb_anndata_replace(r->root, &r->nones, &r->empties));
    TDB_TRY(add_keys(&keys, "none-keys", &r->nones));
    TDB_TRY(add_keys(&keys, "empty-keys", &r->empties));
    TDB_TRY(keys.first ? tdb_importer_annotate(r->importer, "uns/", &keys) : TDB_OK);
    for (int axis = TDB_ANNDATA_AXES; axis--;)
        TDB_TRY(store_index(r, axis));
    return TDB_OK;
}

bool tdb_is_marked_anndata(const tdb_outline *outline)
{
    return outline->members.count && is_type(outline->members.items, "anndata") &&
           tdb_h5_child(outline->members.items, "obs");
}

/* A file without a data frame of cells is only HDF5. */
tdb_status tdb_anndata_import(tdb_outline *outline)
{
    reader r = {outline->importer, outline->members.items};
    const tdb_member *obs = outline->members.count ? tdb_h5_child(r.root, "obs") : NULL;
    if (!obs || !(obs->facts.is_records || tdb_h5_has_attribute(obs, "_index")))
        return tdb_h5_import(outline);
    if (r.importer->span) /* cells have names, not times */
        return TDB_OK;
    const tdb_status status = read_all(&r, outline);
    tdb_free(r.nones.items);
    tdb_free(r.empties.items);
    return status;
}

tdb_status tdb_anndata_read(tdb_importer *importer)
{
    return tdb_with_outline(importer, TDB_ASK_HDF5_OUTLINE, tdb_anndata_import);
}
