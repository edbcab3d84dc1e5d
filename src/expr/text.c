/* Between text and its codes. */
#include "expr/text.h"

tdb_status tdb_refuse_text(const char *what)
{
    return tdb_detailed(
        TDB_DETAIL_IS_TEXT,
        TDB_FAIL(
            TDB_ETYPE,
            "%s is not defined for str: text has no arithmetic, and is not converted to numbers",
            what));
}

bool tdb_is_missing_text(const tdb_expr *x)
{
    x = tdb_view_base(x);
    return x->kind == TDB_NODE_CONSTANT && x->words && x->value.i32 == TDB_MISSING_TEXT;
}

static bool only_moves_cells(const tdb_expr *model)
{
    return model->dtype == TDB_STR &&
           (tdb_is_view(model) || model->kind == TDB_NODE_CONCAT ||
            model->kind == TDB_NODE_LAYOUT || model->kind == TDB_NODE_WHERE ||
            (model->kind == TDB_NODE_CAST && model->operands[0]->words));
}

tdb_status tdb_text_admit(tdb_expr *model)
{
    const bool is_meant = model->words || only_moves_cells(model);
    for (int i = 0; i < model->count; i++) {
        const tdb_expr *x = model->operands[i];
        if (!x->words)
            continue;
        if (!is_meant)
            return tdb_refuse_text("this operation");
        if (tdb_is_missing_text(x))
            continue;
        if (!model->words)
            model->words = x->words;
        if (!tdb_dictionaries_equal(model->words, x->words))
            return TDB_FAIL(TDB_EMISUSE, "the texts have different dictionaries");
    }
    if (!model->words && is_meant) /* all are missing */
        model->words = model->operands[model->count - 1]->words;
    return model->dtype != TDB_STR || model->words ? TDB_OK : tdb_refuse_text("this operation");
}

tdb_text_kind tdb_expr_text_kind(const tdb_expr *x)
{
    return x && x->words ? x->words->kind : TDB_TEXT_PLAIN;
}

tdb_status tdb_expect_text(const tdb_expr *x)
{
    TDB_TRY(tdb_expr_status(x));
    return x->words ? TDB_OK
                    : TDB_FAIL(TDB_ETYPE, "expected text, not %s", tdb_dtype_name(x->dtype));
}

tdb_expr *tdb_text_node(tdb_expr *codes, tdb_dictionary *dictionary)
{
    codes = tdb_cast(codes, TDB_INT32);
    return tdb_elementwise_node(&(tdb_expr){TDB_NODE_CAST, .dtype = TDB_STR, .words = dictionary,
                                            .count = 1, .operands = &codes});
}

/* Nothing says that the codes go stale with `like`, so its words must stay as they are. */
tdb_expr *tdb_text_from_codes(tdb_expr *codes, const tdb_expr *like)
{
    TDB_PASS(codes);
    TDB_BUILD(codes->txn, tdb_expect_text(like));
    tdb_dictionary *words = tdb_dictionary_retain(like->words);
    const tdb_status status = tdb_dictionary_fix(&words);
    tdb_expr *x = status ? tdb_expr_error(codes->txn, status) : tdb_text_node(codes, words);
    tdb_dictionary_release(words);
    return x;
}

tdb_expr *tdb_text_leaf(tdb_expr *leaf, const tdb_expr *like)
{
    if (tdb_failed(leaf) || !like->words)
        return leaf;
    if (leaf->fill)
        TDB_PASS(tdb_text_leaf(leaf->fill, like));
    leaf->dtype = TDB_STR;
    leaf->words = tdb_dictionary_retain(like->words);
    TDB_BUILD(leaf->txn, tdb_dictionary_fix(&leaf->words));
    return leaf;
}

tdb_expr *tdb_text_codes(tdb_expr *x)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_expect_text(x));
    return tdb_elementwise_node(&(tdb_expr){TDB_NODE_CAST, .dtype = TDB_INT32, .words = x->words,
                                            .count = 1, .operands = &x});
}

tdb_expr *tdb_cells_of(tdb_expr *x)
{
    return x && x->words ? tdb_text_codes(x) : x;
}

tdb_expr *tdb_text_words(tdb_expr *x)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_expect_text(x));
    TDB_BUILD(x->txn, tdb_expr_check(x));
    tdb_expr *codes = tdb_positions(x->txn, 1, 0, tdb_dictionary_count(x->words));
    return tdb_text_plain(tdb_text_from_codes(codes, x));
}
