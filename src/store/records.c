/* The beginning and end of a transaction, and what it holds in between. */
#include <assert.h>
#include <inttypes.h>

#include "store/space.h"
#include "store/tidy.h"

/* Without a slot to show them in, pages are safe only while no writer is at work. */
static bool shuts_writers_out(const tdb_records *records)
{
    return !records->writer && records->file->protection == TDB_BY_WRITER_LOCK;
}

static tdb_status hold(tdb_records *records, tdb_meta *meta)
{
    if (shuts_writers_out(records))
        TDB_TRY(tdb_lock_writer(records->file, false, records->job, records->timeout));
    const tdb_status status = tdb_commit_hold(records->file, &records->lmdb, meta);
    if (status && shuts_writers_out(records))
        tdb_unlock_writer(records->file);
    records->lmdb.btree.job = records->job;
    records->holding = !status;
    return status;
}

void tdb_records_let_go(tdb_records *records)
{
    if (!records->holding || records->file->descriptor < 0)
        return;
    records->holding = false;
    tdb_commit_release(records->file, &records->lmdb);
    if (shuts_writers_out(records))
        tdb_unlock_writer(records->file);
}

tdb_status tdb_records_refresh(tdb_records *records)
{
    tdb_meta unused; /* the writer's own has the ids that it gave out */
    tdb_records_let_go(records);
    return hold(records, &unused);
}

/* A pin can be lost only to a writer that knows of none, or if it was taken just as the last other
 * one was dropped. */
static tdb_status check_pins(tdb_records *records)
{
    for (size_t i = 0; i < records->pins.count; i++) {
        tdb_keeper keeper;
        TDB_TRY(tdb_keeper_of(&records->lmdb, &records->meta, records->pins.items[i], &keeper));
        if (keeper == TDB_KEPT_BY_NOTHING)
            return TDB_FAIL(TDB_ESTALE, "version %" PRIu64 " of %s is gone%s",
                            records->pins.items[i], records->file->path,
                            records->meta.format == 1
                                ? ": tensordb 0.1 wrote to the store while it was being read"
                                : "");
    }
    records->pins_checked_in = records->lmdb.header.commit;
    return TDB_OK;
}

static tdb_status enter(tdb_records *records)
{
    if (!records->holding) {
        TDB_TRY(tdb_file_check(records->file));
        TDB_TRY(records->writer ? tdb_records_refresh(records) : hold(records, &records->meta));
        const bool checked = records->pins_checked_in == records->lmdb.header.commit;
        const tdb_status status = checked || records->writer ? TDB_OK : check_pins(records);
        if (status) {
            tdb_records_let_go(records);
            return status;
        }
    }
    records->entries++;
    return TDB_OK;
}

tdb_status tdb_records_enter(tdb_records *records)
{
    pthread_mutex_lock(&records->entering);
    const tdb_status status = enter(records);
    pthread_mutex_unlock(&records->entering);
    return status;
}

tdb_status tdb_records_leave(tdb_records *records, tdb_status status)
{
    pthread_mutex_lock(&records->entering);
    assert(records->entries > 0);
    if (--records->entries == 0 && !records->writer)
        tdb_records_let_go(records);
    pthread_mutex_unlock(&records->entering);
    return status;
}

static tdb_status add_pin(tdb_records *records, uint64_t version)
{
    if (!TDB_LIST_RESERVE(&records->pins, 1))
        return TDB_ENOMEM;
    TDB_TRY(tdb_pin_take(records->file, version));
    tdb_numbers_add(&records->pins, version);
    return TDB_OK;
}

static void unpin(tdb_records *records, uint64_t version)
{
    tdb_numbers_remove(&records->pins, version);
    if (records->file->descriptor >= 0)
        tdb_pin_drop(records->file, version);
}

static void unpin_all(tdb_records *records)
{
    while (records->pins.count)
        unpin(records, records->pins.items[records->pins.count - 1]);
}

/* Whether a version that has just been pinned is safe from a clean-up that did not see the pin. */
static tdb_status check_new_pin(tdb_records *records, uint64_t version, bool *kept)
{
    tdb_lmdb last = {0};
    tdb_meta meta;
    tdb_keeper keeper;
    const bool pinned_before = tdb_is_pinned(records->file, version, 1);
    TDB_TRY(tdb_commit_hold(records->file, &last, &meta));
    const tdb_status status = tdb_keeper_of(&last, &meta, version, &keeper);
    tdb_commit_release(records->file, &last);
    *kept =
        !status && (keeper == TDB_KEPT_FOR_PINS ? pinned_before : keeper != TDB_KEPT_BY_NOTHING);
    return status;
}

tdb_status tdb_records_pin(tdb_records *records, uint64_t version, bool *kept)
{
    assert(records->holding);
    *kept = version == records->base || tdb_numbers_count(&records->pins, version) > 0;
    if (*kept || version > records->meta.published)
        return TDB_OK;
    TDB_TRY(add_pin(records, version));
    const tdb_status status = check_new_pin(records, version, kept);
    if (!*kept)
        unpin(records, version);
    return status;
}

void tdb_records_rebase(tdb_records *records, uint64_t version)
{
    assert(!records->writer && tdb_numbers_count(&records->pins, version));
    if (version != records->base)
        unpin(records, records->base);
    records->base = version;
}

/* The commit that supersedes a version keeps it whole, and any later one looks for pins. */
static tdb_status start_reading(tdb_records *records)
{
    for (bool in_time = false; !in_time;) {
        unpin_all(records);
        TDB_TRY(hold(records, &records->meta));
        records->base = records->meta.published;
        records->pins_checked_in = records->lmdb.header.commit;
        TDB_TRY(add_pin(records, records->base));
        in_time = tdb_commit_is_last(records->file, &records->lmdb);
        tdb_records_let_go(records);
    }
    return TDB_OK;
}

static tdb_status look_again(tdb_records *records)
{
    tdb_records_let_go(records);
    return hold(records, &records->meta);
}

/* Pages that are held throughout need no pin. */
static tdb_status start_reading_briefly(tdb_records *records)
{
    TDB_TRY(tdb_records_enter(records));
    records->base = records->meta.published;
    return TDB_OK;
}

tdb_status tdb_records_tidy(tdb_records *records, tdb_urgency urgency)
{
    if (urgency == TDB_TIDY_CAN_WAIT)
        return TDB_OK;
    tdb_records_let_go(records); /* or the pages that tidying frees could not be used again */
    const tdb_status status = tdb_tidy(records);
    return status && (status != TDB_EFULL || urgency == TDB_TIDY_IS_NEEDED) ? status
                                                                            : look_again(records);
}

/* The store is sound without this, so no failure of it stops a writer. */
static tdb_status give_back_if_due(tdb_records *records, bool patient)
{
    if (!tdb_give_back_is_due(records->file, &records->lmdb.header, &records->meta, patient))
        return TDB_OK;
    tdb_records_let_go(records);
    TDB_QUIETLY(tdb_give_back(records->file, &records->lmdb.header, &records->meta));
    return look_again(records);
}

static tdb_status clean_up(tdb_records *records)
{
    tdb_urgency urgency;
    TDB_TRY(look_again(records));
    TDB_TRY(tdb_tidy_urgency(records, &urgency));
    TDB_TRY(tdb_records_tidy(records, urgency));
    const bool nothing_failed = records->committed && urgency == TDB_TIDY_CAN_WAIT;
    return nothing_failed ? TDB_OK : give_back_if_due(records, urgency == TDB_TIDY_IS_NEEDED);
}

static tdb_status start_writing(tdb_records *records)
{
    tdb_file *file = records->file;
    TDB_TRY(tdb_error_raise(&file->unwritable));
    TDB_TRY(tdb_lock_writer(file, true, records->job, records->timeout));
    records->locked = true;
    tdb_readers_sweep(&file->readers);
    TDB_TRY(tdb_lmdb_recover(file));
    TDB_TRY(clean_up(records));
    if (!tdb_has_swollen(&records->lmdb.header, &records->meta))
        records->meta.pages_before = 0;
    records->first_pages = records->lmdb.header.pages;
    records->old_ids = records->meta.last_id;
    records->base = records->meta.published;
    records->version = records->base + 1;
    return TDB_OK;
}

tdb_status tdb_records_begin(tdb_file *file, tdb_access access, tdb_job *job, double timeout,
                             tdb_records **records)
{
    TDB_TRY(tdb_file_check(file));
    if (!(*records = tdb_alloc(sizeof **records)))
        return TDB_ENOMEM;
    **records = (tdb_records){.file = file,
                              .job = job,
                              .timeout = timeout,
                              .writer = access == TDB_WRITE,
                              .entering = PTHREAD_MUTEX_INITIALIZER,
                              .putting = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                              .staging = PTHREAD_MUTEX_INITIALIZER};
    tdb_status status = access == TDB_WRITE          ? start_writing(*records)
                        : access == TDB_READ_BRIEFLY ? start_reading_briefly(*records)
                                                     : start_reading(*records);
    if (status) {
        tdb_records_end(*records);
        *records = NULL;
    }
    return status;
}

void tdb_records_end(tdb_records *records)
{
    if (!records)
        return;
    tdb_queue_free(&records->pending);
    tdb_queue_free(&records->spent);
    tdb_batch_free(&records->settled);
    tdb_batch_free(&records->snapshots);
    records->frozen.count = 0;
    unpin_all(records);
    /* Whether it committed or not, the file says what is to be deleted. A failure here loses
     * nothing, since the next writer starts with the same step. */
    if (records->batches && records->file->descriptor >= 0)
        TDB_QUIETLY(clean_up(records));
    tdb_records_let_go(records);
    if (records->locked && records->file->descriptor >= 0)
        tdb_unlock_writer(records->file);
    tdb_free(records->pins.items);
    tdb_free(records->frozen.items);
    tdb_free(records);
}

tdb_status tdb_file_poll(tdb_file *file, const tdb_options *options, uint64_t *published)
{
    tdb_job job = {.on_progress = options->progress, .progress_context = options->progress_context};
    tdb_records reader = {.file = file,
                          .job = &job,
                          .timeout = options->timeout,
                          .entering = PTHREAD_MUTEX_INITIALIZER};
    TDB_TRY(tdb_records_enter(&reader));
    *published = reader.meta.published;
    return tdb_records_leave(&reader, TDB_OK);
}

tdb_state tdb_records_base(const tdb_records *records)
{
    return (tdb_state){records->meta.identity, records->base};
}

uint64_t tdb_records_published(const tdb_records *records)
{
    return records->meta.published;
}

uint64_t tdb_records_last_id(const tdb_records *records)
{
    return records->meta.last_id;
}

uint64_t tdb_records_new_id(tdb_records *records)
{
    return ++records->meta.last_id;
}

tdb_view tdb_records_view(tdb_records *records)
{
    return (tdb_view){records, records->writer ? TDB_LATEST : records->base};
}
