/* An array's shape, keys and codecs, from .zarray or zarr.json. */
#include "format/zarr/array.h"

static tdb_status malformed(const char *what)
{
    return TDB_FAIL(TDB_EFORMAT, "its metadata has no sound %s", what);
}

static bool take_lengths(const tdb_json *json, const json_t *list, int rank, int64_t least,
                         int64_t *lengths)
{
    if (!json_is_array(list) || json_array_size(list) != (size_t)rank)
        return false;
    for (int axis = 0; axis < rank; axis++) {
        const json_t *item = json_array_get(list, (size_t)axis);
        const tdb_numeral n = tdb_json_number(json, item);
        if (!json_is_number(item) || !tdb_numeral_store(&n, TDB_INT64, true, &lengths[axis]) ||
            lengths[axis] < least || lengths[axis] > TDB_MAX_LENGTH)
            return false;
    }
    return true;
}

static tdb_status take_shapes(tdb_zarr_array *a, const tdb_json *json, const json_t *chunks)
{
    if (!take_lengths(json, chunks, a->rank, 0, a->levels->shape))
        return malformed("shape of chunks");
    for (int axis = 0; axis < a->rank; axis++) {
        if (!a->levels->shape[axis] && a->shape[axis])
            return malformed("shape of chunks");
        a->levels->shape[axis] = tdb_max(a->levels->shape[axis], 1);
        a->levels->order[axis] = axis;
    }
    return TDB_OK;
}

static tdb_status take_separator(tdb_zarr_array *a, const char *given, bool has_prefix)
{
    a->separator = (char)(*given ? *given : has_prefix ? '/' : '.');
    a->key_prefix = !has_prefix ? "" : a->separator == '/' ? "c/" : "c.";
    return strchr("./", a->separator) && strlen(given) < 2 ? TDB_OK : malformed("separator");
}

static tdb_status begin_codecs(tdb_zarr_array *a)
{
    const int64_t cells = tdb_cells(a->rank, tdb_zarr_chunks(a)->shape);
    a->codecs.size = a->codecs.coded_size =
        a->cell_size ? tdb_times(cells, (int64_t)a->cell_size) : TDB_ZARR_ANY_SIZE;
    return tdb_max(cells, a->codecs.size) < TDB_MAX_LENGTH / 64 ? TDB_OK
                                                                : malformed("shape of chunks");
}

static bool is_vlen(const char *codec)
{
    return !strcmp(codec, "vlen-utf8") || !strcmp(codec, "vlen-bytes");
}

/* ---- Version 2 ---- */

static tdb_status describe_2(tdb_zarr_array *a, const tdb_json *json, tdb_arena *arena)
{
    const json_t *root = json->root, *filters = json_object_get(root, "filters"),
                 *compressor = json_object_get(root, "compressor");
    const char *order = tdb_zarr_string(root, "order"),
               *first = tdb_zarr_string(json_array_get(filters, 0), "id");
    TDB_TRY(take_shapes(a, json, json_object_get(root, "chunks")));
    TDB_TRY(take_separator(a, tdb_zarr_string(root, "dimension_separator"), false));
    TDB_TRY(tdb_zarr_fields_parse(a, json_object_get(root, "dtype"), arena));
    if (strcmp(order, "C") != 0 && strcmp(order, "F") != 0)
        return malformed("order");
    for (int axis = 0; *order == 'F' && axis < a->rank; axis++)
        a->levels->order[axis] = a->rank - 1 - axis;
    if (!compressor || (filters && !json_is_null(filters) && !json_is_array(filters)))
        return malformed("compressor or filters");
    if (!a->cell_size && !is_vlen(first))
        return TDB_FAIL(TDB_ETYPE, "holds Python objects, in the codec '%s'", first);
    if (!a->cell_size && !strcmp(first, "vlen-bytes"))
        a->fields->type.kind = TDB_ZARR_BYTES;
    TDB_TRY(begin_codecs(a));
    for (size_t i = !a->cell_size; i <= json_array_size(filters); i++) {
        const json_t *codec =
            i < json_array_size(filters) ? json_array_get(filters, i) : compressor;
        if (!json_is_null(codec))
            TDB_TRY(tdb_zarr_chain_add(&a->codecs, tdb_zarr_string(codec, "id"), codec));
    }
    return TDB_OK;
}

/* ---- Version 3 ---- */

static tdb_status transpose(tdb_zarr_array *a, const tdb_json *json, const json_t *settings)
{
    int *order = a->levels[a->depth].order, before[TDB_MAX_RANK];
    const char *letter = tdb_zarr_string(settings, "order"); /* as in early drafts */
    int64_t picks[TDB_MAX_RANK];
    tdb_axes seen = 0;
    for (int axis = 0; axis < a->rank; axis++)
        picks[axis] = *letter == 'F' ? a->rank - 1 - axis : axis;
    if (strcmp(letter, "C") != 0 && strcmp(letter, "F") != 0 &&
        !take_lengths(json, json_object_get(settings, "order"), a->rank, 0, picks))
        return malformed("order of axes");
    memcpy(before, order, sizeof before);
    for (int axis = 0; axis < a->rank; axis++) {
        if (picks[axis] >= a->rank || tdb_has_axis(seen, (int)picks[axis]))
            return malformed("order of axes");
        seen |= (tdb_axes)1 << picks[axis];
        order[axis] = before[picks[axis]];
    }
    return TDB_OK;
}

static bool is_bytes(const char *codec)
{
    return !strcmp(codec, "bytes") || !strcmp(codec, "endian");
}

static tdb_status take_endian(const json_t *settings, bool *swapped)
{
    const char *endian = tdb_zarr_string(settings, "endian");
    *swapped = !strcmp(endian, "big");
    return *swapped || !*endian || !strcmp(endian, "little") ? TDB_OK : malformed("byte order");
}

static tdb_status add_codecs(tdb_zarr_chain *chain, const json_t *list, size_t first)
{
    for (size_t i = first; i < json_array_size(list); i++) {
        const json_t *settings;
        const char *name = tdb_zarr_named(json_array_get(list, i), &settings);
        TDB_TRY(tdb_zarr_chain_add(chain, name, settings));
    }
    return TDB_OK;
}

static tdb_status take_index(tdb_zarr_level *shard, int64_t parts, const json_t *settings)
{
    const json_t *list = json_object_get(settings, "index_codecs"), *first;
    const char *name = tdb_zarr_named(json_array_get(list, 0), &first),
               *location = tdb_zarr_string(settings, "index_location");
    shard->index_at_start = !strcmp(location, "start");
    if (!*name || (*location && !shard->index_at_start && strcmp(location, "end") != 0))
        return malformed("index of shards");
    if (!is_bytes(name))
        return TDB_FAIL(TDB_ETYPE, "needs the codec '%s' for the index of a shard", name);
    shard->index.size = shard->index.coded_size = tdb_times(parts, 2 * sizeof(uint64_t));
    TDB_TRY(take_endian(first, &shard->index_is_swapped));
    TDB_TRY(add_codecs(&shard->index, list, 1));
    return shard->index.coded_size == TDB_ZARR_ANY_SIZE ? malformed("index of shards") : TDB_OK;
}

static tdb_status take_codecs(tdb_zarr_array *a, const tdb_json *json, const json_t *list);

static tdb_status take_shard(tdb_zarr_array *a, const tdb_json *json, const json_t *settings)
{
    int64_t lengths[TDB_MAX_RANK], parts = 1;
    if (a->codecs.count)
        return TDB_FAIL(TDB_ETYPE, "needs the codec '%s' for whole shards",
                        a->codecs.stages->codec->name);
    if (a->depth + 1 == TDB_ZARR_MOST_LEVELS)
        return TDB_FAIL(TDB_ETYPE, "has shards over %d deep", a->depth);
    if (!take_lengths(json, json_object_get(settings, "chunk_shape"), a->rank, 1, lengths))
        return malformed("shape of chunks in a shard");
    tdb_zarr_level *shard = &a->levels[a->depth++], *inner = shard + 1;
    for (int i = 0; i < a->rank; i++) {
        const int axis = inner->order[i] = shard->order[i];
        if (shard->shape[axis] % (inner->shape[axis] = lengths[i]))
            return malformed("shape of chunks in a shard");
        parts = tdb_times(parts, shard->shape[axis] / lengths[i]);
    }
    TDB_TRY(take_index(shard, parts, settings));
    return take_codecs(a, json, json_object_get(settings, "codecs"));
}

/* The byte order is that of the numbers as the last filter leaves them. */
static tdb_status take_byte_order(tdb_zarr_array *a, const json_t *settings)
{
    bool swapped, is_permuted = false;
    TDB_TRY(take_endian(settings, &swapped));
    for (int axis = 0; axis < a->rank; axis++)
        is_permuted |= tdb_zarr_chunks(a)->order[axis] != axis;
    for (int i = 0; i < a->codecs.count; i++) {
        tdb_zarr_stage *stage = &a->codecs.stages[i];
        if (is_permuted && stage->codec->mixes_cells)
            return TDB_FAIL(TDB_ETYPE, "needs the codec '%s' together with 'transpose'",
                            stage->codec->name);
        stage->plain.swapped = false;
        stage->coded.swapped = swapped && i == a->codecs.count - 1;
    }
    for (size_t i = 0; i < a->field_count; i++)
        a->fields[i].type.swapped = swapped && !a->codecs.count;
    return TDB_OK;
}

static tdb_status take_codecs(tdb_zarr_array *a, const tdb_json *json, const json_t *list)
{
    TDB_TRY(begin_codecs(a));
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *settings;
        const char *name = tdb_zarr_named(json_array_get(list, i), &settings);
        if (!strcmp(name, "sharding_indexed")) {
            if (a->depth && i + 1 < json_array_size(list))
                return TDB_FAIL(TDB_ETYPE, "has codecs for the whole of a shard within a shard");
            TDB_TRY(add_codecs(&a->outer, list, i + 1));
            return take_shard(a, json, settings);
        }
        if (is_bytes(name) || is_vlen(name)) {
            if (is_vlen(name) != !a->cell_size)
                return malformed("codec for its data type");
            TDB_TRY(take_byte_order(a, settings));
            return add_codecs(&a->codecs, list, i + 1);
        }
        TDB_TRY(strcmp(name, "transpose") ? tdb_zarr_chain_add(&a->codecs, name, settings)
                                          : transpose(a, json, settings));
    }
    return malformed("list of codecs");
}

/* The specification has a reader refuse what it does not know, unless that says it need not. */
static tdb_status check_extensions(const json_t *root)
{
    static const char *const known[] = {
        "zarr_format",        "node_type",           "shape",
        "data_type",          "chunk_grid",          "codecs",
        "fill_value",         "attributes",          "dimension_names",
        "chunk_key_encoding", "storage_transformers"};
    const json_t *transformer = json_array_get(json_object_get(root, "storage_transformers"), 0),
                 *value;
    const char *key;
    if (transformer)
        return TDB_FAIL(TDB_ETYPE, "needs the storage transformer '%s'",
                        tdb_zarr_named(transformer, &value));
    json_object_foreach((json_t *)root, key, value)
    {
        bool is_harmless = json_is_false(json_object_get(value, "must_understand"));
        for (size_t i = 0; i < TDB_COUNT_OF(known); i++)
            is_harmless |= !strcmp(key, known[i]);
        if (!is_harmless)
            return TDB_FAIL(TDB_ETYPE, "needs the extension '%s'", key);
    }
    return TDB_OK;
}

static tdb_status describe_3(tdb_zarr_array *a, const tdb_json *json, tdb_arena *arena)
{
    const json_t *root = json->root, *grid, *keys;
    const char *grid_name = tdb_zarr_named(json_object_get(root, "chunk_grid"), &grid),
               *keys_name = tdb_zarr_named(json_object_get(root, "chunk_key_encoding"), &keys);
    if (!*grid_name || !*keys_name)
        return malformed("grid or keys of chunks");
    TDB_TRY(check_extensions(root));
    if (strcmp(grid_name, "regular") != 0)
        return TDB_FAIL(TDB_ETYPE, "has the chunk grid '%s', and not a regular one", grid_name);
    if (strcmp(keys_name, "default") != 0 && strcmp(keys_name, "v2") != 0)
        return TDB_FAIL(TDB_ETYPE, "needs the key encoding '%s'", keys_name);
    TDB_TRY(take_shapes(a, json, json_object_get(grid, "chunk_shape")));
    TDB_TRY(take_separator(a, tdb_zarr_string(keys, "separator"), *keys_name == 'd'));
    TDB_TRY(tdb_zarr_fields_parse(a, json_object_get(root, "data_type"), arena));
    return take_codecs(a, json, json_object_get(root, "codecs"));
}

tdb_status tdb_zarr_describe(tdb_zarr_array *a, const tdb_json *json, tdb_arena *arena)
{
    const json_t *shape = json_object_get(json->root, "shape");
    if (json_array_size(shape) > TDB_MAX_RANK)
        return TDB_FAIL(TDB_ETYPE, "has over %d axes", TDB_MAX_RANK);
    if (!take_lengths(json, shape, a->rank = (int)json_array_size(shape), 0, a->shape))
        return a->rank = 0, malformed("shape");
    TDB_TRY(tdb_shape_check(a->rank, a->shape));
    a->outer.size = a->outer.coded_size = TDB_ZARR_ANY_SIZE;
    TDB_TRY((a->version == 2 ? describe_2 : describe_3)(a, json, arena));
    return tdb_zarr_fill_parse(a, json, arena);
}
