/* Looking at the file as a whole: its rules, its space and its readers. */
#include <errno.h>
#include <inttypes.h>

#include "store/tidy.h"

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
    tdb_numbers named, kept;
    /* By the tables that come before the records. */
    uint64_t oldest_unpruned; /* the first version of the oldest transaction in the journal */
    bool unfinished_abort, unfinished_freeing;
    uint64_t entries;
    tdb_bytes last_key;
    uint64_t last_version;
} audit;

static tdb_status check_value(const tdb_row *row)
{
    tdb_bytes value;
    return tdb_checked_value(row->key, row->stored, &value, NULL);
}

/* Without its note, a record would outlast the version that holds it. A sealed copy needs none. */
static tdb_status check_note(tdb_records *records, const tdb_row *row, tdb_bytes key,
                             uint64_t keeper)
{
    tdb_file_key room;
    tdb_row note, same;
    tdb_lmdb *lmdb = &records->lmdb;
    if (records->meta.sealed)
        return TDB_OK;
    TDB_TRY(tdb_lmdb_get(lmdb, tdb_numbered_key(&room, TDB_TABLE_HELD, keeper, key), &note));
    TDB_TRY(tdb_lmdb_get(lmdb, row->key, &same));
    return note.found ? TDB_OK : TDB_DAMAGED("its list of what old versions hold is incomplete");
}

static tdb_status check_record(audit *a, const tdb_row *row, tdb_bytes key, uint64_t version)
{
    const uint64_t published = a->records->meta.published;
    if (version > published)
        return a->unfinished_abort ? check_value(row)
                                   : TDB_DAMAGED("a record is newer than the last commit");
    const bool newest = !a->last_key.data || tdb_bytes_compare(key, a->last_key) != 0;
    const uint64_t superseded = newest ? TDB_NO_NUMBER : a->last_version,
                   named = tdb_numbers_from(&a->named, version),
                   kept = tdb_numbers_from(&a->kept, version), keeper = named < kept ? named : kept;
    a->last_key = key;
    a->last_version = version;
    if (superseded < a->oldest_unpruned && !a->unfinished_freeing)
        TDB_TRY(keeper < superseded ? check_note(a->records, row, key, keeper)
                                    : TDB_DAMAGED("an old record belongs to no version"));
    const bool is_viewed = (newest || named < superseded) && row->stored.size > TDB_CHECKSUM_SIZE;
    return is_viewed ? TDB_OK : check_value(row);
}

static tdb_status check_row(audit *a, const tdb_row *row)
{
    tdb_bytes key;
    uint64_t version;
    a->entries += !tdb_in_table(row, TDB_TABLE_META);
    if (tdb_record_key_parse(row, &key, &version))
        return check_record(a, row, key, version);
    version = tdb_number_of(row, row->key.data[0]);
    switch (row->key.data[0]) {
    case TDB_TABLE_FREED: a->unfinished_freeing = true; break;
    case TDB_TABLE_JOURNAL:
        a->unfinished_abort |= version > a->records->meta.published;
        a->oldest_unpruned = version < a->oldest_unpruned ? version : a->oldest_unpruned;
        break;
    case TDB_TABLE_KEPT:
        if (!TDB_LIST_PUSH(&a->kept, version))
            return TDB_ENOMEM;
        break;
    case TDB_TABLE_HELD:
        a->unfinished_freeing |=
            a->records->meta.format == 1 && !tdb_numbers_count(&a->named, version);
        break;
    case TDB_TABLE_META:
    case TDB_TABLE_NAMED:
    case TDB_TABLE_SNAPSHOTS: break;
    default: return TDB_DAMAGED("a key belongs to no table");
    }
    return check_value(row);
}

static tdb_status check_rows(audit *a)
{
    tdb_records *records = a->records;
    tdb_row row;
    TDB_TRY(tdb_snapshot_versions(&records->lmdb, &records->meta, &a->named));
    if (tdb_numbers_from(&a->named, records->meta.published) != TDB_NO_NUMBER)
        return TDB_DAMAGED("a snapshot is newer than the last commit");
    if (tdb_has_named_table(&records->meta))
        TDB_TRY(tdb_snapshots_check_index(&records->lmdb));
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
    TDB_TRY(tdb_records_need_all(records));
    TDB_TRY(tdb_header_read(records->file, both));
    TDB_TRY(tdb_survey_all(records->file, &records->lmdb.header, records->job, faults, &sum));
    if (faults->count)
        return TDB_OK;
    audit a = {records, faults, .oldest_unpruned = TDB_NO_NUMBER};
    tdb_status status = tdb_fault(faults, check_rows(&a));
    tdb_free(a.named.items);
    tdb_free(a.kept.items);
    return status;
}

tdb_status tdb_records_describe(tdb_records *records, tdb_db_info *info)
{
    tdb_file *file = records->file;
    struct stat facts;
    if (fstat(file->descriptor, &facts))
        return tdb_fail_errno(errno, "cannot read %s", file->path);
    uint64_t bytes = (uint64_t)facts.st_size;
    uint64_t used = (2 + records->lmdb.header.main.pages) * file->page_size;
    const tdb_meta *meta = &records->meta;
    *info = (tdb_db_info){meta->format ? meta->format : TDB_FORMAT_VERSION, meta->sealed,
                          meta->published, bytes, bytes > used ? bytes - used : 0};
    tdb_readers_describe(&file->readers, info);
    return TDB_OK;
}
