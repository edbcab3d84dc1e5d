/* The external sort on records that are not coordinates, against qsort() with C's comparisons. */
#include "sort/sorter.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/shape.h"
#include "kernel/kernel.h"
#include "support.h"

STORE_SUITE(sorter);

enum { COUNT = 30000, PIECE = 1000, BATCH = 64, MEMORY = 256 << 10 };

typedef struct sorting {
    tdb_job job;
    tdb_record_type type;
    tdb_record_sorter *sorter;
    tdb_record_columns in, out;
    size_t key_sizes[TDB_MOST_KEYS];
    tdb_arena arena;
} sorting;

static void start(sorting *s, int threads, tdb_record_type type)
{
    *s = (sorting){.type = type};
    tdb_job_init(&s->job, &(tdb_options){.threads = threads, .memory = MEMORY}, test_folder);
    for (int key = 0; key < type.key_count; key++) {
        s->key_sizes[key] = type.keys[key].dtype ? tdb_dtype_size(type.keys[key].dtype) : 8;
        s->in.keys[key] = tdb_arena_zero(&s->arena, COUNT * s->key_sizes[key]);
        s->out.keys[key] = tdb_arena_zero(&s->arena, COUNT * s->key_sizes[key]);
    }
    s->in.payloads = tdb_arena_zero(&s->arena, COUNT * type.payload_size);
    s->out.payloads = tdb_arena_zero(&s->arena, COUNT * type.payload_size);
    MUST(tdb_record_sorter_create(&s->job, &type, BATCH, &s->sorter));
}

static void end(sorting *s)
{
    tdb_record_sorter_free(s->sorter);
    tdb_arena_free(&s->arena);
    cr_assert_eq(s->job.held, 0);
}

static tdb_status add_piece(void *context, int64_t piece)
{
    const sorting *s = context;
    const size_t first = (size_t)piece * PIECE;
    tdb_record_columns part = {PIECE, .first_position = (int64_t)first};
    for (int key = 0; key < s->type.key_count; key++)
        part.keys[key] = (char *)s->in.keys[key] + first * s->key_sizes[key];
    part.payloads = (char *)s->in.payloads + first * s->type.payload_size;
    return tdb_record_sorter_add(s->sorter, &part);
}

static void collect(sorting *s, const tdb_record_columns *range)
{
    const tdb_sort_cost cost = tdb_record_sorter_cost(&s->job, &s->type, BATCH, COUNT);
    cr_assert_leq(range->count * tdb_record_column_bytes(&s->type), (size_t)cost.reading);
    cr_assert_leq(s->out.count + range->count, COUNT);
    for (int key = 0; key < s->type.key_count; key++)
        memcpy((char *)s->out.keys[key] + s->out.count * s->key_sizes[key], range->keys[key],
               range->count * s->key_sizes[key]);
    memcpy((char *)s->out.payloads + s->out.count * s->type.payload_size, range->payloads,
           range->count * s->type.payload_size);
    s->out.count += range->count;
}

static void sort(sorting *s)
{
    MUST(tdb_job_run(&s->job, &(tdb_tasks){add_piece, s, COUNT / PIECE}));
    MUST(tdb_record_sorter_finish(s->sorter));
    for (int64_t index = 0; index < tdb_record_sorter_ranges(s->sorter); index++) {
        const tdb_arena_mark mark = tdb_scratch_mark();
        tdb_record_columns range;
        MUST(tdb_record_sorter_read(s->sorter, index, &range));
        collect(s, &range);
        tdb_scratch_release(mark);
    }
}

/* Any bits, but half are one of a few values, so that there are ties and special floats. */
static void fill_with_values(tdb_dtype dtype, char *values)
{
    static const double few[] = {0, -0.0, 1, -1, NAN, -NAN, INFINITY, -INFINITY};
    const tdb_dtype part = tdb_real_dtype(dtype);
    const size_t size = tdb_dtype_size(part);
    uint64_t state = dtype;
    for (size_t at = 0; at < COUNT * tdb_dtype_size(dtype); at += size) {
        tdb_scalar value = {.u64 = next_random(&state)};
        if (dtype == TDB_BOOL || next_random(&state) % 2)
            value = tdb_scalar_cast(part, TDB_FLOAT64, &few[value.u64 % TDB_COUNT_OF(few)]);
        memcpy(values + at, &value, size);
    }
}

static int compare_floats(double a, double b)
{
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

/* The order that numpy.sort documents. */
static int compare_values(tdb_dtype dtype, const void *left, const void *right)
{
    const tdb_dtype wide = tdb_is_inexact(dtype) ? TDB_COMPLEX128 : tdb_widest_dtype(dtype);
    const tdb_scalar a = tdb_scalar_cast(wide, dtype, left),
                     b = tdb_scalar_cast(wide, dtype, right);
    if (wide == TDB_UINT64)
        return (a.u64 > b.u64) - (a.u64 < b.u64);
    if (wide == TDB_INT64)
        return (a.i64 > b.i64) - (a.i64 < b.i64);
    int order = 2 * (!isnan(b.c128[0]) - !isnan(a.c128[0])) + !isnan(b.c128[1]) - !isnan(a.c128[1]);
    for (int part = 0; !order && part < 2; part++)
        order = compare_floats(a.c128[part], b.c128[part]);
    return order;
}

static const char *value_at(const sorting *s, const tdb_record_columns *columns, int key, int64_t i)
{
    return (const char *)columns->keys[key] + (size_t)i * s->key_sizes[key];
}

static int compare_positions(const void *left, const void *right, void *context)
{
    const sorting *s = context;
    const int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    const tdb_sort_key *key = &s->type.keys[0];
    const int order =
        compare_values(key->dtype, value_at(s, &s->in, 0, a), value_at(s, &s->in, 0, b));
    return order == 0 ? (a > b) - (a < b) : key->kind == TDB_SORT_ASCENDING ? order : -order;
}

Test(sorter, is_a_stable_argsort_of_every_dtype)
{
    static int64_t expected[COUNT];
    for (tdb_dtype dtype = TDB_BOOL; dtype <= TDB_COMPLEX128; dtype++)
        for (int descends = 0; descends < 2; descends++) {
            const tdb_sort_key value = {descends ? TDB_SORT_DESCENDING : TDB_SORT_ASCENDING,
                                        .dtype = dtype};
            sorting s;
            start(&s, 3, (tdb_record_type){2, {value, {TDB_SORT_POSITION, COUNT}}});
            fill_with_values(dtype, s.in.keys[0]);
            sort(&s);
            cr_assert_gt(tdb_record_sorter_ranges(s.sorter), 10);
            for (int64_t i = 0; i < COUNT; i++)
                expected[i] = i;
            qsort_r(expected, COUNT, sizeof *expected, compare_positions, &s);
            cr_assert_eq(s.out.count, COUNT);
            cr_assert_arr_eq(s.out.keys[1], expected, sizeof expected, "%s", tdb_dtype_name(dtype));
            int changed = 0;
            for (int64_t i = 0; i < COUNT; i++)
                changed += compare_values(dtype, value_at(&s, &s.out, 0, i),
                                          value_at(&s, &s.in, 0, expected[i])) != 0;
            cr_assert_eq(changed, 0, "%s", tdb_dtype_name(dtype));
            end(&s);
        }
}

Test(sorter, counts_the_values_of_each_lane)
{
    enum { LANES = 7, VALUES = 500 };
    static int64_t expected[LANES][VALUES];
    sorting s;
    start(&s, 4,
          (tdb_record_type){2,
                            {{TDB_SORT_INDEX, LANES}, {TDB_SORT_ASCENDING, .dtype = TDB_FLOAT32}},
                            sizeof(int64_t),
                            TDB_DUPLICATES_SUM,
                            TDB_INT64});
    uint64_t state = 1;
    for (size_t i = 0; i < COUNT; i++) {
        const int lane = (int)(next_random(&state) % LANES),
                  value = i % 2 ? 3 : (int)(next_random(&state) % VALUES);
        ((int64_t *)s.in.keys[0])[i] = lane;
        ((float *)s.in.keys[1])[i] = (float)(value - 250) / 4;
        ((int64_t *)s.in.payloads)[i] = 1;
        expected[lane][value]++;
    }
    sort(&s);
    size_t at = 0, wrong = 0;
    for (int lane = 0; lane < LANES; lane++)
        for (int value = 0; value < VALUES; at += expected[lane][value++] != 0)
            wrong += expected[lane][value] &&
                     (((int64_t *)s.out.keys[0])[at] != lane ||
                      ((float *)s.out.keys[1])[at] != (float)(value - 250) / 4 ||
                      ((int64_t *)s.out.payloads)[at] != expected[lane][value]);
    cr_assert(at == s.out.count && !wrong);
    end(&s);
}

Test(sorter, keeps_the_last_payload_of_any_size)
{
    enum { SIZE = 37, KEYS = 1 << 16 };
    static size_t last[KEYS]; /* 1 + its position */
    sorting s;
    start(&s, 1,
          (tdb_record_type){
              1, {{TDB_SORT_DESCENDING, .dtype = TDB_UINT16}}, SIZE, TDB_DUPLICATES_LAST});
    uint64_t state = 2;
    char *payloads = s.in.payloads;
    for (size_t i = 0; i < COUNT; i++)
        last[((uint16_t *)s.in.keys[0])[i] = (uint16_t)(next_random(&state) % 9000 * 7)] = i + 1;
    for (size_t i = 0; i < (size_t)COUNT * SIZE; i++)
        payloads[i] = (char)next_random(&state);
    sort(&s);
    size_t at = 0, wrong = 0;
    for (size_t key = KEYS; key--; at += last[key] != 0)
        wrong += last[key] && (((uint16_t *)s.out.keys[0])[at] != key ||
                               memcmp((char *)s.out.payloads + at * SIZE,
                                      payloads + (last[key] - 1) * SIZE, SIZE) != 0);
    cr_assert(at == s.out.count && !wrong);
    end(&s);
}

Test(sorter, cuts_alike_on_any_threads_and_spills_what_it_said)
{
    const tdb_record_type type = {
        2, {{TDB_SORT_ASCENDING, .dtype = TDB_FLOAT64}, {TDB_SORT_POSITION, COUNT}}, 4};
    sorting one, many;
    start(&one, 1, type);
    start(&many, 16, type);
    for (sorting *s = &one; s; s = s == &one ? &many : NULL) {
        fill_with_values(TDB_FLOAT64, s->in.keys[0]);
        sort(s);
        const tdb_sort_cost cost = tdb_record_sorter_cost(&s->job, &type, BATCH, COUNT);
        cr_assert_eq(cost.runs, COUNT * (8 + 8 + 4));
        cr_assert_gt(cost.runs, MEMORY);
        cr_assert_leq(s->job.held, MEMORY / TDB_SHARE_SPILLS);
    }
    const int64_t ranges = tdb_record_sorter_ranges(one.sorter);
    cr_assert_eq(tdb_record_sorter_ranges(many.sorter), ranges);
    for (int64_t i = 1; i < ranges; i++)
        cr_assert_arr_eq(tdb_record_sorter_bound(one.sorter, i),
                         tdb_record_sorter_bound(many.sorter, i), 16);
    end(&one);
    end(&many);
}

Test(sorter, refuses_a_position_past_its_length)
{
    sorting s;
    start(&s, 1, (tdb_record_type){1, {{TDB_SORT_POSITION, PIECE}}});
    MUST(add_piece(&s, 0));
    MUST_FAIL(add_piece(&s, 1), TDB_EINDEX);
    end(&s);
}
