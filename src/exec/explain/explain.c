/* A plan in words: each step above the steps that it reads, then the totals. */
#include "exec/explain/explain.h"

#include <inttypes.h>

#include "base/text.h"
#include "kernel/digits.h"

enum { MOST_TERMS = 24, DEEPEST_INDENT = 40 };

typedef struct explanation {
    tdb_forecast forecast;
    tdb_text line;
    tdb_text_fn *write;
    void *context;
    int labels;
    tdb_block_counts totals[2]; /* of chunks, and of pages */
    bool at_most;
} explanation;

static void add_region(tdb_text *out, const tdb_expr *tensor, const tdb_region *region)
{
    tdb_region whole;
    tdb_region_whole(&whole, tensor->rank, tensor->shape);
    tdb_text_collect(out, tensor->tensor->now.stored.name);
    if (tdb_region_equal(region, &whole))
        return;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t start = region->start[axis], step = region->step[axis], count = region->count[axis];
        int64_t stop = start + (count - 1) * step + (step > 0 ? 1 : -1);
        tdb_text_collect(out, axis ? ", " : "[");
        if (count < tensor->shape[axis])
            tdb_text_format(out, "%" PRId64, start);
        if (count > 1 || count == tensor->shape[axis])
            tdb_text_format(out, count < tensor->shape[axis] && stop >= 0 ? ":%" PRId64 : ":",
                            stop);
        if (count > 1 && step != 1)
            tdb_text_format(out, ":%" PRId64, step);
    }
    tdb_text_collect(out, "]");
}

static bool is_input(const tdb_plan_step *step, const tdb_expr *node)
{
    for (int i = 0; i < step->count; i++)
        if (step->stream->inputs[i]->node == node)
            return true;
    return !tdb_is_elementwise(node);
}

/* The fused operations as a formula, with _ for what the steps below supply. */
static void add_formula(tdb_text *out, const tdb_plan_step *step, const tdb_expr *node, int *terms)
{
    if (node->kind == TDB_NODE_CONSTANT) {
        tdb_text_collect(out, tdb_element_format(node->dtype, &node->value).text);
    } else if (is_input(step, node) || ++*terms > MOST_TERMS) {
        tdb_text_collect(out, is_input(step, node) ? "_" : "...");
    } else if (node->kind == TDB_NODE_REQUIRE) {
        add_formula(out, step, node->operands[0], terms);
    } else {
        tdb_text_collect(out, node->kind == TDB_NODE_OP      ? tdb_op_name(node->op)
                              : node->kind == TDB_NODE_CAST  ? tdb_dtype_name(node->dtype)
                              : node->kind == TDB_NODE_WHERE ? "where"
                                                             : "function");
        for (int i = 0; i < node->count; i++) {
            tdb_text_collect(out, i ? ", " : "(");
            add_formula(out, step, node->operands[i], terms);
        }
        tdb_text_collect(out, ")");
    }
}

static void add_reduction(tdb_text *out, const tdb_expr *node)
{
    const tdb_fold_spec *spec = &node->reduce;
    bool all = spec->axes == tdb_all_axes(node->rank), one = !(spec->axes & (spec->axes - 1));
    tdb_text_format(out, " %s over %s", spec->fold->name, all ? "all axes" : one ? "axis" : "axes");
    for (int axis = 0, shown = 0; !all && axis < node->rank; axis++)
        if (tdb_has_axis(spec->axes, axis))
            tdb_text_format(out, "%s %d", shown++ ? "," : "", axis);
}

static void add_counts(tdb_text *out, bool pages, const tdb_block_counts *counts, bool at_most)
{
    tdb_text_format(
        out, "%s: %s%" PRId64 " read, %" PRId64 " answered from summaries, %" PRId64 " skipped",
        pages ? "pages" : "chunks", at_most ? "at most " : "", counts->read, counts->summarized,
        counts->skipped);
}

static void add_reading(explanation *e, const tdb_plan_step *step)
{
    const tdb_expr *node = step->stream->node;
    tdb_block_counts *total = &e->totals[node->fill != NULL];
    tdb_text_collect(&e->line, "read ");
    add_region(&e->line, node, step->region);
    if (step->demand.passes > 1)
        tdb_text_format(&e->line, " %" PRId64 " times", step->demand.passes);
    tdb_text_collect(&e->line, step->demand.has_halo ? ", and the halos of tiles again; " : "; ");
    add_counts(&e->line, node->fill, &step->blocks, step->demand.indexed);
    e->at_most |= step->demand.indexed;
    total->read = tdb_plus(total->read, step->blocks.read);
    total->summarized += step->blocks.summarized;
    total->skipped = tdb_plus(total->skipped, step->blocks.skipped);
}

static void add_step(tdb_text *out, const tdb_plan_step *step)
{
    const tdb_stream *stream = step->stream;
    const tdb_expr *node = stream->node;
    const bool sparse = tdb_stream_is_sparse(stream);
    /* It only keeps, guards or converts the result of the step below it. */
    const bool wraps = step->count && stream->inputs[0]->node == node;
    tdb_text_collect(out, stream->class->name);
    if (tdb_is_elementwise(node) && step->count && !wraps) {
        tdb_text_collect(out, " ");
        add_formula(out, step, node, &(int){0});
    } else if (node->kind == TDB_NODE_REDUCE && step->count && !wraps) {
        add_reduction(out, node);
    } else if (node->kind == TDB_NODE_OPERATOR && node->operator->describe &&
                                                  step->count && !wraps) {
        node->operator->describe(node, out);
    }
    if (!wraps)
        tdb_text_format(out, " -> %s%s %s", sparse ? "sparse " : "", tdb_dtype_name(node->dtype),
                        tdb_shape_format(stream->rank, stream->shape).text);
    if (stream->sink && stream->sink->pass && stream->sink->pass->count > 1)
        tdb_text_format(out, ", one of %d in a pass", stream->sink->pass->count);
    if (step->footprint.kept)
        tdb_text_format(out, ", keeping %s%s in %s", sparse ? "up to " : "",
                        tdb_size_format((double)step->footprint.kept).text,
                        step->on_disk ? "a temporary file" : "memory");
}

static tdb_status end_line(explanation *e)
{
    return tdb_text_flush(&e->line, e->write, e->context);
}

static tdb_status show_step(explanation *e, tdb_plan_step *step, int depth)
{
    tdb_text_repeat(&e->line, ' ', 2 * (size_t)tdb_min(depth, DEEPEST_INDENT));
    if (step->label) {
        tdb_text_format(&e->line, "[%d] as above", step->label);
        return end_line(e);
    }
    if (step->users > 1)
        tdb_text_format(&e->line, "[%d] ", step->label = ++e->labels);
    if (step->region)
        add_reading(e, step);
    else
        add_step(&e->line, step);
    TDB_TRY(end_line(e));
    for (int i = 0; i < step->count; i++)
        if (step->count == 1 || step->stream->inputs[i]->node->kind != TDB_NODE_CONSTANT)
            TDB_TRY(show_step(e, tdb_step_input(&e->forecast, step, i), depth + 1));
    return TDB_OK;
}

static tdb_status show(explanation *e)
{
    const tdb_forecast *f = &e->forecast;
    TDB_TRY(show_step(e, f->root, 0));
    TDB_TRY(end_line(e));
    for (int pages = 0; pages < 2; pages++) {
        const tdb_block_counts *total = &e->totals[pages];
        if (!total->read && !total->summarized && !total->skipped)
            continue;
        add_counts(&e->line, pages, total, e->at_most);
        TDB_TRY(end_line(e));
    }
    tdb_text_format(&e->line, "memory: about %s", tdb_size_format((double)f->memory).text);
    if (f->disk)
        tdb_text_format(&e->line, ", and %s of temporary files",
                        tdb_size_format((double)f->disk).text);
    return end_line(e);
}

tdb_status tdb_explain(tdb_expr *x, tdb_text_fn *write, void *context)
{
    explanation e = {.write = write, .context = context};
    tdb_status status = tdb_forecast_open(&e.forecast, x);
    if (!status)
        status = show(&e);
    tdb_plan_close(&e.forecast.plan);
    tdb_text_free(&e.line);
    return status;
}
