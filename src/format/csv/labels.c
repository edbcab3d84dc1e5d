/* A table's labels. Tables share a group, and so the names of dimensions; each of these takes the
 * first name that would relabel nothing. */
#include <stdio.h>

#include "expr/labels.h"
#include "format/csv/csv.h"
#include "format/text_cells.h"

enum { ROWS, COLUMNS };

typedef struct naming {
    tdb_importer *importer;
    const char *table; /* its full name */
    tdb_expr *stored;  /* the tensor of that name, if it is to be extended; else NULL */
} naming;

static tdb_status begin(tdb_importer *importer, naming *n)
{
    const tdb_if_exists mode = importer->options->if_exists;
    bool exists;
    *n = (naming){importer};
    TDB_TRY(tdb_importer_name(importer, NULL, &n->table));
    TDB_TRY(tdb_exists(importer->txn, n->table, &exists));
    return exists && mode != TDB_IF_EXISTS_REFUSE && mode != TDB_IF_EXISTS_REPLACE
               ? tdb_expr_status(n->stored = tdb_ref(importer->txn, n->table))
               : TDB_OK;
}

static tdb_status stored_labels(const naming *n, int axis, tdb_expr **labels)
{
    *labels = NULL;
    return n->stored && n->stored->rank == 2 ? tdb_labels_of(n->stored, axis, labels) : TDB_OK;
}

tdb_status tdb_table_find_label_column(tdb_importer *importer, tdb_table_form *form, size_t *column)
{
    size_t first = 0, others = 0;
    naming n;
    tdb_expr *labels;
    *column = form->width;
    while (first + 1 < form->width && form->kinds[first] == TDB_COLUMN_MARGIN)
        first++;
    for (size_t i = first + 1; i < form->width; i++)
        others += form->kinds[i] == TDB_COLUMN_NUMBERS || form->kinds[i] == TDB_COLUMN_UNKNOWN;
    const bool is_index =
        form->kinds[first] == TDB_COLUMN_NUMBERS && form->names && !*form->names[first];
    if (importer->options->raw || importer->options->coordinates || !others ||
        !(is_index || form->kinds[first] == TDB_COLUMN_TEXT))
        return TDB_OK;
    TDB_TRY(begin(importer, &n));
    TDB_TRY(stored_labels(&n, ROWS, &labels));
    if (n.stored && !labels) /* it goes on as it began */
        return TDB_OK;
    form->kinds[ *column = first] = is_index ? TDB_COLUMN_ROW_NUMBERS : TDB_COLUMN_TEXT;
    return TDB_OK;
}

tdb_status tdb_table_add_text(tdb_text_loader *loader, tdb_cell cell)
{
    if (cell.length > 1 && *cell.text == '\'' && tdb_starts_formula(cell.text + 1))
        cell = (tdb_cell){cell.text + 1, cell.length - 1};
    return tdb_text_loader_add(loader, 1, cell.length ? &cell.text : &(const char *){NULL},
                               &cell.length);
}

/* An index is int64 or float64 if every cell of it is, and otherwise stays text. */
static tdb_expr *as_numbers(tdb_expr *texts, char point)
{
    static const tdb_dtype dtypes[] = {TDB_INT64, TDB_FLOAT64};
    tdb_txn *txn = texts->txn;
    tdb_text_cells cells;
    TDB_BUILD(txn, tdb_text_cells_of(texts, &cells));
    for (size_t k = 0; k < TDB_COUNT_OF(dtypes); k++) {
        tdb_spill spill;
        TDB_BUILD(txn, tdb_spill_create(&txn->job, cells.count * 8, &spill));
        tdb_expr *x = tdb_spilled_node(txn, dtypes[k], 1, &cells.count, &spill);
        TDB_PASS(x);
        bool fits = true;
        for (int64_t i = 0; fits && i < cells.count; i++) {
            const char *text = tdb_text_cell(&cells, i);
            tdb_numeral n;
            fits = text && (text[0] != '0' || !tdb_is_digit(text[1])) &&
                   tdb_cell_read((tdb_cell){text, strlen(text)}, point, &n) == TDB_CELL_NUMBER &&
                   (n.whole || dtypes[k] == TDB_FLOAT64) &&
                   tdb_numeral_store(&n, dtypes[k], true, x->array.data + i * 8);
        }
        if (fits)
            return x;
    }
    return texts;
}

/* Each file that pandas or R wrote counts its rows from 0 or 1, so an appended one counts on. */
static tdb_expr *counted_on(const naming *n, tdb_expr *labels, tdb_expr *stored)
{
    const tdb_import_options *options = n->importer->options;
    const char *dim = options->append_dim;
    if (!stored || options->if_exists != TDB_IF_EXISTS_APPEND || labels->dtype != TDB_INT64 ||
        stored->dtype != TDB_INT64 || !stored->shape[0] || !labels->shape[0] ||
        (dim && strcmp(dim, "0") != 0 && strcmp(dim, n->stored->dims[ROWS]) != 0))
        return labels;
    const int64_t *number = (const int64_t *)labels->array.data;
    for (int64_t i = 0; i < labels->shape[0]; i++)
        if ((uint64_t)number[0] > 1 || number[i] != number[0] + i)
            return labels;
    tdb_expr *next =
        TDB_DO(add, tdb_reduce("max", stored, NULL), tdb_int(labels->txn, 1 - number[0]));
    return tdb_compute(TDB_DO(add, labels, next));
}

typedef struct census {
    const char *table, *coordinate;
    bool has_table, has_others;
} census;

static tdb_status count_user(void *context, tdb_tensor *user, int axis)
{
    census *c = context;
    const char *name = user->now.stored.name;
    const bool is_table = !strcmp(name, c->table);
    (void)axis;
    c->has_table |= is_table;
    c->has_others |= !is_table && strcmp(name, c->coordinate) != 0;
    return TDB_OK;
}

typedef enum verdict { TAKEN, FREE, SHARED } verdict;

static tdb_status judge(const naming *n, const char *coordinate, tdb_expr *labels, verdict *v)
{
    tdb_txn *txn = n->importer->txn;
    const tdb_if_exists mode = n->importer->options->if_exists;
    const char *dim = basename(coordinate);
    census c = {n->table, coordinate};
    bool exists, equal = false;
    *v = TAKEN;
    if (tdb_name_check(coordinate, TDB_MAX_NAME, "a name") || !strcmp(coordinate, n->table))
        return TDB_OK;
    TDB_TRY(tdb_exists(txn, coordinate, &exists));
    TDB_TRY(
        tdb_dimension_users(txn, coordinate, tdb_group_length(coordinate), dim, count_user, &c));
    tdb_expr *there = exists ? tdb_ref(txn, coordinate) : NULL;
    if (there && there->rank == 1 && tdb_axis_named(there, dim) == 0 &&
        there->dtype == labels->dtype && there->shape[0] == labels->shape[0] &&
        mode != TDB_IF_EXISTS_APPEND)
        TDB_TRY(tdb_read(tdb_labels_equal(there, labels), &equal, sizeof equal));
    if (equal)
        *v = SHARED;
    else if (!c.has_others && (!exists || (c.has_table && mode == TDB_IF_EXISTS_REPLACE)))
        *v = FREE;
    return TDB_OK;
}

/* `wished` is the name that the file has for the axis, or "". */
static tdb_status label_axis(const naming *n, tdb_item *table, int axis, const char *wished,
                             tdb_expr *labels)
{
    enum { MOST_TRIED = 1000 };
    tdb_importer *importer = n->importer;
    const char *prefix = importer->options->prefix ? importer->options->prefix : "";
    const char *own = n->table + strlen(prefix), *full = NULL;
    char name[2 * TDB_MAX_NAME];
    verdict v = TAKEN;
    TDB_TRY(tdb_expr_status(labels));
    if (n->stored) {
        const size_t group = tdb_group_length(n->table);
        snprintf(name, sizeof name, "%.*s%s", (int)group, n->table, n->stored->dims[axis]);
        if (strncmp(name, prefix, strlen(prefix)) != 0)
            return TDB_FAIL(TDB_EINVAL, "its coordinate '%s' lies outside the prefix", name);
        memmove(name, name + strlen(prefix), strlen(name) + 1 - strlen(prefix));
        TDB_TRY(tdb_importer_own_name(importer, name, &full));
        v = FREE;
    }
    for (int tried = !*wished || strchr(wished, '/'); v == TAKEN && tried < MOST_TRIED; tried++) {
        if (tried)
            snprintf(name, sizeof name, "%s_%s%.0d", own, axis ? "column" : "row",
                     tried > 1 ? tried : 0);
        else
            snprintf(name, sizeof name, "%.*s%s", (int)tdb_group_length(own), own, wished);
        TDB_TRY(tdb_importer_own_name(importer, name, &full));
        TDB_TRY(judge(n, full, labels, &v));
    }
    if (v == TAKEN)
        return TDB_FAIL(TDB_ELIMIT, "there is no free name for its labels; give it a shorter one");
    table->dims[axis] = basename(full);
    return v == SHARED ? TDB_OK
                       : tdb_importer_store(importer, &(tdb_item){name,
                                                                  labels,
                                                                  {table->dims[axis]},
                                                                  .attributes = {&importer->arena},
                                                                  .auxiliary = true});
}

static tdb_expr *header_labels(tdb_txn *txn, const tdb_attribute *names)
{
    tdb_text_loader *loader;
    tdb_status status = TDB_OK;
    TDB_BUILD(txn, tdb_text_loader_begin(txn, &loader));
    for (size_t i = 0; !status && i < names->count; i++)
        status =
            tdb_table_add_text(loader, (tdb_cell){names->strings[i], strlen(names->strings[i])});
    return tdb_text_vector(txn, loader, status);
}

tdb_status tdb_table_store_labelled(tdb_importer *importer, const tdb_table_form *form,
                                    size_t column, tdb_expr *row_labels, tdb_item *table)
{
    const tdb_attribute *names = tdb_attributes_find(&table->attributes, "columns");
    tdb_expr *stored[2];
    naming n;
    TDB_TRY(begin(importer, &n));
    TDB_TRY(stored_labels(&n, ROWS, &stored[ROWS]));
    TDB_TRY(stored_labels(&n, COLUMNS, &stored[COLUMNS]));
    if (form->kinds[column] == TDB_COLUMN_ROW_NUMBERS &&
        !(stored[ROWS] && stored[ROWS]->dtype == TDB_STR)) {
        TDB_TRY(tdb_expr_status(row_labels = as_numbers(row_labels, form->point)));
        row_labels = counted_on(&n, row_labels, stored[ROWS]);
    }
    TDB_TRY(label_axis(&n, table, ROWS, form->names ? form->names[column] : "", row_labels));
    tdb_expr *header =
        names && (!n.stored || stored[COLUMNS]) ? header_labels(importer->txn, names) : NULL;
    if (header && tdb_expr_status(header) != TDB_EINVAL) /* which is for bytes that are not UTF-8 */
        TDB_TRY(label_axis(&n, table, COLUMNS, "", header));
    if (stored[COLUMNS] && table->dims[COLUMNS]) /* the labels decide, in any order */
        tdb_attributes_remove(&table->attributes, "columns");
    return tdb_importer_store(importer, table);
}
