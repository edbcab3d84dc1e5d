/* Random histories against a model: whatever holds a version keeps its values, and nothing else
 * keeps its space. */
#include <stdio.h>
#include <unistd.h>

#include "support.h"

STORE_SUITE(history);

enum { CELLS = 200, KEEPERS = 4 };

typedef struct state {
    bool exists;
    int64_t cells[CELLS];
} state;

typedef struct world {
    state now, snapshots[KEEPERS];
    bool named[KEEPERS];
} world;

typedef struct value {
    tdb_expr *x;
    state expected;
} value;

typedef struct reader {
    tdb_txn *txn;
    state expected;
} reader;

static const char *const names[KEEPERS] = {"a", "b", "c", "d"};

static void expect_values(tdb_expr *x, const state *expected)
{
    int64_t cells[CELLS];
    MUST_FAIL(tdb_read(x, cells, sizeof cells), expected->exists ? TDB_OK : TDB_ENOTFOUND);
    cr_assert(!expected->exists || !memcmp(cells, expected->cells, sizeof cells));
}

static void expect_state(tdb_txn *txn, const state *expected)
{
    const size_t mark = tdb_mark(txn);
    expect_values(tdb_ref(txn, "a"), expected);
    tdb_rewind(txn, mark);
}

static void write_at_random(tdb_txn *txn, state *now, uint64_t *seed)
{
    int start = (int)(next_random(seed) % CELLS),
        end = start + (int)(next_random(seed) % (CELLS - start));
    int number = (int)(next_random(seed) % 3); /* zero erases blocks */
    const bool sparse = next_random(seed) % 4 == 0;
    char text[64];
    if (!now->exists)
        MUST(tdb_create(txn, "a", &(tdb_schema){TDB_INT64, 1, {CELLS}, {sparse ? 0 : 2}, sparse}));
    *now = now->exists ? *now : (state){true};
    snprintf(text, sizeof text, "a[%d:%d] = %d", start, end, number);
    MUST(tdb_exec(txn, text));
    while (start < end)
        now->cells[start++] = number;
}

/* Values that are mostly the old ones, whole or as a dataset in two blocks, which may be given up.
 */
static void replace_at_random(tdb_txn *txn, state *now, uint64_t *seed)
{
    const tdb_schema schema = {TDB_INT64, 1, {CELLS}, .sparse = next_random(seed) % 4 == 0};
    const int64_t cut = 1 + (int64_t)(next_random(seed) % (CELLS - 1));
    const uint64_t way = next_random(seed) % 3;
    const size_t mark = tdb_mark(txn);
    state next = *now;
    for (uint64_t changes = next_random(seed) % 4; changes--;)
        next.cells[next_random(seed) % CELLS] = (int64_t)(next_random(seed) % 3);
    tdb_expr *x = tdb_wrap(txn, &(tdb_array){next.cells, TDB_INT64, 1, schema.shape});
    if (way == 0) {
        MUST(tdb_store("a", schema.sparse ? tdb_tosparse(x, NULL) : x, NULL));
    } else {
        tdb_dataset *dataset;
        const tdb_awaited *awaited;
        tdb_info unused;
        MUST(tdb_dataset_open(txn, &(tdb_dataset_options){.if_exists = TDB_IF_EXISTS_ASSIGN},
                              &dataset));
        MUST(tdb_dataset_add(dataset, &(tdb_variable){"a", .schema = &schema}));
        MUST(tdb_dataset_write(dataset, &awaited));
        MUST(tdb_dataset_put(dataset, &cut, tdb_narrow(x, 0, cut, CELLS - cut)));
        MUST(tdb_describe(txn, ".draft-1", &unused)); /* which merges its small writes */
        expect_state(txn, now);
        if (way == 1) {
            MUST(tdb_dataset_put(dataset, &(int64_t){0}, tdb_narrow(x, 0, 0, cut)));
            MUST(tdb_dataset_write(dataset, &awaited));
        }
        tdb_dataset_close(dataset);
    }
    tdb_rewind(txn, mark);
    *now = way == 2 ? *now : next;
}

static void drop_value(value *v)
{
    if (v->x)
        expect_values(v->x, &v->expected);
    tdb_release(v->x);
    v->x = NULL;
}

static void fix_value(tdb_txn *txn, const char *query, const state *now, value *v)
{
    const size_t mark = tdb_mark(txn);
    *v = (value){tdb_retain(tdb_fix(tdb_query(txn, query))), *now};
    tdb_rewind(txn, mark);
}

static void act_at_random(tdb_txn *txn, world *w, value *values, uint64_t *seed)
{
    const uint64_t which = next_random(seed) % KEEPERS, action = next_random(seed) % 16;
    if (action < 2) {
        MUST((w->named[which] ? tdb_snapshot_delete : tdb_snapshot_create)(txn, names[which]));
        w->named[which] = !w->named[which];
        w->snapshots[which] = w->now;
    } else if (action == 2 && w->named[which]) {
        MUST(tdb_snapshot_restore(txn, names[which]));
        w->now = w->snapshots[which];
    } else if (action == 3 && w->now.exists) {
        MUST(tdb_drop(txn, "a"));
        w->now.exists = false;
    } else if (action < 8) {
        drop_value(&values[which]);
        if (action < 7)
            fix_value(txn, action == 6 ? "(a[::-1] * 2 - a[::-1])[::-1]" : "a", &w->now,
                      &values[which]);
    } else if (action < 11 && w->now.exists) {
        replace_at_random(txn, &w->now, seed);
    } else {
        write_at_random(txn, &w->now, seed);
    }
}

static void transact_at_random(world *committed, uint64_t *seed)
{
    world w = *committed;
    value values[KEEPERS] = {0};
    tdb_txn *txn = begin(TDB_WRITE);
    const uint64_t most = next_random(seed) % 8 ? 4 : 60;
    for (uint64_t actions = 1 + next_random(seed) % most; actions--;)
        act_at_random(txn, &w, values, seed);
    expect_state(txn, &w.now);
    for (int i = 0; i < KEEPERS / 2; i++)
        drop_value(&values[i]);
    if (next_random(seed) % 6) {
        MUST(tdb_commit(txn));
        *committed = w;
    } else {
        tdb_abort(txn);
    }
}

static void expect_world(tdb_db *db, const world *w)
{
    tdb_txn *txn;
    for (int i = 0; i < KEEPERS; i++) {
        MUST_FAIL(tdb_begin_at(db, names[i], &txn), w->named[i] ? TDB_OK : TDB_ENOTFOUND);
        if (txn)
            expect_state(txn, &w->snapshots[i]);
        tdb_abort(txn);
    }
    MUST(tdb_begin(db, TDB_READ, &txn));
    expect_state(txn, &w->now);
    tdb_abort(txn);
    MUST(tdb_verify(db, NULL, NULL));
}

static void expect_backup(const world *w)
{
    tdb_db *copy;
    MUST(tdb_backup(test_db, "copy.tdb", true));
    MUST(tdb_open("copy.tdb", NULL, &copy));
    expect_world(copy, w);
    tdb_close(copy);
    cr_assert(!unlink("copy.tdb"));
}

static void replace_reader(reader *r, const world *w, uint64_t *seed)
{
    const uint64_t which = next_random(seed) % KEEPERS;
    tdb_abort(r->txn);
    *r = (reader){.expected = w->named[which] ? w->snapshots[which] : w->now};
    MUST(w->named[which] ? tdb_begin_at(test_db, names[which], &r->txn)
                         : tdb_begin(test_db, TDB_READ, &r->txn));
}

static void expect_all_space_back(const world *w)
{
    tdb_db_info info;
    tdb_txn *txn = begin(TDB_WRITE);
    for (int i = 0; i < KEEPERS; i++)
        MUST(w->named[i] ? tdb_snapshot_delete(txn, names[i]) : TDB_OK);
    MUST(tdb_exec(txn, "a = 0"));
    MUST(tdb_commit(txn));
    run("a = 1");
    MUST(tdb_describe_db(test_db, &info));
    cr_assert_leq(info.bytes - info.free_bytes, 3 * 4096); /* the two headers and one leaf */
}

Test(history, any_matches_a_model)
{
    world committed = {0};
    reader readers[KEEPERS] = {0};
    uint64_t seed = 6;
    cr_assert(!chdir(test_folder));
    reopen_with((tdb_options){.memory = 1 << 20});
    for (int round = 0; round < 300; round++) {
        transact_at_random(&committed, &seed);
        expect_world(test_db, &committed);
        for (int i = 0; i < KEEPERS; i++) {
            if (readers[i].txn)
                expect_state(readers[i].txn, &readers[i].expected);
            if (next_random(&seed) % (2U << i) == 0)
                replace_reader(&readers[i], &committed, &seed);
        }
        if (round % 20 == 0)
            expect_backup(&committed);
    }
    for (int i = 0; i < KEEPERS; i++)
        tdb_abort(readers[i].txn);
    expect_all_space_back(&committed);
}

static tdb_dataset *begin_replacing(tdb_txn *txn)
{
    const tdb_schema schema = {TDB_INT64, 1, {4}};
    const tdb_awaited *awaited;
    tdb_dataset *dataset;
    MUST(
        tdb_dataset_open(txn, &(tdb_dataset_options){.if_exists = TDB_IF_EXISTS_ASSIGN}, &dataset));
    MUST(tdb_dataset_add(dataset, &(tdb_variable){"a", .schema = &schema}));
    MUST(tdb_dataset_write(dataset, &awaited));
    MUST(tdb_dataset_put(dataset, &(int64_t){0}, tdb_query(txn, "[7, 7]")));
    return dataset;
}

Test(history, a_half_written_replacement_never_lasts)
{
    static const char *const writes[] = {"a[0] = 5", "a[[0]] += 5", "resize(a, 2)",
                                         "rename(a, 'b')"};
    run("a = arange(4)");
    for (size_t i = 0; i < sizeof writes / sizeof *writes; i++) {
        tdb_txn *txn = begin(TDB_WRITE);
        tdb_dataset *dataset = begin_replacing(txn);
        MUST_FAIL(tdb_snapshot_create(txn, "s"), TDB_EMISUSE);
        MUST_FAIL(tdb_exec(txn, writes[i]) ? TDB_EMISUSE : tdb_txn_status(txn), TDB_EMISUSE);
        tdb_dataset_close(dataset);
        MUST_FAIL(tdb_commit(txn), TDB_EMISUSE);
    }
    cr_assert_eq(number("sum(a)"), 6);

    tdb_txn *txn = begin(TDB_WRITE);
    tdb_dataset *dataset = begin_replacing(txn);
    MUST(tdb_exec(txn, "a = a * 2"));
    tdb_dataset_close(dataset);
    MUST(tdb_commit(txn));
    cr_assert_eq(number("sum(a)"), 12);
    MUST(tdb_verify(test_db, NULL, NULL));
}
