/* tensordb ls and tensordb info */
#include <inttypes.h>
#include <string.h>

#include "tool.h"

static double plain_bytes(const tdb_info *info)
{
    return (double)info->entries * (double)tdb_dtype_size(info->schema.dtype);
}

static tdb_status list_tensors(tdb_txn *txn, const invocation *call, void *context)
{
    names *chosen = context;
    int widest = 0;
    TRY(chosen_tensors(txn, call, 0, NULL, chosen));
    for (size_t i = 0; i < chosen->count; i++)
        widest = (int)strlen(chosen->items[i]) > widest ? (int)strlen(chosen->items[i]) : widest;
    for (size_t i = 0; i < chosen->count; i++) {
        tdb_info info;
        TRY(tdb_describe(txn, chosen->items[i], &info));
        put_safely(stdout, chosen->items[i]);
        printf("%*s  %-10s  %-6s  %8s  %s\n", widest - (int)strlen(chosen->items[i]), "",
               tdb_dtype_name(info.schema.dtype), info.schema.sparse ? "sparse" : "dense",
               size_words((double)info.stored_bytes).text,
               shape_words(info.schema.rank, info.schema.shape).text);
    }
    return TDB_OK;
}

typedef struct owner {
    tdb_txn *txn;
    const char *name;
} owner;

static bool show_attribute(void *context, const char *key)
{
    const owner *o = context;
    fputs("  attr    ", stdout);
    put_safely(stdout, key);
    fputs(" = ", stdout);
    return !tdb_attr_get(o->txn, o->name, key, print_result, NULL) && putchar('\n') != EOF;
}

static tdb_status show_tensor(tdb_txn *txn, const char *name)
{
    tdb_info info;
    TRY(tdb_describe(txn, name, &info));
    const tdb_schema *schema = &info.schema;
    put_safely(stdout, name);
    printf("\n  shape   %s\n  dtype   %s\n", shape_words(schema->rank, schema->shape).text,
           tdb_dtype_name(schema->dtype));
    if (schema->sparse)
        printf("  layout  sparse, %" PRIu64 " entries\n  fill    ", info.entries);
    else
        printf("  layout  dense, in chunks of %s\n  fill    ",
               shape_words(schema->rank, schema->chunks).text);
    TRY(tdb_print(tdb_constant(txn, schema->dtype, &schema->fill), TDB_TEXT, print_result, NULL));
    printf("\n  stored  %s", size_words((double)info.stored_bytes).text);
    if (info.stored_bytes)
        printf(", ratio %.2f", plain_bytes(&info) / (double)info.stored_bytes);
    putchar('\n');
    return tdb_attr_list(txn, name, show_attribute, &(owner){txn, name});
}

static tdb_status show_tensors(tdb_txn *txn, const invocation *call, void *context)
{
    names *chosen = context;
    TRY(chosen_tensors(txn, call, 0, NULL, chosen));
    for (size_t i = 0; i < chosen->count; i++)
        TRY(show_tensor(txn, chosen->items[i]));
    return TDB_OK;
}

static tdb_status run(const invocation *call)
{
    names chosen = {0};
    tdb_status status =
        with_reader(call, call->command == &ls_command ? list_tensors : show_tensors, &chosen);
    names_free(&chosen);
    return status;
}

static const option options[] = {
    {"--at", NULL, "SNAPSHOT", "read the store as it was"},
    {NULL},
};

const command ls_command = {
    "ls", "[NAME...]", "List tensors, one to a line", "  tensordb ls x.tdb\n", 0, -1, options, run};

const command info_command = {
    "info",  "[NAME...]", "Describe tensors in full", "  tensordb info x.tdb a\n", 0, -1,
    options, run};
