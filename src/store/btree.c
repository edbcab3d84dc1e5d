#include "store/btree.h"

#include "base/memory.h"
#include "net/remote.h"
#include "store/lmdb_page.h"
#include "store/read_ahead.h"
#include "store/store.h"

typedef struct place {
    const uint8_t *page;
    size_t node;
} place;

/* From the root down to a leaf. */
typedef struct path {
    const tdb_btree *tree;
    bool strict; /* look at the order of all keys, and not only at the first and the last */
    int leaf;
    place steps[TDB_DEEPEST_TREE];
} path;

/* A thread mostly goes on where it was: among a tensor's summaries, and among its values. */
static _Thread_local struct finger {
    uint64_t serial;
    const uint8_t *leaf;
    size_t node;
} fingers[2];

void tdb_btree_init(tdb_btree *tree)
{
    static atomic_uint_fast64_t serials;
    tree->serial = ++serials;
}

static size_t last_node(const uint8_t *page)
{
    return tdb_lmdb_page_nodes(page) - 1;
}

/* The keys that belong in the page at `level`. The first key of a branch means nothing. */
static tdb_key_range range_at(const path *p, int level)
{
    tdb_key_range range = {0};
    while (level--) {
        const place above = p->steps[level];
        if (!range.low.data && above.node > 0)
            range.low = tdb_lmdb_page_key(above.page, above.node);
        if (!range.high.data && above.node < last_node(above.page))
            range.high = tdb_lmdb_page_key(above.page, above.node + 1);
    }
    return range;
}

static bool is_in_order(const uint8_t *page, size_t first)
{
    for (size_t node = first, last = last_node(page); node < last; node++)
        if (tdb_bytes_compare(tdb_lmdb_page_key(page, node), tdb_lmdb_page_key(page, node + 1)) >=
            0)
            return false;
    return true;
}

static tdb_extent extent_of(const tdb_btree *tree, uint64_t page)
{
    return (tdb_extent){(int64_t)(page * tree->page_size), (int64_t)tree->page_size};
}

/* The stamp shows an object that was replaced even if its server does not. */
static tdb_status fetch_page(const path *p, int level, uint64_t number)
{
    TDB_TRY(tdb_mirror_need(p->tree->remote, p->tree->job, extent_of(p->tree, number)));
    return tdb_lmdb_page_stamp(p->steps[level].page) == tdb_lmdb_page_stamp(p->steps[0].page)
               ? TDB_OK
               : TDB_DAMAGED("a page of its index is that of another copy");
}

static tdb_status check_page(const path *p, int level, uint64_t number)
{
    const tdb_btree *tree = p->tree;
    const uint8_t *page = p->steps[level].page;
    const tdb_lmdb_page_kind kind = level == p->leaf ? TDB_PAGE_LEAF : TDB_PAGE_BRANCH;
    const size_t first = kind == TDB_PAGE_BRANCH;
    if (tdb_lmdb_page_number(page) != number ||
        !tdb_lmdb_page_is_sound(page, tree->page_size, kind, tree->pages) ||
        last_node(page) < first)
        return TDB_DAMAGED("a page of its index is malformed");
    if (!tdb_key_range_holds(range_at(p, level), tdb_lmdb_page_key(page, first),
                             tdb_lmdb_page_key(page, last_node(page))) ||
        (p->strict && !is_in_order(page, first)))
        return TDB_DAMAGED("its keys are out of order");
    if (tree->freed && tree->freed[number / 8] >> number % 8 & 1)
        return TDB_DAMAGED("a page of its index is also listed as free");
    return TDB_OK;
}

/* Set the page at `level`: the root, or the child of the place above. */
static tdb_status enter(path *p, int level)
{
    const tdb_btree *tree = p->tree;
    uint64_t number = tree->root, way = 0;
    if (level) {
        const place above = p->steps[level - 1];
        number = tdb_lmdb_page_node_at(above.page, above.node).page;
        way = (uint64_t)(above.page - tree->map->data) + above.node;
    }
    if (number < TDB_HEADER_PAGES || number >= tree->pages)
        return TDB_DAMAGED("it refers to a page that it does not have");
    p->steps[level].page = tree->map->data + number * tree->page_size;

    /* The lowest bit says that the check was strict. */
    const uint64_t stamp = ((tree->commit + 1) * TDB_GOLDEN_RATIO + way) << 1;
    atomic_uint_fast64_t *known = &tree->map->sound[number % TDB_COUNT_OF(tree->map->sound)];
    if ((atomic_load_explicit(known, memory_order_relaxed) | !p->strict) == (stamp | 1))
        return TDB_OK;
    if (tree->remote)
        TDB_TRY(fetch_page(p, level, number));
    else
        tdb_index_approach((tdb_bytes){p->steps[level].page, tree->page_size});
    TDB_TRY(check_page(p, level, number));
    atomic_store_explicit(known, stamp | p->strict, memory_order_relaxed);
    return TDB_OK;
}

static bool precedes(const uint8_t *page, size_t node, tdb_bytes key, bool or_equals)
{
    return tdb_bytes_compare(tdb_lmdb_page_key(page, node), key) < (int)or_equals;
}

/* The first node in [first, end) that does not precede the key, or else `end`. */
static size_t search_among(const uint8_t *page, size_t first, size_t end, tdb_bytes key,
                           bool or_equals)
{
    while (first < end) {
        size_t middle = (first + end) / 2;
        if (precedes(page, middle, key, or_equals))
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static size_t search(const uint8_t *page, size_t first, tdb_bytes key, bool or_equals)
{
    return search_among(page, first, tdb_lmdb_page_nodes(page), key, or_equals);
}

static tdb_status descend(const tdb_btree *tree, bool strict, tdb_bytes key, bool after, path *p)
{
    p->tree = tree;
    p->strict = strict;
    p->leaf = (int)tree->depth - 1;
    for (int level = 0;; level++) {
        place *here = &p->steps[level];
        TDB_TRY(enter(p, level));
        if (level == p->leaf) {
            here->node = search(here->page, 0, key, after);
            return TDB_OK;
        }
        here->node = search(here->page, 1, key, true) - 1;
    }
}

/* Go on from the place at `level` down to `bottom`, by the first nodes or by the last. */
static tdb_status descend_edge(path *p, int level, int bottom, bool first)
{
    while (level++ < bottom) {
        TDB_TRY(enter(p, level));
        p->steps[level].node = first ? 0 : last_node(p->steps[level].page);
    }
    return TDB_OK;
}

/* Move to the nearest node of the page beside the one at `level`, if there is one. */
static tdb_status step_aside(path *p, int level, bool forward, bool *moved)
{
    int fork = level - 1;
    while (fork >= 0 && p->steps[fork].node == (forward ? last_node(p->steps[fork].page) : 0))
        fork--;
    if (!(*moved = fork >= 0))
        return TDB_OK;
    p->steps[fork].node += forward ? 1 : -1;
    return descend_edge(p, fork, level, forward);
}

static tdb_row row_at(const tdb_btree *tree, place at)
{
    tdb_lmdb_page_node node = tdb_lmdb_page_node_at(at.page, at.node);
    if (!node.value.data)
        node.value.data = tree->map->data + node.page * tree->page_size + TDB_PAGE_HEADER;
    return (tdb_row){true, node.key, node.value};
}

/* The nearest row of the leaf after the path's, or of the one before it. Uses the path up. */
static tdb_status row_beside(path *p, bool forward, tdb_row *row)
{
    bool moved;
    TDB_TRY(step_aside(p, p->leaf, forward, &moved));
    *row = moved ? row_at(p->tree, p->steps[p->leaf]) : (tdb_row){0};
    return TDB_OK;
}

static bool seek_by_finger(const tdb_btree *tree, struct finger *finger, tdb_bytes key, bool after,
                           tdb_row *at, tdb_row *before)
{
    enum { NEAR = 2 };
    const uint8_t *leaf = finger->leaf;
    if (finger->serial != tree->serial)
        return false;
    size_t low = finger->node - tdb_min_size(finger->node, NEAR), last = last_node(leaf),
           high = tdb_min_size(finger->node + NEAR, last);
    if (!precedes(leaf, low, key, after)) {
        if (!precedes(leaf, 0, key, after))
            return false;
        high = low;
        low = 0;
    } else if (precedes(leaf, high, key, after)) {
        if (precedes(leaf, last, key, after))
            return false;
        low = high;
        high = last;
    }
    const size_t node = finger->node = search_among(leaf, low + 1, high, key, after);
    *at = row_at(tree, (place){leaf, node});
    *before = row_at(tree, (place){leaf, node - 1});
    return true;
}

tdb_status tdb_btree_seek(const tdb_btree *tree, tdb_bytes key, bool after, tdb_row *at,
                          tdb_row *before)
{
    struct finger *recent = fingers;
    *at = *before = (tdb_row){0};
    if (!tree->depth || seek_by_finger(tree, &recent[0], key, after, at, before) ||
        seek_by_finger(tree, &recent[1], key, after, at, before))
        return TDB_OK;
    path p;
    TDB_TRY(descend(tree, false, key, after, &p));
    const place found = p.steps[p.leaf];
    recent[1] = recent[0];
    recent[0] = (struct finger){tree->serial, found.page, found.node};
    if (found.node <= last_node(found.page))
        *at = row_at(tree, found);
    else
        TDB_TRY(row_beside(&p, true, at));
    if (found.node == 0)
        return row_beside(&p, false, before);
    *before = row_at(tree, (place){found.page, found.node - 1});
    return TDB_OK;
}

tdb_status tdb_btree_want(const tdb_btree *tree, tdb_bytes low, tdb_bytes high)
{
    path p = {tree, false, (int)tree->depth - 1};
    for (int level = 0; level < p.leaf; level++) {
        TDB_TRY(enter(&p, level));
        p.steps[level].node = search(p.steps[level].page, 1, low, true) - 1;
    }
    for (bool goes_on = p.leaf > 0; goes_on;) {
        place *above = &p.steps[p.leaf - 1];
        const uint64_t leaf = tdb_lmdb_page_node_at(above->page, above->node).page;
        const tdb_bytes end = range_at(&p, p.leaf).high;
        if (leaf < tree->pages && tree->remote)
            TDB_TRY(tdb_mirror_want(tree->remote, extent_of(tree, leaf)));
        else if (leaf < tree->pages)
            tdb_read_soon((tdb_bytes){tree->map->data + leaf * tree->page_size, tree->page_size});
        goes_on = end.data && tdb_bytes_compare(end, high) <= 0;
        if (goes_on && above->node++ == last_node(above->page))
            TDB_TRY(step_aside(&p, p.leaf - 1, true, &goes_on));
    }
    return TDB_OK;
}

/* Check up to `count` pages on one side of the one at `level`, and end at the last of them. */
static tdb_status check_beside(path *p, int level, bool forward, uint64_t count)
{
    for (bool moved; count--;) {
        TDB_TRY(step_aside(p, level, forward, &moved));
        if (!moved)
            break;
        p->steps[level].node = 0;
        TDB_TRY(descend_edge(p, level, p->leaf, true));
    }
    return TDB_OK;
}

tdb_status tdb_btree_check_around(const tdb_btree *tree, tdb_bytes key, tdb_reach reach,
                                  tdb_key_range *core)
{
    path centre;
    *core = (tdb_key_range){0};
    if (!tree->depth)
        return TDB_OK;
    TDB_TRY(descend(tree, true, key, false, &centre));
    for (int level = centre.leaf; level > 0; level--) {
        path left = centre, right = centre;
        TDB_TRY(check_beside(&left, level, false, reach.core));
        TDB_TRY(check_beside(&right, level, true, reach.core));
        if (level == centre.leaf)
            *core = (tdb_key_range){range_at(&left, level).low, range_at(&right, level).high};
        TDB_TRY(check_beside(&left, level, false, reach.margin));
        TDB_TRY(check_beside(&right, level, true, reach.margin));
        if (!reach.every_level && tdb_lmdb_page_nodes(centre.steps[level - 1].page) > 2)
            break;
    }
    return TDB_OK;
}
