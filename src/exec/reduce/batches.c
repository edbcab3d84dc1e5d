/* Computing a result a batch of groups at a time, from just the cells of those groups. Its states
 * then stay in cache, however many groups there are. A tile that has cells of two batches is read
 * for each, so a batch is as large as makes that rare. */
#include <stdlib.h>

#include "exec/reduce/group_map.h"

/* Reads of a tile, on average, in quarters: what is aimed at, and what still beats states on disk.
 */
enum { FEW_READS = 5, MOST_READS = 16 };

/* The first position whose code is at least `code`. */
static int64_t search(const int32_t *codes, int64_t length, int64_t code)
{
    int64_t low = 0;
    for (int64_t high = length; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (codes[middle] < code)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

tdb_span tdb_span_of_groups(const tdb_planned_key *key, int64_t length, int64_t start,
                            int64_t count)
{
    const int64_t width = key->key.width, low = key->first + start, high = low + count;
    const int64_t first = width ? low * width - key->origin : search(key->known, length, low),
                  end = width ? tdb_min(high * width - key->origin, length)
                              : search(key->known, length, high);
    return (tdb_span){first, end - first};
}

bool tdb_find_group_source(const tdb_reducer *r, int64_t index, tdb_box *box)
{
    const tdb_group_map *map = tdb_group_map_of(r);
    const tdb_box outputs = *box;
    for (int axis = 0; axis < box->rank; axis++)
        if (tdb_has_axis(map->axes, axis)) {
            box->start[axis] = 0;
            box->count[axis] = r->operand->shape[axis];
        }
    for (const tdb_planned_key *key = map->keys + map->count; key-- > map->keys;) {
        const int axis = key->axis;
        tdb_span span = {0, box->count[axis]};
        if (key->spans) {
            const int64_t *batch = key->batches + (outputs.start[axis] >> key->shift);
            const int64_t spans = batch[1] - batch[0];
            if (!spans)
                return false;
            span = key->spans[batch[0] + index % spans];
            index /= spans;
        } else if (key->key.width || (key->known && key->key.ordered)) {
            span = tdb_span_of_groups(key, span.count, outputs.start[axis], outputs.count[axis]);
        }
        box->start[axis] = span.start;
        box->count[axis] = span.count;
    }
    return index == 0;
}

/* ---- Planning ---- */

typedef struct cutting {
    tdb_planned_key *key;
    int64_t length, tile, phase; /* along its axis */
    int64_t *seen;               /* for each batch: the end of the last tile that had it */
} cutting;

static int64_t batches_of(const tdb_planned_key *key)
{
    return ((key->groups - 1) >> key->shift) + 1;
}

/* Count the tiles of each batch, up to `most` in all. With `next`, the place of each batch's next
 * span, also list them. */
static int64_t walk(const cutting *c, int64_t most, int64_t *next)
{
    tdb_planned_key *key = c->key;
    int64_t total = 0;
    memset(c->seen, 0, (size_t)batches_of(key) * sizeof *c->seen);
    for (int64_t at = 0, end; at < c->length && total <= most;) {
        for (end = tdb_min(at + c->tile - (at + c->phase) % c->tile, c->length); at < end; at++) {
            const int64_t group = key->known[at] - key->first, batch = group >> key->shift;
            if (group < 0 || group >= key->groups)
                continue;
            const bool is_new = c->seen[batch] != end;
            c->seen[batch] = end;
            total += is_new;
            if (next && is_new)
                next[batch]++;
            if (next && key->spans) {
                tdb_span *span = &key->spans[next[batch] - 1];
                span->start = is_new ? at : span->start;
                span->count = at + 1 - span->start;
            }
        }
    }
    return total;
}

static int by_first_code(const void *first, const void *second, void *codes)
{
    const int64_t a = ((const tdb_span *)first)->start, b = ((const tdb_span *)second)->start;
    const int32_t *code = codes;
    return code[a] != code[b] ? code[a] - code[b] : (a > b) - (a < b);
}

/* Those of a batch go by group, as the same week of each year, which finds its states in L2. */
static tdb_status list_spans(const cutting *c, tdb_arena *arena)
{
    tdb_planned_key *key = c->key;
    const int64_t count = batches_of(key);
    int64_t *bounds = tdb_arena_zero(arena, (size_t)(count + 2) * sizeof *bounds);
    if (!bounds)
        return TDB_ENOMEM;
    const int64_t total = walk(c, INT64_MAX, bounds + 2);
    for (int64_t batch = 0; batch < count; batch++)
        bounds[batch + 2] += bounds[batch + 1];
    if (!(key->spans = tdb_arena_alloc(arena, (size_t)(total + 1) * sizeof *key->spans)))
        return TDB_ENOMEM;
    walk(c, INT64_MAX, bounds + 1); /* which moves each start up to the next */
    for (int64_t batch = 0; batch < count; batch++)
        qsort_r(key->spans + bounds[batch], (size_t)(bounds[batch + 1] - bounds[batch]),
                sizeof *key->spans, by_first_code, (void *)key->known);
    key->batches = bounds;
    return TDB_OK;
}

/* *size is all the groups if no smaller batch will do. */
static tdb_status batch_codes(cutting *c, tdb_arena *arena, int64_t least, int64_t most,
                              int64_t *size)
{
    tdb_planned_key *key = c->key;
    const int64_t tiles = tdb_ceil_div(c->length + c->phase, c->tile);
    key->shift = 63 - __builtin_clzll((uint64_t)tdb_max(tdb_min(least, most), 1));
    if (!(c->seen = tdb_scratch((size_t)batches_of(key) * sizeof *c->seen)))
        return TDB_ENOMEM;
    for (; batches_of(key) > 1; key->shift++) {
        const bool is_last = tdb_min(INT64_C(2) << key->shift, key->groups) > most;
        const int64_t allowed = tiles * (is_last ? MOST_READS : FEW_READS) / 4;
        if (walk(c, allowed, NULL) <= allowed) {
            *size = INT64_C(1) << key->shift;
            return key->key.ordered ? TDB_OK : list_spans(c, arena);
        }
        if (is_last)
            break;
    }
    return TDB_OK;
}

/* Whole tiles where blocks and tiles start together, and otherwise enough to cut few. */
static int64_t batch_of_blocks(const cutting *c)
{
    const int64_t width = c->key->key.width;
    return c->phase ? c->tile * tdb_ceil_div(4, width) : c->tile / tdb_gcd(c->tile, width);
}

tdb_status tdb_batch_groups(const tdb_reducer *r, const tdb_stream *stream, int64_t most_outputs,
                            tdb_chunking *batches)
{
    tdb_group_map *map = (tdb_group_map *)r->map; /* the plan's own, and not yet in use */
    const tdb_sink *sink = stream->sink;
    for (int k = 0; k < map->count; k++)
        if (map->keys[k].known)
            batches->size[map->keys[k].axis] = 1;
    for (int coded = 0; coded < 2; coded++)
        for (tdb_planned_key *key = map->keys; key < map->keys + map->count; key++) {
            const int axis = key->axis;
            const int64_t others = tdb_tile_cells(stream->rank, stream->shape, batches->size);
            cutting c = {key, stream->inputs[0]->shape[axis], sink->tile[axis], sink->phase[axis]};
            if (!coded && key->key.width)
                batches->size[axis] = tdb_min(batch_of_blocks(&c), key->groups);
            if (!coded || !key->known)
                continue;
            batches->size[axis] = key->groups;
            TDB_TRY_IN_SCRATCH(batch_codes(&c, &stream->plan->arena,
                                           stream->plan->tile_cells / others, most_outputs / others,
                                           &batches->size[axis]));
        }
    return TDB_OK;
}
