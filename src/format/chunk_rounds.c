#include "format/chunk_rounds.h"

#include "kernel/kernel.h"

enum { MOST_AT_ONCE = 64 };

typedef struct rounds {
    tdb_output *output;
    const tdb_chunk_encoder *encoder;
    tdb_grid grid;
    size_t element, plain;      /* bytes of one element, and of a chunk's cells */
    int64_t first, count, most; /* of the chunks that are gathered, the last perhaps in part */
    size_t filled;              /* bytes of that one */
    uint8_t *buffer;            /* for each: its cells, then its coded bytes */
    size_t sizes[MOST_AT_ONCE];
} rounds;

static uint8_t *cells_of(const rounds *r, int64_t slot)
{
    return r->buffer + (size_t)slot * (r->plain + r->encoder->room);
}

static tdb_chunk_out chunk_in(const rounds *r, int64_t slot, size_t size)
{
    uint8_t *cells = cells_of(r, slot);
    tdb_chunk_out chunk = {.cells = {cells, r->plain}, cells + r->plain, size};
    tdb_grid_piece(&r->grid, r->first + slot, &chunk.box, chunk.place);
    return chunk;
}

static tdb_status encode_slot(void *context, int64_t slot)
{
    rounds *r = context;
    tdb_chunk_out chunk = chunk_in(r, slot, r->encoder->room);
    TDB_TRY(r->encoder->encode(r->encoder->context, &chunk));
    r->sizes[slot] = chunk.size;
    return TDB_OK;
}

static tdb_status write_round(rounds *r)
{
    const tdb_chunk_encoder *e = r->encoder;
    TDB_TRY(tdb_job_run(r->output->job, &(tdb_tasks){encode_slot, r, r->count, "writing",
                                                     .task_memory = (int64_t)e->scratch}));
    for (int64_t slot = 0; e->write && slot < r->count; slot++) {
        const tdb_chunk_out chunk = chunk_in(r, slot, r->sizes[slot]);
        TDB_TRY(e->write(e->context, &chunk));
    }
    r->first += r->count;
    r->count = 0;
    return TDB_OK;
}

static tdb_status take_block(void *context, const tdb_block *block)
{
    rounds *r = context;
    const char *in = block->array.data;
    for (size_t left = tdb_block_bytes(block), part; left; left -= part, in += part) {
        uint8_t *cells = cells_of(r, r->count);
        tdb_box box;
        tdb_grid_piece(&r->grid, r->first + r->count, &box, NULL);
        const size_t needed = (size_t)tdb_cells(box.rank, box.count) * r->element;
        part = tdb_min_size(left, needed - r->filled);
        memcpy(cells + r->filled, in, part);
        if ((r->filled += part) < needed)
            continue;
        tdb_fill_flat((r->plain - needed) / r->element, r->element, cells + needed,
                      &r->encoder->padding);
        r->filled = 0;
        if (++r->count == r->most || r->first + r->count == r->grid.pieces)
            TDB_TRY(write_round(r));
    }
    return TDB_OK;
}

tdb_status tdb_output_chunks(tdb_output *output, tdb_expr *x, const tdb_chunk_encoder *encoder)
{
    rounds r = {output, encoder, .element = tdb_dtype_size(x->dtype)};
    tdb_region whole;
    if (!tdb_expr_cells(x))
        return TDB_OK;
    tdb_region_whole(&whole, x->rank, x->shape);
    tdb_grid_init(&r.grid, &whole, encoder->shape);
    r.plain = (size_t)tdb_cells(x->rank, encoder->shape) * r.element;
    const size_t each = r.plain + encoder->room;
    const int64_t affordable = tdb_job_share(output->job, TDB_SHARE_SORTING) / (int64_t)each;
    r.most = tdb_min(tdb_min(tdb_max(affordable, 1), r.grid.pieces),
                     tdb_min(4L * output->job->threads, MOST_AT_ONCE));
    if (!(r.buffer = tdb_alloc((size_t)r.most * each)))
        return TDB_ENOMEM;
    const tdb_status status = tdb_output_blocks(output, x, take_block, &r);
    tdb_free(r.buffer);
    return status;
}
