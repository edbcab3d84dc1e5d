/* Copying and adding runs of elements that lie at listed offsets. */
#include <string.h>

#include "kernel/isa/half.h"
#include "kernel/isa/scalar.h"
#include "kernel/isa/tables.h"

#define EACH_RUN(step)                                       \
    for (size_t r = 0; r < runs.count; r++) {                \
        char *restrict to = runs.to + runs.to_offsets[r];    \
        const char *from = runs.from + runs.from_offsets[r]; \
        step;                                                \
    }

static void copy_runs(const tdb_runs *given, size_t size)
{
    const tdb_runs runs = *given;
    switch (runs.length * size) {
    case 1: EACH_RUN(memcpy(to, from, 1)) break;
    case 2: EACH_RUN(memcpy(to, from, 2)) break;
    case 4: EACH_RUN(memcpy(to, from, 4)) break;
    case 8: EACH_RUN(memcpy(to, from, 8)) break;
    case 16: EACH_RUN(memcpy(to, from, 16)) break;
    default: EACH_RUN(memcpy(to, from, runs.length * size))
    }
}

#define DEFINE_ADD(dtype, T, W, Real, sum)                                                 \
    static inline void add_run_##dtype(size_t length, char *restrict to, const char *from) \
    {                                                                                      \
        for (size_t i = 0; i < length; i++) {                                              \
            T a, b;                                                                        \
            memcpy(&a, to + i * sizeof a, sizeof a);                                       \
            memcpy(&b, from + i * sizeof a, sizeof a);                                     \
            a = (T)(sum(W, a, b));                                                         \
            memcpy(to + i * sizeof a, &a, sizeof a);                                       \
        }                                                                                  \
    }                                                                                      \
    static void add_##dtype(const tdb_runs *given, size_t size)                            \
    {                                                                                      \
        const tdb_runs runs = *given;                                                      \
        (void)size;                                                                        \
        if (runs.length == 1)                                                              \
            EACH_RUN(add_run_##dtype(1, to, from))                                         \
        else                                                                               \
            EACH_RUN(add_run_##dtype(runs.length, to, from))                               \
    }

#define DEFINE_HALF_SUM(half)                                 \
    static inline uint16_t sum_##half(uint16_t a, uint16_t b) \
    {                                                         \
        float x, y;                                           \
        widen_##half(1, &x, &a);                              \
        widen_##half(1, &y, &b);                              \
        x += y;                                               \
        narrow_##half(1, &a, &x);                             \
        return a;                                             \
    }

DEFINE_HALF_SUM(FLOAT16)
DEFINE_HALF_SUM(BFLOAT16)

#define EITHER(W, a, b) ((a) | (b))
#define PLUS(W, a, b) ((W)(a) + (W)(b))
#define HALF_PLUS(half, a, b) sum_##half(a, b)

TDB_BOOLS(DEFINE_ADD, EITHER)
TDB_INTS(DEFINE_ADD, PLUS)
TDB_FLOATS(DEFINE_ADD, PLUS)
TDB_COMPLEXES(DEFINE_ADD, PLUS)
DEFINE_ADD(FLOAT16, uint16_t, FLOAT16, , HALF_PLUS)
DEFINE_ADD(BFLOAT16, uint16_t, BFLOAT16, , HALF_PLUS)

#define SLOT(dtype, ...) [TDB_##dtype] = add_##dtype,
tdb_runs_table TDB_ISA_NAME(tdb_run_kernels) = {copy_runs,
                                                {TDB_BOOLS(SLOT, ) TDB_INTS(SLOT, )
                                                     TDB_FLOATS(SLOT, ) TDB_COMPLEXES(SLOT, )
                                                         SLOT(FLOAT16, ) SLOT(BFLOAT16, )}};
