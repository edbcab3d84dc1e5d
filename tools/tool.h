/* The tensordb command. Each of its commands is in commands/, and the files beside this one serve
 * them all. It sees the library only through tensordb.h. */
#pragma once

#include <stdio.h>

#include <tensordb.h>

enum { EXIT_USAGE = 2, MOST_OPTIONS = 24, ANY_NUMBER = -1 };

/* A command's failure is a tdb_status, or this for wrong usage, with tdb_errmsg() set. */
#define WRONG_USAGE ((tdb_status)64)

#define TRY(call)                       \
    do {                                \
        tdb_status try_status = (call); \
        if (try_status)                 \
            return try_status;          \
    } while (0)

static inline tdb_status out_of_memory(void)
{
    return tdb_fail(TDB_ENOMEM, "out of memory");
}

static inline bool is_complex(tdb_dtype dtype)
{
    return dtype == TDB_COMPLEX64 || dtype == TDB_COMPLEX128;
}

static inline bool is_float(tdb_dtype dtype)
{
    return dtype == TDB_FLOAT16 || dtype == TDB_BFLOAT16 || dtype == TDB_FLOAT32 ||
           dtype == TDB_FLOAT64;
}

typedef struct option {
    const char *name, *letter; /* "--output", "-o" or NULL */
    const char *value;         /* "FILE"; "[=DIM]" if optional; NULL if it takes none */
    const char *help;
} option;

static inline bool needs_value(const option *o)
{
    return o->value && *o->value != '[';
}

#define AT_OPTION                                            \
    {                                                        \
        "--at", NULL, "SNAPSHOT", "read the store as it was" \
    }

typedef struct invocation {
    const struct command *command;
    const char *store;
    int count; /* the arguments after the store */
    char **args;
    struct {
        const option *option;
        const char *value;
    } given[MOST_OPTIONS];
    int given_count;
    tdb_options options;
    tdb_db *db;       /* within with_reader() and with_writer() */
    tdb_txn *txn;     /* the shell's transaction, if it runs the command in one, */
    tdb_scope *scope; /* and its let names */
} invocation;

/* What follows the store. CODE is an expression or statements. */
typedef enum argument_kind { FILES, CODE, TENSORS, A_FILE_THEN_TENSORS, A_SNAPSHOT } argument_kind;

typedef struct command {
    const char *name, *arguments, *summary;
    const char *details; /* a paragraph; may be NULL */
    const char *examples;
    argument_kind takes;
    int least, most;       /* arguments after the store */
    const option *options; /* ends with an empty one; may be NULL */
    tdb_status (*run)(const invocation *call);
} command;

extern const command import_command, ls_command, info_command, query_command, plot_command,
    explain_command, exec_command, shell_command, export_command, snapshot_command, diff_command,
    verify_command, backup_command, compact_command;

/* main.c */
extern const command *const commands[]; /* ends with NULL */
const command *find_command(const char *name);

/* help.c */
void show_overview(FILE *out);
void show_help(const command *c);
void show_manual(void);

/* spelling.c: of `best`, which may be NULL, and `candidate`, which `typed` is nearer to. */
const char *nearer(const char *typed, const char *best, const char *candidate);

/* complete.c: for bash, print what the last of these words could become. */
void complete_arguments(int count, char **args);

/* options.c */
extern const option common_options[];
tdb_status parse_arguments(invocation *call, int count, char **args);
const option *find_option(const command *c, const char *arg);

/* The option's value, "" if it has none, or NULL if it was not given. */
const char *option_value(const invocation *call, const char *name);

/* For one whose value ends in ",...", which may be repeated: all its values, with commas between,
 * or NULL. The caller frees it. */
tdb_status option_list(const invocation *call, const char *name, char **list);

tdb_status parse_lengths(const char *name, const char *text, int *count, int64_t *lengths);

/* session.c: run `work` in one transaction, which commits if it succeeds. A writer may make the
 * store, which a failure then removes again. A reader honours --at. */
typedef tdb_status transaction_fn(tdb_txn *txn, const invocation *call, void *context);
tdb_status with_reader(const invocation *call, transaction_fn *work, void *context);
tdb_status with_writer(const invocation *call, bool create, transaction_fn *work, void *context);

/* tdb_open(), with advice in its message. */
tdb_status open_store(const invocation *call, const tdb_options *options, tdb_db **db);
tdb_status open_to_read(const invocation *call, tdb_db **db);

/* The expression that is the first argument. */
tdb_expr *argument_expr(tdb_txn *txn, const invocation *call);

/* names.c: strings that are owned, in order of arrival; all zero is empty. */
typedef struct names {
    char **items;
    size_t count;
} names;

bool names_add(void *list, const char *name); /* a tdb_text_fn */
void names_free(names *list);

/* The tensors that the arguments from `first` on name, or else all that start with `prefix`. An
 * argument may also be a wildcard pattern, or a group that ends in '/'. All of them exist. */
tdb_status chosen_tensors(tdb_txn *txn, const invocation *call, int first, const char *prefix,
                          names *list);

/* progress.c */

/* Make signals stop the work, and show its progress. Call it again for each new piece. */
void watch_signals(tdb_options *options);
int caught_signal(void); /* or 0 */
void forget_signal(void);
tdb_status check_interrupt(void);
void clear_progress(void);

/* terminal.c */

/* Write text that may come from a user's data: control characters are shown, not obeyed. */
void put_safely(FILE *out, const char *text);
bool print_result(void *unused, const char *text); /* a tdb_text_fn onto standard output */
bool in_mid_line(void); /* whether print_result() has left a line unfinished */

/* A line on standard error; complain() gives the latest failure. */
TDB_PRINTF(1) void note(const char *format, ...);
void complain(void);

/* Say how the command ended, and return its exit status. */
int report(tdb_status status);

bool is_screen(FILE *stream); /* a terminal that obeys escape sequences */
bool has_colour(FILE *stream);
void screen_size(FILE *stream, int *columns, int *rows);
int count_letters(const char *text);

/* Returned by value, for use among the arguments of printf. */
typedef struct words {
    char text[TDB_MAX_RANK * 22 + 4];
} words;

words shape_words(int rank, const int64_t *shape);
words size_words(double bytes);
words path_words(const char *path); /* without the query of a URL, which may be a signature */

/* labels.c */

/* An attribute of what `x` is a selection of, if it is a string; else "". */
words attribute_words(tdb_expr *x, const char *key);
bool holds_dates(tdb_expr *x);

/* NULL if the axis has none. */
tdb_expr *labels_of(tdb_expr *x, int axis);

/* Each cell of a short vector, with dates as dates. */
tdb_status label_words(tdb_expr *labels, words *out);
