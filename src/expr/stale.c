/* What writes do to expressions. A stored tensor and its views follow them, for as long as its form
 * stays; anything computed from it is stale after one, unless it was fixed (fix.c). */
#include "expr/text.h"

static bool has_changed_form(const tdb_expr *leaf)
{
    const tdb_descriptor *now = &leaf->tensor->now;
    const tdb_schema *schema = &now->stored.schema;
    return !now->exists || schema->dtype != leaf->dtype || schema->rank != leaf->rank ||
           !tdb_shape_equal(leaf->rank, leaf->shape, schema->shape) ||
           schema->sparse != !!leaf->fill || now->words.kind != tdb_expr_text_kind(leaf) ||
           (leaf->fill &&
            memcmp(leaf->fill->value.bytes, schema->fill.bytes, sizeof schema->fill) != 0);
}

static bool is_stale(const tdb_expr *x, const void *unused)
{
    (void)unused;
    if (x->kind == TDB_NODE_STORED && x->follows_writes && has_changed_form(x))
        return tdb_fail(TDB_ESTALE,
                        "'%s' was deleted or changed its shape, dtype or layout after "
                        "this expression was built; build it again",
                        x->tensor->now.stored.name);
    for (int i = 0; i < x->count && tdb_view_base(x) == x; i++) {
        const tdb_expr *base = tdb_view_base(x->operands[i]);
        if (base->kind == TDB_NODE_STORED && base->tensor->written_at > x->born)
            return tdb_fail(TDB_ESTALE,
                            "'%s' was written after this expression was built from it; "
                            "build it again, or compute it before the write",
                            base->tensor->now.stored.name);
    }
    return false;
}

tdb_status tdb_expr_check(tdb_expr *x)
{
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(tdb_txn_check(x->txn, TDB_READ));
    return x->follows_writes && tdb_any_node(x, is_stale, NULL) ? TDB_ESTALE : TDB_OK;
}

static bool is_written_since(const tdb_expr *x, const void *since)
{
    return x->kind == TDB_NODE_STORED && x->tensor->written_at > *(const uint64_t *)since &&
           tdb_fail(TDB_ESTALE, "'%s' was written while a cursor was reading it",
                    x->tensor->now.stored.name);
}

tdb_status tdb_expr_check_unwritten(tdb_expr *x, uint64_t since)
{
    return x->follows_writes && tdb_any_node(x, is_written_since, &since) ? TDB_ESTALE : TDB_OK;
}
