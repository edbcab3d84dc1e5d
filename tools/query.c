/* tensordb query and tensordb explain */
#include "tool.h"

static tdb_status answer(tdb_txn *txn, const invocation *call, void *unused)
{
    (void)unused;
    const char *output = option_value(call, "--output"), *format = option_value(call, "--format");
    if (output || format) {
        tdb_expr *x = tdb_query(txn, call->args[0]);
        TRY(tdb_expr_status(x));
        return tdb_export(output ? output : "-", format, 1, (const char *[]){"result"}, &x);
    }
    TRY(tdb_print_query(txn, call->args[0], option_value(call, "--json") ? TDB_JSON : TDB_TEXT,
                        print_result, NULL));
    print_result(NULL, "\n");
    return TDB_OK;
}

static tdb_status run(const invocation *call)
{
    if (option_value(call, "--json") &&
        (option_value(call, "--output") || option_value(call, "--format")))
        return tdb_fail(WRONG_USAGE, "--json prints to standard output; redirect that with > FILE");
    return with_reader(call, answer, NULL);
}

static const option options[] = {
    {"--output", "-o", "FILE", "write the result to a file"},
    {"--format", NULL, "F", "the file's format (default: from the extension)"},
    {"--json", NULL, NULL, "print every element, as JSON"},
    AT_OPTION,
    {NULL},
};

const command query_command = {
    "query",
    "EXPR",
    "Print the value of a NumPy-style expression",
    "  tensordb query x.tdb 'a[0, :5, ::-1]'\n"
    "  tensordb query x.tdb 'std(a - mean(a, axis=0))'\n"
    "  tensordb query x.tdb 'where(a > 0, log(a), nan)' -o log.npy\n",
    1,
    1,
    options,
    run,
    "An expression is written as in Python with NumPy, over the names of the store's tensors. A "
    "name that is not an identifier goes in `backticks`. Of a large result only the corners are "
    "computed and shown; --json and -o give all of it."};

static bool print_line(void *unused, const char *line)
{
    return print_result(unused, line) && print_result(unused, "\n");
}

static tdb_status explain(tdb_txn *txn, const invocation *call, void *unused)
{
    (void)unused;
    return tdb_explain(argument_expr(txn, call), print_line, NULL);
}

static tdb_status run_explain(const invocation *call)
{
    return with_reader(call, explain, NULL);
}

const command explain_command = {
    "explain",
    "EXPR",
    "Show how an expression would be computed, and what it would read",
    "  tensordb explain x.tdb 'count_nonzero(a > 300)'\n"
    "  tensordb explain x.tdb 'a - mean(a, axis=0)' --memory 16M\n",
    1,
    1,
    (const option[]){AT_OPTION, {NULL}},
    run_explain,
    "Each step is shown above the steps that it reads. Only summaries are read to tell this, "
    "except that a boolean mask is evaluated, since a shape depends on it."};
