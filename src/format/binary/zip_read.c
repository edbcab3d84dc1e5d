/* Reading a zip archive in memory. */
#include <libdeflate.h>
#include <zlib.h>

#include "format/binary/zip_library.h"

enum { PIECE = 4 << 20, MOST_AT_ONCE = 1 << 30, BEST_DEFLATE_RATIO = 1100 };

static zip_int64_t serve_archive(void *context, void *data, zip_uint64_t size,
                                 zip_source_cmd_t what)
{
    tdb_zip *zip = context;
    zip_int64_t to;
    switch (what) {
    case ZIP_SOURCE_SUPPORTS: return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_STAT: return tdb_zip_tell_size(data, zip->bytes.size);
    case ZIP_SOURCE_ERROR: return tdb_zip_tell_error(data, ZIP_ER_INCONS);
    case ZIP_SOURCE_TELL: return (zip_int64_t)zip->position;
    case ZIP_SOURCE_SEEK:
        to = tdb_libzip.zip_source_seek_compute_offset(zip->position, zip->bytes.size, data, size,
                                                       NULL);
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

tdb_status tdb_zip_open(tdb_job *job, tdb_bytes bytes, tdb_zip *zip)
{
    *zip = (tdb_zip){job, bytes};
    TDB_TRY(tdb_zip_open_source(serve_archive, zip, ZIP_RDONLY, &zip->archive));
    zip->count = tdb_libzip.zip_get_num_entries(zip->archive, 0);
    return TDB_OK;
}

void tdb_zip_close(tdb_zip *zip)
{
    tdb_libzip.zip_discard(zip->archive);
}

const char *tdb_zip_name(const tdb_zip *zip, int64_t index)
{
    const char *name = tdb_libzip.zip_get_name(zip->archive, (zip_uint64_t)index, 0);
    return name ? name : "";
}

int64_t tdb_zip_find(const tdb_zip *zip, const char *name)
{
    return tdb_libzip.zip_name_locate(zip->archive, name, 0);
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
static tdb_status find_bytes(tdb_zip *zip, zip_file_t *raw, const zip_stat_t *facts,
                             tdb_bytes *bytes)
{
    char first;
    if (tdb_libzip.zip_fread(raw, &first, 1) != 1 ||
        facts->comp_size > zip->bytes.size - (zip->position - 1))
        return TDB_FAIL(TDB_EFORMAT, "it is cut off");
    *bytes = (tdb_bytes){zip->bytes.data + zip->position - 1, facts->comp_size};
    return TDB_OK;
}

bool tdb_zip_is_compressed(const tdb_zip *zip, int64_t index)
{
    zip_stat_t facts;
    return !tdb_libzip.zip_stat_index(zip->archive, (zip_uint64_t)index, 0, &facts) &&
           facts.comp_method != ZIP_CM_STORE;
}

tdb_status tdb_zip_locate(tdb_zip *zip, int64_t index, tdb_zip_extent *extent)
{
    zip_stat_t facts;
    zip_file_t *raw;
    if (tdb_libzip.zip_stat_index(zip->archive, (zip_uint64_t)index, 0, &facts) ||
        !(raw = tdb_libzip.zip_fopen_index(zip->archive, (zip_uint64_t)index, ZIP_FL_COMPRESSED)))
        return TDB_FAIL(TDB_EFORMAT, "cannot read it: %s", tdb_libzip.zip_strerror(zip->archive));
    *extent = (tdb_zip_extent){
        {zip->bytes.data}, facts.comp_method == ZIP_CM_DEFLATE, facts.size, facts.crc};
    const tdb_status status =
        !extent->is_deflated && facts.comp_method != ZIP_CM_STORE
            ? TDB_FAIL(TDB_EFORMAT,
                       "the archive compresses it by other means than deflate; unzip it")
        : facts.size / BEST_DEFLATE_RATIO > facts.comp_size
            ? TDB_FAIL(TDB_EFORMAT, "it says that it is larger than the archive can hold")
        : facts.comp_size ? find_bytes(zip, raw, &facts, &extent->bytes)
                          : TDB_OK;
    tdb_libzip.zip_fclose(raw);
    return status;
}

static tdb_status take_in_place(tdb_zip *zip, zip_file_t *raw, const zip_stat_t *facts,
                                tdb_zip_member *member)
{
    TDB_TRY(find_bytes(zip, raw, facts, &member->bytes));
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
        got = tdb_libzip.zip_fread(file, wanted ? member->spill.data + done : &beyond,
                                   (zip_uint64_t)tdb_max(wanted, 1));
        if (got < 0)
            return TDB_FAIL(TDB_EFORMAT, "it is damaged: %s", tdb_libzip.zip_file_strerror(file));
        if (!got || !wanted)
            return got == wanted ? TDB_OK : TDB_FAIL(TDB_EFORMAT, "it is not as long as it says");
        TDB_TRY(tdb_job_poll());
    }
}

static bool is_large_and_compressed(const tdb_zip *zip, int64_t index)
{
    zip_stat_t facts;
    return index >= 0 && !tdb_libzip.zip_stat_index(zip->archive, (zip_uint64_t)index, 0, &facts) &&
           facts.comp_method != ZIP_CM_STORE && facts.size > PIECE;
}

static tdb_status fetch(tdb_zip *zip, tdb_zip_member *member)
{
    const zip_uint64_t index = (zip_uint64_t)member->index;
    zip_stat_t facts;
    zip_file_t *file;
    if (tdb_libzip.zip_stat_index(zip->archive, index, 0, &facts) ||
        !(file = tdb_libzip.zip_fopen_index(zip->archive, index,
                                            can_take_in_place(&facts) ? ZIP_FL_COMPRESSED : 0)))
        return TDB_FAIL(TDB_EFORMAT, "cannot read '%s': %s", tdb_zip_name(zip, member->index),
                        tdb_libzip.zip_strerror(zip->archive));
    tdb_status status =
        facts.size / BEST_DEFLATE_RATIO > zip->bytes.size
            ? TDB_FAIL(TDB_EFORMAT, "it says that it is larger than the archive can hold")
        : can_take_in_place(&facts) ? take_in_place(zip, file, &facts, member)
                                    : extract(zip->job, file, &facts, member);
    tdb_libzip.zip_fclose(file);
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
