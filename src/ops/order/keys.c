#include "ops/order/keys.h"

#include <math.h>

#include "expr/nat.h"

/* What a dtype is cast to on its way to a key, which has the same size. */
static tdb_dtype carrier_of(tdb_dtype dtype)
{
    return tdb_dtype_size(dtype) >= 4 ? dtype : tdb_is_half(dtype) ? TDB_FLOAT32 : TDB_INT32;
}

static tdb_dtype key_dtype(tdb_dtype dtype)
{
    return tdb_dtype_size(dtype) == 8 ? TDB_INT64 : TDB_INT32;
}

/* The same both ways: unsigned integers have their top bit turned over, and descending ones all. */
static tdb_expr *turned(tdb_expr *keys, tdb_dtype carrier, tdb_key_options options)
{
    const int64_t top = ~tdb_key_kernels_for(tdb_dtype_size(carrier))->last;
    const int64_t bits =
        (tdb_is_unsigned(carrier) ? top : 0) ^ (options & TDB_KEYS_DESCEND ? -1 : 0);
    return bits ? TDB_DO(bitwise_xor, keys, tdb_int(tdb_expr_txn(keys), bits)) : keys;
}

/* A fill that is a constant stays one, so that what is built on the result knows it for zero. */
static tdb_expr *mapped(const tdb_mapper *mapper, tdb_expr *x)
{
    x = tdb_cast(x, mapper->operand);
    tdb_expr *node = tdb_map_pure(mapper, x, NULL);
    if (tdb_failed(node) || node->kind != TDB_NODE_FUNCTION || !node->fill || !x->fill ||
        x->fill->kind != TDB_NODE_CONSTANT)
        return node;
    tdb_scalar value;
    mapper->apply(mapper->context, 1, &value, &x->fill->value, NULL);
    tdb_expr *fill = tdb_constant(x->txn, mapper->result, &value);
    TDB_PASS(fill);
    tdb_release(node->fill);
    node->fill = tdb_retain(fill);
    return node;
}

static tdb_status check_order(const tdb_expr *x, const char *what)
{
    TDB_TRY(tdb_expr_status(x));
    if (tdb_dtype_kind(x->dtype) != TDB_KIND_COMPLEX)
        return TDB_OK;
    return TDB_FAIL(TDB_ETYPE,
                    "%s needs an order, which complex numbers lack; take their abs or real", what);
}

tdb_status tdb_check_comparable(const tdb_expr *x, const tdb_expr *y, const char *what)
{
    TDB_TRY(check_order(x, what));
    TDB_TRY(check_order(y, what));
    if (!x->words == !y->words)
        return TDB_OK;
    return TDB_FAIL(TDB_ETYPE, "%s cannot compare %s with %s", what, tdb_dtype_name(x->dtype),
                    tdb_dtype_name(y->dtype));
}

/* The same both ways: ranks are reversed below the last key, which the missing one becomes. */
static tdb_expr *text_turned(tdb_expr *numbers, int64_t missing, int64_t becomes,
                             tdb_key_options options)
{
    TDB_PASS(numbers);
    tdb_txn *txn = numbers->txn;
    return tdb_where(TDB_DO(equal, numbers, tdb_int(txn, missing)), tdb_int(txn, becomes),
                     turned(numbers, TDB_INT32, options));
}

tdb_expr *tdb_keys_of(tdb_expr *x, tdb_key_options options, const char *what)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, check_order(x, what));
    if (x->words)
        return text_turned(tdb_text_ranks(x), TDB_MISSING_TEXT, INT32_MAX, options);
    const tdb_dtype carrier = carrier_of(x->dtype), dtype = key_dtype(carrier);
    bool timed;
    TDB_BUILD(x->txn, tdb_nat_possible(x, &timed));
    x = timed ? tdb_plain_numbers(x) : x;
    TDB_PASS(x);
    if (!tdb_is_inexact(carrier))
        return turned(x->dtype == dtype && !x->weak ? x : tdb_astype(x, dtype), carrier, options);
    const tdb_key_kernels *kernels = tdb_key_kernels_for(tdb_dtype_size(dtype));
    return mapped(&(tdb_mapper){carrier, dtype, kernels->encode, (void *)(uintptr_t)options}, x);
}

tdb_expr *tdb_values_of_keys(tdb_expr *keys, tdb_key_options options, tdb_expr *like)
{
    TDB_PASS(keys);
    if (like->words)
        return tdb_text_from_ranks(text_turned(keys, INT32_MAX, TDB_MISSING_TEXT, options), like);
    const tdb_dtype carrier = carrier_of(like->dtype);
    const tdb_mapper decode = {keys->dtype, carrier,
                               tdb_key_kernels_for(tdb_dtype_size(carrier))->decode,
                               (void *)(uintptr_t)options};
    return tdb_cast(tdb_is_inexact(carrier) ? mapped(&decode, keys)
                                            : turned(keys, carrier, options),
                    like->dtype);
}

tdb_scalar tdb_key_of_value(tdb_dtype dtype, const tdb_scalar *value)
{
    const tdb_dtype carrier = carrier_of(dtype);
    const size_t size = tdb_dtype_size(carrier);
    const tdb_scalar carried = tdb_scalar_cast(carrier, tdb_working_dtype(dtype), value);
    tdb_scalar key = carried;
    if (tdb_is_inexact(carrier))
        tdb_key_kernels_for(size)->encode(NULL, 1, &key, &carried, NULL);
    else if (tdb_is_unsigned(carrier))
        key.u64 ^= UINT64_C(1) << (8 * size - 1);
    return key;
}

double tdb_number_of_key(tdb_dtype dtype, int64_t key)
{
    tdb_scalar bits;
    switch (carrier_of(dtype)) {
    case TDB_FLOAT32: bits.i32 = (int32_t)(key < 0 ? key ^ INT32_MAX : key); return bits.f32;
    case TDB_FLOAT64: bits.i64 = key < 0 ? key ^ INT64_MAX : key; return bits.f64;
    case TDB_UINT32: return (double)(key - INT32_MIN);
    case TDB_UINT64: return (double)(uint64_t)(key ^ INT64_MIN);
    default: return (double)key;
    }
}

/* A cast from a float saturates, so a float past the integers may seem to survive it. */
static tdb_expr *is_in_range(tdb_expr *real, tdb_dtype integers)
{
    const int bits = 8 * (int)tdb_dtype_size(integers) - !tdb_is_unsigned(integers);
    return TDB_DO(logical_and, TDB_DO1(isfinite, real),
                  TDB_DO(less, tdb_cast(real, TDB_FLOAT64), tdb_float(real->txn, ldexp(1, bits))));
}

/* Where `cast`, which was made of `x`, has the same value. */
static tdb_expr *is_exact(tdb_expr *x, tdb_expr *cast)
{
    TDB_PASS(cast);
    tdb_expr *same = TDB_DO(equal, tdb_astype(cast, x->dtype), x), *zero = tdb_int(x->txn, 0);
    const bool from_float = tdb_is_inexact(x->dtype), to_float = tdb_is_inexact(cast->dtype);
    if (from_float && to_float)
        return TDB_DO(logical_or, same, TDB_DO1(isnan, x));
    if (from_float)
        return TDB_DO(logical_and, same, is_in_range(x, cast->dtype));
    if (to_float)
        return TDB_DO(logical_and, same, is_in_range(cast, x->dtype));
    return TDB_DO(logical_and, same,
                  TDB_DO(equal, TDB_DO(less, x, zero), TDB_DO(less, cast, zero)));
}

tdb_status tdb_match_keys(tdb_expr *x, tdb_expr *like, const char *what, tdb_key_match *match)
{
    TDB_TRY(tdb_check_comparable(x, like, what));
    *match = (tdb_key_match){tdb_cells_of(like)};
    tdb_expr *cells = x->words ? tdb_text_recode(x, like) : x;
    if (x->dtype != like->dtype) {
        x = tdb_cast(x, x->dtype);
        cells = tdb_astype(x, like->dtype);
        match->valid = tdb_dtype_holds(like->dtype, x->dtype) ? NULL : is_exact(x, cells);
    }
    match->like_keys = tdb_keys_of(match->like, 0, what);
    match->keys = tdb_keys_of(cells, 0, what);
    return tdb_expr_status(tdb_failed(match->keys) ? match->keys : match->like_keys);
}
