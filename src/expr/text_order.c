/* The order of texts: ranks, comparisons and extremes. As in NumPy, what is missing equals itself.
 * It is neither before nor after anything, and spoils a minimum or a maximum as NaN does. */
#include "expr/text.h"
#include "expr/times.h"

/* From ranks to codes, or the reverse. */
static tdb_expr *through_order(tdb_expr *numbers, const tdb_expr *text, bool to_ranks)
{
    tdb_dictionary *loaded;
    tdb_code_table table;
    TDB_PASS(numbers);
    if (text->words->kind != TDB_TEXT_PLAIN)
        return numbers;
    TDB_BUILD(text->txn, tdb_dictionary_load(text->words, &loaded));
    if (!loaded->sorted.job)
        TDB_BUILD(text->txn, tdb_words_sort(&loaded->words, &loaded->sorted));
    TDB_BUILD(text->txn, tdb_code_table_create(text->txn, loaded->words.count, &table));
    const int32_t *codes = (const int32_t *)loaded->sorted.data;
    for (int32_t rank = 0; rank < loaded->words.count; rank++)
        table.items[to_ranks ? codes[rank] : rank] = to_ranks ? rank : codes[rank];
    return tdb_code_table_apply(&table, numbers);
}

tdb_expr *tdb_text_ranks(tdb_expr *x)
{
    TDB_PASS(x);
    TDB_BUILD(x->txn, tdb_expr_check(x));
    return through_order(tdb_text_codes(x), x, true);
}

tdb_expr *tdb_text_from_ranks(tdb_expr *ranks, tdb_expr *like)
{
    TDB_PASS(like);
    TDB_BUILD(like->txn, tdb_expect_text(like));
    return tdb_text_from_codes(through_order(ranks, like, false), like);
}

static tdb_expr *is_present(tdb_expr *ranks)
{
    return TDB_DO(greater_equal, ranks, tdb_int(ranks->txn, 0));
}

/* The words that recoding it would look up. */
static int64_t lookups_of(tdb_expr *x)
{
    return tdb_min(tdb_dictionary_count(x->words), tdb_expr_cells(tdb_without_repeats(x)));
}

/* The side that is not recoded keeps its summaries. */
static tdb_expr *equality(tdb_op op, tdb_expr *sides[2])
{
    tdb_expr *x = sides[0], *y = sides[1];
    if (x->kind != TDB_NODE_CONSTANT &&
        (y->kind == TDB_NODE_CONSTANT || lookups_of(y) < lookups_of(x)))
        return tdb_apply(op, tdb_text_codes(x), tdb_text_recode(y, x));
    return tdb_apply(op, tdb_text_recode(x, y), tdb_text_codes(y));
}

/* Against one word, nothing needs sorting: each word is 0 before it, 1 if it is it, and 2 after. */
static tdb_expr *sides_of(tdb_expr *x, const tdb_expr *constant)
{
    TDB_PASS(x);
    const tdb_bytes pivot = tdb_word(&constant->words->words, constant->value.i32);
    const tdb_words *words = &x->words->words;
    tdb_code_table table;
    TDB_BUILD(x->txn, tdb_code_table_create(x->txn, words->count, &table));
    for (int32_t code = 0; code < words->count; code++) {
        const int order = tdb_bytes_compare(tdb_word(words, code), pivot);
        table.items[code] = (order >= 0) + (order > 0);
    }
    return tdb_code_table_apply(&table, tdb_text_codes(x));
}

/* Categories without an order of their own compare as plain text does. */
static tdb_expr *for_ordering(tdb_expr *x)
{
    return x->words->kind == TDB_TEXT_ORDERED ? x : tdb_text_plain(tdb_text_in_memory(x, false));
}

static tdb_expr *among_categories(tdb_expr *x, tdb_expr *ordered)
{
    if (x->words->kind == TDB_TEXT_ORDERED && !tdb_dictionaries_equal(x->words, ordered->words))
        return TDB_REFUSE(x->txn, TDB_ETYPE,
                          "the operands have different ordered categories; to compare them as "
                          "plain text, use astype(x, str)");
    tdb_expr *codes = tdb_text_recode(x, ordered);
    tdb_expr *known = TDB_DO(not_equal, codes, tdb_int(x->txn, TDB_NO_WORD));
    TDB_PASS(known);
    if (known->kind == TDB_NODE_CONSTANT && !known->value.b && !x->words->tensor)
        return TDB_REFUSE(x->txn, TDB_EINVAL, "\"%.80s\" is not among the ordered categories",
                          tdb_words_at(&x->words->words, x->value.i32));
    return tdb_require(codes, known, tdb_text_codes(x), TDB_EINVAL, "the word with code ",
                       " is not among the ordered categories of the other operand");
}

/* Replace both with ranks that can be compared, and give the text whose ranks they are. */
static tdb_status rank_together(tdb_expr *sides[2], tdb_expr **like)
{
    for (int i = 0; i < 2; i++)
        if (sides[i]->words->kind == TDB_TEXT_ORDERED) {
            *like = sides[i];
            sides[!i] = among_categories(sides[!i], *like);
            sides[i] = tdb_text_codes(*like);
            return TDB_OK;
        }
    for (int i = 0; i < 2; i++)
        sides[i] = for_ordering(sides[i]);
    TDB_TRY(tdb_text_unify(2, sides));
    *like = sides[tdb_is_missing_text(sides[0])];
    for (int i = 0; i < 2; i++)
        sides[i] = tdb_text_ranks(sides[i]);
    return TDB_OK;
}

static tdb_expr *ordering(tdb_op op, tdb_expr *sides[2])
{
    const int single = sides[1]->kind == TDB_NODE_CONSTANT;
    tdb_expr *word = sides[single], *like;
    if (word->kind == TDB_NODE_CONSTANT && word->value.i32 >= 0 && !word->words->tensor &&
        word->words->kind != TDB_TEXT_ORDERED && sides[!single]->words->kind != TDB_TEXT_ORDERED) {
        sides[!single] = sides_of(tdb_text_in_memory(sides[!single], false), word);
        sides[single] = tdb_int(word->txn, 1);
    } else {
        TDB_BUILD(word->txn, rank_together(sides, &like));
    }
    tdb_expr *earlier = sides[op == TDB_OP_greater || op == TDB_OP_greater_equal];
    return TDB_DO(logical_and, tdb_apply(op, sides[0], sides[1]), is_present(earlier));
}

/* As unsigned, the rank of what is missing is the largest. */
static tdb_expr *with_missing(bool last, tdb_expr *ranks)
{
    return last ? tdb_astype(ranks, TDB_UINT32) : ranks;
}

static tdb_expr *extreme(tdb_op op, tdb_expr *sides[2])
{
    tdb_expr *like;
    TDB_BUILD(sides[0]->txn, rank_together(sides, &like));
    const bool missing_last = op == TDB_OP_maximum;
    tdb_expr *best =
        tdb_apply(op, with_missing(missing_last, sides[0]), with_missing(missing_last, sides[1]));
    return tdb_text_from_ranks(tdb_astype(best, TDB_INT32), like);
}

tdb_expr *tdb_text_apply(tdb_op op, tdb_expr *x, tdb_expr *y)
{
    tdb_expr *(*lower)(tdb_op, tdb_expr *[2]);
    switch (op) {
    case TDB_OP_isnan: return TDB_DO(less, tdb_text_codes(x), tdb_int(x->txn, 0));
    case TDB_OP_equal:
    case TDB_OP_not_equal: lower = equality; break;
    case TDB_OP_less:
    case TDB_OP_less_equal:
    case TDB_OP_greater:
    case TDB_OP_greater_equal: lower = ordering; break;
    case TDB_OP_minimum:
    case TDB_OP_maximum: lower = extreme; break;
    default: return tdb_expr_error(x->txn, tdb_refuse_text(tdb_op_name(op)));
    }
    if (lower != extreme && (tdb_is_date_for(y, x) || tdb_is_date_for(x, y)))
        return tdb_apply_to_date(op, x, y);
    if (x->dtype != y->dtype)
        return tdb_expr_error(
            x->txn,
            tdb_detailed(TDB_DETAIL_IS_TEXT,
                         TDB_FAIL(TDB_ETYPE, "%s is not defined for %s and %s", tdb_op_name(op),
                                  tdb_dtype_name(x->dtype), tdb_dtype_name(y->dtype))));
    return lower(op, (tdb_expr *[]){x, y});
}

tdb_expr *tdb_text_reduce(const tdb_folder *folder, const char *op, tdb_expr *x,
                          const tdb_reduction *how)
{
    const bool skips = !strncmp(op, "nan", 3);
    const char *plain = op + 3L * skips;
    const bool gives_index = !strncmp(plain, "arg", 3),
               is_max = !strcmp(plain + 3L * gives_index, "max");
    if (!is_max && strcmp(plain + 3L * gives_index, "min") != 0)
        return tdb_expr_error(x->txn, tdb_refuse_text(op));
    x = for_ordering(x);
    tdb_expr *ranks = with_missing(is_max != skips, tdb_text_ranks(x));
    tdb_expr *best = tdb_reduce_by(folder, plain, ranks, how);
    if (!gives_index)
        return tdb_text_from_ranks(tdb_astype(best, TDB_INT32), x);
    if (!skips)
        return best;
    tdb_expr *rank = tdb_astype(tdb_reduce_by(folder, plain + 3, ranks, how), TDB_INT32);
    TDB_PASS(rank);
    return tdb_require(best, is_present(rank), best, TDB_EINVAL, "index ",
                       " is no %s, since all the texts are missing", op);
}
