/* Element-wise nodes over entries. The operands that drive the result give it its coordinates,
 * every operand is brought to those, and the dense kernels run over the columns of values. */
#include "exec/elementwise/program.h"
#include "exec/sparse/entries.h"

/* Cuts that come from several inputs are thinned, or most pages would be decoded twice. */
enum { THINNING = 3 };

typedef struct operand {
    tdb_entry_stream *entries; /* if it is read alongside */
    bool drives;
    tdb_stream *value; /* its fill, or its single value */
    tdb_lookup lookup; /* if it has neither */
} operand;

typedef struct map_stream {
    tdb_entry_stream entries;
    tdb_program program;
    operand *operands;
} map_stream;

/* An operand's entries, and where they lie in the result's; NULL if they are the same. */
typedef struct reading {
    tdb_columns columns;
    uint32_t *places;
} reading;

static tdb_status unite_drivers(const map_stream *s, reading *readings, tdb_columns *out)
{
    bool first = true;
    for (int i = 0; i < s->program.input_count; i++) {
        if (!s->operands[i].drives)
            continue;
        if (first) {
            *out = readings[i].columns;
            first = false;
            continue;
        }
        tdb_union both;
        TDB_TRY(tdb_columns_unite(out, &readings[i].columns, s->entries.base.shape, &both));
        for (int earlier = 0; earlier < i; earlier++) {
            reading *r = &readings[earlier];
            for (size_t k = 0; r->places && k < r->columns.count; k++)
                r->places[k] = both.places[0][r->places[k]];
            if (!r->places && s->operands[earlier].drives)
                r->places = both.places[0];
        }
        readings[i].places = both.places[1];
        *out = both.columns;
    }
    return TDB_OK;
}

static char *spread(const operand *o, const tdb_columns *columns, const uint32_t *places,
                    size_t count)
{
    char *values = tdb_scratch(count * columns->size);
    if (values) {
        tdb_fill_flat(count, columns->size, values, o->value->memory->data);
        tdb_place(columns->count, columns->size, values, places, columns->values);
    }
    return values;
}

static tdb_status bring(const map_stream *s, const operand *o, const reading *r,
                        const tdb_columns *to, char **values)
{
    if (!o->entries && !o->value)
        return tdb_look_up(&o->lookup, to, values);
    if (!o->entries || o->drives) {
        *values = !o->entries ? o->value->memory->data
                  : r->places ? spread(o, &r->columns, r->places, to->count)
                              : r->columns.values;
        return *values ? TDB_OK : TDB_ENOMEM;
    }
    tdb_union both;
    TDB_TRY(tdb_columns_unite(to, &r->columns, s->entries.base.shape, &both));
    const char *all = spread(o, &r->columns, both.places[1], both.columns.count);
    if (!all || !(*values = tdb_scratch(to->count * r->columns.size)))
        return TDB_ENOMEM;
    tdb_pick(to->count, r->columns.size, *values, both.places[0], all);
    return TDB_OK;
}

static tdb_status read_mapped(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                              tdb_columns *out)
{
    const map_stream *s = sorted->context;
    const int count = s->program.input_count;
    tdb_feed *feeds = tdb_scratch((size_t)count * sizeof *feeds);
    reading *readings = tdb_scratch((size_t)count * sizeof *readings);
    if (!feeds || !readings)
        return TDB_ENOMEM;
    for (int i = 0; i < count; i++) {
        const tdb_sorted *source = s->operands[i].entries ? s->operands[i].entries->sorted : NULL;
        readings[i].places = NULL;
        if (source)
            TDB_TRY(source->read(source, low, high, &readings[i].columns));
    }
    TDB_TRY(unite_drivers(s, readings, out));
    for (int i = 0; i < count; i++) {
        char *values;
        TDB_TRY(bring(s, &s->operands[i], &readings[i], out, &values));
        feeds[i] = tdb_plain_feed(values, out->count, s->program.single[i]);
    }
    out->size = sorted->size;
    out->values = tdb_scratch(out->count * out->size);
    return out->values ? tdb_program_run(&s->program, out->count, feeds, out->values) : TDB_ENOMEM;
}

static tdb_status add_cuts(tdb_sorted *own, const tdb_sorted *other)
{
    tdb_sorted old = *own;
    tdb_status status = TDB_OK;
    memset(&own->cuts, 0, sizeof own->cuts);
    for (int64_t i = 1, j = 1; !status;) {
        const int64_t *a = tdb_sorted_bound(&old, i), *b = tdb_sorted_bound(other, j);
        if (!a && !b)
            break;
        bool takes_old = !b || (a && tdb_coordinates_compare(own->rank, a, b) < 0);
        status = tdb_sorted_cut(own, takes_old ? a : b);
        *(takes_old ? &i : &j) += 1;
    }
    tdb_free(old.cuts.items);
    return status;
}

static tdb_status merge_cuts(tdb_stream *stream)
{
    map_stream *s = (map_stream *)stream;
    tdb_sorted *own = &s->entries.own;
    int64_t most = 1;
    for (int i = 0; i < s->program.input_count; i++) {
        const tdb_sorted *source = s->operands[i].entries ? s->operands[i].entries->sorted : NULL;
        if (!source)
            continue;
        TDB_TRY(add_cuts(own, source));
        own->typical += source->typical;
        most = tdb_max(most, tdb_sorted_ranges(source));
    }
    if (4 * tdb_sorted_ranges(own) > 5 * most &&
        own->typical <= 4 * tdb_page_entries(stream->plan->job))
        tdb_sorted_thin(own, THINNING);
    return TDB_OK;
}

/* The driver of an outer product lacks entries that another use of it would need. */
static bool fuses(const tdb_expr *node)
{
    return !tdb_is_outer_product(node);
}

static tdb_status plan_operands(tdb_plan *plan, const tdb_expr *node, const tdb_program *program,
                                const tdb_region *region, operand *operands, int64_t *estimate)
{
    for (int i = 0; i < program->input_count; i++) {
        tdb_expr *x = program->inputs[i];
        operands[i].drives = program->drives[i];
        if (program->single[i] || (x->fill && (program->drives[i] || !tdb_repeats(x))))
            TDB_TRY(tdb_plan_value(plan, program->single[i] ? x : x->fill, &operands[i].value));
        if (operands[i].drives && tdb_is_outer_product(node))
            TDB_TRY(tdb_plan_outer_driver(plan, node, region, &operands[i].entries));
        else if (operands[i].value && !program->single[i])
            TDB_TRY(tdb_plan_entries(plan, x, region, &operands[i].entries));
        if (operands[i].drives)
            *estimate = tdb_plus(*estimate, operands[i].entries->estimate);
    }
    for (int i = 0; i < program->input_count; i++)
        if (!operands[i].value)
            TDB_TRY(
                tdb_plan_lookup(plan, program->inputs[i], region, *estimate, &operands[i].lookup));
    return TDB_OK;
}

tdb_status tdb_plan_elementwise_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                        tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"map entries", .prepare = merge_cuts,
                                           .release = tdb_entry_stream_release};
    tdb_program program;
    int64_t estimate = 0;
    TDB_TRY(tdb_program_compile(node, fuses, &plan->arena, &program));
    operand *operands =
        tdb_arena_zero(&plan->arena, (size_t)program.input_count * sizeof *operands);
    tdb_stream **inputs =
        tdb_arena_alloc(&plan->arena, 2 * (size_t)program.input_count * sizeof(tdb_stream *));
    TDB_TRY(operands && inputs ? plan_operands(plan, node, &program, region, operands, &estimate)
                               : TDB_ENOMEM);
    int count = 0, fills = 0;
    for (const operand *o = operands; o < operands + program.input_count; o++) {
        inputs[count++] = o->entries ? &o->entries->base : o->value ? o->value : o->lookup.stream;
        if ((inputs[count] = o->entries ? o->value : o->lookup.fill)) {
            count++;
            fills++;
        }
    }
    map_stream *s =
        tdb_entry_stream_create(plan, &class, sizeof *s, node, region->count, count, inputs);
    if (!s)
        return TDB_ENOMEM;
    s->program = program;
    s->operands = operands;
    s->entries.base.fanout -= fills;
    s->entries.own.read = read_mapped;
    s->entries.estimate = tdb_min(estimate, tdb_cells(region->rank, region->count));
    *stream = &s->entries;
    return TDB_OK;
}
