/* Small updates neither swell the file nor make commits do more work.
 * usage: proof_space [UPDATES] */
#include "intercept.h"

enum { SIDE = 1024, PARTS = 10 };

static long bytes_written;

static int count_bytes(const call *c)
{
    bytes_written += c->kind == CALL_WRITE ? (long)c->size : 0;
    return 0;
}

/* Every 16th cell of the sparse tensor is an entry, and stays one. */
static void update(tdb_db *db, uint64_t *seed)
{
    const bool sparse = random_below(seed, 2);
    const int64_t at[] = {(int64_t)random_below(seed, SIDE),
                          (int64_t)random_below(seed, SIDE) & (sparse ? ~15 : ~0)};
    const double value = (double)(1 + random_below(seed, 100000)) / 7;
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    MUST(tdb_set(txn, sparse ? "sparse" : "dense", at, TDB_FLOAT64, &value));
    MUST(tdb_commit(txn));
}

int main(int argc, char **argv)
{
    const long updates = argument(argc, argv, 1, 1500), part = updates / PARTS;
    long written[PARTS];
    double took[PARTS];
    uint64_t seed = 1;
    tdb_db *db;
    tdb_txn *txn;
    enter_folder();
    real_syncs = argc > 1;
    MUST(tdb_open("x.tdb", &(tdb_options){.create = true}, &db));
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    MUST(tdb_exec(txn, "let n = arange(1024 * 1024).reshape(1024, 1024)\n"
                       "dense = (2 + sin(n * 0.37)).astype(float32)\n"
                       "create('sparse', shape=dense.shape, dtype=float32, sparse=True)\n"
                       "sparse[:, ::16] = dense[:, ::16]"));
    MUST(tdb_commit(txn));
    interceptor = count_bytes;
    for (int i = 0; i < PARTS; i++) {
        bytes_written = 0;
        took[i] = seconds();
        for (long n = 0; n < part; n++)
            update(db, &seed);
        took[i] = (seconds() - took[i]) / (double)part;
        written[i] = bytes_written / part;
    }
    interceptor = NULL;
    MUST(tdb_verify(db, NULL, NULL));
    tdb_close(db);
    size_t used = file_size("x.tdb");
    MUST(tdb_compact("x.tdb", NULL));
    size_t compacted = file_size("x.tdb");
    printf("%ld updates: %zu bytes, and %zu compacted\n", updates, used, compacted);
    for (int i = 0; i < PARTS; i++)
        printf("  tenth %2d: %.0f us and %ld bytes a commit\n", i + 1, took[i] * 1e6, written[i]);
    REQUIRE(used <= compacted + compacted / 2 + (4 << 20), "the file has swollen");
    REQUIRE(written[0] && written[PARTS - 1] <= written[0] * 3 / 2, "commits write more and more");
    return leave_folder();
}
