/* Defining a NetCDF file's groups, dimensions, variables and attributes. */
#include <inttypes.h>
#include <stdio.h>

#include "format/netcdf/netcdf.h"
#include "format/netcdf/writer.h"

tdb_status tdb_nc_checked(int code)
{
    if (code == NC_NOERR)
        return TDB_OK;
    return code > 0 ? tdb_fail_errno(code, "cannot write the file")
                    : TDB_FAIL(code == NC_EHDFERR ? TDB_EIO : TDB_EINVAL, "%s",
                               tdb_nc.nc_strerror(code));
}

static int put_text(int group, int id, const char *name, const char *text)
{
    return tdb_nc.nc_put_att(group, id, name, NC_CHAR, strlen(text), text);
}

static tdb_status put_attribute(const tdb_nc_writer *w, int group, int id, tdb_attributes *list,
                                tdb_attribute *a)
{
    if (a->dtype)
        TDB_TRY(tdb_attribute_narrow(list, a, tdb_nc_written_dtype(a->dtype, w->classic), false));
    if (a->dtype && a->dtype != tdb_nc_written_dtype(a->dtype, w->classic))
        TDB_TRY(tdb_attribute_narrow(list, a, TDB_FLOAT64, false));
    if (a->dtype ? a->dtype == tdb_nc_written_dtype(a->dtype, w->classic) : a->list && !w->classic)
        return tdb_nc_checked(tdb_nc.nc_put_att(group, id, a->name,
                                                a->dtype ? tdb_nc_types[a->dtype] : NC_STRING,
                                                a->count, a->values));
    if (!a->dtype && !a->list)
        return tdb_nc_checked(put_text(group, id, a->name, a->strings[0]));
    tdb_text json = {0};
    tdb_attribute_json(a, &json);
    const char *text = tdb_text_string(&json);
    tdb_status status = text ? tdb_nc_checked(put_text(group, id, a->name, text)) : TDB_ENOMEM;
    tdb_text_free(&json);
    return status;
}

static tdb_status put_attributes(const tdb_nc_writer *w, int group, int id, tdb_attributes *list)
{
    for (tdb_attribute *a = list->first; a; a = a->next) {
        tdb_status status = put_attribute(w, group, id, list, a);
        if (status)
            return tdb_error_prefix(status, "attribute '%s': ", a->name);
    }
    return TDB_OK;
}

static tdb_status annotate_group(const tdb_nc_writer *w, int group, size_t index, size_t length)
{
    tdb_attributes attributes;
    TDB_TRY(tdb_exported_group(w->exported, index, length, &attributes));
    return put_attributes(w, group, NC_GLOBAL, &attributes);
}

static bool is_variable(const tdb_nc_writer *w, const char *path, size_t length)
{
    for (size_t i = 0; i < w->exported->count; i++)
        if (!strncmp(w->variables[i].name, path, length) && !w->variables[i].name[length])
            return true;
    return false;
}

/* Go from *group down to the one that ends at `end`. A group cannot have a variable's name, as
 * AnnData's obs has. */
static tdb_status enter_group(const tdb_nc_writer *w, const char *path, const char *start,
                              const char *end, int *group, bool *is_new)
{
    char step[TDB_MAX_NAME + sizeof "_group"];
    snprintf(step, sizeof step, "%.*s%s", (int)(end - start), start,
             is_variable(w, path, (size_t)(end - path)) ? "_group" : "");
    *is_new = tdb_nc.nc_inq_grp_ncid(*group, step, group) != NC_NOERR;
    return *is_new ? tdb_nc_checked(tdb_nc.nc_def_grp(*group, step, group)) : TDB_OK;
}

static tdb_status define_groups(void *context, size_t index)
{
    const tdb_nc_writer *w = context;
    tdb_nc_variable *v = &w->variables[index];
    v->group = w->root;
    for (const char *name = v->name, *slash; (slash = strchr(name, '/')); name = slash + 1) {
        bool is_new;
        if (w->classic)
            return TDB_FAIL(TDB_EINVAL,
                            "NetCDF-3 has no groups; use NetCDF-4, or leave a prefix off");
        TDB_TRY(enter_group(w, v->name, name, slash, &v->group, &is_new));
        if (is_new)
            TDB_TRY(annotate_group(w, v->group, index, (size_t)(slash + 1 - v->name)));
    }
    return TDB_OK;
}

static tdb_status define_bare_group(void *context, const char *path, tdb_attributes *attributes)
{
    const tdb_nc_writer *w = context;
    int group = w->root;
    for (const char *name = path, *slash; (slash = strchr(name, '/')); name = slash + 1)
        TDB_TRY(enter_group(w, path, name, slash, &group, &(bool){false}));
    return put_attributes(w, group, NC_GLOBAL, attributes);
}

/* It must come first wherever it is used. NetCDF-3 has one such, and an empty axis needs it. */
static bool is_unlimited(const tdb_nc_writer *w, const char *dim)
{
    bool wanted = false;
    for (size_t i = 0; i < w->exported->count; i++) {
        const tdb_nc_variable *v = &w->variables[i];
        for (int axis = 0; axis < v->value->rank; axis++) {
            const bool along = v->dims[axis] && !strcmp(v->dims[axis], dim);
            if ((along && axis) || (w->classic && !v->value->shape[axis]))
                return false;
            wanted |= along && v->has_records;
        }
    }
    return wanted && !(w->classic && w->has_records);
}

/* The library numbers dimensions from 0, and has no length for an unlimited one yet. */
static tdb_status add_dim(tdb_nc_writer *w, int group, const char *name, int64_t length, int *id)
{
    const bool unlimited = is_unlimited(w, name);
    const int code = tdb_nc.nc_def_dim(group, name, unlimited ? NC_UNLIMITED : (size_t)length, id);
    if (code == NC_ENAMEINUSE && tdb_nc.nc_inq_dimid(group, name, id) == NC_NOERR)
        return TDB_FAIL(TDB_ESHAPE,
                        "its dimension '%s' has length %" PRId64 ", and %" PRId64
                        " in another tensor; rename one of them",
                        name, length, w->lengths.items[*id]);
    TDB_TRY(tdb_nc_checked(code));
    w->has_records |= unlimited;
    return TDB_LIST_PUSH(&w->lengths, length) ? TDB_OK : TDB_ENOMEM;
}

/* A group may have a dimension of its own with the name of one above it. */
static tdb_status find_or_add_dim(tdb_nc_writer *w, int group, const char *name, int64_t length,
                                  int *id)
{
    return tdb_nc.nc_inq_dimid(group, name, id) == NC_NOERR && w->lengths.items[*id] == length
               ? TDB_OK
               : add_dim(w, group, name, length, id);
}

/* Each coordinate has its dimension in its own group, where the groups below find it. */
static tdb_status define_index_dim(void *context, size_t index)
{
    tdb_nc_writer *w = context;
    const tdb_nc_variable *v = &w->variables[index];
    return v->is_index ? add_dim(w, v->group, v->dims[0], v->value->shape[0], &(int){0}) : TDB_OK;
}

static tdb_status define_dims(tdb_nc_writer *w, const tdb_nc_variable *v, int *rank, int *ids)
{
    char made_up[TDB_MAX_NAME + 1];
    for (*rank = 0; *rank < v->value->rank; ++*rank) {
        const char *dim = v->dims[*rank];
        snprintf(made_up, sizeof made_up, "%.240s_dim%d", v->name + tdb_group_length(v->name),
                 *rank);
        TDB_TRY(
            find_or_add_dim(w, v->group, dim ? dim : made_up, v->value->shape[*rank], &ids[*rank]));
    }
    return v->character_dim ? find_or_add_dim(w, v->group, v->character_dim, (int64_t)v->characters,
                                              &ids[(*rank)++])
                            : TDB_OK;
}

/* The library may have spelled the names anew, in Unicode's normal form. */
static tdb_status note_path(const tdb_nc_writer *w, tdb_nc_variable *v)
{
    size_t length;
    TDB_TRY(tdb_nc_checked(tdb_nc.nc_inq_grpname_full(v->group, &length, NULL)));
    char *path = tdb_arena_alloc(w->exported->arena, length + NC_MAX_NAME + 2);
    if (!(v->path = path))
        return TDB_ENOMEM;
    TDB_TRY(tdb_nc_checked(tdb_nc.nc_inq_grpname_full(v->group, NULL, path)));
    char *end = stpcpy(path + length, length > 1 ? "/" : "");
    return tdb_nc_checked(tdb_nc.nc_inq_var(v->group, v->id, end, NULL, NULL, NULL, NULL));
}

static tdb_status define_storage(const tdb_nc_writer *w, tdb_nc_variable *v)
{
    const tdb_expr *x = v->value;
    if (x->words) /* whose heaps are reserved as they are written */
        return tdb_output_reserve(
            w->output, tdb_times(tdb_expr_cells(x), v->characters ? (int64_t)v->characters : 16));
    if (!w->compresses || !x->rank)
        return tdb_output_reserve(w->output, tdb_expr_bytes(x));
    TDB_TRY(tdb_output_reserve(w->output, tdb_nc_choose_chunks(v, w->output->job)));
    TDB_TRY(tdb_nc_checked(
        tdb_nc.nc_def_var_chunking(v->group, v->id, NC_CHUNKED, (const size_t *)v->chunks)));
    TDB_TRY(tdb_nc_checked(
        tdb_nc.nc_def_var_deflate(v->group, v->id, true, true, TDB_NC_DEFLATE_LEVEL)));
    return note_path(w, v);
}

static tdb_status define_variable(void *context, size_t index)
{
    tdb_nc_writer *w = context;
    tdb_nc_variable *v = &w->variables[index];
    const nc_type type = !v->value->words ? tdb_nc_types[v->value->dtype]
                         : v->characters  ? NC_CHAR
                                          : NC_STRING;
    int rank, dims[TDB_MAX_RANK + 1];
    TDB_TRY(define_dims(w, v, &rank, dims));
    TDB_TRY(tdb_nc_checked(tdb_nc.nc_def_var(v->group, v->name + tdb_group_length(v->name), type,
                                             rank, dims, &v->id)));
    TDB_TRY(define_storage(w, v));
    return put_attributes(w, v->group, v->id, &v->attributes);
}

tdb_status tdb_nc_define(tdb_nc_writer *w)
{
    TDB_TRY(tdb_nc_checked(tdb_nc.nc_set_fill(w->root, NC_NOFILL, &(int){0})));
    TDB_TRY(annotate_group(w, w->root, 0, 0));
    TDB_TRY(tdb_exported_each(w->exported, define_groups, w));
    TDB_TRY(w->classic ? TDB_OK : tdb_exported_bare_groups(w->exported, define_bare_group, w));
    TDB_TRY(tdb_exported_each(w->exported, define_index_dim, w));
    TDB_TRY(tdb_exported_each(w->exported, define_variable, w));
    return tdb_nc_checked(tdb_nc.nc_enddef(w->root));
}
