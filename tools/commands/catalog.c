#include "catalog.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

double compression_ratio(const tdb_info *info)
{
    size_t each = tdb_dtype_size(info->schema.dtype) +
                  (info->schema.sparse ? (size_t)info->schema.rank * sizeof(int64_t) : 0);
    return info->stored_bytes && info->schema.dtype != TDB_STR
               ? (double)info->entries * (double)each / (double)info->stored_bytes
               : 0;
}

tdb_expr *fill_of(tdb_txn *txn, const tdb_schema *schema)
{
    return schema->dtype == TDB_STR ? tdb_text_constant(txn, NULL)
                                    : tdb_constant(txn, schema->dtype, &schema->fill);
}

void put_json_string(const char *text)
{
    json_t *string = json_string(text);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    put_safely(stdout, quoted ? quoted : "null");
    free(quoted);
    json_decref(string);
}

void put_json_lengths(const char *key, int rank, const int64_t *lengths)
{
    printf(", \"%s\": [", key);
    for (int axis = 0; axis < rank; axis++)
        printf("%s%" PRId64, axis ? ", " : "", lengths[axis]);
    putchar(']');
}

tdb_status put_json_schema(tdb_txn *txn, const char *name, const tdb_info *info)
{
    const tdb_schema *schema = &info->schema;
    tdb_expr *x = tdb_ref(txn, name);
    fputs("\"name\": ", stdout);
    put_json_string(name);
    put_json_lengths("shape", schema->rank, schema->shape);
    printf(", \"dtype\": \"%s\", \"layout\": \"%s\"", tdb_dtype_name(schema->dtype),
           schema->sparse ? "sparse" : "dense");
    if (schema->sparse)
        printf(", \"entries\": %" PRIu64, info->entries);
    else
        put_json_lengths("chunks", schema->rank, schema->chunks);
    printf(", \"stored_bytes\": %" PRIu64 ", \"ratio\": ", info->stored_bytes);
    printf(compression_ratio(info) > 0 ? "%.4g" : "null", compression_ratio(info));
    if (schema->tolerance) {
        fputs(", \"tolerance\": ", stdout);
        TRY(tdb_print(tdb_constant(txn, TDB_FLOAT64, &schema->tolerance), TDB_STYLE_JSON,
                      print_result, NULL));
    }
    if (schema->dtype == TDB_STR)
        printf(", \"words\": %" PRIu32 ", \"categorical\": %s, \"ordered\": %s", info->words,
               info->text_kind != TDB_TEXT_PLAIN ? "true" : "false",
               info->text_kind == TDB_TEXT_ORDERED ? "true" : "false");
    fputs(", \"dims\": [", stdout);
    for (int axis = 0; axis < schema->rank; axis++) {
        fputs(axis ? ", " : "", stdout);
        put_json_string(tdb_expr_dim(x, axis));
    }
    fputs("], \"fill\": ", stdout);
    return tdb_print(fill_of(txn, schema), TDB_STYLE_JSON, print_result, NULL);
}
