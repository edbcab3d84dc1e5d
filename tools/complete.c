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

static tdb_status offer_values(const invocation *call, const option *o, char *typed)
{
    if (!strcmp(o->name, "--format"))
        for (size_t i = 0; tdb_format_name(i); i++)
            offer(typed, tdb_format_name(i));
    if (!strcmp(o->name, "--at") && call->store)
        return with_reader(call, offer_snapshots, typed);
    if (!strcmp(o->name, "--dtype"))
        for (tdb_dtype dtype = TDB_BOOL; tdb_dtype_name(dtype); dtype++)
            offer(typed, tdb_dtype_name(dtype));
    return TDB_OK;
}

/* `given` counts the arguments after the store. */
static void offer_arguments(const invocation *call, int given, char *typed)
{
    const argument_kind takes = call->command->takes;
    if (takes == A_SNAPSHOT)
        with_reader(call, offer_snapshots, typed);
    else if (takes == CODE || takes == TENSORS || (takes == A_FILE_THEN_TENSORS && given))
        with_reader(call, offer_tensors, typed);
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
        wanting = o && needs_value(o) ? o : NULL;
    }
    if (wanting) {
        offer_values(&call, wanting, typed);
    } else if (c && *typed == '-') {
        offer_options(typed, c->options);
        offer_options(typed, common_options);
    } else if (call.store) {
        offer_arguments(&call, plain - 1, typed);
    }
}
