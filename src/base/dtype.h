/* The element types and NumPy's rules for mixing them. */
#pragma once

#include "tensordb.h"

/* Of numbers, which have kernels. Text comes after them. */
enum { TDB_DTYPE_COUNT = TDB_COMPLEX128 + 1 };

/* In the order of promotion. */
typedef enum tdb_kind {
    TDB_KIND_BOOL,
    TDB_KIND_INT,
    TDB_KIND_FLOAT,
    TDB_KIND_COMPLEX,
    TDB_KIND_TEXT
} tdb_kind;

/* Whether it is a dtype of numbers. So text is refused wherever nobody has thought of it. */
tdb_status tdb_dtype_check(tdb_dtype dtype);
tdb_kind tdb_dtype_kind(tdb_dtype dtype);

/* What its cells are held as: text is int32 codes. */
tdb_dtype tdb_cell_dtype(tdb_dtype dtype);

static inline bool tdb_is_unsigned(tdb_dtype dtype)
{
    return dtype == TDB_UINT8 || dtype == TDB_UINT16 || dtype == TDB_UINT32 || dtype == TDB_UINT64;
}

static inline bool tdb_is_half(tdb_dtype dtype)
{
    return dtype == TDB_FLOAT16 || dtype == TDB_BFLOAT16;
}

static inline bool tdb_is_inexact(tdb_dtype dtype)
{
    return tdb_is_half(dtype) || dtype == TDB_FLOAT32 || dtype == TDB_FLOAT64 ||
           dtype == TDB_COMPLEX64 || dtype == TDB_COMPLEX128;
}

/* What arithmetic on `dtype` is done in: 16-bit floats have no kernels of their own. */
static inline tdb_dtype tdb_working_dtype(tdb_dtype dtype)
{
    return tdb_is_half(dtype) ? TDB_FLOAT32 : dtype;
}

/* What elements from outside are read as, before a cast to `dtype`: a bool must be 0 or 1. */
static inline tdb_dtype tdb_received_dtype(tdb_dtype dtype)
{
    return dtype == TDB_BOOL ? TDB_UINT8 : dtype;
}

/* The dtype of each part of a complex number; any other dtype itself. */
static inline tdb_dtype tdb_real_dtype(tdb_dtype dtype)
{
    return dtype == TDB_COMPLEX64 ? TDB_FLOAT32 : dtype == TDB_COMPLEX128 ? TDB_FLOAT64 : dtype;
}

/* The widest dtype of the same kind, which sums are kept in. Booleans count as int64. */
tdb_dtype tdb_widest_dtype(tdb_dtype dtype);

/* The smallest integer dtype of at least `size` bytes, or TDB_AUTO. */
tdb_dtype tdb_integer_dtype(size_t size, bool is_signed);

/* The smallest inexact dtype that NumPy considers to hold `dtype`. */
tdb_dtype tdb_inexact_dtype(tdb_dtype dtype);

tdb_dtype tdb_promote(tdb_dtype a, tdb_dtype b);

/* Whether every value of `from` is also a value of `to`. */
bool tdb_dtype_holds(tdb_dtype to, tdb_dtype from);
