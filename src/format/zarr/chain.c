/* A chunk's codecs, one after another. */
#include "base/dynamic.h"
#include "format/zarr/codecs.h"

static const tdb_zarr_codec *find_in(const tdb_zarr_codec *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->name ? table : NULL;
}

tdb_status tdb_zarr_chain_add(tdb_zarr_chain *chain, const char *name, const json_t *settings)
{
    static const char prefix[] = "numcodecs.";
    const char *own = strncmp(name, prefix, strlen(prefix)) ? name : name + strlen(prefix);
    const tdb_zarr_codec *codec = find_in(tdb_zarr_compressors, own);
    if (!*name)
        return TDB_FAIL(TDB_EFORMAT, "one of its codecs has no name");
    if (!codec && !(codec = find_in(tdb_zarr_filters, own)))
        return TDB_FAIL(TDB_ETYPE, "needs the codec '%s', which tensordb does not have", name);
    if (!codec->decode)
        return TDB_OK;
    if (chain->count == TDB_ZARR_MOST_STAGES)
        return TDB_FAIL(TDB_ETYPE, "has over %d codecs", TDB_ZARR_MOST_STAGES);
    tdb_zarr_stage *stage = &chain->stages[chain->count++];
    *stage = (tdb_zarr_stage){codec, chain->coded_size};
    TDB_TRY(codec->library ? tdb_library_load(codec->library) : TDB_OK);
    if (codec->expand)
        chain->coded_size = TDB_ZARR_ANY_SIZE;
    return codec->configure ? codec->configure(stage, settings, &chain->coded_size) : TDB_OK;
}

tdb_status tdb_zarr_output(const tdb_zarr_stage *stage, tdb_zarr_flow *flow, size_t size,
                           uint8_t **out)
{
    *out = flow->target;
    return *out && (int64_t)size == stage->size ? TDB_OK
                                                : tdb_zarr_room_take(flow->room, size, out);
}

static tdb_status check_size(tdb_bytes bytes, int64_t size)
{
    return size == TDB_ZARR_ANY_SIZE || bytes.size == (size_t)size
               ? TDB_OK
               : TDB_FAIL(TDB_EFORMAT, "it holds %zu bytes, where its metadata calls for %lld",
                          bytes.size, (long long)size);
}

tdb_status tdb_zarr_decode(const tdb_zarr_chain *chain, tdb_zarr_room *room, void *target,
                           tdb_bytes *bytes)
{
    tdb_zarr_flow flow = {*bytes, room};
    TDB_TRY(check_size(flow.bytes, chain->coded_size));
    for (int i = chain->count; i--;) {
        const tdb_zarr_stage *stage = &chain->stages[i];
        flow.target = i ? NULL : target;
        TDB_TRY(stage->codec->decode(stage, &flow));
        TDB_TRY(check_size(flow.bytes, stage->size));
    }
    *bytes = flow.bytes;
    return TDB_OK;
}
