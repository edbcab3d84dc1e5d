/* tensordb shell. Between lines it is in one of four states:
 *
 *  NONE     No transaction. Each line gets its own, in which earlier let lines are run again; they
 *           are lazy, so that costs next to nothing.
 *  READING  After `begin read`.
 *  WRITING  After `begin`. Leaving rolls back.
 *  HOLDING  A line wrote while there were let names. Only an open transaction can keep the values
 *           that they had, so it stays open; since nobody asked for it, leaving commits. */
#include <histedit.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "shell.h"

static tdb_status end_transaction(shell *s, bool keep)
{
    tdb_txn *txn = s->call.txn;
    tdb_scope_close(s->call.scope);
    s->call.scope = NULL;
    s->call.txn = NULL;
    if (s->state) {
        names_free(&s->lets);
        names_free(&s->let_names);
    }
    s->state = NONE;
    if (keep && txn)
        return tdb_commit(txn);
    tdb_abort(txn);
    return TDB_OK;
}

static tdb_status start_transaction(shell *s, tdb_access access)
{
    TRY(tdb_begin(s->call.db, access, &s->call.txn));
    tdb_status status = tdb_scope_open(s->call.txn, &s->call.scope);
    for (size_t i = 0; !status && i < s->lets.count; i++)
        if ((status = tdb_scope_exec(s->call.scope, s->lets.items[i], NULL, NULL))) {
            tdb_fail(status, "the let names are forgotten, as one no longer holds: %s",
                     tdb_errmsg());
            names_free(&s->lets);
            names_free(&s->let_names);
        }
    if (status)
        end_transaction(s, false);
    return status;
}

/* Note the names that `text` has bound. Returns whether there are any. */
static bool note_lets(shell *s, char *text)
{
    size_t before = s->let_names.count;
    for (char *at = text; *at; at += *at != '\0') {
        at += strspn(at, " \t\r");
        if (name_length(at) == 3 && !strncmp(at, "let", 3) && strchr(" \t", at[3])) {
            char name[TDB_MAX_NAME + 1];
            at += 3 + strspn(at + 3, " \t");
            snprintf(name, sizeof name, "%.*s", (int)name_length(at), at);
            if (*name || *at == '`')
                names_add(&s->let_names, name);
        }
        at = statement_end(at, NULL);
    }
    return s->let_names.count > before;
}

static tdb_status run_code(shell *s, char *text)
{
    return tdb_scope_exec(s->call.scope, text, print_result, NULL);
}

static tdb_status write_alone(shell *s, char *text)
{
    TRY(start_transaction(s, TDB_WRITE));
    tdb_status status = run_code(s, text);
    if (status || (status = check_interrupt()) || !s->lets.count) {
        tdb_status ending = end_transaction(s, !status);
        return status ? status : ending;
    }
    s->state = HOLDING;
    note_lets(s, text);
    if (s->interactive)
        note("this began a transaction, in which the let names keep their values; commit ends it");
    return TDB_OK;
}

static tdb_status run_statements(shell *s, char *text)
{
    if (s->state) {
        tdb_status status = run_code(s, text);
        if (status == TDB_EREADONLY && s->state == READING)
            return tdb_fail(status, "begin read cannot write; end it with commit first");
        if (!status)
            note_lets(s, text);
        return status;
    }
    TRY(start_transaction(s, TDB_READ));
    tdb_status status = run_code(s, text);
    end_transaction(s, false);
    if (!status && note_lets(s, text) && !names_add(&s->lets, text))
        return tdb_fail(TDB_ENOMEM, "out of memory");
    return status == TDB_EREADONLY ? write_alone(s, text) : status;
}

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
    if (s->state == HOLDING)
        TRY(end_transaction(s, true));
    if (s->state)
        return tdb_fail(WRONG_USAGE, "a transaction is open already; commit or rollback ends it");
    tdb_status status = start_transaction(s, reads ? TDB_READ : TDB_WRITE);
    s->state = status ? NONE : reads ? READING : WRITING;
    s->ended = status && !s->interactive; /* the lines that follow count on it */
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

static tdb_status quit(shell *s, char *rest)
{
    TRY(strcmp(rest, "()") ? check_bare("quit", rest) : TDB_OK);
    s->ended = s->state != WRITING || !s->interactive || s->warned;
    if (!s->ended)
        note("a transaction is open: commit it, or leave once more to roll it back");
    s->warned = true;
    return TDB_OK;
}

static bool show_if_containing(void *wanted, const char *signature)
{
    const char *at = strstr(signature, wanted);
    return !at || at >= strchr(signature, '(') || printf("  %s\n", signature) > 0;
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
        return tdb_functions(show_if_containing, strcmp(rest, "functions") ? rest : "");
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
        return tdb_fail(TDB_ENOMEM, "out of memory");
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
    char *expression = takes_code(c) ? rest : NULL;
    Tokenizer *splitter = tok_init(NULL);
    const char **given;
    int count;
    if (!splitter)
        return tdb_fail(TDB_ENOMEM, "out of memory");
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
    {"help", "Explain a command or a function; help functions lists them", help},
    {"quit", "Leave, as exit and Ctrl-D do", quit},
    {"exit", NULL, quit},
    {NULL},
};

static tdb_status run_word(shell *s, const shell_word *w, char *rest)
{
    size_t length = w->run ? strcspn(rest, "#") : strlen(rest);
    while (length && strchr(" \t\r", rest[length - 1]))
        length--;
    rest[length] = '\0';
    return w->run ? w->run(s, rest) : pass_on(s, find_command(w->name), rest);
}

/* Statements that follow each other run together. A failure ends the line. */
static tdb_status run_line(shell *s, char *text)
{
    for (char *rest; *text && !s->ended;) {
        const shell_word *w = leading_word(text, &rest);
        char *end = statement_end(text, NULL), *unused;
        while (!w && *end && !leading_word(end + 1, &unused))
            end = statement_end(end + 1, NULL);
        char *next = end + (*end != '\0');
        *end = '\0';
        s->warned &= w && w->run == quit;
        TRY(w ? run_word(s, w, rest) : run_statements(s, text));
        text = next;
    }
    return TDB_OK;
}

/* At a terminal the user decides what comes next. A script goes on past a mistake, but not where
 * its later lines would run without the transaction or the check that they count on. */
static void recover(shell *s, tdb_status status)
{
    if (caught_signal())
        note("interrupted");
    else
        complain();
    bool lost = s->state && tdb_txn_status(s->call.txn);
    if (lost) {
        end_transaction(s, false);
        note("that write was partly done, so the whole transaction is rolled back");
    }
    s->ended |= !s->interactive && (lost || status == TDB_EASSERT);
}

static tdb_status converse(shell *s)
{
    size_t failures = 0;
    while (!s->ended) {
        watch_signals(&s->call.options);
        char *line = caught_signal() ? NULL : prompt_read(s);
        tdb_status status = TDB_OK;
        if (s->interactive && (!line || caught_signal()))
            fputc('\n', stderr);
        if (!caught_signal())
            status = line ? run_line(s, line) : quit(s, "");
        free(line);
        if (caught_signal() && (!s->interactive || caught_signal() != SIGINT))
            return check_interrupt();
        if (status)
            recover(s, status);
        if (s->interactive && caught_signal() == SIGINT)
            forget_signal();
        failures += status != TDB_OK;
        clear_progress();
        fflush(stdout);
    }
    if (s->interactive)
        return TDB_OK;
    if (s->state == WRITING)
        return tdb_fail(TDB_EINVAL, "the transaction was not committed, so it is rolled back");
    return failures ? tdb_fail(TDB_EINVAL, "%zu line%s failed", failures, failures == 1 ? "" : "s")
                    : TDB_OK;
}

static tdb_status run(const invocation *call)
{
    shell s = {*call, isatty(STDIN_FILENO)};
    bool is_new = access(call->store, F_OK);
    s.call.options.create = true;
    TRY(open_store(call, &s.call.options, &s.call.db));
    s.call.options.create = false;
    if (s.interactive)
        note("%s%s. Type help, or Tab to complete a name.", call->store,
             is_new ? " is a new store" : " is open");
    prompt_open(&s);
    tdb_status status = converse(&s);
    prompt_close(&s);
    tdb_status ending = end_transaction(&s, s.state == HOLDING && !caught_signal());
    names_free(&s.lets);
    names_free(&s.let_names);
    (status || s.interactive ? tdb_close_unused : tdb_close)(s.call.db);
    return ending ? ending : status;
}

const command shell_command = {
    "shell",
    "",
    "Type expressions, statements and transactions at a prompt",
    "  tensordb shell x.tdb\n"
    "  echo 'begin; a -= 1; max(a); rollback' | tensordb shell x.tdb\n",
    0,
    0,
    NULL,
    run,
    "Each line commits at once, unless begin has opened a transaction, which commit or rollback "
    "ends. A mistake leaves the transaction open. ls, info, plot, explain, import, export and "
    "snapshot work here too. Tab completes names, and Ctrl-C stops the line that is running."};
