#include "store/vetting.h"

#include "store/internal.h"
#include "store/lmdb_page.h"

void tdb_vetting_count(tdb_vetting *v, uint64_t leaves, uint64_t branches)
{
    v->reshapes += leaves < v->leaves || (v->leaves && branches > v->branches);
    v->leaves = leaves;
    v->branches = branches;
}

/* Looking further than rule 3 asks, in proportion, keeps a long run of deletions linear. */
static tdb_status vet_afresh(const tdb_vetting *v, tdb_bytes key, tdb_vetted *vetted)
{
    *vetted = (tdb_vetted){true, .reshapes = 2 * v->reshapes};
    const tdb_reach reach = {v->reshapes, 1 + vetted->reshapes, .every_level = v->reshapes > 0};
    return tdb_btree_check_around(v->tree, key, reach, &vetted->keys);
}

tdb_status tdb_vet_key(tdb_vetting *v, tdb_bytes key)
{
    tdb_vetted vetted;
    for (size_t i = 0; i < TDB_COUNT_OF(v->recent) && v->recent[i].valid; i++)
        if (v->reshapes <= v->recent[i].reshapes &&
            tdb_key_range_holds(v->recent[i].keys, key, key)) {
            vetted = v->recent[i];
            v->recent[i] = v->recent[0];
            v->recent[0] = vetted;
            return TDB_OK;
        }
    TDB_TRY(vet_afresh(v, key, &vetted));
    memmove(v->recent + 1, v->recent, sizeof v->recent - sizeof *v->recent);
    v->recent[0] = vetted;
    return TDB_OK;
}

/* Its checksum covers its key, and so shows that the pages are its own. */
static bool is_surely_its_own(const tdb_btree *tree, const tdb_row *row)
{
    tdb_bytes value;
    const uint8_t *page = row->stored.data - TDB_PAGE_HEADER;
    const uint64_t number = (uint64_t)(page - tree->map->data) / tree->page_size;
    return tdb_lmdb_page_starts_value(page, tree->page_size, number, row->stored.size,
                                      tree->pages) &&
           (tdb_lmdb_page_run(page) - 1) * tree->page_size < TDB_PAGE_HEADER + row->stored.size &&
           !tdb_checked_value((tdb_bytes){row->key.data, row->key.size - TDB_KEY_CHECK_SIZE},
                              row->stored, &value, NULL);
}

tdb_status tdb_vet_large_value(tdb_vetting *v, tdb_bytes key)
{
    tdb_row row, before;
    uint64_t sum;
    if (v->surveyed)
        return TDB_OK;
    TDB_TRY(tdb_btree_seek(v->tree, key, false, &row, &before));
    const bool is_in_file = row.found && !tdb_bytes_compare(row.key, key) && tdb_row_is_large(&row);
    if (!is_in_file || is_surely_its_own(v->tree, &row))
        return TDB_OK;
    /* A damaged value may be deleted, if nothing else has a claim to its pages. */
    TDB_TRY(tdb_survey_all(v->file, v->header, NULL, NULL, &sum));
    v->surveyed = true;
    return TDB_OK;
}
