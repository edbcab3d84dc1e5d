/* Making the file shorter: after a write that was not published, and to compact it in place. */
#include <time.h>

#include "store/lmdb_page.h"
#include "store/space.h"
#include "store/tidy.h"

/* A commit of one row takes about this many pages, so the file would soon have them again. */
enum { SLACK = 8 };

/* A call that began before a commit is mostly over this soon after it. */
enum { PAUSE_NS = 1000000, MOST_PAUSES = 200 };

/* If over one page in WASTE stays free, compaction slides the others through a gap. */
enum { WASTE = 32, SMALLEST_GAP = 64 };

typedef struct shrinking {
    tdb_file *file;
    tdb_header header;
    tdb_job *job; /* may be NULL */
    bool moved;   /* anything, in the last round */
} shrinking;

/* Says what a round is to move. */
typedef void plan_fn(const shrinking *s, tdb_free_pages *f, tdb_move *move);

static tdb_status wait_for_readers(tdb_file *file)
{
    for (int pauses = 0; tdb_readers_lag(&file->readers); pauses++) {
        if (pauses == MOST_PAUSES)
            return TDB_FAIL(TDB_EBUSY, "%s is being read", file->path);
        nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
    }
    return TDB_OK;
}

/* `plan`, unless NULL, amends the move. */
static tdb_status one_round(shrinking *s, plan_fn *plan, tdb_move *move)
{
    tdb_free_pages f;
    TDB_TRY(wait_for_readers(s->file));
    tdb_status status = tdb_free_pages_read(&f, s->file, &s->header);
    if (!status && plan)
        plan(s, &f, move);
    if (!status)
        status = tdb_relocate(s->file, &s->header, &f, move, &s->moved);
    tdb_free_pages_end(&f);
    return status;
}

/* What one round moves away from the end, the next can cut off. If the disk is too full for the
 * pages that point to all that moves, the upper half goes first. */
static tdb_status move_down(shrinking *s, tdb_move move)
{
    const uint64_t from = move.from;
    move.merges = true;
    uint64_t fewest = s->header.pages;
    for (int idle = 0; idle < 2 && s->header.pages > move.least_pages + SLACK;) {
        const tdb_status status = one_round(s, NULL, &move);
        if (status == TDB_EFULL && move.from < s->header.pages) {
            move.from += (s->header.pages - move.from + 1) / 2;
            continue;
        }
        TDB_TRY(status);
        idle = s->moved || s->header.pages < fewest ? 0 : idle + 1;
        if (s->header.pages < fewest) {
            fewest = s->header.pages;
            move.from = from;
        }
    }
    return TDB_OK;
}

/* Nothing is written or cut off on the word of a damaged file. */
static tdb_status survey(tdb_file *file, const tdb_header *header, uint64_t large_values)
{
    file->findings.edits_vouched = 0;
    return tdb_survey_for_writing(file, header, &large_values);
}

static tdb_status forget_length(tdb_lmdb *lmdb, tdb_meta *meta, void *unused)
{
    (void)unused;
    meta->pages_before = 0;
    return tdb_upgrade(&(tdb_pruning){lmdb, meta->published, &(tdb_numbers){0}}, meta);
}

bool tdb_has_swollen(const tdb_header *header, const tdb_meta *meta)
{
    return meta->pages_before && header->pages > meta->pages_before + SLACK;
}

bool tdb_give_back_is_due(tdb_file *file, const tdb_header *header, const tdb_meta *meta,
                          bool patient)
{
    return (tdb_has_swollen(header, meta) && (patient || !tdb_readers_lag(&file->readers))) ||
           tdb_is_overlong(file, header);
}

/* Only pages of the index can be in the way: each large value is older, or has been deleted. */
tdb_status tdb_give_back(tdb_file *file, const tdb_header *header, const tdb_meta *meta)
{
    shrinking s = {file, *header};
    const uint64_t pages = meta->pages_before;
    TDB_TRY(survey(file, header, meta->large_values));
    tdb_status status = tdb_cut_to_length(file, header);
    if (!status && tdb_has_swollen(header, meta) &&
        !(status = move_down(&s, (tdb_move){pages, TDB_NO_PAGE, .least_pages = pages})))
        status = tdb_reserve_edit(file, forget_length, NULL);
    tdb_reserve_fit(file, s.header.pages * file->page_size);
    return status;
}

static uint64_t used_pages(const tdb_header *header)
{
    return TDB_HEADER_PAGES + header->main.pages + header->free.pages;
}

/* Leave the moves some free pages for their own use. */
static tdb_status fill_holes(shrinking *s)
{
    const uint64_t used = used_pages(&s->header);
    return move_down(s, (tdb_move){used + used / 256, TDB_NO_PAGE, true, .job = s->job});
}

/* Of the page or large value that starts there. */
static uint64_t length_at(const shrinking *s, uint64_t number)
{
    const uint8_t *page = s->file->map.data + number * s->file->page_size;
    return tdb_lmdb_page_flags(page) == TDB_PAGE_OVERFLOW ? tdb_lmdb_page_run(page) : 1;
}

/* The end of the longest stretch from `number` on that has at most `most` pages in use. */
static uint64_t stretch(const shrinking *s, const tdb_free_pages *f, uint64_t number, uint64_t most)
{
    for (uint64_t used = 0, length; number < f->end; number += length) {
        const bool is_free = tdb_page_is_free(f, number);
        length = is_free ? 1 : length_at(s, number);
        if (!is_free && (used += length) > most)
            break;
    }
    return number;
}

/* Holes that are too small for any value are joined, by sliding down what lies between them. The
 * gap that the last round left takes what comes next, and so grows by the holes among that. To open
 * a gap in the first place, that goes elsewhere. */
static void plan_slide(const shrinking *s, tdb_free_pages *f, tdb_move *move)
{
    uint64_t start = move->from;
    while (start < f->end && !tdb_page_is_free(f, start))
        start++;
    move->from = stretch(s, f, start, 0);
    while (tdb_page_is_free(f, start - 1))
        start--;
    const uint64_t gap = move->from - start;
    move->to = stretch(s, f, move->from, gap < SMALLEST_GAP ? SMALLEST_GAP - gap : gap);
    move->anywhere = gap < SMALLEST_GAP || move->to == move->from;
    move->to = move->to >= f->end ? TDB_NO_PAGE : move->to + (move->to == move->from);
    f->spared_from = start;
    f->spared_to = move->to;
}

static bool is_wasteful(const tdb_header *header)
{
    return header->pages - used_pages(header) > header->pages / WASTE + 4UL * SLACK;
}

static tdb_status squeeze(shrinking *s)
{
    TDB_TRY(fill_holes(s));
    if (!is_wasteful(&s->header))
        return TDB_OK;
    tdb_status status = TDB_OK;
    for (tdb_move move = {.values = true, .job = s->job}; !status && move.to != TDB_NO_PAGE;)
        status = one_round(s, plan_slide, &move);
    return status && status != TDB_EFULL ? status : fill_holes(s);
}

tdb_status tdb_compact_in_place(tdb_file *file, const tdb_header *header, tdb_job *job)
{
    shrinking s = {file, *header, job};
    uint64_t unused;
    TDB_TRY(tdb_survey_all(file, header, job, NULL, &unused));
    tdb_reserve_release(file);
    tdb_status status = squeeze(&s);
    file->findings.edits_vouched = 0; /* so that the edit works out where the large values are */
    if (!status)
        status = tdb_lmdb_edit(file, forget_length, NULL);
    else
        TDB_QUIETLY(tdb_cut_to_length(file, &s.header));
    tdb_reserve_fit(file, s.header.pages * file->page_size);
    return status;
}
