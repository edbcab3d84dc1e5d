#include "sparse/sort.h"

#include "base/error.h"

struct tdb_sorter {
    tdb_record_sorter *records;
    tdb_sorted sorted;
    int64_t shape[TDB_MAX_RANK];
};

static tdb_record_type entry_type(tdb_dtype dtype, int rank, const int64_t *shape,
                                  tdb_duplicates duplicates)
{
    tdb_record_type type = {rank, .payload_size = tdb_dtype_size(dtype), .duplicates = duplicates,
                            .sum_dtype = dtype};
    for (int axis = 0; axis < rank; axis++)
        type.keys[axis] = (tdb_sort_key){TDB_SORT_INDEX, shape[axis]};
    return type;
}

static tdb_status read_range(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                             tdb_columns *out)
{
    const tdb_record_sorter *records = sorted->context;
    uint64_t from[TDB_MAX_RANK], to[TDB_MAX_RANK];
    if (low)
        tdb_pack_indices(tdb_record_sorter_layout(records), low, from);
    if (high)
        tdb_pack_indices(tdb_record_sorter_layout(records), high, to);
    tdb_record_columns found;
    TDB_TRY(tdb_record_sorter_read_between(records, low ? from : NULL, high ? to : NULL, &found));
    *out = (tdb_columns){sorted->rank, sorted->size, found.count, .values = found.payloads};
    for (int axis = 0; axis < sorted->rank; axis++)
        out->at[axis] = found.keys[axis];
    return TDB_OK;
}

tdb_status tdb_sorter_create(tdb_job *job, tdb_dtype dtype, int rank, const int64_t *shape,
                             tdb_duplicates duplicates, tdb_sorter **sorter)
{
    *sorter = NULL;
    const tdb_record_type type = entry_type(dtype, rank, shape, duplicates);
    tdb_record_sorter *records;
    TDB_TRY(tdb_record_sorter_create(job, &type, tdb_page_entries(job), &records));
    tdb_sorter *s = *sorter = tdb_alloc(sizeof *s);
    if (!s) {
        tdb_record_sorter_free(records);
        return TDB_ENOMEM;
    }
    *s = (tdb_sorter){records,
                      {rank, type.payload_size, s->shape, .read = read_range, .context = records}};
    memcpy(s->shape, shape, (size_t)rank * sizeof *shape);
    return TDB_OK;
}

tdb_status tdb_sorter_add(tdb_sorter *sorter, const tdb_columns *columns)
{
    tdb_record_columns records = {columns->count, .payloads = columns->values};
    for (int axis = 0; axis < sorter->sorted.rank; axis++)
        records.keys[axis] = columns->at[axis];
    return tdb_record_sorter_add(sorter->records, &records);
}

tdb_status tdb_sorter_finish(tdb_sorter *sorter)
{
    tdb_record_sorter *records = sorter->records;
    TDB_TRY(tdb_record_sorter_finish(records));
    sorter->sorted.typical = tdb_record_sorter_typical(records);
    for (int64_t range = 1; range < tdb_record_sorter_ranges(records); range++) {
        int64_t cell[TDB_MOST_KEYS];
        tdb_unpack_indices(tdb_record_sorter_layout(records),
                           tdb_record_sorter_bound(records, range), cell);
        TDB_TRY(tdb_sorted_cut(&sorter->sorted, cell));
    }
    return TDB_OK;
}

const tdb_sorted *tdb_sorter_result(const tdb_sorter *sorter)
{
    return &sorter->sorted;
}

int64_t tdb_sorter_count(const tdb_sorter *sorter)
{
    return tdb_record_sorter_count(sorter->records);
}

void tdb_sorter_free(tdb_sorter *sorter)
{
    if (!sorter)
        return;
    tdb_record_sorter_free(sorter->records);
    tdb_free(sorter->sorted.cuts.items);
    tdb_free(sorter);
}

tdb_sort_cost tdb_sorter_cost(const tdb_job *job, tdb_dtype dtype, int rank, const int64_t *shape,
                              int64_t entries)
{
    const tdb_record_type type = entry_type(dtype, rank, shape, TDB_DUPLICATES_NONE);
    return tdb_record_sorter_cost(job, &type, tdb_page_entries(job), entries);
}
