/* The file is written beside its place, synced and renamed. */
#include "format/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libdeflate.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "format/input.h"

enum { PIECE = 1 << 20, DESCRIPTION = 64 << 10, GZIP_LEVEL = 1 };

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    (void)remove(path);
    return 0;
}

static void remove_all(const char *path)
{
    enum { OPEN_FOLDERS = 8 };
    nftw(path, remove_one, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static int create_folder(const char *path, mode_t mode)
{
    return mkdir(path, mode) ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* The umask cannot be read safely, so the file is made with open() and not mkstemp(). */
static tdb_status create_temporary(tdb_output *output, const char *folder, int length, mode_t mode)
{
    static atomic_uint serial;
    char path[PATH_MAX + 64];
    do {
        snprintf(path, sizeof path, "%.*s/.tensordb-%d-%u", length, folder, (int)getpid(),
                 serial++);
        output->descriptor = output->is_folder
                                 ? create_folder(path, mode)
                                 : open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    } while (output->descriptor < 0 && errno == EEXIST);
    if (output->descriptor < 0)
        return tdb_fail_errno(errno, "cannot write %s", output->path);
    if ((output->temporary = tdb_strdup(path)))
        return TDB_OK;
    remove_all(path);
    return TDB_ENOMEM;
}

static tdb_status open_file(tdb_output *output)
{
    const char *path = output->path;
    struct stat facts;
    char real[PATH_MAX];
    bool exists = !stat(path, &facts);
    if (tdb_is_store_file(path))
        return TDB_FAIL(TDB_EEXIST, "%s is part of a store, which an output file never replaces",
                        path);
    if (exists && !S_ISREG(facts.st_mode)) {
        output->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        return output->descriptor < 0 ? tdb_fail_errno(errno, "cannot write %s", path) : TDB_OK;
    }
    if (exists && (eaccess(path, W_OK) || !realpath(path, real)))
        return tdb_fail_errno(errno, "cannot write %s", path);
    if (!(output->final = tdb_strdup(exists ? real : path)))
        return TDB_ENOMEM;
    const char *slash = strrchr(output->final, '/');
    TDB_TRY(create_temporary(output, slash ? output->final : ".",
                             slash ? (int)(slash - output->final) : 1, exists ? 0600 : 0666));
    if (exists)
        fchmod(output->descriptor, facts.st_mode & 0777);
    return TDB_OK;
}

tdb_status tdb_output_open(tdb_job *job, const char *path, tdb_output *output)
{
    bool standard = !strcmp(path, "-");
    *output = (tdb_output){standard ? "standard output" : path, job, -1,
                           path[tdb_length_without_gz(path)] != '\0'};
    if (standard && (output->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)) < 0)
        return tdb_fail_errno(errno, "cannot write %s", output->path);
    tdb_status status = standard ? TDB_OK : open_file(output);
    return status ? tdb_output_close(output, status) : TDB_OK;
}

static bool is_empty_folder(const char *path)
{
    DIR *listing = opendir(path);
    int names = 0;
    if (!listing)
        return false;
    while (names <= 2 && readdir(listing)) /* "." and ".." */
        names++;
    closedir(listing);
    return names <= 2;
}

static tdb_status open_folder(tdb_output *output)
{
    const char *path = output->path;
    struct stat facts;
    char real[PATH_MAX];
    const bool exists = !stat(path, &facts);
    if (exists && !is_empty_folder(path))
        return TDB_FAIL(TDB_EEXIST,
                        "%s exists, and a folder never replaces anything; remove it first", path);
    if (!(output->final = tdb_strdup(exists && realpath(path, real) ? real : path)))
        return TDB_ENOMEM;
    for (size_t length = strlen(output->final); length > 1 && output->final[--length] == '/';)
        output->final[length] = '\0';
    const char *slash = strrchr(output->final, '/');
    TDB_TRY(create_temporary(output, slash ? output->final : ".",
                             slash ? (int)(slash - output->final) : 1, exists ? 0700 : 0777));
    if (exists)
        fchmod(output->descriptor, facts.st_mode & 07777);
    return TDB_OK;
}

tdb_status tdb_output_open_folder(tdb_job *job, const char *path, tdb_output *output)
{
    *output = (tdb_output){path, job, -1, .is_folder = true};
    const tdb_status status = open_folder(output);
    return status ? tdb_output_close(output, status) : TDB_OK;
}

static tdb_status write_plain(tdb_output *output, const void *data, size_t size)
{
    TDB_TRY(tdb_write_all(output->descriptor, data, size, output->path));
    if (output->final && size >= PIECE / 2) /* let the disk work while the next block is made */
        sync_file_range(output->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    return TDB_OK;
}

/* A gzip file may be many members in a row, so each piece is compressed on its own. */
static tdb_status gzip_piece(void *bytes, int64_t first, int64_t count, char *out, size_t *size)
{
    struct libdeflate_compressor *state = libdeflate_alloc_compressor(GZIP_LEVEL);
    if (!state)
        return TDB_FAIL(TDB_ENOMEM, "out of memory");
    *size = libdeflate_gzip_compress(state, (const char *)bytes + first, (size_t)count, out, *size);
    libdeflate_free_compressor(state);
    return *size ? TDB_OK : TDB_FAIL(TDB_EIO, "compressing made a piece twice as long");
}

tdb_status tdb_output_write(tdb_output *output, const void *data, size_t size)
{
    if (!output->gzipped)
        return write_plain(output, data, size);
    tdb_output plain = *output;
    plain.gzipped = false;
    return tdb_output_encode(&plain, &(tdb_encoding){gzip_piece, (void *)data, (int64_t)size, 2});
}

/* A round of pieces that the threads encode, each into its own part of the buffer. */
enum { MOST_PIECES = 64, PIECE_SLACK = 256 };

typedef struct encoding_round {
    const tdb_encoding *encoding;
    int64_t first, each; /* items */
    size_t room, sizes[MOST_PIECES];
    char *buffer;
} encoding_round;

static tdb_status encode_piece(void *context, int64_t index)
{
    encoding_round *r = context;
    const tdb_encoding *e = r->encoding;
    int64_t first = r->first + index * r->each;
    r->sizes[index] = r->room;
    return e->encode(e->context, first, tdb_min(r->each, e->count - first),
                     r->buffer + (size_t)index * r->room, &r->sizes[index]);
}

static tdb_status write_round(tdb_output *output, encoding_round *r, int64_t pieces)
{
    size_t size = 0;
    TDB_TRY(tdb_job_run(output->job, &(tdb_tasks){encode_piece, r, pieces, "writing"}));
    for (int64_t i = 0; i < pieces; size += r->sizes[i++])
        memmove(r->buffer + size, r->buffer + (size_t)i * r->room, r->sizes[i]);
    return tdb_output_write(output, r->buffer, size);
}

tdb_status tdb_output_encode(tdb_output *output, const tdb_encoding *encoding)
{
    const int64_t count = encoding->count;
    if (count == 0)
        return TDB_OK;
    const int64_t each = tdb_max(PIECE / 4 / (int64_t)encoding->longest, 1);
    encoding_round r = {encoding, 0, tdb_min(each, count)};
    int64_t most =
        tdb_min(tdb_min(8 * output->job->threads, MOST_PIECES), tdb_ceil_div(count, r.each));
    r.room = (size_t)r.each * encoding->longest + PIECE_SLACK;
    tdb_status status = (r.buffer = tdb_alloc((size_t)most * r.room)) ? TDB_OK : TDB_ENOMEM;
    for (; !status && r.first < count; r.first += most * r.each)
        status = write_round(output, &r, tdb_min(most, tdb_ceil_div(count - r.first, r.each)));
    tdb_free(r.buffer);
    return status;
}

tdb_status tdb_output_check_room(const tdb_output *output, int64_t size)
{
    if (output->temporary && !output->gzipped)
        return tdb_check_room(output->descriptor, size, output->path);
    return size < INT64_C(1) << 50 ? TDB_OK
                                   : TDB_FAIL(TDB_ELIMIT, "%s would take over %s", output->path,
                                              tdb_size_format((double)size).text);
}

tdb_status tdb_output_reserve(tdb_output *output, int64_t size)
{
    struct rlimit most;
    TDB_TRY(tdb_output_check_room(output, size));
    const int64_t start = output->reserved;
    output->reserved += size + DESCRIPTION;
    if (!getrlimit(RLIMIT_FSIZE, &most) && most.rlim_cur < (rlim_t)output->reserved)
        return tdb_fail_errno(EFBIG, "cannot write %s", output->path);
    if (fallocate(output->descriptor, FALLOC_FL_KEEP_SIZE, start, size + DESCRIPTION) &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        return tdb_fail_errno(errno, "cannot write %s", output->path);
    return TDB_OK;
}

tdb_status tdb_output_blocks(tdb_output *output, tdb_expr *x, tdb_block_fn *visit, void *context)
{
    tdb_cursor *cursor;
    const tdb_block *block;
    TDB_TRY(tdb_expr_status(x));
    if (!output->reserved)
        TDB_TRY(tdb_output_check_room(output, tdb_expr_bytes(x)));
    TDB_TRY(tdb_cursor_blocks(x->fill ? tdb_todense(x) : x, TDB_ORDER_ROW_MAJOR, &cursor));
    tdb_status status = TDB_OK;
    while (!status && !(status = tdb_cursor_next_block(cursor, &block)) && block)
        status = visit(context, block);
    tdb_cursor_close(cursor);
    return status;
}

static tdb_status write_block(void *output, const tdb_block *block)
{
    return tdb_output_write(output, block->array.data, tdb_block_bytes(block));
}

tdb_status tdb_output_elements(tdb_output *output, tdb_expr *x)
{
    return tdb_output_blocks(output, x, write_block, output);
}

tdb_output_path tdb_output_path_of(const tdb_output *output)
{
    tdb_output_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", output->descriptor);
    return path;
}

/* HDF5 cannot write a file without a name, which rules out tdb_temporary_file(). */
tdb_status tdb_output_stage(const tdb_output *output, tdb_output *stage)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/var/tmp";
    *stage = (tdb_output){"a temporary file", output->job, -1};
    tdb_status status = create_temporary(stage, folder, (int)strlen(folder), 0600);
    return status ? tdb_output_close(stage, status) : TDB_OK;
}

tdb_status tdb_output_unstage(tdb_output *output, tdb_output *stage, tdb_status status)
{
    tdb_input staged;
    if (!status && !(status = tdb_input_open(output->job, stage->temporary, &staged))) {
        unlink(stage->temporary); /* now, since a closed pipe may end the process */
        status = tdb_output_write(output, staged.bytes.data, staged.bytes.size);
        tdb_input_close(&staged);
    }
    return tdb_output_close(stage, status);
}

tdb_status tdb_output_close(tdb_output *output, tdb_status status)
{
    if (!status && output->reserved && /* give back what was not used */
        ftruncate(output->descriptor, lseek(output->descriptor, 0, SEEK_END)))
        status = tdb_fail_errno(errno, "cannot write %s", output->path);
    if (!status && output->final &&
        ((output->is_folder ? syncfs : fsync)(output->descriptor) ||
         rename(output->temporary, output->final)))
        status = tdb_fail_errno(errno, "cannot write %s", output->path);
    if (status && output->temporary)
        remove_all(output->temporary);
    if (output->descriptor >= 0)
        close(output->descriptor);
    tdb_free(output->temporary);
    tdb_free(output->final);
    return status;
}
