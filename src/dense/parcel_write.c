/* Putting a parcel's pieces. One goes in as it is, unless the stored chunk has a say in the result;
 * then it is decoded and written as any values are. */
#include "base/error.h"
#include "dense/parcel.h"
#include "dense/scales.h"
#include "dense/write.h"

typedef struct writer {
    tdb_stored *tensor;
    const tdb_region *region;
    tdb_chunk_grid grid;
    tdb_bytes *pieces; /* each with all that follows it */
} writer;

static tdb_status write_values(tdb_stored *tensor, const int64_t *cell, const tdb_region *part,
                               const tdb_piece *piece)
{
    const tdb_schema *schema = &tensor->schema;
    const size_t cells = (size_t)piece->summary.cells, each = tdb_dtype_size(schema->dtype);
    tdb_window values;
    tdb_chunk_edit edit;
    tdb_window_packed(&values, tdb_scratch(cells * each), part->rank, part->count, each);
    if (!values.data)
        return TDB_ENOMEM;
    if (piece->payload.size) {
        const tdb_status status =
            tdb_decode(schema->dtype, cells, piece->payload, NULL, values.data);
        TDB_TRY(status == TDB_ECORRUPT ? tdb_refuse_damaged_parcel() : status);
    } else {
        tdb_fill_flat(cells, each, values.data, &schema->fill);
    }
    TDB_TRY(tdb_chunk_edit_begin(&edit, tensor, cell));
    TDB_TRY(tdb_chunk_edit_paste(&edit, part, &values));
    return tdb_chunk_edit_end(&edit);
}

static tdb_status note_scales(void *any, tdb_bytes payload)
{
    tdb_scales scales = {0};
    const tdb_status status = tdb_scales_extend(&scales, payload);
    *(bool *)any = scales.count;
    return status == TDB_ECORRUPT ? TDB_OK : status;
}

/* Whether it may hold the same values in other bytes, or has scales that the encoder lacked. */
static tdb_status old_has_say(const tdb_stored *tensor, const tdb_region *chunk,
                              const tdb_head *old, const tdb_head *head, tdb_bytes payload,
                              bool *has_say)
{
    bool has_scales;
    if (tdb_summaries_allow(&tensor->schema, old, head)) {
        *has_say = tdb_checksum(payload.data, payload.size, 0) != old->digest;
        return TDB_OK;
    }
    if (!tensor->scaled || !tdb_has_use_for_scales(&tensor->schema))
        return TDB_OK;
    TDB_TRY(note_scales(&has_scales, payload));
    return has_scales ? TDB_OK : tdb_payloads_visit(tensor, chunk, note_scales, has_say);
}

static tdb_status write_piece(void *context, int64_t index)
{
    const writer *w = context;
    int64_t cell[TDB_MAX_RANK];
    tdb_box box;
    tdb_region part, chunk;
    tdb_piece piece;
    tdb_piece_take(&w->pieces[index], &piece);
    tdb_chunk_grid_piece(&w->grid, index, &box, cell);
    tdb_region_part(w->region, &box, &part);
    tdb_chunk_region(w->tensor, cell, &chunk);
    piece.summary.cells = tdb_cells(box.rank, box.count);
    if (!tdb_region_equal(&part, &chunk))
        return write_values(w->tensor, cell, &part, &piece);
    if (!piece.payload.size)
        return tdb_block_erase(w->tensor, cell);

    tdb_head old, head = {.summary = piece.summary};
    bool has_say = false;
    tdb_head_place(w->tensor, cell, &chunk, &head);
    TDB_TRY(tdb_head_get(w->tensor, cell, &old));
    if (old.found)
        TDB_TRY(old_has_say(w->tensor, &chunk, &old, &head, piece.payload, &has_say));
    return has_say ? write_values(w->tensor, cell, &part, &piece)
                   : tdb_block_put(w->tensor, &old, &head, piece.payload);
}

tdb_status tdb_parcel_write(tdb_stored *tensor, const tdb_parcel *parcel, tdb_job *job)
{
    writer w = {tensor, &parcel->region};
    tdb_bytes in = parcel->pieces;
    tdb_piece piece;
    tdb_chunk_grid_init(&w.grid, tensor, w.region);
    if (!(w.pieces = tdb_alloc((size_t)w.grid.pieces * sizeof *w.pieces)))
        return TDB_ENOMEM;
    for (int64_t index = 0; index < w.grid.pieces; index++) {
        w.pieces[index] = in;
        tdb_piece_take(&in, &piece);
    }
    const tdb_status status =
        tdb_job_run(job, &(tdb_tasks){write_piece, &w, w.grid.pieces, "writing",
                                      (int64_t)parcel->pieces.size, tdb_chunk_edit_memory(tensor)});
    tdb_free(w.pieces);
    return status;
}
