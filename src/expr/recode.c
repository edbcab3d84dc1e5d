/* Giving text another dictionary. */
#include "expr/text.h"

/* A cell's word read alone costs about as much as this many of a dictionary that is loaded. */
enum { PICK_COST = 16 };

/* Before the items: how many there are, and what missing gives. */
enum { TABLE_HEADER = 2 };

tdb_status tdb_code_table_create(tdb_txn *txn, int32_t count, tdb_code_table *table)
{
    *table = (tdb_code_table){0};
    TDB_TRY(tdb_spill_create(&txn->job, ((int64_t)count + TABLE_HEADER) * (int64_t)sizeof(int32_t),
                             &table->spill));
    table->items = (int32_t *)table->spill.data + TABLE_HEADER;
    table->items[-2] = count;
    table->items[-1] = TDB_MISSING_TEXT;
    return TDB_OK;
}

/* The count is an operand so that the node keeps the table that it lies in. */
static void look_up(void *items, size_t count, void *out, const void *codes, const void *limit)
{
    const int32_t *restrict from = codes, *restrict table = items;
    const uint32_t known = count ? *(const uint32_t *)limit : 0;
    for (size_t i = 0; i < count; i++)
        ((int32_t *)out)[i] = table[(uint32_t)from[i] < known ? from[i] : -1];
}

static bool changes_nothing(const int32_t *items)
{
    int32_t code = TDB_MISSING_TEXT;
    while (code < items[-2] && items[code] == code)
        code++;
    return code == items[-2];
}

tdb_expr *tdb_code_table_apply(tdb_code_table *table, tdb_expr *codes)
{
    int32_t *items = table->items;
    codes = tdb_cast(codes, TDB_INT32);
    if (codes->kind == TDB_NODE_CONSTANT) {
        int32_t item;
        look_up(items, 1, &item, &codes->value, items - 2);
        codes = tdb_constant(codes->txn, TDB_INT32, &item);
    }
    if (tdb_failed(codes) || codes->kind == TDB_NODE_CONSTANT || changes_nothing(items)) {
        tdb_spill_free(&table->spill);
        return codes;
    }
    tdb_expr *limit = tdb_spilled_node(codes->txn, TDB_INT32, 0, NULL, &table->spill);
    return tdb_map_pure(&(tdb_mapper){TDB_INT32, TDB_INT32, look_up, items}, codes, limit);
}

/* Evaluate `x`, and read only the words of its cells. */
static tdb_expr *picked(tdb_expr *x, tdb_dictionary *few)
{
    tdb_expr *codes =
        tdb_engine_of(x->txn)->compute(tdb_todense(tdb_text_codes(tdb_without_repeats(x))));
    TDB_PASS(codes);
    int32_t *cells = codes->rank ? (int32_t *)codes->array.data : &codes->value.i32;
    TDB_BUILD(x->txn,
              tdb_dictionary_pick(x->words, (size_t)tdb_expr_cells(codes), cells, &few->words));
    tdb_expr *text = tdb_text_node(tdb_broadcast_to(codes, x->rank, x->shape), few);
    TDB_PASS(text);
    tdb_inherit_labels(text, x, 0);
    tdb_inherit_origin(text, x);
    return x->fill ? tdb_tosparse(text, NULL) : text;
}

tdb_expr *tdb_text_in_memory(tdb_expr *x, bool keeps_categories)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_expect_text(x));
    TDB_BUILD(x->txn, tdb_expr_check(x));
    tdb_dictionary *words = x->words;
    const bool needs_all = keeps_categories && words->kind != TDB_TEXT_PLAIN;
    if (needs_all ||
        tdb_expr_cells(tdb_without_repeats(x)) >= tdb_dictionary_count(words) / PICK_COST) {
        TDB_BUILD(x->txn, tdb_dictionary_load(x->words, &words));
        return words == x->words ? x : tdb_text_node(tdb_text_codes(x), words);
    }
    if (!(words = tdb_dictionary_create(x->txn, TDB_TEXT_PLAIN)))
        return tdb_expr_error(x->txn, TDB_ENOMEM);
    x = picked(x, words);
    tdb_dictionary_release(words);
    return x;
}

/* The codes of `x`, whose dictionary is in memory, once its words have been added to `words`. */
static tdb_expr *added_to(tdb_words *words, tdb_expr *x)
{
    TDB_PASS(x);
    const tdb_words *own = &x->words->words;
    const bool is_first = words->count == 0;
    tdb_code_table table;
    tdb_status status = tdb_code_table_create(x->txn, own->count, &table);
    for (int32_t code = 0; !status && code < own->count; code++) {
        if (!is_first && own->count - code > TDB_WORDS_AHEAD)
            tdb_words_expect(words, tdb_word(own, code + TDB_WORDS_AHEAD));
        table.items[code] = code;
        status = is_first ? tdb_words_push(words, tdb_word(own, code))
                          : tdb_words_intern(words, tdb_word(own, code), &table.items[code]);
    }
    if (!status)
        return tdb_code_table_apply(&table, tdb_text_codes(x));
    tdb_spill_free(&table.spill);
    return tdb_expr_error(x->txn, status);
}

tdb_expr *tdb_text_plain(tdb_expr *x)
{
    if (tdb_expr_text_kind(x) != TDB_TEXT_PLAIN)
        x = tdb_text_in_memory(x, false);
    if (tdb_expr_text_kind(x) == TDB_TEXT_PLAIN)
        return x;
    tdb_dictionary *plain = tdb_dictionary_create(x->txn, TDB_TEXT_PLAIN);
    x = plain ? tdb_text_node(added_to(&plain->words, x), plain)
              : tdb_expr_error(x->txn, TDB_ENOMEM);
    tdb_dictionary_release(plain);
    return x;
}

tdb_expr *tdb_text_recode(tdb_expr *x, tdb_expr *like)
{
    TDB_PASS(x);
    TDB_PASS(like);
    TDB_BUILD(x->txn, tdb_expect_text(x));
    TDB_BUILD(x->txn, tdb_expect_text(like));
    if (tdb_dictionaries_equal(x->words, like->words) || tdb_is_missing_text(x))
        return tdb_text_codes(x);
    TDB_BUILD(x->txn, tdb_expr_check(like));
    x = tdb_text_in_memory(x, false);
    TDB_PASS(x);
    tdb_code_table table;
    TDB_BUILD(x->txn, tdb_code_table_create(x->txn, x->words->words.count, &table));
    const tdb_status status = tdb_dictionary_match(like->words, &x->words->words, table.items);
    if (!status)
        return tdb_code_table_apply(&table, tdb_text_codes(x));
    tdb_spill_free(&table.spill);
    return tdb_expr_error(x->txn, status);
}

static bool is_constant(const tdb_expr *x)
{
    return tdb_view_base(x)->kind == TDB_NODE_CONSTANT && x->words->kind == TDB_TEXT_PLAIN;
}

/* The part that says what kind the union is, and whose words come first. */
static int leading_part(int count, tdb_expr *const *parts)
{
    int leader = -1;
    for (int i = 0; i < count; i++)
        if (parts[i]->words->kind == TDB_TEXT_PLAIN && !is_constant(parts[i]))
            return i;
        else if (leader < 0 && parts[i]->words->kind != TDB_TEXT_PLAIN)
            leader = i;
    for (int i = 0; leader < 0 && i < count; i++)
        if (!tdb_is_missing_text(parts[i]))
            leader = i;
    return leader < 0 ? 0 : leader;
}

static tdb_status unite(int count, tdb_expr **parts, int leader, tdb_dictionary *all)
{
    const int32_t categories = tdb_dictionary_count(parts[leader]->words);
    for (int turn = -1; turn < count; turn++) {
        tdb_expr **part = &parts[turn < 0 ? leader : turn];
        if (turn != leader && !tdb_is_missing_text(*part))
            TDB_TRY(tdb_expr_status(*part = added_to(&all->words,
                                                     tdb_text_in_memory(*part, all->kind))));
    }
    if (all->kind == TDB_TEXT_ORDERED && all->words.count > categories)
        all->kind = TDB_TEXT_CATEGORIES; /* nothing says where the new ones belong */
    for (int i = 0; i < count; i++)
        if (!parts[i]->words)
            TDB_TRY(tdb_expr_status(parts[i] = tdb_text_node(parts[i], all)));
    return TDB_OK;
}

tdb_status tdb_text_unify(int count, tdb_expr **parts)
{
    const tdb_expr *text = NULL, *number = NULL;
    for (int i = 0; i < count; i++) {
        TDB_TRY(tdb_expr_status(parts[i]));
        *(parts[i]->words ? &text : &number) = parts[i];
    }
    if (!text)
        return TDB_OK;
    if (number)
        return TDB_FAIL(TDB_ETYPE, "str and %s cannot be mixed", tdb_dtype_name(number->dtype));
    const int leader = leading_part(count, parts);
    const tdb_dictionary *first = parts[leader]->words;
    bool agree = true;
    for (int i = 0; i < count; i++)
        agree &= tdb_is_missing_text(parts[i]) || (parts[i]->words->kind == first->kind &&
                                                   tdb_dictionaries_equal(parts[i]->words, first));
    if (agree)
        return TDB_OK;
    tdb_dictionary *all = tdb_dictionary_create(text->txn, first->kind);
    const tdb_status status = all ? unite(count, parts, leader, all) : TDB_ENOMEM;
    tdb_dictionary_release(all);
    return status;
}
