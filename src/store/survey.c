#include "store/survey.h"

#include <errno.h>
#include <inttypes.h>

#include "store/internal.h"
#include "store/lmdb_page.h"

typedef struct survey {
    const tdb_file *file;
    const tdb_header *header;
    bool thorough;      /* read the leaves of the main tree */
    tdb_job *job;       /* may be NULL */
    tdb_faults *faults; /* NULL to stop at the first */

    uint64_t present; /* pages that the file is long enough for */
    uint8_t *claimed; /* a bit for each of those, or NULL */
    uint64_t used, free, free_and_absent, entries, reads;
    uint64_t sum, large_values; /* of all claimed pages, and of the main tree's large values */
    uint64_t least_commit;      /* that the next key of the free tree may be */
} survey;

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static tdb_status bad_page(const survey *s, uint64_t number, const char *what)
{
    return TDB_DAMAGED("the page at byte %" PRIu64 " %s", number * s->header->page_size, what);
}

static tdb_status bad_free_list(void)
{
    return TDB_DAMAGED("its list of free pages is malformed");
}

static tdb_status note(survey *s, tdb_status status)
{
    return s->faults ? tdb_fault(s->faults, status) : status;
}

/* Sets the bits of the pages from `first` up to `end`, as many at once as lie in a byte. */
static tdb_status mark(survey *s, uint64_t first, uint64_t end)
{
    for (uint64_t next; first < end; first = next) {
        next = least(first / 8 * 8 + 8, end);
        const unsigned bits = ((1U << (next - first)) - 1) << first % 8;
        const unsigned twice = s->claimed[first / 8] & bits;
        if (twice)
            return bad_page(s, first / 8 * 8 + (uint64_t)__builtin_ctz(twice), "has two uses");
        s->claimed[first / 8] |= bits;
    }
    return TDB_OK;
}

static tdb_status claim(survey *s, uint64_t first, uint64_t count, bool is_free)
{
    if (first < TDB_HEADER_PAGES || first >= s->header->pages || count > s->header->pages - first)
        return TDB_DAMAGED("it refers to a page that it does not have");
    const uint64_t present = least(count, s->present - least(first, s->present));
    if (present < count && !is_free)
        return TDB_DAMAGED("the file is cut short");
    s->sum += tdb_page_sum(first, count);
    *(is_free ? &s->free : &s->used) += count;
    s->free_and_absent += count - present;
    return s->claimed ? mark(s, first, first + present) : TDB_OK;
}

static tdb_status read_page(survey *s, uint64_t number, uint8_t *page)
{
    const size_t size = s->header->page_size;
    s->reads++;
    if (s->job)
        TDB_TRY(tdb_job_report(s->job, "checking pages", (s->used + s->free) * size,
                               s->header->pages * size));
    return tdb_lmdb_page_read(s->file, size, number, page);
}

/* Leaves the value's first page in `page`. */
static tdb_status claim_run(survey *s, const tdb_lmdb_page_node *node, uint8_t *page)
{
    TDB_TRY(read_page(s, node->page, page));
    if (!tdb_lmdb_page_starts_value(page, s->header->page_size, node->page, node->value.size,
                                    s->header->pages))
        return bad_page(s, node->page, "is malformed");
    return claim(s, node->page, tdb_lmdb_page_run(page), false);
}

static tdb_status claim_large_value(survey *s, const tdb_lmdb_page_node *node, uint8_t *page)
{
    TDB_TRY(claim_run(s, node, page));
    s->large_values += tdb_page_sum(node->page, tdb_lmdb_page_run(page));
    return TDB_OK;
}

/* The value is a count and that many page numbers, the highest first. */
static tdb_status claim_free_list(survey *s, const tdb_lmdb_page_node *node, uint8_t *page)
{
    const size_t size = s->header->page_size;
    tdb_bytes in = node->value;
    if (!in.data) {
        TDB_TRY(claim_run(s, node, page));
        in = (tdb_bytes){page + TDB_PAGE_HEADER, size - TDB_PAGE_HEADER};
    }
    uint64_t count = tdb_take_le(&in, 8), next = node->page + 1;
    if (node->value.size % 8 || count >= node->value.size / 8)
        return bad_free_list();
    uint64_t first = UINT64_MAX, run = 0; /* the adjacent pages that are yet to be claimed */
    for (; count--; run++) {
        if (!in.size) {
            TDB_TRY(read_page(s, next++, page));
            in = (tdb_bytes){page, size};
        }
        const uint64_t number = tdb_take_le(&in, 8);
        if (number >= first)
            return bad_free_list();
        if (run && number + 1 < first) {
            TDB_TRY(claim(s, first, run, true));
            run = 0;
        }
        first = number;
    }
    return run ? claim(s, first, run, true) : TDB_OK;
}

/* A key of the free tree is the commit that freed the pages. A branch's may come again below it. */
static tdb_status check_free_key(survey *s, tdb_bytes key, tdb_lmdb_page_kind kind)
{
    const uint64_t commit = key.size == 8 ? tdb_load_le(key.data, 8) : 0;
    if (commit < s->least_commit || commit > s->header->commit)
        return bad_free_list();
    s->least_commit = commit + (kind == TDB_PAGE_LEAF);
    return TDB_OK;
}

static tdb_status visit(survey *s, const tdb_tree *tree, uint64_t number, uint64_t depth);

static tdb_status visit_nodes(survey *s, const tdb_tree *tree, uint64_t number, uint64_t depth)
{
    const size_t size = s->header->page_size;
    const tdb_lmdb_page_kind kind = depth < tree->depth ? TDB_PAGE_BRANCH : TDB_PAGE_LEAF;
    const bool is_main = tree == &s->header->main;
    uint8_t *page = tdb_scratch(2 * size);
    if (!page)
        return TDB_ENOMEM;
    TDB_TRY(read_page(s, number, page));
    if (tdb_lmdb_page_number(page) != number ||
        !tdb_lmdb_page_is_sound(page, size, kind, s->header->pages))
        return bad_page(s, number, "is malformed");
    for (size_t index = 0; index < tdb_lmdb_page_nodes(page); index++) {
        tdb_lmdb_page_node node = tdb_lmdb_page_node_at(page, index);
        const bool has_key = index || kind == TDB_PAGE_LEAF;
        if (has_key && !is_main)
            TDB_TRY(note(s, check_free_key(s, node.key, kind)));
        else if (has_key && s->faults && tdb_key_strip_check(&node.key))
            TDB_TRY(note(s, bad_page(s, number, "has a key that fails its checksum")));
        s->entries += kind == TDB_PAGE_LEAF;
        if (kind == TDB_PAGE_BRANCH)
            TDB_TRY(visit(s, tree, node.page, depth + 1));
        else if (!is_main)
            TDB_TRY(note(s, claim_free_list(s, &node, page + size)));
        else if (!node.value.data)
            TDB_TRY(note(s, claim_large_value(s, &node, page + size)));
    }
    return TDB_OK;
}

static tdb_status visit(survey *s, const tdb_tree *tree, uint64_t number, uint64_t depth)
{
    tdb_status status = claim(s, number, 1, false);
    if (status || (!s->thorough && tree == &s->header->main && depth == tree->depth))
        return note(s, status);
    tdb_arena_mark mark = tdb_scratch_mark();
    status = visit_nodes(s, tree, number, depth);
    tdb_scratch_release(mark);
    return note(s, status);
}

static tdb_status check_depth(const tdb_tree *tree)
{
    return tree->depth <= TDB_DEEPEST_TREE && !tree->depth == (tree->root == TDB_NO_PAGE)
               ? TDB_OK
               : TDB_DAMAGED("its header is malformed");
}

static tdb_status visit_tree(survey *s, const tdb_tree *tree)
{
    const uint64_t faults = s->faults ? s->faults->count : 0, used = s->used;
    s->entries = 0;
    s->least_commit = 1;
    if (check_depth(tree))
        return note(s, TDB_ECORRUPT);
    if (tree->depth)
        TDB_TRY(visit(s, tree, tree->root, 1));
    if (s->faults && s->faults->count == faults &&
        (s->used - used != tree->pages || s->entries != tree->entries))
        return note(s, TDB_DAMAGED("its header miscounts its pages or keys"));
    return TDB_OK;
}

static tdb_status measure(survey *s)
{
    struct stat facts;
    if (fstat(s->file->descriptor, &facts))
        return tdb_fail_errno(errno, "cannot read %s", s->file->path);
    s->present = (uint64_t)facts.st_size / s->header->page_size;
    return TDB_OK;
}

static tdb_status start_claims(survey *s)
{
    TDB_TRY(measure(s));
    return (s->claimed = tdb_alloc_zero(s->present / 8 + 1)) ? TDB_OK : TDB_ENOMEM;
}

/* A sound file may lack its last pages, if they were freed before they were ever written. */
static tdb_status check_length(const survey *s)
{
    return s->present + s->free_and_absent >= s->header->pages
               ? TDB_OK
               : TDB_DAMAGED("the file is cut short, to %" PRIu64 " of its %" PRIu64 " pages",
                             s->present, s->header->pages);
}

static tdb_status check_sum(const survey *s)
{
    return s->sum == tdb_page_sum(TDB_HEADER_PAGES, s->header->pages - TDB_HEADER_PAGES)
               ? TDB_OK
               : TDB_DAMAGED("some of its pages are neither used nor free");
}

tdb_status tdb_survey_length(const tdb_file *file, const tdb_header *header)
{
    survey s = {file, header};
    TDB_TRY(measure(&s));
    tdb_status status = s.present < header->pages ? visit_tree(&s, &header->free) : TDB_OK;
    return status && status != TDB_ECORRUPT ? status : check_length(&s);
}

/* A list that is itself damaged says nothing about the pages that it names. */
static tdb_status note_first_commit(tdb_file *file, const tdb_header *header)
{
    tdb_findings *known = &file->findings;
    survey s = {file, header};
    TDB_TRY(header->free.depth ? start_claims(&s) : measure(&s));
    const tdb_status status = visit_tree(&s, &header->free);
    if (!status && TDB_HEADER_PAGES + header->main.pages + s.used + s.free == header->pages)
        known->freed = s.claimed;
    else
        tdb_free(s.claimed);
    if (status && status != TDB_ECORRUPT)
        return status;
    known->pages = known->first_pages = s.present;
    known->first_commit = header->commit;
    known->has_read = true;
    return TDB_OK;
}

tdb_status tdb_survey_for_reading(tdb_file *file, const tdb_header *header, tdb_btree *tree)
{
    tdb_findings *known = &file->findings;
    TDB_TRY(check_depth(&header->main));
    if (!known->has_read) {
        pthread_mutex_lock(&file->mutex);
        const tdb_status status = known->has_read ? TDB_OK : note_first_commit(file, header);
        pthread_mutex_unlock(&file->mutex);
        TDB_TRY(status);
    }
    const bool is_first = header->commit == known->first_commit;
    survey s = {file, header, .present = is_first ? known->first_pages : known->pages};
    if (!is_first && s.present < header->pages) {
        TDB_TRY(measure(&s));
        known->pages = s.present;
    }
    *tree = (tdb_btree){.map = &file->map,
                        .page_size = header->page_size,
                        .commit = header->commit,
                        .root = header->main.root,
                        .depth = header->main.depth,
                        .pages = least(s.present, header->pages),
                        .freed = is_first ? known->freed : NULL,
                        .remote = file->remote,
                        .job = file->opener};
    tdb_btree_init(tree);
    return TDB_OK;
}

tdb_status tdb_survey_branches(const tdb_file *file, const tdb_header *header,
                               uint64_t large_values, uint64_t *reads)
{
    survey s = {file, header, .sum = large_values};
    tdb_status status = measure(&s);
    if (!status && !(status = visit_tree(&s, &header->main)) &&
        !(status = visit_tree(&s, &header->free)) && !(status = check_length(&s)))
        status = check_sum(&s);
    *reads = s.reads;
    return status;
}

/* Damage can come while a store is open, so this is done again, at the cost of a page an edit. */
tdb_status tdb_survey_for_writing(tdb_file *file, const tdb_header *header, uint64_t *large_values)
{
    uint64_t reads;
    if (file->findings.edits_vouched) {
        file->findings.edits_vouched--;
        return TDB_OK;
    }
    const tdb_status status = tdb_survey_branches(file, header, *large_values, &reads);
    if (!status)
        file->findings.edits_vouched = reads - (reads > 0);
    return status == TDB_ECORRUPT ? tdb_survey_all(file, header, NULL, NULL, large_values) : status;
}

static tdb_status survey_all(survey *s)
{
    TDB_TRY(start_claims(s));
    TDB_TRY(visit_tree(s, &s->header->main));
    TDB_TRY(visit_tree(s, &s->header->free));
    TDB_TRY(note(s, check_length(s)));
    return s->faults && s->faults->count ? TDB_OK : note(s, check_sum(s));
}

tdb_status tdb_survey_all(const tdb_file *file, const tdb_header *header, tdb_job *job,
                          tdb_faults *faults, uint64_t *large_values)
{
    survey s = {file, header, true, job, faults};
    tdb_status status = survey_all(&s);
    tdb_free(s.claimed);
    *large_values = s.large_values;
    return status;
}
