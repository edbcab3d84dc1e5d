/* A page's bytes: the gaps of each axis that its entries vary along, then their values. */
#include "base/error.h"
#include "codec/codec.h"
#include "sparse/gaps.h"
#include "sparse/sparse.h"

static tdb_ring ring_of(const tdb_head *head, int axis)
{
    return (tdb_ring){head->low[axis], (uint64_t)(head->high[axis] - head->low[axis]) + 1,
                      axis > 0};
}

static tdb_dtype gap_dtype(tdb_ring ring)
{
    return ring.length <= INT32_MAX ? TDB_INT32 : TDB_INT64;
}

static const struct tdb_gap_kernels *gap_kernels(tdb_ring ring)
{
    return &(*TDB_ISA_PICK(tdb_gaps))[gap_dtype(ring) == TDB_INT64];
}

typedef struct decoding {
    const tdb_head *head;
    tdb_bytes columns[TDB_MAX_RANK + 1]; /* the last has the values */
    tdb_span wanted;                     /* of the entries */
    void *gaps;
} decoding;

static tdb_status find_columns(decoding *d, int rank, tdb_bytes in)
{
    for (int axis = 0; axis <= rank; axis++)
        if (axis == rank || ring_of(d->head, axis).length > 1) {
            d->columns[axis].size = tdb_take_le(&in, 4);
            d->columns[axis].data = tdb_take_bytes(&in, d->columns[axis].size);
        }
    return in.data ? TDB_OK : TDB_DAMAGED("its columns are malformed");
}

static tdb_status decode_axis(const decoding *d, int axis, int64_t *at)
{
    const tdb_ring ring = ring_of(d->head, axis);
    if (ring.length == 1) {
        tdb_fill_flat(d->wanted.end - d->wanted.first, sizeof *at, at + d->wanted.first, &ring.low);
        return TDB_OK;
    }
    TDB_TRY(tdb_decode(gap_dtype(ring), (size_t)d->head->summary.cells, d->columns[axis],
                       &(tdb_span){0, d->wanted.end}, d->gaps));
    return gap_kernels(ring)->join(d->wanted.end, d->gaps, ring, at)
               ? TDB_OK
               : TDB_DAMAGED("its entries do not match its bounding box");
}

/* Decode the axes on which the region cuts the page, wanting fewer entries after each. */
static tdb_status narrow(decoding *d, const tdb_region *region, const tdb_columns *out,
                         tdb_axes *decoded)
{
    tdb_span *wanted = &d->wanted;
    for (int axis = 0; axis < out->rank && wanted->first < wanted->end; axis++) {
        const int64_t least = region->start[axis],
                      most = least + (region->count[axis] - 1) * region->step[axis];
        if (least <= d->head->low[axis] && d->head->high[axis] <= most)
            continue;
        TDB_TRY(decode_axis(d, axis, out->at[axis]));
        *decoded |= (tdb_axes)1 << axis;
        const struct tdb_gap_kernels *kernels = gap_kernels(ring_of(d->head, axis));
        wanted->first += kernels->skip_first(wanted->end - wanted->first,
                                             out->at[axis] + wanted->first, least, most);
        wanted->end =
            wanted->first + kernels->skip_last(wanted->end - wanted->first,
                                               out->at[axis] + wanted->first, least, most);
    }
    return TDB_OK;
}

/* `out` comes with room for the page, and leaves as the part that is wanted. */
static tdb_status decode(const tdb_stored *tensor, const tdb_head *head, const tdb_region *region,
                         tdb_bytes payload, tdb_columns *out)
{
    decoding d = {head, .wanted = {0, out->count}, tdb_scratch(out->count * sizeof(int64_t))};
    tdb_axes decoded = 0;
    TDB_TRY(d.gaps ? find_columns(&d, out->rank, payload) : TDB_ENOMEM);
    if (region)
        TDB_TRY(narrow(&d, region, out, &decoded));
    if (d.wanted.first < d.wanted.end) {
        for (int axis = 0; axis < out->rank; axis++)
            if (!tdb_has_axis(decoded, axis))
                TDB_TRY(decode_axis(&d, axis, out->at[axis]));
        tdb_span values = d.wanted;
        TDB_TRY(tdb_decode(tensor->schema.dtype, out->count, d.columns[out->rank], &values,
                           out->values));
    }
    tdb_columns_slice(out, d.wanted.first, d.wanted.end, out);
    return TDB_OK;
}

tdb_status tdb_page_load(const tdb_stored *tensor, const tdb_head *head, const tdb_region *region,
                         tdb_columns *columns)
{
    tdb_bytes payload;
    tdb_columns room;
    tdb_columns_slice(columns, columns->count, columns->count + (size_t)head->summary.cells, &room);
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = tdb_block_payload(tensor, head, false, &payload);
    if (!status)
        status = tdb_block_blame(tensor, head->at, decode(tensor, head, region, payload, &room));
    tdb_scratch_release(mark);
    if (!status)
        tdb_columns_append(columns, &room);
    return status;
}

static tdb_status encode_column(tdb_encodable run, const void *values, uint8_t **out)
{
    /* A slower column must win half a byte an entry, since the others stay as they are. */
    size_t size;
    run.least_saving = run.count / 2;
    TDB_TRY(tdb_encode(&run, values, *out + 4, &size));
    *out = tdb_put_le(*out, size, 4) + size;
    return TDB_OK;
}

static void find_bounds(const tdb_columns *columns, tdb_head *head)
{
    const tdb_fold_kernels *least = tdb_fold_kernels_for(TDB_FOLD_MIN, TDB_INT64),
                           *most = tdb_fold_kernels_for(TDB_FOLD_MAX, TDB_INT64);
    for (int axis = 0; axis < columns->rank; axis++) {
        head->low[axis] = columns->at[axis][0];
        head->high[axis] = columns->at[axis][columns->count - 1];
        if (axis == 0)
            continue;
        least->rows(&(tdb_states){.value = &head->low[axis]}, 1, columns->count, columns->at[axis]);
        most->rows(&(tdb_states){.value = &head->high[axis]}, 1, columns->count, columns->at[axis]);
    }
}

static tdb_status encode_and_put(tdb_stored *tensor, tdb_head *head, const tdb_columns *columns)
{
    const size_t count = columns->count;
    const tdb_dtype dtype = tensor->schema.dtype;
    size_t room =
        (size_t)columns->rank * (4 + tdb_encode_bound(&(tdb_encodable){TDB_UINT64, count})) + 4 +
        tdb_encode_bound(&(tdb_encodable){dtype, count});
    uint8_t *gaps = tdb_scratch(count * sizeof(uint64_t)), *payload = tdb_scratch(room),
            *end = payload;
    if (!gaps || !payload)
        return TDB_ENOMEM;
    const void *values = columns->values;
    tdb_encodable run = {dtype, count};
    TDB_TRY(tdb_snap_copy(&tensor->schema, count, &values));
    TDB_TRY(tdb_tolerance_scales(&tensor->schema, &run.scales));
    find_bounds(columns, head);
    tdb_summarize(dtype, count, values, &head->summary);
    for (int axis = 0; axis < columns->rank; axis++) {
        const tdb_ring ring = ring_of(head, axis);
        if (ring.length == 1)
            continue;
        gap_kernels(ring)->split(count, columns->at[axis], ring, gaps);
        TDB_TRY(encode_column((tdb_encodable){gap_dtype(ring), count}, gaps, &end));
    }
    TDB_TRY(encode_column(run, values, &end));
    tdb_head old;
    TDB_TRY(tdb_head_get(tensor, head->at, &old));
    return tdb_block_put(tensor, &old, head, (tdb_bytes){payload, (size_t)(end - payload)});
}

tdb_status tdb_page_store(tdb_stored *tensor, const int64_t *key, const tdb_columns *columns)
{
    tdb_head head;
    memcpy(head.at, key, (size_t)columns->rank * sizeof *key);
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = encode_and_put(tensor, &head, columns);
    tdb_scratch_release(mark);
    return status;
}

tdb_overlap tdb_page_overlap(const tdb_head *head, const tdb_region *region)
{
    tdb_overlap overlap = TDB_OVERLAP_ALL;
    for (int axis = 0; axis < region->rank; axis++) {
        const int64_t cells =
            tdb_region_clip(region, axis, head->low[axis], head->high[axis] + 1, NULL);
        if (cells == 0)
            return TDB_OVERLAP_NONE;
        if ((uint64_t)cells < ring_of(head, axis).length)
            overlap = TDB_OVERLAP_SOME;
    }
    return overlap;
}

tdb_status tdb_page_from(const tdb_stored *tensor, const int64_t *cell, tdb_head *head)
{
    TDB_TRY(tdb_head_seek(tensor, cell, TDB_SEEK_UP_TO, head));
    return head->found ? TDB_OK : tdb_head_seek(tensor, cell, TDB_SEEK_AFTER, head);
}
