/* Compressing a NetCDF-4 file's chunks on all threads, where libhdf5 would use one. */
#include <libdeflate.h>
#include <stdio.h>

#include "format/chunk_rounds.h"
#include "format/hdf5/hdf5.h"
#include "format/netcdf/writer.h"
#include "format/runs.h"

enum { CHUNK_BYTES = 1 << 20, LEAST_CHUNK_BYTES = 4096 };

typedef struct chunk_writer {
    tdb_output *output;
    hid_t dataset;
    size_t element;
} chunk_writer;

/* Deflate lengthens what it cannot shorten, and each chunk has a place in an index. */
static int64_t with_slack(int64_t bytes)
{
    return bytes + bytes / 512 + 256;
}

int64_t tdb_nc_choose_chunks(tdb_nc_variable *v, const tdb_job *job)
{
    const tdb_expr *x = v->value;
    const int64_t size = (int64_t)tdb_dtype_size(x->dtype);
    const int64_t bytes = tdb_min(tdb_job_share(job, TDB_SHARE_WORKERS) / 8, CHUNK_BYTES);
    int64_t count = 1;
    tdb_row_major_runs(x->rank, x->shape, tdb_max(bytes, LEAST_CHUNK_BYTES) / size, v->chunks);
    for (int axis = 0; axis < x->rank; axis++)
        count = tdb_times(count, tdb_ceil_div(x->shape[axis], v->chunks[axis]));
    return tdb_times(count, with_slack(tdb_cells(x->rank, v->chunks) * size));
}

static inline __attribute__((always_inline)) void
shuffle_by(size_t element, size_t count, const char *restrict in, char *restrict out)
{
    for (size_t i = 0; i < count; i++)
        for (size_t byte = 0; byte < element; byte++)
            out[byte * count + i] = in[i * element + byte];
}

static void shuffle(size_t element, size_t count, const char *in, char *out)
{
    switch (element) {
    case 2: shuffle_by(2, count, in, out); break;
    case 4: shuffle_by(4, count, in, out); break;
    case 8: shuffle_by(8, count, in, out); break;
    default: memcpy(out, in, count);
    }
}

static tdb_status compress_chunk(void *context, tdb_chunk_out *chunk)
{
    const chunk_writer *w = context;
    const size_t plain = chunk->cells.size;
    char *planes = tdb_scratch(plain);
    struct libdeflate_compressor *state =
        planes ? libdeflate_alloc_compressor(TDB_NC_DEFLATE_LEVEL) : NULL;
    if (!state)
        return TDB_FAIL(TDB_ENOMEM, "out of memory");
    shuffle(w->element, plain / w->element, (const char *)chunk->cells.data, planes);
    chunk->size = libdeflate_zlib_compress(state, planes, plain, chunk->coded, chunk->size);
    libdeflate_free_compressor(state);
    return chunk->size ? TDB_OK : TDB_FAIL(TDB_EIO, "compressing made a chunk much longer");
}

static tdb_status cannot_write(const tdb_output *output)
{
    return tdb_h5_explain(tdb_fail(TDB_EIO, "cannot write %s", output->path));
}

static tdb_status write_chunk(void *context, const tdb_chunk_out *chunk)
{
    const chunk_writer *w = context;
    tdb_h5_resume();
    const herr_t result = tdb_h5.H5Dwrite_chunk(
        w->dataset, H5P_DEFAULT, 0, (const hsize_t *)chunk->box.start, chunk->size, chunk->coded);
    return tdb_h5_leave(result < 0 ? cannot_write(w->output) : TDB_OK);
}

static tdb_status write_cells(chunk_writer *w, const tdb_nc_variable *v)
{
    const int64_t plain = tdb_cells(v->value->rank, v->chunks) * (int64_t)w->element;
    const size_t room = (size_t)with_slack(plain) / w->element * w->element; /* to stay aligned */
    const tdb_chunk_encoder encoder = {compress_chunk, write_chunk, w,
                                       v->chunks,      room,        2 * (size_t)plain};
    tdb_h5_pause();
    const tdb_status status = tdb_output_chunks(w->output, v->value, &encoder);
    tdb_h5_resume();
    return status;
}

/* libnetcdf keeps a name for a dimension, and renames a variable that is not its coordinate. */
static hid_t open_dataset(hid_t file, const char *name)
{
    char renamed[2 * TDB_MAX_NAME];
    const size_t group = tdb_group_length(name);
    snprintf(renamed, sizeof renamed, "%.*s_nc4_non_coord_%s", (int)group, name, name + group);
    return tdb_h5.H5Dopen2(file, tdb_h5.H5Lexists(file, renamed, H5P_DEFAULT) > 0 ? renamed : name,
                           H5P_DEFAULT);
}

static tdb_status write_variable(tdb_output *output, hid_t file, const tdb_nc_variable *v)
{
    tdb_h5_scope scope = {0};
    chunk_writer w = {output, tdb_h5_keep(&scope, open_dataset(file, v->path)),
                      tdb_dtype_size(v->value->dtype)};
    const bool ready = tdb_h5.H5Dset_extent(w.dataset, (const hsize_t *)v->value->shape) >= 0;
    const tdb_status status =
        tdb_h5_release(&scope, ready ? write_cells(&w, v) : cannot_write(output));
    return status && status != TDB_ECANCELED ? tdb_error_prefix(status, "'%s': ", v->name) : status;
}

tdb_status tdb_nc_write_chunks(const tdb_nc_writer *w)
{
    tdb_output *output = w->output;
    const hid_t file = tdb_h5.H5Fopen(tdb_output_path_of(output).text, H5F_ACC_RDWR, H5P_DEFAULT);
    tdb_status status = file < 0 ? cannot_write(output) : TDB_OK;
    for (size_t i = 0; !status && i < w->exported->count; i++)
        if (w->variables[i].path && tdb_expr_cells(w->variables[i].value))
            status = write_variable(output, file, &w->variables[i]);
    if (file >= 0 && tdb_h5.H5Fclose(file) < 0 && !status)
        status = cannot_write(output);
    return status;
}
