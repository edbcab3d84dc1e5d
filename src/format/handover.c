/* Describing the arrays that a reader has collected to the writer of datasets. */
#include "format/import.h"

/* A prefix that does not end in '/' renames coordinates within their group. What refers to them has
 * to follow, or the arrays would lie under the coordinates of another file. */
typedef struct renaming {
    tdb_importer *importer;
    tdb_dataset *dataset;
    const char *prefix, *stem; /* the second is the part after its last '/' */
} renaming;

static const tdb_item *find_item(const tdb_importer *importer, const char *group, size_t depth,
                                 const char *name, size_t length)
{
    for (size_t i = 0; i < importer->waiting.count; i++) {
        const char *own = importer->waiting.items[i].name;
        if (own && !strncmp(own, group, depth) && !strncmp(own + depth, name, length) &&
            !own[depth + length])
            return &importer->waiting.items[i];
    }
    return NULL;
}

/* Tensors that were stored with the file's own names of dimensions keep those. */
static tdb_status rename_dim(const renaming *r, const char *user, const char **dim)
{
    tdb_txn *txn = r->importer->txn;
    const size_t length = strlen(*dim);
    tdb_tensor *stored;
    for (size_t group = tdb_group_length(user); group; group = tdb_group_above(user, group))
        if (find_item(r->importer, user, group, *dim, length))
            return TDB_OK;
    if (!find_item(r->importer, "", 0, *dim, length))
        return TDB_OK;
    TDB_TRY(tdb_tensor_in_group(txn, txn->view, r->prefix, strlen(r->prefix), *dim, &stored));
    if (stored && stored->now.dims[0] && !strcmp(stored->now.dims[0], *dim))
        return TDB_OK;
    return (*dim = tdb_dataset_text(r->dataset, "%s%s", r->stem, *dim)) ? TDB_OK : TDB_ENOMEM;
}

static tdb_status rename_references(const renaming *r, const tdb_attributes *attributes)
{
    for (const char *const *key = tdb_naming_attributes; *key; key++) {
        const char *at = tdb_attributes_text(attributes, *key), *all = "";
        for (size_t gap, length; at && *at && all; at += gap + length) {
            gap = strspn(at, " :");
            length = strcspn(at + gap, " :");
            all = tdb_dataset_text(r->dataset, "%s%.*s%s%.*s", all, (int)gap, at,
                                   find_item(r->importer, "", 0, at + gap, length) ? r->stem : "",
                                   (int)length, at + gap);
        }
        if (!all)
            return TDB_ENOMEM;
        if (at)
            tdb_attributes_find(attributes, *key)->strings[0] = all;
    }
    return TDB_OK;
}

static tdb_status describe(const renaming *r, tdb_item *item)
{
    const char *name;
    tdb_var *m;
    TDB_TRY(item->auxiliary ? tdb_importer_own_name(r->importer, item->name, &name)
                            : tdb_importer_name(r->importer, item->name, &name));
    for (int axis = 0; *r->stem && axis < item->value->rank; axis++)
        if (item->dims[axis])
            TDB_TRY(rename_dim(r, item->name ? item->name : "", &item->dims[axis]));
    if (*r->stem && (!item->name || !tdb_group_length(item->name)))
        TDB_TRY(rename_references(r, &item->attributes));
    TDB_TRY(tdb_dataset_describe(r->dataset, name, item->value, item->dims, &m));
    m->parts[TDB_INCOMING].attributes = item->attributes;
    m->unlimited = item->unlimited;
    m->written = item->written;
    m->stays_exact = item->auxiliary;
    return TDB_OK;
}

static tdb_status convert_as_asked(tdb_importer *importer, tdb_dataset *dataset, tdb_var *m)
{
    const tdb_import_options *options = importer->options;
    tdb_expr *x = m->parts[TDB_INCOMING].value;
    if (options->layout == TDB_LAYOUT_SPARSE && !x->fill)
        x = tdb_tosparse(x, NULL);
    else if (options->layout == TDB_LAYOUT_DENSE && x->fill)
        x = tdb_todense(x);
    m->parts[TDB_INCOMING].value = options->dtype ? tdb_convert(x, options->dtype) : x;
    return tdb_dataset_hold(dataset, &m->parts[TDB_INCOMING].value);
}

/* A dtype or a layout is asked for the data. Rounded, a coordinate would be other labels. */
static tdb_status apply_options(tdb_importer *importer, tdb_dataset *dataset)
{
    const tdb_import_options *options = importer->options;
    bool has_data = false;
    tdb_var *m;
    tdb_vars_mark_incoming(dataset);
    TDB_EACH (m, dataset->members)
        has_data |= !m->coordinate;
    TDB_EACH (m, dataset->members) {
        const bool labels = m->coordinate || tdb_part_is_time(m, TDB_INCOMING);
        if (!importer->waiting.items[m_at].auxiliary && !(labels && has_data) &&
            m->parts[TDB_INCOMING].value->dtype != TDB_STR)
            TDB_TRY(tdb_var_outcome(dataset, m, convert_as_asked(importer, dataset, m)));
        const tdb_expr *x = m->parts[TDB_INCOMING].value;
        if (options->chunks && options->chunk_rank == x->rank && !x->fill)
            m->chunks = options->chunks;
        importer->chunks_used |= m->chunks != NULL;
    }
    return TDB_OK;
}

static tdb_status hand_over(tdb_importer *importer, tdb_dataset *dataset)
{
    const char *prefix = importer->options->prefix ? importer->options->prefix : "";
    const renaming r = {importer, dataset, prefix, prefix + tdb_group_length(prefix)};
    for (size_t i = 0; i < importer->waiting.count; i++) {
        tdb_item *item = &importer->waiting.items[i];
        TDB_TRY(tdb_importer_blame(item, describe(&r, item)));
    }
    for (size_t i = 0; i < importer->groups.count; i++) {
        const tdb_group_attributes *group = &importer->groups.items[i];
        TDB_TRY(tdb_dataset_annotate(dataset, group->owner, &group->attributes));
    }
    if (importer->span)
        return tdb_time_span_find(dataset, importer->span);
    TDB_TRY(apply_options(importer, dataset));
    dataset->timelines = importer->timelines;
    dataset->is_piece = importer->in_pieces;
    TDB_TRY(importer->in_pieces ? TDB_OK : tdb_importer_check_chunks(importer));
    TDB_TRY(tdb_dataset_write(dataset, NULL));
    importer->has_written = true;
    importer->tolerance_used |= dataset->has_tolerated;
    importer->grew |= dataset->grows;
    return TDB_OK;
}

tdb_status tdb_importer_flush(tdb_importer *importer)
{
    const tdb_import_options *options = importer->options;
    tdb_dataset *dataset;
    if (!importer->waiting.count && !(importer->has_written && importer->groups.count))
        return TDB_OK;
    TDB_TRY(tdb_dataset_open(
        importer->txn,
        &(tdb_dataset_options){.group = options->if_exists == TDB_IF_EXISTS_CLEAR ? options->prefix
                                                                                  : NULL,
                               .if_exists = options->if_exists,
                               .join = options->join,
                               .along = options->append_dim,
                               .stored = options->stored,
                               .skipped = options->skipped,
                               .context = options->context,
                               .tolerance = options->tolerance},
        &dataset));
    const tdb_status status = hand_over(importer, dataset);
    tdb_dataset_close(dataset);
    tdb_importer_forget(importer);
    return status;
}
