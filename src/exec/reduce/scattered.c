/* Reductions of sparse operands whose results fit in memory as an array. The entries are cut into
 * parts, each of which scatters into states of its own for the results that it can reach. */
#include "exec/reduce/folding.h"
#include "exec/sparse/entries.h"

enum { MOST_PARTS = 256, STRIP = 1024, CELLS_PER_ENTRY = 16 };

typedef struct part {
    const struct scatter_stream *stream;
    int64_t first, count; /* results */
    size_t offset;        /* in the spill */
    tdb_states states;
    int64_t *taken; /* entries of each result; NULL if the fill does not count */
} part;

typedef struct scatter_stream {
    tdb_stream base; /* inputs: the operand's entries, then its fill */
    tdb_folding folding;
    bool fill_counts, by_summary;
    int64_t strides[TDB_MAX_RANK]; /* from an entry to its result */
    int64_t part_count;
    part parts[MOST_PARTS];
    tdb_spill states;
} scatter_stream;

static size_t part_size(const scatter_stream *s, int64_t results)
{
    return (tdb_states_size(&s->folding, results) +
            (size_t)results * s->fill_counts * sizeof(int64_t) + 127) /
           64 * 64;
}

static const int64_t *part_bound(const scatter_stream *s, int64_t index)
{
    const tdb_sorted *source = tdb_entry_input(&s->base, 0)->sorted;
    return tdb_sorted_bound(source, tdb_sorted_ranges(source) * index / s->part_count);
}

/* Only kept axes that come before every reduced one narrow what a part can reach. Returns the
 * number of states that all parts have together. */
static int64_t place_parts(scatter_stream *s, size_t *bytes)
{
    const int64_t results = tdb_cells(s->base.rank, s->base.shape);
    int64_t total = 0;
    *bytes = 0;
    for (int64_t index = 0; index < s->part_count; index++) {
        const int64_t *low = part_bound(s, index), *high = part_bound(s, index + 1);
        int64_t first = 0, last = 0, span = results;
        for (int axis = 0;
             axis < s->base.rank && s->base.shape[axis] == s->base.inputs[0]->shape[axis]; axis++) {
            span /= s->base.shape[axis];
            first += low ? low[axis] * span : 0;
            last += (high ? high[axis] : s->base.shape[axis] - 1) * span;
        }
        s->parts[index] = (part){s, first, last + span - first, *bytes};
        total += s->parts[index].count;
        *bytes += part_size(s, s->parts[index].count);
    }
    return total;
}

static tdb_status scatter_range(void *context, const tdb_columns *in)
{
    part *p = context;
    const tdb_fold_kernels *kernels = p->stream->folding.kernels;
    if (p->count == 1) {
        kernels->rows(&p->states, 1, in->count, in->values);
        if (p->taken)
            *p->taken += (int64_t)in->count;
        return TDB_OK;
    }
    for (size_t first = 0; first < in->count; first += STRIP) {
        int64_t slots[STRIP];
        tdb_columns strip;
        tdb_columns_slice(in, first, first + STRIP < in->count ? first + STRIP : in->count, &strip);
        tdb_columns_offsets(&strip, -p->first, p->stream->strides, slots);
        kernels->scatter(&p->states, strip.count, slots, strip.values, NULL);
        for (size_t i = 0; p->taken && i < strip.count; i++)
            p->taken[slots[i]]++;
    }
    return TDB_OK;
}

static tdb_status scatter_part(void *context, int64_t index)
{
    scatter_stream *s = context;
    const tdb_entry_stream *input = tdb_entry_input(&s->base, 0);
    part *p = &s->parts[index];
    char *memory = s->states.data + p->offset;
    p->states = tdb_states_in(&s->folding, memory, p->count);
    s->folding.kernels->start(&p->states, (size_t)p->count);
    if (s->fill_counts)
        p->taken = memset(memory + tdb_states_size(&s->folding, p->count), 0,
                          (size_t)p->count * sizeof *p->taken);
    if (!s->by_summary)
        return tdb_sorted_each(input->sorted, part_bound(s, index), part_bound(s, index + 1),
                               scatter_range, p);
    tdb_fold_summary(&s->folding, &p->states, input->summary);
    if (p->taken)
        *p->taken = input->summary->cells;
    return TDB_OK;
}

static tdb_status scatter_all(tdb_stream *stream)
{
    scatter_stream *s = (scatter_stream *)stream;
    const tdb_entry_stream *input = tdb_entry_input(stream, 0);
    tdb_job *job = stream->plan->job;
    /* Each state is started and merged, which must stay cheap beside the entries. */
    int64_t worthwhile = tdb_max(input->estimate / 4, 2 * tdb_cells(stream->rank, stream->shape));
    size_t bytes;
    s->part_count = s->by_summary
                        ? 1
                        : INT64_C(1) << (63 - __builtin_clzll((uint64_t)tdb_min(
                                                  tdb_sorted_ranges(input->sorted), MOST_PARTS)));
    while ((place_parts(s, &bytes) > worthwhile ||
            (int64_t)bytes > tdb_job_share(job, TDB_SHARE_SPILLS)) &&
           s->part_count > 1)
        s->part_count /= 2;
    TDB_TRY(tdb_spill_create(job, (int64_t)bytes, &s->states));
    int64_t work =
        tdb_times(input->estimate, (int64_t)(8 * (size_t)stream->rank + input->base.size));
    return tdb_job_run(job, &(tdb_tasks){scatter_part, s, s->part_count, "computing", work,
                                         tdb_sorted_memory(input->sorted)});
}

/* The results from `first` on, in row-major order. */
static tdb_status finish(const scatter_stream *s, int64_t first, int64_t count, char **results)
{
    tdb_states states;
    int64_t *taken = tdb_scratch((size_t)count * sizeof *taken);
    TDB_TRY(taken ? tdb_states_start(&s->folding, count, &states) : TDB_ENOMEM);
    memset(taken, 0, (size_t)count * s->fill_counts * sizeof *taken);
    for (const part *p = s->parts; p < s->parts + s->part_count; p++) {
        int64_t from = tdb_max(first, p->first),
                shared = tdb_min(first + count, p->first + p->count) - from;
        if (shared <= 0)
            continue;
        tdb_states own = tdb_states_from(&s->folding, &states, from - first),
                   other = tdb_states_from(&s->folding, &p->states, from - p->first);
        s->folding.kernels->merge(&own, (size_t)shared, &other);
        for (int64_t i = 0; p->taken && i < shared; i++)
            taken[from - first + i] += p->taken[from - p->first + i];
    }
    if (s->fill_counts)
        TDB_TRY(tdb_fold_fills(&s->folding, &states, count, taken, NULL, s->base.inputs[0]->shape,
                               s->base.inputs[1]->memory->data));
    return tdb_states_finish(&s->folding, &states, count, results);
}

/* Only a spool reads this stream, and its tiles are runs of cells in row-major order. */
static tdb_status read_scattered(const tdb_stream *stream, const tdb_box *box,
                                 const tdb_window *out)
{
    const scatter_stream *s = (const scatter_stream *)stream;
    int64_t first = 0;
    tdb_window from;
    for (int axis = 0; axis < box->rank; axis++)
        first += box->start[axis] * s->strides[axis];
    TDB_TRY(finish(s, first, tdb_cells(box->rank, box->count), &from.data));
    tdb_window_packed(&from, from.data, box->rank, box->count, stream->size);
    tdb_copy(box->rank, box->count, stream->size, out, &from);
    return TDB_OK;
}

static void release_states(tdb_stream *stream)
{
    tdb_spill_free(&((scatter_stream *)stream)->states);
}

bool tdb_scatter_suits(const tdb_expr *node, const tdb_region *region,
                       const tdb_entry_stream *operand)
{
    enum { LARGEST_STATE = 32 };
    const tdb_plan *plan = operand->base.plan;
    int64_t results = tdb_cells(region->rank, region->count);
    if (tdb_fold_has_index(node->reduce.fold)) /* needs each result's entries in order */
        return false;
    return results == 1 || (results <= tdb_job_share(plan->job, TDB_SHARE_SPILLS) / LARGEST_STATE &&
                            (results - plan->tile_cells) / CELLS_PER_ENTRY <= operand->estimate);
}

static tdb_status plan_scatter(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_entry_stream *operand, tdb_stream **stream)
{
    static const tdb_stream_class class = {"reduce entries", read_scattered, scatter_all,
                                           .release = release_states};
    const tdb_expr *x = node->operands[0];
    tdb_stream *inputs[2] = {&operand->base};
    TDB_TRY(tdb_plan_value(plan, x->fill, &inputs[1]));
    scatter_stream *s = tdb_stream_create(plan, &class, sizeof *s, node, region->count, 2, inputs);
    if (!s)
        return TDB_ENOMEM;
    tdb_folding_init(&s->folding, node);
    s->fill_counts = !tdb_has_zero_fill(x) || !tdb_fold_is_sum(node->reduce.fold) ||
                     node->reduce.finish != TDB_FINISH_VALUE;
    s->by_summary = tdb_cells(node->rank, region->count) == 1 && operand->summary &&
                    tdb_folding_takes_summary(&s->folding, operand->summary);
    /* A grain of whole trailing axes, so that every tile is one run. */
    int64_t stride = 1;
    for (int axis = node->rank; axis--; stride *= region->count[axis]) {
        s->strides[axis] = region->count[axis] > 1 ? stride : 0;
        s->base.grain.size[axis] =
            tdb_max(tdb_min(plan->tile_cells / stride, region->count[axis]), 1);
    }
    s->base.weight = plan->tile_cells;
    *stream = &s->base;
    return tdb_materialize(stream);
}

tdb_status tdb_plan_reduce_of_sparse(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                     tdb_stream **stream)
{
    tdb_region inner;
    tdb_entry_stream *entries;
    tdb_reduce_operand_region(node, region, &inner);
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &inner, &entries));
    if (tdb_scatter_suits(node, region, entries))
        return plan_scatter(plan, node, region, entries, stream);
    if (!node->fill && node->reduce.axes != tdb_all_axes(node->rank))
        return tdb_plan_reduce(plan, node, region, stream);
    TDB_TRY(node->fill ? tdb_plan_entries(plan, node, region, &entries)
                       : tdb_plan_reduce_entries(plan, node, region, &entries));
    return tdb_densify(entries, node->fill ? node->fill : tdb_number(node->txn, node->dtype, 0),
                       stream);
}
