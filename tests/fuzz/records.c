/* Descriptors, summaries and words with a few bytes changed under valid checksums, then read and
 * written. The tensors have been trimmed, and one has a tail. */
#include "fuzz.h"
#include "txn/txn.h"

static const char setup[] =
    "create('a', (9, 40, 128), float32, chunks=(8, 16, 64)); a[:] = arange(128)\n"
    "trim(a, 2); trim(a, 3, axis=1); a[0, 0, 0] = 5; assert max(a) == 127\n"
    "append(a, ones((37, 128))); s = tosparse(eye(50)); trim(s, 7); trim(s, 3, axis=1)\n"
    "t = tile(['one', 'two', None, 'three'], (20, 5)); trim(t, 1)";

static const char *const uses[] = {
    "assert sum(x) + min(x[::2]) != max(x[-1] * 2)",
    "x[-3:] += 1; x[[0, -1]] = 2",
    "trim(x, 6); trim(x, 14, axis=1)",
    "append(x, x[0]); append(x, x[:9])",
    "append(x, x[:, 0], axis=1)",
    "x = x[:-2, :-9]",
    "x[0] = 'new'; y = sort(x[x != 'two'])",
};

/* The descriptor, the summary of the first or the last block, or the words or their index. */
static void spoil(tdb_txn *txn, const char *name, uint64_t id, tdb_bytes *in)
{
    static const tdb_key_kind kinds[] = {TDB_KEY_TENSOR, TDB_KEY_SUMMARY, TDB_KEY_SUMMARY,
                                         TDB_KEY_WORDS, TDB_KEY_WORD_INDEX};
    const uint64_t choice = tdb_take_le(in, 1) % (*name == 't' ? 5 : 3),
                   offset = tdb_take_le(in, 1);
    const uint64_t mask = tdb_take_le(in, 1);
    uint8_t bytes[256];
    tdb_key key;
    tdb_record record;
    if (choice)
        tdb_key_start(&key, id, kinds[choice]);
    else
        tdb_descriptor_key(name, &key);
    if (choice == 2)
        key.data[key.size++] = 0xff;
    if (tdb_view_seek(txn->view, tdb_key_bytes(&key), TDB_KEY_KIND_SIZE,
                      choice == 2 ? TDB_SEEK_BEFORE : TDB_SEEK_FROM, &record) ||
        !record.found || record.value.size > sizeof bytes)
        __builtin_trap();
    memcpy(bytes, record.value.data, record.value.size);
    bytes[offset % record.value.size] ^= (uint8_t)mask;
    tdb_key_set(&key, record.key);
    fuzz_judge(
        tdb_statement_end(txn, tdb_records_put(txn->records, tdb_key_bytes(&key),
                                               (tdb_bytes){bytes, record.value.size}, NULL)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tdb_bytes in = {data, tdb_min_size(size, 14)};
    tdb_txn *txn = fuzz_begin(setup);
    const char *name = (const char *[]){"a", "a", "s", "t"}[tdb_take_le(&in, 1) % 4];
    const char *use = uses[tdb_take_le(&in, 1) % TDB_COUNT_OF(uses)];

    /* Read as a record, since a transaction keeps each descriptor that it has decoded. */
    tdb_key key;
    tdb_record record;
    if (tdb_view_get(txn->view, tdb_descriptor_key(name, &key), &record) || !record.found)
        __builtin_trap();
    const uint64_t id = tdb_take_le(&record.value, 8);
    while (in.size >= 3)
        spoil(txn, name, id, &in);
    fuzz_accepted = !tdb_rename(txn, name, "x") && !tdb_exec(txn, use) &&
                    !tdb_patches_flush_all(txn) && !tdb_tails_fold(txn);
    tdb_abort(txn);
    return 0;
}
