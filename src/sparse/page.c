/* A page's bytes: the gaps of each axis that its entries vary along, then their values. */
#include "base/error.h"
#include "codec/codec.h"
#include "sparse/gaps.h"
#include "sparse/sparse.h"

static tdb_dtype gap_dtype(const tdb_head *head, int axis)
{
    return head->high[axis] - head->low[axis] <= UINT32_MAX ? TDB_UINT32 : TDB_UINT64;
}

static const struct tdb_gap_kernels *gap_kernels(const tdb_head *head, int axis)
{
    return &(*TDB_ISA_PICK(tdb_gaps))[gap_dtype(head, axis) == TDB_UINT64];
}

static tdb_status decode_column(tdb_bytes *in, tdb_dtype dtype, size_t count, void *out)
{
    tdb_bytes column = {.size = tdb_take_le(in, 4)};
    if (!(column.data = tdb_take_bytes(in, column.size)))
        return TDB_FAIL(TDB_ECORRUPT, "its columns are malformed");
    return tdb_decode(dtype, count, column, NULL, out);
}

static tdb_status decode(const tdb_stored *tensor, const tdb_head *head, tdb_bytes in,
                         const tdb_columns *out)
{
    const size_t count = out->count;
    uint8_t *gaps = tdb_scratch(count * sizeof(uint64_t)), *joined = tdb_scratch(count);
    if (!gaps || !joined)
        return TDB_ENOMEM;
    memset(joined, UINT8_MAX, count);
    for (int axis = 0; axis < out->rank; axis++) {
        const int64_t low = head->low[axis], span = head->high[axis] - low;
        if (span == 0) {
            tdb_fill_flat(count, sizeof low, out->at[axis], &low);
            continue;
        }
        TDB_TRY(decode_column(&in, gap_dtype(head, axis), count, gaps));
        if (gap_kernels(head, axis)->join(count, gaps, low, joined, out->at[axis]) !=
            (uint64_t)span)
            return TDB_FAIL(TDB_ECORRUPT, "its entries do not match its bounding box");
    }
    return decode_column(&in, tensor->schema.dtype, count, out->values);
}

tdb_status tdb_page_load(const tdb_stored *tensor, const tdb_head *head, tdb_columns *columns)
{
    tdb_bytes payload;
    tdb_columns room;
    TDB_TRY(tdb_block_payload(tensor, head, &payload));
    tdb_columns_slice(columns, columns->count, columns->count + (size_t)head->summary.cells, &room);
    columns->count += room.count;
    tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = decode(tensor, head, payload, &room);
    tdb_scratch_release(mark);
    return tdb_block_blame(tensor, head->at, status);
}

static tdb_status encode_column(tdb_dtype dtype, size_t count, const void *values, uint8_t **out)
{
    /* A slower column must win half a byte an entry, since the others stay as they are. */
    size_t size;
    TDB_TRY(
        tdb_encode(&(tdb_run){dtype, count, .least_saving = count / 2}, values, *out + 4, &size));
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
    size_t room = (size_t)columns->rank * (4 + tdb_encode_bound(&(tdb_run){TDB_UINT64, count})) +
                  4 + tdb_encode_bound(&(tdb_run){dtype, count});
    uint8_t *gaps = tdb_scratch(count * sizeof(uint64_t)), *joined = tdb_scratch(count),
            *payload = tdb_scratch(room), *end = payload;
    if (!gaps || !joined || !payload)
        return TDB_ENOMEM;
    find_bounds(columns, head);
    tdb_summarize(dtype, count, columns->values, &head->summary);
    memset(joined, UINT8_MAX, count);
    for (int axis = 0; axis < columns->rank; axis++) {
        if (head->low[axis] == head->high[axis])
            continue;
        gap_kernels(head, axis)->split(count, columns->at[axis], head->low[axis], joined, gaps);
        TDB_TRY(encode_column(gap_dtype(head, axis), count, gaps, &end));
    }
    TDB_TRY(encode_column(dtype, count, columns->values, &end));
    return tdb_block_put(tensor, head, (tdb_bytes){payload, (size_t)(end - payload)});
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
        int64_t low = head->low[axis] - region->start[axis],
                high = head->high[axis] - region->start[axis];
        int64_t step = region->step[axis], first = tdb_ceil_div(tdb_max(low, 0), step);
        int64_t last = high < 0 ? -1 : tdb_min(high / step, region->count[axis] - 1);
        if (first > last)
            return TDB_OVERLAP_NONE;
        if (last - first != high - low)
            overlap = TDB_OVERLAP_SOME;
    }
    return overlap;
}

tdb_status tdb_page_from(const tdb_stored *tensor, const int64_t *cell, tdb_head *head)
{
    TDB_TRY(tdb_head_seek(tensor, cell, TDB_SEEK_UP_TO, head));
    return head->found ? TDB_OK : tdb_head_seek(tensor, cell, TDB_SEEK_AFTER, head);
}
