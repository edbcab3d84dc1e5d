/* What can be checked before LMDB is let near a file: it would make a lock file beside anything,
 * it divides by the page size unchecked, and it takes whichever header claims to be newer. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "store/internal.h"
#include "store/lmdb_page.h"

/* Where LMDB 0.9 keeps things in each of its two header pages. */
enum {
    MAGIC_AT = 16,
    VERSION_AT = 20,
    MAP_SIZE_AT = 32,
    PAGE_SIZE_AT = 40,
    FREE_TREE_AT = 40,
    MAIN_TREE_AT = 88
};
enum { LAST_PAGE_AT = 136, COMMIT_AT = 144, HEADER_SIZE = 152 };
#define LMDB_MAGIC 0xbeefc0deU

static bool read_header(int descriptor, size_t offset, uint8_t *bytes)
{
    return pread(descriptor, bytes, HEADER_SIZE, (off_t)offset) == HEADER_SIZE &&
           tdb_load_le(bytes + MAGIC_AT, 4) == LMDB_MAGIC;
}

static tdb_tree decode_tree(const uint8_t *at)
{
    return (tdb_tree){.depth = tdb_load_le(at + 6, 2),
                      .pages = tdb_load_le(at + 8, 8) + tdb_load_le(at + 16, 8) +
                               tdb_load_le(at + 24, 8),
                      .entries = tdb_load_le(at + 32, 8),
                      .root = tdb_load_le(at + 40, 8),
                      .branches = tdb_load_le(at + 8, 8),
                      .leaves = tdb_load_le(at + 16, 8)};
}

static void encode_tree(uint8_t *at, const tdb_tree *tree)
{
    at = tdb_put_le(tdb_put_le(at + 6, tree->depth, 2), tree->branches, 8);
    at =
        tdb_put_le(tdb_put_le(at, tree->leaves, 8), tree->pages - tree->branches - tree->leaves, 8);
    tdb_put_le(tdb_put_le(at, tree->entries, 8), tree->root, 8);
}

static void encode_commit(uint8_t *bytes, const tdb_header *header)
{
    encode_tree(bytes + FREE_TREE_AT, &header->free);
    encode_tree(bytes + MAIN_TREE_AT, &header->main);
    tdb_put_le(tdb_put_le(bytes + LAST_PAGE_AT, header->pages - 1, 8), header->commit, 8);
}

void tdb_header_encode(const tdb_header *header, uint8_t *page)
{
    tdb_lmdb_page_start(page, header->page_size, header->commit % 2, TDB_PAGE_META);
    tdb_put_le(tdb_put_le(page + MAGIC_AT, LMDB_MAGIC, 4), 1, 4);
    tdb_put_le(page + MAP_SIZE_AT, header->pages * header->page_size, 8);
    tdb_put_le(tdb_put_le(page + PAGE_SIZE_AT, header->page_size, 4), MDB_INTEGERKEY | MDB_NOSUBDIR,
               2);
    encode_commit(page, header);
}

static bool decode_header(const uint8_t *bytes, tdb_header *header)
{
    size_t size = tdb_load_le(bytes + PAGE_SIZE_AT, 4);
    *header = (tdb_header){size, tdb_load_le(bytes + COMMIT_AT, 8),
                           tdb_load_le(bytes + LAST_PAGE_AT, 8) + 1,
                           decode_tree(bytes + FREE_TREE_AT), decode_tree(bytes + MAIN_TREE_AT)};
    /* A tree's flags say how its keys compare. Those of the free tree share a field with others. */
    return tdb_load_le(bytes + VERSION_AT, 4) == 1 && size >= 4096 && size <= TDB_LARGEST_PAGE &&
           !(size & (size - 1)) && (bytes[FREE_TREE_AT + 4] & 0x7f) == MDB_INTEGERKEY &&
           tdb_load_le(bytes + MAIN_TREE_AT + 4, 2) == 0;
}

tdb_status tdb_header_read(const tdb_file *file, tdb_header both[2])
{
    uint8_t bytes[HEADER_SIZE];
    if (!read_header(file->descriptor, 0, bytes))
        return TDB_FAIL(TDB_EFORMAT, "%s is not a tensordb store, or its start is damaged",
                        file->path);
    if (!decode_header(bytes, &both[0]) ||
        !read_header(file->descriptor, both[0].page_size, bytes) ||
        !decode_header(bytes, &both[1]) || both[1].page_size != both[0].page_size)
        return TDB_DAMAGED("its header is malformed or cut short");
    return TDB_OK;
}

bool tdb_header_of(const tdb_file *file, uint64_t commit, tdb_header *header)
{
    const bool valid = decode_header(file->map.data + commit % 2 * file->page_size, header);
    atomic_thread_fence(memory_order_acquire);
    return valid && header->commit == commit && header->page_size == file->page_size &&
           header->pages <= file->map.size / file->page_size;
}

tdb_status tdb_lmdb_page_read(const tdb_file *file, size_t page_size, uint64_t number,
                              uint8_t *page)
{
    if (number >= INT64_MAX / TDB_LARGEST_PAGE)
        return TDB_DAMAGED("the file is cut short");
    TDB_TRY(tdb_file_need(file, file->opener, number * page_size, page_size));
    const ssize_t size = pread(file->descriptor, page, page_size, (off_t)(number * page_size));
    if (size < 0)
        return tdb_fail_errno(errno, "cannot read %s", file->path);
    return (size_t)size == page_size ? TDB_OK : TDB_DAMAGED("the file is cut short");
}

static tdb_status sync_data(const tdb_file *file)
{
    return fdatasync(file->descriptor) ? tdb_fail_errno(errno, "cannot write %s", file->path)
                                       : TDB_OK;
}

tdb_status tdb_lmdb_pages_write(const tdb_file *file, uint64_t first, uint64_t count,
                                const uint8_t *pages)
{
    return (first + count) * file->page_size < file->map.size
               ? tdb_write_at(file->descriptor, (int64_t)(first * file->page_size), pages,
                              count * file->page_size, file->path)
               : tdb_lmdb_status(MDB_MAP_FULL);
}

static tdb_status write_header(const tdb_file *file, uint64_t commit, const uint8_t *bytes)
{
    TDB_TRY(tdb_write_at(file->descriptor, (int64_t)(commit % 2 * file->page_size + FREE_TREE_AT),
                         bytes + FREE_TREE_AT, HEADER_SIZE - FREE_TREE_AT, file->path));
    return sync_data(file);
}

tdb_status tdb_header_write(const tdb_file *file, const tdb_header *last, const tdb_header *next)
{
    uint8_t bytes[HEADER_SIZE], replaced[HEADER_SIZE];
    memcpy(bytes, file->map.data + last->commit % 2 * file->page_size, HEADER_SIZE);
    memcpy(replaced, file->map.data + next->commit % 2 * file->page_size, HEADER_SIZE);
    encode_commit(bytes, next);
    TDB_TRY(sync_data(file));
    const tdb_status status = write_header(file, next->commit, bytes);
    if (status)
        TDB_QUIETLY(write_header(file, next->commit, replaced));
    return status;
}

static tdb_status find_meta(const tdb_file *file, const tdb_header *header, tdb_meta *meta)
{
    uint8_t page[TDB_LARGEST_PAGE];
    tdb_file_key bare, room;
    const tdb_bytes key =
        tdb_key_with_check(&room, tdb_table_key(&bare, TDB_TABLE_META, (tdb_bytes){0}));
    tdb_lmdb_page_node node = {.page = header->main.root};
    *meta = (tdb_meta){0};
    if (node.page == TDB_NO_PAGE && !header->main.entries)
        return TDB_OK;
    for (int depth = 0; depth < TDB_DEEPEST_TREE; depth++) {
        TDB_TRY(tdb_lmdb_page_read(file, header->page_size, node.page, page));
        bool leaf = tdb_lmdb_page_flags(page) == TDB_PAGE_LEAF;
        if (!tdb_lmdb_page_is_sound(page, header->page_size, leaf ? TDB_PAGE_LEAF : TDB_PAGE_BRANCH,
                                    header->pages))
            break;
        size_t index = tdb_lmdb_page_nodes(page) - 1;
        while (index && tdb_bytes_compare(tdb_lmdb_page_key(page, index), key) > 0)
            index--;
        node = tdb_lmdb_page_node_at(page, index);
        if (leaf)
            return tdb_meta_decode(
                file->path, tdb_bytes_compare(node.key, key) ? (tdb_bytes){0} : node.value, meta);
    }
    return TDB_DAMAGED("a page of its index is malformed");
}

tdb_status tdb_header_choose(const tdb_file *file, tdb_header *header, tdb_meta *meta)
{
    tdb_header both[2];
    tdb_meta other;
    TDB_TRY(tdb_header_read(file, both));
    size_t newer = both[1].commit > both[0].commit;
    *header = both[newer];
    TDB_TRY(find_meta(file, header, meta));
    /* LMDB keeps both trees whole, so they can say which is really the newer. */
    bool outdated = find_meta(file, &both[!newer], &other)
                        ? header->commit != both[!newer].commit + 1
                        : other.published > meta->published;
    return outdated || header->commit % 2 != newer || header->commit > INT64_MAX
               ? TDB_DAMAGED("its header does not lead to the last commit")
               : TDB_OK;
}

bool tdb_header_retract(const tdb_file *file, uint64_t commit)
{
    uint8_t bytes[HEADER_SIZE];
    const size_t size = COMMIT_AT - FREE_TREE_AT, failed = commit % 2 * file->page_size;
    return read_header(file->descriptor, file->page_size - failed, bytes) &&
           pwrite(file->descriptor, bytes + FREE_TREE_AT, size, (off_t)(failed + FREE_TREE_AT)) ==
               (ssize_t)size &&
           !fdatasync(file->descriptor);
}

static bool is_data_file(const char *path)
{
    struct stat facts;
    int descriptor =
        !stat(path, &facts) && S_ISREG(facts.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    uint8_t header[HEADER_SIZE];
    bool is_store = read_header(descriptor, 0, header);
    close(descriptor);
    return is_store;
}

/* A lock file is known by its name, since it may be empty. */
bool tdb_is_store_file(const char *path)
{
    static const char suffix[] = "-lock";
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    size_t length = strlen(real), stem = length - (sizeof suffix - 1);
    if (length >= sizeof suffix && !strcmp(real + stem, suffix)) {
        real[stem] = '\0';
        if (is_data_file(real))
            return true;
    }
    return is_data_file(path);
}
