/* Exporting Zarr 3: an AnnData in its own layout, and anything else so that xarray opens it as it
 * opens the store. */
#include "format/anndata/write.h"
#include "exec/text.h"
#include "format/cf.h"
#include "format/netcdf/conventions.h"
#include "format/zarr/writer.h"
#include "format/zarr/zarr.h"

/* ---- AnnData ---- */

static bool exists(const tdb_element_sink *sink, const char *path)
{
    return tdb_zarr_node_find(sink->context, path);
}

static tdb_status add(const tdb_element_sink *sink, const char *path, tdb_expr *x)
{
    return x ? tdb_zarr_add_array(sink->context, path, x, NULL, false)
             : tdb_zarr_node_at(sink->context, path, &(tdb_zarr_node *){NULL});
}

static tdb_status add_sparse(const tdb_element_sink *sink, const char *path, tdb_expr *x,
                             bool by_columns)
{
    return tdb_zarr_add_sparse(sink->context, path, x, by_columns ? TDB_H5_CSC : TDB_H5_CSR);
}

static tdb_status add_records(const tdb_element_sink *sink, const char *path,
                              const tdb_attribute *names, tdb_expr *const *fields)
{
    return tdb_zarr_add_records(sink->context, path, names, fields);
}

static tdb_status mark(const tdb_element_sink *sink, const char *path, const char *type,
                       const char *version)
{
    return tdb_zarr_mark(sink->context, path, type, version);
}

static tdb_status annotate(const tdb_element_sink *sink, const char *path,
                           const tdb_attributes *list)
{
    return tdb_zarr_annotate(sink->context, path, list);
}

static tdb_status write_anndata(tdb_output *output, const tdb_exported *exported)
{
    tdb_zarr_writer w = {output, exported->arena};
    const tdb_element_sink sink = {&w, exists, add, add_sparse, add_records, mark, annotate};
    tdb_arrangement arrangement;
    tdb_status status = tdb_arrange(exported, &arrangement);
    if (!status)
        status = tdb_write_arrangement(&sink, &arrangement);
    tdb_free(arrangement.elements.items);
    return tdb_zarr_finish(&w, status);
}

/* It has both indexes, and X or another of AnnData's places. */
static bool is_anndata(const tdb_exported *exported)
{
    int indexes = 0;
    bool has_slot = false;
    for (size_t i = 0; i < exported->count; i++) {
        const int axis = tdb_anndata_index_axis(exported->names[i]);
        indexes += (axis == TDB_OBS || axis == TDB_VAR) && exported->values[i]->rank == 1;
        has_slot |= axis < 0 && tdb_slot_of(exported->names[i]);
    }
    return indexes == 2 && has_slot;
}

/* ---- A dataset ---- */

typedef struct writer {
    tdb_zarr_writer zarr;
    tdb_exported exported;
} writer;

/* The group that the first `length` bytes of a value's name stand for, unless it is there. */
static tdb_status add_group(writer *w, size_t index, size_t length)
{
    char path[TDB_MAX_NAME + 1];
    tdb_attributes attributes;
    snprintf(path, sizeof path, "%.*s", (int)length, w->exported.names[index]);
    if (tdb_zarr_node_find(&w->zarr, path))
        return TDB_OK;
    TDB_TRY(tdb_exported_group(&w->exported, index, length + (length > 0), &attributes));
    return tdb_zarr_annotate(&w->zarr, path, &attributes);
}

static tdb_status add_groups_above(void *context, size_t index)
{
    writer *w = context;
    const char *name = w->exported.names[index];
    for (const char *slash = name; slash; slash = strchr(slash + 1, '/'))
        TDB_TRY(add_group(w, index, (size_t)(slash - name)));
    return TDB_OK;
}

static tdb_status add_bare_group(void *context, const char *group, tdb_attributes *attributes)
{
    char path[TDB_MAX_NAME + 1];
    snprintf(path, sizeof path, "%.*s", (int)strlen(group) - 1, group);
    return tdb_zarr_annotate(context, path, attributes);
}

/* A vector without a name for its axis is the coordinate of a dimension that has its own. */
static bool is_unnamed_coordinate(const tdb_exported *exported, size_t index)
{
    const char *name = exported->names[index];
    const tdb_expr *x = exported->values[index];
    const size_t group = tdb_group_length(name);
    for (size_t i = 0; x->rank == 1 && i < exported->count; i++) {
        const tdb_expr *user = exported->values[i];
        for (int axis = 0; axis < user->rank; axis++)
            if (user->dims[axis] && user->shape[axis] == x->shape[0] &&
                !strcmp(user->dims[axis], name + group) &&
                !strncmp(exported->names[i], name, group))
                return true;
    }
    return false;
}

static tdb_status name_axes(const tdb_exported *exported, size_t index, const char **dims)
{
    const char *name = exported->names[index];
    const tdb_expr *x = exported->values[index];
    for (int axis = 0; axis < x->rank; axis++) {
        const tdb_zarr_dim made = tdb_zarr_default_dim(name, axis);
        dims[axis] = x->dims[axis] ? x->dims[axis]
                     : is_unnamed_coordinate(exported, index)
                         ? name + tdb_group_length(name)
                         : tdb_arena_text(exported->arena, made.text, strlen(made.text));
        if (!dims[axis])
            return TDB_ENOMEM;
    }
    return TDB_OK;
}

/* xarray has a float's _FillValue in Base64. */
static tdb_status encode_marker(tdb_attributes *attributes, tdb_dtype dtype)
{
    TDB_TRY(tdb_cf_retype(attributes, dtype));
    const tdb_attribute *marker = tdb_attributes_find(attributes, "_FillValue");
    tdb_text text = {0};
    if (!marker || !marker->dtype || !marker->count || tdb_dtype_kind(dtype) != TDB_KIND_FLOAT)
        return TDB_OK;
    const tdb_scalar value = tdb_attribute_element(marker, 0, TDB_FLOAT64);
    tdb_base64_add(&text, &value, sizeof value.f64);
    tdb_attributes_remove(attributes, marker->name);
    const tdb_status status =
        text.failed
            ? TDB_ENOMEM
            : tdb_attributes_add_text(attributes, marker->name, text.chars.items, text.chars.count);
    tdb_text_free(&text);
    return status;
}

static tdb_status mark_missing_text(tdb_expr **x, tdb_attributes *attributes, bool *has_missing)
{
    const char *spare;
    tdb_attributes_remove(attributes, "_FillValue");
    TDB_TRY(tdb_text_has_missing(*x, has_missing));
    if (!*has_missing)
        return TDB_OK;
    TDB_TRY(tdb_expr_status(*x = tdb_text_plain(*x)));
    TDB_TRY(tdb_nc_spare_text(*x, true, &spare));
    *x = tdb_where(TDB_DO1(isnan, *x), tdb_text_constant((*x)->txn, spare), *x);
    tdb_attributes_remove(attributes, "missing_value");
    return tdb_attributes_add_text(attributes, "missing_value", spare, strlen(spare));
}

/* What an import has applied to the values is no attribute to xarray. */
static void drop_applied(tdb_attributes *attributes)
{
    static const char *const applied[] = {"original_FillValue",    "original_missing_value",
                                          "original_scale_factor", "original_add_offset",
                                          "original_Unsigned",     "original_Encoding",
                                          "original_char_dim",     "original_char_length",
                                          "original_unlimited",    TDB_WERE_FLOATS};
    for (size_t i = 0; i < TDB_COUNT_OF(applied); i++)
        tdb_attributes_remove(attributes, applied[i]);
}

static tdb_status write_dense(writer *w, size_t index, const char *path, tdb_attributes *attributes)
{
    tdb_expr *x = w->exported.values[index];
    const char *dims[TDB_MAX_RANK];
    const bool was_bytes = tdb_attributes_find(attributes, "original_char_length") &&
                           !tdb_attributes_find(attributes, "original_Encoding");
    bool has_missing = false;
    TDB_TRY(name_axes(&w->exported, index, dims));
    TDB_TRY(x->dtype == TDB_STR ? mark_missing_text(&x, attributes, &has_missing)
                                : encode_marker(attributes, tdb_working_dtype(x->dtype)));
    drop_applied(attributes);
    return tdb_zarr_add_array(&w->zarr, path, x, dims, was_bytes && !has_missing);
}

static tdb_status write_tensor(writer *w, size_t index)
{
    const char *name = w->exported.names[index];
    tdb_expr *x = w->exported.values[index];
    const bool is_sparse = x->fill && x->rank && x->dtype != TDB_STR;
    tdb_attributes attributes;
    char path[TDB_MAX_NAME + sizeof "/" TDB_H5_SELF];
    snprintf(path, sizeof path, "%s%s", name,
             !is_sparse && tdb_zarr_node_find(&w->zarr, name) ? "/" TDB_H5_SELF : "");
    TDB_TRY(tdb_exported_attributes(&w->exported, index, &attributes));
    TDB_TRY(is_sparse ? tdb_zarr_add_sparse(&w->zarr, path, x, TDB_H5_ANY_FORM)
                      : write_dense(w, index, path, &attributes));
    TDB_TRY(is_sparse ? tdb_h5_add_dims(x, &attributes) : TDB_OK);
    return tdb_zarr_annotate(&w->zarr, path, &attributes);
}

static tdb_status write_and_rewind(void *context, size_t index)
{
    writer *w = context;
    TDB_RETURN_REWOUND(w->exported.values[index]->txn, write_tensor(w, index));
}

/* Groups come first, so that a tensor can tell whether one has its name. */
static tdb_status write_dataset(writer *w)
{
    TDB_TRY(tdb_exported_complete(&w->exported));
    TDB_TRY(tdb_exported_each(&w->exported, add_groups_above, w));
    TDB_TRY(tdb_exported_bare_groups(&w->exported, add_bare_group, &w->zarr));
    return tdb_exported_each(&w->exported, write_and_rewind, w);
}

static tdb_status write_zarr(tdb_output *output, const tdb_exported *exported)
{
    writer w = {{output, exported->arena}, *exported};
    return is_anndata(exported) ? write_anndata(output, exported)
                                : tdb_zarr_finish(&w.zarr, write_dataset(&w));
}

enum {
    TRAITS =
        TDB_IS_CONTAINER | TDB_HOLDS_TEXT | TDB_READS_FOLDERS | TDB_WRITES_FOLDERS | TDB_SHOWS_TIMES
};

const tdb_format tdb_zarr_format = {"zarr", ".zarr .zip", tdb_zarr_read, write_zarr, TRAITS};
const tdb_format tdb_zarr_anndata_format = {"zarr-anndata", "", tdb_zarr_read, write_anndata,
                                            TRAITS};
