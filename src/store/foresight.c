#include "store/foresight.h"

#include "net/remote.h"
#include "store/internal.h"
#include "store/read_ahead.h"

tdb_status tdb_blocks_want(const tdb_stored *tensor, const int64_t *first, const int64_t *last)
{
    static const tdb_key_kind kinds[] = {TDB_KEY_PAYLOAD, TDB_KEY_SUMMARY};
    for (size_t i = 0; i < TDB_COUNT_OF(kinds); i++) {
        tdb_key from, to;
        tdb_file_key low, high;
        tdb_key_start(&from, tensor->id, kinds[i]);
        tdb_key_start(&to, tensor->id, kinds[i] + 1);
        if (first) {
            tdb_block_key(tensor, kinds[i], first, &from);
            tdb_block_key(tensor, kinds[i], last, &to);
        }
        TDB_TRY(tdb_btree_want(&tensor->view.records->lmdb.btree,
                               tdb_record_key(&low, tdb_key_bytes(&from), TDB_LATEST),
                               tdb_record_key(&high, tdb_key_bytes(&to), 0)));
    }
    return TDB_OK;
}

tdb_status tdb_block_locate(const tdb_stored *tensor, const int64_t *at, tdb_bytes *stored)
{
    tdb_key key;
    return tdb_view_locate(tensor->view, tdb_block_key(tensor, TDB_KEY_PAYLOAD, at, &key), stored);
}

tdb_status tdb_block_expect(const tdb_stored *tensor, const int64_t *at, tdb_foresight sight)
{
    const tdb_records *records = tensor->view.records;
    tdb_bytes stored;
    TDB_TRY(tdb_block_locate(tensor, at, &stored));
    if (records->file->remote)
        return tdb_cache_expect(records->file->remote, tdb_remote_extent(records, stored),
                                sight == TDB_EXPECT_VALUES ? TDB_SURELY : TDB_PERHAPS);
    if (stored.data)
        tdb_read_soon(stored);
    return TDB_OK;
}

tdb_status tdb_block_is_unforeseen(const tdb_stored *tensor, const int64_t *at, bool *unforeseen)
{
    const tdb_records *records = tensor->view.records;
    tdb_bytes stored;
    if (!records->file->remote)
        return tdb_block_is_cold(tensor, at, unforeseen);
    TDB_TRY(tdb_block_locate(tensor, at, &stored));
    *unforeseen = !tdb_cache_knows(records->file->remote, tdb_remote_extent(records, stored));
    return TDB_OK;
}
