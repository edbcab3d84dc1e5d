/* Element-wise nodes over dense tiles. */
#include "exec/elementwise/program.h"
#include "exec/plan/passes.h"

typedef struct fused_stream {
    tdb_stream base;
    tdb_program program;
    tdb_sharing sharing; /* among its inputs */
} fused_stream;

typedef struct reading {
    const tdb_stream *stream;
    const tdb_window *out;
} reading;

/* The box, less its repeats along the last axes and most of those along the first. */
static tdb_status fetch_feed(const tdb_stream *input, tdb_axes repeated, const tdb_box *box,
                             tdb_feed *feed)
{
    enum { LEAST_HOLD = 16, AMPLE_PERIOD = 2048 };
    if (!repeated || !input->count || !input->inputs[0]->memory) { /* or it is computed twice */
        *feed = tdb_plain_feed(NULL, (size_t)tdb_cells(box->rank, box->count), false);
        return tdb_stream_fetch(input, box, &feed->values);
    }
    int first = 0, end = box->rank;
    while (end && (tdb_has_axis(repeated, end - 1) || box->count[end - 1] == 1))
        end--;
    if (tdb_cells(box->rank - end, box->count + end) < LEAST_HOLD)
        end = box->rank;
    while (first < end && (tdb_has_axis(repeated, first) || box->count[first] == 1))
        first++;

    tdb_box part = *box;
    int64_t period = 1;
    for (int axis = box->rank; axis--;) {
        if (axis < first)
            part.count[axis] = tdb_min(box->count[axis], tdb_ceil_div(AMPLE_PERIOD, period));
        period *= part.count[axis];
        if (axis >= end)
            part.count[axis] = 1;
    }
    *feed = (tdb_feed){NULL, (size_t)tdb_cells(box->rank - end, box->count + end), (size_t)period};
    return tdb_stream_fetch(input, &part, &feed->values);
}

static tdb_status run_program(void *context, const tdb_box *box)
{
    const tdb_stream *stream = ((const reading *)context)->stream;
    const tdb_window *out = ((const reading *)context)->out;
    const tdb_program *program = &((const fused_stream *)stream)->program;
    const size_t cells = (size_t)tdb_cells(box->rank, box->count);
    tdb_feed *feeds = tdb_scratch((size_t)stream->count * sizeof *feeds);
    if (!feeds)
        return TDB_ENOMEM;
    for (int i = 0; i < stream->count; i++)
        if (program->single[i])
            feeds[i] = tdb_plain_feed(stream->inputs[i]->memory->data, cells, true);
        else
            TDB_TRY(fetch_feed(stream->inputs[i], tdb_repeated_axes(program->inputs[i]), box,
                               &feeds[i]));

    if (tdb_window_is_packed(out, box->rank, box->count, stream->size))
        return tdb_program_run(program, cells, feeds, out->data);
    tdb_window packed;
    tdb_window_packed(&packed, tdb_scratch(cells * stream->size), box->rank, box->count,
                      stream->size);
    TDB_TRY(packed.data ? tdb_program_run(program, cells, feeds, packed.data) : TDB_ENOMEM);
    tdb_copy(box->rank, box->count, stream->size, out, &packed);
    return TDB_OK;
}

static tdb_status read_fused(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    return tdb_with_shared_tiles(&((const fused_stream *)stream)->sharing, box, run_program,
                                 &(reading){stream, out});
}

bool tdb_find_factors(const tdb_stream *stream, const tdb_stream *factors[2])
{
    const fused_stream *s = (const fused_stream *)stream;
    const tdb_expr *node = stream->node;
    if (stream->class->read != read_fused || s->program.step_count > 1 || s->sharing.first ||
        node->kind != TDB_NODE_OP || node->zeros_win ||
        tdb_dtype_kind(node->dtype) != TDB_KIND_FLOAT)
        return false;
    factors[0] = stream->inputs[0];
    factors[1] = stream->inputs[stream->count - 1];
    return (node->op == TDB_OP_multiply || node->op == TDB_OP_square) && !s->program.single[0] &&
           !s->program.single[stream->count - 1];
}

/* A sparse operand is computed at its entries alone, and a comparison that summaries may decide is
 * worth more as a stream of its own. So is a node that is to be remembered. */
static bool fuses(const tdb_expr *node)
{
    return !node->fill && !tdb_copy_of(node)->checkpoint &&
           (node->dtype != TDB_BOOL || !tdb_has_shortcut(node));
}

tdb_status tdb_plan_elementwise(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                tdb_stream **stream)
{
    static const tdb_stream_class class = {"map", read_fused};
    tdb_program program;
    TDB_TRY(tdb_program_compile(node, fuses, &plan->arena, &program));
    tdb_stream **inputs =
        tdb_arena_alloc(&plan->arena, (size_t)program.input_count * sizeof(tdb_stream *));
    tdb_chunking *chunking =
        tdb_arena_zero(&plan->arena, sizeof *chunking); /* planning recurses deeply */
    if (!inputs || !chunking)
        return TDB_ENOMEM;
    for (int i = 0; i < program.input_count; i++) {
        TDB_TRY(tdb_plan_stream(plan, program.inputs[i], program.single[i] ? NULL : region,
                                &inputs[i]));
        if (program.single[i])
            TDB_TRY(tdb_materialize(&inputs[i]));
    }
    for (int axis = 0; axis < node->rank; axis++)
        chunking->size[axis] = 1;
    TDB_TRY(tdb_chunking_merge(plan, chunking, node->rank, region->count, tdb_all_axes(node->rank),
                               program.input_count, inputs));

    fused_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count,
                                        program.input_count, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->program = program;
    s->base.chunking = *chunking;
    s->base.tilewise = program.input_count;
    TDB_TRY(tdb_sharing_find(program.input_count, inputs, &s->sharing));
    s->base.cell_bytes += (int64_t)s->base.size + s->sharing.cell_bytes;
    for (int i = 0; i < program.input_count; i++)
        if (program.single[i]) {
            s->base.fanout--;
            s->base.cell_bytes -= (int64_t)inputs[i]->size;
        }
    *stream = &s->base;
    return tdb_has_shortcut(node) ? tdb_add_shortcut(node, region, stream) : TDB_OK;
}
