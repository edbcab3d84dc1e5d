/* The shell: shell.c runs what prompt.c reads, and scan.c finds its way through the text. */
#pragma once

#include "tool.h"

/* A line that made let names outside a transaction, and a reader that pins what it saw. */
typedef struct let_line {
    struct let_line *next;
    tdb_txn *reader;
    char text[];
} let_line;

typedef struct shell {
    invocation call; /* its db is open throughout; txn and scope last for a line or until commit */
    bool interactive, ended;
    enum { NONE, READING, WRITING } state; /* see shell.c */
    bool warned;                           /* that leaving would roll back */
    let_line *lets;
    names let_names; /* for completion */
} shell;

/* shell.c */
tdb_status start_transaction(shell *s, tdb_access access);
tdb_status end_transaction(shell *s, bool keep);

/* words.c. A word without `run` is one of the tool's commands. */
typedef struct shell_word {
    const char *name, *help;
    tdb_status (*run)(shell *s, char *rest);
} shell_word;

extern const shell_word shell_words[]; /* ends with an empty one */

tdb_status run_word(shell *s, const shell_word *w, char *rest);
tdb_status shell_quit(shell *s, char *rest);

/* prompt.c */
void prompt_open(shell *s);
void prompt_close(const shell *s);

/* The next line, with those that continue it, for the caller to free; NULL at the end of input. */
char *prompt_read(shell *s);

/* scan.c */
bool is_name_char(char c);
size_t name_length(const char *text);

typedef struct scan {
    int depth;       /* of brackets */
    bool unfinished; /* a bracket or a backslash asks for another line */
} scan;

/* The semicolon or newline that ends the statement at `text`, or the end of the text. `state` is
 * NULL at the start of a statement, or carries a scan on from the line before. */
char *statement_end(char *text, scan *state);

/* The shell's command that `text` starts with, or NULL; *rest is then what follows it. */
const shell_word *leading_word(char *text, char **rest);
