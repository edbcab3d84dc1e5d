/* Exporting NetCDF-4, and NetCDF-3 with 64-bit offsets. Everything is defined, then written. */
#include <inttypes.h>
#include <stdio.h>

#include "format/cf.h"
#include "format/hdf5/read.h"
#include "format/netcdf/netcdf.h"

typedef struct variable {
    tdb_expr *value;
    int group, id;
} variable;

typedef struct writer {
    tdb_output *output;
    const tdb_exported *exported;
    bool classic;
    int root;
    variable *variables;
} writer;

static tdb_status checked(int code)
{
    if (code == NC_NOERR)
        return TDB_OK;
    return code > 0 ? tdb_fail_errno(code, "cannot write the file")
                    : TDB_FAIL(code == NC_EHDFERR ? TDB_EIO : TDB_EINVAL, "%s",
                               tdb_nc.nc_strerror(code));
}

/* NetCDF-3 has no unsigned and no 64-bit integers, so a value may fail to fit there. */
static tdb_dtype written_dtype(const writer *w, tdb_dtype dtype)
{
    if (dtype == TDB_BOOL)
        return TDB_INT8;
    if (w->classic && (tdb_is_unsigned(dtype) || dtype == TDB_INT64))
        return dtype == TDB_UINT8 ? TDB_INT16 : TDB_INT32;
    return tdb_working_dtype(dtype);
}

static int put_text(int group, int id, const char *name, const char *text)
{
    return tdb_nc.nc_put_att(group, id, name, NC_CHAR, strlen(text), text);
}

static tdb_status put_attribute(const writer *w, int group, int id, tdb_attributes *list,
                                tdb_attribute *a)
{
    if (a->dtype)
        TDB_TRY(tdb_attribute_narrow(list, a, written_dtype(w, a->dtype), false));
    if (a->dtype && a->dtype != written_dtype(w, a->dtype))
        TDB_TRY(tdb_attribute_narrow(list, a, TDB_FLOAT64, false));
    if (a->dtype ? a->dtype == written_dtype(w, a->dtype) : a->list && !w->classic)
        return checked(tdb_nc.nc_put_att(group, id, a->name,
                                         a->dtype ? tdb_nc_types[a->dtype] : NC_STRING, a->count,
                                         a->values));
    if (!a->dtype && !a->list)
        return checked(put_text(group, id, a->name, a->strings[0]));
    tdb_text json = {0};
    tdb_attribute_json(a, &json);
    const char *text = tdb_text_string(&json);
    tdb_status status = text ? checked(put_text(group, id, a->name, text)) : TDB_ENOMEM;
    tdb_text_free(&json);
    return status;
}

static tdb_status put_attributes(const writer *w, int group, int id, tdb_attributes *list)
{
    for (tdb_attribute *a = list->first; a; a = a->next) {
        tdb_status status = put_attribute(w, group, id, list, a);
        if (status)
            return tdb_error_prefix(status, "attribute '%s': ", a->name);
    }
    return TDB_OK;
}

static tdb_status annotate_group(const writer *w, int group, size_t index, size_t length)
{
    tdb_attributes attributes;
    TDB_TRY(tdb_exported_group(w->exported, index, length, &attributes));
    return put_attributes(w, group, NC_GLOBAL, &attributes);
}

/* Find or make the groups in the name, and leave *name at what follows them. */
static tdb_status enter_groups(const writer *w, size_t index, const char **name, int *group)
{
    const char *full = *name;
    *group = w->root;
    for (const char *slash; (slash = strchr(*name, '/')); *name = slash + 1) {
        char step[TDB_MAX_NAME + 1];
        if (w->classic)
            return TDB_FAIL(TDB_EINVAL,
                            "NetCDF-3 has no groups; use NetCDF-4, or leave a prefix off");
        snprintf(step, sizeof step, "%.*s", (int)(slash - *name), *name);
        if (tdb_nc.nc_inq_grp_ncid(*group, step, group) == NC_NOERR)
            continue;
        TDB_TRY(checked(tdb_nc.nc_def_grp(*group, step, group)));
        TDB_TRY(annotate_group(w, *group, index, (size_t)(slash + 1 - full)));
    }
    return TDB_OK;
}

/* A group may have a dimension of its own with the name of one above it. */
static tdb_status define_dim(int group, const char *name, int64_t length, int *id)
{
    size_t known = 0;
    if (tdb_nc.nc_inq_dimid(group, name, id) == NC_NOERR &&
        tdb_nc.nc_inq_dim(group, *id, NULL, &known) == NC_NOERR && known == (size_t)length)
        return TDB_OK;
    int code = tdb_nc.nc_def_dim(group, name, (size_t)length, id);
    if (code == NC_ENAMEINUSE)
        return TDB_FAIL(TDB_ESHAPE,
                        "its dimension '%s' has length %" PRId64
                        ", and %zu in another tensor; rename one of them",
                        name, length, known);
    return checked(code);
}

static tdb_status define_variable(void *context, size_t index)
{
    const writer *w = context;
    const char *name = w->exported->names[index];
    tdb_expr *x = w->exported->values[index];
    variable *v = &w->variables[index];
    const tdb_dtype dtype = written_dtype(w, x->dtype);
    tdb_attributes attributes;
    int dims[TDB_MAX_RANK];
    if (!tdb_nc_types[dtype])
        return TDB_FAIL(TDB_ETYPE,
                        "NetCDF has no complex numbers; use HDF5, or export real() and imag()");
    TDB_TRY(tdb_expr_status(v->value = tdb_convert(x, dtype)));
    TDB_TRY(tdb_output_reserve(w->output, tdb_expr_bytes(v->value)));
    TDB_TRY(enter_groups(w, index, &name, &v->group));
    for (int axis = 0; axis < x->rank; axis++) {
        char made_up[TDB_MAX_NAME + 1];
        snprintf(made_up, sizeof made_up, "%.240s_dim%d", name, axis);
        TDB_TRY(define_dim(v->group, x->dims[axis] ? x->dims[axis] : made_up, x->shape[axis],
                           &dims[axis]));
    }
    TDB_TRY(checked(tdb_nc.nc_def_var(v->group, name, tdb_nc_types[dtype], x->rank, dims, &v->id)));
    TDB_TRY(tdb_exported_attributes(w->exported, index, &attributes));
    TDB_TRY(tdb_cf_retype(&attributes, dtype));
    if (x->dtype == TDB_BOOL) /* xarray's custom */
        TDB_TRY(tdb_attributes_add_text(&attributes, "dtype", "bool", 4));
    return put_attributes(w, v->group, v->id, &attributes);
}

static tdb_status write_block(void *context, const tdb_block *block)
{
    const variable *v = context;
    tdb_h5_resume();
    return tdb_h5_leave(
        checked(tdb_nc.nc_put_vara(v->group, v->id, (const size_t *)block->start,
                                   (const size_t *)block->array.shape, block->array.data)));
}

static tdb_status write_variable(void *context, size_t index)
{
    const writer *w = context;
    return tdb_output_blocks(w->output, w->variables[index].value, write_block,
                             &w->variables[index]);
}

static tdb_status write_all(writer *w)
{
    if (!(w->variables = tdb_arena_zero(w->exported->arena, w->exported->count * sizeof(variable))))
        return TDB_ENOMEM;
    TDB_TRY(checked(tdb_nc.nc_set_fill(w->root, NC_NOFILL, &(int){0})));
    TDB_TRY(annotate_group(w, w->root, 0, 0));
    TDB_TRY(tdb_exported_each(w->exported, define_variable, w));
    TDB_TRY(checked(tdb_nc.nc_enddef(w->root)));
    tdb_h5_pause();
    const tdb_status status = tdb_exported_each(w->exported, write_variable, w);
    tdb_h5_resume();
    return status;
}

static tdb_status write_file(tdb_output *output, const tdb_exported *exported, int mode)
{
    writer w = {output, exported, mode != NC_NETCDF4};
    TDB_TRY(tdb_nc_enter());
    tdb_status status = checked(tdb_nc.nc_create(tdb_output_path_of(output).text, mode, &w.root));
    if (status)
        return tdb_h5_leave(status);
    if ((status = write_all(&w)))
        tdb_nc.nc_abort(w.root);
    return tdb_h5_leave(status ? status : checked(tdb_nc.nc_close(w.root)));
}

static tdb_status write_netcdf(tdb_output *output, const tdb_exported *exported)
{
    return write_file(output, exported, NC_NETCDF4);
}

static tdb_status write_netcdf3(tdb_output *output, const tdb_exported *exported)
{
    return write_file(output, exported, NC_64BIT_OFFSET);
}

const tdb_format tdb_netcdf_format = {"netcdf", ".nc .nc4 .cdf .netcdf", tdb_netcdf_read,
                                      write_netcdf, TDB_IS_CONTAINER};
const tdb_format tdb_netcdf3_format = {"netcdf3", ".nc3", tdb_netcdf_read, write_netcdf3,
                                       TDB_IS_CONTAINER};
