/* The loops of running folds. Each is written once over a state and its three operations, and the
 * constants that it is called with leave only what one fold needs. */
#include <math.h>

#include "ops/window/running.h"

#ifdef __clang__
#define FOR_LANES(i, lanes) for (int64_t i = 0; i < (lanes); i++)
#else /* the planes are more pointers than GCC will check for overlaps */
#define FOR_LANES(i, lanes) _Pragma("GCC ivdep") for (int64_t i = 0; i < (lanes); i++)
#endif

typedef struct state {
    double value, count, third;
} state;

/* `condition ? a : b`, in a form of which GCC cannot make branches that it then fails to vectorise.
 */
TDB_INLINE double pick(bool condition, double a, double b)
{
    typedef union {
        double real;
        uint64_t bits;
    } word;
    const uint64_t mask = condition ? UINT64_MAX : 0;
    return (word){.bits = ((word){a}.bits & mask) | ((word){b}.bits & ~mask)}.real;
}

TDB_INLINE bool is_max(tdb_running_fold fold)
{
    return fold == TDB_RUN_MAX || fold == TDB_RUN_COUNTED_MAX || fold == TDB_RUN_ARGMAX;
}

TDB_INLINE state nothing(tdb_running_fold fold)
{
    return (state){is_max(fold)              ? -INFINITY
                   : fold == TDB_RUN_LAST    ? NAN
                   : fold == TDB_RUN_PRODUCT ? 1
                                             : 0};
}

/* What a loop needs of the run and of its row, worked out before it. */
typedef struct terms {
    state of_nan; /* the state of a cell that is NaN */
    double sign, least, ddof;
    double index, window_index;
    double divisor;      /* of an uncounted result; NaN if there is none */
    double when_too_few; /* that of a variance, as in NumPy */
    bool averages, roots;
} terms;

TDB_INLINE terms terms_of(tdb_running_fold fold, const tdb_running *run, const tdb_step *s)
{
    const double sign = run->negates ? -1 : 1, cells = (double)s->cells;
    const double divisor = run->averages ? cells : sign;
    return (terms){.of_nan = run->skips_nan ? nothing(fold) : (state){NAN, 1, NAN},
                   .sign = sign,
                   .least = run->least,
                   .ddof = run->ddof,
                   .index = (double)s->position * run->index_step,
                   .window_index = (double)s->window * run->index_step,
                   .divisor = cells < run->least ? NAN : divisor,
                   .when_too_few = run->skips_nan ? NAN : 0,
                   .averages = run->averages,
                   .roots = run->roots};
}

TDB_INLINE state load(tdb_running_fold fold, const double *row, int64_t plane, int64_t i)
{
    const int planes = tdb_running_planes(fold);
    return (state){row[i], planes > 1 ? row[plane + i] : 0, planes > 2 ? row[2 * plane + i] : 0};
}

TDB_INLINE void store(tdb_running_fold fold, double *row, int64_t plane, int64_t i, state s)
{
    row[i] = s.value;
    if (tdb_running_planes(fold) > 1)
        row[plane + i] = s.count;
    if (tdb_running_planes(fold) > 2)
        row[2 * plane + i] = s.third;
}

/* The state of one cell of the row. */
TDB_INLINE state lift(tdb_running_fold fold, tdb_row_form from, terms t, const tdb_step *s,
                      int64_t i)
{
    if (from == TDB_ROW_STATES) {
        state given = load(fold, (const double *)s->x, s->x_plane / (int64_t)sizeof(double), i);
        given.third += fold == TDB_RUN_ARGMAX ? t.index : -0.0;
        return given;
    }
    const double x = from == TDB_ROW_FLOATS ? ((const float *)s->x)[i] : ((const double *)s->x)[i];
    const double value = is_max(fold) ? x * t.sign : x;
    if (tdb_running_planes(fold) == 1)
        return (state){value};
    if (fold == TDB_RUN_COUNTED_SUM)
        return (state){x == x ? x : t.of_nan.value, x == x ? 1 : t.of_nan.count};
    /* As in NumPy, the spread of an infinity is NaN. */
    const double spread = pick(x == x, x * 0, t.of_nan.third);
    return (state){pick(x == x, value, t.of_nan.value), pick(x == x, 1, t.of_nan.count),
                   fold == TDB_RUN_ARGMAX ? t.index : spread};
}

/* Chan's formula, which only ever subtracts means. */
TDB_INLINE state pool(state a, state b)
{
    const double count = a.count + b.count, gap = b.value - a.value;
    const double shift = gap * (b.count / count);
    const double mean = a.value + shift, between = gap * shift * a.count;
    const bool both = (a.count != 0) & (b.count != 0);
    return (state){both ? mean : a.value + b.value, count,
                   a.third + b.third + (both ? between : 0)};
}

/* The cells of `a` come before those of `b`. */
TDB_INLINE state combine(tdb_running_fold fold, state a, state b)
{
    const double count = a.count + b.count;
    /* The first NaN wins. This spelling is the one that GCC vectorises. */
    const bool exceeds = !(a.value >= b.value) & (a.value == a.value);
    if (fold == TDB_RUN_MOMENTS)
        return pool(a, b);
    if (fold == TDB_RUN_ARGMAX) {
        const bool later = exceeds | (a.count == 0);
        return (state){later ? b.value : a.value, count, later ? b.third : a.third};
    }
    return (state){is_max(fold)              ? (exceeds ? b.value : a.value)
                   : fold == TDB_RUN_LAST    ? (b.value == b.value ? b.value : a.value)
                   : fold == TDB_RUN_PRODUCT ? a.value * b.value
                                             : a.value + b.value,
                   count};
}

TDB_INLINE double finish(tdb_running_fold fold, tdb_row_form to, terms t, state s)
{
    if (tdb_running_planes(fold) ==
        1) /* a reciprocal is exact enough for a float, and for a sign */
        return fold == TDB_RUN_SUM && to != TDB_ROW_FLOATS ? s.value / t.divisor
                                                           : s.value * (1 / t.divisor);
    double result = s.value;
    if (fold == TDB_RUN_COUNTED_SUM)
        result /= t.averages ? s.count : 1;
    if (fold == TDB_RUN_COUNTED_MAX)
        result *= t.sign;
    if (fold == TDB_RUN_ARGMAX)
        result = s.third - t.window_index;
    if (fold == TDB_RUN_MOMENTS) {
        result = s.third / (s.count > t.ddof ? s.count - t.ddof : t.when_too_few);
        result = t.roots ? sqrt(result) : result;
    }
    return s.count < t.least ? NAN : result;
}

TDB_INLINE void clear(tdb_running_fold fold, const tdb_step s)
{
    FOR_LANES(i, s.lanes)
    store(fold, s.joined, s.plane, i, nothing(fold));
}

TDB_INLINE void prepend(tdb_running_fold fold, tdb_row_form from, terms t, const tdb_step s)
{
    FOR_LANES(i, s.lanes)
    store(fold, s.joined, s.plane, i,
          combine(fold, lift(fold, from, t, &s, i), load(fold, s.so_far, s.plane, i)));
}

TDB_INLINE state extend(tdb_running_fold fold, tdb_row_form from, terms t, const tdb_step *s,
                        int64_t i)
{
    const state prefix =
        combine(fold, load(fold, s->so_far, s->plane, i), lift(fold, from, t, s, i));
    store(fold, s->joined, s->plane, i, prefix);
    return prefix;
}

TDB_INLINE void append(tdb_running_fold fold, tdb_row_form from, terms t, const tdb_step s)
{
    FOR_LANES(i, s.lanes)
    extend(fold, from, t, &s, i);
}

TDB_INLINE void emit_lanes(tdb_running_fold fold, tdb_row_form from, tdb_row_form to, terms t,
                           const tdb_step s)
{
    FOR_LANES(i, s.lanes)
    {
        state all = combine(fold, load(fold, s.suffix, s.plane, i), extend(fold, from, t, &s, i));
        if (to == TDB_ROW_FLOATS) {
            ((float *)s.out)[i] = (float)finish(fold, to, t, all);
        } else if (to == TDB_ROW_DOUBLES) {
            ((double *)s.out)[i] = finish(fold, to, t, all);
        } else {
            all.third -= fold == TDB_RUN_ARGMAX ? t.window_index : 0;
            store(fold, (double *)s.out, s.out_plane / (int64_t)sizeof(double), i, all);
        }
    }
}

/* A loop that may or may not take a root is two loops. */
TDB_INLINE void emit(tdb_running_fold fold, tdb_row_form from, tdb_row_form to, terms t,
                     const tdb_step s)
{
    if (fold == TDB_RUN_MOMENTS && to != TDB_ROW_STATES && t.roots) {
        emit_lanes(fold, from, to, t, s);
        return;
    }
    t.roots = false;
    emit_lanes(fold, from, to, t, s);
}

#define KERNEL(name, loop, fold, ...)                              \
    static void name(const tdb_running *run, const tdb_step *step) \
    {                                                              \
        loop(fold, __VA_ARGS__, terms_of(fold, run, step), *step); \
    }
#define SWEEPS(F, FROM)                                                \
    KERNEL(prepend_##F##_##FROM, prepend, TDB_RUN_##F, TDB_ROW_##FROM) \
    KERNEL(append_##F##_##FROM, append, TDB_RUN_##F, TDB_ROW_##FROM)
#define EMIT(F, FROM, TO) \
    KERNEL(emit_##F##_##FROM##_##TO, emit, TDB_RUN_##F, TDB_ROW_##FROM, TDB_ROW_##TO)

#define DEFINE(F)                                                       \
    static void clear_##F(const tdb_running *run, const tdb_step *step) \
    {                                                                   \
        (void)run;                                                      \
        clear(TDB_RUN_##F, *step);                                      \
    }                                                                   \
    SWEEPS(F, FLOATS)                                                   \
    SWEEPS(F, DOUBLES)                                                  \
    SWEEPS(F, STATES)                                                   \
    EMIT(F, FLOATS, FLOATS)                                             \
    EMIT(F, FLOATS, STATES)                                             \
    EMIT(F, DOUBLES, DOUBLES)                                           \
    EMIT(F, DOUBLES, STATES)                                            \
    EMIT(F, STATES, FLOATS)                                             \
    EMIT(F, STATES, DOUBLES)                                            \
    EMIT(F, STATES, STATES)

#define ROW(F)                                                                     \
    [TDB_RUN_##                                                                    \
        F] = {clear_##F,                                                           \
              {prepend_##F##_FLOATS, prepend_##F##_DOUBLES, prepend_##F##_STATES}, \
              {append_##F##_FLOATS, append_##F##_DOUBLES, append_##F##_STATES},    \
              {{emit_##F##_FLOATS_FLOATS, NULL, emit_##F##_FLOATS_STATES},         \
               {NULL, emit_##F##_DOUBLES_DOUBLES, emit_##F##_DOUBLES_STATES},      \
               {emit_##F##_STATES_FLOATS, emit_##F##_STATES_DOUBLES, emit_##F##_STATES_STATES}}},

#define FOLDS(X) X(SUM) X(MAX) X(LAST) X(COUNTED_SUM) X(COUNTED_MAX) X(PRODUCT) X(ARGMAX) X(MOMENTS)

FOLDS(DEFINE)

tdb_step_table TDB_ISA_NAME(tdb_steps) = {FOLDS(ROW)};
