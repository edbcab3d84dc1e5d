/* A field of an array as an expression. Numbers are a source, whose chunks any thread decodes. Text
 * is loaded in the order of its chunks, and a source says where each cell's text is. */
#include "format/text_cells.h"
#include "format/zarr/array.h"
#include "kernel/kernel.h"

enum { TEXTS_AT_ONCE = 256 };

static tdb_status decode_chunk(const tdb_zarr_array *a, const tdb_zarr_object *object, int64_t row,
                               tdb_zarr_room *room, void *target, tdb_bytes *bytes)
{
    const int64_t *extent = tdb_zarr_row(a, (size_t)row) + a->rank;
    TDB_TRY(tdb_zarr_object_read(object, (uint64_t)extent[0],
                                 a->depth ? (uint64_t)extent[1] : object->bytes.size, room, bytes));
    return tdb_zarr_decode(&a->codecs, room, target, bytes);
}

/* ---- Reading a box ---- */

/* The part of a box that lies in one object, and the next of its chunks. */
typedef struct reading {
    const tdb_zarr_field *field;
    tdb_window out;
    tdb_region region;
    tdb_grid chunks;
    int64_t next;
} reading;

typedef struct piece {
    tdb_box box; /* within its chunk */
    tdb_window out;
    int64_t row;
} piece;

static void find_piece(const reading *r, piece *p)
{
    const tdb_zarr_array *a = r->field->array;
    int64_t corner[TDB_MAX_RANK];
    tdb_grid_piece(&r->chunks, r->next, &p->box, corner);
    tdb_window_shift(&r->out, a->rank, p->box.start, &p->out);
    for (int axis = 0; axis < a->rank; axis++)
        p->box.start[axis] += r->region.start[axis] - (corner[axis] *= r->chunks.size[axis]);
    p->row = tdb_zarr_find(a, corner);
}

/* Where the piece lies among a chunk's cells of `size` bytes. Returns the offset of its first. */
static int64_t lay_out(const tdb_zarr_array *a, const piece *p, int64_t size, int64_t *strides)
{
    const tdb_zarr_level *chunk = tdb_zarr_chunks(a);
    int64_t offset = 0;
    for (int i = a->rank; i--; size *= chunk->shape[chunk->order[i]])
        offset += p->box.start[chunk->order[i]] * (strides[chunk->order[i]] = size);
    return offset;
}

static tdb_status copy_piece(const tdb_zarr_field *f, const tdb_zarr_object *object, const piece *p,
                             tdb_zarr_room *room)
{
    const tdb_zarr_array *a = f->array;
    tdb_window from;
    tdb_bytes cells;
    const int64_t offset = lay_out(a, p, (int64_t)a->cell_size, from.stride);
    const bool in_place = a->cell_size == f->type.size &&
                          tdb_shape_equal(a->rank, p->box.count, tdb_zarr_chunks(a)->shape) &&
                          tdb_shape_equal(a->rank, from.stride, p->out.stride);
    TDB_TRY(decode_chunk(a, object, p->row, room, in_place ? p->out.data : NULL, &cells));
    from.data = (char *)cells.data + offset + f->offset;
    if (from.data != p->out.data)
        tdb_copy(a->rank, p->box.count, f->type.size, &p->out, &from);
    return TDB_OK;
}

/* Text 0 is the fill value, and those of each chunk follow. */
static void number_texts(const piece *p, int axis, char *out, int64_t place, const int64_t *strides)
{
    if (axis == p->box.rank)
        memcpy(out, &place, sizeof place);
    for (int64_t i = 0; axis < p->box.rank && i < p->box.count[axis]; i++)
        number_texts(p, axis + 1, out + i * p->out.stride[axis], place + i * strides[axis],
                     strides);
}

static void place_texts(const tdb_zarr_array *a, const piece *p)
{
    const int64_t first = 1 + p->row * tdb_cells(a->rank, tdb_zarr_chunks(a)->shape);
    int64_t strides[TDB_MAX_RANK];
    if (p->row < 0)
        tdb_fill(a->rank, p->box.count, sizeof first, &p->out, &(int64_t){0});
    else
        number_texts(p, 0, p->out.data, first + lay_out(a, p, 1, strides), strides);
}

/* The object is NULL until a chunk that exists calls for it. */
static tdb_status read_pieces(void *context, const tdb_zarr_object *object)
{
    reading *r = context;
    const tdb_zarr_field *f = r->field;
    for (piece p; r->next < r->chunks.pieces; r->next++) {
        find_piece(r, &p);
        if (f->type.dtype == TDB_STR) {
            place_texts(f->array, &p);
        } else if (p.row < 0) {
            tdb_fill(p.box.rank, p.box.count, f->type.size, &p.out, f->fill.data);
        } else if (!object) {
            return tdb_zarr_with_object(f->array, r->region.start, read_pieces, r);
        } else {
            tdb_zarr_room room = tdb_zarr_room_open(object->room.job);
            TDB_TRY(tdb_zarr_room_close(&room, copy_piece(f, object, &p, &room)));
        }
    }
    return TDB_OK;
}

static tdb_dtype source_dtype(const tdb_zarr_field *f)
{
    return f->type.dtype == TDB_STR ? TDB_INT64 : f->type.dtype;
}

static tdb_status read_box(void *field, const int64_t *start, const int64_t *count, void *out)
{
    const tdb_zarr_field *f = field;
    const tdb_zarr_array *a = f->array;
    tdb_region region;
    tdb_grid objects;
    tdb_window window;
    tdb_region_whole(&region, a->rank, count);
    for (int axis = 0; axis < a->rank; axis++)
        region.start[axis] = start[axis];
    tdb_grid_init(&objects, &region, a->levels->shape);
    tdb_window_packed(&window, out, a->rank, count, tdb_dtype_size(source_dtype(f)));
    for (int64_t i = 0; i < objects.pieces; i++) {
        reading r = {f};
        tdb_box box;
        tdb_grid_piece(&objects, i, &box, NULL);
        tdb_region_part(&region, &box, &r.region);
        tdb_window_shift(&window, a->rank, box.start, &r.out);
        tdb_grid_init(&r.chunks, &r.region, tdb_zarr_chunks(a)->shape);
        TDB_TRY(read_pieces(&r, NULL));
    }
    tdb_zarr_swap(&f->type, out, (size_t)tdb_cells(a->rank, count));
    return TDB_OK;
}

/* ---- Loading text ---- */

typedef struct loading {
    const tdb_zarr_field *field;
    tdb_text_loader *loader;
    int64_t row;
} loading;

/* A count, then each text after its size. */
static tdb_status load_varying(tdb_text_loader *loader, tdb_bytes in, size_t count)
{
    const char *texts[TEXTS_AT_ONCE];
    size_t sizes[TEXTS_AT_ONCE];
    if (tdb_take_le(&in, sizeof(uint32_t)) != count)
        return TDB_FAIL(TDB_EFORMAT, "it does not hold the %zu texts of a chunk", count);
    for (size_t batch; count; count -= batch) {
        batch = tdb_min_size(count, TEXTS_AT_ONCE);
        for (size_t i = 0; i < batch; i++)
            texts[i] = (const char *)tdb_take_bytes(&in, sizes[i] = tdb_take_le(&in, 4));
        TDB_TRY(in.data ? tdb_text_loader_add(loader, batch, texts, sizes)
                        : TDB_FAIL(TDB_EFORMAT, "its texts are cut off"));
    }
    return TDB_OK;
}

static tdb_status load_chunk(void *context, const tdb_zarr_object *object)
{
    const loading *l = context;
    const tdb_zarr_field *f = l->field;
    const tdb_zarr_array *a = f->array;
    const size_t count = (size_t)tdb_cells(a->rank, tdb_zarr_chunks(a)->shape);
    tdb_zarr_room room = tdb_zarr_room_open(a->store->job);
    tdb_bytes cells;
    tdb_status status = decode_chunk(a, object, l->row, &room, NULL, &cells);
    if (!status)
        status = a->cell_size ? tdb_npy_text_add(room.job, l->loader, cells.data + f->offset, count,
                                                 a->cell_size, tdb_zarr_text_form(&f->type))
                              : load_varying(l->loader, cells, count);
    return tdb_zarr_room_close(&room, status);
}

static tdb_expr *load_texts(tdb_txn *txn, const tdb_zarr_field *f)
{
    const tdb_zarr_array *a = f->array;
    loading l = {f};
    TDB_BUILD(txn, tdb_text_loader_begin(txn, &l.loader));
    tdb_status status = tdb_text_loader_add(
        l.loader, 1, (const char *[]){(const char *)f->fill.data}, &f->fill.size);
    for (; !status && l.row < (int64_t)a->count; l.row++)
        if (!(status = tdb_job_report(&txn->job, "reading", (uint64_t)l.row, a->count)))
            status = tdb_zarr_with_object(a, tdb_zarr_row(a, (size_t)l.row), load_chunk, &l);
    return tdb_text_vector(
        txn, l.loader,
        status == TDB_EINVAL ? tdb_fail(TDB_ETYPE, "holds text that is not UTF-8") : status);
}

tdb_expr *tdb_zarr_cells(tdb_txn *txn, const tdb_zarr_field *field)
{
    tdb_zarr_array *a = field->array;
    const bool shards_come_whole = a->outer.count || a->store->is_deflated;
    const int64_t *cheap = shards_come_whole ? a->levels->shape : tdb_zarr_chunks(a)->shape;
    int64_t chunks[TDB_MAX_RANK];
    TDB_BUILD(txn, tdb_zarr_survey(a));
    for (int axis = 0; axis < a->rank; axis++)
        chunks[axis] = tdb_min(cheap[axis], tdb_max(a->shape[axis], 1));
    tdb_expr *x = tdb_from_source(txn, &(tdb_source){source_dtype(field), a->rank, a->shape,
                                                     a->count ? chunks : NULL, true, read_box,
                                                     .context = (void *)field});
    return field->type.dtype == TDB_STR ? tdb_take(load_texts(txn, field), x, 0) : x;
}
