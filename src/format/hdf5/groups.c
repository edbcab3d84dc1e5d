/* Finding one's way in the groups of an HDF5 file, and those that are sparse tensors. */
#include <stdio.h>

#include "format/entry_arrays.h"
#include "format/hdf5/read.h"

bool tdb_h5_has_attribute(const tdb_member *m, const char *name)
{
    return tdb_attributes_find(&m->item.attributes, name) ||
           tdb_attributes_find(&m->left_out, name);
}

void tdb_h5_forget_attribute(tdb_member *m, const char *name)
{
    tdb_attributes_remove(&m->item.attributes, name);
    tdb_attributes_remove(&m->left_out, name);
}

/* The first member whose name is not before that of `path` in the group, which is left in `name`.
 */
static tdb_member *seek(const tdb_member *group, const char *path, char name[2 * TDB_MAX_NAME])
{
    tdb_member *first = group->outline->members.items;
    snprintf(name, 2 * TDB_MAX_NAME, "%s%s%s", group->item.name, *group->item.name ? "/" : "",
             path);
    for (tdb_member *end = first + group->outline->members.count; first < end;) {
        tdb_member *middle = first + (end - first) / 2;
        if (strcmp(middle->item.name, name) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

static bool is_member(const tdb_outline *outline, const tdb_member *m)
{
    return m < outline->members.items + outline->members.count;
}

tdb_member *tdb_h5_child(const tdb_member *group, const char *path)
{
    char name[2 * TDB_MAX_NAME];
    tdb_member *m = group ? seek(group, path, name) : NULL;
    return m && m != group && is_member(group->outline, m) && !strcmp(m->item.name, name) ? m
                                                                                          : NULL;
}

tdb_member *tdb_h5_next_under(const tdb_member *group, tdb_member *m)
{
    const size_t length = strlen(group->item.name);
    char start[2 * TDB_MAX_NAME];
    m = m ? m + 1 : seek(group, "", start);
    m += m == group;
    return is_member(group->outline, m) && !strncmp(m->item.name, group->item.name, length) &&
                   (!length || m->item.name[length] == '/')
               ? m
               : NULL;
}

enum { DATA, INDICES, INDPTR, COORDS, SHAPE, ROLES };

static bool find_parts(const tdb_member *group, tdb_member **parts)
{
    static const char *const roles[][ROLES] = {{"data", "indices", "indptr", "coords", "shape"},
                                               {"data", "ir", "jc"}};
    const bool matlab = tdb_h5_has_attribute(group, "MATLAB_sparse");
    for (int role = 0; role < ROLES; role++) {
        tdb_member *m = roles[matlab][role] ? tdb_h5_child(group, roles[matlab][role]) : NULL;
        parts[role] = m && !m->facts.is_group ? m : NULL;
    }
    const bool compressed = parts[INDICES] && parts[INDPTR];
    const bool shaped = matlab || tdb_h5_has_attribute(group, "shape") ||
                        tdb_h5_has_attribute(group, "h5sparse_shape");
    parts[SHAPE] = shaped ? NULL : parts[SHAPE];
    parts[COORDS] =
        compressed || !tdb_h5_has_attribute(group, "encoding-type") ? NULL : parts[COORDS];
    return group->facts.is_group && !group->facts.is_records && !group->fault && parts[DATA] &&
           (compressed || parts[COORDS]) && (shaped || parts[SHAPE]);
}

bool tdb_h5_take_sparse(const tdb_member *group)
{
    tdb_member *parts[ROLES];
    if (!find_parts(group, parts))
        return false;
    for (int role = 0; role < ROLES; role++)
        if (parts[role])
            parts[role]->taken = true;
    return true;
}

/* Entries are read a few at a time, which must not decode a large chunk again and again. */
static tdb_expr *column_of(tdb_member *part)
{
    tdb_expr *x = tdb_member_value(part);
    return !part->fault && tdb_member_has_large_chunks(part) ? tdb_compute(x) : x;
}

static tdb_status find_shape(tdb_txn *txn, tdb_member *const *parts, tdb_attributes *attributes,
                             tdb_entry_arrays *c)
{
    static const char *const shapes[] = {"shape", "h5sparse_shape"};
    const tdb_attribute *rows = tdb_attributes_remove(attributes, "MATLAB_sparse");
    tdb_expr *lengths = parts[SHAPE] ? tdb_member_value(parts[SHAPE]) : NULL;
    if (rows && rows->dtype && rows->count) { /* its axes are reversed, as a dense array's are */
        c->shape[0] = parts[INDPTR]->facts.shape[0] - 1;
        c->shape[1] = tdb_attribute_element(rows, 0, TDB_INT64).i64;
        return tdb_shape_check(c->rank = 2, c->shape);
    }
    for (size_t i = 0; i < TDB_COUNT_OF(shapes); i++) {
        const tdb_attribute *a = tdb_attributes_remove(attributes, shapes[i]);
        if (a && a->dtype)
            lengths =
                tdb_wrap(txn, &(tdb_array){a->values, a->dtype, 1, &(int64_t){(int64_t)a->count}});
    }
    return lengths ? tdb_entry_arrays_shape(c, lengths)
                   : TDB_FAIL(TDB_EFORMAT, "its shape is not numbers");
}

static tdb_status describe(tdb_txn *txn, tdb_member *const *parts, tdb_attributes *attributes,
                           bool transposed, tdb_entry_arrays *c)
{
    static const char *const formats[] = {"encoding-type", "h5sparse_format", "format"};
    const char *format = tdb_attributes_find(attributes, "MATLAB_sparse") ? "csr" : NULL;
    for (size_t i = 0; i < TDB_COUNT_OF(formats) && !format; i++)
        if ((format = tdb_attributes_text(attributes, formats[i])))
            tdb_attributes_remove(attributes, formats[i]);
    tdb_attributes_remove(attributes, "encoding-version");
    TDB_TRY(find_shape(txn, parts, attributes, c));
    c->values = column_of(parts[DATA]);
    if (parts[COORDS] && !transposed)
        return tdb_entry_arrays_unstack(c, column_of(parts[COORDS]));
    if (c->rank != 2 || parts[COORDS])
        return TDB_FAIL(TDB_EFORMAT, "it is compressed by rows or columns, and has %d axes",
                        c->rank);
    TDB_TRY(tdb_expr_status(c->pointers = tdb_member_value(parts[INDPTR])));
    /* 10x Genomics does not say that it goes by columns. */
    c->major = format ? !strncmp(format, "csc", 3) : tdb_expr_cells(c->pointers) == c->shape[1] + 1;
    if (transposed) {
        const int64_t rows = c->shape[0];
        c->shape[0] = c->shape[1];
        c->shape[1] = rows;
        c->major = !c->major;
    }
    c->indices[!c->major] = column_of(parts[INDICES]);
    return TDB_OK;
}

tdb_expr *tdb_h5_sparse_value(tdb_member *group, bool transposed)
{
    tdb_importer *importer = group->outline->importer;
    tdb_member *parts[ROLES];
    tdb_entry_arrays arrays = {0};
    if (!find_parts(group, parts))
        return TDB_REFUSE(importer->txn, TDB_EFORMAT, "it lacks a part of a sparse matrix");
    group->facts.bytes = parts[DATA]->facts.bytes;
    TDB_BUILD(importer->txn,
              describe(importer->txn, parts, &group->item.attributes, transposed, &arrays));
    group->facts.bytes = tdb_max(group->facts.bytes, tdb_cells(arrays.rank, arrays.shape));
    if (!tdb_failed(arrays.values) && arrays.values->dtype == TDB_STR)
        return TDB_REFUSE(importer->txn, TDB_ETYPE, "is a sparse matrix of text");
    return tdb_entry_arrays_load(&arrays, importer->options->dtype);
}
