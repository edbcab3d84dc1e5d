#include "targets.h"

enum { LEAF = 2, SECTOR = 512 };

typedef struct finder {
    contents store;
    targets *found;
    bool *in_index; /* for each page, whether it is a branch or a leaf of the main tree */
    bool *in_use;
} finder;

static uint64_t load(const finder *f, size_t at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, f->store.bytes + at, size);
    return value;
}

static void add(finder *f, const char *part, const char *field, shot s)
{
    char name[sizeof f->found->kinds->name];
    snprintf(name, sizeof name, "%s: %s", part, field);
    target *t = f->found->kinds, *end = t + f->found->count;
    while (t < end && strcmp(t->name, name) != 0)
        t++;
    if (t == end) {
        REQUIRE(++f->found->count <= sizeof f->found->kinds / sizeof *t, "too many fields");
        memcpy(t->name, name, sizeof name);
    }
    if (!(t->count & (t->count - 1)))
        t->shots = realloc(t->shots, (2 * t->count + 1) * sizeof s); // NOLINT: not short of memory
    t->shots[t->count++] = s;
}

static void add_bits(finder *f, const char *part, const char *field, size_t at, size_t size)
{
    for (size_t bit = 0; bit < 8 * size; bit++)
        add(f, part, field, (shot){at + bit / 8, 1 << bit % 8});
}

/* Few flips of a page number give another page, and those do the most harm: so also aim at the
 * pages that would best pass for the right one, which are its old copies and those in use. */
static void add_pointer(finder *f, const char *part, const char *field, size_t at, size_t size)
{
    char name[40];
    const uint64_t right = load(f, at, size), pages = f->store.size / PAGE;
    add_bits(f, part, field, at, size);
    snprintf(name, sizeof name, "%s, to a like page", field);
    for (uint64_t other = 2; other < pages && right < pages; other++) {
        const bool same_kind = load(f, other * PAGE, 8) == other &&
                               load(f, other * PAGE + 10, 2) == load(f, right * PAGE + 10, 2);
        if (other != right && same_kind &&
            load(f, other * PAGE + 12, 4) == load(f, right * PAGE + 12, 4))
            add(f, part, name, (shot){at, right ^ other});
    }
}

static void add_free_list(finder *f, size_t at)
{
    add_bits(f, "free list", "count", at, 8);
    for (size_t i = 1, count = load(f, at, 8); i <= count; i++) {
        const uint64_t number = load(f, at + 8 * i, 8);
        add_bits(f, "free list", "page", at + 8 * i, 8);
        /* A neighbour leaves the list in order. */
        for (uint64_t other = number - 1; other <= number + 1; other++)
            if (other < f->store.size / PAGE && f->in_use[other])
                add(f, "free list",
                    f->in_index[other] ? "page, to an index page" : "page, to a value",
                    (shot){at + 8 * i, number ^ other});
    }
}

/* Returns where the value is. */
static size_t add_overflow(finder *f, const char *part, uint64_t number)
{
    const size_t at = number * PAGE;
    add_bits(f, part, "number", at, 8);
    add_bits(f, part, "flags", at + 8, 4);
    add_bits(f, part, "length", at + 12, 4);
    add(f, part, "blank sector", (shot){at});
    for (uint64_t i = 0; i < load(f, at + 12, 4); i++)
        f->in_use[number + i] = true;
    return at + 16;
}

static void add_leaf_node(finder *f, const char *part, bool is_main, size_t node)
{
    size_t value = node + 8 + load(f, node + 6, 2);
    add_bits(f, part, "value size", node, 4);
    add_bits(f, part, "node flags", node + 4, 2);
    if (load(f, node + 4, 2)) {
        add_pointer(f, part, "overflow", value, 8);
        value = add_overflow(f, is_main ? "overflow" : "free overflow", load(f, value, 8));
    }
    if (is_main)
        add(f, part, "value", (shot){value + node / 2 % load(f, node, 4), 1});
    else
        add_free_list(f, value);
}

/* Returns the depth. */
static int add_tree(finder *f, bool is_main, uint64_t number)
{
    static const char *const parts[2][2] = {{"free branch", "free leaf"}, {"branch", "leaf"}};
    const size_t at = number * PAGE, lower = at + load(f, at + 12, 2);
    const bool is_leaf = load(f, at + 10, 2) == LEAF;
    const char *part = parts[is_main][is_leaf];
    int below = 0;
    f->in_use[number] = true;
    f->in_index[number] = is_main;
    add_bits(f, part, "number", at, 8);
    add_bits(f, part, "flags", at + 8, 4);
    add_bits(f, part, "bounds", at + 12, 4);
    for (size_t sector = at; sector < at + PAGE; sector += SECTOR)
        add(f, part, "blank sector", (shot){sector});
    for (size_t slot = at + 16; slot < lower; slot += 2) {
        const size_t node = at + load(f, slot, 2), key_size = load(f, node + 6, 2);
        add_bits(f, part, "node offset", slot, 2);
        add_bits(f, part, "key size", node + 6, 2);
        /* The bits of a long key are all alike: take one in each eighth of it. */
        for (size_t i = 0; i < key_size && key_size > 8; i += key_size / 8)
            add(f, part, "key", (shot){node + 8 + key_size - 1 - i, 1 << (slot / 2 + i) % 8});
        if (key_size <= 8)
            add_bits(f, part, "key", node + 8, key_size);
        if (is_leaf) {
            add_leaf_node(f, part, is_main, node);
        } else {
            add_pointer(f, part, "child", node, 6);
            below = add_tree(f, is_main, load(f, node, 6));
        }
    }
    return 1 + below;
}

static void add_header(finder *f, size_t at)
{
    add_bits(f, "header", "number, flags, magic, map", at, 40);
    for (size_t tree = at + 40; tree < at + 136; tree += 48) {
        add_bits(f, "header", "page size, tree flags", tree, 6);
        add_bits(f, "header", "depth", tree + 6, 2);
        add_bits(f, "header", "counts", tree + 8, 32);
        add_pointer(f, "header", "root", tree + 40, 8);
    }
    add_bits(f, "header", "last page", at + 136, 8);
    add_bits(f, "header", "commit", at + 144, 8);
    add(f, "header", "blank sector", (shot){at});
}

void find_targets(contents store, targets *found)
{
    finder f = {store, found, calloc(store.size / PAGE, 1), calloc(store.size / PAGE, 1)};
    const size_t newer = load(&f, PAGE + 144, 8) > load(&f, 144, 8) ? PAGE : 0;
    *found = (targets){0};
    add_header(&f, 0);
    add_header(&f, PAGE);
    found->index_depth = add_tree(&f, true, load(&f, newer + 128, 8));
    found->free_depth = add_tree(&f, false, load(&f, newer + 80, 8));
    free(f.in_index);
    free(f.in_use);
}

void free_targets(targets *found)
{
    for (size_t i = 0; i < found->count; i++)
        free(found->kinds[i].shots);
}

void fire(shot s, uint8_t *store)
{
    if (!s.mask)
        memset(store + s.at, 0, SECTOR);
    for (size_t at = s.at; s.mask; s.mask >>= 8)
        store[at++] ^= (uint8_t)s.mask;
}
