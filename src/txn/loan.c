/* A draft that is written over the records of the tensor that it is to replace. */
#include "txn/replace.h"

tdb_status tdb_loan_begin(tdb_tensor *lender, const char *name, tdb_tensor **draft)
{
    tdb_txn *txn = lender->txn;
    TDB_TRY(lender->loan ? tdb_check_no_loans(txn) : TDB_OK);
    TDB_TRY(tdb_tensor_slot(txn, txn->view, name, draft));
    TDB_TRY(tdb_patches_flush(lender));
    tdb_loan *loan = tdb_arena_zero(&txn->arena, sizeof *loan);
    TDB_TRY(loan ? tdb_tensor_fix(lender, &loan->original) : TDB_ENOMEM);
    tdb_descriptor copy = lender->now;
    copy.stored.name = (*draft)->now.stored.name;
    memset(copy.dims, 0, sizeof copy.dims);
    const tdb_status status = tdb_tensor_replace(*draft, &copy, TDB_OK);
    if (status) {
        tdb_tensor_release(loan->original);
        return status;
    }
    loan->lender = lender;
    loan->draft = *draft;
    lender->loan = (*draft)->loan = loan;
    lender->now.stored.view = loan->original->now.stored.view;
    txn->loans++;
    return TDB_OK;
}

/* The description is written though it is the same, to mark that its blocks have been. */
tdb_status tdb_loan_leave(const tdb_tensor *leaver)
{
    const tdb_descriptor *original = &leaver->loan->original->now;
    uint8_t id[TDB_KEY_ID_SIZE];
    if (tdb_is_lender(leaver))
        return TDB_OK;
    tdb_put_be64(id, original->stored.id);
    TDB_TRY(tdb_restore_records(leaver->txn, original->stored.view.version,
                                (tdb_bytes){id, sizeof id}));
    return tdb_descriptor_put(original, leaver->txn->records);
}

void tdb_loan_end(tdb_loan *loan)
{
    if (!loan)
        return;
    tdb_txn *txn = loan->lender->txn;
    loan->lender->now.stored.view = txn->view;
    loan->lender->loan = loan->draft->loan = NULL;
    tdb_tensor_release(loan->original);
    txn->loans--;
}

tdb_status tdb_check_no_loans(const tdb_txn *txn)
{
    return txn->loans ? TDB_FAIL(TDB_EMISUSE, "a dataset is half written; finish or close it first")
                      : TDB_OK;
}
