/* NetCDF-3 and NetCDF-4. */
#include <errno.h>
#include <stdio.h>

#include "format/subprocess/program/program.h"

enum { LONGEST_PATH = TDB_MAX_NAME + NC_MAX_NAME + 32, PADDING = 1 << 16, LONGEST_TEXT = 1 << 20 };

static int root;      /* 0 if no file is open */
static uint8_t *copy; /* see open_padded() */

/* The library takes reading beyond the end of a file in memory for writing there. */
static tdb_status checked(int code)
{
    if (code == NC_NOERR)
        return TDB_OK;
    return code == EPERM ? TDB_FAIL(TDB_EFORMAT, "the file is cut off")
                         : TDB_FAIL(TDB_EFORMAT, "%s", tdb_nc.nc_strerror(code));
}

static tdb_dtype dtype_of(int group, nc_type type)
{
    int class = NC_ENUM;
    if (type > NC_MAX_ATOMIC_TYPE &&
        tdb_nc.nc_inq_user_type(group, type, NULL, NULL, &type, NULL, &class))
        return TDB_AUTO;
    for (tdb_dtype dtype = TDB_BOOL; class == NC_ENUM && type && dtype < (tdb_dtype)TDB_DTYPE_COUNT;
         dtype++)
        if (tdb_nc_types[dtype] == type)
            return dtype;
    return TDB_AUTO;
}

static void put_values(const char *name, nc_type type, tdb_dtype dtype, size_t count, void *values)
{
    put_attribute(name, dtype, false, type == NC_CHAR ? 1 : count);
    if (type == NC_CHAR)
        put_text(values, strnlen(values, count));
    else if (dtype)
        put_bytes(values, count * tdb_dtype_size(dtype));
    for (char **text = values; type == NC_STRING && text < (char **)values + count; text++)
        put_text(*text, *text ? strlen(*text) : 0);
    if (type == NC_STRING)
        tdb_nc.nc_free_string(count, values);
}

static tdb_status read_attribute(int group, int id, const char *name)
{
    nc_type type;
    size_t count;
    TDB_TRY(checked(tdb_nc.nc_inq_att(group, id, name, &type, &count)));
    const tdb_dtype dtype = dtype_of(group, type);
    if ((!dtype && type != NC_CHAR && type != NC_STRING) || count > LARGEST_ATTRIBUTE) {
        tdb_fail(TDB_ETYPE, "has no form in JSON");
        put_left_out(name);
        return TDB_OK;
    }
    void *values = tdb_alloc_zero((count + 1) * sizeof(uint64_t));
    const tdb_status status =
        values ? checked(tdb_nc.nc_get_att(group, id, name, values)) : TDB_ENOMEM;
    if (!status)
        put_values(name, type, dtype, count, values);
    tdb_free(values);
    return status;
}

static tdb_status put_attributes(int group, int id)
{
    char name[NC_MAX_NAME + 1];
    int count;
    TDB_TRY(checked(tdb_nc.nc_inq_varnatts(group, id, &count)));
    for (int i = 0; i < count; i++) {
        TDB_TRY(checked(tdb_nc.nc_inq_attname(group, id, i, name)));
        TDB_TRY(read_attribute(group, id, name));
    }
    return TDB_OK;
}

/* nc_inq_grps() or nc_inq_unlimdims(), into a new array. */
static tdb_status list_ids(int (*list)(int, int *, int *), int group, int *count, int **ids)
{
    TDB_TRY(checked(list(group, count, NULL)));
    *ids = tdb_alloc(((size_t)*count + 1) * sizeof **ids);
    return *ids ? checked(list(group, count, *ids)) : TDB_ENOMEM;
}

/* A dimension belongs to the variable's group or to one above it. */
static tdb_status find_unlimited(int group, const int *dims, tdb_member_facts *f)
{
    do {
        int count, *unlimited;
        TDB_TRY(list_ids(tdb_nc.nc_inq_unlimdims, group, &count, &unlimited));
        for (int axis = 0; axis < f->rank; axis++)
            for (int i = 0; i < count; i++)
                f->unlimited |= (tdb_axes)(unlimited[i] == dims[axis]) << axis;
        tdb_free(unlimited);
    } while (tdb_nc.nc_inq_grp_parent(group, &group) == NC_NOERR);
    return TDB_OK;
}

/* A variable's dataset is faster read directly, unless it is shorter than its dimensions. */
static tdb_status find_storage(member *m, const char *path, const char *name)
{
    tdb_member_facts *f = &m->facts;
    const int rank = (int)f->rank;
    char renamed[LONGEST_PATH];
    tdb_row_major_runs(rank, f->shape, TDB_SOURCE_RUN, f->chunks);
    if (!hdf5_file)
        return tdb_cells(rank, f->shape) > (int64_t)(input.size / tdb_dtype_size(f->dtype))
                   ? checked(EPERM)
                   : TDB_OK;
    snprintf(renamed, sizeof renamed, "_nc4_non_coord_%s", name);
    member own = {.dataset = hdf5_find_dataset(path, renamed), .group = m->group, .id = m->id};
    if (!own.dataset && !(own.dataset = hdf5_find_dataset(path, name)))
        return TDB_OK;
    TDB_TRY(hdf5_examine(&own));
    if (own.facts.rank != rank || own.facts.dtype != f->dtype)
        return TDB_OK;
    if ((own.by_netcdf = !tdb_shape_equal(rank, own.facts.shape, f->shape))) {
        memcpy(own.facts.shape, f->shape, sizeof f->shape);
        own.facts.storage = TDB_STORAGE_OPAQUE;
    }
    own.facts.unlimited = f->unlimited;
    *m = own;
    return TDB_OK;
}

static tdb_status examine_text(member *m, nc_type type, const int *dims)
{
    tdb_member_facts *f = &m->facts;
    m->by_characters = type == NC_CHAR;
    if (m->by_characters && !hdf5_file && tdb_cells((int)f->rank, f->shape) > (int64_t)input.size)
        return checked(EPERM);
    m->has_character_axis =
        m->by_characters && f->rank && netcdf_counts_characters(m->group, dims[f->rank - 1]);
    m->stored_size = m->has_character_axis ? f->shape[--f->rank] : 1;
    f->unlimited &= tdb_all_axes((int)f->rank);
    f->dtype = TDB_STR;
    tdb_row_major_runs((int)f->rank, f->shape, TDB_SOURCE_RUN, f->chunks);
    return m->stored_size > LONGEST_TEXT ? TDB_FAIL(TDB_ETYPE, "holds texts of over 1 MiB")
                                         : TDB_OK;
}

/* As attributes, by which an export can make the same characters again. */
static void put_character_axis(const member *m, const char *name)
{
    put_attribute("original_char_length", TDB_INT64, false, 1);
    put_bytes(&m->stored_size, sizeof m->stored_size);
    if (!m->has_character_axis)
        return;
    put_attribute("original_char_dim", TDB_AUTO, false, 1);
    put_text(name, strlen(name));
}

static tdb_status put_variable(int group, int id, const char *path)
{
    member m = {.by_netcdf = true, .group = group, .id = id};
    char name[NC_MAX_NAME + 1], full[LONGEST_PATH + NC_MAX_NAME];
    int rank, dims[TDB_MAX_RANK];
    nc_type type;
    TDB_TRY(checked(tdb_nc.nc_inq_varndims(group, id, &rank)));
    if ((m.facts.rank = rank) > TDB_MAX_RANK)
        return TDB_FAIL(TDB_ELIMIT, "a variable has over %d dimensions", TDB_MAX_RANK);
    TDB_TRY(checked(tdb_nc.nc_inq_var(group, id, name, &type, NULL, dims, NULL)));
    for (int axis = 0; axis < rank; axis++)
        TDB_TRY(
            checked(tdb_nc.nc_inq_dim(group, dims[axis], NULL, (size_t *)&m.facts.shape[axis])));
    TDB_TRY(tdb_shape_check(rank, m.facts.shape));
    TDB_TRY(find_unlimited(group, dims, &m.facts));
    m.facts.bytes = tdb_times(tdb_cells(rank, m.facts.shape), sizeof(float));
    const tdb_status fault = type == NC_CHAR || type == NC_STRING ? examine_text(&m, type, dims)
                             : (m.facts.dtype = dtype_of(group, type))
                                 ? find_storage(&m, path, name)
                                 : TDB_FAIL(TDB_ETYPE, "holds records or lists");
    snprintf(full, sizeof full, "%s%s", path, name);
    TDB_TRY(put_member(&m, full));
    put_fault(fault);
    for (int axis = 0; axis < rank; axis++) {
        TDB_TRY(checked(tdb_nc.nc_inq_dim(group, dims[axis], name, NULL)));
        if (axis < m.facts.rank)
            put_dim(axis, name);
    }
    if (m.by_characters)
        put_character_axis(&m, name);
    return put_attributes(group, id);
}

static tdb_status put_group(int group, const char *name)
{
    char path[LONGEST_PATH], inner[LONGEST_PATH + NC_MAX_NAME];
    int count, *groups;
    snprintf(path, sizeof path, "%.*s%s", TDB_MAX_NAME, name, *name ? "/" : "");
    TDB_TRY(put_member(&(member){.facts.is_group = true}, name));
    TDB_TRY(put_attributes(group, NC_GLOBAL));
    TDB_TRY(checked(tdb_nc.nc_inq_nvars(group, &count)));
    for (int id = 0; id < count; id++)
        TDB_TRY(put_variable(group, id, path));
    TDB_TRY(list_ids(tdb_nc.nc_inq_grps, group, &count, &groups));
    for (int i = 0; i < count; i++) {
        TDB_TRY(checked(tdb_nc.nc_inq_grpname(groups[i], stpcpy(inner, path))));
        TDB_TRY(put_group(groups[i], inner));
    }
    tdb_free(groups);
    return TDB_OK;
}

tdb_status netcdf_read(const member *m, const tdb_box *box, void *out)
{
    return checked(tdb_nc.nc_get_vara(m->group, m->id, (const size_t *)box->start,
                                      (const size_t *)box->count, out));
}

static int open_bytes(tdb_bytes bytes)
{
    int id;
    const int code = tdb_nc.nc_open_mem("memory", NC_NOWRITE, bytes.size, (void *)bytes.data, &id);
    root = code ? 0 : id;
    return code;
}

/* Whether the variable's last element changes with the padding that follows the file. */
static bool ends_in_padding(int id, uint8_t *padding)
{
    int rank, dims[NC_MAX_VAR_DIMS];
    size_t last[TDB_MAX_RANK], one[TDB_MAX_RANK];
    uint64_t seen[2] = {0};
    if (tdb_nc.nc_inq_var(root, id, NULL, NULL, &rank, dims, NULL) || rank > TDB_MAX_RANK)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        tdb_nc.nc_inq_dim(root, dims[axis], NULL, &last[axis]);
        last[axis] -= one[axis] = last[axis] > 0;
    }
    for (int i = 0; i < 2; i++) {
        memset(padding, -i, PADDING);
        tdb_nc.nc_get_vara(root, id, last, one, &seen[i]);
    }
    return seen[0] != seen[1];
}

/* The library reads a header in whole blocks, which may reach past the end of a file with little
 * data. Such a file is read from a padded copy. */
static tdb_status open_padded(void)
{
    int count = 0;
    if (!(copy = tdb_alloc(input.size + PADDING)))
        return TDB_ENOMEM;
    uint8_t *padding = memset(mempcpy(copy, input.data, input.size), -1, PADDING);
    if (open_bytes((tdb_bytes){copy, input.size + PADDING}) != NC_NOERR)
        return checked(EPERM);
    tdb_nc.nc_inq_nvars(root, &count);
    for (int id = 0; id < count; id++)
        if (ends_in_padding(id, padding))
            return checked(EPERM);
    return TDB_OK;
}

tdb_status netcdf_outline(void)
{
    if (tdb_bytes_start_with(input, (tdb_bytes){(const uint8_t *)"CDF", 3})) {
        const int code = open_bytes(input);
        TDB_TRY(code == EPERM && input.size <= LARGEST_ATTRIBUTE ? open_padded() : checked(code));
    } else {
        TDB_TRY(hdf5_open());
        if (!hdf5_is_tree() || open_bytes(input) != NC_NOERR)
            return hdf5_outline(); /* it is HDF5, but more than NetCDF allows */
    }
    put_record(TDB_OUTLINE_IS_NETCDF);
    return put_group(root, "");
}

void netcdf_close(void)
{
    if (root)
        tdb_nc.nc_close(root);
    root = 0;
    tdb_free(copy);
    copy = NULL;
}
