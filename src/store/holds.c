/* Holding a commit: its pages stay as they are, and any number of threads may search them. What is
 * known of the last commit is shared, so a hold on it costs no system call and no search. */
#include "store/internal.h"

static uint64_t last_commit(const tdb_file *file)
{
    MDB_envinfo info;
    if (file->protection == TDB_BY_LOCK_FILE)
        return tdb_readers_last_commit(&file->readers);
    if (file->protection == TDB_BY_SEAL)
        return file->sealed_commit;
    return mdb_env_info(file->env, &info) ? 0 : info.me_last_txnid;
}

static void let_go(tdb_file *file, uint64_t commit)
{
    tdb_numbers_remove(&file->held_commits, commit);
    tdb_readers_show_commits(&file->readers, &file->held_commits);
}

static tdb_status unusable_header(const tdb_file *file)
{
    struct stat facts;
    return !fstat(file->descriptor, &facts) && (size_t)facts.st_size > file->map.size
               ? tdb_lmdb_status(MDB_MAP_RESIZED)
               : TDB_DAMAGED("its header does not lead to the last commit");
}

static tdb_status study(tdb_file *file, const tdb_header *header)
{
    tdb_commit_facts *last = &file->last;
    last->known = false;
    last->lmdb = (tdb_lmdb){.header = *header};
    TDB_TRY(tdb_survey_for_reading(file, header, &last->lmdb.btree));
    TDB_TRY(tdb_meta_read(file, &last->lmdb, &last->meta));
    last->known = true;
    return TDB_OK;
}

/* If a commit is still the last once the slot shows it, then no writer has begun that could use its
 * pages again or overwrite its header: that would be the commit after next. */
static tdb_status hold_last(tdb_file *file)
{
    for (;;) {
        const uint64_t commit = last_commit(file);
        const bool known = file->last.known && file->last.lmdb.header.commit == commit;
        if (!tdb_numbers_add(&file->held_commits, commit))
            return TDB_ENOMEM;
        tdb_readers_show_commits(&file->readers, &file->held_commits);
        tdb_header header;
        const bool decoded = known || tdb_header_of(file, commit, &header);
        if (last_commit(file) != commit) {
            let_go(file, commit);
            continue;
        }
        tdb_status status = known ? TDB_OK : decoded ? study(file, &header) : unusable_header(file);
        if (status)
            let_go(file, commit);
        return status;
    }
}

tdb_status tdb_commit_hold(tdb_file *file, tdb_lmdb *lmdb, tdb_meta *meta)
{
    pthread_mutex_lock(&file->commits_mutex);
    const tdb_status status = hold_last(file);
    if (!status) {
        lmdb->btree = file->last.lmdb.btree;
        lmdb->header = file->last.lmdb.header;
        *meta = file->last.meta;
    }
    pthread_mutex_unlock(&file->commits_mutex);
    return status;
}

void tdb_commit_release(tdb_file *file, const tdb_lmdb *lmdb)
{
    pthread_mutex_lock(&file->commits_mutex);
    let_go(file, lmdb->header.commit);
    pthread_mutex_unlock(&file->commits_mutex);
}

bool tdb_commit_is_last(const tdb_file *file, const tdb_lmdb *lmdb)
{
    return last_commit(file) == lmdb->header.commit;
}
