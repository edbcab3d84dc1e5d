/* Importing HDF5: each dataset is a tensor, and so is each group that holds a sparse matrix. */
#include "format/hdf5/read.h"

#include "format/anndata/anndata.h"
#include "format/tenx/tenx.h"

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
    if (tdb_h5_has_attribute(m, "REFERENCE_LIST")) { /* it is a scale */
        if (m->facts.rank == 1 && !item->dims[0])
            item->dims[0] = basename(item->name);
        tdb_h5_forget_attribute(m, "CLASS");
        tdb_h5_forget_attribute(m, "NAME");
    }
    for (size_t i = 0; i < TDB_COUNT_OF(bookkeeping); i++)
        tdb_h5_forget_attribute(m, bookkeeping[i]);
}

void tdb_h5_settle_dims(tdb_outline *outline)
{
    for (size_t i = 0; i < outline->members.count; i++)
        settle_dims(&outline->members.items[i]);
}

static tdb_status read_group(tdb_importer *importer, tdb_member *group)
{
    tdb_item *item = &group->item;
    if (!group->taken)
        return tdb_member_annotate(group);
    if (!tdb_importer_wants(importer, item->name))
        return TDB_OK;
    TDB_TRY(tdb_member_name_left_out(group));
    if (tdb_expr_status(item->value = tdb_h5_sparse_value(group, false)) == TDB_ETYPE)
        return tdb_member_lose(group);
    tdb_item named = *item;
    named.name = *item->name ? item->name : NULL; /* the root goes by the file's name */
    return tdb_importer_store(importer, &named);
}

static const char *name_of(tdb_importer *importer, const char *path)
{
    const size_t group = tdb_group_length(path);
    return group && !strcmp(path + group, TDB_H5_SELF)
               ? tdb_arena_text(&importer->arena, path, group - 1)
               : path;
}

static tdb_status read_array(tdb_importer *importer, tdb_member *array)
{
    const char *const path = array->item.name, *const name = name_of(importer, path);
    if (!name)
        return TDB_ENOMEM;
    if (array->taken || !tdb_importer_wants(importer, name))
        return TDB_OK;
    array->item.name = name;
    const tdb_status status = tdb_member_store(array, tdb_member_value(array));
    array->item.name = path; /* by which the members are in order */
    return status;
}

tdb_status tdb_h5_import(tdb_outline *outline)
{
    tdb_importer *importer = outline->importer;
    tdb_member *const first = outline->members.items, *const end = first + outline->members.count;
    tdb_h5_settle_dims(outline);
    for (tdb_member *m = first; m < end; m++)
        if (m->facts.is_group)
            m->taken = tdb_h5_take_sparse(m);
    TDB_TRY(tdb_outline_bring_companions(outline));
    const size_t mark = tdb_mark(importer->txn);
    tdb_status status = TDB_OK;
    for (tdb_member *m = first; !status && m < end; m++) {
        status = m->facts.is_group ? read_group(importer, m) : read_array(importer, m);
        tdb_rewind(importer->txn, mark);
    }
    return status;
}

/* Unless the user named the format, the file may turn out to be of one that builds on it. */
static tdb_status import_any(tdb_outline *outline)
{
    const tdb_import_options *options = outline->importer->options;
    if (!options->format && tdb_is_tenx(outline))
        return tdb_tenx_import(outline);
    if (!options->format && tdb_is_marked_anndata(outline))
        return tdb_anndata_import(outline);
    return tdb_h5_import(outline);
}

tdb_status tdb_hdf5_read(tdb_importer *importer)
{
    return tdb_with_outline(importer, TDB_ASK_HDF5_OUTLINE, import_any);
}

static tdb_status read_matlab(tdb_importer *importer)
{
    if (tdb_bytes_start_with(importer->input.bytes, (tdb_bytes){(const uint8_t *)"MATLAB 5.0", 10}))
        return TDB_FAIL(TDB_EFORMAT, "it is in MATLAB's older format; save it with -v7.3");
    return tdb_with_outline(importer, TDB_ASK_HDF5_OUTLINE, tdb_h5_import);
}

const tdb_format tdb_matlab_format = {"mat", ".mat", read_matlab, NULL, TDB_IS_CONTAINER};
