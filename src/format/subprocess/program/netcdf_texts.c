/* NetCDF's text: strings, and arrays of characters. */
#include <strings.h>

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

static bool is_latin1(const member *m)
{
    static const char *const names[] = {"iso-8859-1", "iso8859-1", "latin-1", "latin1"};
    char encoding[16] = "";
    nc_type type;
    size_t length;
    if (tdb_nc.nc_inq_att(m->group, m->id, "_Encoding", &type, &length) || type != NC_CHAR ||
        length >= sizeof encoding || tdb_nc.nc_get_att(m->group, m->id, "_Encoding", encoding))
        return false;
    for (size_t i = 0; i < TDB_COUNT_OF(names); i++)
        if (!strcasecmp(encoding, names[i]))
            return true;
    return false;
}

static void put_from_latin1(const uint8_t *text, size_t length)
{
    size_t size = length;
    for (size_t i = 0; i < length; i++)
        size += text[i] >= 0x80;
    put_number(size);
    for (size_t i = 0; i < length; i++)
        if (text[i] < 0x80)
            put_bytes(&text[i], 1);
        else
            put_bytes((uint8_t[]){0xc0 | text[i] >> 6, 0x80 | (text[i] & 0x3f)}, 2);
}

tdb_status netcdf_put_texts(const member *m, const tdb_box *box)
{
    const size_t count = (size_t)tdb_cells(box->rank, box->count),
                 size = m->by_characters ? (size_t)m->stored_size : sizeof(char *);
    const bool latin1 = is_latin1(m);
    tdb_box all = *box;
    char *values = tdb_alloc_zero(count * size + 1);
    if (m->has_character_axis) {
        all.start[all.rank] = 0;
        all.count[all.rank++] = m->stored_size;
    }
    TDB_TRY(values ? netcdf_read(m, &all, values) : TDB_ENOMEM);
    for (size_t i = 0; i < count; i++) {
        const char *text = m->by_characters ? values + i * size : ((char **)(void *)values)[i];
        const size_t length = !text ? 0 : m->by_characters ? strnlen(text, size) : strlen(text);
        if (latin1)
            put_from_latin1((const uint8_t *)text, length);
        else
            put_text(text, length);
    }
    if (!m->by_characters)
        tdb_nc.nc_free_string(count, (char **)(void *)values);
    tdb_free(values);
    return TDB_OK;
}
