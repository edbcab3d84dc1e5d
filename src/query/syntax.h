/* The language's text as a tree. It is Python's syntax, as far as it goes. */
#pragma once

#include "base/error.h"
#include "base/memory.h"

typedef enum tdb_token_kind {
    TDB_TOKEN_END,
    TDB_TOKEN_NEWLINE, /* or a semicolon */
    TDB_TOKEN_NAME,
    TDB_TOKEN_QUOTED_NAME,
    TDB_TOKEN_NUMBER,
    TDB_TOKEN_STRING,
    TDB_TOKEN_SYMBOL
} tdb_token_kind;

typedef struct tdb_lexer {
    const char *source, *next;
    tdb_arena *arena;
    int brackets; /* lines join inside them */

    /* The current token. `text` has no quotes or escapes, and lives in the arena or for ever. */
    tdb_token_kind kind;
    const char *at, *text;
} tdb_lexer;

tdb_status tdb_lexer_advance(tdb_lexer *lexer);

/* Add to the current message the line of `source` that holds `at`, with a mark under it. */
tdb_status tdb_error_locate(tdb_status status, const char *source, const char *at);

typedef enum tdb_syntax_kind {
    TDB_SYNTAX_NUMBER, /* text */
    TDB_SYNTAX_STRING,
    TDB_SYNTAX_NAME,
    TDB_SYNTAX_QUOTED_NAME,
    TDB_SYNTAX_OMITTED, /* a part of a slice */
    TDB_SYNTAX_ELLIPSIS,
    TDB_SYNTAX_TUPLE, /* items */
    TDB_SYNTAX_LIST,
    TDB_SYNTAX_DICT,  /* keywords */
    TDB_SYNTAX_SLICE, /* start, stop, step */
    TDB_SYNTAX_UNARY, /* text is the operator */
    TDB_SYNTAX_BINARY,
    TDB_SYNTAX_ATTRIBUTE, /* object; text is the name */
    TDB_SYNTAX_SUBSCRIPT, /* object, index; several indices are a tuple */
    TDB_SYNTAX_CALL,      /* function, arguments */
    TDB_SYNTAX_KEYWORD,   /* value; text is the name */

    TDB_SYNTAX_ASSIGN, /* target, value; text is the operator of `+=` and the like, or "" */
    TDB_SYNTAX_LET,    /* a name or a tuple of them, value */
    TDB_SYNTAX_DEL,    /* targets */
    TDB_SYNTAX_ASSERT, /* condition, and perhaps a message */
    TDB_SYNTAX_SCRIPT  /* statements */
} tdb_syntax_kind;

typedef struct tdb_syntax {
    tdb_syntax_kind kind;
    int depth;
    size_t count;
    const char *at, *text;
    struct tdb_syntax *first, *last, *next; /* children, and the next sibling */
} tdb_syntax;

static inline bool tdb_syntax_is_name(const tdb_syntax *node)
{
    return node->kind == TDB_SYNTAX_NAME || node->kind == TDB_SYNTAX_QUOTED_NAME;
}

/* The first target of a let or an assignment. The others follow it, up to tdb_targets_end(). */
static inline const tdb_syntax *tdb_targets(const tdb_syntax *statement)
{
    const tdb_syntax *left = statement->first;
    return left->kind == TDB_SYNTAX_TUPLE ? left->first : left;
}

static inline const tdb_syntax *tdb_targets_end(const tdb_syntax *statement)
{
    return statement->first->kind == TDB_SYNTAX_TUPLE ? NULL : statement->last;
}

tdb_status tdb_parse_script(const char *source, tdb_arena *arena, tdb_syntax **script);

/* What stands between the brackets of a subscript. */
tdb_status tdb_parse_index(const char *source, tdb_arena *arena, tdb_syntax **index);
