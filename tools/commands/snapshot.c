/* tensordb snapshot */
#include <inttypes.h>
#include <string.h>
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

static tdb_status restore_snapshot(tdb_txn *txn, const invocation *call, void *kept)
{
    return tdb_snapshot_restore_keeping(txn, call->args[0], kept);
}

static tdb_status run(const invocation *call)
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
    char kept[TDB_MAX_NAME + 1];
    TRY(with_writer(call, false, restore_snapshot, kept));
    note("the state before this is kept as snapshot '%s'", kept);
    return TDB_OK;
}

static const option options[] = {
    {"--delete", NULL, NULL, "forget it, and free what only it held"},
    {"--restore", NULL, NULL, "snapshot the present state, then go back to this one"},
    {NULL},
};

const command snapshot_command = {
    .name = "snapshot",
    .arguments = "[NAME] [--delete | --restore]",
    .summary = "Name the present state, or list, delete or restore such snapshots",
    .details = "Without a NAME, the snapshots are listed. Taking one copies nothing. Read it with "
               "--at NAME, or in an expression with at().",
    .examples = "  tensordb snapshot x.tdb monday\n"
                "  tensordb query x.tdb 'max(abs(w - at(w, \"monday\")))'\n"
                "  tensordb snapshot x.tdb monday --restore\n",
    .takes = A_SNAPSHOT,
    .most = 1,
    .options = options,
    .run = run,
};
