/* tensordb import */
#include "tool.h"

typedef struct importing {
    tdb_import_options options;
    int64_t chunks[TDB_MAX_RANK];
    names stored;
} importing;

static tdb_status read_options(const invocation *call, importing *job)
{
    const char *append = option_value(call, "--append"), *chunks = option_value(call, "--chunks");
    const char *dtype = option_value(call, "--dtype");
    bool replace = option_value(call, "--replace");
    tdb_import_options *options = &job->options;
    *options = (tdb_import_options){.format = option_value(call, "--format"),
                                    .name = option_value(call, "--as"),
                                    .only = option_value(call, "--only"),
                                    .prefix = option_value(call, "--prefix"),
                                    .if_exists = append    ? TDB_APPEND
                                                 : replace ? TDB_REPLACE
                                                           : TDB_REFUSE,
                                    .append_dim = append && *append ? append : NULL,
                                    .chunks = chunks ? job->chunks : NULL,
                                    .stored = names_add,
                                    .context = &job->stored};
    if (append && replace)
        return tdb_fail(WRONG_USAGE, "--replace and --append cannot both be given");
    if (options->name && call->count > 1 && !append)
        return tdb_fail(WRONG_USAGE, "--as gives one name to %d files; add --append to join them",
                        call->count);
    if (dtype && tdb_dtype_parse(dtype, &options->dtype))
        return WRONG_USAGE;
    return chunks ? parse_lengths("--chunks", chunks, &options->chunk_rank, job->chunks) : TDB_OK;
}

static tdb_status import_files(tdb_txn *txn, const invocation *call, void *context)
{
    importing *job = context;
    for (int i = 0; i < call->count; i++) {
        tdb_status status = tdb_import(txn, call->args[i], &job->options);
        if (status == TDB_EEXIST)
            return tdb_fail(status, "%s (--replace, --append or --as NAME)", tdb_errmsg());
        TRY(status);
    }
    return TDB_OK;
}

static tdb_status run(const invocation *call)
{
    importing job = {0};
    TRY(read_options(call, &job));
    tdb_status status = with_writer(call, true, import_files, &job);
    names_free(&job.stored);
    return status;
}

static const option options[] = {
    {"--as", NULL, "NAME", "store under this name (default: the array's, or the file's)"},
    {"--only", NULL, "NAME", "take just this array of the file"},
    {"--prefix", NULL, "P", "put P before every name"},
    {"--replace", NULL, NULL, "replace a tensor of the same name"},
    {"--append", NULL, "[=DIM]", "extend a tensor of the same name along a dimension or axis"},
    {"--chunks", NULL, "8,64,64", "the shape of a chunk (default: chosen)"},
    {"--dtype", NULL, "T", "convert to this dtype; a value that does not fit is an error"},
    {"--format", NULL, "F", "the files' format (default: from the extension)"},
    {NULL},
};

const command import_command = {
    "import",
    "FILE...",
    "Store the arrays of files, in one transaction",
    "  tensordb import x.tdb cube.npy --as a\n"
    "  tensordb import x.tdb day1.npy day2.npy --as a --append\n"
    "  gunzip -c cube.npy.gz | tensordb import x.tdb - --format npy --as a\n",
    1,
    -1,
    options,
    run};
