/* LMDB's free tree, read into a bitmap and written anew.
 *
 * A key of that tree is a commit, and its value lists pages that only earlier commits use. LMDB
 * takes from the lowest key first, and in each commit rewrites the lists that it took from. So the
 * lists written here are one page long, and the lowest pages have the lowest keys. */
#include "base/shape.h"
#include "store/lmdb_page.h"
#include "store/space.h"

/* A leaf has room for this many nodes, two of them with a list of that length inside. */
enum { NODES_PER_PAGE = 100, LONGEST_INNER_LIST = 63 };

static const uint8_t *page_at(const tdb_free_pages *f, uint64_t number)
{
    return f->file->map.data + number * f->file->page_size;
}

bool tdb_page_is_free(const tdb_free_pages *f, uint64_t number)
{
    return number < f->pages ? f->bits[number / 64] >> number % 64 & 1 : number >= f->end;
}

tdb_status tdb_free_pages_add(tdb_free_pages *f, uint64_t first, uint64_t count)
{
    if (!TDB_LIST_RESERVE(&f->freed, count))
        return TDB_ENOMEM;
    while (count--)
        f->freed.items[f->freed.count++] = first++;
    return TDB_OK;
}

static tdb_status read_list(tdb_free_pages *f, const tdb_lmdb_page_node *node)
{
    const uint8_t *list =
        node->value.data ? node->value.data : page_at(f, node->page) + TDB_PAGE_HEADER;
    for (uint64_t i = tdb_load_le(list, 8); i > 0; i--, f->count++) {
        const uint64_t number = tdb_load_le(list + 8 * i, 8);
        f->bits[number / 64] |= UINT64_C(1) << number % 64;
    }
    return node->value.data
               ? TDB_OK
               : tdb_free_pages_add(f, node->page, tdb_lmdb_page_run(page_at(f, node->page)));
}

static tdb_status read_tree(tdb_free_pages *f, uint64_t number, uint64_t depth)
{
    const uint8_t *page = page_at(f, number);
    for (size_t index = 0; index < tdb_lmdb_page_nodes(page); index++) {
        const tdb_lmdb_page_node node = tdb_lmdb_page_node_at(page, index);
        TDB_TRY(depth > 1 ? read_tree(f, node.page, depth - 1) : read_list(f, &node));
    }
    return tdb_free_pages_add(f, number, 1);
}

tdb_status tdb_free_pages_read(tdb_free_pages *f, const tdb_file *file, const tdb_header *header)
{
    *f = (tdb_free_pages){file, tdb_alloc_zero((header->pages / 64 + 1) * 8), header->pages,
                          header->pages};
    if (!f->bits)
        return TDB_ENOMEM;
    if (header->free.depth)
        TDB_TRY(read_tree(f, header->free.root, header->free.depth));
    while (tdb_page_is_free(f, f->end - 1))
        f->end--;
    return TDB_OK;
}

void tdb_free_pages_end(tdb_free_pages *f)
{
    tdb_free(f->bits);
    tdb_free(f->freed.items);
}

static uint64_t find_run(const tdb_free_pages *f, uint64_t count, uint64_t *starts, uint64_t below,
                         uint64_t spared_to)
{
    uint64_t first = starts[tdb_min_size(count, TDB_RUN_LENGTHS - 1)];
    for (uint64_t next = first; next < first + count && first < below; next++)
        if (!tdb_page_is_free(f, next) || (f->spared_from <= next && next < spared_to))
            first = next + 1;
    if (count < TDB_RUN_LENGTHS)
        starts[count] = first;
    return first;
}

static uint64_t take_run(tdb_free_pages *f, uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count && number < f->pages; number++, f->count--)
        f->bits[number / 64] &= ~(UINT64_C(1) << number % 64);
    f->end = first + count > f->end ? first + count : f->end;
    return first;
}

uint64_t tdb_free_pages_take_lower(tdb_free_pages *f, uint64_t count, uint64_t number)
{
    const uint64_t first = find_run(f, count, f->lower_from, number, 0);
    return first < number ? take_run(f, first, count) : TDB_NO_PAGE;
}

uint64_t tdb_free_pages_take(tdb_free_pages *f, uint64_t count)
{
    const uint64_t spared_to = tdb_min_size(f->spared_to, f->end);
    return take_run(f, find_run(f, count, f->any_from, TDB_NO_PAGE, spared_to), count);
}

static uint64_t longest_list(size_t page_size)
{
    return (page_size - TDB_PAGE_HEADER) / 8 - 1;
}

uint64_t tdb_free_pages_least_commit(const tdb_header *header)
{
    return header->pages / longest_list(header->page_size) + 2;
}

/* What is in the tree's pages depends on which pages those are, so all are taken before any is
 * written. Lists may then come out shorter than was planned, or empty. */
typedef struct planting {
    tdb_free_pages *f;
    tdb_tree *tree;
    uint64_t commit;
    uint64_t lists;       /* the last is of what the commit frees */
    bool inner;           /* there is at most one other, and it is short */
    uint64_t freed_run;   /* the first page for that last list, or TDB_NO_PAGE */
    tdb_numbers taken;    /* for the other lists, and for the leaves and branches */
    uint64_t next_listed; /* no free page below this is yet to be listed */
} planting;

static uint64_t pages_for(uint64_t count, uint64_t per_page)
{
    return (count + per_page - 1) / per_page;
}

static uint64_t run_for_list(const tdb_free_pages *f, uint64_t count)
{
    return pages_for(TDB_PAGE_HEADER + 8 * (count + 1), f->file->page_size);
}

static tdb_status take_pages(planting *p)
{
    tdb_free_pages *f = p->f;
    tdb_tree *tree = p->tree;
    const uint64_t run = f->freed.count > LONGEST_INNER_LIST ? run_for_list(f, f->freed.count) : 0;
    p->freed_run = run ? tdb_free_pages_take(f, run) : TDB_NO_PAGE;
    const uint64_t listed = f->count - (f->end < f->pages ? f->pages - f->end : 0);
    p->inner = listed <= LONGEST_INNER_LIST;
    p->lists = pages_for(listed, longest_list(f->file->page_size)) + 1;
    *tree = (tdb_tree){.depth = 1, .entries = p->lists};
    tree->leaves = pages_for(p->lists, NODES_PER_PAGE);
    for (uint64_t width = tree->leaves; width > 1; tree->depth++)
        tree->branches += width = pages_for(width, NODES_PER_PAGE);
    tree->pages = tree->leaves + tree->branches + (p->inner ? 0 : p->lists - 1) + run;
    while (p->taken.count < tree->pages - run)
        if (!TDB_LIST_PUSH(&p->taken, tdb_free_pages_take(f, 1)))
            return TDB_ENOMEM;
    return TDB_OK;
}

static uint64_t key_of(const planting *p, uint64_t list)
{
    return list + 1 < p->lists ? list + 1 : p->commit;
}

/* Add a list to a leaf, inside it or on pages from `first` on. `numbers` ascend. */
static tdb_status plant_list(planting *p, uint64_t key, const uint64_t *numbers, uint64_t count,
                             uint64_t first, uint8_t *leaf)
{
    const size_t page_size = p->f->file->page_size, size = 8 * (count + 1);
    const uint64_t run = run_for_list(p->f, count);
    uint8_t *pages = tdb_alloc_zero(run * page_size), name[8];
    if (!pages)
        return TDB_ENOMEM;
    uint8_t *at = tdb_put_le(tdb_lmdb_page_start_value(pages, first, run), count, 8);
    while (count--)
        at = tdb_put_le(at, numbers[count], 8);
    tdb_put_le(name, key, 8);
    const bool inner = first == TDB_NO_PAGE;
    tdb_lmdb_page_append(
        leaf,
        &(tdb_lmdb_page_node){{name, 8}, {inner ? pages + TDB_PAGE_HEADER : NULL, size}, first});
    const tdb_status status = inner ? TDB_OK : tdb_lmdb_pages_write(p->f->file, first, run, pages);
    tdb_free(pages);
    return status;
}

static tdb_status plant_next_list(planting *p, uint64_t list, uint8_t *leaf)
{
    const tdb_free_pages *f = p->f;
    if (list + 1 == p->lists)
        return plant_list(p, key_of(p, list), f->freed.items, f->freed.count, p->freed_run, leaf);
    uint64_t numbers[TDB_LARGEST_PAGE / 8], count = 0;
    for (; p->next_listed < f->end && count < longest_list(f->file->page_size); p->next_listed++)
        if (tdb_page_is_free(f, p->next_listed))
            numbers[count++] = p->next_listed;
    return plant_list(p, key_of(p, list), numbers, count,
                      p->inner ? TDB_NO_PAGE : p->taken.items[--p->taken.count], leaf);
}

/* How many pages the tree has at a height. The lists are at height 0. */
static uint64_t width_at(const planting *p, uint64_t height)
{
    return height ? pages_for(width_at(p, height - 1), NODES_PER_PAGE) : p->lists;
}

/* Each level is dealt out evenly among the pages of the one above. */
static uint64_t first_child(const planting *p, uint64_t height, uint64_t index)
{
    return index * width_at(p, height - 1) / width_at(p, height);
}

static uint64_t first_list(const planting *p, uint64_t height, uint64_t index)
{
    return height ? first_list(p, height - 1, first_child(p, height, index)) : index;
}

static tdb_status plant(planting *p, uint64_t height, uint64_t index, uint64_t *number)
{
    uint8_t *page = tdb_scratch(p->f->file->page_size);
    if (!page)
        return TDB_ENOMEM;
    *number = p->taken.items[--p->taken.count];
    tdb_lmdb_page_start(page, p->f->file->page_size, *number,
                        height > 1 ? TDB_PAGE_BRANCH : TDB_PAGE_LEAF);
    const uint64_t first = first_child(p, height, index), end = first_child(p, height, index + 1);
    for (uint64_t child = first; child < end && height == 1; child++)
        TDB_TRY(plant_next_list(p, child, page));
    for (uint64_t child = first; child < end && height > 1; child++) {
        uint8_t key[8];
        tdb_lmdb_page_node node = {{key, child > first ? sizeof key : 0}};
        tdb_put_le(key, key_of(p, first_list(p, height - 1, child)), sizeof key);
        const tdb_arena_mark mark = tdb_scratch_mark();
        TDB_TRY(plant(p, height - 1, child, &node.page));
        tdb_scratch_release(mark);
        tdb_lmdb_page_append(page, &node);
    }
    return tdb_lmdb_pages_write(p->f->file, *number, 1, page);
}

tdb_status tdb_free_pages_write(tdb_free_pages *f, uint64_t least, tdb_header *next)
{
    planting p = {f, &next->free, next->commit};
    least = tdb_min_size(least, f->pages);
    f->end = least > f->end ? least : f->end;
    tdb_numbers_sort(&f->freed);
    const tdb_arena_mark mark = tdb_scratch_mark();
    tdb_status status = take_pages(&p);
    if (!status)
        status = plant(&p, next->free.depth, 0, &next->free.root);
    tdb_scratch_release(mark);
    tdb_free(p.taken.items);
    next->pages = f->end;
    return status;
}
