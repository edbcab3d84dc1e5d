/* Strided copies of any rank, reduced to a loop over planes. */
#include <stdlib.h>

#include "kernel/isa/tables.h"

enum { SHORT_ROW = 8, LEAST_BLOCK = 4 };

typedef struct axis {
    int64_t count, to, from;
} axis;

static void swap(axis *a, axis *b)
{
    axis held = *a;
    *a = *b;
    *b = held;
}

/* Order the axes by destination stride, innermost first, and join those that run on. */
static int simplify(axis *axes, int rank)
{
    for (int i = 1; i < rank; i++)
        for (int j = i; j && axes[j].to < axes[j - 1].to; j--)
            swap(&axes[j], &axes[j - 1]);
    int kept = 0;
    for (int i = 0; i < rank; i++) {
        axis *last = &axes[kept ? kept - 1 : 0];
        if (kept && axes[i].to == last->to * last->count &&
            axes[i].from == last->from * last->count)
            last->count *= axes[i].count;
        else
            axes[kept++] = axes[i];
    }
    return kept;
}

/* Pair the destination's innermost axis with the source's, so that a transpose is blocked. */
static void choose_plane(axis *axes, int rank, int64_t size)
{
    int closest = 0;
    for (int i = 1; i < rank; i++)
        if (axes[i].from && llabs(axes[i].from) < llabs(axes[closest].from))
            closest = i;
    if (closest > 1)
        swap(&axes[1], &axes[closest]);
    const bool has_blocks = axes[0].to == size && axes[1].from == size && axes[0].from &&
                            axes[0].count >= LEAST_BLOCK && size >= 4;
    if (axes[0].count < SHORT_ROW && axes[1].count > 2L * SHORT_ROW && !has_blocks)
        swap(&axes[0], &axes[1]);
}

void tdb_copy(int rank, const int64_t *count, size_t size, const tdb_window *to,
              const tdb_window *from)
{
    axis axes[TDB_MAX_RANK + 2];
    char *out = to->data;
    const char *in = from->data;
    int used = 0;
    for (int i = rank; i--;) {
        axis next = {count[i], to->stride[i], from->stride[i]};
        if (next.count == 0)
            return;
        if (next.to < 0) {
            out += (next.count - 1) * next.to;
            in += (next.count - 1) * next.from;
            next = (axis){next.count, -next.to, -next.from};
        }
        if (next.count > 1)
            axes[used++] = next;
    }
    for (used = simplify(axes, used); used < 2; used++)
        axes[used] = (axis){1, 0, 0};
    choose_plane(axes, used, (int64_t)size);

    tdb_plane plane = {axes[1].count, axes[0].count, axes[1].to,
                       axes[0].to,    axes[1].from,  axes[0].from};
    const struct tdb_move_kernels *moves = tdb_moves_for(size);
    int64_t at[TDB_MAX_RANK + 2];
    for (int i = 2; i < used; i++)
        at[i] = 0;
    for (;;) {
        moves->plane(&plane, out, in);
        int i = 2;
        for (; i < used && ++at[i] == axes[i].count; i++) {
            at[i] = 0;
            out -= (axes[i].count - 1) * axes[i].to;
            in -= (axes[i].count - 1) * axes[i].from;
        }
        if (i == used)
            return;
        out += axes[i].to;
        in += axes[i].from;
    }
}

void tdb_fill(int rank, const int64_t *count, size_t size, const tdb_window *to, const void *value)
{
    tdb_copy(rank, count, size, to, &(tdb_window){.data = (char *)value});
}

void tdb_fill_flat(size_t count, size_t size, void *out, const void *value)
{
    tdb_fill_rows(1, count, size, out, value);
}

void tdb_fill_rows(size_t rows, size_t length, size_t size, void *out, const void *values)
{
    const tdb_plane plane = {(int64_t)rows, (int64_t)length, .to_row = (int64_t)(length * size),
                             .to_column = (int64_t)size, .from_row = (int64_t)size};
    tdb_moves_for(size)->plane(&plane, out, values);
}
