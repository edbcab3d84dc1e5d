/* Damages each field of the headers, the index and the free list in turn. Every read must be right
 * or fail, every write must be whole or fail, and what could be read before must be afterwards.
 * usage: proof_damage_fields [SHOTS_AT_EACH_FIELD [PART_OF_A_FIELD'S_NAME]] */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "targets.h"

enum { TENSORS = 60, SMALL = 16, LARGE = 640, EDITS = 110, PATIENCE = 60 };

static const tdb_options options = {.create = true, .threads = 1, .memory = 1 << 20};

/* Each tensor's values and its attribute follow from one number, which is 0 if it is absent. */
typedef struct model {
    uint64_t seeds[TENSORS];
} model;

/* Long names make a deep tree of few keys. */
typedef struct name {
    char text[201];
} name;

static name name_of(int tensor)
{
    name n;
    snprintf(n.text, sizeof n.text, "t%02d_%0196d", tensor, 0);
    return n;
}

/* Every fourth has values that take pages of their own. */
static int64_t length_of(int tensor)
{
    return tensor % 4 ? SMALL : LARGE;
}

static void invent(uint64_t seed, uint64_t *values, int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        values[i] = random_bits(&seed);
}

static tdb_status write_tensor(tdb_txn *txn, int tensor, uint64_t seed)
{
    uint64_t values[LARGE];
    char text[24];
    const name n = name_of(tensor);
    const int64_t length = length_of(tensor), chunk = length / 2;
    if (!seed)
        return tdb_drop(txn, n.text);
    invent(seed, values, length);
    snprintf(text, sizeof text, "%" PRIu64, seed);
    TRY(tdb_store(n.text, tdb_wrap(txn, &(tdb_array){values, TDB_UINT64, 1, &length}), &chunk));
    return tdb_attr_set(txn, n.text, n.text, text);
}

static tdb_status change(tdb_db *db, model *m, const model *next)
{
    tdb_txn *txn;
    tdb_status status = TDB_OK;
    TRY(tdb_begin(db, TDB_WRITE, &txn));
    for (int i = 0; i < TENSORS && !status; i++)
        if (next->seeds[i] != m->seeds[i])
            status = write_tensor(txn, i, next->seeds[i]);
    if (status)
        tdb_abort(txn);
    else if (!(status = tdb_commit(txn)))
        *m = *next;
    return status;
}

static bool require_seed(void *seed, const char *text)
{
    REQUIRE(strtoull(text, NULL, 10) == *(uint64_t *)seed, "an attribute is wrong");
    return true;
}

static tdb_status read_tensor(tdb_txn *txn, int tensor, uint64_t seed)
{
    uint64_t values[LARGE], expected[LARGE];
    const name n = name_of(tensor);
    const size_t size = (size_t)length_of(tensor) * sizeof *values;
    TRY(tdb_read(tdb_ref(txn, n.text), values, size));
    invent(seed, expected, length_of(tensor));
    REQUIRE(!memcmp(values, expected, size), "tensor %d has wrong values", tensor);
    return tdb_attr_get(txn, n.text, n.text, require_seed, &seed);
}

/* Returns whether a call succeeded. It may fail only for damage. */
static bool works(tdb_status status)
{
    REQUIRE(!status || ((status == TDB_ECORRUPT || status == TDB_EFORMAT) &&
                        strstr(tdb_errmsg(), "damaged")),
            "%s", tdb_errmsg());
    return !status;
}

static bool note_name(void *listed, const char *text)
{
    *(uint64_t *)listed |= UINT64_C(1) << (*text == 't' ? strtol(text + 1, NULL, 10) : TENSORS);
    return true;
}

#define ALL_TENSORS ((UINT64_C(1) << TENSORS) - 1)

/* Returns a bit for each tensor that could be read, or is absent. */
static uint64_t read_all(tdb_db *db, const model *m)
{
    tdb_txn *txn;
    uint64_t readable = 0, listed = 0, present = 0;
    if (!works(tdb_begin(db, TDB_READ, &txn)))
        return 0;
    for (int i = 0; i < TENSORS; i++) {
        present |= (uint64_t)(m->seeds[i] != 0) << i;
        readable |= (uint64_t)(!m->seeds[i] || works(read_tensor(txn, i, m->seeds[i]))) << i;
    }
    REQUIRE(!works(tdb_list(txn, note_name, &listed)) || listed == present, "the list is wrong");
    tdb_abort(txn);
    return readable;
}

/* A small commit; then deletions that merge pages at every level, a few at a time so that some
 * succeed beside the damage; then writes that split pages and use the free ones. */
static bool write_all(tdb_db *db, model *m, uint64_t seed)
{
    model next = *m;
    next.seeds[random_below(&seed, TENSORS)] = 1;
    bool all = works(change(db, m, &next));
    for (int round = 0, start = (int)random_below(&seed, TENSORS); round < 4; round++) {
        next = *m;
        for (int i = 0; i < TENSORS / 4; i++)
            next.seeds[(start + round % 3 * TENSORS / 4 + i) % TENSORS] = round < 3 ? 0 : 2;
        all &= works(change(db, m, &next));
    }
    return all;
}

typedef struct tally {
    long shots, unreadable, unwritable;
    const target *target; /* and the shot under way, for when it ends in a crash */
    shot shot;
} tally;

static void try_store(model m, tally *t)
{
    tdb_db *db;
    uint64_t before = 0;
    bool written = false;
    if (works(tdb_open("x.tdb", &options, &db))) {
        before = read_all(db, &m);
        const bool sound = works(tdb_verify(db, NULL, NULL));
        written = write_all(db, &m, (uint64_t)t->shots);
        REQUIRE(!sound || (before == ALL_TENSORS && written), "verify passed a damaged store");
        REQUIRE(!sound || !tdb_verify(db, NULL, NULL), "writes spoiled it: %s", tdb_errmsg());
        tdb_close(db);
        MUST(tdb_open("x.tdb", &options, &db));
        REQUIRE(!(before & ~read_all(db, &m)), "writes made it worse: %s", tdb_errmsg());
        tdb_close(db);
    }
    t->shots++;
    t->unreadable += before != ALL_TENSORS;
    t->unwritable += !written;
}

/* Faster than writing the whole file again. */
static void try_shot(contents store, const model *m, tally *t)
{
    static uint8_t *file;
    if (!file) {
        const int descriptor = open("x.tdb", O_RDWR);
        file = mmap(NULL, store.size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
        close(descriptor);
    }
    REQUIRE(file != MAP_FAILED && !truncate("x.tdb", (off_t)store.size), "cannot reset the store");
    for (size_t at = 0; at < store.size; at += PAGE)
        if (memcmp(file + at, store.bytes + at, PAGE) != 0)
            memcpy(file + at, store.bytes + at, PAGE);
    fire(t->shot, file);
    alarm(PATIENCE);
    try_store(*m, t);
}

static void try_targets(contents store, const model *m, const targets *found, size_t most,
                        const char *only, tally *t)
{
    for (t->target = found->kinds; t->target < found->kinds + found->count; t->target++) {
        const size_t count = t->target->count, step = count > most ? count / most : 1;
        const tally start = *t;
        uint64_t seed = most;
        if (!strstr(t->target->name, only))
            continue;
        for (size_t i = 0; i + step <= count; i += step) {
            t->shot = t->target->shots[i + random_below(&seed, step)];
            try_shot(store, m, t);
        }
        printf("  %-42s %6ld of %6zu shots: %6ld stopped a read, %6ld a write\n", t->target->name,
               t->shots - start.shots, count, t->unreadable - start.unreadable,
               t->unwritable - start.unwritable);
    }
}

/* Runs `work` in a child. */
#define IN_A_CHILD(outcome, work)                                     \
    do {                                                              \
        fflush(stdout);                                               \
        const pid_t child = fork();                                   \
        if (child == 0) {                                             \
            work;                                                     \
            fflush(stdout);                                           \
            _exit(EXIT_SUCCESS);                                      \
        }                                                             \
        REQUIRE(waitpid(child, outcome, 0) == child, "lost a child"); \
    } while (0)

static void aim_at(contents store, const model *m, size_t most, const char *only)
{
    static targets found;
    int outcome;
    tally *t = shared_memory(sizeof *t);
    find_targets(store, &found);
    REQUIRE(found.index_depth >= 3 && found.free_depth >= 2, "trees of depth %d and %d are too low",
            found.index_depth, found.free_depth);
    write_file("x.tdb", store);
    IN_A_CHILD(&outcome, try_targets(store, m, &found, most, only, t));
    REQUIRE(outcome == 0, "%s: %#" PRIx64 " at byte %zu ended with %#x", t->target->name,
            t->shot.mask, t->shot.at, outcome);
    printf("%ld shots in all\n", t->shots);
    free_targets(&found);
    free(store.bytes);
}

static void execute(tdb_db *db, const char *text)
{
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    MUST(tdb_exec(txn, text));
    MUST(tdb_commit(txn));
}

typedef struct building {
    tdb_db *db;
    model *model;
} building;

/* While a read is under way no page is used again, so the free list grows and holds old copies. */
static bool edit_during_a_read(void *context, const char *text)
{
    const building *b = context;
    (void)text;
    for (uint64_t edit = 0, seed = 0; edit < EDITS; edit++) {
        model next = *b->model;
        if (edit == EDITS / 2)
            execute(b->db, "del bulk");
        next.seeds[random_below(&seed, TENSORS)] = 1000 + edit;
        MUST(change(b->db, b->model, &next));
    }
    return false;
}

static void build(model *m)
{
    building b = {.model = m};
    model full;
    tdb_txn *reader;
    for (int i = 0; i < TENSORS; i++)
        full.seeds[i] = 100 + (uint64_t)i;
    MUST(tdb_open("x.tdb", &options, &b.db));
    MUST(change(b.db, m, &full));
    execute(b.db, "bulk = sin(arange(160000))");
    MUST(tdb_begin(b.db, TDB_READ, &reader));
    REQUIRE(tdb_list(reader, edit_during_a_read, &b) == TDB_ECANCELED, "%s", tdb_errmsg());
    tdb_abort(reader);
    tdb_close(b.db);
}

/* The next writer has a journal to read, and records to delete. */
static void die_while_writing(void)
{
    tdb_db *db;
    tdb_txn *txn;
    MUST(tdb_open("x.tdb", &options, &db));
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    MUST(tdb_exec(txn, "create('lost', shape=(24000,), dtype=float64, chunks=(120,))\n"
                       "lost[:] = sin(arange(24000))"));
}

int main(int argc, char **argv)
{
    static model m;
    const size_t most = (size_t)argument(argc, argv, 1, 3);
    const char *only = argc > 2 ? argv[2] : "";
    int outcome;
    enter_folder();
    build(&m);
    contents tidy = read_file("x.tdb");
    IN_A_CHILD(&outcome, die_while_writing());
    REQUIRE(outcome == 0, "the writer ended with %#x", outcome);
    contents untidy = read_file("x.tdb");
    puts("after a commit:");
    aim_at(tidy, &m, most, only);
    puts("after a writer died:");
    aim_at(untidy, &m, (most + 3) / 4, only);
    return leave_folder();
}
