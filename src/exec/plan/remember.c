/* Handing what a plan has materialized to the nodes that it came from, in place of freeing it. */
#include "exec/dense/materialize.h"
#include "exec/plan/passes.h"

/* So that small iterations stay linear beside large results that fill the share. */
enum { LEAST_ROOM = 256 << 10 };

/* The stream whose own spill will hold the values of `original` in row-major order, or NULL. */
static tdb_eager_stream *holder_of(const tdb_original *original)
{
    tdb_stream *stream = original->copy->whole;
    stream = stream && stream->materialized ? stream->materialized : stream;
    if (!stream || !stream->memory || !stream->drains || !tdb_can_remember(original->node) ||
        !tdb_stream_bytes(stream) || (original->node->fill && original->node->dtype == TDB_STR))
        return NULL;
    tdb_window strides = *stream->memory;
    strides.data = NULL;
    return tdb_window_is_packed(&strides, stream->rank, stream->shape, stream->size)
               ? (tdb_eager_stream *)stream
               : NULL;
}

/* The last steps come first, since they make the earlier ones needless. */
void tdb_plan_choose_results(tdb_plan *plan)
{
    int64_t room = tdb_job_share(plan->job, TDB_SHARE_REMEMBERED) - (int64_t)plan->job->held;
    if (room < LEAST_ROOM && tdb_job_can_hold(plan->job, LEAST_ROOM))
        room = LEAST_ROOM;
    for (const tdb_original *original = plan->originals; original; original = original->next) {
        tdb_eager_stream *holder = holder_of(original);
        if (holder && !holder->remembered && tdb_stream_bytes(&holder->base) <= room) {
            room -= tdb_stream_bytes(&holder->base);
            holder->remembered = holder->base.lasts = true;
        }
    }
}

/* The leaf takes over the spill. The plan retains a node that has it, so the stream can still be
 * read. */
static tdb_status hand_over(tdb_eager_stream *holder, tdb_expr *node)
{
    if (!holder->result && holder->window.data != holder->spill.data)
        return TDB_OK;
    if (!holder->result)
        holder->result = tdb_spilled_node(node->txn, tdb_cell_dtype(node->dtype), node->rank,
                                          node->shape, &holder->spill);
    TDB_TRY(tdb_expr_status(holder->result));
    tdb_expr *result = node->fill ? tdb_tosparse(holder->result, node->fill) : holder->result;
    TDB_TRY(tdb_expr_status(result));
    tdb_remember(node, result);
    return TDB_OK;
}

static void reverse(tdb_original **list)
{
    tdb_original *reversed = NULL;
    for (tdb_original *original = *list, *next; original; original = next) {
        next = original->next;
        original->next = reversed;
        reversed = original;
    }
    *list = reversed;
}

/* Operands come before their users, whose depths follow from theirs. */
tdb_status tdb_plan_remember(tdb_plan *plan)
{
    const size_t mark = tdb_mark(plan->txn);
    tdb_status status = TDB_OK;
    reverse(&plan->originals);
    for (const tdb_original *original = plan->originals; original && !status;
         original = original->next) {
        tdb_eager_stream *holder = holder_of(original);
        if (holder && holder->remembered)
            status = hand_over(holder, original->node);
        original->node->depth = tdb_depth_of(original->node);
    }
    tdb_rewind(plan->txn, mark);
    return status;
}
