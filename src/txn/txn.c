/* A transaction's life, and the statements in it. */
#include "txn/filters.h"
#include "txn/replace.h"

tdb_status tdb_txn_open(tdb_txn *txn, tdb_file *file, const tdb_options *options, tdb_access access)
{
    txn->file = file;
    txn->writer = access == TDB_WRITE;
    tdb_job_init(&txn->job, options, tdb_file_directory(file));
    TDB_TRY(tdb_records_begin(file, access, &txn->job, options->timeout, &txn->records));
    txn->view = tdb_records_view(txn->records);
    return TDB_OK;
}

tdb_status tdb_txn_commit(tdb_txn *txn)
{
    TDB_TRY(tdb_txn_status(txn));
    if (!txn->writer)
        return TDB_OK;
    TDB_TRY(tdb_check_no_loans(txn));
    TDB_TRY(tdb_patches_flush_all(txn));
    TDB_TRY(tdb_tails_fold(txn));
    TDB_TRY(tdb_filters_update(txn));
    return tdb_records_commit(txn->records);
}

void tdb_txn_close(tdb_txn *txn)
{
    for (size_t at = 0; at < txn->tensors.capacity; at++) {
        tdb_tensor *tensor = txn->tensors.slots[at].item;
        if (tensor) {
            tdb_patches_drop(tensor);
            tdb_loan_end(tensor->loan);
        }
    }
    tdb_table_free(&txn->tensors);
    tdb_arena_free(&txn->arena);
    tdb_records_end(txn->records);
}

tdb_status tdb_txn_status(const tdb_txn *txn)
{
    if (!txn)
        return TDB_FAIL(TDB_EMISUSE, "the transaction is NULL");
    if (txn->failure.status)
        return tdb_error_prefix(tdb_error_raise(&txn->failure),
                                "the transaction can only be aborted, since a write failed: ");
    return tdb_file_check(txn->file);
}

uint64_t tdb_txn_version(const tdb_txn *txn)
{
    return tdb_txn_state(txn).version;
}

size_t tdb_txn_memory(const tdb_txn *txn)
{
    return txn->job.memory;
}

tdb_status tdb_txn_check(tdb_txn *txn, tdb_access access)
{
    TDB_TRY(tdb_txn_status(txn));
    if (access == TDB_WRITE && !txn->writer)
        return TDB_FAIL(TDB_EREADONLY, "cannot write in a read transaction");
    if (txn->writer)
        tdb_records_adopt(txn->records);
    txn->job.last_report = 0;
    return TDB_OK;
}

tdb_status tdb_txn_poison(tdb_txn *txn, tdb_status status)
{
    if (status && !txn->failure.status)
        tdb_error_save(&txn->failure, status);
    return status;
}

tdb_status tdb_statement_end(tdb_txn *txn, tdb_status status)
{
    if (!status)
        return tdb_txn_poison(txn, tdb_records_settle(txn->records));
    return tdb_records_discard(txn->records) ? status : tdb_txn_poison(txn, status);
}
