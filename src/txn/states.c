/* Reading a committed state that another transaction saw, perhaps in another process. */
#include <inttypes.h>

#include "txn/txn.h"

tdb_state tdb_txn_state(const tdb_txn *txn)
{
    return tdb_records_base(txn->records);
}

tdb_status tdb_past_of(tdb_txn *txn, tdb_state state, tdb_past *past)
{
    bool kept;
    TDB_TRY(tdb_txn_check(txn, TDB_READ));
    const tdb_state own = tdb_txn_state(txn);
    if (state.store != own.store)
        return TDB_FAIL(TDB_ESTALE, "the store that this was read from has been replaced");
    TDB_TRY(tdb_records_enter(txn->records));
    TDB_TRY(tdb_records_leave(txn->records, tdb_records_pin(txn->records, state.version, &kept)));
    *past = (tdb_past){{txn->records, kept ? state.version : own.version}, state.version};
    return kept || state.version < own.version
               ? TDB_OK
               : TDB_FAIL(TDB_ESTALE, "the store has no version %" PRIu64, state.version);
}

/* Whatever changes a block also writes the description. An absence leaves no trace of its age. */
tdb_status tdb_past_check(const tdb_past *past, const char *name)
{
    tdb_records *records = past->view.records;
    tdb_key key;
    tdb_record record;
    if (past->view.version == past->version || !name || strlen(name) > TDB_MAX_NAME)
        return TDB_OK;
    TDB_TRY(tdb_records_enter(records));
    TDB_TRY(tdb_records_leave(records,
                              tdb_view_get(past->view, tdb_descriptor_key(name, &key), &record)));
    return record.found && record.version <= past->version
               ? TDB_OK
               : TDB_FAIL(TDB_ESTALE,
                          "'%s' has changed since version %" PRIu64 ", which is gone: nothing "
                          "held it. Keep the original while others read it, or use a snapshot",
                          name, past->version);
}
