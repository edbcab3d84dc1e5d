/* Exporting HDF5: a dataset for each dense tensor, and a group for each sparse one. */
#include "format/hdf5/write.h"

#include <stdio.h>

#include "format/cf.h"
#include "format/hdf5/read.h"

typedef struct writer {
    const tdb_h5_file *file;
    const tdb_exported *exported;
} writer;

static bool is_sparse_group(const tdb_expr *x)
{
    return x->fill && x->rank && x->dtype != TDB_STR;
}

/* The group that the first `length` bytes of a value's name stand for, unless it is there. */
static tdb_status add_group(const writer *w, size_t index, size_t length)
{
    char path[TDB_MAX_NAME + 1];
    tdb_attributes attributes;
    snprintf(path, sizeof path, "%.*s", (int)length, w->exported->names[index]);
    if (length && tdb_h5_exists(w->file, path))
        return TDB_OK;
    TDB_TRY(length ? tdb_h5_add_group(w->file, path) : TDB_OK);
    TDB_TRY(tdb_exported_group(w->exported, index, length + (length > 0), &attributes));
    return tdb_h5_annotate(w->file, path, &attributes);
}

static tdb_status add_groups_above(void *context, size_t index)
{
    const writer *w = context;
    const char *name = w->exported->names[index];
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));)
        TDB_TRY(add_group(w, index, (size_t)(slash - name)));
    return TDB_OK;
}

static tdb_status add_bare_group(void *context, const char *group, tdb_attributes *attributes)
{
    const writer *w = context;
    char path[TDB_MAX_NAME + 1];
    for (const char *slash = group; (slash = strchr(slash + 1, '/'));) {
        snprintf(path, sizeof path, "%.*s", (int)(slash - group), group);
        TDB_TRY(tdb_h5_exists(w->file, path) ? TDB_OK : tdb_h5_add_group(w->file, path));
    }
    return tdb_h5_annotate(w->file, path, attributes);
}

tdb_status tdb_h5_add_dims(const tdb_expr *x, tdb_attributes *list)
{
    bool any = false;
    for (int axis = 0; axis < x->rank; axis++)
        any |= x->dims[axis] != NULL;
    tdb_attributes_remove(list, "DIMENSION_LABELS");
    tdb_attribute *labels =
        any ? tdb_attributes_add(list, "DIMENSION_LABELS", TDB_AUTO, (size_t)x->rank) : NULL;
    if (!labels)
        return any ? TDB_ENOMEM : TDB_OK;
    labels->list = true;
    for (int axis = 0; axis < x->rank; axis++)
        labels->strings[axis] = x->dims[axis] ? x->dims[axis] : "";
    return TDB_OK;
}

static tdb_status write_tensor(const writer *w, size_t index)
{
    const char *name = w->exported->names[index];
    tdb_expr *x = w->exported->values[index];
    tdb_attributes attributes;
    char path[TDB_MAX_NAME + sizeof "/" TDB_H5_SELF];
    snprintf(path, sizeof path, "%s%s", name,
             !is_sparse_group(x) && tdb_h5_exists(w->file, name) ? "/" TDB_H5_SELF : "");
    TDB_TRY(is_sparse_group(x) ? tdb_h5_add_sparse(w->file, path, x, TDB_H5_ANY_FORM)
                               : tdb_h5_add_array(w->file, path, x));
    TDB_TRY(tdb_exported_attributes(w->exported, index, &attributes));
    if (x->dtype != TDB_STR)
        TDB_TRY(tdb_cf_retype(&attributes, x->dtype == TDB_BFLOAT16 ? TDB_FLOAT32 : x->dtype));
    TDB_TRY(tdb_h5_add_dims(x, &attributes));
    return tdb_h5_annotate(w->file, path, &attributes);
}

static tdb_status write_and_rewind(void *context, size_t index)
{
    const writer *w = context;
    TDB_RETURN_REWOUND(w->exported->values[index]->txn, write_tensor(w, index));
}

/* Groups come first, so that a tensor can tell whether one has its name. */
static tdb_status write_tensors(const tdb_h5_file *file, const tdb_exported *exported)
{
    writer w = {file, exported};
    TDB_TRY(add_group(&w, 0, 0));
    TDB_TRY(tdb_exported_each(exported, add_groups_above, &w));
    TDB_TRY(tdb_exported_bare_groups(exported, add_bare_group, &w));
    return tdb_exported_each(exported, write_and_rewind, &w);
}

static tdb_status write_hdf5(tdb_output *output, const tdb_exported *exported)
{
    return tdb_h5_write_file(output, exported, write_tensors);
}

const tdb_format tdb_hdf5_format = {"hdf5", ".h5 .hdf5 .hdf .he5 .loom", tdb_hdf5_read, write_hdf5,
                                    TDB_IS_CONTAINER | TDB_HOLDS_TEXT | TDB_HOLDS_COORDINATES};
