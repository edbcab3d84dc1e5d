/* The file is mapped. Its pages are the kernel's to drop, so they cost none of the budget. */
#include "format/input.h"

#define ZLIB_CONST
#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <libdeflate.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/error.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/shape.h"
#include "store/store.h"

enum { BUFFER = 1 << 20, GZIP_WINDOW = 16 + MAX_WBITS };

static const tdb_bytes gzip_magic = {(const uint8_t *)"\x1f\x8b\x08", 3};

/* Fills the temporary file `to` from `source`, through a buffer of BUFFER bytes. */
typedef tdb_status filler(tdb_job *job, const void *source, int to, uint8_t *buffer);

static tdb_status copy_all(tdb_job *job, const void *descriptor, int to, uint8_t *buffer)
{
    for (uint64_t total = 0;;) {
        ssize_t size = read(*(const int *)descriptor, buffer, BUFFER);
        if (size == 0)
            return TDB_OK;
        if (size < 0 && errno != EINTR)
            return tdb_fail_errno(errno, "cannot read it");
        size = size < 0 ? 0 : size;
        TDB_TRY(tdb_write_all(to, buffer, (size_t)size, "a temporary file"));
        TDB_TRY(tdb_job_report(job, "reading", total += (uint64_t)size, 0));
    }
}

static tdb_status inflate_members(tdb_job *job, z_stream *z, tdb_bytes in, int to, uint8_t *buffer)
{
    const uint8_t *end = in.data + in.size;
    for (z->next_in = in.data;;) {
        z->avail_in = (uInt)tdb_min(end - z->next_in, BUFFER);
        z->next_out = buffer;
        z->avail_out = BUFFER;
        int code = inflate(z, Z_NO_FLUSH);
        if (code == Z_BUF_ERROR)
            return TDB_FAIL(TDB_EFORMAT, "its gzip data is cut off");
        if (code != Z_OK && code != Z_STREAM_END)
            return TDB_FAIL(TDB_EFORMAT, "its gzip data is damaged: %s",
                            z->msg ? z->msg : zError(code));
        TDB_TRY(tdb_write_all(to, buffer, BUFFER - z->avail_out, "a temporary file"));
        TDB_TRY(tdb_job_report(job, "decompressing", (uint64_t)(z->next_in - in.data), in.size));
        if (code == Z_OK)
            continue;
        while (z->next_in < end && !*z->next_in) /* tapes and some archivers pad with zeros */
            z->next_in++;
        if (z->next_in == end)
            return TDB_OK;
        inflateReset(z);
    }
}

static tdb_status gunzip(tdb_job *job, const void *bytes, int to, uint8_t *buffer)
{
    z_stream z = {0};
    if (inflateInit2(&z, GZIP_WINDOW) != Z_OK)
        return TDB_FAIL(TDB_ENOMEM, "out of memory");
    tdb_status status = inflate_members(job, &z, *(const tdb_bytes *)bytes, to, buffer);
    inflateEnd(&z);
    return status;
}

static tdb_status convert_all(tdb_job *job, iconv_t converter, tdb_bytes in, int to,
                              uint8_t *buffer)
{
    char *at = (char *)in.data;
    for (size_t left = in.size; left;) {
        char *out = (char *)buffer;
        size_t room = BUFFER;
        if (iconv(converter, &at, &left, &out, &room) == (size_t)-1 && errno != E2BIG)
            return TDB_FAIL(TDB_EFORMAT, "its UTF-16 text is damaged or cut off at byte %zu",
                            in.size - left);
        TDB_TRY(tdb_write_all(to, buffer, BUFFER - room, "a temporary file"));
        TDB_TRY(tdb_job_report(job, "reading", in.size - left, in.size));
    }
    return TDB_OK;
}

static tdb_status from_utf16(tdb_job *job, const void *bytes, int to, uint8_t *buffer)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if (converter == (iconv_t)-1)
        return tdb_fail_errno(errno, "cannot convert its UTF-16 text");
    tdb_status status = convert_all(job, converter, *(const tdb_bytes *)bytes, to, buffer);
    iconv_close(converter);
    return status;
}

/* The file is laid over the start of a longer run of zero pages. */
static tdb_status map(int descriptor, tdb_input *input)
{
    struct stat facts;
    if (fstat(descriptor, &facts) ||
        (input->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) < 0)
        return tdb_fail_errno(errno, "cannot read it");
    size_t size = (size_t)facts.st_size;
    void *data =
        mmap(NULL, size + TDB_INPUT_PADDING, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot map it");
    input->bytes = (tdb_bytes){data, size};
    if (size && mmap(data, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, descriptor, 0) == MAP_FAILED)
        return tdb_fail_errno(errno, "cannot map it");
    return TDB_OK;
}

static tdb_status map_copy(tdb_job *job, filler *fill, const void *source, tdb_input *input)
{
    int copy;
    TDB_TRY(tdb_temporary_file(job->directory, &copy));
    uint8_t *buffer = tdb_alloc(BUFFER);
    tdb_status status = buffer ? fill(job, source, copy, buffer) : TDB_ENOMEM;
    if (!status)
        status = map(copy, input);
    tdb_free(buffer);
    close(copy);
    return status;
}

/* Put what `fill` makes of the bytes in their place. */
static tdb_status transform(tdb_job *job, filler *fill, tdb_input *input)
{
    tdb_input before = *input;
    *input = (tdb_input){before.path, before.standard, .descriptor = -1};
    tdb_status status = map_copy(job, fill, &before.bytes, input);
    tdb_input_close(&before);
    return status;
}

/* A .safetensors file starts with a length, which may look like gzip's mark; then comes a brace. */
static bool is_gzipped(tdb_bytes bytes)
{
    return tdb_bytes_start_with(bytes, gzip_magic) &&
           memcmp(bytes.data + gzip_magic.size, "\0\0\0\0\0{", 6) != 0;
}

static tdb_status take_in(tdb_job *job, int descriptor, tdb_input *input)
{
    struct stat facts;
    bool plain = !fstat(descriptor, &facts) && S_ISREG(facts.st_mode) && facts.st_size &&
                 lseek(descriptor, 0, SEEK_CUR) == 0;
    TDB_TRY(plain ? map(descriptor, input) : map_copy(job, copy_all, &descriptor, input));
    return is_gzipped(input->bytes) ? transform(job, gunzip, input) : TDB_OK;
}

bool tdb_is_folder(const char *path)
{
    struct stat facts;
    return strcmp(path, "-") != 0 && !stat(path, &facts) && S_ISDIR(facts.st_mode);
}

tdb_status tdb_input_open(tdb_job *job, const char *path, tdb_input *input)
{
    bool standard = !strcmp(path, "-");
    *input = (tdb_input){standard ? "standard input" : path, standard, .descriptor = -1};
    if (!standard && tdb_is_store_file(path))
        return TDB_FAIL(TDB_EFORMAT, "%s is a store; export from it what is to be imported", path);
    int descriptor = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return tdb_fail_errno(errno, "cannot open %s", path);
    tdb_status status = take_in(job, descriptor, input);
    if (!standard)
        close(descriptor);
    if (!status)
        return TDB_OK;
    tdb_input_close(input);
    return status == TDB_ECANCELED ? status : tdb_error_prefix(status, "%s: ", input->path);
}

tdb_status tdb_input_to_utf8(tdb_job *job, tdb_input *input)
{
    const uint64_t mark = tdb_load_le(input->bytes.data, 2);
    return mark == 0xfeff || mark == 0xfffe ? transform(job, from_utf16, input) : TDB_OK;
}

void tdb_input_close(tdb_input *input)
{
    if (input->bytes.data)
        munmap((void *)input->bytes.data, input->bytes.size + TDB_INPUT_PADDING);
    if (input->descriptor >= 0)
        close(input->descriptor);
}

/* libdeflate is much faster than zlib, but must be given everything at once. */
bool tdb_inflate(tdb_bytes packed, bool in_zlib_form, void *out, size_t size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    bool done =
        state && (in_zlib_form ? libdeflate_zlib_decompress : libdeflate_deflate_decompress)(
                     state, packed.data, packed.size, out, size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(state);
    return done;
}

size_t tdb_length_without_gz(const char *path)
{
    size_t length = strlen(path);
    return length > 3 && !strcasecmp(path + length - 3, ".gz") ? length - 3 : length;
}
