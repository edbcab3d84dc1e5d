/* An array of the file as an expression. The subprocess works on one thread, so where it can be it
 * is passed by: plain data is used where it lies, and deflated chunks are inflated here. */
#include "format/subprocess/chunks.h"
#include "format/subprocess/outline.h"

enum { BATCH_BYTES = 1 << 20 }; /* of chunks that are asked for at once */
enum { NEVER_LARGE = 8 << 20 }; /* bytes in a chunk, whatever the budget */

static tdb_request request_about(const tdb_member *m, tdb_question question, const int64_t *start,
                                 const int64_t *count)
{
    tdb_request request = {question, (size_t)(m - m->outline->members.items),
                           .box.rank = (int)m->facts.rank};
    for (int axis = 0; start && axis < m->facts.rank; axis++) {
        request.box.start[axis] = start[axis];
        request.box.count[axis] = count[axis];
    }
    return request;
}

static size_t bytes_of(const tdb_member *m, const int64_t *count)
{
    return (size_t)tdb_times(tdb_cells((int)m->facts.rank, count),
                             (int64_t)tdb_dtype_size(m->facts.dtype));
}

/* Inflating a chunk whole takes four times its size, on the way from the subprocess and here. */
bool tdb_member_has_large_chunks(const tdb_member *array)
{
    const int64_t share = tdb_job_share(array->outline->conversation.job, TDB_SHARE_BLOCK);
    return (int64_t)bytes_of(array, array->facts.chunks) >
           tdb_min(tdb_max(share, NEVER_LARGE), TDB_LARGE_CHUNK);
}

static tdb_status read_by_library(void *member, const int64_t *start, const int64_t *count,
                                  void *out)
{
    const tdb_member *m = member;
    const tdb_request request = request_about(m, TDB_ASK_CELLS, start, count);
    return tdb_ask_exactly(&m->outline->conversation, &request, out, bytes_of(m, count));
}

/* A large chunk's bytes, where they lie in the file. */
static tdb_status locate_chunk(const tdb_member *m, const int64_t *corner, tdb_bytes *packed)
{
    const tdb_bytes file = m->outline->importer->input.bytes;
    const tdb_request request = request_about(m, TDB_ASK_EXTENT, corner, m->facts.chunks);
    tdb_extent extent;
    TDB_TRY(tdb_ask_exactly(&m->outline->conversation, &request, &extent, sizeof extent));
    const bool inside = extent.offset <= file.size && extent.size <= file.size - extent.offset;
    *packed = inside ? (tdb_bytes){file.data + extent.offset, extent.size} : (tdb_bytes){0};
    return TDB_OK;
}

/* Fill the part of `out` that piece `index` of the grid covers. Unless its chunk is large, that is
 * the next one in `fetched`. */
static tdb_status read_piece(tdb_member *m, const tdb_grid *grid, int64_t index, tdb_bytes *fetched,
                             const tdb_window *out)
{
    tdb_chunk chunk = {m->facts.chunks, tdb_dtype_size(m->facts.dtype),
                       m->facts.storage == TDB_STORAGE_SHUFFLED};
    tdb_box piece;
    tdb_window from, to;
    int64_t corner[TDB_MAX_RANK], start[TDB_MAX_RANK];
    tdb_grid_piece(grid, index, &piece, corner);
    tdb_window_shift(out, piece.rank, piece.start, &to);
    for (int axis = 0; axis < piece.rank; axis++) {
        start[axis] = grid->region->start[axis] + piece.start[axis];
        piece.start[axis] = start[axis] - (corner[axis] *= chunk.shape[axis]);
    }
    if (fetched) {
        chunk.packed.size = tdb_take_le(fetched, sizeof(uint64_t));
        if (!(chunk.packed.data = tdb_take_bytes(fetched, chunk.packed.size)))
            return tdb_garbled();
    } else {
        TDB_TRY(locate_chunk(m, corner, &chunk.packed));
    }
    const tdb_status status = !chunk.packed.size ? TDB_EFORMAT
                              : fetched          ? tdb_chunk_read(&chunk, &piece, &to)
                                                 : tdb_chunk_stream(&chunk, &piece, &to);
    if (status != TDB_EFORMAT)
        return status;

    /* The library knows what an absent or unusual chunk holds, and what is wrong with a bad one. */
    if (tdb_window_is_packed(&to, piece.rank, piece.count, chunk.element_size))
        return read_by_library(m, start, piece.count, to.data);
    tdb_window_packed(&from, tdb_scratch(bytes_of(m, piece.count)), piece.rank, piece.count,
                      chunk.element_size);
    TDB_TRY(from.data ? read_by_library(m, start, piece.count, from.data) : TDB_ENOMEM);
    tdb_copy(piece.rank, piece.count, chunk.element_size, &to, &from);
    return TDB_OK;
}

static tdb_status read_batch(tdb_member *m, const tdb_grid *grid, const tdb_request *batch,
                             const tdb_window *out)
{
    const bool large = tdb_member_has_large_chunks(m);
    tdb_text answer = {0};
    tdb_status status = large ? TDB_OK : tdb_ask(&m->outline->conversation, batch, &answer);
    tdb_bytes fetched = {(const uint8_t *)answer.chars.items, answer.chars.count};
    for (int64_t i = 0; !status && i < batch->count; i++) {
        const tdb_arena_mark mark = tdb_scratch_mark();
        status = read_piece(m, grid, batch->first + i, large ? NULL : &fetched, out);
        tdb_scratch_release(mark);
    }
    tdb_text_free(&answer);
    return status;
}

static tdb_status read_deflated(void *member, const int64_t *start, const int64_t *count, void *out)
{
    tdb_member *m = member;
    const int64_t most = tdb_max((int64_t)(BATCH_BYTES / bytes_of(m, m->facts.chunks)), 1);
    tdb_request batch = request_about(m, TDB_ASK_CHUNKS, start, count);
    tdb_region region;
    tdb_grid grid;
    tdb_window window;
    tdb_grid_over(&grid, &region, &batch.box, m->facts.chunks);
    tdb_window_packed(&window, out, batch.box.rank, count, tdb_dtype_size(m->facts.dtype));
    for (; batch.first < grid.pieces; batch.first += most) {
        batch.count = tdb_min(most, grid.pieces - batch.first);
        TDB_TRY(read_batch(m, &grid, &batch, &window));
    }
    return TDB_OK;
}

static tdb_status read_in_place(void *member, const int64_t *start, const int64_t *count, void *out)
{
    const tdb_member *m = member;
    const uint8_t *file = m->outline->importer->input.bytes.data;
    const int64_t size = (int64_t)tdb_dtype_size(m->facts.dtype), chunk = m->facts.chunks[0];
    for (int64_t at = *start, end = at + *count, run; at < end; at += run) {
        run = tdb_min(end - at, chunk - at % chunk);
        out = mempcpy(out, file + m->offsets[at / chunk] + at % chunk * size, (size_t)(run * size));
    }
    return TDB_OK;
}

static tdb_status take_offsets(tdb_member *m, const tdb_text *answer)
{
    tdb_importer *importer = m->outline->importer;
    const size_t count = (size_t)tdb_ceil_div(m->facts.shape[0], m->facts.chunks[0]),
                 size = bytes_of(m, m->facts.chunks), file_size = importer->input.bytes.size;
    if (!count || answer->chars.count / sizeof *m->offsets != count)
        return TDB_OK;
    const uint64_t *offsets =
        tdb_arena_copy(&importer->arena, answer->chars.items, answer->chars.count);
    if (!offsets)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; i++)
        if (offsets[i] > file_size || size > file_size - offsets[i])
            return TDB_FAIL(TDB_EFORMAT, "the file is cut off before its end");
    m->offsets = offsets;
    return TDB_OK;
}

static tdb_status find_offsets(tdb_member *m)
{
    const tdb_request request = request_about(m, TDB_ASK_OFFSETS, NULL, NULL);
    tdb_text answer = {0};
    tdb_status status = tdb_ask(&m->outline->conversation, &request, &answer);
    if (!status)
        status = take_offsets(m, &answer);
    tdb_text_free(&answer);
    return status;
}

static tdb_expr *read_whole(tdb_member *m)
{
    static const int64_t origin[TDB_MAX_RANK];
    const tdb_member_facts *f = &m->facts;
    tdb_txn *txn = m->outline->importer->txn;
    tdb_spill spill;
    TDB_BUILD(txn, tdb_spill_create(&txn->job, (int64_t)bytes_of(m, f->shape), &spill));
    tdb_expr *x = tdb_spilled_node(txn, f->dtype, (int)f->rank, f->shape, &spill);
    TDB_PASS(x);
    if (tdb_expr_cells(x))
        TDB_BUILD(txn, read_by_library(m, origin, f->shape, x->array.data));
    return x;
}

tdb_expr *tdb_member_value(tdb_member *array)
{
    const tdb_importer *importer = array->outline->importer;
    const tdb_member_facts *f = &array->facts;
    const bool deflated = f->storage == TDB_STORAGE_DEFLATED || f->storage == TDB_STORAGE_SHUFFLED;
    if (array->given)
        return array->given;
    if (array->fault)
        return TDB_REFUSE(importer->txn, array->fault, "%s", array->message);
    if (array->outline->value_of)
        return array->outline->value_of(array);
    if (f->dtype == TDB_STR)
        return tdb_member_texts(array);
    if (f->storage == TDB_STORAGE_FIELD)
        return read_whole(array);
    if (f->storage == TDB_STORAGE_CHUNKED && f->rank == 1 && !array->offsets)
        TDB_BUILD(importer->txn, find_offsets(array));
    if (array->offsets)
        return tdb_from_source(importer->txn, &(tdb_source){f->dtype, 1, f->shape, NULL, true,
                                                            read_in_place, .context = array});
    if (f->storage == TDB_STORAGE_PLAIN)
        return tdb_wrap(importer->txn, &(tdb_array){importer->input.bytes.data + f->offset,
                                                    f->dtype, (int)f->rank, f->shape});
    return tdb_from_source(
        importer->txn, &(tdb_source){f->dtype, (int)f->rank, f->shape, f->chunks, true,
                                     deflated ? read_deflated : read_by_library, .context = array});
}

static tdb_status take_written(tdb_member *m, const tdb_text *answer)
{
    const size_t rank = (size_t)m->facts.rank, count = answer->chars.count / sizeof(int64_t) / rank;
    if (!count)
        return TDB_OK;
    const int64_t *corners =
        tdb_arena_copy(&m->outline->importer->arena, answer->chars.items, answer->chars.count);
    if (!corners)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count * rank; i++)
        if (corners[i] < 0 || corners[i] >= m->facts.shape[i % rank])
            return tdb_garbled();
    m->item.written = (tdb_written){corners, m->facts.chunks, corners + rank, count - 1};
    return TDB_OK;
}

tdb_status tdb_member_find_written(tdb_member *array)
{
    const tdb_member_facts *f = &array->facts;
    if (array->fault || array->outline->value_of || f->storage == TDB_STORAGE_PLAIN ||
        f->storage == TDB_STORAGE_FIELD || f->dtype == TDB_STR ||
        bytes_of(array, f->shape) <= bytes_of(array, f->chunks))
        return TDB_OK;
    const tdb_request request = request_about(array, TDB_ASK_WRITTEN, NULL, NULL);
    tdb_text answer = {0};
    tdb_status status = tdb_ask(&array->outline->conversation, &request, &answer);
    if (!status)
        status = take_written(array, &answer);
    tdb_text_free(&answer);
    return status;
}
