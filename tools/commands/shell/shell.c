/* tensordb shell. Between lines it is in one of three states:
 *
 *  NONE     No transaction. Each line gets its own, which recalls the let names of earlier lines
 *           from the versions that those saw; they are lazy, so that costs next to nothing.
 *  READING  After `begin read`.
 *  WRITING  After `begin`. Leaving rolls back. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "shell.h"

static void forget_lets(shell *s)
{
    for (let_line *line; (line = s->lets); free(line)) {
        s->lets = line->next;
        tdb_abort(line->reader);
    }
    names_free(&s->let_names);
}

tdb_status end_transaction(shell *s, bool keep)
{
    tdb_txn *txn = s->call.txn;
    tdb_scope_close(s->call.scope);
    s->call.scope = NULL;
    s->call.txn = NULL;
    if (s->state)
        forget_lets(s);
    s->state = NONE;
    if (keep && txn)
        return tdb_commit(txn);
    tdb_abort(txn);
    return TDB_OK;
}

tdb_status start_transaction(shell *s, tdb_access access)
{
    TRY(tdb_begin(s->call.db, access, &s->call.txn));
    tdb_status status = tdb_scope_open(s->call.txn, &s->call.scope);
    for (const let_line *line = s->lets; line && !status; line = line->next)
        status = tdb_scope_recall(s->call.scope, line->text, tdb_txn_state(line->reader));
    if (status && s->call.scope) {
        tdb_fail(status, "the let names are forgotten, as one no longer holds: %s", tdb_errmsg());
        forget_lets(s);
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
            at += 3;
            do {
                char name[TDB_MAX_NAME + 1];
                at += strspn(at, ", \t");
                snprintf(name, sizeof name, "%.*s", (int)name_length(at), at);
                if (*name || *at == '`')
                    names_add(&s->let_names, name);
                at += name_length(at);
                at += strspn(at, " \t");
            } while (*at == ',');
        }
        at = statement_end(at, NULL);
    }
    return s->let_names.count > before;
}

static tdb_status run_code(shell *s, char *text)
{
    return tdb_scope_exec(s->call.scope, text, print_result, NULL);
}

/* While the line's own transaction is open, so that its state is still there. */
static tdb_status pin_line(const shell *s, const char *text, let_line **line)
{
    if (!(*line = calloc(1, sizeof **line + strlen(text) + 1)))
        return out_of_memory();
    memcpy((*line)->text, text, strlen(text));
    return tdb_begin_in(s->call.db, tdb_txn_state(s->call.txn), &(*line)->reader);
}

static tdb_status run_alone(shell *s, tdb_access access, char *text)
{
    let_line *line = NULL, **end = &s->lets;
    TRY(start_transaction(s, access));
    tdb_status status = run_code(s, text);
    if (!status && !(status = check_interrupt()) && note_lets(s, text))
        status = pin_line(s, text, &line);
    const tdb_status ending = end_transaction(s, !status);
    if (status || ending) {
        tdb_abort(line ? line->reader : NULL);
        free(line);
        return status ? status : ending;
    }
    while (*end)
        end = &(*end)->next;
    *end = line;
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
    const tdb_status status = run_alone(s, TDB_READ, text);
    return status == TDB_EREADONLY ? run_alone(s, TDB_WRITE, text) : status;
}

/* A failure may be a slip for one of the shell's commands, or a habit from outside it. */
static tdb_status advise(tdb_status status, const char *text)
{
    char word[16];
    const char *best = NULL;
    text += strspn(text, " \t");
    size_t length = name_length(text);
    snprintf(word, sizeof word, "%.*s", (int)length, text);
    bool alone = !text[length + strspn(text + length, " \r")];
    bool before_name = text[length] == ' ' && is_name_char(text[length + 1]);
    if (!(status == TDB_ENOTFOUND && alone) && !(status == TDB_ESYNTAX && before_name))
        return status;
    if (!strcmp(word, "tensordb") || find_command(word))
        return tdb_fail(status, "'%s' is for outside the shell; type an expression, or help", word);
    for (const shell_word *w = shell_words; length > 3 && w->name; w++)
        best = nearer(word, best, w->name);
    return best && tdb_errdetail() != TDB_DETAIL_MISSPELLED
               ? tdb_fail(status, "'%s' is not a tensor or a command; did you mean %s?", word, best)
               : status;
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
        s->warned &= w && w->run == shell_quit;
        TRY(w ? run_word(s, w, rest) : advise(run_statements(s, text), text));
        text = next;
    }
    return TDB_OK;
}

/* At a terminal the user decides what comes next. A script stops, since its later lines may count
 * on the one that failed. */
static void recover(shell *s)
{
    if (caught_signal())
        note("interrupted");
    else
        complain();
    if (s->state && tdb_txn_status(s->call.txn)) {
        end_transaction(s, false);
        note("that write was partly done, so the whole transaction is rolled back");
    }
    s->ended |= !s->interactive;
}

static tdb_status converse(shell *s)
{
    tdb_status status = TDB_OK;
    while (!s->ended) {
        watch_signals(&s->call.options);
        char *line = caught_signal() ? NULL : prompt_read(s);
        status = TDB_OK;
        if (s->interactive && (!line || caught_signal()))
            fputc('\n', stderr);
        if (!caught_signal())
            status = line ? run_line(s, line) : shell_quit(s, "");
        free(line);
        if (caught_signal() && (!s->interactive || caught_signal() != SIGINT))
            return check_interrupt();
        if (status)
            recover(s);
        if (s->interactive && caught_signal() == SIGINT)
            forget_signal();
        clear_progress();
        fflush(stdout);
    }
    if (s->interactive)
        return TDB_OK;
    if (s->state == WRITING)
        return tdb_fail(TDB_EINVAL, "the transaction was not committed, so it is rolled back");
    return status ? tdb_fail(TDB_EINVAL, "the script stopped there") : TDB_OK;
}

static tdb_status run(const invocation *call)
{
    shell s = {*call, isatty(STDIN_FILENO)};
    bool is_new = !tdb_is_url(call->store) && access(call->store, F_OK);
    s.call.options.create = true;
    TRY(open_store(call, &s.call.options, &s.call.db));
    s.call.options.create = false;
    if (s.interactive)
        note("%s%s. Type help, or Tab to complete a name.", path_words(call->store).text,
             is_new ? " is a new store" : " is open");
    prompt_open(&s);
    tdb_status status = converse(&s);
    prompt_close(&s);
    end_transaction(&s, false);
    forget_lets(&s);
    (status || s.interactive ? tdb_close_unused : tdb_close)(s.call.db);
    return status;
}

const command shell_command = {
    .name = "shell",
    .arguments = "",
    .summary = "Type expressions, statements and transactions at a prompt",
    .details =
        "Each line commits at once, unless begin has opened a transaction, which commit or "
        "rollback ends. A mistake leaves the transaction open, but stops a script. ls, info, plot, "
        "explain, import, export and "
        "snapshot work here too. Tab completes names, and Ctrl-C stops the line that is running.",
    .examples = "  tensordb shell x.tdb\n"
                "  echo 'begin; a -= 1; max(a); rollback' | tensordb shell x.tdb\n",
    .run = run,
};
