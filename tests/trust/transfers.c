/* Four writers move amounts between the cells of a dense and a sparse tensor, while readers check
 * the total, also in backups. First they are processes, then threads that share one handle.
 * usage: proof_transfers [SECONDS_AS_PROCESSES [SECONDS_AS_THREADS]] */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "proof.h"

enum { WRITERS = 4, WORKERS = WRITERS + 2, ACCOUNTS = 4096, OPENING_BALANCE = 1000 };

static const char *const banks[] = {"dense", "sparse"};
static const tdb_options options = {.create = true, .memory = 1 << 20};

/* What the acknowledged commits add up to. */
static struct ledger {
    atomic_long change[2][ACCOUNTS], commits, reads, backups;
    atomic_int workers;
    double end;
} * ledger;

static void adjust(tdb_txn *txn, int bank, int64_t account, int64_t amount)
{
    int64_t balance;
    MUST(tdb_get(txn, banks[bank], &account, TDB_INT64, &balance));
    balance += amount;
    MUST(tdb_set(txn, banks[bank], &account, TDB_INT64, &balance));
}

static void transfer(tdb_db *db, uint64_t *seed)
{
    /* Half of the transfers fight over a few accounts. */
    const uint64_t range = random_below(seed, 2) ? ACCOUNTS : 4, kind = random_below(seed, 32);
    const int64_t from = (int64_t)random_below(seed, range),
                  to = (int64_t)random_below(seed, range);
    const int64_t amount = (int64_t)random_below(seed, 200) - 100;
    const int bank = (int)random_below(seed, 2);
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    adjust(txn, 0, from, -amount);
    if (kind < 2) /* batches reach the file while the total is wrong */
        MUST(tdb_exec(txn, "dense += 7; dense -= 7"));
    adjust(txn, bank, to, amount);
    if (kind == 0) {
        tdb_abort(txn);
        return;
    }
    MUST(tdb_commit(txn));
    ledger->change[0][from] -= amount;
    ledger->change[bank][to] += amount;
    ledger->commits++;
}

static void check_total(tdb_db *db)
{
    static const char *const totals[] = {"sum(dense) + sum(sparse)", "sum(dense[::-1] + sparse)"};
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_READ, &txn));
    for (int i = 0; i < 2; i++) {
        int64_t total;
        MUST(tdb_read(tdb_query(txn, totals[i]), &total, sizeof total));
        REQUIRE(total == (int64_t)ACCOUNTS * OPENING_BALANCE, "a reader saw a total of %" PRId64,
                total);
        usleep(1000); /* so that commits pass it by */
    }
    tdb_abort(txn);
    ledger->reads++;
}

static void check_backup(tdb_db *db)
{
    tdb_db *copy;
    MUST(tdb_verify(db, NULL, NULL));
    MUST(tdb_backup(db, "copy.tdb", true));
    MUST(tdb_open("copy.tdb", NULL, &copy));
    MUST(tdb_verify(copy, NULL, NULL));
    check_total(copy);
    tdb_close(copy);
    unlink("copy.tdb");
    ledger->backups++;
}

static void *work(void *shared)
{
    uint64_t seed = (uint64_t)ledger->workers++;
    const int role = (int)(seed % WORKERS);
    do {
        tdb_db *db = shared;
        if (!shared)
            MUST(tdb_open("x.tdb", &options, &db));
        for (int i = 0; i < 20; i++)
            role < WRITERS ? transfer(db, &seed) : check_total(db);
        if (role == WRITERS)
            check_backup(db);
        if (!shared)
            tdb_close(db);
    } while (seconds() < ledger->end);
    return NULL;
}

static void run_processes(void)
{
    int outcome;
    for (int i = 0; i < WORKERS; i++)
        if (fork() == 0)
            _exit(work(NULL) != NULL);
    while (wait(&outcome) > 0)
        REQUIRE(outcome == 0, "a worker failed");
}

static void run_threads(tdb_db *db)
{
    pthread_t threads[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        REQUIRE(!pthread_create(&threads[i], NULL, work, i % 3 ? db : NULL), "no thread");
    for (int i = 0; i < WORKERS; i++)
        pthread_join(threads[i], NULL);
}

static void audit(tdb_db *db, const char *workers)
{
    static int64_t balances[ACCOUNTS];
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_READ, &txn));
    for (int bank = 0; bank < 2; bank++) {
        MUST(tdb_read(tdb_ref(txn, banks[bank]), balances, sizeof balances));
        for (int i = 0; i < ACCOUNTS; i++)
            REQUIRE(balances[i] == (bank ? 0 : OPENING_BALANCE) + ledger->change[bank][i],
                    "an update of %s[%d] was lost", banks[bank], i);
    }
    tdb_abort(txn);
    MUST(tdb_verify(db, NULL, NULL));
    REQUIRE(ledger->commits && ledger->reads, "nothing happened");
    printf("%s: %ld commits, %ld reads, %ld backups\n", workers,
           atomic_exchange(&ledger->commits, 0), atomic_exchange(&ledger->reads, 0),
           atomic_exchange(&ledger->backups, 0));
}

int main(int argc, char **argv)
{
    tdb_db *db;
    tdb_txn *txn;
    enter_folder();
    ledger = shared_memory(sizeof *ledger);
    /* With one thread, since ThreadSanitizer cannot follow the fork of a process that has more. */
    MUST(tdb_open("x.tdb", &(tdb_options){.create = true, .threads = 1}, &db));
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    MUST(tdb_create(txn, "dense", &(tdb_schema){TDB_INT64, 1, {ACCOUNTS}, {64}}));
    MUST(tdb_create(txn, "sparse", &(tdb_schema){TDB_INT64, 1, {ACCOUNTS}, .sparse = true}));
    MUST(tdb_assign(tdb_ref(txn, "dense"), 0, NULL, tdb_int(txn, OPENING_BALANCE)));
    MUST(tdb_commit(txn));
    tdb_close(db);

    ledger->end = seconds() + (double)argument(argc, argv, 1, 1);
    run_processes();
    MUST(tdb_open("x.tdb", &options, &db));
    audit(db, "processes");
    ledger->end = seconds() + (double)argument(argc, argv, 2, 1);
    run_threads(db);
    audit(db, "threads");
    tdb_close(db);
    return leave_folder();
}
