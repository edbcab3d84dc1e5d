/* tensordb ls */
#include <inttypes.h>

#include "catalog.h"

enum { NAME, SHAPE, DTYPE, LAYOUT, STORED, RATIO, BLOCKS, COLUMNS };

static tdb_status list_as_json(tdb_txn *txn, const names *chosen)
{
    tdb_info info;
    putchar('[');
    for (size_t i = 0, mark = tdb_mark(txn); i < chosen->count; i++, tdb_rewind(txn, mark)) {
        TRY(tdb_describe(txn, chosen->items[i], &info));
        fputs(i ? ",\n {" : "{", stdout);
        TRY(put_json_schema(txn, chosen->items[i], &info));
        putchar('}');
    }
    print_result(NULL, "]\n");
    return TDB_OK;
}

static bool add_row(names *cells, const char *name, const tdb_info *info)
{
    const tdb_schema *schema = &info->schema;
    char ratio[32] = "-", blocks[sizeof(words) + 32];
    if (compression_ratio(info) > 0)
        snprintf(ratio, sizeof ratio, "%.2fx", compression_ratio(info));
    if (schema->sparse)
        snprintf(blocks, sizeof blocks, "%" PRIu64 " entries", info->entries);
    else
        snprintf(blocks, sizeof blocks, "%s", shape_words(schema->rank, schema->chunks).text);
    return names_add(cells, name) &&
           names_add(cells, shape_words(schema->rank, schema->shape).text) &&
           names_add(cells, tdb_dtype_name(schema->dtype)) &&
           names_add(cells, schema->sparse ? "sparse" : "dense") &&
           names_add(cells, size_words((double)info->stored_bytes).text) &&
           names_add(cells, ratio) && names_add(cells, blocks);
}

static void put_table(const names *cells)
{
    int widths[COLUMNS] = {0};
    for (size_t i = 0; i < cells->count; i++)
        if (count_letters(cells->items[i]) > widths[i % COLUMNS])
            widths[i % COLUMNS] = count_letters(cells->items[i]);
    for (size_t i = 0; i < cells->count; i++) {
        size_t column = i % COLUMNS;
        int gap = widths[column] - count_letters(cells->items[i]);
        int before = column == STORED || column == RATIO ? gap : 0;
        printf("%*s", before, "");
        put_safely(stdout, cells->items[i]);
        printf(column == BLOCKS ? "\n" : "%*s", gap - before + 2, "");
    }
}

static tdb_status fill_table(tdb_txn *txn, const names *chosen, names *cells)
{
    static const char *const headings[COLUMNS] = {"NAME",   "SHAPE", "DTYPE", "LAYOUT",
                                                  "STORED", "RATIO", "CHUNKS"};
    bool fits = true;
    for (int column = 0; column < COLUMNS && chosen->count && is_screen(stdout); column++)
        fits &= names_add(cells, headings[column]);
    for (size_t i = 0; i < chosen->count; i++) {
        tdb_info info;
        TRY(tdb_describe(txn, chosen->items[i], &info));
        fits &= add_row(cells, chosen->items[i], &info);
    }
    return fits ? TDB_OK : out_of_memory();
}

/* A tensor that only a later release can read is no reason to hide the others. */
static tdb_status choose_readable(tdb_txn *txn, const invocation *call, names *chosen)
{
    names all = {0};
    tdb_status status = chosen_tensors(txn, call, 0, NULL, &all);
    for (size_t i = 0; i < all.count && !status; i++) {
        tdb_info info;
        if (tdb_describe(txn, all.items[i], &info) == TDB_EFORMAT)
            note("%s", tdb_errmsg());
        else if (!names_add(chosen, all.items[i]))
            status = out_of_memory();
    }
    names_free(&all);
    return status;
}

static tdb_status list(tdb_txn *txn, const invocation *call, void *chosen)
{
    TRY(choose_readable(txn, call, chosen));
    if (option_value(call, "--json"))
        return list_as_json(txn, chosen);
    names cells = {0};
    tdb_status status = fill_table(txn, chosen, &cells);
    if (!status)
        put_table(&cells);
    if (!status && !cells.count && is_screen(stdout))
        note("there are no tensors yet; import a file, or store one with name = EXPR");
    names_free(&cells);
    return status;
}

static tdb_status run(const invocation *call)
{
    names chosen = {0};
    tdb_status status = with_reader(call, list, &chosen);
    names_free(&chosen);
    return status;
}

static const option options[] = {
    {"--json", NULL, NULL, "print a list of objects, for scripts"},
    AT_OPTION,
    {NULL},
};

const command ls_command = {
    .name = "ls",
    .arguments = "[NAME...]",
    .summary = "List tensors, one to a line",
    .details =
        "The columns are the name, shape, dtype, layout, stored size, compression ratio, and the "
        "shape "
        "of a chunk or the number of entries. A NAME may hold wildcards, or end in / for a group.",
    .examples = "  tensordb ls x.tdb\n"
                "  tensordb ls x.tdb '*.weight' --json\n",
    .takes = TENSORS,
    .most = ANY_NUMBER,
    .options = options,
    .run = run,
};
