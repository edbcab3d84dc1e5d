/* tensordb verify, backup and compact */
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "tool.h"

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
        return tdb_fail(status, "%s is damaged: %" PRIu64 " fault%s", path_words(call->store).text,
                        faults, faults == 1 ? "" : "s");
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

const command verify_command = {
    .name = "verify",
    .arguments = "",
    .summary = "Check every checksum, summary and rule, and name what is damaged",
    .details =
        "It prints ok, or a line for each fault on standard error. Snapshots are checked too.",
    .examples = "  tensordb verify x.tdb\n",
    .run = run_verify,
};

const command backup_command = {
    .name = "backup",
    .arguments = "COPY",
    .summary = "Copy the store as it is now, while others go on writing",
    .examples = "  tensordb backup x.tdb monday.tdb\n"
                "  tensordb backup x.tdb shared.tdb --sealed\n"
                "  tensordb backup x.tdb s3://bucket/x.tdb --sealed\n",
    .least = 1,
    .most = 1,
    .options =
        (const option[]){
            {"--sealed", NULL, NULL,
             "make it read-only for good, to be read by URL or on a network disk"},
            {NULL},
        },
    .run = run_backup,
};

const command compact_command = {
    .name = "compact",
    .arguments = "",
    .summary = "Give unused space back to the file system",
    .details = "Freed space is used again without this. It works on a full disk too, "
               "and refuses while anyone has the store open.",
    .examples = "  tensordb compact x.tdb\n",
    .run = run_compact,
};
