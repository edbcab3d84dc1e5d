/* NumPy's .npz, a zip archive of .npy files. SciPy saves a sparse array as members with fixed
 * names; where there are other tensors beside it, we put those in a folder of its name. */
#include <stdio.h>

#include "format/binary/npy.h"
#include "format/binary/zip.h"
#include "format/entry_arrays.h"

enum { FORMAT, SHAPE, DATA, INDICES, INDPTR, ROW, COL, COORDS, OFFSETS, IS_ARRAY, ROLES };

static const char *const roles[ROLES] = {"format", "shape", "data",   "indices", "indptr",
                                         "row",    "col",   "coords", "offsets", "_is_array"};
static const char extension[] = ".npy";
enum { EXTENSION = sizeof extension - 1, LONGEST_NAME = 2 * TDB_MAX_NAME };

typedef struct sparse_array {
    tdb_txn *txn;
    tdb_zip_member members[ROLES];
    tdb_entry_arrays arrays;
} sparse_array;

static tdb_expr *part(const sparse_array *s, int role)
{
    if (s->members[role].index < 0)
        return TDB_REFUSE(s->txn, TDB_EFORMAT, "its sparse array lacks '%s'", roles[role]);
    return tdb_npy_parse(s->txn, s->members[role].bytes, TDB_AUTO);
}

/* The member ends in three letters: bytes, or in old files UTF-32. */
static bool has_format(const sparse_array *s, const char *name)
{
    const tdb_bytes bytes = s->members[FORMAT].bytes;
    const uint32_t wide[] = {(uint32_t)name[0], (uint32_t)name[1], (uint32_t)name[2]};
    return bytes.size > sizeof wide &&
           (!memcmp(bytes.data + bytes.size - 3, name, 3) ||
            !memcmp(bytes.data + bytes.size - sizeof wide, wide, sizeof wide));
}

/* `x`, broadcast to the shape of `like`, as one axis. */
static tdb_expr *flat(tdb_expr *x, const tdb_expr *like)
{
    return tdb_reshape(tdb_broadcast_to(x, like->rank, like->shape), 1,
                       (int64_t[]){tdb_expr_cells(like)});
}

static tdb_status describe_blocks(sparse_array *s)
{
    tdb_entry_arrays *c = &s->arrays;
    tdb_expr *blocks = c->values;
    if (blocks->rank != 3 || !blocks->shape[1] || !blocks->shape[2])
        return TDB_FAIL(TDB_EFORMAT, "its blocks have the shape %s",
                        tdb_shape_format(blocks->rank, blocks->shape).text);
    const int64_t height = blocks->shape[1], width = blocks->shape[2];
    tdb_expr *left =
        tdb_binary("*", tdb_convert(part(s, INDICES), TDB_INT64), tdb_int(s->txn, width));
    left = tdb_expand_dims(left, 2, (int[]){1, 2});
    c->values = flat(blocks, blocks);
    c->indices[0] = flat(tdb_positions(s->txn, 3, 1, height), blocks);
    c->indices[1] = flat(tdb_binary("+", left, tdb_positions(s->txn, 3, 2, width)), blocks);
    c->pointers = tdb_binary("*", tdb_convert(part(s, INDPTR), TDB_INT64),
                             tdb_int(s->txn, tdb_times(height, width)));
    c->block_height = height;
    return TDB_OK;
}

/* Row k of the data is a diagonal, by column. What falls outside the matrix is loaded as zeros. */
static tdb_status describe_diagonals(sparse_array *s)
{
    tdb_entry_arrays *c = &s->arrays;
    if (c->values->rank != 2)
        return TDB_FAIL(TDB_EFORMAT, "its diagonals are not a 2-d array");
    const int64_t width = c->shape[0] ? tdb_min(c->values->shape[1], c->shape[1]) : 0;
    tdb_expr *data = tdb_narrow(c->values, 1, 0, width), *zero = tdb_int(s->txn, 0);
    TDB_TRY(tdb_expr_status(data));
    tdb_expr *column = tdb_positions(s->txn, 2, 1, width);
    tdb_expr *offset = tdb_expand_dims(tdb_convert(part(s, OFFSETS), TDB_INT64), 1, (int[]){1});
    tdb_expr *row = tdb_binary("-", column, offset);
    tdb_expr *inside = tdb_binary("&", tdb_binary(">=", row, zero),
                                  tdb_binary("<", row, tdb_int(s->txn, c->shape[0])));
    c->values = flat(tdb_where(inside, data, tdb_number(s->txn, data->dtype, 0)), data);
    c->indices[0] = flat(tdb_where(inside, row, zero), data);
    c->indices[1] = flat(column, data);
    return TDB_OK;
}

static tdb_status describe(sparse_array *s)
{
    tdb_entry_arrays *c = &s->arrays;
    TDB_TRY(tdb_entry_arrays_shape(c, part(s, SHAPE)));
    TDB_TRY(tdb_expr_status(c->values = part(s, DATA)));
    if (has_format(s, "coo") && s->members[COORDS].index >= 0)
        return tdb_entry_arrays_unstack(c, part(s, COORDS));
    if (c->rank == 1) { /* SciPy keeps a vector as one row */
        c->indices[0] = part(s, has_format(s, "coo") ? COL : INDICES);
        return TDB_OK;
    }
    if (c->rank != 2)
        return TDB_FAIL(TDB_EFORMAT, "its sparse array has %d axes and no 'coords'", c->rank);
    if (has_format(s, "bsr"))
        return describe_blocks(s);
    if (has_format(s, "dia"))
        return describe_diagonals(s);
    if (has_format(s, "coo")) {
        c->indices[0] = part(s, ROW);
        c->indices[1] = part(s, COL);
        return TDB_OK;
    }
    c->major = has_format(s, "csc");
    c->pointers = part(s, INDPTR);
    c->indices[!c->major] = part(s, INDICES);
    return TDB_OK;
}

/* Whether the first `length` bytes of `folder` hold a sparse array. Finds its members. */
static bool find_sparse(tdb_zip *zip, const char *folder, int length, sparse_array *s)
{
    static const char *const formats[] = {"csr", "csc", "coo", "bsr", "dia"};
    char name[LONGEST_NAME + 32];
    for (int role = 0; role < ROLES; role++) {
        snprintf(name, sizeof name, "%.*s%s%s", length, folder, roles[role], extension);
        s->members[role] = (tdb_zip_member){tdb_zip_find(zip, name)};
        if (role <= DATA && s->members[role].index < 0)
            return false;
    }
    bool known = false;
    if (!tdb_zip_fetch(zip, 1, &s->members[FORMAT]))
        for (size_t i = 0; i < TDB_COUNT_OF(formats); i++)
            known |= has_format(s, formats[i]);
    tdb_spill_free(&s->members[FORMAT].spill);
    s->members[FORMAT].bytes = (tdb_bytes){0};
    return known;
}

/* Each array is stored before the next is unpacked, to bound the temporary space. */
static tdb_status store_now(tdb_importer *importer, const char *name, tdb_expr *x)
{
    TDB_TRY(tdb_importer_store(importer, &(tdb_item){name, x}));
    importer->in_pieces = true;
    return tdb_importer_flush(importer);
}

static tdb_status read_sparse(tdb_importer *importer, tdb_zip *zip, const char *name,
                              sparse_array *s)
{
    tdb_status status = tdb_zip_fetch(zip, ROLES, s->members);
    if (!status)
        status = describe(s);
    tdb_expr *x = status ? tdb_expr_error(s->txn, status)
                         : tdb_entry_arrays_load(&s->arrays, importer->options->dtype);
    status = store_now(importer, name, x);
    for (int role = 0; role < ROLES; role++)
        tdb_spill_free(&s->members[role].spill);
    return status;
}

enum { USUAL_HEADER = 128 }; /* bytes before the elements of a member */

static tdb_status read_dense(tdb_importer *importer, const char *name, tdb_bytes bytes)
{
    tdb_expr *x = tdb_npy_parse(importer->txn, bytes, importer->options->dtype);
    if (tdb_expr_status(x) != TDB_ETYPE)
        return store_now(importer, name, x);
    tdb_error_prefix(TDB_ETYPE, "cannot be read: ");
    return tdb_importer_lose(importer, name, tdb_max((int64_t)bytes.size - USUAL_HEADER, 0));
}

static tdb_status read_member(tdb_importer *importer, tdb_zip *zip, int64_t index)
{
    const char *path = tdb_zip_name(zip, index), *slash = strrchr(path, '/');
    const int length = (int)strlen(path), folder = slash ? (int)(slash + 1 - path) : 0;
    char name[LONGEST_NAME];
    sparse_array s = {importer->txn};
    if (length == folder)
        return TDB_OK;
    if (length <= EXTENSION || strcmp(path + length - EXTENSION, extension) != 0)
        return importer->options->only ? TDB_OK
                                       : tdb_importer_skip(importer, "'%s' is not an array", path);
    for (int role = 0, sparse = find_sparse(zip, path, folder, &s); sparse && role < ROLES;
         role++) {
        if (s.members[role].index != index)
            continue;
        snprintf(name, sizeof name, "%.*s", (int)tdb_max(folder - 1, 0), path);
        return role == FORMAT && tdb_importer_wants(importer, name)
                   ? read_sparse(importer, zip, *name ? name : NULL, &s)
                   : TDB_OK;
    }
    snprintf(name, sizeof name, "%.*s", length - EXTENSION, path);
    if (!tdb_importer_wants(importer, name))
        return TDB_OK;
    tdb_zip_member member = {index};
    tdb_status status = tdb_zip_fetch(zip, 1, &member);
    if (!status)
        status = read_dense(importer, name, member.bytes);
    tdb_spill_free(&member.spill);
    return status;
}

static tdb_status read_npz(tdb_importer *importer)
{
    tdb_zip zip;
    TDB_TRY(tdb_zip_open(&importer->txn->job, importer->input.bytes, &zip));
    tdb_status status = TDB_OK;
    for (int64_t index = 0; !status && index < zip.count; index++) {
        size_t mark = tdb_mark(importer->txn);
        status = read_member(importer, &zip, index);
        tdb_rewind(importer->txn, mark);
    }
    tdb_zip_close(&zip);
    return status;
}

typedef struct archive {
    tdb_arena *arena;
    TDB_LIST(tdb_zip_part) parts;
} archive;

static tdb_status add_bytes(archive *a, const char *folder, const char *name, const char *head,
                            size_t size, tdb_expr *value)
{
    char path[LONGEST_NAME];
    int length =
        snprintf(path, sizeof path, "%s%s%s%s", folder, *folder ? "/" : "", name, extension);
    tdb_zip_part part = {tdb_arena_text(a->arena, path, (size_t)length),
                         {tdb_arena_copy(a->arena, head, size), size},
                         value};
    return part.name && part.head.data && TDB_LIST_PUSH(&a->parts, part) ? TDB_OK : TDB_ENOMEM;
}

static tdb_status add_array(archive *a, const char *folder, const char *name, tdb_expr *x)
{
    char head[TDB_NPY_HEADER_ROOM];
    size_t size = 0;
    TDB_TRY(tdb_expr_status(x = tdb_npy_encode(x, head, &size)));
    return add_bytes(a, folder, name, head, size, x);
}

/* As COO, which has any rank and any length of axis. SciPy has no 16-bit floats. */
static tdb_status add_sparse(archive *a, const char *folder, tdb_expr *x)
{
    tdb_expr *coordinates, *values;
    char head[TDB_NPY_HEADER_ROOM];
    const int64_t rank = x->rank;
    bool narrow = true;
    for (int axis = 0; axis < x->rank; axis++)
        narrow &= x->shape[axis] <= INT32_MAX;
    TDB_TRY(tdb_entry_arrays_of(tdb_cast(x, tdb_working_dtype(x->dtype)), &coordinates, &values));
    coordinates = tdb_cast(coordinates, narrow ? TDB_INT32 : TDB_INT64);
    if (rank == 2) {
        TDB_TRY(add_array(a, folder, roles[ROW], tdb_entry_arrays_row(coordinates, 0)));
        TDB_TRY(add_array(a, folder, roles[COL], tdb_entry_arrays_row(coordinates, 1)));
    } else {
        TDB_TRY(add_array(a, folder, roles[COORDS], coordinates));
    }
    char *end = mempcpy(head + tdb_npy_format_header(head, "|S3", 0, NULL), "coo", 3);
    TDB_TRY(add_bytes(a, folder, roles[FORMAT], head, (size_t)(end - head), NULL));
    TDB_TRY(add_array(a, folder, roles[SHAPE],
                      tdb_wrap(x->txn, &(tdb_array){x->shape, TDB_INT64, 1, &rank})));
    TDB_TRY(add_array(a, folder, roles[IS_ARRAY], tdb_number(x->txn, TDB_BOOL, 1)));
    return add_array(a, folder, roles[DATA], values);
}

static tdb_status write_npz(tdb_output *output, const tdb_exported *exported)
{
    archive a = {exported->arena};
    tdb_status status = TDB_OK;
    for (size_t i = 0; !status && i < exported->count; i++) {
        tdb_expr *x = exported->values[i];
        const char *name = exported->names[i];
        if (x->fill && !x->words)
            status = add_sparse(&a, exported->count > 1 ? name : "", x);
        else
            status = add_array(&a, "", name, x);
        if (status == TDB_ERANGE)
            tdb_error_prefix(status, "'%s': ", name);
    }
    if (!status)
        status = tdb_zip_write(output, a.parts.count, a.parts.items);
    tdb_free(a.parts.items);
    return status;
}

const tdb_format tdb_npz_format = {"npz", ".npz", read_npz, write_npz,
                                   TDB_IS_CONTAINER | TDB_HOLDS_TEXT | TDB_HOLDS_COORDINATES |
                                       TDB_SPARSE_GOES_ALONE};
