/* The C interface of parcels. What they hold is tested through Dask. */
#include "support.h"

#include "txn/txn.h"

STORE_SUITE(parcels);

typedef struct parcel {
    uint8_t bytes[4096];
    size_t size;
} parcel;

static const char created[] = "create('a', (5, 6), int32, chunks=(2, 4)); a[:] = 7";
static const int64_t start[] = {1, 0}, shape[] = {4, 5};

static bool keep(void *context, const void *bytes, size_t size)
{
    parcel *p = context;
    return size <= sizeof p->bytes && memcpy(p->bytes, bytes, p->size = size);
}

/* It holds arange(20).reshape(5, 4).T, of which two chunks are whole. */
static parcel make(tdb_txn *txn)
{
    int32_t values[20];
    tdb_parcel_form form;
    parcel p;
    for (int i = 0; i < 20; i++)
        values[i] = i;
    const tdb_array array = {values, TDB_INT32, 2, shape, (int64_t[]){4, 16}};
    MUST(tdb_parcel_form_of(txn, "a", &form));
    MUST(tdb_parcel_encode(&form, start, &array, keep, &p));
    return p;
}

static void seal(parcel *p)
{
    tdb_put_le(p->bytes + p->size - 8, tdb_checksum(p->bytes, p->size - 8, 0), 8);
}

static void commit_unchanged(tdb_txn *txn)
{
    MUST(tdb_commit(txn));
    cr_assert_eq(number("all(a == 7)"), 1);
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(parcels, one_is_put_between_small_writes)
{
    run(created);
    tdb_txn *txn = begin(TDB_WRITE);
    const parcel p = make(txn);
    MUST(tdb_exec(txn, "a[2, 2] = -1; a[2, 5] = 8"));
    MUST(tdb_parcel_put(txn, "a", start, p.bytes, p.size));
    MUST(tdb_commit(txn));
    cr_assert_eq(number("all(a[1:, :5] == arange(20).reshape(5, 4).T)"), 1);
    cr_assert_eq(number("sum(a)"), 190 + 9 * 7 + 8);
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(parcels, every_flipped_bit_and_every_cut_is_refused)
{
    run(created);
    tdb_txn *txn = begin(TDB_WRITE);
    const parcel p = make(txn);
    for (size_t bit = 0; bit < 8 * p.size; bit++) {
        parcel spoilt = p;
        spoilt.bytes[bit / 8] ^= (uint8_t)(1 << bit % 8);
        MUST_FAIL(tdb_parcel_put(txn, "a", start, spoilt.bytes, p.size), TDB_EFORMAT);
    }
    for (size_t size = 0; size < p.size; size++) {
        parcel cut = p;
        MUST_FAIL(tdb_parcel_put(txn, "a", start, p.bytes, cut.size = size), TDB_EFORMAT);
        if (size >= 8)
            seal(&cut);
        MUST_FAIL(tdb_parcel_put(txn, "a", start, cut.bytes, size), TDB_EFORMAT);
    }
    commit_unchanged(txn);
}

Test(parcels, one_from_another_version_is_refused)
{
    run(created);
    tdb_txn *txn = begin(TDB_WRITE);
    for (int at = 4; at < 6; at++) { /* the format, and the version's first digit */
        parcel p = make(txn);
        p.bytes[at]++;
        seal(&p);
        MUST_FAIL(tdb_parcel_put(txn, "a", start, p.bytes, p.size), TDB_EFORMAT);
        cr_assert(strstr(tdb_errmsg(), "install the same version"));
    }
    commit_unchanged(txn);
}

Test(parcels, one_for_another_tensor_or_place_is_refused)
{
    static const char *const others[][2] = {
        {"create('b', (5, 6), uint32, chunks=(2, 4))", "dtype"},
        {"create('b', (6, 6), int32, chunks=(2, 4))", "shape"},
        {"create('b', (5, 6), int32, chunks=(2, 4), fill=1)", "fill value"},
        {"create('b', (5, 6), int32, chunks=(4, 2))", "grid of chunks"},
        {"create('b', (6, 6), int32, chunks=(2, 4)); trim(b, 1)", "grid of chunks"},
    };
    run(created);
    tdb_txn *txn = begin(TDB_WRITE);
    const parcel p = make(txn);
    for (size_t i = 0; i < TDB_COUNT_OF(others); i++) {
        MUST(tdb_exec(txn, others[i][0]));
        MUST_FAIL(tdb_parcel_put(txn, "b", start, p.bytes, p.size), TDB_EINVAL);
        cr_assert(strstr(tdb_errmsg(), others[i][1]), "%s", tdb_errmsg());
        MUST(tdb_exec(txn, "del b"));
    }
    MUST_FAIL(tdb_parcel_put(txn, "a", (int64_t[]){0, 0}, p.bytes, p.size), TDB_EINVAL);
    MUST(tdb_exec(txn, "s = tosparse(a)"));
    MUST_FAIL(tdb_parcel_put(txn, "s", start, p.bytes, p.size), TDB_ETYPE);
    commit_unchanged(txn);
}

Test(parcels, the_encoder_checks_its_form_and_values)
{
    const int32_t zeros[20] = {0};
    const tdb_array values = {zeros, TDB_INT32, 2, shape};
    tdb_parcel_form form = {{TDB_INT32, 2, {5, 6}, .chunks = {2, 4}}};
    parcel p;
    MUST(tdb_parcel_encode(&form, start, &values, keep, &p));
    MUST_FAIL(tdb_parcel_encode(&form, (int64_t[]){2, 0}, &values, keep, &p), TDB_EINDEX);
    MUST_FAIL(tdb_parcel_encode(&form, start, &(tdb_array){zeros, TDB_FLOAT32, 2, shape}, keep, &p),
              TDB_ETYPE);
    MUST_FAIL(tdb_parcel_encode(&form, start, &(tdb_array){zeros, TDB_INT32, 1, shape}, keep, &p),
              TDB_ESHAPE);
    form.origin[0] = -1;
    MUST_FAIL(tdb_parcel_encode(&form, start, &values, keep, &p), TDB_EINVAL);
    form.origin[0] = form.schema.chunks[0] = 0;
    MUST_FAIL(tdb_parcel_encode(&form, start, &values, keep, &p), TDB_EINVAL);
}
