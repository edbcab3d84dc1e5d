/* An array's chunks, compressed and written on all threads. */
#include "format/chunk_rounds.h"
#include "format/crc32c.h"
#include "format/runs.h"
#include "format/zarr/writer.h"

enum { CHUNK_BYTES = 2 << 20, LEAST_CHUNK_BYTES = 64 << 10 };
enum { LENGTH_SIZE = sizeof(uint32_t) };

typedef struct encoder {
    tdb_zarr_writer *writer;
    const char *path;
    const tdb_zarr_cells_out *cells;
    int64_t chunk[TDB_MAX_RANK];
    size_t element, coded; /* bytes of an element, and room for an encoded chunk */
} encoder;

static size_t shuffled_width(const tdb_zarr_cells_out *cells)
{
    return cells->words ? 1 : tdb_dtype_size(cells->value->dtype);
}

static tdb_bytes spell(const encoder *e, tdb_bytes in, uint8_t *out)
{
    const tdb_zarr_cells_out *cells = e->cells;
    const int32_t *codes = (const int32_t *)in.data;
    const size_t count = in.size / sizeof *codes;
    uint8_t *at = cells->is_padded ? memset(out, 0, count * cells->longest)
                                   : tdb_put_le(out, count, LENGTH_SIZE);
    for (size_t i = 0; i < count; i++) {
        const tdb_bytes word =
            codes[i] < 0 ? (tdb_bytes){(const uint8_t *)"", 0} : tdb_word(cells->words, codes[i]);
        at = cells->is_padded ? at : tdb_put_le(at, word.size, LENGTH_SIZE);
        memcpy(at, word.data, word.size);
        at += cells->is_padded ? cells->longest : word.size;
    }
    return (tdb_bytes){out, (size_t)(at - out)};
}

/* One of size 0 is left out. */
static tdb_status put_chunk(void *context, const tdb_chunk_out *chunk)
{
    const encoder *e = context;
    char key[TDB_ZARR_LONGEST_KEY] = "c", *end = key + 1;
    for (int axis = 0; axis < chunk->box.rank; axis++)
        *(end = tdb_put_signed(stpcpy(end, "."), chunk->place[axis])) = '\0';
    return chunk->size
               ? tdb_zarr_put(e->writer, e->path, key, (tdb_bytes){chunk->coded, chunk->size})
               : TDB_OK;
}

static tdb_status encode_chunk(void *context, tdb_chunk_out *chunk)
{
    encoder *e = context;
    tdb_bytes in = chunk->cells;
    chunk->size = 0;
    if (e->cells->words) {
        uint8_t *spelled = tdb_scratch(e->coded);
        if (!spelled)
            return TDB_ENOMEM;
        in = spell(e, in, spelled);
    } else if (!memcmp(in.data, &e->cells->blank, e->element) &&
               !memcmp(in.data, in.data + e->element, in.size - e->element)) {
        return TDB_OK;
    }
    TDB_TRY(tdb_zarr_compress(in, shuffled_width(e->cells), chunk->coded, &chunk->size));
    const uint32_t sum = tdb_crc32c((tdb_bytes){chunk->coded, chunk->size});
    tdb_put_le(chunk->coded + chunk->size, sum, sizeof sum);
    chunk->size += sizeof sum;
    return e->writer->output->is_folder ? put_chunk(e, chunk) : TDB_OK;
}

static void choose_chunks(encoder *e, const tdb_job *job)
{
    const tdb_zarr_cells_out *cells = e->cells;
    const tdb_expr *x = cells->value;
    const int64_t bytes =
        tdb_max(tdb_min(tdb_job_share(job, TDB_SHARE_WORKERS) / 8, CHUNK_BYTES), LEAST_CHUNK_BYTES);
    const size_t widest = cells->words ? LENGTH_SIZE + cells->longest : e->element;
    const int64_t record = (int64_t)cells->record;
    tdb_row_major_runs(x->rank, x->shape, tdb_max(bytes / (int64_t)widest, 1), e->chunk);
    if (record)
        *e->chunk = tdb_ceil_div(*e->chunk, record) * record;
    const size_t count = (size_t)tdb_cells(x->rank, e->chunk);
    e->coded = (count * widest + TDB_ZARR_SLACK) / sizeof(tdb_scalar) * sizeof(tdb_scalar);
}

static void add_lengths(tdb_text *out, int rank, const int64_t *lengths, size_t record)
{
    for (int axis = 0; axis < rank; axis++)
        tdb_text_format(out, "%s%lld", axis ? ", " : "",
                        (long long)(record ? lengths[axis] / (int64_t)record : lengths[axis]));
}

static void describe(const encoder *e, tdb_text *out)
{
    const tdb_zarr_cells_out *cells = e->cells;
    const int rank = cells->value->rank;
    tdb_text_collect(out, "\"shape\": [");
    add_lengths(out, rank, cells->value->shape, cells->record);
    tdb_text_format(out, "], \"data_type\": %s, \"fill_value\": %s, ", cells->type, cells->fill);
    tdb_text_collect(
        out, "\"chunk_grid\": {\"name\": \"regular\", \"configuration\": {\"chunk_shape\": [");
    add_lengths(out, rank, e->chunk, cells->record);
    tdb_text_format(
        out,
        "]}}, \"chunk_key_encoding\": {\"name\": \"default\", \"configuration\": "
        "{\"separator\": \".\"}}, \"codecs\": [%s, {\"name\": \"blosc\", "
        "\"configuration\": {\"cname\": \"zstd\", \"clevel\": %d, \"shuffle\": "
        "\"shuffle\", \"typesize\": %zu, \"blocksize\": %d}}, {\"name\": \"crc32c\"}], ",
        cells->words && !cells->is_padded
            ? "{\"name\": \"vlen-utf8\", \"configuration\": {}}"
            : "{\"name\": \"bytes\", \"configuration\": {\"endian\": \"little\"}}",
        TDB_ZARR_LEVEL, shuffled_width(cells), TDB_ZARR_BLOCK);
    for (int axis = 0; cells->dims && axis < rank; axis++) {
        tdb_text_collect(out, axis ? ", " : "\"dimension_names\": [");
        tdb_text_quote(out, cells->dims[axis]);
        tdb_text_collect(out, axis == rank - 1 ? "], " : "");
    }
}

static tdb_status add_node(const encoder *e)
{
    tdb_zarr_node *node;
    tdb_text form = {0};
    if (tdb_zarr_node_find(e->writer, e->path))
        return TDB_FAIL(TDB_EINVAL, "Zarr cannot have two things named '%s'", e->path);
    TDB_TRY(tdb_zarr_node_at(e->writer, e->path, &node));
    describe(e, &form);
    if (!form.failed)
        node->form = tdb_arena_text(e->writer->arena, form.chars.items, form.chars.count);
    tdb_text_free(&form);
    return node->form ? TDB_OK : TDB_ENOMEM;
}

tdb_status tdb_zarr_add_cells(tdb_zarr_writer *w, const char *path, const tdb_zarr_cells_out *cells)
{
    TDB_TRY(tdb_expr_status(cells->value));
    encoder e = {w, path, cells, .element = tdb_dtype_size(cells->value->dtype)};
    choose_chunks(&e, w->output->job);
    TDB_TRY(add_node(&e));
    return tdb_output_chunks(w->output, cells->value,
                             &(tdb_chunk_encoder){encode_chunk,
                                                  w->output->is_folder ? NULL : put_chunk, &e,
                                                  e.chunk, e.coded, e.coded, cells->blank});
}
