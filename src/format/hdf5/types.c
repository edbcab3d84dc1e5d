/* dtypes to and from the types of HDF5. */
#include <string.h>
#include <strings.h>

#include "format/hdf5/hdf5.h"

static hid_t complex_type(tdb_h5_scope *scope, tdb_dtype dtype, const char *real,
                          const char *imaginary)
{
    const hid_t part = *tdb_h5.numbers[tdb_real_dtype(dtype)];
    const size_t size = tdb_dtype_size(dtype);
    hid_t type = tdb_h5_keep(scope, tdb_h5.H5Tcreate(H5T_COMPOUND, size));
    bool made = tdb_h5.H5Tinsert(type, real, 0, part) >= 0 &&
                tdb_h5.H5Tinsert(type, imaginary, size / 2, part) >= 0;
    return made ? type : -1;
}

static hid_t half_type(tdb_h5_scope *scope, size_t fraction_bits)
{
    const size_t exponent_bits = 15 - fraction_bits;
    hid_t type = tdb_h5_keep(scope, tdb_h5.H5Tcopy(*tdb_h5.numbers[TDB_FLOAT32]));
    bool made =
        tdb_h5.H5Tset_fields(type, 15, fraction_bits, exponent_bits, 0, fraction_bits) >= 0 &&
        tdb_h5.H5Tset_size(type, 2) >= 0 &&
        tdb_h5.H5Tset_ebias(type, ((size_t)1 << (exponent_bits - 1)) - 1) >= 0;
    return made ? type : -1;
}

hid_t tdb_h5_type(tdb_h5_scope *scope, tdb_dtype dtype)
{
    hid_t type;
    switch (dtype) {
    case TDB_AUTO:
    case TDB_STR:
        type = tdb_h5_keep(scope, tdb_h5.H5Tcopy(*tdb_h5.string));
        tdb_h5.H5Tset_size(type, H5T_VARIABLE);
        tdb_h5.H5Tset_cset(type, H5T_CSET_UTF8);
        return type;
    case TDB_BOOL:
        type = tdb_h5_keep(scope, tdb_h5.H5Tenum_create(*tdb_h5.numbers[TDB_INT8]));
        tdb_h5.H5Tenum_insert(type, "FALSE", &(int8_t){0});
        tdb_h5.H5Tenum_insert(type, "TRUE", &(int8_t){1});
        return type;
    case TDB_FLOAT16: return half_type(scope, 10);
    case TDB_BFLOAT16: return half_type(scope, 7);
    case TDB_COMPLEX64:
    case TDB_COMPLEX128: return complex_type(scope, dtype, "r", "i");
    default: return *tdb_h5.numbers[dtype];
    }
}

static tdb_dtype float_dtype(hid_t type)
{
    switch (tdb_h5.H5Tget_class(type) == H5T_FLOAT ? tdb_h5.H5Tget_size(type) : 0) {
    case 2: return tdb_h5.H5Tget_ebias(type) == 127 ? TDB_BFLOAT16 : TDB_FLOAT16;
    case 4: return TDB_FLOAT32;
    case 8: return TDB_FLOAT64;
    default: return TDB_AUTO;
    }
}

/* Booleans and complex numbers are, by custom, an enum and a record with two members. */
static tdb_dtype pair_dtype(tdb_h5_scope *scope, hid_t type, hid_t *memory)
{
    if (tdb_h5.H5Tget_nmembers(type) != 2)
        return TDB_AUTO;
    char *first = tdb_h5.H5Tget_member_name(type, 0), *second = tdb_h5.H5Tget_member_name(type, 1);
    tdb_dtype dtype = TDB_AUTO;
    if (first && second && tdb_h5.H5Tget_class(type) == H5T_ENUM) {
        if (!strcmp(first, "FALSE") && !strcmp(second, "TRUE"))
            *memory = tdb_h5_type(scope, dtype = TDB_BOOL);
    } else if (first && second && !strncasecmp(first, "real", strlen(first)) &&
               !strncasecmp(second, "imaginary", strlen(second))) {
        tdb_dtype real = float_dtype(tdb_h5_keep(scope, tdb_h5.H5Tget_member_type(type, 0)));
        if (real && real == float_dtype(tdb_h5_keep(scope, tdb_h5.H5Tget_member_type(type, 1)))) {
            dtype = real == TDB_FLOAT64 ? TDB_COMPLEX128 : TDB_COMPLEX64;
            *memory = complex_type(scope, dtype, first, second);
        }
    }
    tdb_h5.H5free_memory(first);
    tdb_h5.H5free_memory(second);
    return dtype;
}

tdb_dtype tdb_h5_dtype(tdb_h5_scope *scope, hid_t type, hid_t *memory, const char **what)
{
    const H5T_class_t class = tdb_h5.H5Tget_class(type);
    tdb_dtype dtype =
        class == H5T_ENUM || class == H5T_COMPOUND ? pair_dtype(scope, type, memory) : TDB_AUTO;
    *what = class == H5T_STRING     ? "text"
            : class == H5T_COMPOUND ? "records"
            : class == H5T_VLEN     ? "lists of varying length"
            : class == H5T_FLOAT    ? "floats of an unusual width"
                                    : "a type that tensordb lacks";
    if (dtype)
        return dtype;
    if (class == H5T_ENUM || class == H5T_BITFIELD) {
        *memory = tdb_h5_keep(scope, tdb_h5.H5Tget_native_type(type, H5T_DIR_ASCEND));
        const size_t size = tdb_h5.H5Tget_size(*memory);
        dtype = tdb_integer_dtype(size, class == H5T_ENUM && tdb_h5.H5Tget_sign(type) == H5T_SGN_2);
        return tdb_dtype_size(dtype) == size ? dtype : TDB_AUTO;
    }
    dtype = class == H5T_INTEGER
                ? tdb_integer_dtype(tdb_h5.H5Tget_size(type), tdb_h5.H5Tget_sign(type) == H5T_SGN_2)
                : float_dtype(type);
    *memory = dtype ? tdb_h5_type(scope, dtype) : -1;
    return dtype;
}
