/* A commit of our own, which moves pages. As in LMDB's, a page that points to one that has moved is
 * copied too, and so on up to the root. */
#include <errno.h>
#include <unistd.h>

#include "base/shape.h"
#include "store/lmdb_page.h"
#include "store/space.h"

/* The pages that one commit frees are listed in memory, and in one run of the file. */
enum { MOST_PAGES_MOVED = 1 << 20, PAGES_PER_WRITE = 32 };

typedef struct relocation {
    const tdb_file *file;
    const tdb_header *header;
    const tdb_move *move;
    tdb_free_pages *free;
    uint64_t moves, merges; /* so far */
} relocation;

static bool is_to_move(const relocation *r, uint64_t number)
{
    return r->move->from <= number && number < r->move->to &&
           r->free->freed.count < r->header->free.pages + MOST_PAGES_MOVED;
}

static uint64_t new_place(relocation *r, uint64_t number, uint64_t count)
{
    const uint64_t place = r->move->anywhere ? tdb_free_pages_take(r->free, count)
                                             : tdb_free_pages_take_lower(r->free, count, number);
    r->moves += place != TDB_NO_PAGE;
    return place;
}

static tdb_status read_page(const relocation *r, uint64_t number, uint8_t *page)
{
    return tdb_lmdb_page_read(r->file, r->file->page_size, number, page);
}

static tdb_status move_value(relocation *r, uint64_t *first, uint8_t *buffer)
{
    TDB_TRY(read_page(r, *first, buffer));
    const uint64_t old = *first, run = tdb_lmdb_page_run(buffer), place = new_place(r, old, run);
    if (place == TDB_NO_PAGE)
        return TDB_OK;
    for (uint64_t done = 0, count; done < run; done += count) {
        count = tdb_min_size(run - done, PAGES_PER_WRITE);
        for (uint64_t i = !done; i < count; i++)
            TDB_TRY(read_page(r, old + done + i, buffer + i * r->file->page_size));
        if (!done)
            tdb_lmdb_page_renumber(buffer, place);
        TDB_TRY(tdb_lmdb_pages_write(r->file, place + done, count, buffer));
    }
    *first = place;
    return tdb_free_pages_add(r->free, old, run);
}

static tdb_status read_index(const relocation *r, uint64_t number, uint64_t depth, uint8_t *page)
{
    TDB_TRY(read_page(r, number, page));
    return tdb_lmdb_page_number(page) == number &&
                   tdb_lmdb_page_is_sound(page, r->file->page_size,
                                          depth > 1 ? TDB_PAGE_BRANCH : TDB_PAGE_LEAF,
                                          r->header->pages)
               ? TDB_OK
               : TDB_DAMAGED("a page of its index is malformed");
}

static tdb_status write_index(relocation *r, uint64_t *number, uint64_t place, uint8_t *page)
{
    TDB_TRY(tdb_free_pages_add(r->free, *number, 1));
    tdb_lmdb_page_renumber(page, *number = place);
    return tdb_lmdb_pages_write(r->file, place, 1, page);
}

/* Add the children from *next up to `end` to `leaf`, for as long as they fit. */
static tdb_status absorb(relocation *r, const uint8_t *branch, size_t *next, size_t end,
                         uint8_t *leaf)
{
    const size_t size = r->file->page_size;
    for (uint8_t *other = leaf + size; *next < end; ++*next, r->merges++) {
        const uint64_t number = tdb_lmdb_page_node_at(branch, *next).page;
        TDB_TRY(read_index(r, number, 1, other));
        if (size - TDB_PAGE_HEADER - tdb_lmdb_page_room(other) > tdb_lmdb_page_room(leaf))
            break;
        for (size_t index = 0; index < tdb_lmdb_page_nodes(other); index++) {
            const tdb_lmdb_page_node node = tdb_lmdb_page_node_at(other, index);
            tdb_lmdb_page_append(leaf, &node);
        }
        TDB_TRY(tdb_free_pages_add(r->free, number, 1));
    }
    return TDB_OK;
}

/* Rows that came and went leave the leaves that they split. A branch must keep two children. */
static tdb_status merge_leaves(relocation *r, uint8_t *branch, bool *changed)
{
    const size_t size = r->file->page_size, count = tdb_lmdb_page_nodes(branch);
    uint8_t *rebuilt = branch + size, *leaf = rebuilt + size;
    tdb_lmdb_page_start(rebuilt, size, tdb_lmdb_page_number(branch), TDB_PAGE_BRANCH);
    for (size_t first = 0, next; first < count; first = next) {
        tdb_lmdb_page_node node = tdb_lmdb_page_node_at(branch, first);
        next = first + 1;
        TDB_TRY(read_index(r, node.page, 1, leaf));
        TDB_TRY(absorb(r, branch, &next, first ? count : count - 1, leaf));
        if (next > first + 1)
            TDB_TRY(write_index(r, &node.page, tdb_free_pages_take(r->free, 1), leaf));
        tdb_lmdb_page_append(rebuilt, &node);
    }
    *changed = tdb_lmdb_page_nodes(rebuilt) < count;
    memcpy(branch, rebuilt, size);
    return TDB_OK;
}

static bool has_child_to_move(const relocation *r, const uint8_t *branch)
{
    for (size_t index = 0; index < tdb_lmdb_page_nodes(branch); index++)
        if (is_to_move(r, tdb_lmdb_page_node_at(branch, index).page))
            return true;
    return false;
}

static tdb_status move_tree(relocation *r, uint64_t *number, uint64_t depth, uint8_t *page);

/* The scratch space after `page` is for the levels below. */
static tdb_status move_children(relocation *r, uint64_t depth, uint8_t *page, bool *changed)
{
    uint8_t *below = page + r->file->page_size;
    for (size_t index = 0; index < tdb_lmdb_page_nodes(page); index++) {
        const tdb_lmdb_page_node node = tdb_lmdb_page_node_at(page, index);
        uint64_t child = node.page;
        if (depth > 1)
            TDB_TRY(move_tree(r, &child, depth - 1, below));
        else if (!node.value.data && is_to_move(r, child))
            TDB_TRY(move_value(r, &child, below));
        if (child != node.page)
            tdb_lmdb_page_repoint(page, index, child);
        *changed |= child != node.page;
    }
    return TDB_OK;
}

static tdb_status move_tree(relocation *r, uint64_t *number, uint64_t depth, uint8_t *page)
{
    const bool has_children = depth > 1 || r->move->values;
    bool changed = false;
    if (!has_children && !is_to_move(r, *number))
        return TDB_OK;
    if (r->move->job)
        TDB_TRY(tdb_job_report(r->move->job, "moving pages", 0, 0));
    TDB_TRY(read_index(r, *number, depth, page));
    if (depth == 2 && r->move->merges && has_child_to_move(r, page))
        TDB_TRY(merge_leaves(r, page, &changed));
    if (has_children)
        TDB_TRY(move_children(r, depth, page, &changed));
    const uint64_t place = changed                  ? tdb_free_pages_take(r->free, 1)
                           : is_to_move(r, *number) ? new_place(r, *number, 1)
                                                    : TDB_NO_PAGE;
    return place == TDB_NO_PAGE ? TDB_OK : write_index(r, number, place, page);
}

static tdb_status move_main_tree(relocation *r, tdb_tree *tree)
{
    uint8_t *pages = tdb_alloc((tree->depth + PAGES_PER_WRITE) * r->file->page_size);
    if (!pages)
        return TDB_ENOMEM;
    const tdb_status status = tree->depth ? move_tree(r, &tree->root, tree->depth, pages) : TDB_OK;
    tdb_free(pages);
    tree->leaves -= r->merges;
    tree->pages -= r->merges;
    return status;
}

static tdb_status commit(tdb_file *file, tdb_header *last, const tdb_header *next)
{
    TDB_TRY(tdb_lmdb_commit_header(file, last, next));
    *last = *next;
    return TDB_OK;
}

/* With the same trees under both headers, neither needs a free page. Commits take the two headers
 * in turn, so an even number of them can be skipped. */
static tdb_status repeat_header(tdb_file *file, tdb_header *header)
{
    tdb_header same = *header;
    const uint64_t least = tdb_free_pages_least_commit(header);
    same.commit += 1 + (least > same.commit ? (least - same.commit) / 2 * 2 : 0);
    return commit(file, header, &same);
}

tdb_status tdb_cut_to_length(const tdb_file *file, const tdb_header *header)
{
    return tdb_is_overlong(file, header) &&
                   ftruncate(file->descriptor, (off_t)(header->pages * header->page_size))
               ? tdb_fail_errno(errno, "cannot shorten %s", file->path)
               : TDB_OK;
}

bool tdb_is_overlong(const tdb_file *file, const tdb_header *header)
{
    struct stat facts;
    return !fstat(file->descriptor, &facts) &&
           (uint64_t)facts.st_size > header->pages * header->page_size;
}

tdb_status tdb_relocate(tdb_file *file, tdb_header *header, tdb_free_pages *f, const tdb_move *move,
                        bool *moved)
{
    relocation r = {file, header, move, f};
    TDB_TRY(repeat_header(file, header));
    tdb_header next = *header;
    next.commit++;
    TDB_TRY(move_main_tree(&r, &next.main));
    TDB_TRY(tdb_free_pages_write(f, move->least_pages, &next));
    TDB_TRY(commit(file, header, &next));
    *moved = r.moves || r.merges;
    return tdb_cut_to_length(file, header);
}
