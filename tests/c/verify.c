/* Damage that has valid checksums, as a fault in a writer or a lost record would leave it. */
#include <fcntl.h>
#include <lmdb.h>
#include <unistd.h>

#include "base/text.h"
#include "support.h"
#include "txn/txn.h"

static const int64_t place[] = {1, 2};

static void fill_store(void)
{
    open_test_store();
    run("create('grid', shape=(20, 40), dtype=float32, chunks=(10, 10))\n"
        "grid[:] = sin(arange(800)).reshape(20, 40); grid.attrs['units'] = 'kelvin'\n"
        "create('scattered', shape=(100000,), dtype=int64, sparse=True)\n"
        "scattered[:] = arange(100000) % 3; other = arange(5)");
    MUST(tdb_verify(test_db, NULL, NULL));
}

TestSuite(verify, .init = fill_store, .fini = remove_test_store, .timeout = 120);

static void expect_fault(const char *words)
{
    tdb_text faults = {0};
    MUST_FAIL(tdb_verify(test_db, tdb_text_collect, &faults), TDB_ECORRUPT);
    cr_assert(strstr(tdb_text_string(&faults), words), "%s", tdb_text_string(&faults));
    tdb_text_free(&faults);
}

static void expect_unreadable(const char *query)
{
    double value;
    tdb_txn *txn = begin(TDB_READ);
    MUST_FAIL(tdb_read(tdb_astype(tdb_query(txn, query), TDB_FLOAT64), &value, sizeof value),
              TDB_ECORRUPT);
    tdb_abort(txn);
}

static tdb_tensor *begin_forgery(const char *name)
{
    tdb_tensor *tensor;
    MUST(tdb_tensor_find(begin(TDB_WRITE), TDB_WRITE, name, &tensor));
    return tensor;
}

static void end_forgery(tdb_tensor *tensor)
{
    MUST(tdb_tensor_update(tensor, &tensor->now, TDB_OK));
    MUST(tdb_commit(tensor->txn));
}

/* Of the first block from `from` on. */
static void lose_records(const char *name, const int64_t *from, const char *kinds)
{
    tdb_tensor *tensor = begin_forgery(name);
    const tdb_stored *stored = &tensor->now.stored;
    tdb_head head;
    MUST(tdb_head_seek(stored, from, TDB_SEEK_FROM, &head));
    for (tdb_key key; *kinds; kinds++) {
        tdb_key_start(&key, stored->id, (tdb_key_kind)*kinds);
        tdb_key_add_coordinates(&key, stored->schema.rank, head.at);
        MUST(tdb_records_erase(tensor->txn->records, tdb_key_bytes(&key)));
    }
    end_forgery(tensor);
}

Test(verify, a_lost_payload_is_named)
{
    lose_records("grid", place, "P");
    expect_fault("'grid' at (10, 20)");
    expect_unreadable("grid[15, 25]");
    cr_assert_eq(number("grid[0, 0] + sum(other)"), 10);
}

Test(verify, a_lost_summary_is_named)
{
    lose_records("grid", place, "S");
    expect_fault("'grid' at (10, 20)");
    expect_unreadable("sum(grid)");
}

Test(verify, a_chunk_that_is_wholly_gone_is_missed)
{
    lose_records("grid", place, "PS");
    expect_fault("'grid' has 7 chunks, but 8 were written");
}

Test(verify, a_sparse_page_without_its_summary_is_not_fill)
{
    lose_records("scattered", (int64_t[]){30000}, "S");
    expect_fault("page of 'scattered'");
    expect_unreadable("sum(scattered)");
    expect_unreadable("sum(scattered * scattered)");
}

Test(verify, a_sparse_page_that_is_wholly_gone_is_missed)
{
    lose_records("scattered", (int64_t[]){30000}, "PS");
    expect_fault("'scattered' has");
}

static void forge_summary(const char *name, const int64_t *from, void (*alter)(tdb_head *))
{
    tdb_tensor *tensor = begin_forgery(name);
    tdb_head head;
    tdb_bytes payload;
    MUST(tdb_head_seek(&tensor->now.stored, from, TDB_SEEK_FROM, &head));
    MUST(tdb_block_payload(&tensor->now.stored, &head, false, &payload));
    const tdb_head old = head;
    alter(&head);
    MUST(tdb_block_put(&tensor->now.stored, &old, &head, payload));
    end_forgery(tensor);
}

static void alter_maximum(tdb_head *head)
{
    head->summary.max.bytes[0] ^= 1;
}

Test(verify, a_wrong_summary_is_found_also_where_only_a_snapshot_has_it)
{
    forge_summary("grid", place, alter_maximum);
    forge_summary("scattered", (int64_t[]){0}, alter_maximum);
    expect_fault("'grid' at (10, 20): the store is damaged: its summary does not match");
    expect_fault("'scattered' at (0,): the store is damaged: its summary does not match");
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_snapshot_create(txn, "monday"));
    MUST(tdb_exec(txn, "grid = arange(3); del scattered"));
    MUST(tdb_commit(txn));
    expect_fault("in snapshot 'monday': cannot read the chunk of 'grid'");
}

static void alter_bounds(tdb_head *head)
{
    head->high[0]--;
}

Test(verify, a_wrong_bounding_box_is_found)
{
    forge_summary("scattered", (int64_t[]){0}, alter_bounds);
    expect_fault("'scattered' at (0,)");
}

Test(verify, blocks_and_attributes_need_an_owner)
{
    tdb_key key;
    tdb_tensor *tensor = begin_forgery("other");
    MUST(tdb_records_erase(tensor->txn->records, tdb_descriptor_key("grid", &key)));
    end_forgery(tensor);
    expect_fault("'grid' is missing");
    expect_fault("has blocks but no name");
}

/* Delete, behind the library's back, the first entry whose key holds `part`. */
static void lose_entry(const char *part)
{
    MDB_env *env;
    MDB_txn *txn;
    MDB_dbi dbi;
    MDB_cursor *cursor;
    MDB_val key, value;
    tdb_close(test_db);
    cr_assert(!mdb_env_create(&env) && !mdb_env_set_mapsize(env, 1 << 30) &&
              !mdb_env_open(env, test_path, MDB_NOSUBDIR, 0) &&
              !mdb_txn_begin(env, NULL, 0, &txn) && !mdb_dbi_open(txn, NULL, 0, &dbi) &&
              !mdb_cursor_open(txn, dbi, &cursor));
    do
        cr_assert(!mdb_cursor_get(cursor, &key, &value, MDB_NEXT));
    while (!memmem(key.mv_data, key.mv_size, part, strlen(part)));
    cr_assert(!mdb_cursor_del(cursor, 0) && !mdb_txn_commit(txn));
    mdb_env_close(env);
    MUST(tdb_open(test_path, NULL, &test_db));
}

Test(verify, a_lost_attribute_is_missed_even_after_more_commits)
{
    lose_entry("units");
    run("other += 1");
    expect_fault("were written");
    cr_assert(!chdir(test_folder));
    MUST_FAIL(tdb_backup(test_db, "copy.tdb", false), TDB_ECORRUPT);
    cr_assert(access("copy.tdb", F_OK));
}

static void take_snapshot(const char *name)
{
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_snapshot_create(txn, name));
    MUST(tdb_commit(txn));
}

Test(verify, a_snapshot_that_lost_its_name_is_missed)
{
    take_snapshot("monday");
    lose_entry("Smonday");
    expect_fault("a snapshot is missing");
}

Test(verify, a_snapshot_that_is_no_longer_kept_does_not_read_as_a_later_version)
{
    take_snapshot("monday");
    lose_entry("monday");
    run("grid[:] = 0");
    run("grid[:] = 1");
    expect_fault("'monday' is not listed");
    expect_unreadable("sum(at(grid, 'monday'))");
}

static void forge_description(const char *name, size_t offset, uint8_t byte)
{
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_key key;
    tdb_record record;
    uint8_t bytes[256];
    MUST(tdb_view_get(txn->view, tdb_descriptor_key(name, &key), &record));
    memcpy(bytes, record.value.data, record.value.size);
    bytes[offset] = byte;
    MUST(tdb_statement_end(txn, tdb_records_put(txn->records, tdb_key_bytes(&key),
                                                (tdb_bytes){bytes, record.value.size}, NULL)));
    MUST(tdb_commit(txn));
}

static void make_ring(void)
{
    run("create('ring', (9, 4096), float32, chunks=(8, 1024)); ring[:] = arange(4096)");
    run("append(ring, arange(4096) * 2); trim(ring, 2); ring[0, 0] = 5");
    MUST(tdb_verify(test_db, NULL, NULL));
}

Test(verify, a_chunk_that_a_trim_should_have_deleted_is_found)
{
    make_ring();
    tdb_tensor *ring = begin_forgery("ring");
    ring->now.stored.origin[1] = 1024;
    ring->now.stored.schema.shape[1] -= 1024;
    end_forgery(ring);
    expect_fault("'ring' at (0, 0): the store is damaged: it reaches outside the tensor");
}

Test(verify, a_chunk_that_reaches_into_the_tail_is_found)
{
    make_ring();
    tdb_tensor *ring = begin_forgery("ring");
    cr_assert(ring->now.stored.tail.open && ring->now.stored.tail.start == 7);
    ring->now.stored.tail.start = 6;
    end_forgery(ring);
    expect_fault("'ring' at (6, 0): the store is damaged: it reaches outside the tensor");
}

Test(verify, a_chunk_that_starts_after_cells_that_can_be_read_is_malformed)
{
    make_ring();
    tdb_tensor *ring = begin_forgery("ring");
    ring->now.stored.origin[0]--;
    end_forgery(ring);
    expect_fault("'ring' at (0, 0): the store is damaged: a summary is malformed");
    expect_unreadable("ring[0, 0]");
}

Test(verify, a_tail_must_nest_with_the_chunks)
{
    make_ring();
    tdb_tensor *ring = begin_forgery("ring");
    ring->now.stored.tail.chunks[1]++;
    end_forgery(ring);
    expect_fault("the description of 'ring' is malformed");
}

static void expect_refused(const char *query, const char *words)
{
    double value;
    tdb_txn *txn = begin(TDB_READ);
    MUST_FAIL(tdb_read(tdb_astype(tdb_query(txn, query), TDB_FLOAT64), &value, sizeof value),
              TDB_EFORMAT);
    cr_assert(strstr(tdb_errmsg(), words), "%s", tdb_errmsg());
    tdb_abort(txn);
}

Test(verify, what_a_later_release_wrote_is_refused_for_that_tensor_alone)
{
    run("fine = arange(4)");
    tdb_tensor *grid = begin_forgery("grid");
    tdb_head head;
    MUST(tdb_head_get(&grid->now.stored, place, &head));
    const tdb_head old = head;
    MUST(tdb_block_put(&grid->now.stored, &old, &head, (tdb_bytes){(const uint8_t[]){77, 0}, 2}));
    end_forgery(grid);
    forge_description("other", 8, 99);
    forge_description("scattered", 10, 64 | 1);
    expect_refused("grid[15, 25]", "'grid' at (10, 20): it has encoding 77");
    expect_refused("sum(other)", "'other' has dtype 99");
    expect_refused("sum(scattered)", "'scattered' has flags 65");
    run("fine += 1");
    cr_assert_eq(number("sum(fine) + grid[0, 0]"), 10);
}

/* In every copy, since stale ones lie about in free pages. */
static void flip_bit_in(const char *part)
{
    static char bytes[1 << 20];
    int file = open(test_path, O_RDWR);
    ssize_t size = read(file, bytes, sizeof bytes);
    for (char *at = bytes; (at = memmem(at, (size_t)(bytes + size - at), part, strlen(part)));)
        *at ^= 2;
    cr_assert_eq(pwrite(file, bytes, (size_t)size, 0), size);
    close(file);
}

Test(verify, a_flipped_name_does_not_read_as_absent)
{
    flip_bit_in("other");
    expect_unreadable("sum(other)");
    expect_fault("fails its checksum");
}

Test(verify, a_flipped_attribute_is_named)
{
    flip_bit_in("kelvin");
    expect_fault("the attribute 'units' of 'grid'");
}
