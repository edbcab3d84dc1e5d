/* kill -9 at random moments loses no acknowledged commit, shows no half of one, and leaks no space.
 * usage: proof_kills [KILLS] */
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "workload.h"

static void reap(pid_t child)
{
    int outcome;
    REQUIRE(waitpid(child, &outcome, 0) == child && WIFSIGNALED(outcome) &&
                WTERMSIG(outcome) == SIGKILL,
            "the writer ended by itself");
}

static _Noreturn void keep_writing(_Atomic uint64_t *acknowledged)
{
    const tdb_options options = workload_options();
    tdb_status status;
    while (!(status = perform("x.tdb", *acknowledged + 1, &options)))
        ++*acknowledged;
    REQUIRE(status == TDB_EBUSY && compacts(*acknowledged + 1), "%s", tdb_errmsg());
    for (;;)
        pause();
}

/* While another process has the store open, LMDB's shared state outlives the writer. */
static void take_over(tdb_db *bystander)
{
    tdb_txn *txn;
    MUST(tdb_begin(bystander, TDB_WRITE, &txn));
    tdb_abort(txn);
}

static void kill_at_random(model *m, long kills)
{
    const tdb_options options = workload_options();
    _Atomic uint64_t *acknowledged = shared_memory(sizeof *acknowledged);
    long during[STEP_KINDS] = {0}, after_commit = 0, copies = 0;
    uint64_t seed = 1;
    double round = seconds();
    while (m->step < STEP_KINDS) {
        model_advance(m);
        MUST(perform("x.tdb", m->step, &options));
    }
    round = seconds() - round;
    for (long i = 0; i < kills; i++) {
        *acknowledged = m->step;
        tdb_db *bystander = NULL;
        if (i % 2 && !compacts(m->step + 1))
            MUST(tdb_open("x.tdb", NULL, &bystander));
        pid_t child = fork();
        if (child == 0)
            keep_writing(acknowledged);
        usleep((useconds_t)random_below(&seed, (uint64_t)(round * (bystander ? 2e5 : 1e6))));
        kill(child, SIGKILL);
        reap(child);
        while (m->step < *acknowledged)
            model_advance(m);
        during[kind_of(m->step + 1)]++;
        copies += count_files(".") > 2;
        if (bystander)
            take_over(bystander);
        after_commit += require_state("x.tdb", m, true);
        tdb_close(bystander);
        require_state("x.tdb", m, false);
        REQUIRE(count_files(".") == 2, "a half-made copy was left");
    }
    printf("%ld kills in %" PRIu64
           " commits; %ld between a commit and its return, %ld with half a copy made\n",
           kills, m->step, after_commit, copies);
    for (int kind = 0; kind < STEP_KINDS; kind++)
        printf("  %-9s%ld\n", step_names[kind], during[kind]);
}

/* Each dead process leaves a reader's slot and many batches behind. */
static void kill_in_mid_transaction(model *m)
{
    const tdb_options options = workload_options();
    tdb_db *db, *bystander; /* who keeps the lock file from being reset */
    tdb_txn *reader, *writer;
    const size_t before = file_size("x.tdb");
    MUST(tdb_open("x.tdb", NULL, &bystander));
    for (int i = 0; i < 16; i++) {
        pid_t child = fork();
        if (child == 0) {
            MUST(tdb_open("x.tdb", &options, &db));
            MUST(tdb_begin(db, TDB_WRITE, &writer));
            MUST(tdb_exec(writer, "lost = sin(arange(200000))"));
            MUST(tdb_begin(db, TDB_READ, &reader));
            raise(SIGKILL);
        }
        reap(child);
    }
    const size_t swollen = file_size("x.tdb");
    take_over(bystander);
    tdb_close(bystander);
    require_state("x.tdb", m, false);
    const size_t after = file_size("x.tdb");
    printf("%zu bytes, %zu after 16 dead writers, and %zu after the next\n", before, swollen,
           after);
    REQUIRE(swollen < before + (4 << 20) && after < before + (64 << 10), "the file has grown");
}

int main(int argc, char **argv)
{
    static model m;
    enter_folder();
    kill_at_random(&m, argument(argc, argv, 1, 80));
    kill_in_mid_transaction(&m);
    return leave_folder();
}
