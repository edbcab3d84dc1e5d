/* A parcel with some bytes changed under a valid checksum, then put, read and written over. The
 * tensors have been trimmed, and one has a tail. */
#include "fuzz.h"
#include "txn/txn.h"

static const char setup[] =
    "create('a', (9, 40, 128), float32, chunks=(8, 16, 64)); a[:] = arange(128) / 7\n"
    "trim(a, 2); trim(a, 3, axis=1); append(a, ones((37, 128)))\n"
    "create('b', (5, 9, 9), float32, chunks=(2, 4, 4)); b[:3] = 1; trim(b, 1)";

static uint8_t parcel[1 << 18];

static bool keep(void *size, const void *bytes, size_t count)
{
    return count <= sizeof parcel && memcpy(parcel, bytes, *(size_t *)size = count);
}

static size_t make(tdb_txn *txn, const char *name, tdb_bytes *in, int64_t *start)
{
    static float values[8 * 37 * 128];
    tdb_parcel_form form;
    int64_t count[3];
    size_t size;
    if (tdb_parcel_form_of(txn, name, &form))
        __builtin_trap();
    for (int axis = 0; axis < 3; axis++) {
        const int64_t length = form.schema.shape[axis];
        start[axis] = (int64_t)tdb_take_le(in, 1) % length;
        count[axis] = length - start[axis] - (int64_t)tdb_take_le(in, 1) % (length - start[axis]);
    }
    const size_t period = tdb_take_le(in, 1) + 1;
    form.scale_factor = period % 2 ? 0.1 : 0;
    for (size_t i = 0; i < (size_t)tdb_cells(3, count); i++)
        values[i] = (float)((double)(i % period) * 0.1);
    if (tdb_parcel_encode(&form, start, &(tdb_array){values, TDB_FLOAT32, 3, count}, keep, &size))
        __builtin_trap();
    return size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tdb_bytes in = {data, tdb_min_size(size, 40)};
    tdb_txn *txn = fuzz_begin(setup);
    const char *name = tdb_take_le(&in, 1) % 4 ? "b" : "a";
    int64_t start[3];
    size_t length = make(txn, name, &in, start) - 8;
    while (in.size >= 4) {
        const uint64_t kind = tdb_take_le(&in, 1), mask = tdb_take_le(&in, 1);
        const size_t at = tdb_take_le(&in, 2) % (kind % 2 ? length : tdb_min_size(length, 300));
        parcel[at] ^= (uint8_t)mask;
        length = kind == 255 ? at + 1 : length;
    }
    tdb_put_le(parcel + length, tdb_checksum(parcel, length, 0), 8);

    /* A copy of its own size, so that a read past the end is seen. */
    uint8_t *copy = memcpy(tdb_alloc(length + 8), parcel, length + 8);
    const tdb_status status = tdb_parcel_put(txn, name, start, copy, length + 8);
    tdb_free(copy);
    fuzz_judge(status);
    if (!status && !tdb_rename(txn, name, "x") &&
        !tdb_exec(txn, "assert sum(x) + min(x[::2]) != max(x * 2); x[-3:, 1] += 1") &&
        !tdb_patches_flush_all(txn))
        (void)tdb_tails_fold(txn);
    tdb_abort(txn);
    return 0;
}
