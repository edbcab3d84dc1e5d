/* Each compressor is one call of its library, which is opened at first use unless it is linked. */
#include <blosc.h>
#include <bzlib.h>
#include <libdeflate.h>
#include <limits.h>
#include <lz4.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/dynamic.h"
#include "format/zarr/codecs.h"

enum { TRUSTED_SIZE = 32 << 20, LEAST_GUESS = 64 << 10, GROWTH = 8, BEST_LZ4_RATIO = 256 };
#define MOST_UNDECLARED (INT64_C(1) << 32)

#define POINTER(name) __typeof__(name) *name;
static struct {
    POINTER(blosc_cbuffer_validate)
    POINTER(blosc_decompress_ctx)
    POINTER(blosc_compress_ctx)
    POINTER(LZ4_decompress_safe)
    POINTER(BZ2_bzBuffToBuffDecompress)
    POINTER(lzma_stream_buffer_decode)
} call;

/* clang-format off */
#define SYMBOL(name) {#name, &call.name}
#define SYMBOLS(...) (const tdb_symbol[]){__VA_ARGS__, {NULL}}
static tdb_library
    blosc = {TDB_BLOSC_SONAME, "libblosc", SYMBOLS(SYMBOL(blosc_cbuffer_validate),
             SYMBOL(blosc_decompress_ctx), SYMBOL(blosc_compress_ctx))},
    lz4 = {TDB_LZ4_SONAME, "liblz4", SYMBOLS(SYMBOL(LZ4_decompress_safe))},
    bz2 = {TDB_BZ2_SONAME, "libbz2", SYMBOLS(SYMBOL(BZ2_bzBuffToBuffDecompress))},
    lzma = {TDB_LZMA_SONAME, "liblzma", SYMBOLS(SYMBOL(lzma_stream_buffer_decode))};
/* clang-format on */

static tdb_zarr_outcome outcome(bool done, bool short_of_room)
{
    return done ? TDB_ZARR_DONE : short_of_room ? TDB_ZARR_SHORT : TDB_ZARR_BAD;
}

static tdb_zarr_outcome expand_blosc(tdb_bytes in, void *out, size_t *size)
{
    const size_t room = *size;
    if (call.blosc_cbuffer_validate(in.data, in.size, size))
        return TDB_ZARR_BAD;
    return outcome(*size <= room && call.blosc_decompress_ctx(in.data, out, *size, 1) == (int)*size,
                   *size > room);
}

static void *create_zstd(void)
{
    return ZSTD_createDCtx();
}

static void destroy_zstd(void *state)
{
    ZSTD_freeDCtx(state);
}

static tdb_zarr_outcome expand_zstd(tdb_bytes in, void *out, size_t *size)
{
    ZSTD_DCtx *state = tdb_local(TDB_LOCAL_DECOMPRESSOR, create_zstd, destroy_zstd);
    *size = state ? ZSTD_decompressDCtx(state, out, *size, in.data, in.size)
                  : ZSTD_decompress(out, *size, in.data, in.size);
    return outcome(!ZSTD_isError(*size), ZSTD_getErrorCode(*size) == ZSTD_error_dstSize_tooSmall);
}

/* A gzip file may be several members in a row. */
static tdb_zarr_outcome inflate_all(tdb_bytes in, bool is_gzip, char *out, size_t *size)
{
    struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
    enum libdeflate_result result = state ? LIBDEFLATE_SUCCESS : LIBDEFLATE_BAD_DATA;
    const size_t room = *size;
    for (*size = 0; !result && in.size;) {
        size_t taken = 0, made = 0;
        result = (is_gzip ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex)(
            state, in.data, in.size, out + *size, room - *size, &taken, &made);
        tdb_take_bytes(&in, taken);
        *size += made;
    }
    libdeflate_free_decompressor(state);
    return outcome(!result, result == LIBDEFLATE_INSUFFICIENT_SPACE);
}

static tdb_zarr_outcome expand_gzip(tdb_bytes in, void *out, size_t *size)
{
    return inflate_all(in, true, out, size);
}

static tdb_zarr_outcome expand_zlib(tdb_bytes in, void *out, size_t *size)
{
    return inflate_all(in, false, out, size);
}

/* numcodecs puts the size before a bare block. */
static tdb_zarr_outcome expand_lz4(tdb_bytes in, void *out, size_t *size)
{
    const size_t room = *size;
    *size = tdb_take_le(&in, sizeof(uint32_t));
    if (!in.data || in.size > INT_MAX || *size > INT_MAX || *size > in.size * BEST_LZ4_RATIO)
        return TDB_ZARR_BAD;
    return outcome(*size <= room &&
                       call.LZ4_decompress_safe((const char *)in.data, out, (int)in.size,
                                                (int)*size) == (int)*size,
                   *size > room);
}

static tdb_zarr_outcome expand_bz2(tdb_bytes in, void *out, size_t *size)
{
    unsigned made = (unsigned)tdb_min_size(*size, UINT_MAX);
    const int code = call.BZ2_bzBuffToBuffDecompress(
        out, &made, (char *)in.data, (unsigned)tdb_min_size(in.size, UINT_MAX), 0, 0);
    *size = made;
    return outcome(code == BZ_OK, code == BZ_OUTBUFF_FULL);
}

static tdb_zarr_outcome expand_xz(tdb_bytes in, void *out, size_t *size)
{
    uint64_t memory = 256 << 20; /* the highest preset needs a quarter of that */
    size_t taken = 0, made = 0;
    const lzma_ret code = call.lzma_stream_buffer_decode(&memory, LZMA_CONCATENATED, NULL, in.data,
                                                         &taken, in.size, out, &made, *size);
    *size = made;
    return outcome(code == LZMA_OK, code == LZMA_BUF_ERROR);
}

static tdb_status configure_lzma(tdb_zarr_stage *stage, const json_t *settings, int64_t *size)
{
    (void)stage, (void)size;
    return json_integer_value(json_object_get(settings, "format")) <= 1
               ? TDB_OK
               : TDB_FAIL(TDB_ETYPE, "needs the codec 'lzma' in another format than xz");
}

/* Metadata may claim any size, so room for a vast one is taken only as the data proves to need it.
 */
static tdb_status decompress(const tdb_zarr_stage *stage, tdb_zarr_flow *flow)
{
    const bool is_known = stage->size != TDB_ZARR_ANY_SIZE;
    const int64_t most = is_known ? stage->size : MOST_UNDECLARED;
    for (int64_t guess = tdb_max(is_known ? TRUSTED_SIZE : LEAST_GUESS,
                                 tdb_times((int64_t)flow->bytes.size, GROWTH));
         ; guess = tdb_times(guess, GROWTH)) {
        size_t size = (size_t)tdb_min(guess, most);
        uint8_t *out;
        TDB_TRY(tdb_zarr_output(stage, flow, size, &out));
        const tdb_zarr_outcome result = stage->codec->expand(flow->bytes, out, &size);
        if (result == TDB_ZARR_DONE) {
            flow->bytes = (tdb_bytes){out, size};
            return TDB_OK;
        }
        if (result == TDB_ZARR_BAD || guess >= most)
            return TDB_FAIL(TDB_EFORMAT, "its %s data is %s", stage->codec->name,
                            result == TDB_ZARR_BAD ? "damaged" : "longer than a chunk");
    }
}

const tdb_zarr_codec tdb_zarr_compressors[] = {
    {"blosc", NULL, decompress, expand_blosc, &blosc},
    {"zstd", NULL, decompress, expand_zstd},
    {"gzip", NULL, decompress, expand_gzip},
    {"zlib", NULL, decompress, expand_zlib},
    {"lz4", NULL, decompress, expand_lz4, &lz4},
    {"bz2", NULL, decompress, expand_bz2, &bz2},
    {"lzma", configure_lzma, decompress, expand_xz, &lzma},
    {NULL}};

tdb_status tdb_zarr_compress(tdb_bytes in, size_t width, void *out, size_t *size)
{
    TDB_TRY(tdb_library_load(&blosc));
    const int made =
        in.size > BLOSC_MAX_BUFFERSIZE
            ? 0
            : call.blosc_compress_ctx(TDB_ZARR_LEVEL, BLOSC_SHUFFLE, width, in.size, in.data, out,
                                      in.size + BLOSC_MAX_OVERHEAD, "zstd", TDB_ZARR_BLOCK, 1);
    *size = (size_t)made;
    return made > 0 ? TDB_OK : TDB_FAIL(TDB_EIO, "Blosc cannot compress one of its chunks");
}
