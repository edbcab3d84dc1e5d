/* What every import shares: names, existing tensors, dtypes, layouts, chunks and attributes. */
#include <stdio.h>

#include "format/append.h"
#include "format/format.h"

tdb_status tdb_importer_skip(tdb_importer *importer, const char *format, ...)
{
    const tdb_import_options *options = importer->options;
    char what[TDB_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    if (!options->skipped)
        return TDB_FAIL(TDB_ETYPE, "%s, so it cannot be stored", what);
    tdb_error note; /* worded as a message is, with its control characters spelled out */
    tdb_error_save(&note, tdb_fail(TDB_ETYPE, "%s", what));
    return tdb_emit(options->skipped, options->context, note.message);
}

static tdb_status prefixed(tdb_importer *importer, const char *name, size_t length,
                           const char **full)
{
    const char *prefix = importer->options->prefix ? importer->options->prefix : "";
    size_t size = strlen(prefix) + length + 1;
    char *text = tdb_arena_alloc(&importer->arena, size);
    if (!(*full = text))
        return TDB_ENOMEM;
    snprintf(text, size, "%s%s", prefix, name);
    return TDB_OK;
}

tdb_status tdb_importer_own_name(tdb_importer *importer, const char *name, const char **full)
{
    return prefixed(importer, name, strlen(name), full);
}

tdb_status tdb_importer_name(tdb_importer *importer, const char *name, const char **full)
{
    name = importer->options->name ? importer->options->name : name;
    if (name)
        return prefixed(importer, name, strlen(name), full);
    if (importer->input.standard)
        return tdb_detailed(TDB_DETAIL_NEEDS_NAME,
                            tdb_fail(TDB_EINVAL, "its array needs a name to be stored under"));
    const char *path = importer->input.path, *slash = strrchr(path, '/');
    const char *base = slash ? slash + 1 : path;
    size_t length = tdb_length_without_gz(base);
    const char *dot = memrchr(base, '.', length);
    return prefixed(importer, base, dot && dot > base ? (size_t)(dot - base) : length, full);
}

static tdb_status set_attribute(tdb_importer *importer, const char *owner, const tdb_attribute *a)
{
    tdb_status status = tdb_attribute_store(importer->txn, owner, a);
    if (status != TDB_EINVAL && status != TDB_ELIMIT)
        return status;
    return tdb_importer_skip(importer, "attribute '%.64s' of '%s' is refused (%s)", a->name, owner,
                             tdb_errmsg());
}

/* Other files' tensors share the group, so what it has stays unless replacing was asked for. */
tdb_status tdb_importer_annotate(tdb_importer *importer, const char *group,
                                 const tdb_attributes *attributes)
{
    const tdb_import_options *options = importer->options;
    tdb_attributes present = {&importer->arena};
    const char *owner;
    if (options->only || !attributes->first)
        return TDB_OK;
    TDB_TRY(prefixed(importer, group, strlen(group), &owner));
    owner = *owner && owner[strlen(owner) - 1] == '/' ? owner : "";
    if (options->if_exists != TDB_IF_EXISTS_REPLACE)
        TDB_TRY(tdb_attributes_load(importer->txn, owner, &present));
    for (const tdb_attribute *a = attributes->first; a; a = a->next) {
        const tdb_attribute *old = tdb_attributes_find(&present, a->name);
        if (!old)
            TDB_TRY(set_attribute(importer, owner, a));
        else if (options->if_exists == TDB_IF_EXISTS_REFUSE && options->skipped &&
                 !tdb_attributes_agree(a, old))
            TDB_TRY(tdb_importer_skip(importer, "attribute '%s' differs from the one that %s has",
                                      a->name, *owner ? owner : "the store"));
    }
    return TDB_OK;
}

static tdb_status describe(tdb_importer *importer, const char *name, const tdb_item *item)
{
    for (int axis = 0; axis < item->value->rank; axis++)
        if (item->dims[axis]) {
            TDB_TRY(tdb_set_dims(importer->txn, name, item->value->rank, item->dims));
            break;
        }
    for (const tdb_attribute *a = item->attributes.first; a; a = a->next)
        TDB_TRY(set_attribute(importer, name, a));
    return TDB_OK;
}

static tdb_status store_as(tdb_importer *importer, const char *name, const tdb_item *item)
{
    const tdb_if_exists if_exists = importer->options->if_exists;
    bool exists;
    TDB_TRY(tdb_exists(importer->txn, name, &exists));
    if (exists && if_exists == TDB_IF_EXISTS_REFUSE)
        return TDB_FAIL(
            TDB_EEXIST,
            "there is already a tensor '%s'; replace it, append to it, or choose another name",
            name);
    if (if_exists == TDB_IF_EXISTS_APPEND) {
        TDB_TRY(tdb_append_item(importer, name, item));
        return exists ? TDB_OK : describe(importer, name, item);
    }
    if (exists) /* with its attributes, which describe the old data */
        TDB_TRY(tdb_drop(importer->txn, name));
    TDB_TRY(tdb_store_in_slabs(name, item->value, &item->written,
                               tdb_importer_chunks(importer, item->value)));
    return describe(importer, name, item);
}

const int64_t *tdb_importer_chunks(tdb_importer *importer, const tdb_expr *x)
{
    const tdb_import_options *options = importer->options;
    bool fit = options->chunks && options->chunk_rank == x->rank && !x->fill;
    importer->chunks_used |= fit;
    return fit ? options->chunks : NULL;
}

static tdb_expr *as_asked(const tdb_import_options *options, tdb_expr *x)
{
    TDB_PASS(x);
    if (x->dtype == TDB_STR)
        return x;
    if (options->layout == TDB_LAYOUT_SPARSE && !x->fill)
        x = tdb_tosparse(x, NULL);
    else if (options->layout == TDB_LAYOUT_DENSE && x->fill)
        x = tdb_todense(x);
    return options->dtype ? tdb_convert(x, options->dtype) : x;
}

static tdb_status blame(const tdb_item *item, tdb_status status)
{
    return status && status != TDB_ECANCELED && status != TDB_EEXIST && item->name
               ? tdb_error_prefix(status, "'%s': ", item->name)
               : status;
}

static bool keep_text(tdb_importer *importer, const char **text)
{
    return !*text || (*text = tdb_arena_text(&importer->arena, *text, strlen(*text)));
}

tdb_status tdb_importer_store(tdb_importer *importer, const tdb_item *item)
{
    const tdb_import_options *options = importer->options;
    tdb_item kept = *item;
    kept.auxiliary |= item->name && !tdb_importer_was_asked(importer, item->name);
    if (options->name && !kept.auxiliary && importer->name_used)
        return tdb_detailed(TDB_DETAIL_NEEDS_ONLY,
                            tdb_fail(TDB_EINVAL,
                                     "it holds several arrays, which cannot share one name; take "
                                     "only one, or give them a prefix"));
    importer->name_used |= !kept.auxiliary;
    kept.value = kept.auxiliary ? item->value : as_asked(options, item->value);
    TDB_TRY(blame(item, tdb_expr_status(kept.value)));
    importer->choice.most_taken = tdb_max(importer->choice.most_taken, tdb_expr_bytes(item->value));
    bool copied = keep_text(importer, &kept.name);
    for (int axis = 0; axis < kept.value->rank; axis++)
        copied &= keep_text(importer, &kept.dims[axis]);
    if (!copied || !TDB_LIST_PUSH(&importer->waiting, kept))
        return TDB_ENOMEM;
    tdb_retain(kept.value);
    importer->stored++;
    return TDB_OK;
}

static void forget_waiting(tdb_importer *importer)
{
    while (importer->waiting.count)
        tdb_release(importer->waiting.items[--importer->waiting.count].value);
}

static void link_bounds(tdb_importer *importer, const tdb_item *coordinate)
{
    const char *name = tdb_attributes_text(&coordinate->attributes, "bounds");
    name = name ? name : tdb_attributes_text(&coordinate->attributes, "climatology");
    for (size_t i = 0; name && i < importer->waiting.count; i++) {
        tdb_item *item = &importer->waiting.items[i];
        const size_t group = (size_t)(basename(coordinate->name) - coordinate->name);
        if (!strncmp(item->name, coordinate->name, group) && !strcmp(item->name + group, name))
            item->bounded = coordinate;
    }
}

tdb_status tdb_importer_flush(tdb_importer *importer)
{
    const tdb_import_options *options = importer->options;
    const tdb_item *const first = importer->waiting.items, *const end =
                                                               first + importer->waiting.count;
    for (const tdb_item *item = first; item < end; item++) {
        if (item->name)
            link_bounds(importer, item);
        if (item->value->rank)
            tdb_append_consider(importer, item, item->value->rank, item->value->shape);
    }
    for (const tdb_item *item = first; item < end; item++) {
        const char *name;
        TDB_TRY(blame(item, (item->auxiliary ? tdb_importer_own_name
                                             : tdb_importer_name)(importer, item->name, &name)));
        TDB_TRY(blame(item, store_as(importer, name, item)));
        if (options->stored)
            TDB_TRY(tdb_emit(options->stored, options->context, name));
    }
    forget_waiting(importer);
    return TDB_OK;
}

static tdb_status check_options(const tdb_import_options *options, const tdb_format *format)
{
    bool table_options =
        options->coordinates || options->delimiter || options->decimal || options->header;
    if (!format->read)
        return TDB_FAIL(TDB_EINVAL, "the format %s can only be exported", format->name);
    if (options->only && !(format->traits & TDB_HOLDS_SEVERAL))
        return TDB_FAIL(TDB_EINVAL, "a .%s file holds one array, so there is none to pick",
                        format->name);
    if (table_options && !(format->traits & TDB_IS_TABLE))
        return TDB_FAIL(TDB_EINVAL, "the options for tables apply to CSV and TSV, not to %s",
                        format->name);
    if (options->chunks && (options->chunk_rank < 0 || options->chunk_rank > TDB_MAX_RANK))
        return TDB_FAIL(TDB_EINVAL, "chunks have at most %d axes", TDB_MAX_RANK);
    return options->dtype ? tdb_dtype_check(options->dtype) : TDB_OK;
}

/* Whether the options met anything in the file. */
static tdb_status check_outcome(const tdb_importer *importer)
{
    const tdb_import_options *options = importer->options;
    if (!importer->stored)
        return TDB_FAIL(TDB_EFORMAT, "it holds no array of numbers");
    if (options->if_exists == TDB_IF_EXISTS_APPEND && !importer->growth->grew)
        return options->append_dim
                   ? TDB_FAIL(TDB_ENOTFOUND, "no array has the dimension '%s'", options->append_dim)
                   : TDB_FAIL(TDB_ESHAPE, "no array has a dimension to append along");
    if (options->chunks && !importer->chunks_used)
        return TDB_FAIL(TDB_ESHAPE, "chunks %s fit no dense array: give a length for each axis",
                        tdb_shape_format(options->chunk_rank, options->chunks).text);
    return TDB_OK;
}

tdb_status tdb_import(tdb_txn *txn, const char *path, const tdb_import_options *options)
{
    const tdb_import_options defaults = {0};
    const tdb_format *format;
    tdb_importer importer = {txn, options = options ? options : &defaults,
                             .growth = &(tdb_growth){0}};
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    TDB_TRY(tdb_format_find(path, options->format, &format));
    TDB_TRY(check_options(options, format));
    TDB_TRY(tdb_input_open(&txn->job, path, &importer.input));
    size_t mark = tdb_mark(txn);
    const uint64_t clock = txn->clock;
    tdb_status status = tdb_choice_begin(&importer);
    if (!status)
        status = importer.input.bytes.size ? format->read(&importer)
                                           : TDB_FAIL(TDB_EFORMAT, "it is empty");
    if (!status)
        status = tdb_choice_check(&importer);
    if (!status)
        status = tdb_importer_flush(&importer);
    if (!status)
        status = check_outcome(&importer);
    if (!status)
        status = tdb_append_finish(&importer);
    forget_waiting(&importer);
    tdb_free(importer.waiting.items);
    tdb_rewind(txn, mark);
    tdb_arena_free(&importer.arena);
    tdb_input_close(&importer.input);
    if (status && status != TDB_ECANCELED)
        tdb_error_prefix(status, "%s: ", importer.input.path);
    return txn->clock == clock ? status : tdb_txn_poison(txn, status); /* all of a file or none */
}
