#include "workload.h"

#include <math.h>
#include <sys/statvfs.h>

enum { SMALL_WRITES = 3, ROUNDED_ROWS = 12 };

const char *const step_names[STEP_KINDS] = {"snapshot", "small",   "large",  "compact", "restore",
                                            "abort",    "replace", "forget", "squeeze"};

static const int64_t shape[] = {ROWS, COLUMNS}, chunks[] = {8, 32};

step_kind kind_of(uint64_t step)
{
    return step == 1 ? STEP_REPLACE : (step_kind)((step - 2) % STEP_KINDS);
}

bool compacts(uint64_t step)
{
    return kind_of(step) == STEP_COMPACT || kind_of(step) == STEP_SQUEEZE;
}

/* The first rows stay as they are, so a replacement shares their blocks. */
static void invent(uint64_t seed, tensors *t)
{
    for (int i = seed > 1 ? CELLS / 4 : 0; i < CELLS; i++) {
        t->dense[i] = random_bits(&seed) >> 40;
        t->sparse[i] = t->dense[i] % 4 ? random_bits(&seed) >> 50 : 0;
    }
    for (int i = 0; i < TEXTS; i++)
        t->text[i] = t->sparse[i % 2 ? i : CELLS - 1 - i];
}

/* Every other text becomes a new word, so that runs of the dictionary's index merge. */
static uint64_t new_word(uint64_t step, int cell)
{
    return step << 20 | (uint64_t)cell;
}

void model_advance(model *m)
{
    uint64_t seed = ++m->step;
    switch (kind_of(m->step)) {
    case STEP_SNAPSHOT:
        m->snapshot = m->now;
        m->snapshot_step = m->step - 1;
        break;
    case STEP_LARGE:
        for (int i = 0; i < CELLS; i++) {
            m->now.dense[i] = m->now.dense[i] * 5 + m->step;
            m->now.sparse[i] *= 3;
        }
        for (int i = 0; i < TEXTS / 2; i++)
            m->now.text[2L * i] = new_word(m->step, i);
        break;
    case STEP_RESTORE: m->now = m->snapshot; break;
    case STEP_REPLACE: invent(seed, &m->now); break;
    case STEP_FORGET: m->snapshot_step = 0; break;
    default:
        for (int i = 0; i < SMALL_WRITES; i++) {
            uint64_t cell = random_below(&seed, CELLS);
            m->now.dense[cell] = m->now.sparse[cell] = m->now.text[cell % TEXTS] = m->step;
        }
        memmove(m->now.times, m->now.times + 1, sizeof(uint64_t[RING - 1]));
        m->now.times[RING - 1] = m->step;
    }
}

static tdb_expr *spelled(tdb_txn *txn, int64_t count, const uint64_t *numbers)
{
    static char words[TEXTS][24];
    static const char *texts[TEXTS];
    for (int64_t i = 0; i < count; i++) {
        snprintf(words[i], sizeof words[i], "%" PRIu64, numbers[i]);
        texts[i] = numbers[i] ? words[i] : NULL;
    }
    return tdb_texts(txn, 1, &count, texts);
}

static tdb_status write_texts(tdb_txn *txn, int64_t start, int64_t stride, int64_t count,
                              const uint64_t *numbers)
{
    const tdb_index cells = {TDB_INDEX_SLICE, start, start + stride * count, stride};
    return tdb_assign(tdb_ref(txn, "text"), 1, &cells, spelled(txn, count, numbers));
}

/* A frame counts up from its time, and its row of the sparse `marks` has the time twice. */
static tdb_status create_ring(tdb_txn *txn)
{
    char text[400];
    snprintf(text, sizeof text,
             "create('time', %d, uint64); time.dims = ('time',)\n"
             "create('ring', (%d, %d), uint64, chunks=(4, 64)); ring.dims = ('time', 'x')\n"
             "create('marks', (%d, 2), uint64, sparse=True); marks.dims = ('time', 'y')\n"
             "ring[:] = arange(%d)",
             RING, RING, FRAME, RING, FRAME);
    return tdb_exec(txn, text);
}

static tdb_status turn_ring(tdb_txn *txn, uint64_t step)
{
    char text[200];
    snprintf(text, sizeof text,
             "let now = %" PRIu64 "; append(time, now); append(ring, now + arange(%d))\n"
             "append(marks, [now, now]); trim(ring, 1)",
             step, FRAME);
    return tdb_exec(txn, text);
}

/* A tensor with a tolerance follows some rows of the dense one. Its grid is the whole numbers. */
static float rounded_value(const uint64_t *dense, int cell)
{
    const uint64_t value = dense[CELLS - ROUNDED_ROWS * COLUMNS + cell] % 256;
    return value == 0  ? INFINITY
           : value < 4 ? NAN
                       : (float)(value % 8 + 9UL * (uint64_t)(cell % COLUMNS));
}

static tdb_status write_rounded(tdb_txn *txn, bool replaces)
{
    static uint64_t dense[CELLS];
    static float values[ROUNDED_ROWS * COLUMNS];
    TRY(tdb_read(tdb_ref(txn, "dense"), dense, sizeof dense));
    for (int i = 0; i < ROUNDED_ROWS * COLUMNS; i++)
        values[i] = rounded_value(dense, i) + 0.25F;
    tdb_expr *x =
        tdb_wrap(txn, &(tdb_array){values, TDB_FLOAT32, 2, (int64_t[]){ROUNDED_ROWS, COLUMNS}});
    return replaces ? tdb_store_with("rounded", x, &(tdb_store_options){.tolerance = 0.5})
                    : tdb_assign(tdb_ref(txn, "rounded"), 0, NULL, x);
}

static tdb_status write_small(tdb_txn *txn, uint64_t step)
{
    uint64_t seed = step;
    for (int i = 0; i < SMALL_WRITES; i++) {
        int64_t cell = (int64_t)random_below(&seed, CELLS), at[] = {cell / COLUMNS, cell % COLUMNS};
        TRY(tdb_set(txn, "dense", at, TDB_UINT64, &step));
        TRY(tdb_set(txn, "sparse", at, TDB_UINT64, &step));
        TRY(write_texts(txn, cell % TEXTS, 1, 1, &step));
    }
    TRY(write_rounded(txn, false));
    return turn_ring(txn, step);
}

static tdb_status write_large(tdb_txn *txn, uint64_t step)
{
    char text[80];
    uint64_t words[TEXTS / 2];
    for (int i = 0; i < TEXTS / 2; i++)
        words[i] = new_word(step, i);
    TRY(write_texts(txn, 0, 2, TEXTS / 2, words));
    snprintf(text, sizeof text, "dense *= 5; sparse *= 3; dense += %" PRIu64, step);
    TRY(tdb_exec(txn, text));
    return write_rounded(txn, false);
}

static tdb_status store_in_halves(tdb_dataset *dataset, tdb_expr *x)
{
    const tdb_schema schema = {TDB_UINT64, 2, {ROWS, COLUMNS}, {chunks[0], chunks[1]}};
    const tdb_awaited *awaited;
    TRY(tdb_dataset_add(dataset, &(tdb_variable){"dense", .schema = &schema}));
    TRY(tdb_dataset_write(dataset, &awaited));
    for (int64_t start[2] = {0}; start[0] < ROWS; start[0] += ROWS / 2)
        TRY(tdb_dataset_put(dataset, start, tdb_narrow(x, 0, start[0], ROWS / 2)));
    return tdb_dataset_write(dataset, &awaited);
}

/* The dense one as a draft, in several statements, and the sparse one in a single statement. */
static tdb_status replace(tdb_txn *txn, uint64_t step)
{
    static tensors made;
    tdb_dataset *dataset;
    if (step > 1) {
        TRY(tdb_read(tdb_ref(txn, "dense"), made.dense, sizeof made.dense));
        TRY(tdb_read(tdb_ref(txn, "sparse"), made.sparse, sizeof made.sparse));
    }
    TRY(step > 1 ? TDB_OK : create_ring(txn));
    invent(step, &made);
    TRY(tdb_dataset_open(txn, &(tdb_dataset_options){.if_exists = TDB_IF_EXISTS_ASSIGN}, &dataset));
    const tdb_status status =
        store_in_halves(dataset, tdb_wrap(txn, &(tdb_array){made.dense, TDB_UINT64, 2, shape}));
    tdb_dataset_close(dataset);
    TRY(status);
    TRY(write_rounded(txn, true));
    TRY(tdb_store("text", spelled(txn, TEXTS, made.text), NULL));
    tdb_expr *values = tdb_wrap(txn, &(tdb_array){made.sparse, TDB_UINT64, 2, shape});
    return tdb_store("sparse", tdb_tosparse(values, NULL), NULL);
}

static tdb_status write_step(tdb_txn *txn, uint64_t step)
{
    switch (kind_of(step)) {
    case STEP_SNAPSHOT: return tdb_snapshot_create(txn, "kept");
    case STEP_LARGE: return write_large(txn, step);
    case STEP_RESTORE: return tdb_snapshot_restore(txn, "kept");
    case STEP_REPLACE: return replace(txn, step);
    case STEP_FORGET: return tdb_snapshot_delete(txn, "kept");
    default: return write_small(txn, step);
    }
}

static tdb_status transact(tdb_db *db, uint64_t step)
{
    char text[24];
    tdb_txn *txn;
    tdb_status status;
    if (kind_of(step) == STEP_ABORT) {
        TRY(tdb_begin(db, TDB_WRITE, &txn));
        if (!(status = write_large(txn, step)))
            status = tdb_exec(txn, "lost = sin(arange(40000))");
        tdb_abort(txn);
        TRY(status);
    }
    snprintf(text, sizeof text, "%" PRIu64, step);
    TRY(tdb_begin(db, TDB_WRITE, &txn));
    if (!(status = write_step(txn, step)) && !(status = tdb_attr_set(txn, "dense", "step", text)))
        return tdb_commit(txn);
    tdb_abort(txn);
    return status;
}

tdb_options workload_options(void)
{
    return (tdb_options){.create = true, .memory = 1 << 20};
}

static bool disk_looks_full;

int __real_fstatvfs(int descriptor, struct statvfs *disk);
int __wrap_fstatvfs(int descriptor, struct statvfs *disk);
int __wrap_fstatvfs(int descriptor, struct statvfs *disk)
{
    const int result = __real_fstatvfs(descriptor, disk);
    disk->f_bavail = disk_looks_full ? 0 : disk->f_bavail;
    return result;
}

static tdb_status compact(const char *path, bool in_place, const tdb_options *options)
{
    disk_looks_full = in_place;
    const tdb_status status = tdb_compact(path, options);
    disk_looks_full = false;
    return status;
}

tdb_status perform(const char *path, uint64_t step, const tdb_options *options)
{
    tdb_db *db;
    if (compacts(step))
        TRY(compact(path, kind_of(step) == STEP_SQUEEZE, options));
    TRY(tdb_open(path, options, &db));
    tdb_status status = transact(db, step);
    tdb_close(db);
    return status;
}

static tdb_status compare_tensor(tdb_txn *txn, const char *name, const uint64_t *expected)
{
    static uint64_t values[CELLS];
    uint64_t sum;
    TRY(tdb_read(tdb_reduce("sum", tdb_ref(txn, name), NULL), &sum, sizeof sum));
    for (int i = 0; i < CELLS; i++)
        sum -= expected[i];
    REQUIRE(sum == 0, "'%s' has the wrong sum", name);
    TRY(tdb_read(tdb_ref(txn, name), values, sizeof values));
    REQUIRE(!memcmp(values, expected, sizeof values), "'%s' has wrong values", name);
    return TDB_OK;
}

static bool same_float(float a, float b)
{
    return a == b || (isnan(a) && isnan(b));
}

static tdb_status compare_rounded(tdb_txn *txn, const uint64_t *dense)
{
    static float values[ROUNDED_ROWS * COLUMNS];
    TRY(tdb_read(tdb_ref(txn, "rounded"), values, sizeof values));
    for (int i = 0; i < ROUNDED_ROWS * COLUMNS; i++) {
        const float expected = rounded_value(dense, i);
        REQUIRE(same_float(values[i], expected), "a rounded value is %g, not %g", values[i],
                expected);
    }
    return TDB_OK;
}

static bool require_next_text(void *next, const char *text)
{
    const uint64_t expected = *(*(const uint64_t **)next)++;
    REQUIRE(text ? expected && strtoull(text, NULL, 10) == expected : !expected,
            "a text is %s, not %" PRIu64, text ? text : "missing", expected);
    return true;
}

static tdb_status compare_texts(tdb_txn *txn, const uint64_t *expected)
{
    const uint64_t *next = expected;
    TRY(tdb_read_texts(tdb_ref(txn, "text"), require_next_text, &next));
    REQUIRE(next == expected + TEXTS, "there are %td texts", next - expected);
    return TDB_OK;
}

static tdb_status compare_ring(tdb_txn *txn, const uint64_t *expected)
{
    uint64_t times[RING], frames[RING][FRAME], marks[RING][2];
    TRY(tdb_read(tdb_ref(txn, "time"), times, sizeof times));
    TRY(tdb_read(tdb_ref(txn, "ring"), frames, sizeof frames));
    TRY(tdb_read(tdb_ref(txn, "marks"), marks, sizeof marks));
    for (int row = 0; row < RING; row++) {
        const uint64_t time = expected[row];
        REQUIRE(times[row] == time && marks[row][0] == time && marks[row][1] == time,
                "the ring is out of step");
        for (int i = 0; i < FRAME; i++)
            REQUIRE(frames[row][i] == time + (uint64_t)i, "the ring has wrong values");
    }
    return TDB_OK;
}

static bool require_step(void *step, const char *text)
{
    REQUIRE(strtoull(text, NULL, 10) == *(uint64_t *)step, "the attribute is of step %s", text);
    return true;
}

static tdb_status compare_view(tdb_db *db, const char *snapshot, const tensors *t, uint64_t step)
{
    tdb_txn *txn;
    TRY(snapshot ? tdb_begin_at(db, snapshot, &txn) : tdb_begin(db, TDB_READ, &txn));
    REQUIRE(tdb_txn_version(txn) == step, "version %" PRIu64 " is not %" PRIu64,
            tdb_txn_version(txn), step);
    tdb_status status = TDB_OK;
    if (step && !(status = compare_tensor(txn, "dense", t->dense)) &&
        !(status = compare_tensor(txn, "sparse", t->sparse)) &&
        !(status = compare_rounded(txn, t->dense)) && !(status = compare_texts(txn, t->text)) &&
        !(status = compare_ring(txn, t->times)))
        status = tdb_attr_get(txn, "dense", "step", require_step, &step);
    tdb_abort(txn);
    return status;
}

/* The ring's tensors come last. Their frames come and go, and never change. */
static bool note_difference(void *found, const tdb_difference *d)
{
    static const char *const names[] = {"dense", "sparse", "text", "rounded"};
    size_t index = 0;
    while (index < 4 && strcmp(d->name, names[index]) != 0)
        index++;
    ((int64_t *)found)[index] += d->attribute ? 0 : d->cells;
    return true;
}

static int64_t differing(int count, const uint64_t *a, const uint64_t *b)
{
    int64_t cells = 0;
    for (int i = 0; i < count; i++)
        cells += a[i] != b[i];
    return cells;
}

static int64_t rounded_differing(const tensors *then, const tensors *now)
{
    int64_t cells = 0;
    for (int i = 0; i < ROUNDED_ROWS * COLUMNS; i++)
        cells += !same_float(rounded_value(then->dense, i), rounded_value(now->dense, i));
    return cells;
}

static tdb_status compare_differences(tdb_db *db, const tensors *then, const tensors *now)
{
    const int64_t expected[] = {
        differing(CELLS, then->dense, now->dense), differing(CELLS, then->sparse, now->sparse),
        differing(TEXTS, then->text, now->text), rounded_differing(then, now), 0};
    int64_t found[5] = {0};
    tdb_txn *txn;
    TRY(tdb_begin(db, TDB_READ, &txn));
    const tdb_status status = tdb_snapshot_diff(txn, "kept", NULL, note_difference, found, NULL);
    tdb_abort(txn);
    REQUIRE(status || !memcmp(found, expected, sizeof found), "diff miscounts the changed cells");
    return status;
}

tdb_status compare(tdb_db *db, const model *m)
{
    TRY(compare_view(db, NULL, &m->now, m->step));
    tdb_status status = compare_view(db, "kept", &m->snapshot, m->snapshot_step);
    if (!status)
        status = compare_differences(db, &m->snapshot, &m->now);
    return !m->snapshot_step && status == TDB_ENOTFOUND ? TDB_OK : status;
}

bool require_state(const char *path, model *m, bool or_next)
{
    tdb_db *db;
    uint64_t version;
    MUST(tdb_open(path, &(tdb_options){.create = m->step == 0, .threads = 1}, &db));
    MUST(tdb_poll(db, &version));
    bool moved = or_next && version == m->step + 1;
    if (moved)
        model_advance(m);
    MUST(compare(db, m));
    MUST(tdb_verify(db, NULL, NULL));
    tdb_close(db);
    return moved;
}
