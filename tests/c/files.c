/* A store as a file among others: copies, locks, permissions and file systems. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <lmdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static bool on_nfs, in_bucket, name_is_taken;

int fstatfs(int descriptor, struct statfs *facts) // NOLINT: glibc's names are reserved
{
    int result = (int)syscall(SYS_fstatfs, descriptor, facts);
    facts->f_type = on_nfs ? NFS_SUPER_MAGIC : facts->f_type;
    return result;
}

int renameat2(int here, const char *from, int there, const char *to, unsigned flags) // NOLINT
{
    if (name_is_taken)
        close(creat(to, 0600));
    errno = EINVAL;
    return on_nfs || in_bucket ? -1 : (int)syscall(SYS_renameat2, here, from, there, to, flags);
}

int link(const char *from, const char *to) // NOLINT
{
    errno = EOPNOTSUPP;
    return in_bucket ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

static void fill_store(void)
{
    open_test_store();
    cr_assert(!chdir(test_folder));
    run("a = arange(100)");
}

TestSuite(files, .init = fill_store, .fini = remove_test_store, .timeout = 120);

static void close_store(void)
{
    tdb_close(test_db);
    test_db = NULL;
}

static void switch_to(const char *path)
{
    close_store();
    MUST(tdb_open(path, NULL, &test_db));
}

static struct stat facts_of(const char *path)
{
    struct stat facts;
    cr_assert(!stat(path, &facts), "%s", path);
    return facts;
}

static bool cancel(void *stage, const tdb_progress *progress)
{
    *(const char **)stage = progress->stage;
    return false;
}

/* A process that holds a transaction until it is killed. */
static pid_t start_holder(tdb_access access)
{
    int ready[2];
    char byte;
    cr_assert(!pipe(ready));
    pid_t child = fork();
    if (child == 0) {
        tdb_db *db;
        tdb_txn *txn;
        if (!tdb_open(test_path, NULL, &db) && !tdb_begin(db, access, &txn) &&
            write(ready[1], "", 1) == 1)
            sleep(120);
        _exit(1);
    }
    close(ready[1]);
    cr_assert_eq(read(ready[0], &byte, 1), 1);
    close(ready[0]);
    return child;
}

static void kill_holder(pid_t child)
{
    cr_assert(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
}

Test(files, a_writer_waits_says_so_times_out_and_outlasts_a_dead_one)
{
    const char *stage = "";
    tdb_txn *txn;
    pid_t holder = start_holder(TDB_WRITE);
    reopen_with((tdb_options){.timeout = 0.02});
    MUST_FAIL(tdb_begin(test_db, TDB_WRITE, &txn), TDB_EBUSY);
    reopen_with((tdb_options){.progress = cancel, .progress_context = &stage});
    MUST_FAIL(tdb_begin(test_db, TDB_WRITE, &txn), TDB_ECANCELED);
    cr_assert_str_eq(stage, "waiting for another writer");
    cr_assert_eq(number("sum(a)"), 4950);
    kill_holder(holder);
    run("a += 1");
}

Test(files, the_oldest_reader_is_named_until_it_dies)
{
    tdb_db_info info;
    pid_t holder = start_holder(TDB_READ);
    run("a += 1");
    run("a += 1");
    tdb_txn *younger = begin(TDB_READ);
    MUST(tdb_describe_db(test_db, &info));
    cr_assert(info.readers == 2 && info.oldest_reader == holder && info.oldest_reader_lag == 2);
    cr_assert(info.version == 3 && info.bytes == (uint64_t)facts_of(test_path).st_size);
    tdb_abort(younger);
    kill_holder(holder);
    MUST(tdb_describe_db(test_db, &info));
    cr_assert(info.readers == 0 && info.oldest_reader == 0);
}

Test(files, a_backup_leaves_out_an_open_transaction_and_replaces_nothing)
{
    reopen_with((tdb_options){.memory = 1 << 20});
    cr_assert(!chmod(test_path, 0640));
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, "a = sin(arange(500000))"));
    MUST(tdb_backup(test_db, "copy.tdb", false));
    MUST_FAIL(tdb_backup(test_db, "copy.tdb", false), TDB_EEXIST);
    MUST_FAIL(tdb_backup(test_db, test_path, false), TDB_EEXIST);
    MUST_FAIL(tdb_backup(test_db, "nowhere/copy.tdb", false), TDB_ENOTFOUND);
    MUST(tdb_commit(txn));
    cr_assert_lt(facts_of("copy.tdb").st_size, facts_of(test_path).st_size / 4);
    cr_assert_eq(facts_of("copy.tdb").st_mode & 0777, 0640);
    switch_to("copy.tdb");
    run("a += 1");
    cr_assert_eq(number("sum(a)"), 5050);
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(files, a_copy_gets_its_name_on_any_file_system_unless_that_was_taken_meanwhile)
{
    for (int kind = 0; kind < 3; kind++) {
        tdb_db *db;
        on_nfs = kind == 1;
        in_bucket = kind == 2;
        name_is_taken = true;
        MUST_FAIL(tdb_backup(test_db, "copy.tdb", true), TDB_EEXIST);
        cr_assert(facts_of("copy.tdb").st_size == 0 && !unlink("copy.tdb"));
        name_is_taken = false;
        MUST(tdb_backup(test_db, "copy.tdb", true));
        MUST(tdb_open("copy.tdb", NULL, &db));
        MUST(tdb_verify(db, NULL, NULL));
        tdb_close(db);
        cr_assert(access(".copy.tdb.partial", F_OK) && !unlink("copy.tdb"));
    }
}

Test(files, only_a_sealed_copy_opens_on_a_network_and_it_takes_no_lock)
{
    tdb_db *db;
    tdb_txn *txn;
    tdb_db_info info;
    MUST(tdb_backup(test_db, "sealed.tdb", true));
    close_store();
    on_nfs = true;
    MUST_FAIL(tdb_open(test_path, &(tdb_options){.read_only = true}, &db), TDB_EINVAL);
    cr_assert(strstr(tdb_errmsg(), "NFS") && strstr(tdb_errmsg(), "backup --sealed"));
    MUST_FAIL(tdb_open("new.tdb", &(tdb_options){.create = true}, &db), TDB_EINVAL);
    cr_assert(access("new.tdb", F_OK));

    cr_assert(!chmod("sealed.tdb", 0644));
    switch_to("sealed.tdb");
    txn = begin(TDB_READ);
    struct flock any = {.l_type = F_WRLCK};
    int probe = open("sealed.tdb", O_RDONLY);
    cr_assert(!fcntl(probe, F_OFD_GETLK, &any) && any.l_type == F_UNLCK &&
              access("sealed.tdb-lock", F_OK));
    close(probe);
    cr_assert_eq(number_in(txn, "sum(a)"), 4950);
    tdb_abort(txn);
    MUST_FAIL(tdb_begin(test_db, TDB_WRITE, &txn), TDB_EREADONLY);
    MUST(tdb_describe_db(test_db, &info));
    cr_assert(info.sealed);

    on_nfs = false;
    MUST(tdb_backup(test_db, "unsealed.tdb", false));
    switch_to("unsealed.tdb");
    run("a += 1");
    MUST_FAIL(tdb_compact("sealed.tdb", NULL), TDB_EREADONLY);
}

Test(files, compaction_shrinks_keeps_snapshots_and_wants_to_be_alone)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_snapshot_create(txn, "first"));
    MUST(tdb_exec(txn, "a = sin(arange(500000))"));
    MUST(tdb_commit(txn));
    run("a = arange(3)");
    MUST_FAIL(tdb_compact(test_path, NULL), TDB_EBUSY);
    close_store();
    pid_t holder = start_holder(TDB_READ);
    MUST_FAIL(tdb_compact(test_path, NULL), TDB_EBUSY);
    kill_holder(holder);
    cr_assert(!link(test_path, "hard.tdb"));
    MUST_FAIL(tdb_compact(test_path, NULL), TDB_EINVAL);
    cr_assert(!unlink("hard.tdb") && !symlink(test_path, "soft.tdb") && !chmod(test_path, 0604));

    off_t before = facts_of(test_path).st_size;
    MUST(tdb_compact("soft.tdb", NULL));
    cr_assert_lt(facts_of(test_path).st_size, before / 4);
    cr_assert_eq(facts_of(test_path).st_mode & 0777, 0604);
    switch_to(test_path);
    cr_assert_eq(number("sum(a) + sum(at(a, 'first'))"), 4953);
    MUST(tdb_verify(test_db, NULL, NULL));
}

static bool can_only_read(void)
{
    tdb_db *db;
    tdb_txn *txn;
    int64_t sum = 0;
    return (geteuid() || !setuid(65534)) && !tdb_open("test.tdb", NULL, &db) &&
           tdb_begin(db, TDB_WRITE, &txn) == TDB_EREADONLY && !tdb_verify(db, NULL, NULL) &&
           !tdb_begin(db, TDB_READ, &txn) &&
           !tdb_read(tdb_query(txn, "sum(a)"), &sum, sizeof sum) && sum == 4950;
}

Test(files, one_who_may_only_read_can_query)
{
    close_store();
    cr_assert(!chmod(test_path, 0444) && !chmod("test.tdb-lock", 0444) && !chmod(".", 0755));
    for (int round = 0; round < 2; round++) {
        int outcome;
        pid_t child = fork();
        if (child == 0)
            _exit(!can_only_read());
        cr_assert(waitpid(child, &outcome, 0) == child && outcome == 0);
        cr_assert_eq(unlink("test.tdb-lock") != 0, round, "a reader must make no lock file");
    }
}

Test(files, a_store_that_takes_the_name_of_an_open_one_is_not_mixed_up_with_it)
{
    MUST(tdb_backup(test_db, "copy.tdb", false));
    run("a += 1");
    pid_t holder = start_holder(TDB_READ);
    tdb_txn *orphan = begin(TDB_WRITE);
    cr_assert(!rename("copy.tdb", test_path));
    switch_to(test_path);
    run("a += 2");
    MUST(tdb_exec(orphan, "a += 5"));
    MUST_FAIL(tdb_commit(orphan), TDB_EIO);
    cr_assert_eq(number("sum(a)"), 5150);
    MUST(tdb_verify(test_db, NULL, NULL));
    kill_holder(holder);
}

Test(files, a_second_name_for_an_open_store_is_refused)
{
    tdb_db *db;
    close_store();
    pid_t holder = start_holder(TDB_READ);
    cr_assert(!link(test_path, "hard.tdb"));
    MUST_FAIL(tdb_open("hard.tdb", NULL, &db), TDB_EBUSY);
    kill_holder(holder);
}

/* LMDB does not write pages that one transaction takes and frees again. */
Test(files, a_short_file_is_sound_if_it_lacks_only_free_pages)
{
    MDB_env *env;
    MDB_txn *txn;
    MDB_dbi dbi;
    MDB_envinfo info;
    MDB_val key = {1, "Z"};
    for (int i = 0; i < 4; i++)
        run("a += 1");
    close_store();
    cr_assert(!mdb_env_create(&env) && !mdb_env_set_mapsize(env, 1 << 30) &&
              !mdb_env_open(env, test_path, MDB_NOSUBDIR, 0) &&
              !mdb_txn_begin(env, NULL, 0, &txn) && !mdb_dbi_open(txn, NULL, 0, &dbi) &&
              !mdb_put(txn, dbi, &key, &(MDB_val){1 << 19}, MDB_RESERVE) &&
              !mdb_del(txn, dbi, &key, NULL) && !mdb_txn_commit(txn) && !mdb_env_info(env, &info));
    mdb_env_close(env);
    cr_assert_lt(facts_of(test_path).st_size, (off_t)info.me_last_pgno * getpagesize());
    switch_to(test_path);
    MUST(tdb_verify(test_db, NULL, NULL));
    run("b = sin(arange(500000))");
    close_store();
    cr_assert(!truncate(test_path, facts_of(test_path).st_size / 2));
    MUST_FAIL(tdb_open(test_path, NULL, &test_db), TDB_ECORRUPT);
    cr_assert(strstr(tdb_errmsg(), "cut short"));
}
