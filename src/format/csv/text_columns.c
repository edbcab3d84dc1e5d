/* A matrix holds no text, so such a column of the table `t` is the vector `t_NAME`. The table lists
 * them, so that an appended part cannot put them out of step. */
#include <stdio.h>

#include "format/csv/csv.h"
#include "format/text_cells.h"

static const char listing[] = "text_columns";

typedef struct choice {
    tdb_importer *importer;
    const char *table;           /* its full name */
    bool extends;                /* the stored table, */
    const tdb_attribute *listed; /* which has these; or NULL */
} choice;

static tdb_status begin(tdb_importer *importer, choice *c)
{
    const tdb_if_exists mode = importer->options->if_exists;
    tdb_attributes stored = {&importer->arena};
    bool exists;
    *c = (choice){importer};
    TDB_TRY(tdb_importer_name(importer, NULL, &c->table));
    TDB_TRY(tdb_exists(importer->txn, c->table, &exists));
    TDB_TRY(exists ? tdb_attributes_load(importer->txn, c->table, &stored) : TDB_OK);
    c->extends = exists && (mode == TDB_IF_EXISTS_APPEND || mode == TDB_IF_EXISTS_UPDATE);
    c->listed = tdb_attributes_find(&stored, listing);
    c->listed = c->listed && !c->listed->dtype ? c->listed : NULL;
    return TDB_OK;
}

static const char *base_of(const char *name)
{
    return name + tdb_group_length(name);
}

static bool is_listed(const choice *c, const char *full)
{
    for (size_t i = 0; c->listed && i < c->listed->count; i++)
        if (!strcmp(c->listed->strings[i], base_of(full)))
            return true;
    return false;
}

static bool is_chosen(const tdb_text_columns *texts, const char *base)
{
    for (size_t i = 0; i < texts->count; i++)
        if (!strcmp(base_of(texts->items[i].full), base))
            return true;
    return false;
}

/* A column goes by its number where its heading is no name, or is one that labels may get. */
static tdb_status choose(const choice *c, const char *heading, size_t column,
                         tdb_text_columns *texts)
{
    tdb_importer *importer = c->importer;
    const char *prefix = importer->options->prefix, *full;
    const char *own = c->table + (prefix ? strlen(prefix) : 0);
    char name[2 * TDB_MAX_NAME];
    bool exists;
    snprintf(name, sizeof name, "%s_%s", own, heading);
    TDB_TRY(tdb_importer_own_name(importer, name, &full));
    if (!*heading || strchr(heading, '/') || !strcmp(heading, "row") ||
        !strcmp(heading, "column") || tdb_name_check(full, TDB_MAX_NAME, "a name") ||
        is_chosen(texts, base_of(full))) {
        snprintf(name, sizeof name, "%s_text%zu", own, column + 1);
        TDB_TRY(tdb_importer_own_name(importer, name, &full));
    }
    if (tdb_name_check(full, TDB_MAX_NAME, "a name") || is_chosen(texts, base_of(full)))
        return TDB_OK;
    TDB_TRY(tdb_exists(importer->txn, full, &exists));
    if (is_listed(c, full) ? exists || !c->extends : !exists && !c->extends)
        texts->items[texts->count++] =
            (struct tdb_text_column){column, full + (prefix ? strlen(prefix) : 0), full};
    return TDB_OK;
}

/* A loader carries its first failure to its result. */
static tdb_status load_row(const tdb_table_form *form, const tdb_splitter *s,
                           const tdb_text_columns *texts, tdb_text_loader **loaders)
{
    for (size_t i = 0; i < texts->count; i++) {
        const size_t column = texts->items[i].column;
        const tdb_cell cell = column < s->cells.count ? s->cells.items[column] : (tdb_cell){""};
        tdb_numeral n;
        const bool missing = tdb_cell_read(cell, form->point, &n) == TDB_CELL_MISSING;
        const tdb_status status = tdb_table_add_text(loaders[i], missing ? (tdb_cell){0} : cell);
        TDB_TRY(status == TDB_EINVAL ? TDB_OK : status);
    }
    return TDB_OK;
}

static tdb_status load_rows(const tdb_table_form *form, tdb_splitter *s,
                            const tdb_text_columns *texts, tdb_text_loader **loaders)
{
    const tdb_lines *lines = s->lines;
    size_t hollow = 0;
    for (size_t i = 0; i < texts->count; i++)
        TDB_TRY(tdb_text_loader_begin(lines->importer->txn, &loaders[i]));
    for (const tdb_piece *piece = lines->pieces; piece < lines->pieces + lines->count; piece++) {
        const char *at = piece->start;
        TDB_TRY(tdb_job_report(&lines->importer->txn->job, "reading", 0, 0));
        for (int64_t row = 0; row < piece->count; row++) {
            at = tdb_table_next_row(form, at, piece->end, &hollow);
            TDB_TRY(tdb_split_record(s, &at));
            TDB_TRY(load_row(form, s, texts, loaders));
        }
    }
    return TDB_OK;
}

/* Those that are not UTF-8 drop out. */
static tdb_status load(const tdb_lines *lines, const tdb_table_form *form, tdb_text_columns *texts)
{
    tdb_splitter splitter = {lines, form->delimiter};
    tdb_text_loader *loaders[TDB_MOST_TEXT_COLUMNS] = {0};
    tdb_status status = load_rows(form, &splitter, texts, loaders);
    tdb_splitter_free(&splitter);
    size_t kept = 0;
    for (size_t i = 0; i < texts->count && loaders[i]; i++) {
        texts->items[kept] = texts->items[i];
        texts->items[kept].values = tdb_text_vector(lines->importer->txn, loaders[i], status);
        const tdb_status own = tdb_expr_status(texts->items[kept].values);
        status = own == TDB_EINVAL ? status : own;
        if (own == TDB_EINVAL)
            texts->not_utf8[texts->not_utf8_count++] = texts->items[kept].column;
        kept += !own;
    }
    texts->count = kept;
    return status;
}

/* Those of a stored table that this file lacks: an append needs them, and --replace drops them. */
static tdb_status settle_absent(const choice *c, const tdb_text_columns *texts)
{
    tdb_txn *txn = c->importer->txn;
    const tdb_if_exists mode = c->importer->options->if_exists;
    for (size_t i = 0; c->listed && i < c->listed->count; i++) {
        tdb_tensor *absent = NULL;
        if (!is_chosen(texts, c->listed->strings[i]))
            TDB_TRY(tdb_tensor_in_group(txn, txn->view, c->table, tdb_group_length(c->table),
                                        c->listed->strings[i], &absent));
        if (absent && mode == TDB_IF_EXISTS_APPEND)
            return TDB_FAIL(TDB_ESHAPE,
                            "it has no column of text for '%s', which would be out of step with "
                            "the table; add the column, or delete that tensor",
                            absent->now.stored.name);
        if (absent && mode == TDB_IF_EXISTS_REPLACE) {
            TDB_TRY(tdb_drop(txn, absent->now.stored.name));
            c->importer->has_written = true;
        }
    }
    return TDB_OK;
}

tdb_status tdb_text_columns_read(const tdb_lines *lines, const tdb_table_form *form, size_t labels,
                                 tdb_item *table, tdb_text_columns *texts)
{
    const tdb_import_options *options = lines->importer->options;
    choice c;
    texts->count = texts->not_utf8_count = 0;
    TDB_TRY(begin(lines->importer, &c));
    for (size_t i = 0; i < form->width && texts->count < TDB_MOST_TEXT_COLUMNS; i++)
        if (form->kinds[i] == TDB_COLUMN_TEXT && i != labels && !options->raw &&
            !options->coordinates)
            TDB_TRY(choose(&c, form->names ? form->names[i] : "", i, texts));
    TDB_TRY(texts->count ? load(lines, form, texts) : TDB_OK);
    TDB_TRY(settle_absent(&c, texts));
    if (!texts->count)
        return TDB_OK;
    tdb_attribute *names = tdb_attributes_add(&table->attributes, listing, TDB_AUTO, texts->count);
    if (!names)
        return TDB_ENOMEM;
    names->list = true;
    for (size_t i = 0; i < texts->count; i++)
        names->strings[i] = base_of(texts->items[i].full);
    return TDB_OK;
}

tdb_status tdb_text_columns_store(tdb_importer *importer, const tdb_text_columns *texts,
                                  const char *dim)
{
    for (size_t i = 0; i < texts->count; i++)
        TDB_TRY(tdb_importer_store(importer, &(tdb_item){texts->items[i].name,
                                                         texts->items[i].values,
                                                         {dim},
                                                         .attributes = {&importer->arena},
                                                         .auxiliary = true}));
    return TDB_OK;
}
