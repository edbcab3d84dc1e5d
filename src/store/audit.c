/* Looking at the file as a whole: its rules, its space and its readers. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/internal.h"

tdb_status tdb_fault(tdb_faults *faults, tdb_status status)
{
    if (status != TDB_ECORRUPT)
        return status;
    tdb_error fault; /* a copy, since the caller's function may use the library */
    tdb_error_save(&fault, status);
    if (!faults->count++)
        faults->first = fault;
    return faults->report ? tdb_emit(faults->report, faults->context, fault.message) : TDB_OK;
}

typedef struct audit {
    tdb_records *records;
    tdb_faults *faults;
    tdb_numbers pinned;
    bool unfinished_commit, unfinished_abort; /* by the journal, which comes before the records */
    uint64_t entries;
    tdb_bytes last_key;
    uint64_t last_version;
} audit;

static tdb_status check_value(const tdb_row *row)
{
    tdb_bytes value;
    return tdb_checked_value(row->key, row->stored, &value, NULL);
}

/* Without its note, a record would outlast the snapshot that holds it. */
static tdb_status check_note(tdb_lmdb *lmdb, const tdb_row *row, tdb_bytes key, uint64_t pin)
{
    tdb_file_key room;
    tdb_row note, same;
    TDB_TRY(tdb_lmdb_get(lmdb, tdb_numbered_key(&room, TDB_TABLE_HELD, pin, key), &note));
    TDB_TRY(tdb_lmdb_get(lmdb, row->key, &same));
    return note.found ? TDB_OK : TDB_DAMAGED("its list of what the snapshots hold is incomplete");
}

static tdb_status check_record(audit *a, const tdb_row *row, tdb_bytes key, uint64_t version)
{
    const uint64_t published = a->records->meta.published;
    if (version > published)
        return version == published + 1 && a->unfinished_abort
                   ? check_value(row)
                   : TDB_DAMAGED("a record is newer than the last commit");
    bool newest = !a->last_key.data || tdb_bytes_compare(key, a->last_key) != 0;
    uint64_t pin = tdb_numbers_from(&a->pinned, version);
    bool held = !newest && pin < a->last_version;
    a->last_key = key;
    a->last_version = version;
    bool tidied = !a->unfinished_commit && !a->records->meta.pins_released;
    if (held && tidied)
        TDB_TRY(check_note(&a->records->lmdb, row, key, pin));
    if (newest || held)
        return row->stored.size > TDB_CHECKSUM_SIZE ? TDB_OK : check_value(row);
    return tidied ? TDB_DAMAGED("an old record belongs to no snapshot") : check_value(row);
}

static tdb_status check_row(audit *a, const tdb_row *row)
{
    tdb_bytes key;
    uint64_t version;
    a->entries += !tdb_in_table(row, TDB_TABLE_META);
    if (tdb_record_key_parse(row, &key, &version))
        return check_record(a, row, key, version);
    if (tdb_in_table(row, TDB_TABLE_JOURNAL) && row->key.size == 1 + 8 + 8) {
        bool committed = tdb_load_be64(row->key.data + 1) <= a->records->meta.published;
        a->unfinished_commit |= committed;
        a->unfinished_abort |= !committed;
    } else if (!tdb_in_table(row, TDB_TABLE_HELD) && !tdb_in_table(row, TDB_TABLE_META) &&
               !tdb_in_table(row, TDB_TABLE_PINS)) {
        return TDB_DAMAGED("a key belongs to no table");
    }
    return check_value(row);
}

static tdb_status check_rows(audit *a)
{
    tdb_records *records = a->records;
    tdb_row row;
    TDB_TRY(tdb_pinned_versions(records, &a->pinned));
    if (a->pinned.count && a->pinned.items[a->pinned.count - 1] >= records->meta.published)
        return TDB_DAMAGED("a snapshot is newer than the last commit");
    TDB_TRY(tdb_lmdb_seek(&records->lmdb, (tdb_bytes){(const uint8_t *)"", 1}, &row, NULL));
    while (row.found) {
        TDB_TRY(tdb_fault(a->faults, check_row(a, &row)));
        TDB_TRY(tdb_job_report(records->job, "checking keys", 0, 0));
        TDB_TRY(tdb_lmdb_next(&records->lmdb, &row));
    }
    if (a->entries != records->meta.entries)
        return TDB_DAMAGED("it holds %" PRIu64 " keys, but %" PRIu64 " were written", a->entries,
                           records->meta.entries);
    return TDB_OK;
}

tdb_status tdb_records_audit(tdb_records *records, tdb_faults *faults)
{
    tdb_header both[2];
    uint64_t sum;
    TDB_TRY(tdb_header_read(records->file, both));
    TDB_TRY(tdb_survey_all(records->file, &records->lmdb.header, records->job, faults, &sum));
    if (faults->count)
        return TDB_OK;
    audit a = {records, faults};
    tdb_status status = tdb_fault(faults, check_rows(&a));
    tdb_free(a.pinned.items);
    return status;
}

typedef struct census {
    tdb_db_info *info;
    uint64_t own_commit, oldest;
    bool met_own;
} census;

/* LMDB tells of its readers only as lines of text: process, thread, and commit or "-". */
static int count_reader(const char *line, void *context)
{
    census *c = context;
    char *thread, *rest, *end;
    long process = strtol(line, &thread, 10);
    strtoull(thread, &rest, 16);
    uint64_t commit = strtoull(rest, &end, 10);
    if (thread == line || end == rest)
        return 0;
    if (!c->met_own && process == getpid() && commit == c->own_commit) {
        c->met_own = true;
    } else if (!c->info->readers++ || commit < c->oldest) {
        c->oldest = commit;
        c->info->oldest_reader = (int)process;
        c->info->oldest_reader_lag = commit < c->own_commit ? c->own_commit - commit : 0;
    }
    return 0;
}

tdb_status tdb_records_describe(tdb_records *records, tdb_db_info *info)
{
    const tdb_file *file = records->file;
    struct stat facts;
    if (fstat(file->descriptor, &facts))
        return tdb_fail_errno(errno, "cannot read %s", file->path);
    uint64_t bytes = (uint64_t)facts.st_size;
    uint64_t used = (2 + records->lmdb.header.main.pages) * file->page_size;
    *info = (tdb_db_info){TDB_FORMAT_VERSION, records->meta.sealed, records->meta.published, bytes,
                          bytes > used ? bytes - used : 0};
    int dead;
    mdb_reader_check(file->env, &dead);
    mdb_reader_list(file->env, count_reader, &(census){info, records->lmdb.header.commit});
    return TDB_OK;
}
