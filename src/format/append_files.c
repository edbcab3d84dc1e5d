/* Appending several files. They are read in the order of their times where a look at each is cheap,
 * which only saves work: dataset/timelines.h moves whatever is out of place in the end. */
#include <stdlib.h>
#include <sys/stat.h>

#include "format/format.h"

typedef struct turn {
    size_t file;
    double time;
} turn;

static bool ignore(void *context, const char *text)
{
    (void)context;
    (void)text;
    return true;
}

/* A pipe can be read only once, and gzip would be undone twice. */
static bool can_be_glanced_at(const char *path)
{
    struct stat facts;
    return strcmp(path, "-") != 0 && tdb_length_without_gz(path) == strlen(path) &&
           !stat(path, &facts) && (S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode));
}

/* What is wrong with a file is said when it is imported. */
static tdb_status glance(tdb_txn *txn, const char *path, tdb_import_options options,
                         tdb_time_span *span)
{
    if (!can_be_glanced_at(path))
        return TDB_OK;
    options.raw = true; /* so that no cells are read to be masked */
    options.skipped = ignore;
    const tdb_status status = tdb_importer_read(&(tdb_importer){txn, &options, .span = span}, path);
    return status == TDB_ECANCELED ? status : TDB_OK;
}

static int by_time(const void *first, const void *second)
{
    const turn *a = first, *b = second;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : (a->file > b->file) - (a->file < b->file);
}

static tdb_status find_turns(tdb_txn *txn, size_t count, const char *const *paths,
                             const tdb_import_options *options, turn *turns)
{
    bool rises = false, falls = false;
    for (size_t i = 0; i < count; i++)
        turns[i] = (turn){i};
    for (size_t i = 0; count > 1 && i < count; i++) {
        tdb_time_span span = {0};
        TDB_TRY(glance(txn, paths[i], *options, &span));
        if (!span.known)
            return TDB_OK;
        turns[i].time = span.first;
        rises |= span.first < span.last;
        falls |= span.first > span.last;
    }
    for (size_t i = 0; falls && !rises && i < count; i++)
        turns[i].time = -turns[i].time;
    qsort(turns, count, sizeof *turns, by_time);
    return TDB_OK;
}

tdb_status tdb_append_files(tdb_txn *txn, size_t count, const char *const *paths,
                            const char *const *samples, tdb_text_fn *begins,
                            const tdb_import_options *options)
{
    tdb_import_options own = options ? *options : (tdb_import_options){0};
    tdb_timelines timelines = {0};
    bool has_written = false;
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    if (!count)
        return TDB_FAIL(TDB_EINVAL, "there are no files to append");
    own.if_exists = TDB_IF_EXISTS_APPEND;
    turn *turns = tdb_alloc(count * sizeof *turns);
    tdb_status status = turns ? find_turns(txn, count, paths, &own, turns) : TDB_ENOMEM;
    for (size_t i = 0; !status && i < count; i++) {
        const size_t file = turns[i].file;
        own.sample = samples ? samples[file] : own.sample;
        status = begins ? tdb_emit(begins, own.context, paths[file]) : TDB_OK;
        if (!status)
            status =
                tdb_importer_read(&(tdb_importer){txn, &own, .timelines = &timelines}, paths[file]);
        has_written |= !status;
    }
    tdb_free(turns);
    status = tdb_timelines_end(&timelines, txn, status);
    return has_written ? tdb_txn_poison(txn, status) : status;
}
