/* A sparse matrix's transpose times a dense one, with no sort: each entry adds a row of the dense
 * matrix to that of its own column in the result.
 *
 * Runs of entries go into sums of their own, a few at a time, which then join the result in order.
 * So threads do not change the bits, and sums of float32 stay short. */
#include "exec/dense/materialize.h"
#include "ops/product/sparse.h"
#include "ops/walk.h"

enum { LEAST_NARROW_WIDTH = 8 };

typedef struct scattering {
    const tdb_entry_stream *entries;
    tdb_row_sums to;
    tdb_dtype wide, partial; /* of the result, and of the sums of a run */
    int64_t cells, at_once;  /* of the result; runs, or 0 if there is no room for any */
    int64_t ranges_in_run, first_run, runs;
    char *partials;
} scattering;

static scattering lay_out(const tdb_entry_stream *entries, int64_t width)
{
    const tdb_job *job = entries->base.plan->job;
    const tdb_dtype dtype = entries->base.dtype, wide = tdb_widest_dtype(dtype);
    scattering s = {entries, .wide = wide, .partial = width >= LEAST_NARROW_WIDTH ? dtype : wide,
                    .cells = tdb_times(entries->base.shape[1], width)};
    const int64_t affordable = tdb_job_share(job, TDB_SHARE_BLOCK) /
                               tdb_times(s.cells, (int64_t)tdb_dtype_size(s.partial));
    s.at_once = affordable < 2 ? 0 : tdb_min(affordable, job->threads);
    s.partial = s.at_once ? s.partial : wide;
    return s;
}

static int64_t partial_bytes(const scattering *s)
{
    return s->cells * (int64_t)tdb_dtype_size(s->partial);
}

int64_t tdb_transposed_bytes(const tdb_entry_stream *entries, int64_t width)
{
    const scattering s = lay_out(entries, width);
    return s.at_once ? s.at_once * partial_bytes(&s) : 0;
}

typedef struct adding {
    tdb_row_sums to;
    tdb_row_sums_kernel *kernel;
} adding;

static tdb_status add_entries(void *context, const tdb_columns *entries)
{
    const adding *a = context;
    a->kernel(&a->to, entries->count, entries->at[0], entries->at[1], entries->values);
    return TDB_OK;
}

static tdb_status add_run(void *context, int64_t index)
{
    const scattering *s = context;
    const tdb_sorted *sorted = s->entries->sorted;
    const tdb_sparse_loops *kernels = TDB_ISA_PICK(tdb_sparse_kernels);
    adding a = {s->to, s->partial == s->wide ? kernels->scatter[s->entries->base.dtype]
                                             : kernels->scatter_into_floats};
    if (s->at_once)
        a.to.sums = memset(s->partials + index * partial_bytes(s), 0, (size_t)partial_bytes(s));
    const int64_t first = (s->first_run + index) * s->ranges_in_run;
    return tdb_sorted_each(sorted, tdb_sorted_bound(sorted, first),
                           tdb_sorted_bound(sorted, first + s->ranges_in_run), add_entries, &a);
}

static tdb_status join_strip(void *context, int64_t strip)
{
    const scattering *s = context;
    const int64_t length = s->entries->base.plan->tile_cells, first = strip * length;
    const size_t count = (size_t)tdb_min(length, s->cells - first), size = tdb_dtype_size(s->wide);
    char *sums = (char *)s->to.sums + (size_t)first * size, *widened = tdb_scratch(count * size);
    if (!widened)
        return TDB_ENOMEM;
    for (int64_t run = 0; run < s->runs; run++) {
        const char *from =
            s->partials + run * partial_bytes(s) + (size_t)first * tdb_dtype_size(s->partial);
        if (s->partial != s->wide)
            tdb_cast_kernel(s->wide, s->partial)(count, widened, from, NULL);
        tdb_move_runs(&(tdb_runs){1, count, sums, s->partial == s->wide ? from : widened,
                                  &(int64_t){0}, &(int64_t){0}},
                      s->wide, true);
    }
    return TDB_OK;
}

static tdb_status add_runs(scattering *s)
{
    enum { ENTRIES_PER_COLUMN = 64, LEAST_RANGES = 8, LEAST_RUNS = 2 };
    const tdb_sorted *sorted = s->entries->sorted;
    const tdb_plan *plan = s->entries->base.plan;
    const int64_t ranges = tdb_sorted_ranges(sorted);
    const int64_t worthwhile =
        tdb_max(ENTRIES_PER_COLUMN * sorted->shape[1] / sorted->typical, LEAST_RANGES);
    const int64_t runs =
        s->at_once ? tdb_min(tdb_ceil_div(ranges, worthwhile * LEAST_RUNS) * LEAST_RUNS, ranges)
                   : 1;
    s->ranges_in_run = tdb_ceil_div(ranges, runs);
    const int64_t total = tdb_ceil_div(ranges, s->ranges_in_run), at_once = tdb_max(s->at_once, 1);
    for (; s->first_run < total; s->first_run += at_once) {
        s->runs = tdb_min(total - s->first_run, at_once);
        tdb_job_round(plan->job, s->first_run / at_once, tdb_ceil_div(total, at_once));
        TDB_TRY(tdb_job_run(plan->job, &(tdb_tasks){add_run, s, s->runs, "multiplying",
                                                    at_once * s->ranges_in_run * sorted->typical *
                                                        (int64_t)sorted->size,
                                                    tdb_sorted_memory(sorted)}));
        if (s->at_once)
            TDB_TRY(tdb_job_run(plan->job, &(tdb_tasks){join_strip, s,
                                                        tdb_ceil_div(s->cells, plan->tile_cells),
                                                        "multiplying"}));
    }
    return TDB_OK;
}

tdb_status tdb_multiply_transposed(const tdb_entry_stream *entries, const tdb_row_sums *to)
{
    tdb_job *job = entries->base.plan->job;
    scattering s = lay_out(entries, (int64_t)to->width);
    tdb_spill room = {0};
    if (s.at_once)
        TDB_TRY(tdb_spill_create(job, s.at_once * partial_bytes(&s), &room));
    s.to = *to;
    s.partials = room.data;
    memset(to->sums, 0, (size_t)s.cells * tdb_dtype_size(s.wide));
    const tdb_status status = add_runs(&s);
    tdb_job_round(job, 0, 1);
    tdb_spill_free(&room);
    return status;
}

static tdb_status multiply(tdb_stream *stream)
{
    tdb_eager_stream *eager = (tdb_eager_stream *)stream;
    const tdb_stream *dense = stream->inputs[1];
    TDB_TRY(tdb_eager_allocate(eager));
    return tdb_multiply_transposed(tdb_entry_input(stream, 0),
                                   &(tdb_row_sums){dense->memory->data,
                                                   dense->shape[1] * (int64_t)dense->size,
                                                   (size_t)dense->shape[1], eager->window.data});
}

static tdb_footprint footprint(const tdb_stream *stream)
{
    return (tdb_footprint){tdb_stream_bytes(stream),
                           tdb_transposed_bytes(tdb_entry_input(stream, 0), stream->shape[1])};
}

static tdb_status plan_product(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                               tdb_stream **stream)
{
    static const tdb_stream_class class = {"sparse.T @ dense", tdb_eager_read, multiply,
                                           .release = tdb_eager_release, .footprint = footprint};
    tdb_region ascending = *region, regions[2];
    tdb_region_ascend(&ascending, NULL);
    if (!tdb_region_equal(region, &ascending)) { /* reversing entries would sort them */
        TDB_TRY(tdb_plan_stream(plan, node, NULL, stream));
        return tdb_materialize_part(region, stream);
    }
    for (int side = 0; side < 2; side++) {
        tdb_region_whole(&regions[side], 2, node->operands[side]->shape);
        tdb_region_copy_axis(&regions[side], 1, region, side);
    }
    tdb_entry_stream *entries;
    tdb_stream *inputs[2];
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], &regions[0], &entries));
    TDB_TRY(tdb_plan_packed(plan, node->operands[1], &regions[1], &inputs[1]));
    inputs[0] = &entries->base;
    tdb_eager_stream *eager =
        tdb_stream_create(plan, &class, sizeof *eager, node, region->count, 2, inputs);
    if (!eager)
        return TDB_ENOMEM;
    tdb_eager_declare(eager);
    tdb_eager_favour_lines(eager);
    *stream = &eager->base;
    return TDB_OK;
}

tdb_expr *tdb_transposed_product(tdb_expr *sparse, tdb_expr *dense)
{
    static const tdb_operator runner = {"matmul", plan_product};
    TDB_PASS(sparse);
    const tdb_expr model = {.dtype = tdb_widest_dtype(sparse->dtype),
                            .rank = 2,
                            .shape = (int64_t[]){sparse->shape[1], dense->shape[1]},
                            .count = 2,
                            .operands = (tdb_expr *[]){sparse, dense}};
    return tdb_operator_node(&runner, model, NULL, 0);
}
