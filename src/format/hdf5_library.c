/* Loading libhdf5, and its errors, handles and types. */
#include <assert.h>
#include <strings.h>

#include "base/dynamic.h"
#include "format/hdf5.h"

struct tdb_h5 tdb_h5;

/* The header turns some names into those of versions, so they are expanded before they are quoted.
 */
#define QUOTED(name) #name
#define SYMBOL(name) {QUOTED(name), &tdb_h5.name},

static const tdb_symbol symbols[] = {{"H5T_STD_I8LE_g", &tdb_h5.numbers[TDB_INT8]},
                                     {"H5T_STD_I16LE_g", &tdb_h5.numbers[TDB_INT16]},
                                     {"H5T_STD_I32LE_g", &tdb_h5.numbers[TDB_INT32]},
                                     {"H5T_STD_I64LE_g", &tdb_h5.numbers[TDB_INT64]},
                                     {"H5T_STD_U8LE_g", &tdb_h5.numbers[TDB_UINT8]},
                                     {"H5T_STD_U16LE_g", &tdb_h5.numbers[TDB_UINT16]},
                                     {"H5T_STD_U32LE_g", &tdb_h5.numbers[TDB_UINT32]},
                                     {"H5T_STD_U64LE_g", &tdb_h5.numbers[TDB_UINT64]},
                                     {"H5T_IEEE_F32LE_g", &tdb_h5.numbers[TDB_FLOAT32]},
                                     {"H5T_IEEE_F64LE_g", &tdb_h5.numbers[TDB_FLOAT64]},
                                     {"H5T_C_S1_g", &tdb_h5.string},
                                     {"H5T_STD_REF_OBJ_g", &tdb_h5.reference},
                                     {"H5P_CLS_FILE_ACCESS_ID_g", &tdb_h5.file_access},
                                     {"H5P_CLS_LINK_CREATE_ID_g", &tdb_h5.link_creation},
                                     TDB_H5_FUNCTIONS(SYMBOL){NULL}};

static tdb_status start(void)
{
    return tdb_h5.H5open() < 0 ? TDB_FAIL(TDB_EIO, "libhdf5 does not start") : TDB_OK;
}

static tdb_library library = {TDB_HDF5_SONAME, "libhdf5", symbols, start};

/* Recursive, since a caller's callback may import into another store. */
static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void tdb_h5_silence(void)
{
    tdb_h5.H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

tdb_status tdb_h5_enter(void)
{
    TDB_TRY(tdb_library_load(&library));
    pthread_mutex_lock(&turn);
    tdb_h5_silence();
    return TDB_OK;
}

tdb_status tdb_h5_leave(tdb_status status)
{
    pthread_mutex_unlock(&turn);
    return status;
}

static herr_t add_cause(unsigned depth, const H5E_error2_t *error, void *status)
{
    const char *system = error->desc ? strstr(error->desc, "error message = '") : NULL;
    const char *cause = system ? strchr(system, '\'') + 1 : error->desc;
    if (system && strstr(system, "No space"))
        *(tdb_status *)status = TDB_EFULL;
    if (depth == 0 && cause)
        tdb_error_suffix(TDB_OK, ": %.*s", (int)strcspn(cause, system ? "'" : "\n"), cause);
    return 0;
}

tdb_status tdb_h5_explain(tdb_status status)
{
    tdb_h5.H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, add_cause, &status);
    return status;
}

hid_t tdb_h5_keep(tdb_h5_scope *scope, hid_t handle)
{
    assert(scope->count < TDB_COUNT_OF(scope->handles));
    if (handle >= 0)
        scope->handles[scope->count++] = handle;
    return handle;
}

tdb_status tdb_h5_release(tdb_h5_scope *scope, tdb_status status)
{
    while (scope->count)
        tdb_h5.H5Idec_ref(scope->handles[--scope->count]);
    return status;
}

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

static tdb_dtype integer_dtype(size_t size, bool is_signed)
{
    for (tdb_dtype dtype = is_signed ? TDB_INT8 : TDB_UINT8, last = dtype + 3; dtype <= last;
         dtype++)
        if (tdb_dtype_size(dtype) >= size)
            return dtype;
    return TDB_AUTO;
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
        dtype = integer_dtype(size, class == H5T_ENUM && tdb_h5.H5Tget_sign(type) == H5T_SGN_2);
        return tdb_dtype_size(dtype) == size ? dtype : TDB_AUTO;
    }
    dtype = class == H5T_INTEGER
                ? integer_dtype(tdb_h5.H5Tget_size(type), tdb_h5.H5Tget_sign(type) == H5T_SGN_2)
                : float_dtype(type);
    *memory = dtype ? tdb_h5_type(scope, dtype) : -1;
    return dtype;
}
