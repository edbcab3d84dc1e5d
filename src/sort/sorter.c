#include "sort/sorter.h"

#include <assert.h>

#include "base/error.h"
#include "base/shape.h"
#include "base/spill_list.h"
#include "sort/duplicates.h"

enum { FIRST_CAPACITY = 1024, SAMPLES_PER_BATCH = 16, SEARCH_COST = 1024 };

/* More buffers would make shorter runs, and every range is searched for in every run. */
enum { MOST_BUFFERS = 16, LEAST_BATCHES_PER_RUN = 4 };

/* How the budget is spent, for records of one size. */
typedef struct sizes {
    int64_t batch, record;
    int64_t share;
    int64_t buffers, run; /* how many threads fill one at once, and the records in a full one */
} sizes;

typedef struct buffer {
    struct buffer *next;
    size_t count, capacity;
    char *records, *spare;
} buffer;

struct tdb_record_sorter {
    tdb_record_layout layout;
    sizes sizes;
    tdb_job *job;
    tdb_spill_list runs;
    atomic_int_fast64_t count;
    bool finished;
    TDB_LIST(uint64_t) cuts; /* ascending keys; range i ends at cut i */

    pthread_mutex_t mutex;
    pthread_cond_t buffer_returned;
    buffer *idle;
    int64_t buffer_count;
    /* Keys, picked by a hash so that runs do not matter, and how often each was added. */
    TDB_LIST(char) samples;
};

static sizes sizes_for(const tdb_job *job, tdb_radix_form form, int64_t batch)
{
    enum { LEAST_ROOM = 8 << 20 }; /* so that a small budget does not make adding serial */
    sizes z = {batch, (int64_t)form.size, tdb_job_share(job, TDB_SHARE_SORTING)};
    const int64_t least_run = LEAST_BATCHES_PER_RUN * batch, with_spare = 2 * z.record;
    const int64_t affordable = tdb_max(z.share, LEAST_ROOM) / (least_run * with_spare);
    z.buffers = tdb_max(tdb_min(tdb_min(job->threads, MOST_BUFFERS), affordable), 1);
    z.run = tdb_max(tdb_min(z.share / z.buffers, INT32_MAX) / with_spare, least_run);
    return z;
}

static int64_t sample_spacing(const sizes *z)
{
    return tdb_max(z->batch / SAMPLES_PER_BATCH, 1);
}

static tdb_radix_form sample_form(tdb_radix_form form)
{
    return (tdb_radix_form){form.words, 8 * form.words + sizeof(int64_t)};
}

/* A range must be long enough to pay for a search in each run; runs are counted as they would be
 * on two threads. */
static int64_t range_length(const sizes *z, int64_t count)
{
    const int64_t runs = tdb_times(count, z->record) / tdb_max(z->share / 4, 1);
    return tdb_min(tdb_max(2 * z->batch, tdb_times(runs, SEARCH_COST)), 16 * z->batch);
}

tdb_sort_cost tdb_record_sorter_cost(const tdb_job *job, const tdb_record_type *type, int64_t batch,
                                     int64_t count)
{
    tdb_record_layout layout;
    tdb_record_layout_init(&layout, type);
    const sizes z = sizes_for(job, layout.form, batch);
    const int64_t buffered = tdb_min(count, z.buffers * z.run),
                  samples = tdb_ceil_div(count, sample_spacing(&z)),
                  range = tdb_min(count, 2 * range_length(&z, count));
    /* Buffers and samples each have a spare to be sorted in, and so has a range. */
    return (tdb_sort_cost){tdb_plus(2 * buffered * z.record,
                                    tdb_times(samples, 2 * (int64_t)sample_form(layout.form).size)),
                           tdb_times(count, z.record),
                           range * (2 * z.record + (int64_t)tdb_record_column_bytes(type))};
}

tdb_status tdb_record_sorter_create(tdb_job *job, const tdb_record_type *type, int64_t batch,
                                    tdb_record_sorter **sorter)
{
    tdb_record_sorter *s = *sorter = tdb_alloc_zero(sizeof *s);
    if (!s)
        return TDB_ENOMEM;
    tdb_record_layout_init(&s->layout, type);
    s->sizes = sizes_for(job, s->layout.form, batch);
    s->job = job;
    tdb_spill_list_init(&s->runs, job);
    pthread_mutex_init(&s->mutex, NULL);
    pthread_cond_init(&s->buffer_returned, NULL);
    return TDB_OK;
}

static uint64_t stir(uint64_t hash, const char *word)
{
    hash = (hash ^ tdb_load_le(word, 8)) * UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
}

static bool is_sample(tdb_radix_form form, const char *record, uint64_t threshold)
{
    uint64_t hash = stir(0, record);
    for (size_t word = 1; word < form.words; word++)
        hash = stir(hash, record + 8 * word);
    return hash <= threshold;
}

static tdb_status add_sample(tdb_record_sorter *s, const char *key, int64_t times)
{
    const size_t size = sample_form(s->layout.form).size;
    pthread_mutex_lock(&s->mutex);
    const bool kept = TDB_LIST_RESERVE(&s->samples, size);
    if (kept) {
        uint8_t *at = (uint8_t *)s->samples.items + s->samples.count;
        tdb_put(tdb_put(at, key, size - sizeof times), &times, sizeof times);
        s->samples.count += size;
    }
    pthread_mutex_unlock(&s->mutex);
    return kept ? TDB_OK : TDB_ENOMEM;
}

static tdb_status take_samples(tdb_record_sorter *s, size_t count, const char *records)
{
    const tdb_radix_form form = s->layout.form;
    const uint64_t threshold = UINT64_MAX / (uint64_t)sample_spacing(&s->sizes);
    for (const char *at = records, *end = at + count * form.size; at < end; at += form.size) {
        if (!is_sample(form, at, threshold))
            continue;
        int64_t times = 1;
        for (; at + form.size < end && !tdb_radix_compare(form, at, at + form.size); times++)
            at += form.size;
        TDB_TRY(add_sample(s, at, times));
    }
    return TDB_OK;
}

static tdb_status make_run(tdb_record_sorter *s, buffer *b)
{
    const tdb_radix_form form = s->layout.form;
    const size_t added = b->count;
    size_t count = added, unused;
    if (count == 0)
        return TDB_OK;
    if (!b->spare && !(b->spare = tdb_alloc_large(b->capacity * form.size)))
        return TDB_ENOMEM;
    b->count = 0;
    char *records = tdb_radix_sort_roughly(form, count, b->records, b->spare);
    TDB_TRY(take_samples(s, count, records));
    TDB_TRY(tdb_combine_duplicates(&s->layout, false, &count, records));
    /* Equal keys seldom meet in a rough order, so a few that do stand for many. Left apart, they
     * could make a range of any size. */
    if (added - count > added / TDB_ROUGHNESS) {
        records = tdb_radix_sort(form, count, records, records == b->spare ? b->records : b->spare);
        TDB_TRY(tdb_combine_duplicates(&s->layout, false, &count, records));
    }
    return tdb_spill_list_put(&s->runs, records, count * form.size, &unused);
}

static tdb_status make_room(tdb_record_sorter *s, buffer *b, size_t wanted)
{
    const size_t size = s->layout.form.size;
    if ((int64_t)b->capacity == s->sizes.run)
        return make_run(s, b);
    const size_t capacity =
        (size_t)tdb_min(tdb_max((int64_t)(8 * b->capacity + wanted), FIRST_CAPACITY), s->sizes.run);
    char *records = tdb_alloc_large(capacity * size);
    if (!records)
        return TDB_ENOMEM;
    if (b->count)
        memcpy(records, b->records, b->count * size);
    tdb_free(b->records);
    b->records = records;
    b->capacity = capacity;
    return TDB_OK;
}

static tdb_status fill_buffer(tdb_record_sorter *s, buffer *b, const tdb_record_columns *columns)
{
    for (size_t done = 0; done < columns->count;) {
        if (b->count == b->capacity)
            TDB_TRY(make_room(s, b, columns->count - done));
        const size_t count = tdb_min_size(columns->count - done, b->capacity - b->count);
        TDB_TRY(tdb_pack_records(&s->layout, columns, done, count,
                                 b->records + b->count * s->layout.form.size));
        b->count += count;
        done += count;
    }
    return TDB_OK;
}

static buffer *take_buffer(tdb_record_sorter *s)
{
    pthread_mutex_lock(&s->mutex);
    while (!s->idle && s->buffer_count == s->sizes.buffers)
        pthread_cond_wait(&s->buffer_returned, &s->mutex);
    buffer *b = s->idle;
    if (b)
        s->idle = b->next;
    else if ((b = tdb_alloc_zero(sizeof *b)))
        s->buffer_count++;
    pthread_mutex_unlock(&s->mutex);
    return b;
}

static void return_buffer(tdb_record_sorter *s, buffer *b)
{
    pthread_mutex_lock(&s->mutex);
    b->next = s->idle;
    s->idle = b;
    pthread_cond_signal(&s->buffer_returned);
    pthread_mutex_unlock(&s->mutex);
}

tdb_status tdb_record_sorter_add(tdb_record_sorter *s, const tdb_record_columns *columns)
{
    assert(!s->finished);
    buffer *b = take_buffer(s);
    if (!b)
        return TDB_ENOMEM;
    s->count += (int64_t)columns->count;
    tdb_status status = fill_buffer(s, b, columns);
    return_buffer(s, b);
    return status;
}

static tdb_status finish_buffer(void *context, int64_t index)
{
    tdb_record_sorter *s = context;
    buffer *b = s->idle;
    while (index--)
        b = b->next;
    return make_run(s, b);
}

static void free_buffers(tdb_record_sorter *s)
{
    for (buffer *b = s->idle; b; b = s->idle) {
        s->idle = b->next;
        tdb_free(b->records);
        tdb_free(b->spare);
        tdb_free(b);
    }
}

static tdb_status cut_at_samples(tdb_record_sorter *s)
{
    const tdb_radix_form form = sample_form(s->layout.form);
    const size_t count = s->samples.count / form.size;
    TDB_TRY(tdb_radix_sort_in_place(form, count, s->samples.items));
    const int64_t length = tdb_record_sorter_typical(s);
    int64_t behind = 0; /* since the last cut */
    for (size_t i = 0; i < count; i++) {
        const char *at = s->samples.items + i * form.size;
        if (behind * sample_spacing(&s->sizes) >= length &&
            tdb_radix_compare(form, at - form.size, at)) {
            if (!TDB_LIST_RESERVE(&s->cuts, form.words))
                return TDB_ENOMEM;
            memcpy(s->cuts.items + s->cuts.count, at, 8 * form.words);
            s->cuts.count += form.words;
            behind = 0;
        }
        behind += (int64_t)tdb_load_le(at + 8 * form.words, 8);
    }
    return TDB_OK;
}

tdb_status tdb_record_sorter_finish(tdb_record_sorter *s)
{
    assert(!s->finished);
    s->finished = true;
    TDB_TRY(tdb_job_run(s->job, &(tdb_tasks){finish_buffer, s, s->buffer_count, "sorting"}));
    free_buffers(s);
    TDB_TRY(tdb_spill_list_seal(&s->runs));
    tdb_status status = cut_at_samples(s);
    tdb_free(s->samples.items);
    memset(&s->samples, 0, sizeof s->samples);
    return status;
}

int64_t tdb_record_sorter_count(const tdb_record_sorter *sorter)
{
    return sorter->count;
}

const tdb_record_layout *tdb_record_sorter_layout(const tdb_record_sorter *sorter)
{
    return &sorter->layout;
}

int64_t tdb_record_sorter_ranges(const tdb_record_sorter *sorter)
{
    return (int64_t)(sorter->cuts.count / sorter->layout.form.words) + 1;
}

int64_t tdb_record_sorter_typical(const tdb_record_sorter *sorter)
{
    return range_length(&sorter->sizes, sorter->count);
}

const uint64_t *tdb_record_sorter_bound(const tdb_record_sorter *sorter, int64_t index)
{
    return index > 0 && index < tdb_record_sorter_ranges(sorter)
               ? sorter->cuts.items + (size_t)(index - 1) * sorter->layout.form.words
               : NULL;
}

/* Where `key` belongs in a run, give or take the run's roughness. */
static size_t place_in_run(tdb_radix_form form, const tdb_spill_item *run, const uint64_t *key)
{
    size_t first = 0;
    for (size_t end = run->size / form.size; first < end;) {
        size_t middle = (first + end) / 2;
        if (tdb_radix_compare(form, run->data + middle * form.size, key) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* The records of a run that may be within the bounds. */
static tdb_bytes slice_of(tdb_radix_form form, const tdb_spill_item *run, const uint64_t *low,
                          const uint64_t *high)
{
    int64_t length = (int64_t)(run->size / form.size);
    int64_t first = low ? tdb_max((int64_t)place_in_run(form, run, low) - TDB_ROUGHNESS, 0) : 0;
    int64_t end =
        high ? tdb_min((int64_t)place_in_run(form, run, high) + TDB_ROUGHNESS, length) : length;
    return (tdb_bytes){(const uint8_t *)run->data + (size_t)first * form.size,
                       (size_t)tdb_max(end - first, 0) * form.size};
}

/* The records within the bounds, in scratch, run after run. */
static tdb_status gather(const tdb_record_sorter *s, const uint64_t *low, const uint64_t *high,
                         size_t *count, char **records)
{
    const tdb_radix_form form = s->layout.form;
    const size_t runs = s->runs.items.count;
    tdb_bytes *slices = tdb_scratch(runs * sizeof *slices);
    if (!slices)
        return TDB_ENOMEM;
    size_t most = 0;
    for (size_t i = 0; i < runs; i++) {
        slices[i] = slice_of(form, &s->runs.items.items[i], low, high);
        most += slices[i].size;
    }
    if (!(*records = tdb_scratch(most)))
        return TDB_ENOMEM;
    *count = 0;
    for (size_t i = 0; i < runs; i++)
        *count += tdb_radix_select(form, slices[i], low, high, *records + *count * form.size);
    return TDB_OK;
}

tdb_status tdb_record_sorter_read_between(const tdb_record_sorter *s, const uint64_t *low,
                                          const uint64_t *high, tdb_record_columns *out)
{
    assert(s->finished);
    const tdb_radix_form form = s->layout.form;
    size_t count;
    char *records;
    TDB_TRY(gather(s, low, high, &count, &records));
    TDB_TRY(tdb_record_columns_create(&s->layout.type, count, out));
    tdb_arena_mark mark = tdb_scratch_mark();
    char *spare = tdb_scratch(count * form.size);
    if (!spare)
        return TDB_ENOMEM;
    records = tdb_radix_sort(form, count, records, spare);
    TDB_TRY(tdb_combine_duplicates(&s->layout, true, &out->count, records));
    tdb_unpack_records(&s->layout, records, out);
    tdb_scratch_release(mark);
    return TDB_OK;
}

tdb_status tdb_record_sorter_read(const tdb_record_sorter *sorter, int64_t range,
                                  tdb_record_columns *out)
{
    return tdb_record_sorter_read_between(sorter, tdb_record_sorter_bound(sorter, range),
                                          tdb_record_sorter_bound(sorter, range + 1), out);
}

void tdb_record_sorter_free(tdb_record_sorter *s)
{
    if (!s)
        return;
    free_buffers(s);
    tdb_spill_list_free(&s->runs);
    tdb_free(s->samples.items);
    tdb_free(s->cuts.items);
    tdb_free(s);
}
