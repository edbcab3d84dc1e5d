/* The shell: shell.c runs what prompt.c reads, and scan.c finds its way through the text. */
#pragma once

#include "tool.h"

typedef struct shell {
    invocation call; /* its db is open throughout; txn and scope last for a line or until commit */
    bool interactive, ended;
    enum { NONE, READING, HOLDING, WRITING } state; /* see shell.c */
    bool warned;                                    /* that leaving would roll back */
    names lets;      /* the lines that made let names outside a transaction */
    names let_names; /* for completion */
} shell;

/* The shell's own commands, beside those of the tool that it passes on. */
typedef struct shell_word {
    const char *name, *help;
    tdb_status (*run)(shell *s, char *rest);
} shell_word;

extern const shell_word shell_words[]; /* ends with an empty one */

/* prompt.c */
void prompt_open(shell *s);
void prompt_close(const shell *s);

/* The next line, with those that continue it, for the caller to free; NULL at the end of input. */
char *prompt_read(shell *s);

/* scan.c */
bool is_name_char(char c);
size_t name_length(const char *text);

/* The semicolon or newline that ends the statement at `text`, or the end of the text. `unfinished`,
 * unless NULL, says whether a bracket or a backslash there asks for another line. */
char *statement_end(char *text, bool *unfinished);

/* The shell's command that `text` starts with, or NULL; *rest is then what follows it. */
const shell_word *leading_word(char *text, char **rest);
