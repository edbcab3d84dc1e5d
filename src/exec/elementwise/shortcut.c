/* Answers that a chunk's summary gives without decoding it: comparisons with a constant that its
 * range decides, isnan, and the summary of 16-bit floats once they are widened. */
#include "exec/plan/stream.h"

/* The inputs of such a stream are the full computation, then the stored operand under it. */

static bool is_comparison(const tdb_expr *node)
{
    if (node->kind != TDB_NODE_OP)
        return false;
    switch (node->op) {
    case TDB_OP_equal:
    case TDB_OP_not_equal:
    case TDB_OP_less:
    case TDB_OP_less_equal:
    case TDB_OP_greater:
    case TDB_OP_greater_equal:
    case TDB_OP_isnan: return true;
    default: return false;
    }
}

/* The operand that is not the constant. */
static tdb_expr *compared(const tdb_expr *node)
{
    return node->operands[node->count == 2 && node->operands[0]->kind == TDB_NODE_CONSTANT];
}

/* The stored operand, past a conversion that keeps the order of values; NULL if there is none. */
static tdb_expr *summarized_operand(tdb_expr *x)
{
    if (x->kind == TDB_NODE_CAST &&
        (tdb_dtype_holds(x->dtype, x->operands[0]->dtype) || x->dtype == TDB_FLOAT64))
        x = x->operands[0];
    return tdb_dtype_kind(x->dtype) != TDB_KIND_COMPLEX && tdb_view_base(x)->kind == TDB_NODE_STORED
               ? x
               : NULL;
}

bool tdb_has_shortcut(const tdb_expr *node)
{
    if (node->rank == 0)
        return false;
    if (node->kind == TDB_NODE_CAST)
        return node->dtype == tdb_working_dtype(node->operands[0]->dtype) &&
               summarized_operand(node->operands[0]) == node->operands[0];
    if (!is_comparison(node) || tdb_dtype_kind(compared(node)->dtype) == TDB_KIND_COMPLEX)
        return false;
    bool has_constant =
        node->count == 1 ||
        node->operands[compared(node) == node->operands[0]]->kind == TDB_NODE_CONSTANT;
    return has_constant && summarized_operand(compared(node));
}

/* The operation's value where the operand is `value`, which has dtype `from`. */
static bool outcome(const tdb_expr *node, tdb_op op, tdb_dtype from, const void *value)
{
    const tdb_expr *x = compared(node), *first = node->operands[0],
                   *last = node->operands[node->count - 1];
    tdb_scalar own = tdb_scalar_cast(x->dtype, from, value), result;
    tdb_op_kernel(op, x->dtype)(1, &result, first == x ? &own : &first->value,
                                last == x ? &own : &last->value);
    return result.b;
}

/* How many of the summary's cells compare true, or -1 if it does not tell. */
static int64_t count_true(const tdb_expr *node, tdb_dtype dtype, const tdb_summary *s, bool exact)
{
    const tdb_op op = node->op;
    const double zero = 0, nan = __builtin_nan("");
    bool for_nan = s->nans && outcome(node, op, TDB_FLOAT64, &nan);
    if (s->nans == s->cells)
        return for_nan ? s->cells : 0;
    bool for_rest = outcome(node, op, dtype, &s->min),
         decided = for_rest == outcome(node, op, dtype, &s->max);
    if (op == TDB_OP_equal || op == TDB_OP_not_equal) {
        if (exact && outcome(node, TDB_OP_equal, TDB_FLOAT64, &zero))
            return op == TDB_OP_equal ? s->cells - s->nonzero : s->nonzero;
        decided &= outcome(node, TDB_OP_less, dtype, &s->min) ==
                   outcome(node, TDB_OP_less, dtype, &s->max);
    }
    return decided ? for_nan * s->nans + for_rest * (s->cells - s->nans) : -1;
}

static tdb_status summarize_shortcut(const tdb_stream *stream, const tdb_box *box,
                                     tdb_summary *summary, tdb_knowledge *known)
{
    const tdb_stream *operand = stream->inputs[1];
    TDB_TRY(tdb_stream_summarize(operand, box, summary, known));
    if (*known == TDB_KNOWN_NOTHING || stream->node->kind == TDB_NODE_CAST)
        return TDB_OK;
    bool exact = *known == TDB_KNOWN_EXACTLY;
    int64_t trues = count_true(stream->node, tdb_working_dtype(operand->dtype), summary, exact);
    int64_t cells = tdb_cells(box->rank, box->count);
    if (!exact)
        trues = trues == summary->cells ? cells : trues == 0 ? 0 : -1;
    *known = trues < 0 ? TDB_KNOWN_NOTHING : TDB_KNOWN_EXACTLY;
    *summary = (tdb_summary){cells, 0, trues, .min = {{trues == cells}}, .max = {{trues > 0}}};
    summary->sum.i64 = trues;
    return TDB_OK;
}

/* Whether all of a box has one value, and which. */
static tdb_status decide(const tdb_stream *stream, const tdb_box *box, bool *decided, bool *value)
{
    tdb_summary summary;
    tdb_knowledge known = TDB_KNOWN_NOTHING;
    if (stream->node->kind != TDB_NODE_CAST)
        TDB_TRY(summarize_shortcut(stream, box, &summary, &known));
    *decided = known != TDB_KNOWN_NOTHING && summary.min.b == summary.max.b;
    *value = *decided && summary.min.b;
    return TDB_OK;
}

static tdb_status is_decided(const tdb_stream *stream, const tdb_box *box, bool *decided)
{
    return decide(stream, box, decided, &(bool){false});
}

static tdb_status read_shortcut(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    bool decided, value;
    TDB_TRY(decide(stream, box, &decided, &value));
    if (!decided)
        return tdb_stream_read(stream->inputs[0], box, out);
    tdb_fill(box->rank, box->count, stream->size, out, &value);
    return TDB_OK;
}

tdb_status tdb_add_shortcut(tdb_expr *node, const tdb_region *region, tdb_stream **stream)
{
    static const tdb_stream_class class = {
        "try summaries", read_shortcut, .summarize = summarize_shortcut, .is_answered = is_decided};
    tdb_stream *full = *stream, *inputs[2] = {full};
    TDB_TRY(tdb_plan_stream(full->plan, summarized_operand(compared(node)), region, &inputs[1]));
    if (!(*stream = tdb_stream_create(full->plan, &class, sizeof **stream, node, region->count, 2,
                                      inputs)))
        return TDB_ENOMEM;
    (*stream)->chunking = full->chunking;
    (*stream)->tilewise = 1;
    (*stream)->mostly_absent = inputs[1]->mostly_absent;
    (*stream)->fanout = full->fanout;
    (*stream)->cell_bytes = full->cell_bytes;
    return TDB_OK;
}
