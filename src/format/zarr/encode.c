/* An array's chunks, compressed and written on all threads. A chunk is a run of the cells in
 * row-major order, so chunks are cut from one stream of them. */
#include "format/crc32c.h"
#include "format/runs.h"
#include "format/zarr/writer.h"
#include "kernel/kernel.h"

enum { CHUNK_BYTES = 2 << 20, LEAST_CHUNK_BYTES = 64 << 10, MOST_AT_ONCE = 64 };
enum { LENGTH_SIZE = sizeof(uint32_t) };

typedef struct encoder {
    tdb_zarr_writer *writer;
    const char *path;
    const tdb_zarr_cells_out *cells;
    int64_t chunk[TDB_MAX_RANK];
    tdb_region whole;
    tdb_grid grid;
    size_t element, plain, coded; /* bytes of an element, and room for a chunk before and after */
    int64_t first, count, most;   /* of the chunks that are gathered, the last perhaps in part */
    size_t filled;                /* bytes of that one */
    uint8_t *buffer;              /* for each: its cells, then its coded bytes */
    size_t sizes[MOST_AT_ONCE];   /* 0 for one that is left out */
} encoder;

static uint8_t *cells_of(const encoder *e, int64_t slot)
{
    return e->buffer + (size_t)slot * (e->plain + e->coded);
}

static size_t shuffled_width(const tdb_zarr_cells_out *cells)
{
    return cells->words ? 1 : tdb_dtype_size(cells->value->dtype);
}

static tdb_bytes spell(const encoder *e, const int32_t *codes, uint8_t *out)
{
    const tdb_zarr_cells_out *cells = e->cells;
    const size_t count = e->plain / e->element;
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

static tdb_status put_chunk(const encoder *e, int64_t slot)
{
    char key[TDB_ZARR_LONGEST_KEY] = "c", *end = key + 1;
    int64_t place[TDB_MAX_RANK];
    tdb_box box;
    tdb_grid_piece(&e->grid, e->first + slot, &box, place);
    for (int axis = 0; axis < box.rank; axis++)
        *(end = tdb_put_signed(stpcpy(end, "."), place[axis])) = '\0';
    return e->sizes[slot] ? tdb_zarr_put(e->writer, e->path, key,
                                         (tdb_bytes){cells_of(e, slot) + e->plain, e->sizes[slot]})
                          : TDB_OK;
}

static tdb_status encode_chunk(void *context, int64_t slot)
{
    encoder *e = context;
    tdb_bytes in = {cells_of(e, slot), e->plain};
    uint8_t *out = cells_of(e, slot) + e->plain;
    size_t *size = &e->sizes[slot];
    *size = 0;
    if (e->cells->words) {
        uint8_t *spelled = tdb_scratch(e->coded);
        if (!spelled)
            return TDB_ENOMEM;
        in = spell(e, (const int32_t *)in.data, spelled);
    } else if (!memcmp(in.data, &e->cells->blank, e->element) &&
               !memcmp(in.data, in.data + e->element, in.size - e->element)) {
        return TDB_OK;
    }
    TDB_TRY(tdb_zarr_compress(in, shuffled_width(e->cells), out, size));
    tdb_put_le(out + *size, tdb_crc32c((tdb_bytes){out, *size}), sizeof(uint32_t));
    *size += sizeof(uint32_t);
    return e->writer->output->is_folder ? put_chunk(e, slot) : TDB_OK;
}

static tdb_status write_gathered(encoder *e)
{
    const tdb_output *output = e->writer->output;
    TDB_TRY(tdb_job_run(output->job, &(tdb_tasks){encode_chunk, e, e->count, "writing",
                                                  .task_memory = (int64_t)e->coded}));
    for (int64_t slot = 0; !output->is_folder && slot < e->count; slot++)
        TDB_TRY(put_chunk(e, slot));
    e->first += e->count;
    e->count = 0;
    return TDB_OK;
}

static tdb_status take_block(void *context, const tdb_block *block)
{
    encoder *e = context;
    const char *in = block->array.data;
    for (size_t left = tdb_block_bytes(block), part; left; left -= part, in += part) {
        uint8_t *cells = cells_of(e, e->count);
        tdb_box box;
        tdb_grid_piece(&e->grid, e->first + e->count, &box, NULL);
        const size_t needed = (size_t)tdb_cells(box.rank, box.count) * e->element;
        part = tdb_min_size(left, needed - e->filled);
        memcpy(cells + e->filled, in, part);
        if ((e->filled += part) < needed)
            continue;
        tdb_fill_flat((e->plain - needed) / e->element, e->element, cells + needed,
                      &e->cells->blank);
        e->filled = 0;
        if (++e->count == e->most || e->first + e->count == e->grid.pieces)
            TDB_TRY(write_gathered(e));
    }
    return TDB_OK;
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
    e->plain = count * e->element;
    e->coded = (count * widest + TDB_ZARR_SLACK) / sizeof(tdb_scalar) * sizeof(tdb_scalar);
    tdb_region_whole(&e->whole, x->rank, x->shape);
    tdb_grid_init(&e->grid, &e->whole, e->chunk);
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
    const tdb_job *job = w->output->job;
    TDB_TRY(tdb_expr_status(cells->value));
    encoder e = {w, path, cells, .element = tdb_dtype_size(cells->value->dtype)};
    choose_chunks(&e, job);
    TDB_TRY(add_node(&e));
    if (!tdb_expr_cells(cells->value))
        return TDB_OK;
    const int64_t affordable = tdb_job_share(job, TDB_SHARE_SORTING) / (int64_t)(e.plain + e.coded);
    e.most = tdb_min(tdb_min(tdb_max(affordable, 1), e.grid.pieces),
                     tdb_min(4L * job->threads, MOST_AT_ONCE));
    if (!(e.buffer = tdb_alloc((size_t)e.most * (e.plain + e.coded))))
        return TDB_ENOMEM;
    const tdb_status status = tdb_output_blocks(w->output, cells->value, take_block, &e);
    tdb_free(e.buffer);
    return status;
}
