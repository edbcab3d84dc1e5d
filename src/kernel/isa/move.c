/* Moving elements about, where only their size matters. */
#include <stdlib.h>
#include <string.h>

#include "kernel/isa/tables.h"

/* Elements at any alignment. */
typedef uint8_t element1;
typedef uint16_t element2 __attribute__((aligned(1), may_alias));
typedef uint32_t element4 __attribute__((aligned(1), may_alias));
typedef uint64_t element8 __attribute__((aligned(1), may_alias));
typedef uint64_t element16 __attribute__((vector_size(16), aligned(1), may_alias));

enum { BAND = 16 };

/* Lane i of the first or second `half` of two vectors of n lanes, taken in turn. */
#define ZIP(n, half, i) ((half) * (n) / 2 + (i) / 2 + (i) % 2 * (n))
#define ZIP_2(n, half, i) ZIP(n, half, i), ZIP(n, half, (i) + 1)
#define ZIP_4(n, half, i) ZIP_2(n, half, i), ZIP_2(n, half, (i) + 2)
#define ZIP_8(n, half, i) ZIP_4(n, half, i), ZIP_4(n, half, (i) + 4)
#define ZIP_16(n, half, i) ZIP_8(n, half, i), ZIP_8(n, half, (i) + 8)
#define ZIP_32(n, half, i) ZIP_16(n, half, i), ZIP_16(n, half, (i) + 16)
#define UNROLLED_FOR(i, end) _Pragma("GCC unroll 32") for (int i = 0; i < (end); i++)

/* Transposes n vectors of m lanes, which zipping their two halves log2(n) times does. Each vector
 * then has m / n rows. */
#define DEFINE_BLOCK(bits, m, n)                                                             \
    TDB_INLINE void block_##bits##_##m##_##n(const tdb_plane *p, char *to, const char *from) \
    {                                                                                        \
        typedef uint##bits##_t line                                                          \
            __attribute__((vector_size((m) * (bits) / 8), aligned(1), may_alias));           \
        typedef uint##bits##_t row                                                           \
            __attribute__((vector_size((n) * (bits) / 8), aligned(1), may_alias));           \
        line v[n], zipped[n];                                                                \
        UNROLLED_FOR (i, n)                                                                  \
            v[i] = *(const line *)(from + i * p->from_column);                               \
        UNROLLED_FOR (round, __builtin_ctz(n)) {                                             \
            UNROLLED_FOR (i, (n) / 2) {                                                      \
                const line a = v[i], b = v[i + (n) / 2];                                     \
                zipped[2 * i] = __builtin_shufflevector(a, b, ZIP_##m(m, 0, 0));             \
                zipped[2 * i + 1] = __builtin_shufflevector(a, b, ZIP_##m(m, 1, 0));         \
            }                                                                                \
            UNROLLED_FOR (i, n)                                                              \
                v[i] = zipped[i];                                                            \
        }                                                                                    \
        UNROLLED_FOR (i, m)                                                                  \
            *(row *)(to + i * p->to_row) = ((const row *)v)[i];                              \
    }

DEFINE_BLOCK(8, 16, 16)
DEFINE_BLOCK(16, 8, 8)
DEFINE_BLOCK(32, 4, 4)
DEFINE_BLOCK(64, 2, 2)
#ifdef __AVX512F__ /* which zips across a whole vector at once */
DEFINE_BLOCK(16, 32, 8)
DEFINE_BLOCK(32, 8, 8)
DEFINE_BLOCK(32, 16, 4)
DEFINE_BLOCK(32, 16, 8)
DEFINE_BLOCK(32, 16, 16)
DEFINE_BLOCK(64, 4, 4)
DEFINE_BLOCK(64, 8, 4)
DEFINE_BLOCK(64, 8, 8)
#endif

typedef void block_fn(const tdb_plane *p, char *to, const char *from);

/* Rows run along the destination and columns along the source, so work in bands that use whole
 * cache lines of both. Blocks at the far edges overlap those before them. */
TDB_INLINE bool in_blocks(size_t size, int64_t height, int64_t width, block_fn *block, tdb_plane p,
                          char *to, const char *from)
{
    if (p.rows < height || p.columns < width)
        return false;
    for (int64_t left = 0; left < p.columns; left += BAND)
        for (int64_t top = 0; top < p.rows; top += height)
            for (int64_t next = left; next < tdb_min(left + BAND, p.columns); next += width) {
                const int64_t row = tdb_min(top, p.rows - height),
                              column = tdb_min(next, p.columns - width);
                block(&p, to + row * p.to_row + column * (int64_t)size,
                      from + row * (int64_t)size + column * p.from_column);
            }
    return true;
}

TDB_INLINE void transpose(size_t size, tdb_plane p, char *to, const char *from)
{
#define TRY_BLOCKS(bits, m, n)                                                              \
    if (size == (bits) / 8 && in_blocks(size, m, n, block_##bits##_##m##_##n, p, to, from)) \
    return
    if (p.to_column == (int64_t)size && p.from_row == (int64_t)size) {
#ifdef __AVX512F__
        TRY_BLOCKS(32, 16, 16);
        TRY_BLOCKS(32, 16, 8);
        TRY_BLOCKS(32, 8, 8);
        TRY_BLOCKS(32, 16, 4);
        TRY_BLOCKS(64, 8, 8);
        TRY_BLOCKS(64, 8, 4);
        TRY_BLOCKS(64, 4, 4);
        TRY_BLOCKS(16, 32, 8);
#endif
        TRY_BLOCKS(8, 16, 16);
        TRY_BLOCKS(16, 8, 8);
        TRY_BLOCKS(32, 4, 4);
        TRY_BLOCKS(64, 2, 2);
    }
    for (int64_t left = 0; left < p.columns; left += BAND)
        for (int64_t row = 0; row < p.rows; row++)
#pragma GCC unroll 8
            for (int64_t column = left; column < tdb_min(left + BAND, p.columns); column++)
                memcpy(to + row * p.to_row + column * p.to_column,
                       from + row * p.from_row + column * p.from_column, size);
}

/* A chunk's rows are too short and too far apart for the processor to see them coming. */
TDB_INLINE void fetch_ahead(tdb_plane p, size_t size, int64_t row, const char *to, const char *from)
{
    enum { LINE = 64, ROWS_AHEAD = 8, LONG_ROW = 2048 };
    const size_t length = (size_t)p.columns * size;
    const bool fills_in_order = !p.from_column && p.to_row == (int64_t)length;
    if (length < LINE || length >= LONG_ROW || fills_in_order)
        return;
    const bool scatters = llabs(p.to_row) > llabs(p.from_row);
    for (int64_t ahead = row ? ROWS_AHEAD : 1; ahead <= ROWS_AHEAD && row + ahead < p.rows;
         ahead++) {
        const char *far = scatters ? to + ahead * p.to_row : from + ahead * p.from_row;
        for (size_t at = 0; at < length + LINE - 1; at += LINE)
            __builtin_prefetch(far + at);
    }
}

/* Constant source strides get loops of their own, which the compiler vectorises. */
#define ROWS(T, source)                                                              \
    for (int64_t row = 0; row < p.rows; row++, to += p.to_row, from += p.from_row) { \
        fetch_ahead(p, sizeof(T), row, to, from);                                    \
        T *restrict out = (T *)to;                                                   \
        const T *restrict in = (const T *)from;                                      \
        for (int64_t i = 0; i < p.columns; i++)                                      \
            out[i] = source;                                                         \
    }

#define DEFINE_MOVES(size, T)                                                                  \
    static void plane##size(const tdb_plane *plane, char *to, const char *from)                \
    {                                                                                          \
        const tdb_plane p = *plane;                                                            \
        bool crosswise = p.rows > 1 && p.from_row && llabs(p.from_row) < llabs(p.from_column); \
        if (crosswise)                                                                         \
            transpose(size, p, to, from);                                                      \
        else if (p.to_column != (size))                                                        \
            for (int64_t row = 0; row < p.rows; row++, to += p.to_row, from += p.from_row)     \
                for (int64_t i = 0; i < p.columns; i++)                                        \
                    memcpy(to + i * p.to_column, from + i * p.from_column, size);              \
        else if (p.from_column == (size))                                                      \
            ROWS(T, in[i])                                                                     \
        else if (p.from_column == 0)                                                           \
            ROWS(T, in[0])                                                                     \
        else if (p.from_column == -(size))                                                     \
            ROWS(T, in[-i])                                                                    \
        else if (p.from_column == 2L * (size))                                                 \
            ROWS(T, in[2 * i])                                                                 \
        else                                                                                   \
            ROWS(T, *(const T *)((const char *)in + i * p.from_column))                        \
    }                                                                                          \
    static void gather##size(size_t count, char *restrict out, const char *base,               \
                             const int64_t *offsets)                                           \
    {                                                                                          \
        for (size_t i = 0; i < count; i++)                                                     \
            ((T *)out)[i] = *(const T *)(base + offsets[i]);                                   \
    }                                                                                          \
    static void scatter##size(size_t count, char *restrict base, const int64_t *offsets,       \
                              const char *values)                                              \
    {                                                                                          \
        for (size_t i = 0; i < count; i++)                                                     \
            *(T *)(base + offsets[i]) = ((const T *)values)[i];                                \
    }                                                                                          \
    static void where##size(size_t count, void *restrict out, const uint8_t *condition,        \
                            const void *x, const void *y)                                      \
    {                                                                                          \
        for (size_t i = 0; i < count; i++) {                                                   \
            const T a = ((const T *)x)[i], b = ((const T *)y)[i];                              \
            ((T *)out)[i] = condition[i] ? a : b;                                              \
        }                                                                                      \
    }

DEFINE_MOVES(1, element1)
DEFINE_MOVES(2, element2)
DEFINE_MOVES(4, element4)
DEFINE_MOVES(8, element8)
DEFINE_MOVES(16, element16)

#define MOVES(size)                                           \
    {                                                         \
        plane##size, gather##size, scatter##size, where##size \
    }
tdb_move_table TDB_ISA_NAME(tdb_moves) = {MOVES(1), MOVES(2), MOVES(4), MOVES(8), MOVES(16)};
