/* Exporting NetCDF-4, and NetCDF-3 with 64-bit offsets. */
#include "expr/text.h"
#include "format/hdf5/read.h"
#include "format/netcdf/conventions.h"
#include "format/netcdf/netcdf.h"
#include "format/netcdf/writer.h"
#include "format/runs.h"

enum { TEXT_BYTES_AT_ONCE = 1 << 18, HEAP_HEADER = 32 };

static tdb_status load_variable(void *context, size_t index)
{
    const tdb_nc_writer *w = context;
    tdb_nc_variable *v = &w->variables[index];
    tdb_expr *x = w->exported->values[index];
    *v = (tdb_nc_variable){w->exported->names[index], x, x->dims, .is_copied = tdb_is_copied(x)};
    v->is_index =
        x->rank == 1 && x->dims[0] && !strcmp(x->dims[0], v->name + tdb_group_length(v->name));
    TDB_TRY(tdb_output_check_room(w->output, tdb_expr_bytes(x))); /* before it is searched */
    TDB_TRY(tdb_exported_attributes(w->exported, index, &v->attributes));
    v->has_records =
        tdb_attributes_remove(&v->attributes, "original_unlimited") ||
        tdb_is_time_dimension(x->rank ? x->dims[0] : NULL, v->is_index ? &v->attributes : NULL);
    return TDB_OK;
}

static tdb_nc_variable *bounds_of(const tdb_nc_writer *w, const tdb_nc_variable *v)
{
    const char *name = tdb_attributes_text(&v->attributes, "bounds");
    const size_t group = tdb_group_length(v->name);
    name = name ? name : tdb_attributes_text(&v->attributes, "climatology");
    for (tdb_nc_variable *other = w->variables; name && other < w->variables + w->exported->count;
         other++)
        if (other != v && !strncmp(other->name, v->name, group) &&
            !strcmp(other->name + group, name))
            return other;
    return NULL;
}

static tdb_status encode_bounded_dates(void *context, size_t index)
{
    const tdb_nc_writer *w = context;
    tdb_nc_variable *v = &w->variables[index], *bounds = bounds_of(w, v);
    if (!bounds)
        return TDB_OK;
    v->is_paired = bounds->is_paired = true;
    return tdb_nc_encode_dates(v, bounds, w->classic);
}

static tdb_status encode_variable(void *context, size_t index)
{
    const tdb_nc_writer *w = context;
    tdb_nc_variable *v = &w->variables[index];
    if (!v->is_paired)
        TDB_TRY(tdb_nc_encode_dates(v, NULL, w->classic));
    return tdb_nc_encode(v, w->classic);
}

static tdb_status put_cells(const tdb_nc_variable *v, const int64_t *start, const int64_t *count,
                            const void *cells)
{
    tdb_h5_resume();
    return tdb_h5_leave(tdb_nc_checked(
        tdb_nc.nc_put_vara(v->group, v->id, (const size_t *)start, (const size_t *)count, cells)));
}

static tdb_status write_numbers(void *variable, const tdb_block *block)
{
    return put_cells(variable, block->start, block->array.shape, block->array.data);
}

typedef struct text_writer {
    tdb_output *output;
    const tdb_nc_variable *variable;
    const tdb_words *words;
    size_t cell; /* bytes, of padded characters or of a pointer */
    void *buffer;
} text_writer;

static tdb_status write_text_run(const text_writer *t, const tdb_box *run, const int32_t *codes)
{
    const tdb_nc_variable *v = t->variable;
    int64_t start[TDB_MAX_RANK + 1] = {0}, count[TDB_MAX_RANK + 1], heap = 0;
    for (int64_t i = 0, cells = tdb_cells(run->rank, run->count); i < cells; i++) {
        const char *text = codes[i] < 0 ? v->missing_text : tdb_words_at(t->words, codes[i]);
        if (v->characters)
            strncpy((char *)t->buffer + (size_t)i * t->cell, text, t->cell);
        else
            ((const char **)t->buffer)[i] = text;
        heap += HEAP_HEADER + 2 * (int64_t)strlen(text);
    }
    if (!v->characters)
        TDB_TRY(tdb_output_reserve(t->output, heap));
    memcpy(start, run->start, (size_t)run->rank * sizeof *start);
    memcpy(count, run->count, (size_t)run->rank * sizeof *count);
    count[run->rank] = (int64_t)v->characters;
    return put_cells(v, start, count, t->buffer);
}

static tdb_status write_text_block(void *context, const tdb_block *block)
{
    const text_writer *t = context;
    const int rank = block->array.rank;
    const int32_t *codes = block->array.data;
    int64_t size[TDB_MAX_RANK];
    tdb_region whole;
    tdb_grid runs;
    tdb_row_major_runs(rank, block->array.shape, tdb_max(TEXT_BYTES_AT_ONCE / (int64_t)t->cell, 1),
                       size);
    tdb_region_whole(&whole, rank, block->array.shape);
    tdb_grid_init(&runs, &whole, size);
    for (int64_t i = 0; i < runs.pieces; i++) {
        tdb_box run;
        tdb_grid_piece(&runs, i, &run, NULL);
        for (int axis = 0; axis < rank; axis++)
            run.start[axis] += block->start[axis];
        TDB_TRY(write_text_run(t, &run, codes));
        codes += tdb_cells(rank, run.count);
    }
    return TDB_OK;
}

static tdb_status write_text(tdb_output *output, const tdb_nc_variable *v)
{
    tdb_expr *x = tdb_text_in_memory(v->value, false);
    TDB_TRY(tdb_expr_status(x));
    text_writer t = {output, v, &x->words->words, v->characters ? v->characters : sizeof(char *)};
    if (!(t.buffer = tdb_alloc(TEXT_BYTES_AT_ONCE + t.cell)))
        return TDB_ENOMEM;
    const tdb_status status = tdb_output_blocks(output, tdb_text_codes(x), write_text_block, &t);
    tdb_free(t.buffer);
    return status;
}

static tdb_status write_uncompressed(void *context, size_t index)
{
    const tdb_nc_writer *w = context;
    tdb_nc_variable *v = &w->variables[index];
    if (v->path)
        return TDB_OK;
    return v->value->words ? write_text(w->output, v)
                           : tdb_output_blocks(w->output, v->value, write_numbers, v);
}

static tdb_status define_and_write(tdb_nc_writer *w)
{
    TDB_TRY(tdb_nc_define(w));
    tdb_h5_pause();
    const tdb_status status = tdb_exported_each(w->exported, write_uncompressed, w);
    tdb_h5_resume();
    return status;
}

static tdb_status write_with_library(tdb_nc_writer *w)
{
    TDB_TRY(tdb_nc_checked(tdb_nc.nc_create(tdb_output_path_of(w->output).text,
                                            w->classic ? NC_64BIT_OFFSET : NC_NETCDF4, &w->root)));
    const tdb_status status = define_and_write(w);
    tdb_free(w->lengths.items);
    if (status) {
        tdb_nc.nc_abort(w->root);
        return status;
    }
    TDB_TRY(tdb_nc_checked(tdb_nc.nc_close(w->root)));
    return w->compresses ? tdb_nc_write_chunks(w) : TDB_OK;
}

static tdb_status write_file(tdb_nc_writer *w)
{
    const tdb_exported *exported = w->exported;
    if (!(w->variables = tdb_arena_alloc(exported->arena, exported->count * sizeof *w->variables)))
        return TDB_ENOMEM;
    TDB_TRY(tdb_exported_each(exported, load_variable, w));
    TDB_TRY(tdb_exported_each(exported, encode_bounded_dates, w));
    TDB_TRY(tdb_exported_each(exported, encode_variable, w));
    TDB_TRY(tdb_nc_enter());
    return tdb_h5_leave(write_with_library(w));
}

static tdb_status write_compressed(tdb_output *output, const tdb_exported *exported)
{
    return write_file(&(tdb_nc_writer){output, exported, .compresses = true});
}

static tdb_status write_plain(tdb_output *output, const tdb_exported *exported)
{
    return write_file(&(tdb_nc_writer){output, exported});
}

static tdb_status write_classic(tdb_output *output, const tdb_exported *exported)
{
    return write_file(&(tdb_nc_writer){output, exported, .classic = true});
}

enum { TRAITS = TDB_IS_CONTAINER | TDB_HOLDS_TEXT | TDB_HOLDS_COORDINATES | TDB_SHOWS_TIMES };

const tdb_format tdb_netcdf_format = {"netcdf", ".nc .nc4 .cdf .netcdf", tdb_netcdf_read,
                                      write_compressed, TRAITS};
const tdb_format tdb_netcdf_plain_format = {"netcdf-plain", "", tdb_netcdf_read, write_plain,
                                            TRAITS};
const tdb_format tdb_netcdf3_format = {"netcdf3", ".nc3", tdb_netcdf_read, write_classic, TRAITS};
