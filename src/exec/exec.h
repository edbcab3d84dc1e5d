/* What the executor offers the layers above, beside the public calls that it implements. */
#pragma once

#include "expr/expr.h"

tdb_status tdb_convert_element(tdb_txn *txn, tdb_dtype to, void *out, tdb_dtype from,
                               const void *value);
tdb_status tdb_element_region(const tdb_schema *schema, const int64_t *index, tdb_region *region);

/* What a call that hands out elements does first, since those of text would be codes. */
tdb_status tdb_check_numbers(const tdb_expr *x);

/* What an entry point for several expressions does first. */
tdb_status tdb_check_results(size_t count, tdb_expr *const *values);

/* The stored tensor that an assignment to `target` would write. */
tdb_status tdb_target_tensor(tdb_expr *target, tdb_tensor **tensor);

/* target[...] = x, where `target` is a stored tensor or a view of one. */
tdb_status tdb_assign_view(tdb_expr *target, tdb_expr *x);

/* Refuse to commit a tensor under a coordinate that does not fit it: see write/coordinates.h. */
tdb_status tdb_check_commit_rule(tdb_txn *txn);

/* Statements free the nodes that they build, so that a loop of them needs no marks. */
#define TDB_RETURN_REWOUND(txn, call)        \
    do {                                     \
        size_t rewound_mark = tdb_mark(txn); \
        tdb_status rewound_status = (call);  \
        tdb_rewind(txn, rewound_mark);       \
        return rewound_status;               \
    } while (0)
