/* tensordb import */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

enum { MOST_LISTED = 12 };

typedef struct importing {
    tdb_import_options options;
    int64_t chunks[TDB_MAX_RANK];
    const char *file;
    char *only;
    names samples, stored;
    size_t earlier;       /* how many of those came from the files before this one */
    const char *replaced; /* one of the earlier ones that this file has too */
    tdb_schema schemas[MOST_LISTED];
} importing;

static bool note_file(void *context, const char *path)
{
    importing *job = context;
    job->earlier = job->stored.count;
    job->file = path;
    return true;
}

static bool note_stored(void *context, const char *name)
{
    importing *job = context;
    for (size_t i = 0; i < job->earlier; i++)
        if (!strcmp(job->stored.items[i], name)) {
            job->replaced =
                job->options.if_exists == TDB_IF_EXISTS_REPLACE ? job->stored.items[i] : NULL;
            return true;
        }
    return names_add(&job->stored, name);
}

static bool note_skipped(void *context, const char *what)
{
    note("%s: left out: %s", ((const importing *)context)->file, what);
    return true;
}

static bool note_masked(void *context, const char *variable, int64_t cells)
{
    note("%s: masked %" PRId64
         " cell%s of '%s', never written or outside the valid range (--raw keeps all)",
         ((const importing *)context)->file, cells, cells == 1 ? "" : "s", variable);
    return true;
}

static tdb_status read_character(const invocation *call, const char *name, char *c)
{
    const char *text = option_value(call, name);
    if (!text)
        return TDB_OK;
    if (!strcmp(text, "tab") || !strcmp(text, "\\t"))
        text = "\t";
    else if (!strcmp(text, "space"))
        text = " ";
    *c = *text;
    return strlen(text) == 1
               ? TDB_OK
               : tdb_fail(WRONG_USAGE, "%s takes one character, not '%s'", name, text);
}

static tdb_status read_table_options(const invocation *call, tdb_import_options *options)
{
    const char *header = option_value(call, "--header");
    char *end;
    long lines = header ? strtol(header, &end, 10) : 0;
    if (header && (*end || end == header || lines < 0 || lines > INT32_MAX))
        return tdb_fail(WRONG_USAGE, "--header takes a number of lines, not '%s'", header);
    options->header = header && !lines ? -1 : (int)lines;
    options->coordinates = option_value(call, "--coordinates");
    TRY(read_character(call, "--delimiter", &options->delimiter));
    return read_character(call, "--decimal", &options->decimal);
}

static tdb_status read_tolerance(const invocation *call, double *tolerance)
{
    const char *text = option_value(call, "--tolerance");
    char *end;
    *tolerance = text ? strtod(text, &end) : 0;
    return !text || (end != text && !*end)
               ? TDB_OK
               : tdb_fail(WRONG_USAGE, "--tolerance takes a number, not '%s'", text);
}

static tdb_status read_samples(const invocation *call, names *samples)
{
    char *list = NULL;
    bool added = true;
    TRY(option_list(call, "--sample", &list));
    for (char *rest = list; added && rest;)
        added = names_add(samples, strsep(&rest, ","));
    free(list);
    if (!added)
        return tdb_fail(TDB_ENOMEM, "out of memory");
    return !samples->count || samples->count == (size_t)call->count
               ? TDB_OK
               : tdb_fail(WRONG_USAGE, "--sample takes a name for each of the %d files, not %zu",
                          call->count, samples->count);
}

static tdb_status read_mode(const invocation *call, tdb_import_options *options)
{
    const char *append = option_value(call, "--append"), *update = option_value(call, "--update");
    const char *replace = option_value(call, "--replace"), *join = option_value(call, "--join");
    const char *along = append ? append : update;
    if (!!append + !!update + !!replace > 1)
        return tdb_fail(WRONG_USAGE, "%s and %s cannot both be given",
                        replace ? "--replace" : "--update", append ? "--append" : "--update");
    if (options->name && call->count > 1 && !along)
        return tdb_fail(WRONG_USAGE, "--as gives one name to %d files; add --append to join them",
                        call->count);
    options->if_exists = append    ? TDB_IF_EXISTS_APPEND
                         : update  ? TDB_IF_EXISTS_UPDATE
                         : replace ? TDB_IF_EXISTS_REPLACE
                                   : TDB_IF_EXISTS_REFUSE;
    options->append_dim = along && *along ? along : NULL;
    if (!join)
        return TDB_OK;
    if (!append)
        return tdb_fail(WRONG_USAGE, "--join applies only to --append");
    options->join = !strcmp(join, "inner")   ? TDB_JOIN_INNER
                    : !strcmp(join, "outer") ? TDB_JOIN_OUTER
                                             : TDB_JOIN_EXACT;
    return options->join || !strcmp(join, "exact")
               ? TDB_OK
               : tdb_fail(WRONG_USAGE, "--join takes inner or outer, not '%s'", join);
}

static tdb_status read_options(const invocation *call, importing *job)
{
    const char *chunks = option_value(call, "--chunks"), *dtype = option_value(call, "--dtype");
    const bool sparse = option_value(call, "--sparse"), dense = option_value(call, "--dense");
    tdb_import_options *options = &job->options;
    TRY(option_list(call, "--only", &job->only));
    TRY(read_samples(call, &job->samples));
    *options = (tdb_import_options){.format = option_value(call, "--format"),
                                    .name = option_value(call, "--as"),
                                    .only = job->only,
                                    .prefix = option_value(call, "--prefix"),
                                    .chunks = chunks ? job->chunks : NULL,
                                    .layout = sparse  ? TDB_LAYOUT_SPARSE
                                              : dense ? TDB_LAYOUT_DENSE
                                                      : TDB_LAYOUT_AS_IN_FILE,
                                    .raw = option_value(call, "--raw"),
                                    .stored = note_stored,
                                    .skipped = note_skipped,
                                    .masked = note_masked,
                                    .context = job};
    TRY(read_mode(call, options));
    if (sparse && dense)
        return tdb_fail(WRONG_USAGE, "--sparse and --dense cannot both be given");
    if (dtype && tdb_dtype_parse(dtype, &options->dtype))
        return WRONG_USAGE;
    TRY(read_tolerance(call, &options->tolerance));
    TRY(read_table_options(call, options));
    return chunks ? parse_lengths("--chunks", chunks, &options->chunk_rank, job->chunks) : TDB_OK;
}

/* The library's messages speak of its options; this is how they are spelled here. */
static const char *hint_on(tdb_status status, const tdb_import_options *options)
{
    switch (tdb_errdetail()) {
    case TDB_DETAIL_NEEDS_FORMAT: return "--format F";
    case TDB_DETAIL_NEEDS_NAME: return "--as NAME";
    case TDB_DETAIL_NEEDS_ONLY: return "--only NAME, --prefix P";
    case TDB_DETAIL_NEEDS_NAMES: return "--only NAME,...";
    case TDB_DETAIL_NEEDS_SAMPLE: return "--sample NAME,...";
    case TDB_DETAIL_NEEDS_DTYPE: return "--dtype T";
    case TDB_DETAIL_NEEDS_RAW: return "--raw";
    case TDB_DETAIL_NEEDS_HEADER: return "--header N";
    case TDB_DETAIL_NEEDS_DELIMITER: return "--delimiter C, --header N";
    case TDB_DETAIL_NEEDS_DECIMAL: return "--decimal C";
    case TDB_DETAIL_NEEDS_COMMA: return "--delimiter , or --decimal ,";
    case TDB_DETAIL_NEEDS_MODE: return "--update, --append, --prefix GROUP/ or --replace";
    case TDB_DETAIL_NEEDS_GROUP: return "--prefix GROUP/";
    case TDB_DETAIL_NEEDS_APPEND: return "--append";
    case TDB_DETAIL_NEEDS_UPDATE: return "--update writes over it";
    case TDB_DETAIL_NEEDS_JOIN: return "--join inner or --join outer";
    case TDB_DETAIL_NEEDS_ALONG: return "--append=NAME or --update=NAME";
    default:
        if (status == TDB_ERANGE && options->if_exists == TDB_IF_EXISTS_APPEND)
            return "import with a wider --dtype first";
        return status == TDB_EEXIST ? "--replace, --append, --update, --as NAME or --prefix P"
                                    : NULL;
    }
}

static tdb_status explained(const importing *job, tdb_status status)
{
    const char *hint = status ? hint_on(status, &job->options) : NULL;
    if (status == TDB_ECANCELED && job->file)
        note("%s: stopped in this file", job->file);
    return hint ? tdb_fail(status, "%s (%s)", tdb_errmsg(), hint) : status;
}

static tdb_status import_each(tdb_txn *txn, const invocation *call, importing *job)
{
    for (int i = 0; i < call->count; i++) {
        job->options.sample = job->samples.count ? job->samples.items[i] : NULL;
        note_file(job, call->args[i]);
        TRY(explained(job, tdb_import(txn, job->file, &job->options)));
        if (job->replaced)
            return tdb_fail(TDB_EEXIST, "%s: an earlier file also holds '%s'; --append joins them",
                            job->file, job->replaced);
    }
    return TDB_OK;
}

static tdb_status import_files(tdb_txn *txn, const invocation *call, void *context)
{
    importing *job = context;
    if (job->options.if_exists == TDB_IF_EXISTS_APPEND)
        TRY(explained(job, tdb_append_files(
                               txn, (size_t)call->count, (const char *const *)call->args,
                               (const char *const *)job->samples.items, note_file, &job->options)));
    else
        TRY(import_each(txn, call, job));
    for (size_t i = 0; i < job->stored.count && i < MOST_LISTED; i++) {
        tdb_info info;
        TRY(tdb_describe(txn, job->stored.items[i], &info));
        job->schemas[i] = info.schema;
    }
    return TDB_OK;
}

static void tell_what_was_stored(const importing *job)
{
    for (size_t i = 0; i < job->stored.count && i < MOST_LISTED; i++) {
        const tdb_schema *schema = &job->schemas[i];
        note("%s: %s%s %s", job->stored.items[i], schema->sparse ? "sparse " : "",
             tdb_dtype_name(schema->dtype), shape_words(schema->rank, schema->shape).text);
    }
    if (job->stored.count > MOST_LISTED)
        note("and more, which ls shows");
}

static tdb_status run(const invocation *call)
{
    importing job = {0};
    tdb_status status = read_options(call, &job);
    if (!status)
        status = with_writer(call, true, import_files, &job);
    if (!status && isatty(STDERR_FILENO))
        tell_what_was_stored(&job);
    names_free(&job.stored);
    names_free(&job.samples);
    free(job.only);
    return status;
}

static const option options[] = {
    {"--as", NULL, "NAME", "store under this name (default: the array's, or the file's)"},
    {"--only", NULL, "NAME,...", "take just these arrays or groups, with their coordinates"},
    {"--prefix", NULL, "P", "put P before every name"},
    {"--append", NULL, "[=DIM]", "extend along DIM (default: obs, the unlimited one, or axis 0)"},
    {"--join", NULL, "inner|outer", "append files whose other labels differ"},
    {"--update", NULL, "[=NAME]", "write over the cells that have the same labels"},
    {"--replace", NULL, NULL, "drop the tensors of the same names, unless that relabels others"},
    {"--chunks", NULL, "8,64,64", "the shape of a chunk (default: chosen)"},
    {"--dtype", NULL, "T", "convert to this dtype; a value that does not fit is an error"},
    {"--tolerance", NULL, "E", "let floats be off by up to E, but not coordinates or times"},
    {"--sparse", NULL, NULL, "store only what is not zero (default: as in the file)"},
    {"--dense", NULL, NULL, "store every cell"},
    {"--raw", NULL, NULL, "NetCDF, HDF5: apply no fill value, valid range, scale or offset"},
    {"--sample", NULL, "NAME,...", "AnnData, 10x: add -NAME to the cells of each file"},
    {"--coordinates", NULL, NULL, "CSV: each row is an entry: indices from 0, then a value"},
    {"--delimiter", NULL, "C", "CSV: a character, 'tab' or 'space' (default: detected)"},
    {"--decimal", NULL, "C", "CSV: the decimal mark, '.' or ',' (default: detected)"},
    {"--header", NULL, "N", "CSV: how many lines are above the numbers (default: detected)"},
    {"--format", NULL, "F", "the files' format (default: from the extension)"},
    {NULL},
};

const command import_command = {
    .name = "import",
    .arguments = "FILE...",
    .summary = "Store the arrays of files, in one transaction",
    .details = "A file's one array is named after the file, and several keep their own names. A "
               "name that exists is refused. Appended files go in order of their times, if they "
               "have any. What cannot be held is named on "
               "standard error, or fails the import if it is the main array. Any file may be "
               "gzipped, and - is standard input.",
    .examples = "  tensordb import x.tdb cube.npy --as a\n"
                "  tensordb import x.tdb model.safetensors --prefix gpt2/\n"
                "  tensordb import x.tdb sst-*.nc --append\n"
                "  tensordb import x.tdb ratings.csv.gz --coordinates\n"
                "  xz -dc graph.mtx.xz | tensordb import x.tdb - --format mtx --as graph\n",
    .takes = FILES,
    .least = 1,
    .most = ANY_NUMBER,
    .options = options,
    .run = run,
};
