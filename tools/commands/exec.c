/* tensordb exec */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tool.h"

static tdb_status read_script(const char *path, char **text)
{
    FILE *in = strcmp(path, "-") ? fopen(path, "re") : stdin;
    if (!in)
        return tdb_fail(TDB_EIO, "cannot open %s: %s", path, strerror(errno));
    size_t capacity = 0;
    ssize_t length = getdelim(text, &capacity, '\0', in);
    tdb_status status = TDB_OK;
    if (ferror(in) || !*text)
        status = tdb_fail(TDB_EIO, "cannot read %s: %s", path, strerror(errno));
    else if (length > 0 && (*text)[length - 1] == '\0')
        status = tdb_fail(TDB_EFORMAT, "%s is not UTF-8 text: it holds a NUL byte", path);
    else if (length < 0)
        **text = '\0';
    if (in != stdin)
        fclose(in);
    return status;
}

static tdb_status execute(tdb_txn *txn, const invocation *call, void *text)
{
    struct stat facts;
    tdb_status status = tdb_exec(txn, text);
    if (status && call->count && !stat(text, &facts) && S_ISREG(facts.st_mode))
        return tdb_fail(status, "%s is a file; to run it, use -f %s", call->args[0], call->args[0]);
    return status;
}

static tdb_status run(const invocation *call)
{
    const char *path = option_value(call, "--file");
    if (!path == !call->count)
        return tdb_fail(WRONG_USAGE, "give either statements or -f SCRIPT");
    if (!path && strcmp(call->args[0], "-") != 0)
        return with_writer(call, true, execute, call->args[0]);
    char *text = NULL;
    tdb_status status = read_script(path ? path : "-", &text);
    if (!status)
        status = with_writer(call, true, execute, text);
    free(text);
    return status;
}

static const option options[] = {
    {"--file", "-f", "SCRIPT", "read the statements from a file, or - for standard input"},
    {NULL},
};

const command exec_command = {
    .name = "exec",
    .arguments = "STATEMENTS | -f SCRIPT",
    .summary = "Run statements as one transaction: all take effect, or none",
    .details =
        "Statements are parted by semicolons or newlines: name = EXPR stores a tensor, a[i] = EXPR "
        "and "
        "a += EXPR change one, let name = EXPR names a value without storing it, del drops a "
        "tensor, "
        "and a failed assert rolls everything back. create, append, trim, resize, rechunk and "
        "rename are "
        "called as functions.",
    .examples = "  tensordb exec x.tdb 'b = sin(a) * 2; b.attrs[\"units\"] = \"K\"'\n"
                "  tensordb exec x.tdb 'a -= mean(a, axis=0); assert abs(mean(a)) < 1e-3'\n",
    .takes = CODE,
    .most = 1,
    .options = options,
    .run = run,
};
