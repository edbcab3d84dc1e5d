/* Reading the shell's lines: at a terminal with editing, history and completion. */
#include <editline/readline.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shell.h"

enum { HISTORY_LINES = 1000 };

/* libedit's callbacks take no context. */
static shell *current;
static char history_path[PATH_MAX];
static char *held_back; /* a command that was typed where a bracket was still open */

typedef struct completion {
    const char *typed;
    size_t length;
    int lead;     /* how far before `typed` libedit's word starts; negative if it starts inside */
    bool quoting; /* whether to offer names in backticks */
    names found;
} completion;

static bool offer(completion *c, const char *before, const char *name, size_t length,
                  const char *after)
{
    if (length < c->length || strncmp(name, c->typed, c->length) != 0)
        return true;
    char whole[4 * TDB_MAX_NAME];
    int lead = c->lead > 0 ? c->lead : 0;
    snprintf(whole, sizeof whole, "%.*s%s%.*s%s", lead, c->typed - lead, before, (int)length, name,
             after);
    return names_add(&c->found, whole + (lead - c->lead));
}

static bool offer_function(void *c, const tdb_signature *signature)
{
    return offer(c, "", signature->name, strlen(signature->name), "(");
}

static bool offer_any_tensor(void *c, const char *name)
{
    return offer(c, "", name, strlen(name), ((completion *)c)->quoting ? "`" : "");
}

static bool offer_tensor(void *context, const char *name)
{
    completion *c = context;
    const char *quote = c->quoting ? "`" : "";
    bool identifier = !name[name_length(name)] && (*name < '0' || *name > '9');
    return identifier == c->quoting || offer(c, quote, name, strlen(name), quote);
}

static tdb_status list_any(tdb_txn *txn, const invocation *call, void *c)
{
    (void)call;
    return tdb_list(txn, offer_any_tensor, c);
}

/* A name that needs backticks is offered only if no other fits, as the two have no common start. */
static tdb_status list_for_code(tdb_txn *txn, const invocation *call, void *context)
{
    completion *c = context;
    (void)call;
    TRY(tdb_list(txn, offer_tensor, c));
    c->quoting = true;
    return c->found.count ? TDB_OK : tdb_list(txn, offer_tensor, c);
}

static tdb_status find_in_code(completion *c, bool first, bool member)
{
    static const char *const members[] = {"shape", "ndim", "size", "dtype", "dims", "attrs", NULL};
    if (c->length || member)
        TRY(tdb_signature_list(offer_function, c));
    for (const char *const *m = members; member && *m; m++)
        offer(c, "", *m, strlen(*m), "");
    if (member)
        return TDB_OK;
    for (const shell_word *w = shell_words; first && c->length && w->name; w++)
        offer(c, "", w->name, strlen(w->name), "");
    for (size_t i = 0; i < current->let_names.count; i++)
        offer(c, "", current->let_names.items[i], strlen(current->let_names.items[i]), "");
    return with_reader(&current->call, list_for_code, c);
}

static completion candidates;

static char *next_candidate(const char *text, int state)
{
    (void)text, (void)state;
    return candidates.found.count ? candidates.found.items[--candidates.found.count] : NULL;
}

typedef enum place { IN_CODE, IN_BACKTICKS, AT_NAME, AT_FILE } place;

static place place_of_cursor(void)
{
    char *rest;
    const shell_word *w = leading_word(rl_line_buffer, &rest);
    const command *c =
        w && rest <= rl_line_buffer + rl_point && rest[-1] == ' ' ? find_command(w->name) : NULL;
    if (c && c->takes != CODE)
        return c->takes == FILES || c->takes == A_FILE_THEN_TENSORS ? AT_FILE : AT_NAME;
    bool quoted = false;
    for (int i = 0; i < rl_point; i++)
        quoted ^= rl_line_buffer[i] == '`';
    return quoted ? IN_BACKTICKS : IN_CODE;
}

static bool continues_word(place at, char c)
{
    return at == IN_CODE ? is_name_char(c) : c != (at == IN_BACKTICKS ? '`' : ' ');
}

static char **complete(const char *text, int start, int end)
{
    const char *line = rl_line_buffer;
    const place at = place_of_cursor();
    rl_completion_append_character = '\0';
    if (at == AT_FILE)
        return NULL; /* libedit knows those */
    int from = end;
    while (from && continues_word(at, line[from - 1]))
        from--;
    candidates = (completion){line + from, (size_t)(end - from), from - start, at == IN_BACKTICKS};
    tdb_status status = at == IN_CODE
                            ? find_in_code(&candidates, !from, from && line[from - 1] == '.')
                            : with_reader(&current->call, list_any, &candidates);
    rl_attempted_completion_over = 1;
    char **matches = status ? NULL : rl_completion_matches(text, next_candidate);
    names_free(&candidates.found);
    return matches;
}

void prompt_open(shell *s)
{
    const char *chosen = getenv("TENSORDB_HISTORY"), *home = getenv("HOME");
    current = s;
    if (!s->interactive)
        return;
    if (chosen || home)
        snprintf(history_path, sizeof history_path, chosen ? "%s" : "%s/.tensordb_history",
                 chosen ? chosen : home);
    struct stat facts;
    if (!stat(history_path, &facts) && !S_ISREG(facts.st_mode))
        *history_path = '\0'; /* libedit would change the mode of /dev/null */
    setlocale(LC_CTYPE, "");
    rl_readline_name = "tensordb";
    rl_outstream = isatty(STDOUT_FILENO) ? stdout : stderr;
    rl_attempted_completion_function = complete;
    rl_basic_word_break_characters = " \t\n\"'`@*()+=[]{}|&:;,<>";
    using_history();
    stifle_history(HISTORY_LINES);
    read_history(history_path);
}

void prompt_close(const shell *s)
{
    if (s->interactive)
        clear_history();
    free(held_back);
}

static char *read_line(const shell *s, bool continuing)
{
    char *line = held_back, prompt[64];
    size_t capacity = 0;
    held_back = NULL;
    if (line)
        return line;
    if (s->interactive) {
        const char *marker = s->state == READING ? "(read)" : s->state ? "*" : "";
        snprintf(prompt, sizeof prompt, "%s%s> ", continuing ? "     ..." : "tensordb", marker);
        return readline(prompt);
    }
    ssize_t length = getline(&line, &capacity, stdin);
    if (length < 0 || caught_signal()) {
        free(line);
        return NULL;
    }
    for (ssize_t i = 0; i < length; i++) /* a NUL must be refused, and not end the line early */
        line[i] = (char)(line[i] ? line[i] : '\1');
    line[length - (line[length - 1] == '\n')] = '\0';
    return line;
}

static bool needs_more(char *line, scan *state)
{
    for (char *end; *(end = statement_end(line, state));)
        line = end + 1;
    return state->unfinished;
}

static void remember(const char *text)
{
    const HIST_ENTRY *last = history_get(history_base + history_length - 1);
    if (!*text || (last && !strcmp(last->line, text)))
        return;
    add_history(text);
    write_history(history_path);
}

/* A forgotten bracket must not swallow the commit after it, and an empty line gives up on it. */
static char *read_continuation(const shell *s)
{
    char *line = read_line(s, true), *rest;
    if (line && leading_word(line, &rest) && !rest[strspn(rest, "; \r")])
        held_back = line;
    else if (line && s->interactive && !*line)
        free(line);
    else
        return line;
    return NULL;
}

char *prompt_read(shell *s)
{
    char *line = read_line(s, false), *text = NULL;
    size_t length;
    scan state = {0};
    FILE *joined = line && needs_more(line, &state) ? open_memstream(&text, &length) : NULL;
    if (joined) {
        fputs(line, joined);
        for (free(line); state.unfinished && (line = read_continuation(s)); free(line)) {
            fprintf(joined, "\n%s", line);
            needs_more(line, &state);
        }
        fclose(joined);
        line = text;
    }
    if (line && s->interactive)
        remember(line);
    return line;
}
