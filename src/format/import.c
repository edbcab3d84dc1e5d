/* What every import shares: options, names, and collecting the arrays and attributes of the file.
 */
#include <stdio.h>

#include "format/zarr/zarr.h"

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

tdb_status tdb_importer_annotate(tdb_importer *importer, const char *group,
                                 const tdb_attributes *attributes)
{
    const char *owner;
    if (importer->options->only || (!attributes->first && !*group))
        return TDB_OK;
    TDB_TRY(prefixed(importer, group, strlen(group), &owner));
    owner = *owner && owner[strlen(owner) - 1] == '/' ? owner : "";
    return TDB_LIST_PUSH(&importer->groups, ((tdb_group_attributes){owner, *attributes}))
               ? TDB_OK
               : TDB_ENOMEM;
}

tdb_status tdb_importer_blame(const tdb_item *item, tdb_status status)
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
    TDB_TRY(tdb_importer_blame(item, tdb_expr_status(kept.value)));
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

void tdb_importer_forget(tdb_importer *importer)
{
    while (importer->waiting.count)
        tdb_release(importer->waiting.items[--importer->waiting.count].value);
    importer->groups.count = 0;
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
    if (options->if_exists == TDB_IF_EXISTS_CLEAR)
        return TDB_FAIL(TDB_EINVAL, "an import cannot drop a group; drop its tensors first");
    if (options->chunks && (options->chunk_rank < 0 || options->chunk_rank > TDB_MAX_RANK))
        return TDB_FAIL(TDB_EINVAL, "chunks have at most %d axes", TDB_MAX_RANK);
    TDB_TRY(tdb_tolerance_check(TDB_FLOAT64, options->tolerance));
    if (options->dtype == TDB_STR && format->traits & TDB_IS_TABLE)
        return TDB_OK;
    return options->dtype ? tdb_dtype_check(options->dtype) : TDB_OK;
}

tdb_status tdb_importer_check_chunks(const tdb_importer *importer)
{
    const tdb_import_options *options = importer->options;
    return !options->chunks || importer->chunks_used
               ? TDB_OK
               : TDB_FAIL(TDB_ESHAPE, "chunks %s fit no dense array: give a length for each axis",
                          tdb_shape_format(options->chunk_rank, options->chunks).text);
}

/* Whether the options met anything in the file. */
static tdb_status check_outcome(const tdb_importer *importer)
{
    const tdb_import_options *options = importer->options;
    if (options->sample && !importer->sample_used)
        return TDB_FAIL(TDB_EINVAL, "a sample is named, and it has no cells of AnnData or 10x");
    if (!importer->stored)
        return TDB_FAIL(TDB_EFORMAT, "it holds no array of numbers");
    if (options->if_exists == TDB_IF_EXISTS_APPEND && !importer->grew)
        return tdb_refuse_no_growth(options->append_dim);
    if (options->tolerance && !importer->tolerance_used)
        return tdb_refuse_idle_tolerance();
    return tdb_importer_check_chunks(importer);
}

tdb_status tdb_importer_run(tdb_importer *importer, tdb_reader *read)
{
    const size_t mark = tdb_mark(importer->txn);
    tdb_status status = tdb_choice_begin(importer);
    if (!status)
        status = read(importer);
    if (!status)
        status = tdb_choice_check(importer);
    if (!status)
        status = tdb_importer_flush(importer);
    if (!status && !importer->span)
        status = check_outcome(importer);
    tdb_importer_forget(importer);
    tdb_rewind(importer->txn, mark);
    return status;
}

tdb_status tdb_importer_end(tdb_importer *importer, tdb_status status)
{
    tdb_free(importer->groups.items);
    tdb_free(importer->waiting.items);
    tdb_arena_free(&importer->arena);
    return importer->has_written ? tdb_txn_poison(importer->txn, status) : status;
}

tdb_status tdb_importer_read(tdb_importer *importer, const char *path)
{
    const tdb_import_options *options = importer->options;
    const tdb_format *format;
    const bool is_folder = tdb_is_folder(path);
    const char *likely = !is_folder ? NULL : tdb_is_zarr_folder(path) ? "zarr" : "10x";
    TDB_TRY(tdb_format_find(path, options->format ? options->format : likely, &format));
    TDB_TRY(check_options(options, format));
    if (importer->span && !(format->traits & TDB_SHOWS_TIMES))
        return TDB_OK;
    if (is_folder && format->traits & TDB_READS_FOLDERS)
        importer->input = (tdb_input){path, .descriptor = -1, .is_folder = true};
    else
        TDB_TRY(tdb_input_open(&importer->txn->job, path, &importer->input));
    const tdb_status status = importer->input.bytes.size || is_folder
                                  ? tdb_importer_run(importer, format->read)
                                  : TDB_FAIL(TDB_EFORMAT, "it is empty");
    tdb_input_close(&importer->input);
    if (status && status != TDB_ECANCELED)
        tdb_error_prefix(status, "%s: ", importer->input.path);
    return tdb_importer_end(importer, status);
}

tdb_status tdb_import(tdb_txn *txn, const char *path, const tdb_import_options *options)
{
    const tdb_import_options defaults = {0};
    TDB_TRY(tdb_txn_check(txn, TDB_WRITE));
    return tdb_importer_read(&(tdb_importer){txn, options ? options : &defaults}, path);
}
