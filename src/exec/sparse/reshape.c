/* Reshapes of sparse operands, and views that only add or drop axes. Entries keep their order, so
 * each group of axes is renumbered on its own and nothing is sorted. */
#include "exec/sparse/entries.h"

__extension__ typedef unsigned __int128 uint128;

typedef struct renumbering_stream {
    tdb_entry_stream entries;
    tdb_axis_groups groups;
} renumbering_stream;

/* The axes of one group, on one side. */
typedef struct side {
    int count;
    const int64_t *shape;
    int64_t *const *at;
} side;

static void renumber(size_t count, side from, side to)
{
    for (size_t i = 0; i < count; i++) {
        uint128 flat = 0;
        for (int axis = 0; axis < from.count; axis++)
            flat = flat * (uint64_t)from.shape[axis] + (uint64_t)from.at[axis][i];
        for (int axis = to.count; axis--;) {
            const uint64_t length = (uint64_t)to.shape[axis];
            const uint128 rest = axis == 0    ? 0
                                 : flat >> 64 ? flat / length
                                              : (uint64_t)flat / length;
            to.at[axis][i] = (int64_t)(flat - rest * length);
            flat = rest;
        }
    }
}

static const int64_t *renumber_cell(const renumbering_stream *s, bool backward, const int64_t *cell,
                                    int64_t *out)
{
    if (!cell)
        return NULL;
    const tdb_stream *own = &s->entries.base, *input = own->inputs[0];
    int64_t *inner[TDB_MAX_RANK], *outer[TDB_MAX_RANK];
    for (int axis = 0; axis < TDB_MAX_RANK; axis++) {
        inner[axis] = axis < input->rank ? (backward ? out : (int64_t *)cell) + axis : NULL;
        outer[axis] = axis < own->rank ? (backward ? (int64_t *)cell : out) + axis : NULL;
    }
    for (int i = 0; i < s->groups.count; i++) {
        const struct tdb_axis_group *g = &s->groups.items[i];
        side from = {g->from_end - g->from, input->shape + g->from, inner + g->from};
        side to = {g->to_end - g->to, own->shape + g->to, outer + g->to};
        renumber(1, backward ? to : from, backward ? from : to);
    }
    return out;
}

/* The group's one axis that is longer than 1, or -1. */
static int only_axis(side s)
{
    int only = -1;
    for (int axis = 0; axis < s.count; axis++)
        if (s.shape[axis] > 1) {
            if (only >= 0)
                return -1;
            only = axis;
        }
    return only;
}

static tdb_status read_renumbered(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                                  tdb_columns *out)
{
    const renumbering_stream *s = sorted->context;
    const tdb_sorted *source = tdb_entry_input(&s->entries.base, 0)->sorted;
    int64_t bounds[2][TDB_MAX_RANK];
    tdb_columns in;
    TDB_TRY(source->read(source, renumber_cell(s, true, low, bounds[0]),
                         renumber_cell(s, true, high, bounds[1]), &in));
    TDB_TRY(tdb_columns_create(out, sorted->rank, sorted->size, in.count));
    out->count = in.count;
    out->values = in.values;
    for (int i = 0; i < s->groups.count; i++) {
        const struct tdb_axis_group *g = &s->groups.items[i];
        side from = {g->from_end - g->from, source->shape + g->from, in.at + g->from};
        side to = {g->to_end - g->to, sorted->shape + g->to, out->at + g->to};
        if (tdb_cells(to.count, to.shape) > 1 && (only_axis(from) < 0 || only_axis(to) < 0)) {
            renumber(in.count, from, to);
            continue;
        }
        for (int axis = 0; axis < to.count; axis++)
            if (axis == only_axis(to))
                out->at[g->to + axis] = from.at[only_axis(from)];
            else
                memset(to.at[axis], 0, in.count * sizeof(int64_t));
    }
    return TDB_OK;
}

static tdb_status carry_cuts(tdb_stream *stream)
{
    renumbering_stream *s = (renumbering_stream *)stream;
    const tdb_sorted *source = tdb_entry_input(stream, 0)->sorted;
    int64_t cell[TDB_MAX_RANK];
    s->entries.own.typical = source->typical;
    for (int64_t range = 1; range < tdb_sorted_ranges(source); range++)
        TDB_TRY(tdb_sorted_cut(&s->entries.own,
                               renumber_cell(s, false, tdb_sorted_bound(source, range), cell)));
    return TDB_OK;
}

tdb_status tdb_reshape_entries(const tdb_expr *node, const int64_t *shape,
                               tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"renumber entries", .prepare = carry_cuts,
                                           .release = tdb_entry_stream_release};
    tdb_stream *input = &(*stream)->base;
    if (node->rank == input->rank && tdb_shape_equal(node->rank, shape, input->shape))
        return TDB_OK;
    renumbering_stream *s =
        tdb_entry_stream_create(input->plan, &class, sizeof *s, node, shape, 1, &input);
    if (!s)
        return TDB_ENOMEM;
    s->entries.own.read = read_renumbered;
    s->entries.summary = (*stream)->summary;
    *stream = &s->entries;
    if (!tdb_axis_groups_find(input->rank, input->shape, node->rank, shape, &s->groups))
        return TDB_FAIL(TDB_ELIMIT, "cannot reshape %s: the axes that merge have over 2^128 cells",
                        tdb_shape_format(input->rank, input->shape).text);
    return TDB_OK;
}

tdb_status tdb_plan_reshape_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                    tdb_entry_stream **stream)
{
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], NULL, stream));
    TDB_TRY(tdb_reshape_entries(node, node->shape, stream));
    return tdb_select_entries(region, stream);
}
