/* tensordb diff */
#include <inttypes.h>
#include <string.h>

#include "catalog.h"

enum { LONGEST_SHOWN = 60 }; /* bytes of an attribute, outside JSON */

typedef struct listing {
    tdb_txn *txn;
    bool as_json;
    size_t count;
    tdb_status status; /* why a line could not be printed */
} listing;

static const char *layout_of(const tdb_schema *schema)
{
    return schema->sparse ? "sparse" : "dense";
}

static void put_dims(const tdb_diff_side *side)
{
    putchar('(');
    for (int axis = 0; axis < side->schema->rank; axis++) {
        fputs(axis ? ", " : "", stdout);
        put_safely(stdout, side->dims[axis] ? side->dims[axis] : "-");
    }
    putchar(')');
}

static tdb_status put_property(tdb_txn *txn, unsigned change, const tdb_diff_side *side)
{
    static const char *const kinds[] = {"none", "unordered", "ordered"};
    const tdb_schema *schema = side->schema;
    switch (change) {
    case TDB_CHANGE_SHAPE: fputs(shape_words(schema->rank, schema->shape).text, stdout); break;
    case TDB_CHANGE_CHUNKS: fputs(shape_words(schema->rank, schema->chunks).text, stdout); break;
    case TDB_CHANGE_DTYPE: fputs(tdb_dtype_name(schema->dtype), stdout); break;
    case TDB_CHANGE_LAYOUT: fputs(layout_of(schema), stdout); break;
    case TDB_CHANGE_TOLERANCE: printf(schema->tolerance ? "%g" : "none", schema->tolerance); break;
    case TDB_CHANGE_DIMS: put_dims(side); break;
    case TDB_CHANGE_CATEGORIES: fputs(kinds[side->text_kind], stdout); break;
    default: return tdb_print(fill_of(txn, schema), TDB_STYLE_TEXT, print_result, NULL);
    }
    return TDB_OK;
}

static void put_cells(const tdb_difference *d)
{
    const tdb_schema *schema = d->after->schema;
    printf("%" PRId64 " of %" PRId64 " cell%s", d->cells, d->compared, d->compared == 1 ? "" : "s");
    for (int axis = 0; axis < schema->rank; axis++)
        printf("%s%" PRId64 ":%" PRId64 "%s", axis ? ", " : " in [", d->start[axis], d->stop[axis],
               axis == schema->rank - 1 ? "]" : "");
    if (d->largest > 0)
        printf(", by up to %.6g", d->largest);
    if (d->missing)
        printf(", %" PRId64 " to or from %s", d->missing,
               schema->dtype == TDB_STR ? "missing" : "NaN");
}

static tdb_status put_changes(tdb_txn *txn, const tdb_difference *d)
{
    const char *gap = "";
    for (unsigned change = TDB_CHANGE_SHAPE; tdb_change_name(change); change <<= 1) {
        if (!(d->changes & change))
            continue;
        printf("%s%s ", gap, tdb_change_name(change));
        gap = "; ";
        if (change == TDB_CHANGE_CATEGORIES && d->before->text_kind == d->after->text_kind) {
            fputs("differ", stdout);
        } else if (change == TDB_CHANGE_TRIMMED) {
            printf("by %s", shape_words(d->after->schema->rank, d->trimmed).text);
        } else {
            TRY(put_property(txn, change, d->before));
            fputs(" -> ", stdout);
            TRY(put_property(txn, change, d->after));
        }
    }
    if (d->cells) {
        fputs(gap, stdout);
        put_cells(d);
    }
    return TDB_OK;
}

/* On one line. JSON has line ends only between its tokens. */
static void put_attribute(const tdb_diff_side *side, bool with_dtype)
{
    char shown[LONGEST_SHOWN + 1];
    size_t length = strnlen(side->json, LONGEST_SHOWN);
    while ((side->json[length] & 0xc0) == 0x80 && length)
        length--;
    for (size_t i = 0; i < length; i++)
        shown[i] = strchr("\n\r\t", side->json[i]) ? (char)' ' : side->json[i];
    shown[length] = '\0';
    put_safely(stdout, shown);
    fputs(side->json[length] ? "..." : "", stdout);
    if (with_dtype && side->json_dtype)
        printf(" as %s", tdb_dtype_name(side->json_dtype));
}

static tdb_status put_line(tdb_txn *txn, const tdb_difference *d)
{
    const tdb_diff_side *any = d->after ? d->after : d->before;
    const bool both = d->before && d->after;
    fputs(both ? "~ " : d->after ? "+ " : "- ", stdout);
    put_safely(stdout, *d->name ? d->name : "(store)");
    fputs("  ", stdout);
    if (d->attribute) {
        fputs("attribute ", stdout);
        put_safely(stdout, d->attribute);
        fputs(" = ", stdout);
        if (both) {
            put_attribute(d->before, d->changes & TDB_CHANGE_DTYPE);
            fputs(" -> ", stdout);
        }
        put_attribute(any, d->changes & TDB_CHANGE_DTYPE);
    } else if (both) {
        TRY(put_changes(txn, d));
    } else {
        printf("%s %s %s", shape_words(any->schema->rank, any->schema->shape).text,
               tdb_dtype_name(any->schema->dtype), layout_of(any->schema));
    }
    print_result(NULL, "\n");
    return TDB_OK;
}

static tdb_status put_json_side(tdb_txn *txn, const char *key, const tdb_diff_side *side)
{
    printf(", \"%s\": ", key);
    if (!side || side->json) {
        print_result(NULL, side ? side->json : "null");
        return TDB_OK;
    }
    const tdb_schema *schema = side->schema;
    printf("{\"dtype\": \"%s\", \"layout\": \"%s\"", tdb_dtype_name(schema->dtype),
           layout_of(schema));
    put_json_lengths("shape", schema->rank, schema->shape);
    if (!schema->sparse)
        put_json_lengths("chunks", schema->rank, schema->chunks);
    if (schema->tolerance) {
        fputs(", \"tolerance\": ", stdout);
        TRY(tdb_print(tdb_float(txn, schema->tolerance), TDB_STYLE_JSON, print_result, NULL));
    }
    fputs(", \"dims\": [", stdout);
    for (int axis = 0; axis < schema->rank; axis++) {
        fputs(axis ? ", " : "", stdout);
        put_json_string(side->dims[axis]);
    }
    fputs("], \"fill\": ", stdout);
    TRY(tdb_print(fill_of(txn, schema), TDB_STYLE_JSON, print_result, NULL));
    putchar('}');
    return TDB_OK;
}

static tdb_status put_json_cells(tdb_txn *txn, const tdb_difference *d)
{
    printf(", \"compared\": %" PRId64 ", \"cells\": %" PRId64 ", \"missing\": %" PRId64
           ", \"blocks_read\": %" PRIu64,
           d->compared, d->cells, d->missing, d->blocks_read);
    if (d->changes & TDB_CHANGE_TRIMMED)
        put_json_lengths("trimmed", d->after->schema->rank, d->trimmed);
    if (d->cells) {
        put_json_lengths("start", d->after->schema->rank, d->start);
        put_json_lengths("stop", d->after->schema->rank, d->stop);
    }
    fputs(", \"largest\": ", stdout);
    return tdb_print(tdb_float(txn, d->largest), TDB_STYLE_JSON, print_result, NULL);
}

static tdb_status put_object(tdb_txn *txn, const tdb_difference *d)
{
    const char *gap = "";
    fputs("{\"name\": ", stdout);
    put_json_string(d->name);
    fputs(", \"attribute\": ", stdout);
    put_json_string(d->attribute);
    fputs(", \"changes\": [", stdout);
    for (unsigned change = 1; tdb_change_name(change); change <<= 1)
        if (d->changes & change) {
            printf("%s\"%s\"", gap, tdb_change_name(change));
            gap = ", ";
        }
    putchar(']');
    TRY(put_json_side(txn, "old", d->before));
    TRY(put_json_side(txn, "new", d->after));
    TRY(!d->attribute && d->before && d->after ? put_json_cells(txn, d) : TDB_OK);
    putchar('}');
    return TDB_OK;
}

static bool show(void *context, const tdb_difference *difference)
{
    listing *l = context;
    const size_t mark = tdb_mark(l->txn);
    clear_progress();
    if (l->as_json)
        fputs(l->count ? ",\n " : "[", stdout);
    l->count++;
    l->status = (l->as_json ? put_object : put_line)(l->txn, difference);
    tdb_rewind(l->txn, mark);
    return !l->status && !ferror(stdout);
}

static tdb_status list(tdb_txn *txn, const invocation *call, void *unused)
{
    (void)unused;
    listing l = {txn, option_value(call, "--json")};
    uint64_t blocks_read;
    const tdb_status status = tdb_snapshot_diff(
        txn, call->args[0], call->count > 1 ? call->args[1] : NULL, show, &l, &blocks_read);
    TRY(l.status ? l.status : status);
    if (l.as_json)
        print_result(NULL, l.count ? "]\n" : "[]\n");
    else if (!l.count && is_screen(stdout))
        note("nothing differs");
    if (option_value(call, "--stats"))
        note("read %" PRIu64 " chunks and pages", blocks_read);
    return TDB_OK;
}

static tdb_status run(const invocation *call)
{
    return with_reader(call, list, NULL);
}

static const option options[] = {
    {"--json", NULL, NULL, "print a list of objects, for scripts"},
    {"--stats", NULL, NULL, "say how many chunks and pages had to be read"},
    {NULL},
};

const command diff_command = {
    .name = "diff",
    .arguments = "OLD [NEW]",
    .summary = "List what differs between two snapshots, or one and the present",
    .details = "A line starts with + for a tensor or attribute that was added, - for one that was "
               "removed, and ~ for one that changed. It says how many cells differ, in what box "
               "and by how much. Blocks that the two versions share are not read.",
    .examples = "  tensordb diff x.tdb monday\n"
                "  tensordb diff x.tdb step-1000 step-2000 --json\n",
    .takes = A_SNAPSHOT,
    .least = 1,
    .most = 2,
    .options = options,
    .run = run,
};
