/* The table of commands, and finding the one that is meant. */
#include <string.h>
#include <unistd.h>

#include "tool.h"

const command *const commands[] = {
    &import_command,  &ls_command,     &info_command,   &query_command,   &plot_command,
    &explain_command, &exec_command,   &shell_command,  &export_command,  &snapshot_command,
    &diff_command,    &verify_command, &backup_command, &compact_command, NULL,
};

const command *find_command(const char *name)
{
    const command *const *c = commands;
    while (*c && strcmp((*c)->name, name) != 0)
        c++;
    return *c;
}

/* `next` is the argument after it, or NULL. */
static tdb_status refuse_command(const char *typed, const char *next)
{
    static const char *const synonyms[][2] = {
        {"list", "ls"},      {"describe", "info"}, {"show", "info"},    {"load", "import"},
        {"add", "import"},   {"dump", "export"},   {"save", "export"},  {"eval", "query"},
        {"get", "query"},    {"run", "exec"},      {"create", "exec"},  {"rm", "exec"},
        {"repl", "shell"},   {"open", "shell"},    {"check", "verify"}, {"version", "--version"},
        {"-v", "--version"}, {"-V", "--version"}};
    const char *best = NULL;
    if (next && find_command(next))
        return tdb_fail(WRONG_USAGE, "the command comes first: tensordb %s %s ...", next, typed);
    for (const command *const *c = commands; *c; c++)
        best = nearer(typed, best, (*c)->name);
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++)
        best = strcmp(typed, synonyms[i][0]) ? best : synonyms[i][1];
    if (best)
        return tdb_fail(WRONG_USAGE, "'%s' is not a command; did you mean '%s'?", typed, best);
    if (!access(typed, F_OK))
        return tdb_fail(WRONG_USAGE, "a command comes first, such as: tensordb %s %s%s",
                        next ? "query" : "shell", typed, next ? " EXPR" : "");
    return tdb_fail(WRONG_USAGE, "'%s' is not a command; tensordb --help lists them", typed);
}

static bool asks_for_help(const char *arg)
{
    return !strcmp(arg, "--help") || !strcmp(arg, "-h");
}

static tdb_status run_command(int count, char **args, bool helps)
{
    /* The options that every command takes may also come before it. */
    int at = 0;
    while (at + 1 < count && !strncmp(args[at], "--", 2))
        at += strchr(args[at], '=') || at + 2 == count || find_command(args[at + 1]) ? 1 : 2;
    invocation call = {find_command(args[at])};
    if (!call.command)
        return refuse_command(args[at], args[at + 1]);
    for (int i = 0; i < count && strcmp(args[i], "--") != 0; i++)
        helps |= asks_for_help(args[i]);
    if (helps) {
        show_help(call.command);
        return TDB_OK;
    }
    memmove(args + 1, args, (size_t)at * sizeof *args);
    TRY(parse_arguments(&call, count - 1, args + 1));
    watch_signals(&call.options);
    return call.command->run(&call);
}

static tdb_status run(int count, char **args)
{
    bool helps = !strcmp(args[0], "help") || asks_for_help(args[0]);
    if (helps && count == 1)
        show_overview(stdout);
    else if (!strcmp(args[0], "--version"))
        printf("tensordb %s (%s)\n", tdb_version(), tdb_isa());
    else if (!strcmp(args[0], "--manual"))
        show_manual();
    else if (!strcmp(args[0], "--complete"))
        complete_arguments(count - 1, args + 1);
    else
        return run_command(count - helps, args + helps, helps);
    return TDB_OK;
}

int main(int argc, char **argv)
{
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ); /* whole lines, also among other processes' */
    if (argc > 1)
        return report(run(argc - 1, argv + 1));
    show_overview(stderr);
    return EXIT_USAGE;
}
