/* Tokens to a tree, by recursive descent. The first failure sticks, and makes the rest of the text
 * look empty, so that each rule checks only for the NULL of a rule below it. */
#include <string.h>

#include "query/syntax.h"

enum { MOST_NESTING = 200, MOST_DEPTH = 3000 };

/* From loosest to tightest. */
typedef enum level {
    OR,
    AND,
    NOT,
    COMPARE,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    SHIFT,
    SUM,
    PRODUCT,
    SIGN,
    POWER
} level;

typedef struct parser {
    tdb_lexer lexer;
    tdb_status status;
    int nesting;
} parser;

static void stick(parser *p, tdb_status status)
{
    if (!(p->status = status))
        return;
    p->lexer.kind = TDB_TOKEN_END;
    p->lexer.text = "";
}

static tdb_syntax *refuse(parser *p, tdb_status status, const char *why)
{
    if (!p->status)
        stick(p, tdb_error_locate(tdb_fail(status, "%s", why), p->lexer.source, p->lexer.at));
    return NULL;
}

static void advance(parser *p)
{
    if (!p->status)
        stick(p, tdb_lexer_advance(&p->lexer));
}

static bool ends_statement(const tdb_lexer *lexer)
{
    return lexer->kind == TDB_TOKEN_END || lexer->kind == TDB_TOKEN_NEWLINE;
}

static bool sees(const parser *p, const char *word)
{
    return (p->lexer.kind == TDB_TOKEN_SYMBOL || p->lexer.kind == TDB_TOKEN_NAME) &&
           !strcmp(p->lexer.text, word);
}

static bool accept(parser *p, const char *word)
{
    bool seen = sees(p, word);
    if (seen)
        advance(p);
    return seen;
}

/* A node at the current token. */
static tdb_syntax *make(parser *p, tdb_syntax_kind kind)
{
    tdb_syntax *node = p->status ? NULL : tdb_arena_alloc(p->lexer.arena, sizeof *node);
    if (node)
        *node = (tdb_syntax){kind, .at = p->lexer.at, .text = p->lexer.text};
    else if (!p->status)
        stick(p, TDB_ENOMEM);
    return node;
}

/* The same, and move past that token. */
static tdb_syntax *take(parser *p, tdb_syntax_kind kind)
{
    tdb_syntax *node = make(p, kind);
    advance(p);
    return node;
}

static tdb_syntax *add(parser *p, tdb_syntax *parent, tdb_syntax *child)
{
    if (p->status || !parent || !child)
        return NULL;
    *(parent->last ? &parent->last->next : &parent->first) = child;
    parent->last = child;
    parent->count++;
    if (child->depth >= parent->depth)
        parent->depth = child->depth + 1;
    return parent->depth > MOST_DEPTH
               ? refuse(p, TDB_ELIMIT, "this expression is too long; name parts of it with let")
               : parent;
}

static tdb_syntax *expression(parser *p, level loosest);

/* Items up to the closing bracket, with an optional last comma. */
static tdb_syntax *items(parser *p, tdb_syntax *parent, tdb_syntax *(*item)(parser *),
                         const char *closing)
{
    while (parent && !sees(p, closing) && (parent = add(p, parent, item(p))) && accept(p, ","))
        continue;
    if (accept(p, closing))
        return parent;
    return refuse(p, TDB_ESYNTAX,
                  *closing == ')'   ? "expected ',' or ')'"
                  : *closing == ']' ? "expected ',' or ']'"
                                    : "expected ',' or '}'");
}

static tdb_syntax *value(parser *p)
{
    return expression(p, OR);
}

/* An item, or a tuple of them without brackets. */
static tdb_syntax *one_or_tuple(parser *p, tdb_syntax *(*item)(parser *))
{
    tdb_syntax *first = item(p);
    if (!sees(p, ","))
        return first;
    tdb_syntax *tuple = add(p, make(p, TDB_SYNTAX_TUPLE), first);
    while (accept(p, ",") && !ends_statement(&p->lexer) && !sees(p, "]") && !sees(p, "="))
        tuple = add(p, tuple, item(p));
    return tuple;
}

static tdb_syntax *values(parser *p)
{
    return one_or_tuple(p, value);
}

static tdb_syntax *argument(parser *p)
{
    tdb_syntax *first = value(p);
    if (!first || first->kind != TDB_SYNTAX_NAME || !accept(p, "="))
        return first;
    first->kind = TDB_SYNTAX_KEYWORD;
    return add(p, first, value(p));
}

static tdb_syntax *dict_entry(parser *p)
{
    if (p->lexer.kind != TDB_TOKEN_STRING)
        return refuse(p, TDB_ESYNTAX, "expected a key in quotes");
    tdb_syntax *entry = take(p, TDB_SYNTAX_KEYWORD);
    return accept(p, ":") ? add(p, entry, value(p)) : refuse(p, TDB_ESYNTAX, "expected ':'");
}

static tdb_syntax *slice_part(parser *p)
{
    bool omitted = sees(p, ":") || sees(p, ",") || sees(p, "]") || p->lexer.kind == TDB_TOKEN_END;
    return omitted ? make(p, TDB_SYNTAX_OMITTED) : value(p);
}

static tdb_syntax *index_item(parser *p)
{
    tdb_syntax *start = sees(p, ":") ? slice_part(p) : value(p);
    if (!sees(p, ":"))
        return start;
    tdb_syntax *slice = add(p, take(p, TDB_SYNTAX_SLICE), start);
    slice = add(p, slice, slice_part(p));
    return add(p, slice, accept(p, ":") ? slice_part(p) : make(p, TDB_SYNTAX_OMITTED));
}

static tdb_syntax *parenthesized(parser *p)
{
    tdb_syntax *tuple = take(p, TDB_SYNTAX_TUPLE);
    if (accept(p, ")"))
        return tuple;
    tdb_syntax *first = value(p);
    if (accept(p, ")"))
        return first;
    return accept(p, ",") ? items(p, add(p, tuple, first), value, ")")
                          : refuse(p, TDB_ESYNTAX, "expected ')'");
}

static tdb_syntax *atom(parser *p)
{
    switch (p->lexer.kind) {
    case TDB_TOKEN_NUMBER: return take(p, TDB_SYNTAX_NUMBER);
    case TDB_TOKEN_STRING: return take(p, TDB_SYNTAX_STRING);
    case TDB_TOKEN_NAME: return take(p, TDB_SYNTAX_NAME);
    case TDB_TOKEN_QUOTED_NAME: return take(p, TDB_SYNTAX_QUOTED_NAME);
    default: break;
    }
    if (sees(p, "..."))
        return take(p, TDB_SYNTAX_ELLIPSIS);
    if (sees(p, "["))
        return items(p, take(p, TDB_SYNTAX_LIST), value, "]");
    if (sees(p, "{"))
        return items(p, take(p, TDB_SYNTAX_DICT), dict_entry, "}");
    return sees(p, "(") ? parenthesized(p) : refuse(p, TDB_ESYNTAX, "expected a value");
}

static tdb_syntax *subscript(parser *p, tdb_syntax *object)
{
    tdb_syntax *node = add(p, take(p, TDB_SYNTAX_SUBSCRIPT), object);
    if (sees(p, "]"))
        return refuse(p, TDB_ESYNTAX, "expected an index");
    node = add(p, node, one_or_tuple(p, index_item));
    return accept(p, "]") ? node : refuse(p, TDB_ESYNTAX, "expected ',' or ']'");
}

static tdb_syntax *postfix(parser *p)
{
    for (tdb_syntax *node = atom(p);;) {
        if (sees(p, "(")) {
            const char *at = node ? node->at : NULL;
            if ((node = items(p, add(p, take(p, TDB_SYNTAX_CALL), node), argument, ")")))
                node->at = at;
        } else if (sees(p, "[")) {
            node = subscript(p, node);
        } else if (accept(p, ".")) {
            node = p->lexer.kind == TDB_TOKEN_NAME
                       ? add(p, take(p, TDB_SYNTAX_ATTRIBUTE), node)
                       : refuse(p, TDB_ESYNTAX, "expected a name after '.'");
        } else {
            return node;
        }
    }
}

static bool sees_operator(const parser *p, level *found)
{
    static const struct {
        const char *word;
        level level;
    } operators[] = {{"or", OR},     {"and", AND},    {"==", COMPARE}, {"!=", COMPARE},
                     {"<", COMPARE}, {"<=", COMPARE}, {">", COMPARE},  {">=", COMPARE},
                     {"|", BIT_OR},  {"^", BIT_XOR},  {"&", BIT_AND},  {"<<", SHIFT},
                     {">>", SHIFT},  {"+", SUM},      {"-", SUM},      {"*", PRODUCT},
                     {"/", PRODUCT}, {"//", PRODUCT}, {"%", PRODUCT},  {"@", PRODUCT},
                     {"**", POWER}};
    for (size_t i = 0; i < TDB_COUNT_OF(operators); i++)
        if (sees(p, operators[i].word)) {
            *found = operators[i].level;
            return true;
        }
    return false;
}

static tdb_syntax *operand(parser *p, level loosest)
{
    bool negates = loosest <= NOT && sees(p, "not");
    if (!negates && !sees(p, "-") && !sees(p, "+") && !sees(p, "~"))
        return postfix(p);
    tdb_syntax *node = take(p, TDB_SYNTAX_UNARY);
    return add(p, node, expression(p, negates ? NOT : SIGN));
}

static tdb_syntax *expression(parser *p, level loosest)
{
    if (++p->nesting > MOST_NESTING)
        return refuse(p, TDB_ELIMIT, "this is nested over 200 levels deep");
    tdb_syntax *left = operand(p, loosest);
    bool compared = false;
    for (level own; sees_operator(p, &own) && own >= loosest; compared |= own == COMPARE) {
        if (compared && own == COMPARE)
            return refuse(p, TDB_ESYNTAX,
                          "comparisons do not chain; write (a < b) & (b < c), with the brackets");
        left = add(p, take(p, TDB_SYNTAX_BINARY), left);
        left = add(p, left, expression(p, own == POWER ? SIGN : own + 1));
    }
    p->nesting--;
    return left;
}

/* Whether the current word starts a statement, and is not a tensor of that name. */
static bool sees_statement(const parser *p, const char *word)
{
    tdb_lexer ahead = p->lexer;
    if (!sees(p, word) || tdb_lexer_advance(&ahead))
        return false;
    if (ahead.kind != TDB_TOKEN_SYMBOL)
        return !ends_statement(&ahead);
    return !strcmp(word, "assert") && strchr("([-+~", *ahead.text) && !ahead.text[1];
}

static tdb_syntax *assignment(parser *p, tdb_syntax *target)
{
    const char *symbol = p->lexer.text;
    size_t length = strlen(symbol);
    if (p->lexer.kind != TDB_TOKEN_SYMBOL || symbol[length - 1] != '=')
        return target;
    tdb_syntax *node = add(p, take(p, TDB_SYNTAX_ASSIGN), target);
    if (node && !(node->text = tdb_arena_text(p->lexer.arena, symbol, length - 1)))
        stick(p, TDB_ENOMEM);
    return add(p, node, values(p));
}

static tdb_syntax *name(parser *p)
{
    const bool named = p->lexer.kind == TDB_TOKEN_NAME || p->lexer.kind == TDB_TOKEN_QUOTED_NAME;
    return named ? atom(p) : refuse(p, TDB_ESYNTAX, "expected a name");
}

static tdb_syntax *statement(parser *p)
{
    if (sees_statement(p, "let")) {
        advance(p);
        tdb_syntax *node = make(p, TDB_SYNTAX_LET);
        node = add(p, node, one_or_tuple(p, name));
        return accept(p, "=") ? add(p, node, values(p)) : refuse(p, TDB_ESYNTAX, "expected '='");
    }
    bool deletes = sees_statement(p, "del");
    if (!deletes && !sees_statement(p, "assert"))
        return assignment(p, values(p));
    tdb_syntax *node = take(p, deletes ? TDB_SYNTAX_DEL : TDB_SYNTAX_ASSERT);
    do
        node = add(p, node, value(p));
    while (node && (deletes || node->count < 2) && accept(p, ","));
    return node;
}

tdb_status tdb_parse_script(const char *source, tdb_arena *arena, tdb_syntax **script)
{
    parser p = {{source, source, arena}};
    advance(&p);
    *script = make(&p, TDB_SYNTAX_SCRIPT);
    while (p.lexer.kind != TDB_TOKEN_END) {
        if (p.lexer.kind != TDB_TOKEN_NEWLINE)
            add(&p, *script, statement(&p));
        if (p.lexer.kind == TDB_TOKEN_NEWLINE)
            advance(&p);
        else if (p.lexer.kind != TDB_TOKEN_END && !p.status) {
            refuse(&p, TDB_ESYNTAX, "expected an operator or the end of the statement");
            return tdb_detailed(TDB_DETAIL_NO_OPERATOR, p.status);
        }
    }
    return p.status;
}

tdb_status tdb_parse_index(const char *source, tdb_arena *arena, tdb_syntax **index)
{
    parser p = {{source, source, arena}};
    advance(&p);
    *index =
        p.lexer.kind == TDB_TOKEN_END ? make(&p, TDB_SYNTAX_TUPLE) : one_or_tuple(&p, index_item);
    if (p.lexer.kind != TDB_TOKEN_END)
        refuse(&p, TDB_ESYNTAX, "expected ',' or the end of the indices");
    return p.status;
}
