#include "format/zip.h"

#include <errno.h>
#include <libdeflate.h>
#include <unistd.h>
#include <zip.h>
#include <zlib.h>

#include "base/dynamic.h"

#define FUNCTIONS(X)                                                                            \
    X(zip_source_function_create)                                                               \
    X(zip_source_free)                                                                          \
    X(zip_source_seek_compute_offset)                                                           \
    X(zip_open_from_source)                                                                     \
    X(zip_discard)                                                                              \
    X(zip_close) X(zip_strerror) X(zip_error_strerror) X(zip_error_fini) X(zip_get_num_entries) \
        X(zip_get_name) X(zip_name_locate) X(zip_stat_index) X(zip_fopen_index) X(zip_fread)    \
            X(zip_fclose) X(zip_file_strerror) X(zip_file_add) X(zip_set_file_compression)
#define POINTER(name) __typeof__(name) *name;
#define SYMBOL(name) {#name, &lib.name},

static struct {
    FUNCTIONS(POINTER)
} lib;
static const tdb_symbol symbols[] = {FUNCTIONS(SYMBOL){NULL}};
static tdb_library library = {TDB_ZIP_SONAME, "libzip", symbols};

enum { PIECE = 4 << 20, MOST_AT_ONCE = 1 << 30, BEST_DEFLATE_RATIO = 1100 };

static zip_int64_t tell_size(zip_stat_t *facts, uint64_t size)
{
    facts->size = size;
    facts->valid |= ZIP_STAT_SIZE;
    return sizeof *facts;
}

/* libzip wants a code of its own and one of the system. */
static zip_int64_t tell_error(int *codes, int code)
{
    codes[0] = code;
    codes[1] = errno;
    return 2 * sizeof *codes;
}

static zip_int64_t serve_archive(void *context, void *data, zip_uint64_t size,
                                 zip_source_cmd_t what)
{
    tdb_zip *zip = context;
    zip_int64_t to;
    switch (what) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT: return tell_size(data, zip->bytes.size);
    case ZIP_SOURCE_ERROR: return tell_error(data, ZIP_ER_INCONS);
    case ZIP_SOURCE_TELL: return (zip_int64_t)zip->position;
    case ZIP_SOURCE_SEEK:
        to = lib.zip_source_seek_compute_offset(zip->position, zip->bytes.size, data, size, NULL);
        zip->position = to < 0 ? zip->position : (size_t)to;
        return to < 0 ? -1 : 0;
    case ZIP_SOURCE_READ:
        size = size < zip->bytes.size - zip->position ? size : zip->bytes.size - zip->position;
        memcpy(data, zip->bytes.data + zip->position, size);
        zip->position += size;
        return (zip_int64_t)size;
    default: return 0;
    }
}

static tdb_status open_archive(zip_source_callback serve, void *context, int flags, zip_t **archive)
{
    zip_error_t error = {0};
    TDB_TRY(tdb_library_load(&library));
    zip_source_t *source = lib.zip_source_function_create(serve, context, &error);
    if (source && (*archive = lib.zip_open_from_source(source, flags, &error)))
        return TDB_OK;
    tdb_fail(TDB_EFORMAT, "it is not a zip archive, or is cut off: %s",
             lib.zip_error_strerror(&error));
    lib.zip_error_fini(&error);
    lib.zip_source_free(source);
    return TDB_EFORMAT;
}

tdb_status tdb_zip_open(tdb_job *job, tdb_bytes bytes, tdb_zip *zip)
{
    *zip = (tdb_zip){job, bytes};
    TDB_TRY(open_archive(serve_archive, zip, ZIP_RDONLY, &zip->archive));
    zip->count = lib.zip_get_num_entries(zip->archive, 0);
    return TDB_OK;
}

void tdb_zip_close(tdb_zip *zip)
{
    lib.zip_discard(zip->archive);
}

const char *tdb_zip_name(const tdb_zip *zip, int64_t index)
{
    const char *name = lib.zip_get_name(zip->archive, (zip_uint64_t)index, 0);
    return name ? name : "";
}

int64_t tdb_zip_find(const tdb_zip *zip, const char *name)
{
    return lib.zip_name_locate(zip->archive, name, 0);
}

typedef struct checking {
    tdb_bytes bytes;
    atomic_ulong crc;
} checking;

/* A CRC is linear, so each piece's share of the whole can be added in any order. */
static tdb_status check_piece(void *context, int64_t index)
{
    checking *c = context;
    int64_t rest = (int64_t)c->bytes.size - index * PIECE, size = tdb_min(rest, PIECE);
    c->crc ^= crc32_combine(libdeflate_crc32(0, c->bytes.data + index * PIECE, (size_t)size), 0,
                            rest - size);
    return TDB_OK;
}

static tdb_status check_crc(tdb_job *job, tdb_bytes bytes, uint32_t expected)
{
    checking c = {bytes};
    const int64_t size = (int64_t)bytes.size;
    TDB_TRY(tdb_job_run(
        job, &(tdb_tasks){check_piece, &c, tdb_ceil_div(size, PIECE), "checking", size}));
    return c.crc == expected ? TDB_OK : TDB_FAIL(TDB_EFORMAT, "its checksum is wrong");
}

/* libzip does not tell where a member lies, but reading its first byte, undecoded, shows it. */
static tdb_status take_in_place(tdb_zip *zip, zip_file_t *raw, const zip_stat_t *facts,
                                tdb_zip_member *member)
{
    char first;
    if (lib.zip_fread(raw, &first, 1) != 1 ||
        facts->comp_size > zip->bytes.size - (zip->position - 1))
        return TDB_FAIL(TDB_EFORMAT, "it is cut off");
    member->bytes = (tdb_bytes){zip->bytes.data + zip->position - 1, facts->comp_size};
    if (facts->comp_method == ZIP_CM_DEFLATE) {
        TDB_TRY(tdb_spill_create(zip->job, (int64_t)facts->size, &member->spill));
        if (!tdb_inflate(member->bytes, false, member->spill.data, facts->size))
            return TDB_FAIL(TDB_EFORMAT, "it is damaged");
        member->bytes = (tdb_bytes){(const uint8_t *)member->spill.data, facts->size};
    }
    return check_crc(zip->job, member->bytes, facts->crc);
}

/* Inflating at once cannot be interrupted, so the largest members are left to libzip. */
static bool can_take_in_place(const zip_stat_t *facts)
{
    return facts->size && (facts->comp_method == ZIP_CM_STORE ||
                           (facts->comp_method == ZIP_CM_DEFLATE && facts->size <= MOST_AT_ONCE));
}

static tdb_status extract(tdb_job *job, zip_file_t *file, const zip_stat_t *facts,
                          tdb_zip_member *member)
{
    char beyond;

    TDB_TRY(tdb_spill_create(job, (int64_t)facts->size, &member->spill));
    member->bytes = (tdb_bytes){(const uint8_t *)member->spill.data, facts->size};
    for (int64_t done = 0, got;; done += got) { /* libzip checks the CRC when it meets the end */
        int64_t wanted = tdb_min((int64_t)facts->size - done, PIECE);
        got = lib.zip_fread(file, wanted ? member->spill.data + done : &beyond,
                            (zip_uint64_t)tdb_max(wanted, 1));
        if (got < 0)
            return TDB_FAIL(TDB_EFORMAT, "it is damaged: %s", lib.zip_file_strerror(file));
        if (!got || !wanted)
            return got == wanted ? TDB_OK : TDB_FAIL(TDB_EFORMAT, "it is not as long as it says");
        TDB_TRY(tdb_job_poll());
    }
}

static bool is_large_and_compressed(const tdb_zip *zip, int64_t index)
{
    zip_stat_t facts;
    return index >= 0 && !lib.zip_stat_index(zip->archive, (zip_uint64_t)index, 0, &facts) &&
           facts.comp_method != ZIP_CM_STORE && facts.size > PIECE;
}

static tdb_status fetch(tdb_zip *zip, tdb_zip_member *member)
{
    const zip_uint64_t index = (zip_uint64_t)member->index;
    zip_stat_t facts;
    zip_file_t *file;
    if (lib.zip_stat_index(zip->archive, index, 0, &facts) ||
        !(file = lib.zip_fopen_index(zip->archive, index,
                                     can_take_in_place(&facts) ? ZIP_FL_COMPRESSED : 0)))
        return TDB_FAIL(TDB_EFORMAT, "cannot read '%s': %s", tdb_zip_name(zip, member->index),
                        lib.zip_strerror(zip->archive));
    tdb_status status =
        facts.size / BEST_DEFLATE_RATIO > zip->bytes.size
            ? TDB_FAIL(TDB_EFORMAT, "it says that it is larger than the archive can hold")
        : can_take_in_place(&facts) ? take_in_place(zip, file, &facts, member)
                                    : extract(zip->job, file, &facts, member);
    lib.zip_fclose(file);
    return status == TDB_EFORMAT ? tdb_error_prefix(status, "'%s': ", facts.name) : status;
}

typedef struct fetching {
    const tdb_zip *zip;
    tdb_zip_member *members;
} fetching;

/* An archive serves one thread, so each opens its own. */
static tdb_status fetch_apart(void *context, int64_t index)
{
    const fetching *f = context;
    tdb_zip own;
    if (f->members[index].index < 0 || f->members[index].bytes.data)
        return TDB_OK;
    TDB_TRY(tdb_zip_open(f->zip->job, f->zip->bytes, &own));
    tdb_status status = fetch(&own, &f->members[index]);
    tdb_zip_close(&own);
    return status;
}

tdb_status tdb_zip_fetch(tdb_zip *zip, size_t count, tdb_zip_member *members)
{
    for (size_t i = 0; i < count; i++)
        if (members[i].index >= 0 && !is_large_and_compressed(zip, members[i].index))
            TDB_TRY(fetch(zip, &members[i]));
    return tdb_job_run(zip->job, &(tdb_tasks){fetch_apart, &(fetching){zip, members},
                                              (int64_t)count, "decompressing"});
}

/* Writing: libzip pulls each member's bytes from us, and pushes the archive's to us. */
typedef struct writing {
    tdb_output *output;
    tdb_error error;
    tdb_cursor *cursor; /* of the member that is open */
    tdb_bytes ready;
} writing;

typedef struct supply {
    writing *writing;
    const tdb_zip_part *part;
} supply;

static zip_int64_t outcome(writing *w, tdb_status status, zip_int64_t result)
{
    if (status && !w->error.status)
        tdb_error_save(&w->error, status);
    return status ? -1 : result;
}

static zip_int64_t take_archive(void *context, void *data, zip_uint64_t size, zip_source_cmd_t what)
{
    writing *w = context;
    const zip_source_args_seek_t *seek = data;
    switch (what) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT: return tell_size(data, 0);
    case ZIP_SOURCE_ERROR: return tell_error(data, ZIP_ER_WRITE);
    case ZIP_SOURCE_TELL_WRITE: return lseek(w->output->descriptor, 0, SEEK_CUR);
    case ZIP_SOURCE_SEEK_WRITE:
        return lseek(w->output->descriptor, seek->offset, seek->whence) < 0 ? -1 : 0;
    case ZIP_SOURCE_WRITE:
        return outcome(w, tdb_output_write(w->output, data, size), (zip_int64_t)size);
    default: return 0;
    }
}

static int64_t size_of(const tdb_zip_part *part)
{
    int64_t elements = part->value ? tdb_expr_bytes(part->value) : 0;
    return tdb_min(elements, INT64_MAX / 2) + (int64_t)part->head.size;
}

static zip_int64_t read_member(writing *w, void *data, size_t size)
{
    const tdb_block *block = NULL;
    if (!w->ready.size && w->cursor && outcome(w, tdb_next_block(w->cursor, &block), 0))
        return -1;
    if (block)
        w->ready = (tdb_bytes){block->array.data, tdb_block_bytes(block)};
    size = size < w->ready.size ? size : w->ready.size;
    tdb_take_into(&w->ready, data, size);
    return (zip_int64_t)size;
}

static zip_int64_t serve_member(void *context, void *data, zip_uint64_t size, zip_source_cmd_t what)
{
    const tdb_zip_part *part = ((const supply *)context)->part;
    writing *w = ((const supply *)context)->writing;
    switch (what) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_STAT: return tell_size(data, (uint64_t)size_of(part));
    case ZIP_SOURCE_ERROR: return tell_error(data, ZIP_ER_READ);
    case ZIP_SOURCE_OPEN:
        w->ready = part->head;
        return part->value ? outcome(w, tdb_blocks(part->value, TDB_ROW_MAJOR, &w->cursor), 0) : 0;
    case ZIP_SOURCE_READ: return read_member(w, data, size);
    case ZIP_SOURCE_CLOSE:
        tdb_cursor_close(w->cursor);
        w->cursor = NULL;
        return 0;
    default: return 0;
    }
}

static bool add_member(zip_t *archive, supply *s)
{
    zip_source_t *source = lib.zip_source_function_create(serve_member, s, NULL);
    zip_int64_t index =
        source ? lib.zip_file_add(archive, s->part->name, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0)
        lib.zip_source_free(source);
    return index >= 0 &&
           !lib.zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0);
}

static tdb_status write_archive(writing *w, size_t count, supply *supplies)
{
    zip_t *archive;
    size_t added = 0;
    TDB_TRY(open_archive(take_archive, w, ZIP_CREATE | ZIP_TRUNCATE, &archive));
    while (added < count && add_member(archive, &supplies[added]))
        added++;
    if (added == count && !lib.zip_close(archive))
        return TDB_OK;
    outcome(w, tdb_fail(TDB_EIO, "cannot write %s: %s", w->output->path, lib.zip_strerror(archive)),
            0);
    lib.zip_discard(archive);
    tdb_cursor_close(w->cursor);
    return tdb_error_raise(&w->error);
}

tdb_status tdb_zip_write(tdb_output *output, size_t count, const tdb_zip_part *parts)
{
    writing w = {output};
    int64_t size = 0;
    for (size_t i = 0; i < count; i++)
        TDB_TRY(tdb_output_check_room(output, size += size_of(&parts[i])));
    supply *supplies = tdb_alloc(count * sizeof *supplies);
    if (!supplies)
        return TDB_ENOMEM;
    for (size_t i = 0; i < count; i++)
        supplies[i] = (supply){&w, &parts[i]};
    tdb_status status = write_archive(&w, count, supplies);
    tdb_free(supplies);
    return status;
}
