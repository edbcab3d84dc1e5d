/* Sparse pages with a few bytes changed under valid checksums, then read whole and in parts. */
#include "codec/codec.h"
#include "expr/expr.h"
#include "fuzz.h"
#include "sparse/page.h"
#include "txn/txn.h"

static const char setup[] = "let v = uniform(0, 1, 30000)\n"
                            "runs = tosparse(where(v < 0.4, v, 0).reshape(10, 3000))\n"
                            "rows = tosparse((v < 0.4).reshape(1000, 30))\n"
                            "cube = tosparse((v < 0.4).reshape(6, 50, 100))\n"
                            "small = tosparse(eye(40))\n"
                            "create('wide', (1000, 3000000), bool, sparse=True)\n"
                            "wide[:, ::100000] = rows";

static const char *const names[] = {"runs", "rows", "cube", "small", "wide"};

enum { LARGEST = 1 << 18, LISTING = 8, ENTRY = 12, END = 64 };

/* The index and the starts of the columns matter most, so offsets count from those. */
static void spoil(uint8_t *bytes, size_t size, const size_t *starts, size_t count, tdb_bytes *in)
{
    while (in->size >= 4) {
        const size_t start = starts[tdb_take_le(in, 1) % count];
        const size_t at = (start + tdb_take_le(in, 2)) % size;
        bytes[at] ^= (uint8_t)tdb_take_le(in, 1);
    }
}

static void seal(uint8_t *bytes, const size_t *starts, size_t columns)
{
    for (size_t i = 0; i < columns; i++) {
        tdb_bytes column = {bytes + starts[i], starts[i + 1] - starts[i]};
        if (i < columns - 1 && column.size > END && tdb_checks_its_parts(column))
            tdb_take_bytes(&column, column.size - END);
        tdb_put_le(bytes + LISTING + ENTRY * i + 4, tdb_checksum(column.data, column.size, 0), 8);
    }
    tdb_put_le(bytes + starts[0] - 8, tdb_checksum(bytes, starts[0] - 8, 0), 8);
}

static void rewrite(tdb_stored *tensor, tdb_head *head, tdb_bytes *in)
{
    static uint8_t bytes[LARGEST];
    const tdb_head old = *head;
    tdb_page page;
    tdb_bytes payload;
    if (tdb_page_open(&page, tensor, head, true) ||
        tdb_block_payload(tensor, head, false, &payload))
        __builtin_trap();
    size_t starts[TDB_MAX_RANK + 4], columns = 0;
    if (page.runs)
        starts[columns++] = (size_t)(page.lengths.bytes.data - payload.data);
    for (int axis = 0; axis < page.rank; axis++)
        starts[columns++] = (size_t)(page.gaps[axis].bytes.data - payload.data);
    starts[columns++] = (size_t)(page.values.bytes.data - payload.data);
    if (page.indexed)
        starts[columns++] = (size_t)(page.presence.bytes.data - payload.data);
    starts[columns] = payload.size;
    spoil(memcpy(bytes, payload.data, payload.size), payload.size, starts, columns + 1, in);
    if (page.indexed)
        seal(bytes, starts, columns);
    fuzz_judge(tdb_block_put(tensor, &old, head, (tdb_bytes){bytes, payload.size}));
}

static void read_page(const tdb_stored *tensor, const tdb_head *head, const tdb_wanted *wanted)
{
    tdb_columns entries;
    fuzz_judge(tdb_columns_create(&entries, tensor->schema.rank,
                                  tdb_dtype_size(tensor->schema.dtype),
                                  (size_t)head->summary.cells));
    fuzz_accepted = !tdb_page_load(tensor, head, wanted, &entries);
    if (!fuzz_accepted)
        return;
    for (int axis = 0; axis < entries.rank; axis++)
        for (size_t i = 0; i < entries.count; i++)
            if (entries.at[axis][i] < head->low[axis] || entries.at[axis][i] > head->high[axis])
                __builtin_trap();
    if (!wanted)
        fuzz_accepted = !tdb_page_verify_index(tensor, head, &entries);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tdb_bytes in = {data, tdb_min_size(size, 48)};
    tdb_txn *txn = fuzz_begin(setup);
    const tdb_arena_mark mark = tdb_scratch_mark();
    const tdb_expr *x = tdb_query(txn, names[tdb_take_le(&in, 1) % TDB_COUNT_OF(names)]);
    tdb_stored *tensor = &x->tensor->now.stored;
    tdb_region region = {x->rank};
    int64_t high[TDB_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        region.start[axis] = (int64_t)tdb_take_le(&in, 2) % x->shape[axis];
        region.count[axis] =
            1 + (int64_t)tdb_take_le(&in, 2) % (x->shape[axis] - region.start[axis]);
        region.step[axis] = 1;
        high[axis] = region.start[axis] + region.count[axis] - (axis < x->rank - 1);
    }
    tdb_head head;
    fuzz_judge(tdb_page_from(tensor, region.start, &head));
    rewrite(tensor, &head, &in);
    fuzz_judge(tdb_statement_end(txn, TDB_OK));
    read_page(tensor, &head, NULL);
    read_page(tensor, &head, &(tdb_wanted){&region, region.start, high});
    tdb_scratch_release(mark);
    tdb_abort(txn);
    return 0;
}
