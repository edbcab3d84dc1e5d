/* HDF5's strings, of fixed or varying length. */
#include "format/subprocess/program/program.h"

void hdf5_put_strings(hid_t type, size_t count, const char *values, bool may_be_absent)
{
    const bool varying = tdb_h5.H5Tis_variable_str(type) > 0;
    const bool padded = !varying && tdb_h5.H5Tget_strpad(type) == H5T_STR_SPACEPAD;
    const size_t size = tdb_h5.H5Tget_size(type);
    for (size_t i = 0; i < count; i++) {
        const char *text = varying ? ((char *const *)values)[i] : values + i * size;
        size_t length = !text ? 0 : varying ? strlen(text) : strnlen(text, size);
        while (padded && length && text[length - 1] == ' ')
            length--;
        if (text || !may_be_absent)
            put_text(text, length);
        else
            put_number(TDB_ABSENT);
        if (varying)
            tdb_h5.H5free_memory((char *)text);
    }
}

tdb_status hdf5_put_texts(const member *m, const tdb_box *box)
{
    const hid_t type = hdf5_dataset(m)->element;
    const size_t count = (size_t)tdb_cells(box->rank, box->count);
    char *values = tdb_alloc_zero(count * tdb_h5.H5Tget_size(type) + 1);
    const tdb_status status = values ? hdf5_read(m, box, values) : TDB_ENOMEM;
    if (!status)
        hdf5_put_strings(type, count, values, true);
    tdb_free(values);
    return status;
}
