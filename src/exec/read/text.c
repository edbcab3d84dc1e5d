/* Reading text, and what follows from reading it. */
#include "exec/text.h"
#include "exec/exec.h"

/* Sets *enough to stop early. */
typedef tdb_status codes_fn(void *context, size_t count, const int32_t *codes, bool *enough);

static tdb_status visit_blocks(tdb_cursor *cursor, codes_fn *visit, void *context)
{
    const tdb_block *block;
    for (bool enough = false; !enough;) {
        TDB_TRY(tdb_cursor_next_block(cursor, &block));
        if (!block)
            break;
        const tdb_array *codes = &block->array;
        TDB_TRY(visit(context, (size_t)tdb_cells(codes->rank, codes->shape), codes->data, &enough));
    }
    return TDB_OK;
}

static tdb_status visit_entries(tdb_cursor *cursor, codes_fn *visit, void *context)
{
    const tdb_entries *entries;
    for (bool enough = false; !enough;) {
        TDB_TRY(tdb_cursor_next_entries(cursor, &entries));
        if (!entries)
            break;
        TDB_TRY(visit(context, entries->count, entries->values, &enough));
    }
    return TDB_OK;
}

/* Every cell in row-major order; or if it is sparse, its fill and its entries. */
static tdb_status visit_codes(tdb_expr *x, codes_fn *visit, void *context)
{
    tdb_expr *codes = tdb_text_codes(x);
    tdb_cursor *cursor;
    int32_t fill;
    TDB_TRY(tdb_expr_status(codes));
    if (codes->fill) {
        TDB_TRY(tdb_read(codes->fill, &fill, sizeof fill));
        TDB_TRY(visit(context, 1, &fill, &(bool){false}));
    }
    TDB_TRY(codes->fill ? tdb_cursor_entries(codes, &cursor)
                        : tdb_cursor_blocks(codes, TDB_ORDER_ROW_MAJOR, &cursor));
    const tdb_status status = (codes->fill ? visit_entries : visit_blocks)(cursor, visit, context);
    tdb_cursor_close(cursor);
    return status;
}

typedef struct reading {
    const tdb_words *words;
    tdb_text_fn *visit;
    void *context;
} reading;

static tdb_status emit_texts(void *context, size_t count, const int32_t *codes, bool *enough)
{
    const reading *r = context;
    *enough = false;
    for (size_t i = 0; i < count; i++)
        TDB_TRY(tdb_emit(r->visit, r->context, tdb_words_at(r->words, codes[i])));
    return TDB_OK;
}

static tdb_status read_texts(tdb_expr *x, tdb_text_fn *visit, void *context)
{
    TDB_TRY(tdb_expr_status(x = tdb_text_in_memory(tdb_todense(x), false)));
    return visit_codes(x, emit_texts, &(reading){&x->words->words, visit, context});
}

tdb_status tdb_read_texts(tdb_expr *x, tdb_text_fn *visit, void *context)
{
    TDB_TRY(tdb_expr_status(x));
    TDB_RETURN_REWOUND(x->txn, read_texts(x, visit, context));
}

typedef struct census {
    tdb_code_table table; /* each word's place in order of first appearance, or TDB_NO_WORD */
    tdb_spill order;      /* the reverse */
    int32_t count, seen;
    bool is_in_order;
} census;

static tdb_status note_words(void *context, size_t count, const int32_t *codes, bool *enough)
{
    census *c = context;
    for (size_t i = 0; i < count && c->seen < c->count; i++)
        if ((uint32_t)codes[i] < (uint32_t)c->count && c->table.items[codes[i]] == TDB_NO_WORD) {
            c->is_in_order &= codes[i] == c->seen;
            ((int32_t *)c->order.data)[c->seen] = codes[i];
            c->table.items[codes[i]] = c->seen++;
        }
    *enough = c->seen == c->count;
    return TDB_OK;
}

static tdb_status take_census(tdb_expr *x, census *c)
{
    TDB_TRY(tdb_code_table_create(x->txn, c->count, &c->table));
    TDB_TRY(tdb_spill_create(&x->txn->job, c->count * (int64_t)sizeof(int32_t), &c->order));
    for (int32_t code = 0; code < c->count; code++)
        c->table.items[code] = TDB_NO_WORD;
    return c->count ? visit_codes(tdb_without_repeats(x), note_words, c) : TDB_OK;
}

static tdb_expr *renumbered(tdb_expr *x, census *c, tdb_dictionary *used)
{
    if (!used)
        return tdb_expr_error(x->txn, TDB_ENOMEM);
    for (int32_t place = 0; place < c->seen; place++)
        TDB_BUILD(x->txn,
                  tdb_words_push(&used->words,
                                 tdb_word(&x->words->words, ((int32_t *)c->order.data)[place])));
    return tdb_text_node(tdb_code_table_apply(&c->table, tdb_text_codes(x)), used);
}

static bool is_operator(const tdb_expr *node, const void *unused)
{
    (void)unused;
    return node->kind == TDB_NODE_OPERATOR;
}

/* Where most words are distinct, the census cannot stop early: a gather or a sort would run twice.
 */
static bool is_worth_keeping(tdb_expr *x)
{
    return x->words->kind == TDB_TEXT_PLAIN && !x->fill &&
           x->words->words.count > tdb_expr_cells(x) / 4 && tdb_any_node(x, is_operator, NULL);
}

tdb_expr *tdb_text_trim(tdb_expr *x)
{
    x = tdb_text_in_memory(x, true);
    if (!tdb_failed(x) && is_worth_keeping(x))
        x = tdb_compute(x);
    if (tdb_failed(x) || x->words->kind != TDB_TEXT_PLAIN)
        return x;
    census c = {.count = x->words->words.count, .is_in_order = true};
    const tdb_status status = take_census(x, &c);
    if (status) {
        x = tdb_expr_error(x->txn, status);
    } else if (!c.is_in_order || c.seen < c.count) {
        tdb_dictionary *used = tdb_dictionary_create(x->txn, TDB_TEXT_PLAIN);
        x = renumbered(x, &c, used);
        tdb_dictionary_release(used);
    }
    tdb_spill_free(&c.table.spill);
    tdb_spill_free(&c.order);
    return x;
}

static tdb_status find_longest(tdb_expr *x, bool in_characters, size_t *longest)
{
    TDB_TRY(tdb_expr_status(x = tdb_text_trim(tdb_text_plain(x))));
    *longest = 0;
    for (int32_t code = 0; code < x->words->words.count; code++) {
        const tdb_bytes word = tdb_word(&x->words->words, code);
        const size_t length = in_characters ? tdb_word_characters(word) : word.size;
        *longest = length > *longest ? length : *longest;
    }
    return TDB_OK;
}

tdb_status tdb_text_longest(tdb_expr *x, bool in_characters, size_t *longest)
{
    TDB_TRY(tdb_expr_status(x));
    TDB_RETURN_REWOUND(x->txn, find_longest(x, in_characters, longest));
}

tdb_status tdb_text_has_missing(tdb_expr *x, bool *has_missing)
{
    TDB_TRY(tdb_expr_status(x));
    TDB_RETURN_REWOUND(x->txn, tdb_read(tdb_reduce("any", TDB_DO1(isnan, x), NULL), has_missing,
                                        sizeof *has_missing));
}

static tdb_status add_categories(void *context, size_t count, const int32_t *codes, bool *enough)
{
    const tdb_words *from = ((tdb_words **)context)[0];
    tdb_words *categories = ((tdb_words **)context)[1];
    *enough = false;
    for (size_t i = 0; i < count; i++) {
        const int32_t place = categories->count;
        int32_t code;
        if (!tdb_words_at(from, codes[i]))
            return TDB_FAIL(TDB_EINVAL, "category %d is missing", place);
        TDB_TRY(tdb_words_intern(categories, tdb_word(from, codes[i]), &code));
        if (code != place)
            return TDB_FAIL(TDB_EINVAL, "categories %d and %d are the same", code, place);
    }
    return TDB_OK;
}

static tdb_expr *categorical(tdb_expr *codes, tdb_expr *names, tdb_dictionary *categories)
{
    tdb_txn *txn = codes->txn;
    if (!categories)
        return tdb_expr_error(txn, TDB_ENOMEM);
    TDB_BUILD(txn, visit_codes(names, add_categories,
                               (tdb_words *[]){&names->words->words, &categories->words}));
    const int32_t count = categories->words.count;
    tdb_expr *valid = TDB_DO(logical_and, TDB_DO(less, codes, tdb_int(txn, count)),
                             TDB_DO(greater_equal, codes, tdb_int(txn, TDB_MISSING_TEXT)));
    return tdb_text_node(tdb_require(tdb_astype(codes, TDB_INT32), valid, codes, TDB_ERANGE,
                                     "code ", " is not that of one of the %d categories, nor -1",
                                     count),
                         categories);
}

tdb_expr *tdb_categorical(tdb_expr *codes, tdb_expr *categories, bool ordered)
{
    TDB_PASS(codes);
    categories = tdb_text_in_memory(tdb_todense(categories), false);
    TDB_PASS(categories);
    if (tdb_dtype_kind(codes->dtype) != TDB_KIND_INT && tdb_expr_cells(codes))
        return TDB_REFUSE(codes->txn, TDB_ETYPE, "codes must be integers, not %s",
                          tdb_dtype_name(codes->dtype));
    if (categories->rank != 1)
        return TDB_REFUSE(codes->txn, TDB_ESHAPE, "categories must have one axis, not shape %s",
                          tdb_shape_format(categories->rank, categories->shape).text);
    tdb_dictionary *made =
        tdb_dictionary_create(codes->txn, ordered ? TDB_TEXT_ORDERED : TDB_TEXT_CATEGORIES);
    tdb_expr *x = categorical(codes, categories, made);
    tdb_dictionary_release(made);
    return x;
}
