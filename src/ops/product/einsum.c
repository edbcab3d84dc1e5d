/* The subscripts of einsum. A letter's label is its code; the axes that `...` stands for count down
 * from 31, so that they line up at the right. */
#include "ops/product/contract.h"

enum { MOST_OPERANDS = 64 };

static bool is_letter(int c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Read one term's letters. *dots is where its `...` stands, or -1. */
static tdb_status read_letters(const char **text, tdb_labelled *term, int *dots)
{
    const char *c = *text;
    for (*dots = -1; *c && *c != ',' && strncmp(c, "->", 2) != 0; c++) {
        if (*dots < 0 && !strncmp(c, "...", 3)) {
            *dots = term->rank;
            c += 2;
        } else if (is_letter(*c)) {
            if (term->rank == TDB_MAX_RANK)
                return tdb_shape_check(term->rank + 1, NULL);
            term->labels[term->rank++] = (uint8_t)*c;
        } else if (*c != ' ') {
            return TDB_FAIL(TDB_EINVAL, "a term holds only letters and one '...'");
        }
    }
    *text = c;
    return TDB_OK;
}

static tdb_status expand_dots(tdb_labelled *term, int dots, int count)
{
    if (term->rank + count > TDB_MAX_RANK)
        return tdb_shape_check(term->rank + count, NULL);
    memmove(term->labels + dots + count, term->labels + dots, (size_t)(term->rank - dots));
    for (int i = 0; i < count; i++)
        term->labels[dots + i] = (uint8_t)(TDB_MAX_RANK - count + i);
    term->rank += count;
    return TDB_OK;
}

static tdb_status read_result(const char *text, const int *uses, int broadcast,
                              tdb_labelled *result)
{
    int dots = 0;
    if (*text) {
        text += strlen("->");
        TDB_TRY(read_letters(&text, result, &dots));
        if (*text)
            return TDB_FAIL(TDB_EINVAL, "only one term can follow '->'");
    } else {
        for (int label = 0; label < TDB_LABEL_COUNT; label++)
            if (is_letter(label) && uses[label] == 1) {
                TDB_TRY(expand_dots(result, result->rank, 1));
                result->labels[result->rank - 1] = (uint8_t)label;
            }
    }
    for (int axis = 0; axis < result->rank; axis++)
        if (!uses[result->labels[axis]] || tdb_label_find(result, result->labels[axis]) != axis)
            return TDB_FAIL(TDB_EINVAL, "'%c' must be in an operand, and only once in the result",
                            result->labels[axis]);
    if (dots < 0)
        return broadcast ? TDB_FAIL(TDB_EINVAL, "the result needs a '...' too") : TDB_OK;
    return expand_dots(result, dots, broadcast);
}

static tdb_status read_subscripts(const char *text, int count, tdb_labelled *terms,
                                  tdb_labelled *result)
{
    int uses[TDB_LABEL_COUNT] = {0}, broadcast = 0, dots;
    for (int t = 0; t < count; t++) {
        tdb_labelled *term = &terms[t];
        TDB_TRY(read_letters(&text, term, &dots));
        if ((*text == ',') != (t + 1 < count))
            return TDB_FAIL(TDB_EINVAL, "there must be one term for each of the %d operands",
                            count);
        text += *text == ',';
        int rest = term->x->rank - term->rank;
        if (rest < 0 || (rest && dots < 0))
            return TDB_FAIL(TDB_ESHAPE, "operand %d has shape %s, and its term has %d letters", t,
                            tdb_shape_format(term->x->rank, term->x->shape).text, term->rank);
        if (rest)
            TDB_TRY(expand_dots(term, dots, rest));
        broadcast = (int)tdb_max(broadcast, rest);
        for (int axis = 0; axis < term->rank; axis++)
            uses[term->labels[axis]]++;
    }
    return read_result(text, uses, broadcast, result);
}

tdb_expr *tdb_einsum(const char *subscripts, int count, tdb_expr *const *operands)
{
    TDB_PASS(count > 0 ? operands[0] : NULL);
    tdb_txn *txn = operands[0]->txn;
    if (count > MOST_OPERANDS)
        return TDB_REFUSE(txn, TDB_ELIMIT, "einsum takes at most %d operands", MOST_OPERANDS);
    tdb_labelled terms[MOST_OPERANDS], result = {0};
    for (int t = 0; t < count; t++) {
        TDB_PASS(operands[t]);
        terms[t] = (tdb_labelled){operands[t]};
    }
    tdb_status status = read_subscripts(subscripts, count, terms, &result);
    if (status)
        return tdb_expr_error(txn, tdb_error_prefix(status, "einsum \"%.200s\": ", subscripts));
    return tdb_contract(count, terms, &result);
}
