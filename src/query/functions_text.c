/* Categoricals. */
#include "exec/text.h"
#include "query/function.h"

static tdb_expr *sorted_words(tdb_expr *x)
{
    x = tdb_text_trim(x);
    TDB_PASS(x);
    return tdb_text_from_ranks(tdb_positions(x->txn, 1, 0, tdb_dictionary_count(x->words)), x);
}

/* As in pandas, text that is not among the categories becomes missing. */
static tdb_expr *categorical(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    const bool ordered = tdb_param_bool(call, 2);
    TDB_PASS(x);
    if (!x->words && !tdb_param_given(call, 1))
        return TDB_REFUSE(call->txn, TDB_ETYPE, "categorical takes text, or codes and categories");
    tdb_expr *categories = tdb_param_given(call, 1)
                               ? tdb_value_expr(call->txn, &call->args[1], TDB_STR)
                               : sorted_words(x);
    if (!x->words)
        return tdb_categorical(x, categories, ordered);
    tdb_expr *missing = tdb_int(call->txn, TDB_MISSING_TEXT);
    tdb_expr *model = tdb_categorical(missing, categories, ordered);
    return tdb_text_from_codes(TDB_DO(maximum, tdb_text_recode(x, model), missing), model);
}

static tdb_expr *with_categories(tdb_invocation *call)
{
    tdb_expr *x = tdb_param_expr(call, 0);
    TDB_PASS(x);
    return tdb_expr_text_kind(x) != TDB_TEXT_PLAIN
               ? x
               : TDB_REFUSE(call->txn, TDB_ETYPE,
                            "only a categorical has %s; make one of text with categorical(x)",
                            call->name);
}

static tdb_expr *codes(tdb_invocation *call)
{
    return tdb_text_codes(with_categories(call));
}

static tdb_expr *categories(tdb_invocation *call)
{
    return tdb_text_words(with_categories(call));
}

const tdb_function_row tdb_text_functions[] = {
    {"categorical", TAKES({"x"}, OR_NONE("categories"), OR_BOOL("ordered", false)), categorical},
    {"codes", TAKES({"x"}), codes},
    {"categories", TAKES({"x"}), categories},
    {NULL},
};
