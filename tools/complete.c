/* What a word of the command line could become. tensordb.bash asks, and falls back on files. */
#include <string.h>

#include "tool.h"

static bool offer(void *typed, const char *candidate)
{
    return strncmp(candidate, typed, strlen(typed)) != 0 || puts(candidate) != EOF;
}

static bool offer_snapshot(void *typed, const tdb_snapshot *snapshot)
{
    return offer(typed, snapshot->name);
}

static tdb_status offer_snapshots(tdb_txn *txn, const invocation *call, void *typed)
{
    (void)call;
    return tdb_snapshot_list(txn, offer_snapshot, typed);
}

static tdb_status offer_tensors(tdb_txn *txn, const invocation *call, void *typed)
{
    (void)call;
    return tdb_list(txn, offer, typed);
}

static void offer_options(char *typed, const option *options)
{
    for (const option *o = options; o && o->name; o++)
        offer(typed, o->name);
}

void complete_arguments(int count, char **args)
{
    if (count == 0)
        return;
    char *typed = args[count - 1];
    if (count == 1 || !strcmp(args[0], "help")) {
        for (const command *const *c = commands; *c; c++)
            offer(typed, (*c)->name);
        return;
    }
    invocation call = {find_command(args[0])};
    const command *c = call.command;
    const option *wanting = NULL; /* a value */
    int plain = 0;
    for (int i = 1; c && i < count - 1; i++) {
        const option *o = wanting ? NULL : find_option(c, args[i]);
        if (!o && !wanting && !plain++)
            call.store = args[i];
        wanting = o && o->value && *o->value != '[' ? o : NULL;
    }
    if (wanting && !strcmp(wanting->name, "--dtype")) {
        for (tdb_dtype dtype = TDB_BOOL; tdb_dtype_name(dtype); dtype++)
            offer(typed, tdb_dtype_name(dtype));
    } else if (c && !wanting && *typed == '-') {
        offer_options(typed, c->options);
        offer_options(typed, common_options);
    } else if (call.store && wanting) {
        if (!strcmp(wanting->name, "--at"))
            with_reader(&call, offer_snapshots, typed);
    } else if (call.store && !strcmp(c->name, "snapshot")) {
        with_reader(&call, offer_snapshots, typed);
    } else if (call.store && (takes_code(c) || strstr(c->arguments, "NAME")) &&
               (plain > 1 || strncmp(c->arguments, "FILE", 4) != 0)) {
        with_reader(&call, offer_tensors, typed);
    }
}
