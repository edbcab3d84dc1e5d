/* A write that is not published gives back the disk that it took, and a disk without a free byte is
 * relieved by deleting and compacting. usage: proof_relief [MEBIBYTES] */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "small_disk.h"

#define STORE "disk/x.tdb"

enum { SLACK = 64 << 10 };

static const tdb_options options = {.create = true, .memory = 4 << 20, .threads = 2};
static long cells; /* of a tensor that takes a third of the disk */

static size_t room_taken(void)
{
    struct stat facts;
    REQUIRE(!stat(STORE, &facts), "the store is gone");
    return (size_t)(facts.st_blocks * 512 > facts.st_size ? facts.st_blocks * 512 : facts.st_size);
}

static void require_at_most(size_t most, const char *when)
{
    printf("  %9zu bytes %s\n", room_taken(), when);
    REQUIRE(room_taken() <= most, "that is more than %zu", most);
    struct stat lock;
    REQUIRE(!stat(STORE "-lock", &lock) &&
                (size_t)(lock.st_blocks * 512 - lock.st_size) <= 2 * most + 4UL * SLACK,
            "the reserve is too large");
}

/* The text can use `n`, the number of cells. */
static tdb_status execute(tdb_txn *txn, const char *text)
{
    char script[512];
    snprintf(script, sizeof script, "let n = %ld\n%s", cells, text);
    return tdb_exec(txn, script);
}

static tdb_status transact(tdb_db *db, const char *text)
{
    tdb_txn *txn;
    TRY(tdb_begin(db, TDB_WRITE, &txn));
    const tdb_status status = execute(txn, text);
    if (!status)
        return tdb_commit(txn);
    tdb_abort(txn);
    return status;
}

static tdb_db *open_store(void)
{
    tdb_db *db;
    MUST(tdb_open(STORE, &options, &db));
    return db;
}

static void change(const char *text)
{
    tdb_db *db = open_store();
    MUST(transact(db, text));
    tdb_close(db);
}

static void change_snapshot(tdb_status (*how)(tdb_txn *, const char *))
{
    tdb_db *db = open_store();
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    MUST(how(txn, "kept"));
    MUST(tdb_commit(txn));
    tdb_close(db);
}

static void require_true(tdb_txn *txn, const char *claim)
{
    bool holds;
    MUST(tdb_read(tdb_query(txn, claim), &holds, sizeof holds));
    REQUIRE(holds, "not so: %s", claim);
}

static void require_sound(const char *claim)
{
    tdb_db *db = open_store();
    tdb_txn *txn;
    MUST(tdb_verify(db, NULL, NULL));
    MUST(tdb_begin(db, TDB_READ, &txn));
    require_true(txn, claim);
    tdb_abort(txn);
    tdb_close(db);
}

static void start(void)
{
    unlink("disk/ballast");
    unlink(STORE);
    unlink(STORE "-lock");
    change("small = arange(101)");
}

static void finish(size_t most, const char *when)
{
    leave_room(0);
    MUST(tdb_compact(STORE, &options));
    require_at_most(most, when);
    require_sound("sum(small) == 5050");
    change("more = sin(arange(40000))");
}

static void die_after(const char *text)
{
    int outcome;
    const pid_t child = fork();
    if (child == 0) {
        tdb_txn *txn;
        MUST(tdb_begin(open_store(), TDB_WRITE, &txn));
        MUST(execute(txn, text));
        raise(SIGKILL);
    }
    REQUIRE(waitpid(child, &outcome, 0) == child && WIFSIGNALED(outcome), "the writer lives");
}

static void unpublished_writes(const char *making)
{
    tdb_db *roomy;
    tdb_txn *reader, *writer;
    start();
    change(making);
    const size_t most = room_taken() + SLACK;
    tdb_db *db = open_store();
    MUST(tdb_begin(db, TDB_READ, &reader));

    REQUIRE(transact(db, "a = sin(arange(4 * n))") == TDB_EFULL, "%s", tdb_errmsg());
    require_at_most(most, "after batches that did not fit");

    MUST(tdb_begin(db, TDB_WRITE, &writer));
    /* Of another rank, so that it does not keep the tiny chunks of the tensor that it replaces. */
    MUST(execute(writer, "a = cos(arange(n)).reshape(1, n)"));
    tdb_abort(writer);
    require_at_most(most, "after an abort");

    die_after("b = sin(arange(n))");
    leave_room(0);
    MUST(transact(db, ""));
    require_at_most(most, "after a dead writer, on a full disk");

    leave_room(1 << 20);
    MUST(tdb_open(STORE, NULL, &roomy));
    REQUIRE(transact(roomy, "b = sin(arange(n))") == TDB_EFULL, "%s", tdb_errmsg());
    tdb_close(roomy);
    require_at_most(most, "after one commit that did not fit");

    require_true(reader, "sum(small) == 5050");
    tdb_abort(reader);
    tdb_close(db);
    require_sound("sum(small) == 5050");
}

/* Small chunks lie in the leaves of the index, and new versions of them split those. About a
 * sixteenth stays, by the order in which threads put them. */
static void unpublished_update(const char *making)
{
    tdb_txn *txn;
    start();
    change(making);
    MUST(tdb_compact(STORE, &options));
    const size_t before = room_taken();
    tdb_db *db = open_store();
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    MUST(execute(txn, "a += 1"));
    tdb_abort(txn);
    require_at_most(before + before / 12, "after an aborted update");
    leave_room((off_t)before / 2);
    REQUIRE(transact(db, "a += 1") == TDB_EFULL, "%s", tdb_errmsg());
    require_at_most(before + before / 12, "after an update that did not fit");
    tdb_close(db);
    require_sound("all(a == sin(arange(a.size)))");
}

/* A reader in mid-call holds pages, so the next writer has to do it. */
static bool abort_meanwhile(void *db, const tdb_snapshot *listed)
{
    tdb_txn *writer;
    (void)listed;
    MUST(tdb_begin(db, TDB_WRITE, &writer));
    MUST(execute(writer, "a = cos(arange(n))"));
    tdb_abort(writer);
    MUST(transact(db, "other = 1"));
    return true;
}

static void busy_reader(void)
{
    tdb_txn *txn;
    start();
    change_snapshot(tdb_snapshot_create);
    tdb_db *db = open_store();
    MUST(tdb_begin(db, TDB_READ, &txn));
    MUST(tdb_snapshot_list(txn, abort_meanwhile, db));
    tdb_abort(txn);
    REQUIRE(room_taken() > (size_t)cells, "the reader held nothing");
    MUST(transact(db, ""));
    tdb_close(db);
    require_at_most(2UL * SLACK, "after a reader that was in the way");
    require_sound("other == 1");
}

static _Noreturn void keep_reading(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (tdb_db *db = open_store();;) {
        tdb_txn *txn;
        MUST(tdb_begin(db, TDB_READ, &txn));
        require_true(txn, "all(a == arange(a.size) * 7919 % 1009)");
        tdb_abort(txn);
    }
}

/* Pages move, and the file is cut, under another process that never stops reading. */
static void reading_process(void)
{
    int outcome;
    start();
    change(
        "create('a', shape=[20000], chunks=[64], dtype=int64); a[:] = arange(20000) * 7919 % 1009");
    const size_t most = 2 * room_taken() + SLACK;
    const pid_t child = fork();
    if (child == 0)
        keep_reading();
    tdb_db *db = open_store();
    for (int round = 0; round < 10; round++) {
        tdb_txn *txn;
        MUST(tdb_begin(db, TDB_WRITE, &txn));
        MUST(execute(txn, "a += 1; b = sin(arange(n // 4))"));
        tdb_abort(txn);
    }
    kill(child, SIGKILL);
    REQUIRE(waitpid(child, &outcome, 0) == child && WIFSIGNALED(outcome) &&
                WTERMSIG(outcome) == SIGKILL,
            "the reader ended by itself");
    MUST(transact(db, ""));
    tdb_close(db);
    require_at_most(most, "after aborts beside a reader");
    require_sound("sum(small) == 5050");
}

static void deletion(const char *making)
{
    start();
    change(making);
    MUST(tdb_compact(STORE, &options)); /* so that it has no free page */
    leave_room(0);
    require_sound("sum(small) == 5050");
    change("del a");
    finish(SLACK, "after a deletion");
}

/* A trim that is too much for the reserve fails, and leaves enough for one that is not. */
static void trimming(const char *making)
{
    char text[128];
    tdb_status status;
    start();
    change(making);
    MUST(tdb_compact(STORE, &options));
    tdb_db *db = open_store();
    long count = cells / 4;
    do {
        leave_room(0);
        snprintf(text, sizeof text, "trim(a, %ld)", count = count * 3 / 4);
    } while ((status = transact(db, text)) == TDB_EFULL && count > 4096);
    MUST(status);
    tdb_close(db);
    snprintf(text, sizeof text, "all(a == sin(arange(a.size) + %ld))", count);
    require_sound(text);
    leave_room(0);
    change("del a");
    finish(SLACK, "after a trim and a deletion");
}

static void deletion_under_snapshot(const char *making)
{
    start();
    change(making);
    change_snapshot(tdb_snapshot_create);
    MUST(tdb_compact(STORE, &options));
    leave_room(0);
    change("del a");
    require_sound("let old = at(a, 'kept'); all(old == sin(arange(old.size)))");
    leave_room(0);
    change_snapshot(tdb_snapshot_delete);
    finish(SLACK, "after the deletion of a snapshot");
}

/* Until a deletion is finished, the blocks that are left belong to whoever brings them back. */
static void restoration(const char *making)
{
    start();
    change(making);
    change_snapshot(tdb_snapshot_create);
    change("a[::3000] = 7");
    MUST(tdb_compact(STORE, &options));
    leave_room(0);
    change("del a");
    unlink("disk/ballast");
    change_snapshot(tdb_snapshot_restore);
    change_snapshot(tdb_snapshot_delete);
    require_sound("all(a == sin(arange(a.size)))");
}

/* The chunks of two tensors alternate in the file, and those of `a` leave holes of `length`. */
static void no_room_for_a_copy(int length)
{
    char text[256];
    start();
    snprintf(text, sizeof text,
             "create('a', shape=[n // 8192, %d], chunks=[1, %d], dtype=float64)\n"
             "create('b', shape=[n // 8192, 8192], chunks=[1, 8192], dtype=float64)",
             length, length);
    change(text);
    tdb_db *db = open_store();
    for (long row = 0; row < cells / 8192; row++) {
        snprintf(text, sizeof text, "a[%ld] = sin(arange(%d)); b[%ld] = sin(arange(8192) + %ld)",
                 row, length, row, row);
        MUST(transact(db, text));
    }
    MUST(transact(db, "del a"));
    MUST(tdb_backup(db, "copy.tdb", false));
    tdb_close(db);
    const size_t least = file_size("copy.tdb");
    unlink("copy.tdb");
    finish(least + least / 16 + 2UL * SLACK, "after compaction in place");
    require_sound("all(b == sin(arange(8192) + arange(b.shape[0])[:, None]))");
}

static bool prove_on(const char *kind, int mebibytes)
{
    static const char *const tensors[] = {
        "a = sin(arange(n))", "create('a', shape=[n // 4], chunks=[32], dtype=float64)\n"
                              "a[:] = sin(arange(n // 4))"};
    if (!mount_disk(kind, mebibytes))
        return false;
    printf("%s\n", kind);
    unpublished_writes("");
    busy_reader();
    reading_process();
    for (size_t i = 0; i < sizeof tensors / sizeof *tensors; i++) {
        unpublished_writes(tensors[i]);
        unpublished_update(tensors[i]);
        deletion(tensors[i]);
        trimming(tensors[i]);
        deletion_under_snapshot(tensors[i]);
        restoration(tensors[i]);
    }
    deletion("a = sin(arange(100000))");
    no_room_for_a_copy(2000);
    no_room_for_a_copy(10000);
    unmount_disk();
    return true;
}

int main(int argc, char **argv)
{
    const int mebibytes = (int)argument(argc, argv, 1, 16);
    cells = ((long)mebibytes << 20) / 3 / 8;
    enter_folder();
    setvbuf(stdout, NULL, _IOLBF, 0);
    const bool mounted = prove_on("tmpfs", mebibytes);
    if (mounted)
        prove_on("ext4", mebibytes + mebibytes / 8 + 4); /* with room for its journal */
    return leave_folder() ? EXIT_FAILURE : mounted ? EXIT_SUCCESS : SKIPPED;
}
