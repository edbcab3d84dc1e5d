/* The bytes of a parcel: making them, and checking them. */
#include "dense/parcel.h"

#include "base/error.h"
#include "dense/scales.h"
#include "dense/write.h"
#include "store/format.h"

static const char magic[4] = {'T', 'D', 'B', 'p'};

enum { CHECKSUM_SIZE = 8, PIECE_HEAD_SIZE = 3 * 4UL + 3 * sizeof(tdb_scalar) };
enum {
    LARGEST_LABEL = sizeof magic + 1 + sizeof TDB_VERSION + 3 + sizeof(tdb_scalar) +
                    8UL * (4 + 6 * TDB_MAX_RANK)
};

typedef TDB_LIST(uint8_t) buffer;

/* ---- Making ---- */

static uint8_t *put_label(uint8_t *at, const tdb_parcel_form *form, const tdb_region *region)
{
    const tdb_schema *schema = &form->schema;
    const size_t lengths = (size_t)schema->rank * sizeof(int64_t);
    at = tdb_put_le(tdb_put(at, magic, sizeof magic), TDB_FORMAT_VERSION, 1);
    at = tdb_put(at, TDB_VERSION, sizeof TDB_VERSION);
    *at++ = (uint8_t)schema->dtype;
    *at++ = (uint8_t)schema->rank;
    *at++ = (uint8_t)form->tail_axis;
    at = tdb_put(at, &schema->fill, tdb_dtype_size(schema->dtype));
    at = tdb_put(tdb_put(at, &schema->tolerance, 8), &form->tail_start, 8);
    at = tdb_put(tdb_put(at, &form->scale_factor, 8), &form->add_offset, 8);
    at = tdb_put(tdb_put(at, schema->shape, lengths), schema->chunks, lengths);
    at = tdb_put(tdb_put(at, form->origin, lengths), form->tail_chunks, lengths);
    return tdb_put(tdb_put(at, region->start, lengths), region->count, lengths);
}

static tdb_status add_piece(buffer *out, const tdb_piece *piece)
{
    const tdb_summary *summary = &piece->summary;
    if (!TDB_LIST_RESERVE(out, PIECE_HEAD_SIZE + piece->payload.size + CHECKSUM_SIZE))
        return TDB_ENOMEM;
    uint8_t *at = tdb_put_le(out->items + out->count, piece->payload.size, 4);
    if (piece->payload.size) {
        at = tdb_put_le(tdb_put_le(at, (uint64_t)summary->nans, 4), (uint64_t)summary->nonzero, 4);
        at = tdb_put(at, &summary->min, sizeof summary->min);
        at = tdb_put(at, &summary->max, sizeof summary->max);
        at = tdb_put(at, &summary->sum, sizeof summary->sum);
        at = tdb_put(at, piece->payload.data, piece->payload.size);
    }
    out->count = (size_t)(at - out->items);
    return TDB_OK;
}

/* A piece of the caller's values as the tensor would hold them, in scratch memory. */
static char *gather(const tdb_schema *schema, const tdb_box *box, const tdb_window *values)
{
    const size_t cells = (size_t)tdb_cells(box->rank, box->count);
    const size_t each = tdb_dtype_size(schema->dtype);
    tdb_window from, to;
    tdb_window_shift(values, box->rank, box->start, &from);
    tdb_window_packed(&to, tdb_scratch(cells * each), box->rank, box->count, each);
    if (!to.data)
        return NULL;
    tdb_copy(box->rank, box->count, each, &to, &from);
    for (size_t i = 0; schema->dtype == TDB_BOOL && i < cells; i++)
        to.data[i] = (char)(to.data[i] != 0);
    if (schema->tolerance)
        tdb_snap(schema, cells, to.data, to.data);
    return to.data;
}

static tdb_status encode_piece(const tdb_stored *tensor, const tdb_chunk_grid *grid, int64_t index,
                               const tdb_window *all, buffer *out)
{
    int64_t cell[TDB_MAX_RANK];
    tdb_box box;
    tdb_piece piece = {0};
    tdb_chunk_grid_piece(grid, index, &box, cell);
    tdb_encodable run = tdb_chunk_run(tensor, cell, box.count);
    const char *values = gather(&tensor->schema, &box, all);
    if (!values)
        return TDB_ENOMEM;
    if (tdb_all_fill(&tensor->schema, run.count, values))
        return add_piece(out, &piece);
    tdb_summarize(run.dtype, run.count, values, &piece.summary);
    TDB_TRY(tdb_tolerance_scales(&tensor->schema, &run.scales));
    run.scales = run.scales.count ? run.scales : *tensor->scales;
    uint8_t *payload = tdb_scratch(tdb_encode_bound(&run));
    TDB_TRY(payload ? tdb_encode(&run, values, payload, &piece.payload.size) : TDB_ENOMEM);
    piece.payload.data = payload;
    return add_piece(out, &piece);
}

static tdb_status encode(const tdb_parcel_form *form, const tdb_stored *tensor,
                         const tdb_region *region, const tdb_window *values, buffer *out)
{
    tdb_chunk_grid grid;
    if (!TDB_LIST_RESERVE(out, LARGEST_LABEL + CHECKSUM_SIZE))
        return TDB_ENOMEM;
    out->count = (size_t)(put_label(out->items, form, region) - out->items);
    tdb_chunk_grid_init(&grid, tensor, region);
    for (int64_t index = 0; index < grid.pieces; index++) {
        const tdb_arena_mark mark = tdb_scratch_mark();
        const tdb_status status = encode_piece(tensor, &grid, index, values, out);
        tdb_scratch_release(mark);
        TDB_TRY(status);
    }
    tdb_put_le(out->items + out->count, tdb_checksum(out->items, out->count, 0), CHECKSUM_SIZE);
    out->count += CHECKSUM_SIZE;
    return TDB_OK;
}

static tdb_status locate(const tdb_schema *schema, const int64_t *corner, const int64_t *start,
                         const int64_t *count, tdb_region *region)
{
    tdb_region_whole(region, schema->rank, count);
    for (int axis = 0; axis < schema->rank; axis++) {
        if (corner[axis] < 0 || start[axis] < 0 || count[axis] < 0 ||
            tdb_plus(corner[axis], start[axis]) > schema->shape[axis] - count[axis])
            return TDB_FAIL(TDB_EINDEX, "a parcel of shape %s at %s lies outside the shape %s",
                            tdb_shape_format(schema->rank, count).text,
                            tdb_shape_format(schema->rank, start).text,
                            tdb_shape_format(schema->rank, schema->shape).text);
        region->start[axis] = corner[axis] + start[axis];
    }
    return TDB_OK;
}

tdb_status tdb_parcel_encode(const tdb_parcel_form *form, const int64_t *start,
                             const tdb_array *values, tdb_parcel_fn *receive, void *context)
{
    const tdb_schema *schema = &form->schema;
    tdb_stored tensor;
    tdb_region region;
    tdb_window window;
    tdb_scale room[2];
    TDB_TRY(tdb_form_to_stored(form, &tensor));
    if (values->dtype != schema->dtype)
        return TDB_FAIL(TDB_ETYPE, "the values of this parcel must be %s",
                        tdb_dtype_name(schema->dtype));
    if (values->rank != schema->rank)
        return TDB_FAIL(TDB_ESHAPE, "the values of this parcel must have %d axes, not %d",
                        schema->rank, values->rank);
    TDB_TRY(locate(schema, form->corner, start, values->shape, &region));
    tdb_window_packed(&window, (void *)values->data, region.rank, region.count,
                      tdb_dtype_size(schema->dtype));
    for (int axis = 0; values->strides && axis < region.rank; axis++)
        window.stride[axis] = values->strides[axis];
    tdb_scales scales = tdb_packing_scales(schema, form->scale_factor, form->add_offset, room);
    tensor.scales = &scales;

    buffer out = {0};
    tdb_status status = encode(form, &tensor, &region, &window, &out);
    tdb_scratch_trim();
    if (!status && !receive(context, out.items, out.count))
        status = tdb_fail(TDB_ECANCELED, "the parcel was not taken");
    tdb_free(out.items);
    return status;
}

/* ---- Checking ---- */

tdb_status tdb_refuse_damaged_parcel(void)
{
    return TDB_FAIL(TDB_EFORMAT, "the parcel is damaged");
}

static tdb_status take_maker(tdb_bytes *in)
{
    const uint8_t *given = tdb_take_bytes(in, sizeof magic);
    if (!given || memcmp(given, magic, sizeof magic) != 0 || in->size < CHECKSUM_SIZE)
        return TDB_FAIL(TDB_EFORMAT, "these bytes are no parcel, or a damaged one");
    in->size -= CHECKSUM_SIZE;
    if (tdb_checksum(given, sizeof magic + in->size, 0) !=
        tdb_load_le(in->data + in->size, CHECKSUM_SIZE))
        return tdb_refuse_damaged_parcel();
    const int format = (int)tdb_take_le(in, 1);
    const size_t length = in->data ? strnlen((const char *)in->data, in->size) : 0;
    const char *version = (const char *)tdb_take_bytes(in, length + 1);
    if (!version)
        return tdb_refuse_damaged_parcel();
    return format == TDB_FORMAT_VERSION && !strcmp(version, TDB_VERSION)
               ? TDB_OK
               : TDB_FAIL(TDB_EFORMAT,
                          "the parcel is from tensordb %.32s in format %d, and this is %s, which "
                          "writes format %d; install the same version everywhere",
                          version, format, TDB_VERSION, TDB_FORMAT_VERSION);
}

/* Returns whether it is all there. */
static bool take_label(tdb_bytes *in, tdb_parcel_form *form, tdb_box *box)
{
    tdb_schema *schema = &form->schema;
    schema->dtype = (tdb_dtype)tdb_take_le(in, 1);
    if ((box->rank = schema->rank = (int)tdb_take_le(in, 1)) > TDB_MAX_RANK)
        return false;
    form->tail_axis = (int)tdb_take_le(in, 1);
    tdb_take_into(in, &schema->fill, tdb_dtype_size(schema->dtype));
    tdb_take_into(in, &schema->tolerance, 8);
    tdb_take_into(in, &form->tail_start, 8);
    tdb_take_into(in, &form->scale_factor, 8);
    tdb_take_into(in, &form->add_offset, 8);
    int64_t *const lists[] = {schema->shape,     schema->chunks, form->origin,
                              form->tail_chunks, box->start,     box->count};
    for (size_t i = 0; i < TDB_COUNT_OF(lists); i++)
        tdb_take_into(in, lists[i], (size_t)schema->rank * sizeof(int64_t));
    return in->data;
}

void tdb_piece_take(tdb_bytes *in, tdb_piece *piece)
{
    tdb_summary *summary = &piece->summary;
    *piece = (tdb_piece){.payload.size = tdb_take_le(in, 4)};
    if (!piece->payload.size)
        return;
    summary->nans = (int64_t)tdb_take_le(in, 4);
    summary->nonzero = (int64_t)tdb_take_le(in, 4);
    tdb_take_into(in, &summary->min, sizeof summary->min);
    tdb_take_into(in, &summary->max, sizeof summary->max);
    tdb_take_into(in, &summary->sum, sizeof summary->sum);
    piece->payload.data = tdb_take_bytes(in, piece->payload.size);
}

static bool has_its_pieces(const tdb_stored *tensor, const tdb_parcel *parcel)
{
    tdb_bytes in = parcel->pieces;
    tdb_chunk_grid grid;
    tdb_piece piece;
    tdb_chunk_grid_init(&grid, tensor, &parcel->region);
    for (int64_t index = 0; index < grid.pieces && in.data; index++)
        tdb_piece_take(&in, &piece);
    return in.data && !in.size;
}

tdb_status tdb_parcel_open(tdb_bytes in, const tdb_stored *tensor, const int64_t *corner,
                           const int64_t *start, tdb_parcel *parcel)
{
    tdb_parcel_form form = {0};
    tdb_stored meant;
    tdb_box box;
    TDB_TRY(tdb_check_takes_parcels(&tensor->schema));
    TDB_TRY(take_maker(&in));
    if (!take_label(&in, &form, &box) || tdb_form_to_stored(&form, &meant))
        return tdb_refuse_damaged_parcel();
    const char *difference = tdb_forms_differ(&meant, tensor);
    if (difference)
        return TDB_FAIL(TDB_EINVAL, "the parcel is for a tensor with another %s", difference);
    for (int axis = 0; axis < box.rank; axis++)
        if (box.start[axis] < corner[axis] || box.start[axis] - corner[axis] != start[axis])
            return TDB_FAIL(TDB_EINVAL, "the parcel is for another place: it begins at %s",
                            tdb_shape_format(box.rank, box.start).text);
    *parcel = (tdb_parcel){.scale_factor = form.scale_factor, form.add_offset, in};
    return !locate(&tensor->schema, corner, start, box.count, &parcel->region) &&
                   has_its_pieces(tensor, parcel)
               ? TDB_OK
               : tdb_refuse_damaged_parcel();
}
