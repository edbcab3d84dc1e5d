/* Binary search for each cell in a sorted vector. That is held whole, unless the cells are so few
 * that probing it reads less. */
#include "exec/dense/materialize.h"
#include "exec/sparse/entries.h"
#include "expr/nat.h"
#include "expr/times.h"
#include "ops/order/keys.h"
#include "ops/order/order.h"

/* The inputs of every stream here are the keys and the table. */
static tdb_status probe(const tdb_stream *table, tdb_search how, int64_t key, int64_t *place)
{
    tdb_box cell = {1, .count = {1}};
    tdb_scalar found;
    bool is_there = false;
    *place = 0;
    for (int64_t end = table->shape[0]; *place < end;) {
        cell.start[0] = *place + (end - *place) / 2;
        TDB_TRY(
            tdb_stream_read(table, &cell, &(tdb_window){(char *)&found, {(int64_t)table->size}}));
        const int64_t middle = tdb_key_at(&found, table->size, 0);
        is_there |= middle == key;
        if (how == TDB_SEARCH_RIGHT ? middle <= key : middle < key)
            *place = cell.start[0] + 1;
        else
            end = cell.start[0];
    }
    *place = how == TDB_SEARCH_EQUAL && !is_there ? -1 : *place;
    return TDB_OK;
}

static bool is_cheaper_to_probe(const tdb_stream *table, int64_t keys)
{
    enum { LEAST_READ = 1024 }; /* cells that take as long as reading one */
    const int64_t length = table->shape[0], steps = 64 - __builtin_clzll((uint64_t)length);
    const int64_t each = tdb_times(steps, tdb_max(table->chunking.size[0], LEAST_READ));
    return !table->memory && tdb_times(keys, each) < length;
}

/* *places is in scratch. */
static tdb_status find_places(const tdb_stream *stream, int64_t count, const char *keys,
                              char **places)
{
    const tdb_search how = *(const tdb_search *)stream->node->extra;
    const tdb_stream *table = stream->inputs[1];
    int64_t *found = tdb_scratch((size_t)count * sizeof *found);
    if (!(*places = (char *)found))
        return TDB_ENOMEM;
    if (table->memory)
        tdb_key_kernels_for(table->size)
            ->search(table->memory->data, table->shape[0], how, count, keys, found);
    for (int64_t i = 0; !table->memory && i < count; i++)
        TDB_TRY(probe(table, how, tdb_key_at(keys, table->size, i), &found[i]));
    return TDB_OK;
}

static tdb_status read_places(const tdb_stream *stream, const tdb_box *box, const tdb_window *out)
{
    char *keys;
    tdb_window places;
    TDB_TRY(tdb_stream_fetch(stream->inputs[0], box, &keys));
    TDB_TRY(find_places(stream, tdb_cells(box->rank, box->count), keys, &places.data));
    tdb_window_packed(&places, places.data, box->rank, box->count, stream->size);
    tdb_copy(box->rank, box->count, stream->size, out, &places);
    return TDB_OK;
}

static tdb_status plan_search(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                              tdb_stream **stream)
{
    static const tdb_stream_class class = {"search", read_places};
    tdb_stream *inputs[2];
    TDB_TRY(tdb_plan_stream(plan, node->operands[0], region, &inputs[0]));
    TDB_TRY(tdb_plan_stream(plan, node->operands[1], NULL, &inputs[1]));
    if (!is_cheaper_to_probe(inputs[1], tdb_cells(region->rank, region->count)))
        TDB_TRY(tdb_plan_packed(plan, node->operands[1], NULL, &inputs[1]));
    if (!(*stream =
              tdb_stream_create(plan, &class, sizeof **stream, node, region->count, 2, inputs)))
        return TDB_ENOMEM;
    (*stream)->chunking = inputs[0]->chunking;
    (*stream)->tilewise = 1;
    (*stream)->cell_bytes += (int64_t)sizeof(int64_t);
    return TDB_OK;
}

static tdb_status read_entries(const tdb_sorted *sorted, const int64_t *low, const int64_t *high,
                               tdb_columns *out)
{
    const tdb_stream *stream = sorted->context;
    const tdb_sorted *keys = tdb_entry_input(stream, 0)->sorted;
    TDB_TRY(keys->read(keys, low, high, out));
    out->size = stream->size;
    return find_places(stream, (int64_t)out->count, out->values, &out->values);
}

static tdb_status borrow_ranges(tdb_stream *stream)
{
    tdb_sorted *own = &((tdb_entry_stream *)stream)->own;
    const tdb_sorted *keys = tdb_entry_input(stream, 0)->sorted;
    own->cuts = keys->cuts;
    own->typical = keys->typical;
    own->read = read_entries;
    return TDB_OK;
}

static tdb_status plan_search_entries(tdb_plan *plan, tdb_expr *node, const tdb_region *region,
                                      tdb_entry_stream **stream)
{
    static const tdb_stream_class class = {"search entries", .prepare = borrow_ranges};
    tdb_stream *inputs[2];
    TDB_TRY(tdb_plan_entries(plan, node->operands[0], region, stream));
    TDB_TRY(tdb_plan_packed(plan, node->operands[1], NULL, &inputs[1]));
    inputs[0] = &(*stream)->base;
    *stream =
        tdb_entry_stream_create(plan, &class, sizeof **stream, node, region->count, 2, inputs);
    return *stream ? TDB_OK : TDB_ENOMEM;
}

tdb_expr *tdb_search_keys(tdb_expr *sorted, tdb_expr *keys, tdb_search search)
{
    static const tdb_operator searching = {"search", plan_search, plan_search_entries};
    TDB_PASS(sorted);
    TDB_PASS(keys);
    assert(sorted->rank == 1 && sorted->dtype == keys->dtype);
    tdb_expr *node;
    if (sorted->shape[0] == 0) {
        tdb_expr *place = tdb_number(keys->txn, TDB_INT64, search == TDB_SEARCH_EQUAL ? -1 : 0);
        node = keys->fill ? tdb_entries_node(place, keys->rank, keys->shape, NULL)
                          : tdb_same_values(tdb_broadcast_to(place, keys->rank, keys->shape));
    } else {
        tdb_expr model = {.dtype = TDB_INT64,
                          .rank = keys->rank,
                          .shape = keys->shape,
                          .fill = keys->fill ? tdb_search_keys(sorted, keys->fill, search) : NULL,
                          .count = 2,
                          .operands = (tdb_expr *[]){keys, sorted}};
        node = tdb_operator_node(&searching, model, &search, sizeof search);
    }
    tdb_inherit_labels(node, keys, 0);
    return node;
}

/* One dtype, and for text one dictionary. Categories have an order that other words are not in. */
static tdb_status give_one_order(tdb_expr *both[2])
{
    tdb_expr *sorted = both[0];
    if (!sorted->words) {
        const tdb_dtype dtype = tdb_promote(sorted->dtype, both[1]->dtype);
        both[0] = tdb_cast(sorted, dtype);
        both[1] = tdb_cast(both[1], dtype);
        bool has_nat[2];
        TDB_TRY(tdb_nat_find(both[0], &has_nat[0]));
        TDB_TRY(tdb_nat_find(both[1], &has_nat[1]));
        for (int i = 0; i < 2 && (has_nat[0] || has_nat[1]); i++)
            both[i] = tdb_nat_last(both[i]);
        return TDB_OK;
    }
    if (sorted->words->kind == TDB_TEXT_PLAIN) {
        both[1] = tdb_text_plain(both[1]);
        return tdb_text_unify(2, both);
    }
    tdb_expr *codes = tdb_text_recode(both[1], sorted);
    tdb_expr *known = TDB_DO(not_equal, codes, tdb_int(sorted->txn, TDB_NO_WORD));
    both[1] =
        tdb_text_from_codes(tdb_require(codes, known, tdb_text_codes(both[1]), TDB_EINVAL,
                                        "the word with code ", " is not among the categories"),
                            sorted);
    return TDB_OK;
}

static tdb_expr *search_values(tdb_expr *sorted, tdb_expr *values, bool right, const char *what)
{
    TDB_PASS(sorted);
    TDB_PASS(values);
    if (sorted->rank != 1)
        return TDB_REFUSE(sorted->txn, TDB_ESHAPE, "%s looks in a vector, not in shape %s", what,
                          tdb_shape_format(sorted->rank, sorted->shape).text);
    tdb_expr *both[] = {sorted, values};
    TDB_BUILD(sorted->txn, tdb_dates_align(&both[0], &both[1]));
    TDB_BUILD(sorted->txn, tdb_check_comparable(sorted, values, what));
    TDB_BUILD(sorted->txn, give_one_order(both));
    return tdb_search_keys(tdb_keys_of(both[0], 0, what), tdb_keys_of(both[1], 0, what),
                           right ? TDB_SEARCH_RIGHT : TDB_SEARCH_LEFT);
}

tdb_expr *tdb_searchsorted(tdb_expr *sorted, tdb_expr *values, bool right)
{
    return search_values(sorted, values, right, "searchsorted");
}

/* Whether no key is on that side of the one before it. */
static tdb_status never(tdb_op side, tdb_expr *keys, bool *holds)
{
    TDB_TRY(tdb_expr_status(keys));
    const int64_t steps = tdb_max(keys->shape[0] - 1, 0);
    tdb_expr *later = tdb_narrow(keys, 0, keys->shape[0] - steps, steps);
    tdb_expr *any = tdb_reduce("any", tdb_apply(side, later, tdb_narrow(keys, 0, 0, steps)), NULL);
    return tdb_read(TDB_DO1(logical_not, any), holds, sizeof *holds);
}

tdb_expr *tdb_digitize(tdb_expr *x, tdb_expr *bins, bool right)
{
    tdb_expr *places = search_values(bins, x, !right, "digitize");
    TDB_PASS(places);
    tdb_expr *keys = tdb_keys_of(bins, 0, "digitize");
    bool ascends, descends;
    TDB_BUILD(x->txn, never(TDB_OP_less, keys, &ascends));
    if (ascends)
        return places;
    TDB_BUILD(x->txn, never(TDB_OP_greater, keys, &descends));
    if (!descends)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "the bins of digitize must ascend or descend");
    return TDB_DO(subtract, tdb_int(x->txn, bins->shape[0]),
                  search_values(tdb_flip(bins, 0, NULL), x, !right, "digitize"));
}

/* As with ==, NaN and NaT are in no set, but missing text may be. Text is recoded on the side of
 * the set. */
tdb_expr *tdb_isin(tdb_expr *x, tdb_expr *set)
{
    TDB_PASS(x);
    TDB_PASS(set);
    tdb_key_match match;
    tdb_expr *members;
    set = tdb_expr_cells(set) ? set : tdb_narrow(tdb_flatten(x), 0, 0, 0); /* [] has no dtype */
    TDB_BUILD(x->txn, tdb_dates_align(&x, &set));
    const bool is_text = tdb_expr_dtype(set) == TDB_STR;
    TDB_BUILD(x->txn, tdb_match_keys(is_text ? set : x, is_text ? x : set, "isin", &match));
    TDB_BUILD(x->txn, tdb_distinct_keys(is_text ? match.keys : match.like_keys, &members, NULL));
    if (tdb_is_inexact(set->dtype) && tdb_ends_with_last_key(members))
        members = tdb_narrow(members, 0, 0, members->shape[0] - 1);
    tdb_expr *places =
        tdb_search_keys(members, is_text ? match.like_keys : match.keys, TDB_SEARCH_EQUAL);
    tdb_expr *found = TDB_DO(greater_equal, places, tdb_int(x->txn, 0));
    bool timed;
    TDB_BUILD(x->txn, tdb_nat_possible(x, &timed));
    found = timed ? TDB_DO(logical_and, found, TDB_DO1(isfinite, x)) : found;
    return match.valid ? TDB_DO(logical_and, found, match.valid) : found;
}
