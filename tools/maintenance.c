/* tensordb snapshot, verify, backup and compact */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "tool.h"

static bool measure_name(void *context, const tdb_snapshot *snapshot)
{
    int *widest = context, width = (int)strlen(snapshot->name);
    *widest = width > *widest ? width : *widest;
    return true;
}

static bool show_snapshot(void *widest, const tdb_snapshot *snapshot)
{
    char when[32] = "";
    struct tm parts;
    if (gmtime_r(&(time_t){snapshot->time}, &parts))
        strftime(when, sizeof when, "%Y-%m-%dT%H:%M:%SZ", &parts);
    put_safely(stdout, snapshot->name);
    printf("%*s  %s  version %" PRIu64 "\n", *(int *)widest - (int)strlen(snapshot->name), "", when,
           snapshot->version);
    return true;
}

static tdb_status list_snapshots(tdb_txn *txn, const invocation *call, void *unused)
{
    (void)call, (void)unused;
    int widest = 0;
    TRY(tdb_snapshot_list(txn, measure_name, &widest));
    return tdb_snapshot_list(txn, show_snapshot, &widest);
}

static tdb_status change_snapshot(tdb_txn *txn, const invocation *call, void *unused)
{
    (void)unused;
    return (option_value(call, "--delete") ? tdb_snapshot_delete
                                           : tdb_snapshot_create)(txn, call->args[0]);
}

/* A snapshot is of the state that its transaction began from, whenever it is made. */
static tdb_status restore_snapshot(tdb_txn *txn, const invocation *call, void *context)
{
    words *kept = context;
    TRY(tdb_snapshot_restore(txn, call->args[0]));
    tdb_status status = TDB_EEXIST;
    for (uint64_t number = 1; status == TDB_EEXIST; number++) {
        snprintf(kept->text, sizeof kept->text, "before-restore-%" PRIu64, number);
        status = tdb_snapshot_create(txn, kept->text);
    }
    return status;
}

static tdb_status run_snapshot(const invocation *call)
{
    const bool deletes = option_value(call, "--delete"), restores = option_value(call, "--restore");
    if (deletes && restores)
        return tdb_fail(WRONG_USAGE, "give either --delete or --restore");
    if (!call->count)
        return deletes || restores ? tdb_fail(WRONG_USAGE, "name the snapshot to %s",
                                              deletes ? "delete" : "restore")
                                   : with_reader(call, list_snapshots, NULL);
    if (!restores)
        return with_writer(call, false, change_snapshot, NULL);
    words kept;
    TRY(with_writer(call, false, restore_snapshot, &kept));
    note("the state before this is kept as snapshot '%s'", kept.text);
    return TDB_OK;
}

static tdb_status open_to_read(const invocation *call, tdb_db **db)
{
    tdb_options options = call->options;
    options.read_only = true;
    return open_store(call, &options, db);
}

static bool show_fault(void *count, const char *fault)
{
    ++*(uint64_t *)count;
    note("%s", fault);
    return true;
}

static tdb_status run_verify(const invocation *call)
{
    tdb_db *db;
    uint64_t faults = 0;
    TRY(open_to_read(call, &db));
    tdb_status status = tdb_verify(db, show_fault, &faults);
    tdb_close(db);
    clear_progress();
    if (status == TDB_ECORRUPT)
        return tdb_fail(status, "%s is damaged: %" PRIu64 " fault%s", call->store, faults,
                        faults == 1 ? "" : "s");
    if (!status)
        puts("ok");
    return status;
}

static tdb_status run_backup(const invocation *call)
{
    tdb_db *db;
    if (!strcmp(call->args[0], "-"))
        return tdb_fail(WRONG_USAGE, "a backup must go to a file");
    TRY(open_to_read(call, &db));
    tdb_status status = tdb_backup(db, call->args[0], option_value(call, "--sealed"));
    tdb_close(db);
    return status;
}

static words file_size(const char *path)
{
    struct stat facts;
    return size_words(stat(path, &facts) ? 0 : (double)facts.st_size);
}

static tdb_status run_compact(const invocation *call)
{
    words before = file_size(call->store);
    TRY(tdb_compact(call->store, &call->options));
    note("compacted from %s to %s", before.text, file_size(call->store).text);
    return TDB_OK;
}

const command snapshot_command = {
    .name = "snapshot",
    .arguments = "[NAME] [--delete | --restore]",
    .summary = "Name the present state, or list, delete or restore such snapshots",
    .examples = "  tensordb snapshot x.tdb monday\n"
                "  tensordb query x.tdb 'max(abs(w - at(w, \"monday\")))'\n"
                "  tensordb snapshot x.tdb monday --restore\n",
    .most = 1,
    .options =
        (const option[]){
            {"--delete", NULL, NULL, "forget it, and free what only it held"},
            {"--restore", NULL, NULL, "snapshot the present state, then go back to this one"},
            {NULL},
        },
    .run = run_snapshot,
};

const command verify_command = {
    .name = "verify",
    .arguments = "",
    .summary = "Check every checksum, summary and rule, and name what is damaged",
    .examples = "  tensordb verify x.tdb\n",
    .run = run_verify,
};

const command backup_command = {
    .name = "backup",
    .arguments = "COPY",
    .summary = "Copy the store as it is now, while others go on writing",
    .examples = "  tensordb backup x.tdb monday.tdb\n"
                "  tensordb backup x.tdb shared.tdb --sealed\n",
    .least = 1,
    .most = 1,
    .options =
        (const option[]){
            {"--sealed", NULL, NULL, "make it read-only for good, and safe on a network disk"},
            {NULL},
        },
    .run = run_backup,
};

const command compact_command = {
    .name = "compact",
    .arguments = "",
    .summary = "Give unused space back to the file system",
    .examples = "  tensordb compact x.tdb\n",
    .run = run_compact,
};
