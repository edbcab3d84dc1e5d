#include "base/dtype.h"

#include <string.h>

#include "base/error.h"
#include "base/memory.h"

static const struct {
    const char *name, *alias, *code; /* all NumPy's, but for bfloat16 */
    uint8_t size;
    uint8_t digits; /* binary digits of magnitude that it holds exactly */
    tdb_kind kind;
} dtypes[] = {
    [TDB_BOOL] = {"bool", "bool_", "b1", 1, 1, TDB_KIND_BOOL},
    [TDB_INT8] = {"int8", "byte", "i1", 1, 7, TDB_KIND_INT},
    [TDB_INT16] = {"int16", "short", "i2", 2, 15, TDB_KIND_INT},
    [TDB_INT32] = {"int32", "intc", "i4", 4, 31, TDB_KIND_INT},
    [TDB_INT64] = {"int64", "int", "i8", 8, 63, TDB_KIND_INT},
    [TDB_UINT8] = {"uint8", "ubyte", "u1", 1, 8, TDB_KIND_INT},
    [TDB_UINT16] = {"uint16", "ushort", "u2", 2, 16, TDB_KIND_INT},
    [TDB_UINT32] = {"uint32", "uintc", "u4", 4, 32, TDB_KIND_INT},
    [TDB_UINT64] = {"uint64", "uint", "u8", 8, 64, TDB_KIND_INT},
    [TDB_FLOAT16] = {"float16", "half", "f2", 2, 11, TDB_KIND_FLOAT},
    [TDB_BFLOAT16] = {"bfloat16", "bf16", "bf16", 2, 8, TDB_KIND_FLOAT},
    [TDB_FLOAT32] = {"float32", "single", "f4", 4, 24, TDB_KIND_FLOAT},
    [TDB_FLOAT64] = {"float64", "float", "f8", 8, 53, TDB_KIND_FLOAT},
    [TDB_COMPLEX64] = {"complex64", "csingle", "c8", 8, 24, TDB_KIND_COMPLEX},
    [TDB_COMPLEX128] = {"complex128", "complex", "c16", 16, 53, TDB_KIND_COMPLEX},
    [TDB_STR] = {"str", "str_", "str", 4, 0, TDB_KIND_TEXT},
};

const char *tdb_dtype_name(tdb_dtype dtype)
{
    return (unsigned)dtype < TDB_COUNT_OF(dtypes) ? dtypes[dtype].name : NULL;
}

size_t tdb_dtype_size(tdb_dtype dtype)
{
    return (unsigned)dtype < TDB_COUNT_OF(dtypes) ? dtypes[dtype].size : 0;
}

tdb_status tdb_dtype_parse(const char *name, tdb_dtype *dtype)
{
    for (tdb_dtype known = TDB_BOOL; tdb_dtype_size(known); known++)
        if (!strcmp(name, dtypes[known].name) || !strcmp(name, dtypes[known].alias) ||
            !strcmp(name, dtypes[known].code)) {
            *dtype = known;
            return TDB_OK;
        }
    return TDB_FAIL(TDB_ETYPE,
                    "'%s' is not a dtype; use bool, int8 to int64, uint8 to uint64, float16, "
                    "bfloat16, float32, float64, complex64, complex128 or str",
                    name);
}

tdb_status tdb_dtype_check(tdb_dtype dtype)
{
    if (dtype == TDB_STR)
        return TDB_FAIL(TDB_ETYPE, "the dtype must be one of numbers, not str");
    return tdb_dtype_size(dtype) ? TDB_OK : TDB_FAIL(TDB_ETYPE, "%d is not a dtype", (int)dtype);
}

tdb_kind tdb_dtype_kind(tdb_dtype dtype)
{
    return dtypes[dtype].kind;
}

tdb_dtype tdb_cell_dtype(tdb_dtype dtype)
{
    return dtype == TDB_STR ? TDB_INT32 : dtype;
}

tdb_dtype tdb_widest_dtype(tdb_dtype dtype)
{
    switch (dtypes[dtype].kind) {
    case TDB_KIND_COMPLEX: return TDB_COMPLEX128;
    case TDB_KIND_FLOAT: return TDB_FLOAT64;
    default: return tdb_is_unsigned(dtype) ? TDB_UINT64 : TDB_INT64;
    }
}

tdb_dtype tdb_integer_dtype(size_t size, bool is_signed)
{
    static const tdb_dtype widening[][2] = {{TDB_UINT8, TDB_INT8},
                                            {TDB_UINT16, TDB_INT16},
                                            {TDB_UINT32, TDB_INT32},
                                            {TDB_UINT64, TDB_INT64}};
    for (size_t i = 0; i < TDB_COUNT_OF(widening); i++)
        if (dtypes[widening[i][is_signed]].size >= size)
            return widening[i][is_signed];
    return TDB_AUTO;
}

tdb_dtype tdb_inexact_dtype(tdb_dtype dtype)
{
    if (tdb_is_inexact(dtype))
        return dtype;
    size_t size = dtypes[dtype].size;
    return size == 1 ? TDB_FLOAT16 : size == 2 ? TDB_FLOAT32 : TDB_FLOAT64;
}

bool tdb_dtype_holds(tdb_dtype to, tdb_dtype from)
{
    if (to == TDB_STR || from == TDB_STR)
        return to == from;
    if (to == from || from == TDB_BOOL)
        return true;
    if (dtypes[to].kind < dtypes[from].kind || (tdb_is_half(to) && tdb_is_half(from)))
        return false;
    if (tdb_is_unsigned(to) && !tdb_is_unsigned(from))
        return false;
    return dtypes[to].digits >= dtypes[from].digits;
}

tdb_dtype tdb_promote(tdb_dtype a, tdb_dtype b)
{
    static const tdb_dtype widening[] = {TDB_INT16, TDB_INT32, TDB_INT64, TDB_FLOAT32, TDB_FLOAT64};
    if (a == TDB_STR || b == TDB_STR)
        return TDB_STR; /* to which no number can be cast */
    if (tdb_dtype_holds(a, b))
        return a;
    if (tdb_dtype_holds(b, a))
        return b;
    for (size_t i = 0; i < TDB_COUNT_OF(widening); i++)
        if (tdb_dtype_holds(widening[i], a) && tdb_dtype_holds(widening[i], b))
            return widening[i];
    /* Nothing holds a 64-bit integer together with a sign or a fraction. */
    const bool is_complex =
        dtypes[a].kind == TDB_KIND_COMPLEX || dtypes[b].kind == TDB_KIND_COMPLEX;
    return is_complex ? TDB_COMPLEX128 : TDB_FLOAT64;
}
