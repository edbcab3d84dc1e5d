/* Random numbers, each a function of a seed and its row-major position. */
#include <Random123/philox.h>
#include <math.h>

#include "expr/expr.h"

/* Philox turns a position and a seed into two independent words. `word` points to the number of
 * the one to use, which becomes a value in [0, 1). */
static void draw(void *word, size_t count, void *out, const void *positions, const void *seeds)
{
    const bool second = *(const int *)word;
    for (size_t i = 0; i < count; i++) {
        philox2x64_ctr_t counter = {{((const uint64_t *)positions)[i], 0}};
        philox2x64_ctr_t words =
            philox2x64(counter, (philox2x64_key_t){{((const uint64_t *)seeds)[i]}});
        ((double *)out)[i] = (double)(int64_t)((second ? words.v[1] : words.v[0]) >> 11) * 0x1p-53;
    }
}

static tdb_expr *random_field(tdb_txn *txn, int rank, const int64_t *shape, uint64_t seed, int word)
{
    static int words[] = {0, 1};
    TDB_BUILD(txn, tdb_shape_check(rank, shape));
    tdb_expr *flat = tdb_int(txn, 0);
    uint64_t stride = 1;
    for (int axis = rank; axis--; stride *= (uint64_t)shape[axis]) {
        tdb_expr *positions = tdb_positions(txn, rank, axis, shape[axis]);
        flat = TDB_DO(add, flat, TDB_DO(multiply, positions, tdb_int(txn, (int64_t)stride)));
    }
    return tdb_map_pure(&(tdb_mapper){TDB_UINT64, TDB_FLOAT64, draw, &words[word]}, flat,
                        tdb_uint(txn, seed));
}

static tdb_expr *spread(tdb_expr *centre, tdb_expr *scale, tdb_expr *field)
{
    TDB_PASS(field);
    return tdb_broadcast_to(TDB_DO(add, centre, TDB_DO(multiply, field, scale)), field->rank,
                            field->shape);
}

tdb_expr *tdb_uniform(tdb_expr *low, tdb_expr *high, int rank, const int64_t *shape, uint64_t seed)
{
    TDB_PASS(low);
    tdb_expr *width = TDB_DO(subtract, tdb_cast(high, TDB_FLOAT64), low);
    return spread(low, width, random_field(low->txn, rank, shape, seed, 0));
}

/* The Box-Muller transform. */
tdb_expr *tdb_normal(tdb_expr *mean, tdb_expr *deviation, int rank, const int64_t *shape,
                     uint64_t seed)
{
    TDB_PASS(mean);
    tdb_txn *txn = mean->txn;
    tdb_expr *tail = TDB_DO(subtract, tdb_float(txn, 1), random_field(txn, rank, shape, seed, 0));
    tdb_expr *square = TDB_DO(multiply, TDB_DO1(log, tail), tdb_float(txn, -2));
    tdb_expr *angle =
        TDB_DO(multiply, random_field(txn, rank, shape, seed, 1), tdb_float(txn, 2 * M_PI));
    return spread(mean, deviation, TDB_DO(multiply, TDB_DO1(sqrt, square), TDB_DO1(cos, angle)));
}
