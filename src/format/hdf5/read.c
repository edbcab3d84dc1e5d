/* Importing HDF5: each dataset is a tensor, and so is each group that holds a sparse matrix the way
 * AnnData, 10x Genomics or h5sparse write one. */
#include "format/hdf5/read.h"

#include <stdio.h>
#include <stdlib.h>

#include "format/entry_arrays.h"

static bool has_attribute(const tdb_member *m, const char *name)
{
    return tdb_attributes_find(&m->item.attributes, name) ||
           tdb_attributes_find(&m->left_out, name);
}

static void forget_attribute(tdb_member *m, const char *name)
{
    tdb_attributes_remove(&m->item.attributes, name);
    tdb_attributes_remove(&m->left_out, name);
}

/* Act on the attributes by which HDF5 and NetCDF-4 record dimensions, and drop them. */
static void settle_dims(tdb_member *m)
{
    static const char *const bookkeeping[] = {
        "DIMENSION_LIST",      "DIMENSION_LABELS", "REFERENCE_LIST", "_Netcdf4Dimid",
        "_Netcdf4Coordinates", "_NCProperties",    "_nc3_strict"};
    static const char bare_dimension[] =
        "This is a netCDF dimension but not"; /* so it has no values */
    tdb_item *item = &m->item;
    const tdb_attribute *labels = tdb_attributes_find(&item->attributes, "DIMENSION_LABELS");
    const char *mark = tdb_attributes_text(&item->attributes, "NAME");
    m->taken = !m->facts.is_group && mark && !strncmp(mark, bare_dimension, strlen(bare_dimension));
    for (size_t axis = 0;
         labels && !labels->dtype && axis < tdb_min_size(labels->count, TDB_MAX_RANK); axis++)
        item->dims[axis] = *labels->strings[axis] ? labels->strings[axis] : item->dims[axis];
    if (has_attribute(m, "REFERENCE_LIST")) { /* it is a scale */
        if (m->facts.rank == 1 && !item->dims[0])
            item->dims[0] = basename(item->name);
        forget_attribute(m, "CLASS");
        forget_attribute(m, "NAME");
    }
    for (size_t i = 0; i < TDB_COUNT_OF(bookkeeping); i++)
        forget_attribute(m, bookkeeping[i]);
}

static int compare_name(const void *name, const void *member)
{
    return strcmp(name, ((const tdb_member *)member)->item.name);
}

static tdb_member *find_array(const tdb_member *group, const char *step)
{
    const tdb_outline *outline = group->outline;
    char name[2 * TDB_MAX_NAME];
    snprintf(name, sizeof name, "%s%s%s", group->item.name, *group->item.name ? "/" : "", step);
    tdb_member *found =
        bsearch(name, outline->members.items, outline->members.count, sizeof *found, compare_name);
    return found && !found->facts.is_group ? found : NULL;
}

enum { DATA, INDICES, INDPTR, COORDS, SHAPE, ROLES };

/* Whether the group is a sparse tensor, whose parts are then marked as taken. */
static bool find_sparse(const tdb_member *group, tdb_member **parts)
{
    static const char *const roles[ROLES] = {[DATA] = "data",
                                             [INDICES] = "indices",
                                             [INDPTR] = "indptr",
                                             [COORDS] = "coords",
                                             [SHAPE] = "shape"};
    for (int role = 0; role < ROLES; role++)
        parts[role] = find_array(group, roles[role]);
    const bool compressed = parts[INDICES] && parts[INDPTR];
    const bool shaped = has_attribute(group, "shape") || has_attribute(group, "h5sparse_shape");
    parts[SHAPE] = shaped ? NULL : parts[SHAPE];
    parts[COORDS] = compressed || !has_attribute(group, "encoding-type") ? NULL : parts[COORDS];
    if (!parts[DATA] || !(compressed || parts[COORDS]) || !(shaped || parts[SHAPE]))
        return false;
    for (int role = 0; role < ROLES; role++)
        if (parts[role])
            parts[role]->taken = true;
    return true;
}

/* Entries are read a few at a time, which must not decode a large chunk again and again. */
static tdb_expr *column_of(tdb_member *part)
{
    tdb_expr *x = tdb_member_value(part);
    return !part->fault && tdb_member_has_large_chunks(part) ? tdb_compute(x) : x;
}

static tdb_status describe_sparse(tdb_txn *txn, tdb_member *const *parts,
                                  tdb_attributes *attributes, tdb_entry_arrays *c)
{
    static const char *const shapes[] = {"shape", "h5sparse_shape"};
    static const char *const formats[] = {"encoding-type", "h5sparse_format", "format"};
    tdb_expr *lengths = parts[SHAPE] ? tdb_member_value(parts[SHAPE]) : NULL;
    const char *format = NULL;
    for (size_t i = 0; i < TDB_COUNT_OF(shapes); i++) {
        const tdb_attribute *a = tdb_attributes_remove(attributes, shapes[i]);
        if (a && a->dtype)
            lengths =
                tdb_wrap(txn, &(tdb_array){a->values, a->dtype, 1, &(int64_t){(int64_t)a->count}});
    }
    for (size_t i = 0; i < TDB_COUNT_OF(formats) && !format; i++)
        if ((format = tdb_attributes_text(attributes, formats[i])))
            tdb_attributes_remove(attributes, formats[i]);
    tdb_attributes_remove(attributes, "encoding-version");
    if (!lengths)
        return TDB_FAIL(TDB_EFORMAT, "its shape is not numbers");
    TDB_TRY(tdb_entry_arrays_shape(c, lengths));
    c->values = column_of(parts[DATA]);
    if (parts[COORDS])
        return tdb_entry_arrays_unstack(c, column_of(parts[COORDS]));
    if (c->rank != 2)
        return TDB_FAIL(TDB_EFORMAT, "it is compressed by rows or columns, and has %d axes",
                        c->rank);
    TDB_TRY(tdb_expr_status(c->pointers = tdb_member_value(parts[INDPTR])));
    /* 10x Genomics does not say that it goes by columns. */
    c->major = format ? !strncmp(format, "csc", 3) : tdb_expr_cells(c->pointers) == c->shape[1] + 1;
    c->indices[!c->major] = column_of(parts[INDICES]);
    return TDB_OK;
}

static tdb_status read_group(tdb_importer *importer, tdb_member *group)
{
    tdb_member *parts[ROLES];
    tdb_item *item = &group->item;
    const char *name = item->name;
    if (group->fault || !find_sparse(group, parts))
        return tdb_member_annotate(group);
    if (!tdb_importer_wants(importer, name))
        return TDB_OK;
    TDB_TRY(tdb_member_name_left_out(group));
    tdb_entry_arrays columns = {0};
    tdb_status status = describe_sparse(importer->txn, parts, &item->attributes, &columns);
    item->value = status ? tdb_expr_error(importer->txn, status)
                         : tdb_entry_arrays_load(&columns, importer->options->dtype);
    if (tdb_expr_status(item->value) == TDB_ETYPE)
        return tdb_importer_skip(importer, "'%s' %s", name, tdb_errmsg());
    tdb_item named = *item;
    named.name = *name ? name : NULL; /* the root goes by the file's name */
    return tdb_importer_store(importer, &named);
}

tdb_status tdb_h5_import(tdb_outline *outline)
{
    tdb_importer *importer = outline->importer;
    tdb_member *const first = outline->members.items, *const end = first + outline->members.count;
    for (tdb_member *m = first; m < end; m++)
        settle_dims(m);
    for (const tdb_member *m = first; m < end; m++)
        if (m->facts.is_group)
            find_sparse(m, (tdb_member *[ROLES]){0});
    const size_t mark = tdb_mark(importer->txn);
    tdb_status status = TDB_OK;
    for (tdb_member *m = first; !status && m < end; m++) {
        if (m->facts.is_group)
            status = read_group(importer, m);
        else if (!m->taken && tdb_importer_wants(importer, m->item.name))
            status = tdb_member_store(m, tdb_member_value(m));
        tdb_rewind(importer->txn, mark);
    }
    return status;
}

tdb_status tdb_hdf5_read(tdb_importer *importer)
{
    return tdb_with_outline(importer, TDB_ASK_HDF5_OUTLINE, tdb_h5_import);
}
