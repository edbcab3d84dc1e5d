/* Replacing a tensor, so that what stays the same is not stored again.
 *
 *  1. Versions share a record only under one key. So a new tensor takes over the id of the old one
 *     where their blocks can match, and is then written over it in full.
 *  2. It is still a new tensor. Handles and values keep the old one, at a frozen version.
 *  3. Damaged blocks are not taken over, so that replacing a tensor always mends it.
 *  4. A replacement that takes several statements is a draft under another name, which borrows the
 *     id. Until one of the two is dropped, the lender is read at a frozen version and must not be
 *     written. Dropping the draft puts the lender's records back. */
#pragma once

#include "txn/txn.h"

/* replace.c. `made` is from tdb_descriptor_create(). */

/* Unless it was given chunks, let it have the old ones if they suit it. */
void tdb_chunks_inherit(tdb_descriptor *made, const tdb_descriptor *old);

/* Let it take over the old tensor's records, if it can. `in_parts` says that its writes may cover
 * only part of a block, and so read the rest. */
tdb_status tdb_records_inherit(tdb_descriptor *made, tdb_tensor *old, bool in_parts);

static inline bool tdb_has_inherited(const tdb_descriptor *made, const tdb_tensor *old)
{
    return old->now.exists && made->stored.id == old->now.stored.id;
}

typedef enum tdb_rewriting {
    TDB_REWRITES_SOME, /* cells, so the others must read as fill */
    TDB_REWRITES_ALL,
    TDB_REWRITES_ALL_IN_PARTS
} tdb_rewriting;

/* tdb_create() in place of a tensor that holds no text. Cells that are to be rewritten may keep
 * their old values until then. */
tdb_status tdb_recreate(tdb_tensor *tensor, const tdb_schema *schema, tdb_rewriting rewriting);

/* loan.c */

typedef struct tdb_loan {
    tdb_tensor *lender, *draft;
    tdb_tensor *original; /* the lender, fixed */
} tdb_loan;

static inline bool tdb_is_lender(const tdb_tensor *tensor)
{
    return tensor->loan && tensor->loan->lender == tensor;
}

/* Make a draft with the lender's values, under a name that is free. */
tdb_status tdb_loan_begin(tdb_tensor *lender, const char *name, tdb_tensor **draft);

/* In a statement that drops one of the two: leave the records to the other. Then end the loan. */
tdb_status tdb_loan_leave(const tdb_tensor *leaver);
void tdb_loan_end(tdb_loan *loan); /* accepts NULL */

/* TDB_EMISUSE while there is a loan, for what would make its state last. */
tdb_status tdb_check_no_loans(const tdb_txn *txn);

/* snapshot.c: put what makes the records whose keys start with `prefix` as they were. */
tdb_status tdb_restore_records(tdb_txn *txn, uint64_t version, tdb_bytes prefix);
