/* The table of commands, and help. */
#include <stdlib.h>
#include <string.h>

#include "tool.h"

static const command *const commands[] = {&import_command,
                                          &query_command,
                                          &exec_command,
                                          &export_command,
                                          &ls_command,
                                          &info_command,
                                          &snapshot_command,
                                          &verify_command,
                                          &backup_command,
                                          &compact_command,
                                          NULL};

static void list_options(const option *options)
{
    for (const option *o = options; o && o->name; o++) {
        int width =
            printf("  %s%s%s%s%s", o->letter ? o->letter : "", o->letter ? ", " : "", o->name,
                   o->value && *o->value != '[' ? " " : "", o->value ? o->value : "");
        printf("%*s%s\n", width < 22 ? 22 - width : 1, "", o->help);
    }
}

static void show_overview(FILE *out)
{
    fprintf(out, "tensordb: dense and sparse tensors in one file, under transactions.\n\n"
                 "usage: tensordb COMMAND STORE ...\n\n");
    for (const command *const *c = commands; *c; c++)
        fprintf(out, "  %-9s %s\n", (*c)->name, (*c)->summary);
    fprintf(out, "\nTry:\n  tensordb import x.tdb data.npy --as a\n  tensordb query x.tdb 'mean(a, "
                 "axis=0)'\n"
                 "  tensordb query --help\n");
}

static void show_help(const command *c)
{
    printf("usage: tensordb %s STORE %s\n\n%s.\n\n", c->name, c->arguments, c->summary);
    list_options(c->options);
    list_options(common_options);
    printf("\nExamples:\n%s", c->examples);
}

static const command *find_command(const char *name)
{
    const command *const *c = commands;
    while (*c && strcmp((*c)->name, name) != 0)
        c++;
    return *c;
}

static tdb_status run(int count, char **args)
{
    bool helps = !strcmp(args[0], "help") || !strcmp(args[0], "--help") || !strcmp(args[0], "-h");
    if (helps && count == 1) {
        show_overview(stdout);
        return TDB_OK;
    }
    if (!strcmp(args[0], "--version")) {
        printf("tensordb %s (%s)\n", tdb_version(), tdb_isa());
        return TDB_OK;
    }
    /* The options that every command takes may also come before it. */
    int at = helps;
    while (at + 1 < count && !strncmp(args[at], "--", 2))
        at += strchr(args[at], '=') || at + 2 == count ? 1 : 2;
    invocation call = {find_command(args[at])};
    if (!call.command)
        return tdb_fail(WRONG_USAGE, "'%s' is not a command; tensordb --help lists them", args[at]);
    memmove(args + 1, args, (size_t)at * sizeof *args);
    tdb_status status = helps ? TDB_OK : parse_arguments(&call, count - 1, args + 1);
    if (helps || option_value(&call, "--help")) {
        show_help(call.command);
        return TDB_OK;
    }
    watch_signals(&call.options);
    if (call.store)
        guard_against_damage(call.store);
    return status ? status : call.command->run(&call);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return report(run(argc - 1, argv + 1));
    show_overview(stderr);
    return EXIT_USAGE;
}
