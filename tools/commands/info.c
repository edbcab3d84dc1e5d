/* tensordb info */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "catalog.h"

enum { LONGEST_SHOWN = 400, MOST_ABSENT_CHUNKS = 1 << 22 };

typedef struct attributes {
    tdb_txn *txn;
    const char *owner;
    bool json;
    size_t count;
    tdb_status status;
} attributes;

/* JSON has line breaks and tabs only between its tokens. */
static bool put_value(void *context, const char *json)
{
    const attributes *a = context;
    size_t length = strlen(json),
           shown = a->json || length < LONGEST_SHOWN ? length : LONGEST_SHOWN;
    while ((json[shown] & 0xc0) == 0x80)
        shown--;
    char *line = strndup(json, shown);
    if (!line)
        return false;
    for (char *at = line; (at = strpbrk(at, "\r\n\t"));)
        *at = ' ';
    put_safely(stdout, line);
    fputs(a->json ? "" : shown < length ? " ...\n" : "\n", stdout);
    free(line);
    return true;
}

static bool put_attribute(void *context, const char *key)
{
    attributes *a = context;
    if (a->json) {
        fputs(a->count ? ", " : "", stdout);
        put_json_string(key);
    } else {
        fputs(a->count ? "           " : "  attrs    ", stdout);
        put_safely(stdout, key);
    }
    fputs(a->json ? ": " : " = ", stdout);
    a->count++;
    return !(a->status = tdb_attr_get(a->txn, a->owner, key, put_value, a));
}

static tdb_status put_attributes(tdb_txn *txn, const char *owner, bool json)
{
    attributes a = {txn, owner, json};
    fputs(json ? ", \"attrs\": {" : "", stdout);
    tdb_status status = tdb_attr_list(txn, owner, put_attribute, &a);
    fputs(json ? "}}" : "", stdout);
    return a.status ? a.status : status;
}

/* All from summaries. `least` and `most` are NULL if there is no number to compare. */
typedef struct range {
    tdb_expr *least, *most;
    int64_t nans;
    words dates[2]; /* that they stand for, or "" */
} range;

static tdb_status find_dates(tdb_expr *x, range *r)
{
    if (!r->least || !holds_dates(x))
        return TDB_OK;
    tdb_expr *ends[] = {tdb_reduce("nanmin", x, NULL), tdb_reduce("nanmax", x, NULL)};
    return label_words(tdb_stack(2, ends, 0), r->dates);
}

static tdb_status find_range(tdb_txn *txn, const char *name, const tdb_info *info, range *r)
{
    const tdb_schema *schema = &info->schema;
    double cells = 1, chunks = 1;
    for (int axis = 0; axis < schema->rank; axis++) {
        cells *= (double)schema->shape[axis];
        chunks *=
            schema->sparse ? 1 : ceil((double)schema->shape[axis] / (double)schema->chunks[axis]);
    }
    *r = (range){0};
    bool vast = chunks > (double)info->blocks + MOST_ABSENT_CHUNKS;
    if (cells == 0 || is_complex(schema->dtype) || schema->dtype == TDB_STR)
        return TDB_OK;
    tdb_expr *x = tdb_ref(txn, name), *least = tdb_compute(tdb_reduce("nanmin", x, NULL));
    bool all_nan;
    TRY(tdb_read(tdb_unary("isnan", least), &all_nan, sizeof all_nan));
    /* Counting visits the absent chunks too. */
    if (is_float(schema->dtype) && !schema->sparse && !vast)
        TRY(tdb_read(tdb_reduce("count_nonzero", tdb_unary("isnan", x), NULL), &r->nans,
                     sizeof r->nans));
    r->least = all_nan ? NULL : least;
    return all_nan ? TDB_OK : tdb_expr_status(r->most = tdb_compute(tdb_reduce("nanmax", x, NULL)));
}

static tdb_status put_number(const char *before, tdb_expr *number, tdb_style style)
{
    fputs(before, stdout);
    return number ? tdb_print(number, style, print_result, NULL) : (fputs("null", stdout), TDB_OK);
}

static void put_layout(const tdb_info *info)
{
    const tdb_schema *schema = &info->schema;
    if (schema->sparse)
        printf("\n  layout   sparse, %" PRIu64 " entries", info->entries);
    else
        printf("\n  layout   dense, in chunks of %s",
               shape_words(schema->rank, schema->chunks).text);
    printf("\n  stored   %s in %" PRIu64 " %s%s", size_words((double)info->stored_bytes).text,
           info->blocks, schema->sparse ? "page" : "chunk", info->blocks == 1 ? "" : "s");
    if (compression_ratio(info) > 0)
        printf(", ratio %.2f", compression_ratio(info));
}

static tdb_status put_dictionary(tdb_expr *x, const tdb_info *info)
{
    enum { MOST_SHOWN = 8 };
    static const char *const kinds[] = {"distinct", "categories", "ordered categories"};
    printf("\n  words    %" PRIu32 " %s", info->words, kinds[info->text_kind]);
    tdb_expr *first = tdb_slice(tdb_text_words(x), ":%d", MOST_SHOWN);
    TRY(put_number(": ", first, TDB_STYLE_JSON));
    fputs(info->words > MOST_SHOWN ? " ..." : "", stdout);
    return TDB_OK;
}

static tdb_status put_json_ends(tdb_expr *labels, const words ends[2])
{
    if (!holds_dates(labels))
        return put_number(": ", labels, TDB_STYLE_JSON);
    printf(": [\"%s\", \"%s\"]", ends[0].text, ends[1].text);
    return TDB_OK;
}

/* The first and last label of each axis. A coordinate's own are its range. */
static tdb_status put_coordinates(tdb_expr *x, const char *name, bool json)
{
    const char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name;
    const tdb_array first_and_last = {(int64_t[]){0, -1}, TDB_INT64, 1, (int64_t[]){2}};
    int shown = 0;
    for (int axis = 0; axis < tdb_expr_rank(x); axis++) {
        tdb_expr *labels = tdb_expr_shape(x)[axis] ? labels_of(x, axis) : NULL;
        words ends[2];
        if (!labels || !strcmp(tdb_expr_dim(x, axis), base))
            continue;
        labels = tdb_take(labels, tdb_wrap(tdb_expr_txn(x), &first_and_last), 0);
        TRY(label_words(labels, ends));
        if (json) {
            fputs(shown++ ? ", " : ", \"coords\": {", stdout);
            put_json_string(tdb_expr_dim(x, axis));
            TRY(put_json_ends(labels, ends));
            continue;
        }
        const words units = holds_dates(labels) ? (words){""} : attribute_words(labels, "units");
        const bool single = tdb_expr_shape(x)[axis] == 1;
        const char *parts[] = {shown++ ? "\n           " : "\n  coords   ",
                               tdb_expr_dim(x, axis),
                               ": ",
                               ends[0].text,
                               single ? "" : " to ",
                               single ? "" : ends[1].text,
                               *units.text ? " " : "",
                               units.text};
        for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
            put_safely(stdout, parts[i]);
    }
    fputs(json && shown ? "}" : "", stdout);
    return TDB_OK;
}

static tdb_status put_facts(tdb_txn *txn, const char *name, const tdb_info *info, const range *r)
{
    const tdb_schema *schema = &info->schema;
    tdb_expr *x = tdb_ref(txn, name);
    bool named = false;
    put_safely(stdout, name);
    printf("\n  shape    %s", shape_words(schema->rank, schema->shape).text);
    for (int axis = 0; axis < schema->rank; axis++)
        named |= tdb_expr_dim(x, axis) != NULL;
    for (int axis = 0; named && axis < schema->rank; axis++) {
        fputs(axis ? ", " : "\n  dims     ", stdout);
        put_safely(stdout, tdb_expr_dim(x, axis) ? tdb_expr_dim(x, axis) : "None");
    }
    TRY(put_coordinates(x, name, false));
    printf("\n  dtype    %s", tdb_dtype_name(schema->dtype));
    put_layout(info);
    TRY(put_number("\n  fill     ", fill_of(txn, schema), TDB_STYLE_TEXT));
    if (schema->tolerance)
        TRY(put_number("\n  lossy    tolerance ",
                       tdb_constant(txn, TDB_FLOAT64, &schema->tolerance), TDB_STYLE_JSON));
    if (schema->dtype == TDB_STR)
        TRY(put_dictionary(x, info));
    if (*r->dates[0].text) {
        printf("\n  range    %s to %s", r->dates[0].text, r->dates[1].text);
    } else if (r->least) {
        TRY(put_number("\n  range    ", r->least, TDB_STYLE_TEXT));
        TRY(put_number(" to ", r->most, TDB_STYLE_TEXT));
    }
    if (r->nans)
        printf(r->least ? ", and %" PRId64 " NaN" : "\n  range    all NaN", r->nans);
    print_result(NULL, "\n");
    return TDB_OK;
}

static tdb_status put_tensor(tdb_txn *txn, const char *name, bool json)
{
    tdb_info info;
    range r;
    TRY(tdb_describe(txn, name, &info));
    TRY(find_range(txn, name, &info, &r));
    TRY(find_dates(tdb_ref(txn, name), &r));
    if (json) {
        putchar('{');
        TRY(put_json_schema(txn, name, &info));
        TRY(put_number(", \"min\": ", r.least, TDB_STYLE_JSON));
        TRY(put_number(", \"max\": ", r.most, TDB_STYLE_JSON));
        if (*r.dates[0].text)
            printf(", \"dates\": [\"%s\", \"%s\"]", r.dates[0].text, r.dates[1].text);
        TRY(put_coordinates(tdb_ref(txn, name), name, true));
    } else {
        TRY(put_facts(txn, name, &info, &r));
    }
    return put_attributes(txn, name, json);
}

static bool count_snapshot(void *count, const tdb_snapshot *snapshot)
{
    (void)snapshot;
    return ++*(size_t *)count;
}

static tdb_status put_store(tdb_txn *txn, const invocation *call, bool json)
{
    tdb_db_info s;
    size_t snapshots = 0;
    TRY(tdb_describe_db(call->db, &s));
    TRY(tdb_snapshot_list(txn, count_snapshot, &snapshots));
    if (json) {
        printf("{\"format\": %d, \"sealed\": %s, \"version\": %" PRIu64 ", \"bytes\": %" PRIu64
               ", \"free_bytes\": %" PRIu64 ", \"snapshots\": %zu, \"readers\": %d"
               ", \"oldest_reader\": %d, \"oldest_reader_lag\": %" PRIu64,
               s.format, s.sealed ? "true" : "false", s.version, s.bytes, s.free_bytes, snapshots,
               s.readers, s.oldest_reader, s.oldest_reader_lag);
        return put_attributes(txn, "", json);
    }
    put_safely(stdout, path_words(call->store).text);
    printf("\n  file     %s, of which %s is free; format %d%s\n", size_words((double)s.bytes).text,
           size_words((double)s.free_bytes).text, s.format, s.sealed ? ", sealed" : "");
    printf("  version  %" PRIu64 ", with %zu snapshot%s\n", s.version, snapshots,
           snapshots == 1 ? "" : "s");
    if (s.oldest_reader_lag)
        printf("  readers  %d; the oldest, process %d, is %" PRIu64
               " commits behind and keeps freed space from reuse\n",
               s.readers, s.oldest_reader, s.oldest_reader_lag);
    return put_attributes(txn, "", json);
}

static bool stop_at_first(void *found, const char *key)
{
    (void)key;
    *(bool *)found = true;
    return false;
}

/* The groups above the chosen tensors that have attributes. */
static tdb_status put_groups(tdb_txn *txn, const names *chosen, bool json)
{
    for (size_t i = 0, shown = 0; i < chosen->count; i++)
        for (const char *name = chosen->items[i], *at = name; (at = strchr(at, '/'));) {
            char group[TDB_MAX_NAME + 1];
            bool found = false;
            int length = snprintf(group, sizeof group, "%.*s", (int)(++at - name), name);
            if (i && !strncmp(chosen->items[i - 1], group, (size_t)length))
                continue;
            tdb_status status = tdb_attr_list(txn, group, stop_at_first, &found);
            TRY(found ? TDB_OK : status);
            if (!found)
                continue;
            fputs(!json ? "\n" : shown++ ? ", {\"name\": " : "{\"name\": ", stdout);
            json ? put_json_string(group) : put_safely(stdout, group);
            fputs(json ? "" : "\n", stdout);
            TRY(put_attributes(txn, group, json));
        }
    return TDB_OK;
}

static tdb_status describe(tdb_txn *txn, const invocation *call, void *context)
{
    names *chosen = context;
    bool json = option_value(call, "--json"), whole = json || !call->count;
    TRY(chosen_tensors(txn, call, 0, NULL, chosen));
    if (whole) {
        fputs(json ? "{\"store\": " : "", stdout);
        TRY(put_store(txn, call, json));
        fputs(json ? ",\n \"groups\": [" : "", stdout);
        TRY(put_groups(txn, chosen, json));
        fputs(json ? "],\n \"tensors\": [" : "", stdout);
    }
    for (size_t i = 0, mark = tdb_mark(txn); i < chosen->count; i++, tdb_rewind(txn, mark)) {
        fputs(json ? (i ? ",\n  " : "\n  ") : i || whole ? "\n" : "", stdout);
        TRY(put_tensor(txn, chosen->items[i], json));
        TRY(check_interrupt());
    }
    print_result(NULL, json ? "]}\n" : "");
    return TDB_OK;
}

static tdb_status run(const invocation *call)
{
    names chosen = {0};
    tdb_status status = with_reader(call, describe, &chosen);
    names_free(&chosen);
    return status;
}

static const option options[] = {
    {"--json", NULL, NULL, "print one object, for scripts"},
    AT_OPTION,
    {NULL},
};

const command info_command = {
    .name = "info",
    .arguments = "[NAME...]",
    .summary = "Describe tensors in full, or the whole store",
    .details =
        "Beyond what ls shows, this gives the names and labels of dimensions, the fill value, the "
        "range of values "
        "and the attributes. The range comes from summaries, so no values are read.",
    .examples = "  tensordb info x.tdb a\n"
                "  tensordb info x.tdb --json\n",
    .takes = TENSORS,
    .most = ANY_NUMBER,
    .options = options,
    .run = run,
};
