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
typedef uint32_t quad __attribute__((vector_size(16), aligned(1), may_alias));

enum { BAND = 16 };

TDB_INLINE void transpose_quads(char *to, int64_t to_row, const char *from, int64_t from_column)
{
    quad a = *(const quad *)from, b = *(const quad *)(from + from_column);
    quad c = *(const quad *)(from + 2 * from_column), d = *(const quad *)(from + 3 * from_column);
    element16 ab_low = (element16)(quad){a[0], b[0], a[1], b[1]};
    element16 ab_high = (element16)(quad){a[2], b[2], a[3], b[3]};
    element16 cd_low = (element16)(quad){c[0], d[0], c[1], d[1]};
    element16 cd_high = (element16)(quad){c[2], d[2], c[3], d[3]};
    *(element16 *)to = (element16){ab_low[0], cd_low[0]};
    *(element16 *)(to + to_row) = (element16){ab_low[1], cd_low[1]};
    *(element16 *)(to + 2 * to_row) = (element16){ab_high[0], cd_high[0]};
    *(element16 *)(to + 3 * to_row) = (element16){ab_high[1], cd_high[1]};
}

/* Rows run along the destination and columns along the source, so work in bands that use whole
 * cache lines of both. */
TDB_INLINE void transpose(size_t size, tdb_plane p, char *to, const char *from)
{
    for (int64_t left = 0, right; left < p.columns; left = right) {
        const int64_t rest = p.columns - left;
        int64_t row = 0;
        right = left + (rest < 4 ? rest : tdb_min(BAND, rest / 4 * 4));
        if (size == 4 && p.to_column == 4 && p.from_row == 4 && rest >= 4)
            for (; row + 4 <= p.rows; row += 4)
                for (int64_t column = left; column < right; column += 4)
                    transpose_quads(to + row * p.to_row + column * 4, p.to_row,
                                    from + row * 4 + column * p.from_column, p.from_column);
        for (; row < p.rows; row++)
#pragma GCC unroll 8
            for (int64_t column = left; column < right; column++)
                memcpy(to + row * p.to_row + column * p.to_column,
                       from + row * p.from_row + column * p.from_column, size);
    }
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
