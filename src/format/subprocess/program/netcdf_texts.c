/* NetCDF's text: strings, and arrays of characters. */
#include "format/subprocess/program/program.h"

static bool is_other_use(int group, int id, int dim, const char *dim_name)
{
    char name[NC_MAX_NAME + 1];
    int rank, dims[NC_MAX_VAR_DIMS];
    nc_type type;
    if (tdb_nc.nc_inq_var(group, id, name, &type, &rank, dims, NULL) || !strcmp(name, dim_name))
        return true;
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] == dim && (type != NC_CHAR || axis != rank - 1))
            return true;
    return false;
}

bool netcdf_counts_characters(int group, int dim)
{
    char name[NC_MAX_NAME + 1];
    int count;
    if (tdb_nc.nc_inq_nvars(group, &count) || tdb_nc.nc_inq_dim(group, dim, name, NULL))
        return false;
    while (count && !is_other_use(group, count - 1, dim, name))
        count--;
    return !count;
}

tdb_status netcdf_put_texts(const member *m, const tdb_box *box)
{
    const size_t count = (size_t)tdb_cells(box->rank, box->count),
                 size = m->by_characters ? (size_t)m->stored_size : sizeof(char *);
    tdb_box all = *box;
    char *values = tdb_alloc_zero(count * size + 1);
    if (m->has_character_axis) {
        all.start[all.rank] = 0;
        all.count[all.rank++] = m->stored_size;
    }
    TDB_TRY(values ? netcdf_read(m, &all, values) : TDB_ENOMEM);
    for (size_t i = 0; i < count; i++) {
        const char *text = m->by_characters ? values + i * size : ((char **)(void *)values)[i];
        put_text(text, !text ? 0 : m->by_characters ? strnlen(text, size) : strlen(text));
    }
    if (!m->by_characters)
        tdb_nc.nc_free_string(count, (char **)(void *)values);
    tdb_free(values);
    return TDB_OK;
}
