/* The shell's commands: its own, and those of the tool that it passes on. */
#include <histedit.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "shell.h"

/* "begin transaction" and the like mean the same. */
static tdb_status check_bare(const char *word, const char *rest)
{
    if (!*rest || !strcasecmp(rest, "transaction"))
        return TDB_OK;
    return tdb_fail(WRONG_USAGE, "'%s' has no meaning after %s; see help", rest, word);
}

static tdb_status begin(shell *s, char *rest)
{
    bool reads = !strcasecmp(rest, "read");
    TRY(reads ? TDB_OK : check_bare("begin", rest));
    if (s->state)
        return tdb_fail(WRONG_USAGE, "a transaction is open already; commit or rollback ends it");
    tdb_status status = start_transaction(s, reads ? TDB_READ : TDB_WRITE);
    s->state = status ? NONE : reads ? READING : WRITING;
    return status;
}

static tdb_status finish(shell *s, const char *rest, bool keep)
{
    TRY(check_bare(keep ? "commit" : "rollback", rest));
    if (!s->state)
        return tdb_fail(WRONG_USAGE,
                        "no transaction is open; until you type begin, each line commits at once");
    return end_transaction(s, keep);
}

static tdb_status commit(shell *s, char *rest)
{
    return finish(s, rest, true);
}

static tdb_status rollback(shell *s, char *rest)
{
    return finish(s, rest, false);
}

tdb_status shell_quit(shell *s, char *rest)
{
    TRY(strcmp(rest, "()") ? check_bare("quit", rest) : TDB_OK);
    s->ended = s->state != WRITING || !s->interactive || s->warned;
    if (!s->ended)
        note("a transaction is open: commit it, or leave once more to roll it back");
    s->warned = true;
    return TDB_OK;
}

static bool show_if_containing(void *wanted, const tdb_signature *signature)
{
    return !strstr(signature->name, wanted) || printf("  %s\n", signature->text) > 0;
}

static tdb_status help(shell *s, char *rest)
{
    (void)s;
    rest += *rest == '(';
    rest[name_length(rest)] = '\0';
    if (find_command(rest)) {
        show_help(find_command(rest));
        puts("\nIn the shell, leave out tensordb, the store, and the quotes around an expression.");
        return TDB_OK;
    }
    if (*rest)
        return tdb_signature_list(show_if_containing, strcmp(rest, "functions") ? rest : "");
    puts("Type an expression to print it, or a statement to run it:\n\n"
         "  mean(a, axis=0)    b = a * 2    a[0, :5] = 0    let m = a.T    del b\n");
    for (const shell_word *w = shell_words; w->name; w++)
        if (w->help || find_command(w->name))
            printf("  %-9s %s\n", w->name, w->help ? w->help : find_command(w->name)->summary);
    return TDB_OK;
}

/* An expression needs no quotes here: it runs up to the first option. */
static char *cut_expression(const command *c, char *text)
{
    for (char *at = text; (at = strstr(at, " -")); at++) {
        char word[32];
        snprintf(word, sizeof word, "%.*s", (int)strcspn(at + 1, " "), at + 1);
        if (find_option(c, word) || word[1] == '-') {
            *at = '\0';
            return at + 1;
        }
    }
    return text + strlen(text);
}

static tdb_status run_words(shell *s, invocation *call, char *expression, int count,
                            const char **given)
{
    char **args = calloc((size_t)count + 2, sizeof *args);
    if (!args)
        return out_of_memory();
    int first = expression && *expression ? 2 : 1;
    args[0] = (char *)s->call.store;
    args[1] = expression;
    memcpy(args + first, given, (size_t)count * sizeof *args);
    tdb_status status = parse_arguments(call, first + count, args);
    bool needs_lets = !status && !s->state && expression;
    if (needs_lets)
        status = start_transaction(s, TDB_READ);
    call->txn = s->call.txn;
    call->scope = s->call.scope;
    size_t mark = call->txn ? tdb_mark(call->txn) : 0;
    if (!status && option_value(call, "--help"))
        show_help(call->command);
    else if (!status)
        status = call->command->run(call);
    if (call->txn)
        tdb_rewind(call->txn, mark);
    if (needs_lets)
        end_transaction(s, false);
    free(args);
    return status;
}

static tdb_status pass_on(shell *s, const command *c, char *rest)
{
    invocation call = {c, .options = s->call.options, .db = s->call.db};
    char *expression = c->takes == CODE ? rest : NULL;
    Tokenizer *splitter = tok_init(NULL);
    const char **given;
    int count;
    if (!splitter)
        return out_of_memory();
    tdb_status status =
        tok_str(splitter, expression ? cut_expression(c, rest) : rest, &count, &given)
            ? tdb_fail(WRONG_USAGE, "a quote is never closed")
            : run_words(s, &call, expression, count, given);
    tok_end(splitter);
    return status;
}

const shell_word shell_words[] = {
    {"begin", "Open a transaction; begin read opens one that only reads", begin},
    {"commit", "Make its changes durable and visible", commit},
    {"rollback", "Discard its changes", rollback},
    {"ls"},
    {"info"},
    {"plot"},
    {"explain"},
    {"import"},
    {"export"},
    {"snapshot"},
    {"help", "Describe a command or a function; help functions lists them", help},
    {"quit", "Leave, as exit and Ctrl-D do", shell_quit},
    {"exit", NULL, shell_quit},
    {NULL},
};

tdb_status run_word(shell *s, const shell_word *w, char *rest)
{
    size_t length = w->run ? strcspn(rest, "#") : strlen(rest);
    while (length && strchr(" \t\r", rest[length - 1]))
        length--;
    rest[length] = '\0';
    return w->run ? w->run(s, rest) : pass_on(s, find_command(w->name), rest);
}
