/* What store/vetting.h and store/survey.h assume of LMDB, held against the LMDB that is linked. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "store/internal.h"
#include "store/lmdb_page.h"
#include "support.h"

enum { KEYS = 1500, EDITS = 400 };

static tdb_file *file;
static uint8_t *lmdb_map;
static volatile sig_atomic_t pages_read, pages_unchecked;

static void acquire_file(void)
{
    open_test_store();
    run("a = 1");
    MUST(tdb_file_acquire(test_path, &(tdb_options){0}, &file));
}

static void release_file(void)
{
    tdb_file_close(file, false);
    remove_test_store();
}

TestSuite(vetting, .init = acquire_file, .fini = release_file, .timeout = 120);

/* Long keys of many sizes make a deep tree, whose branches split and merge often. */
static tdb_bytes key_of(tdb_file_key *room, uint64_t number)
{
    static const uint8_t padding[TDB_MAX_KEY];
    return tdb_numbered_key(room, 'Z', number,
                            (tdb_bytes){padding, TDB_MAX_KEY - number * 37 % 200});
}

typedef struct editing {
    uint64_t seed, deepest;
    bool filling;
} editing;

/* A few runs of keys, forward or backward. Some values are large, and some are written twice. */
static tdb_status edit_at_random(tdb_lmdb *lmdb, tdb_meta *meta, void *context)
{
    static const uint8_t value[9000];
    editing *e = context;
    uint64_t reads;
    MUST(tdb_survey_branches(file, &lmdb->header, meta->large_values, &reads));
    e->deepest = lmdb->header.main.depth > e->deepest ? lmdb->header.main.depth : e->deepest;
    for (uint64_t runs = 1 + next_random(&e->seed) % 3; runs--;) {
        const bool put = (next_random(&e->seed) % 4 != 0) == e->filling;
        const uint64_t step = next_random(&e->seed) % 2 ? 1 : KEYS - 1;
        uint64_t number = next_random(&e->seed) % KEYS;
        for (int left = 1 << next_random(&e->seed) % 10; left--; number = (number + step) % KEYS) {
            tdb_file_key room;
            const size_t size = next_random(&e->seed) % (number % 32 ? 900 : sizeof value);
            TDB_TRY(put ? tdb_checked_put(lmdb, key_of(&room, number), (tdb_bytes){value, size})
                        : tdb_lmdb_delete(lmdb, key_of(&room, number)));
        }
    }
    return TDB_OK;
}

static tdb_status find_lmdb_map(tdb_lmdb *lmdb, tdb_meta *meta, void *context)
{
    tdb_row row;
    (void)meta, (void)context;
    TDB_TRY(tdb_lmdb_get(lmdb, (tdb_bytes){(const uint8_t[]){TDB_TABLE_META}, 1}, &row));
    uint8_t *page = (uint8_t *)row.key.data - (uintptr_t)row.key.data % file->page_size;
    lmdb_map = page - tdb_lmdb_page_number(page) * file->page_size;
    return TDB_OK;
}

static void on_first_read(int signal, siginfo_t *fault, void *context)
{
    (void)signal, (void)context;
    const size_t number = (size_t)((uint8_t *)fault->si_addr - lmdb_map) / file->page_size;
    uint8_t *page = lmdb_map + number * file->page_size;
    if (number >= TDB_COUNT_OF(file->map.sound) || mprotect(page, file->page_size, PROT_READ))
        abort();
    /* The free tree's keys have 8 bytes. */
    const unsigned kind = tdb_lmdb_page_number(page) == number ? tdb_lmdb_page_flags(page) : 0;
    if ((kind == TDB_PAGE_BRANCH || kind == TDB_PAGE_LEAF) &&
        tdb_lmdb_page_key(page, tdb_lmdb_page_nodes(page) - 1).size != 8) {
        pages_read++;
        pages_unchecked += !(file->map.sound[number] & 1);
    }
}

Test(vetting, lmdb_reads_no_page_before_it_is_checked)
{
    const size_t first = TDB_HEADER_PAGES * file->page_size;
    const size_t size = TDB_COUNT_OF(file->map.sound) * file->page_size - first;
    editing e = {1};
    MUST(tdb_lmdb_edit(file, find_lmdb_map, NULL));
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_first_read, .sa_flags = SA_SIGINFO},
              NULL);
    for (int edit = 0; edit < EDITS; edit++) {
        e.filling = edit / 40 % 2 == 0;
        memset(file->map.sound, 0, sizeof file->map.sound);
        cr_assert(!mprotect(lmdb_map + first, size, PROT_NONE));
        MUST(tdb_lmdb_edit(file, edit_at_random, &e));
        cr_assert_eq(pages_unchecked, 0, "in edit %d", edit);
    }
    cr_assert(!mprotect(lmdb_map + first, size, PROT_READ));
    cr_assert_gt(pages_read, EDITS);
    cr_assert_geq(e.deepest, file->page_size == 4096 ? 4 : 2);
}

/* A store this small is surveyed before every edit. */
Test(vetting, a_free_list_that_is_damaged_while_open_stops_writes_until_it_is_copied)
{
    tdb_header headers[2];
    for (int i = 0; i < 5; i++)
        run("a += 1");
    MUST(tdb_header_read(file, headers));
    const uint64_t root = headers[headers[1].commit > headers[0].commit].free.root;
    const uint8_t *page = file->map.data + root * file->page_size;
    const uint8_t *entry = tdb_lmdb_page_node_at(page, 0).value.data + 8;
    cr_assert_eq(pwrite(file->descriptor, &(uint8_t){*entry ^ 1}, 1, entry - file->map.data), 1);
    tdb_txn *txn = begin(TDB_WRITE);
    MUST(tdb_exec(txn, "a += 1"));
    MUST_FAIL(tdb_commit(txn), TDB_ECORRUPT);
    const tdb_path copy = tdb_path_beside(test_path, "copy of ", "");
    MUST(tdb_backup(test_db, copy.text, false));
    tdb_close(test_db);
    MUST(tdb_open(copy.text, NULL, &test_db));
    run("a += 1");
    cr_assert_eq(number("a"), 7);
    MUST(tdb_verify(test_db, NULL, NULL));
}
