/* The Zstandard encoding, for data with repeats or few distinct bytes, which packing cannot use.
 * Even a trial costs more than packing a whole chunk, so a cheap estimate comes first. */
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"
#include "codec/encodings.h"

enum { HEADER = 1 + 2, FAST = 1, THOROUGH = 6 };
enum { GLANCES = 4, GLANCE = 512, TRIAL = 8 << 10, FRAMING = 64 };

typedef struct layout {
    bool planes;
    size_t lag;
} layout;

/* A compressor grows to a MiB or more, so threads share a few, which is enough to outrun a disk. */
enum { COMPRESSORS = 16 };
static _Atomic(ZSTD_CCtx *) idle_compressors[COMPRESSORS];
static sem_t turns;

static void reset_turns(void)
{
    sem_init(&turns, 0, COMPRESSORS);
}

__attribute__((constructor)) static void watch_forks(void)
{
    reset_turns();
    pthread_atfork(NULL, NULL, reset_turns);
}

/* Return it even if it is NULL, for lack of memory. */
static ZSTD_CCtx *take_compressor(void)
{
    while (sem_wait(&turns))
        ;
    ZSTD_CCtx *context = NULL;
    for (int i = 0; !context && i < COMPRESSORS; i++)
        context = atomic_exchange(&idle_compressors[i], NULL);
    return context ? context : ZSTD_createCCtx();
}

static void return_compressor(ZSTD_CCtx *context)
{
    for (int i = 0; context && i < COMPRESSORS; i++)
        context = atomic_exchange(&idle_compressors[i], context);
    ZSTD_freeCCtx(context);
    sem_post(&turns);
}

static void *create_decompressor(void)
{
    return ZSTD_createDCtx();
}

static void destroy_decompressor(void *context)
{
    ZSTD_freeDCtx(context);
}

/* 256 * log2(x) to within a hundredth, from the bits of a float: unlike log2f(), it vectorises. */
static inline int32_t scaled_log2(int32_t x)
{
    const tdb_scalar number = {.f32 = (float)x};
    const int32_t straight = (number.i32 >> 15) - (127 << 8), fraction = straight & 255;
    return straight + (fraction * (256 - fraction) * 89 >> 16);
}

static double entropy_bytes(const uint16_t *histogram, size_t total)
{
    int32_t order = 0, symbols = 0;
    for (int symbol = 0; symbol < 256; symbol++) {
        symbols += histogram[symbol] > 0;
        order += histogram[symbol] * scaled_log2(histogram[symbol]);
    }
    const double bits = ((double)total * scaled_log2((int32_t)total) - order) / 256;
    /* A small sample looks more orderly than its source; Miller's correction makes up for it. */
    return (bits + (symbols - 1) * M_LOG2E / 2) / 8;
}

typedef struct outlook {
    double repeats;    /* the share of words that were seen before */
    double plane_size; /* what entropy coding alone would make of the byte planes */
} outlook;

static outlook glance_at(const tdb_lanes *lanes)
{
    size_t size = lanes->count * lanes->size, words = 0, repeats = 0;
    const size_t glances = (size_t)tdb_min(GLANCES, (int64_t)(size / GLANCE));
    uint16_t histograms[8][256] = {{0}};
    uint64_t seen[1024] = {0};
    for (size_t glance = 0; glance < glances; glance++) {
        const uint8_t *bytes =
            lanes->data + (size - GLANCE) * glance / (glances - (glances > 1)) / 8 * 8;
        for (size_t i = 0; i < GLANCE; i++)
            histograms[i & (lanes->size - 1)][bytes[i]]++;
        for (size_t i = 0; i < GLANCE; i += 8, words++) {
            uint64_t word = tdb_load_le(bytes + i, 8);
            uint64_t *slot = &seen[word * UINT64_C(0x9e3779b97f4a7c15) >> 54];
            repeats += *slot == word;
            *slot = word;
        }
    }
    double bytes = 0;
    for (size_t plane = 0; plane < lanes->size; plane++)
        bytes += entropy_bytes(histograms[plane], 8 * words / lanes->size);
    return (outlook){(double)repeats / (double)words, bytes * (double)size / (double)(8 * words)};
}

/* Each plane is a frame of its own, and so gets its own entropy table. *size becomes SIZE_MAX if
 * the result would not fit in `room`. */
static tdb_status compress(const tdb_lanes *lanes, layout how, int level, uint8_t *out, size_t room,
                           size_t *size)
{
    size_t frames = how.planes ? lanes->size : 1, frame = lanes->count * lanes->size / frames;
    uint8_t *planes = how.planes ? tdb_scratch(frames * frame) : NULL;
    if (how.planes && !planes)
        return TDB_ENOMEM;
    if (planes)
        tdb_lane_kernels_for(lanes->size)->split(lanes->count, how.lag, lanes->data, planes);
    const uint8_t *in = planes ? planes : lanes->data;
    ZSTD_CCtx *context = take_compressor();
    bool has_memory = context;
    *size = 0;
    for (size_t i = 0; has_memory && i < frames && *size != SIZE_MAX; i++) {
        size_t made =
            ZSTD_compressCCtx(context, out + *size, room - *size, in + i * frame, frame, level);
        has_memory = ZSTD_getErrorCode(made) != ZSTD_error_memory_allocation;
        *size = ZSTD_isError(made) ? SIZE_MAX : *size + made;
    }
    return_compressor(context);
    return has_memory ? TDB_OK : TDB_FAIL(TDB_ENOMEM, "out of memory while compressing");
}

/* Try the layouts on the middle of the run; *expected is the best size, scaled to all of it. */
static tdb_status choose_layout(const tdb_lanes *lanes, outlook seen, uint8_t *room,
                                size_t room_size, layout *best, double *expected)
{
    const layout layouts[] = {{true, 0}, {false, 0}, {true, 1}, {true, lanes->lag}};
    tdb_lanes trial = *lanes;
    trial.count = tdb_min_size(lanes->count, TRIAL / lanes->size);
    trial.data += (lanes->count - trial.count) / 2 * lanes->size;
    for (size_t i = 0; i < TDB_COUNT_OF(layouts); i++) {
        size_t size;
        if (!layouts[i].planes && lanes->size == 1)
            continue;
        if (layouts[i].lag && seen.repeats < 0.5) /* packing has the better use for residuals */
            break;
        TDB_TRY(compress(&trial, layouts[i], FAST, room, room_size, &size));
        /* Whole values find more matches the more of them there are. */
        double scaled = (double)size * (double)lanes->count / (double)trial.count;
        scaled *= layouts[i].planes || trial.count == lanes->count ? 1 : 0.8;
        if (i == 0 || scaled < *expected) {
            *expected = scaled;
            *best = layouts[i];
        }
    }
    return TDB_OK;
}

tdb_status tdb_zstd_encode(const tdb_lanes *lanes, size_t limit, uint8_t *out, size_t *size)
{
    *size = 0;
    if (limit <= FRAMING || lanes->count * lanes->size < GLANCE)
        return TDB_OK;
    outlook seen = glance_at(lanes);
    if (seen.plane_size * (1 - 4 * seen.repeats) > (double)limit)
        return TDB_OK;
    size_t raw = lanes->count * lanes->size, room_size = ZSTD_compressBound(raw) + 256, made;
    uint8_t *room = tdb_scratch(room_size);
    if (!room)
        return TDB_ENOMEM;
    layout how = {0};
    double expected = 0;
    TDB_TRY(choose_layout(lanes, seen, room, room_size, &how, &expected));
    if (expected > 1.05 * (double)limit + FRAMING * (double)raw / TRIAL)
        return TDB_OK;
    /* Long matches make the thorough search quick, and it finds much more in them. */
    int level = expected < (double)raw / 100 ? THOROUGH : FAST;
    TDB_TRY(compress(lanes, how, level, room, room_size, &made));
    if (made > limit - HEADER)
        return TDB_OK;
    tdb_put(tdb_put_le(tdb_put_le(out, how.planes, 1), how.lag, 2), room, made);
    *size = HEADER + made;
    return TDB_OK;
}

tdb_status tdb_zstd_decode(size_t count, size_t lane_size, tdb_bytes in, void *lanes)
{
    bool planes = tdb_take_le(&in, 1);
    size_t lag = tdb_take_le(&in, 2), size = count * lane_size;
    ZSTD_DCtx *context =
        tdb_local(TDB_LOCAL_DECOMPRESSOR, create_decompressor, destroy_decompressor);
    void *plain = planes ? tdb_scratch(size) : lanes;
    if (!context || !plain)
        return TDB_ENOMEM;
    if (!in.data || ZSTD_decompressDCtx(context, plain, size, in.data, in.size) != size)
        return TDB_ECORRUPT;
    if (planes)
        tdb_lane_kernels_for(lane_size)->join(count, lag, plain, lanes);
    return TDB_OK;
}
