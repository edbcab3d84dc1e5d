/* Matrix Market: a banner, comments, a size line, then entries or cells in column-major order. */
#include "format/text/mtx.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "format/entries.h"
#include "format/text/lines.h"

typedef enum field { REAL, DOUBLE, INTEGER, UNSIGNED, COMPLEX, PATTERN } field;
typedef enum symmetry { GENERAL, SYMMETRIC, SKEW, HERMITIAN } symmetry;

static const char *const objects[] = {"vector", "matrix", NULL};
static const char *const layouts[] = {"array", "coordinate", NULL};
static const char *const fields[] = {"real",    "double",  "integer", "unsigned-integer",
                                     "complex", "pattern", NULL};
static const char *const symmetries[] = {"general", "symmetric", "skew-symmetric", "hermitian",
                                         NULL};

/* LAGraph's comment for the exact dtype. */
static const char type_comment[] = "%%GraphBLAS type ";
static const char *const type_names[TDB_DTYPE_COUNT] = {[TDB_BOOL] = "bool",
                                                        [TDB_INT8] = "int8_t",
                                                        [TDB_INT16] = "int16_t",
                                                        [TDB_INT32] = "int32_t",
                                                        [TDB_INT64] = "int64_t",
                                                        [TDB_UINT8] = "uint8_t",
                                                        [TDB_UINT16] = "uint16_t",
                                                        [TDB_UINT32] = "uint32_t",
                                                        [TDB_UINT64] = "uint64_t",
                                                        [TDB_FLOAT32] = "float",
                                                        [TDB_COMPLEX64] = "float complex"};

typedef enum images { LISTED = 1, MIRRORED = 2 } images;

typedef struct matrix {
    tdb_lines lines;
    int rank, sparse, field, symmetry;
    bool swaps; /* the axes of entries, as they are read */
    tdb_dtype declared;
    int64_t shape[2], promised;
    tdb_collector collector;
    unsigned takes;          /* which images of each entry */
    atomic_bool has_side[2]; /* some entry is below, or above, the diagonal */
    char *cells;             /* of an array, column by column */
} matrix;

static bool is_word(const char *at, size_t length, const char *word)
{
    return word && strlen(word) == length && !strncasecmp(at, word, length);
}

static tdb_status take_word(const matrix *m, const char **at, const char *const *words, int *found)
{
    size_t length = strcspn(*at, " \t\r\n");
    for (*found = 0; words[*found]; ++*found)
        if (is_word(*at, length, words[*found])) {
            *at = tdb_skip_blanks(*at + length);
            return TDB_OK;
        }
    tdb_lines_fail(&m->lines, *at, TDB_EFORMAT, "the banner has '%.*s' where it needs one of",
                   (int)tdb_min((int64_t)length, 40), *at);
    for (int i = 0; words[i]; i++)
        tdb_error_suffix(TDB_EFORMAT, "%s %s", i ? "," : "", words[i]);
    return TDB_EFORMAT;
}

static tdb_status take_banner(matrix *m, const char **at)
{
    static const char mark[] = "MatrixMarket";
    const char *word = *at;
    while (strncasecmp(word += strspn(word, "% \t"), mark, sizeof mark - 1) != 0) {
        if (tdb_is_digit(*word) || (word = tdb_next_line(word)) >= m->lines.end)
            return TDB_FAIL(TDB_EFORMAT, "it does not start with a banner such as "
                                         "'%%%%MatrixMarket matrix coordinate real general'");
    }
    *at = tdb_skip_blanks(word + sizeof mark - 1);
    TDB_TRY(take_word(m, at, objects, &m->rank));
    TDB_TRY(take_word(m, at, layouts, &m->sparse));
    TDB_TRY(take_word(m, at, fields, &m->field));
    if (!tdb_ends_fields(*at))
        TDB_TRY(take_word(m, at, symmetries, &m->symmetry));
    m->rank++;
    if (m->field == PATTERN && !m->sparse)
        return tdb_lines_fail(&m->lines, *at, TDB_EFORMAT, "an array cannot be a pattern");
    return tdb_take_line_end(&m->lines, at);
}

static void note_type(matrix *m, const char *line)
{
    if (strncmp(line, type_comment, sizeof type_comment - 1) != 0 || m->field == PATTERN)
        return;
    const char *name = line + sizeof type_comment - 1, *end = tdb_line_end(name);
    while (tdb_is_blank(end[-1]) && end > name)
        end--;
    for (tdb_dtype dtype = TDB_BOOL; dtype < (tdb_dtype)TDB_DTYPE_COUNT; dtype++)
        if (is_word(name, (size_t)(end - name), type_names[dtype]) &&
            (dtype == TDB_COMPLEX64) == (m->field == COMPLEX))
            m->declared = dtype;
}

static tdb_status take_size(matrix *m, const char **at)
{
    const tdb_lines *lines = &m->lines;
    for (; *at < lines->end && tdb_ends_fields(*at = tdb_skip_blanks(*at));
         *at = tdb_next_line(*at))
        note_type(m, *at);
    if (*at >= lines->end)
        return TDB_FAIL(TDB_EFORMAT, "it is cut off before its size line");
    for (int axis = 0; axis < m->rank; axis++)
        TDB_TRY(tdb_take_index(lines, at, &m->shape[axis]));
    const int64_t n = m->shape[0];
    if (m->symmetry != GENERAL && (m->rank == 1 || n != m->shape[1]))
        return tdb_lines_fail(lines, *at, TDB_EFORMAT, "a %s matrix must be square",
                              symmetries[m->symmetry]);
    m->promised = m->symmetry == GENERAL ? tdb_cells(2, m->shape)
                                         : tdb_times(n, m->symmetry == SKEW ? n - 1 : n + 1) / 2;
    if (m->sparse)
        TDB_TRY(tdb_take_index(lines, at, &m->promised));
    return tdb_take_line_end(lines, at);
}

static tdb_status check_count(const matrix *m)
{
    int64_t found = tdb_lines_number(&m->lines);
    if (found == m->promised)
        return TDB_OK;
    return TDB_FAIL(TDB_EFORMAT,
                    "its size line promises %" PRId64 " lines of values, and it has %" PRId64 "%s",
                    m->promised, found, found < m->promised ? "; is it cut off?" : "");
}

static tdb_dtype read_dtype(const matrix *m)
{
    return m->field == COMPLEX ? TDB_COMPLEX128 : m->lines.dtype;
}

/* The rest of a line. */
static inline tdb_status take_value(const matrix *m, const char **at, void *value)
{
    static const tdb_numeral one = {1, 1, true};
    if (m->field == PATTERN)
        tdb_numeral_store(&one, m->lines.dtype, false, value);
    else
        TDB_TRY(tdb_take_number(&m->lines, at, value));
    if (m->field == COMPLEX)
        TDB_TRY(tdb_take_number(&m->lines, at, (double *)value + 1));
    return tdb_take_line_end(&m->lines, at);
}

/* The value across the diagonal. */
static tdb_status mirror(const matrix *m, const char *line, tdb_scalar *value)
{
    if (m->field == COMPLEX && m->symmetry != SYMMETRIC)
        value->c128[1] = -value->c128[1];
    if (m->symmetry != SKEW)
        return TDB_OK;
    if (m->lines.dtype == TDB_FLOAT64)
        value->f64 = -value->f64;
    else if (m->lines.dtype == TDB_INT64 ? value->i64 == INT64_MIN : value->u64 != 0)
        return tdb_lines_fail(&m->lines, line, TDB_ERANGE, "the value's negative does not fit %s",
                              tdb_dtype_name(m->lines.dtype));
    else
        value->i64 = -value->i64;
    return TDB_OK;
}

static inline tdb_status add_entry(tdb_entry_batch *batch, int rank, int64_t row, int64_t column,
                                   const tdb_scalar *value)
{
    batch->coordinates[rank - 1][batch->count] = column - 1;
    batch->coordinates[0][batch->count] = row - 1;
    if (batch->size == sizeof *value)
        memcpy(tdb_entry_batch_value(batch), value, sizeof *value);
    else
        memcpy(tdb_entry_batch_value(batch), value, sizeof value->u64);
    return tdb_entry_batch_push(batch);
}

static tdb_status read_entries(void *context, tdb_piece *piece)
{
    matrix *m = context;
    tdb_entry_batch batch;
    tdb_scalar value;
    int64_t count = 0, index[2] = {1, 1};
    bool has_side[2] = {false, false};
    TDB_TRY(tdb_entry_batch_begin(&batch, &m->collector));
    for (const char *at = piece->start; (at = tdb_next_fields(at, piece->end)) < piece->end;
         count++) {
        const char *line = at;
        for (int axis = 0; axis < m->rank; axis++) {
            TDB_TRY(tdb_take_index(&m->lines, &at, &index[axis]));
            if (index[axis] < 1 || index[axis] > m->shape[axis])
                return tdb_lines_fail(&m->lines, line, TDB_EFORMAT,
                                      "%s %" PRId64 " is not from 1 to %" PRId64,
                                      axis ? "column" : "row", index[axis], m->shape[axis]);
        }
        TDB_TRY(take_value(m, &at, &value));
        if (m->takes & LISTED)
            TDB_TRY(add_entry(&batch, m->rank, index[m->swaps], index[!m->swaps], &value));
        if (!(m->takes & MIRRORED) || index[0] == index[1])
            continue;
        has_side[index[0] < index[1]] = true;
        TDB_TRY(mirror(m, line, &value));
        TDB_TRY(add_entry(&batch, m->rank, index[!m->swaps], index[m->swaps], &value));
    }
    for (int side = 0; side < 2; side++)
        if (has_side[side])
            m->has_side[side] = true;
    piece->count = count;
    return tdb_entry_batch_flush(&batch);
}

static tdb_expr *collect(matrix *m, unsigned takes)
{
    tdb_txn *txn = m->lines.importer->txn;
    m->takes = takes;
    TDB_BUILD(txn, tdb_collector_begin(&m->collector, txn, read_dtype(m), m->rank,
                                       (int64_t[]){m->shape[m->swaps], m->shape[!m->swaps]}));
    tdb_status status = tdb_lines_run(&m->lines, read_entries, m);
    return tdb_collector_end(&m->collector, 0, status ? status : check_count(m));
}

/* Only one triangle should be listed. Where both are, a cell and its mirror image say the same. */
static tdb_expr *read_both_triangles(matrix *m)
{
    tdb_txn *txn = m->lines.importer->txn;
    tdb_expr *listed = collect(m, LISTED), *zero = tdb_int(txn, 0);
    TDB_PASS(listed);
    tdb_expr *mirrored = collect(m, MIRRORED), *is_listed = TDB_DO(not_equal, listed, zero);
    tdb_expr *twice = TDB_DO(logical_and, is_listed, TDB_DO(not_equal, mirrored, zero));
    tdb_expr *same = TDB_DO(logical_or, TDB_DO(equal, listed, mirrored),
                            TDB_DO(logical_and, TDB_DO1(isnan, listed), TDB_DO1(isnan, mirrored)));
    tdb_expr *clashes = TDB_DO(logical_and, twice, TDB_DO1(logical_not, same));
    bool any;
    TDB_BUILD(txn, tdb_read(tdb_reduce("any", clashes, NULL), &any, sizeof any));
    if (any)
        return TDB_REFUSE(txn, TDB_EFORMAT,
                          "it is declared %s, but lists both triangles, and they disagree; list "
                          "only one, or put 'general' in the banner",
                          symmetries[m->symmetry]);
    return tdb_where(is_listed, listed, mirrored);
}

static tdb_expr *read_sparse(void *context)
{
    matrix *m = context;
    const size_t mark = tdb_mark(m->lines.importer->txn);
    tdb_expr *x = collect(m, m->symmetry == GENERAL ? LISTED : LISTED | MIRRORED);
    if (tdb_failed(x) || !m->has_side[0] || !m->has_side[1])
        return x;
    tdb_rewind(m->lines.importer->txn, mark);
    return read_both_triangles(m);
}

static tdb_status count_cells(void *unused, tdb_piece *piece)
{
    int64_t count = 0;
    (void)unused;
    for (const char *at = piece->start; (at = tdb_next_fields(at, piece->end)) < piece->end;
         count++)
        at = tdb_next_line(at);
    piece->count = count;
    return TDB_OK;
}

/* The first row of a column that the file lists. */
static int64_t top_of(const matrix *m, int64_t column)
{
    return m->symmetry == GENERAL ? 0 : column + (m->symmetry == SKEW);
}

static tdb_status read_cells(void *context, tdb_piece *piece)
{
    const matrix *m = context;
    const int64_t rows = m->shape[0], size = (int64_t)tdb_dtype_size(read_dtype(m));
    int64_t column = 0, row = piece->first + top_of(m, 0);
    tdb_scalar value;
    for (const char *at = piece->start; (at = tdb_next_fields(at, piece->end)) < piece->end;
         row++) {
        const char *line = at;
        while (m->symmetry != GENERAL && row >= rows)
            row += top_of(m, ++column) - rows;
        TDB_TRY(take_value(m, &at, m->cells + (column * rows + row) * size));
        if (m->symmetry == GENERAL || row == column)
            continue;
        memcpy(&value, m->cells + (column * rows + row) * size, (size_t)size);
        TDB_TRY(mirror(m, line, &value));
        memcpy(m->cells + (row * rows + column) * size, &value, (size_t)size);
    }
    return TDB_OK;
}

static tdb_expr *read_dense(void *context)
{
    matrix *m = context;
    tdb_txn *txn = m->lines.importer->txn;
    const int64_t size = (int64_t)tdb_dtype_size(read_dtype(m)),
                  turned[] = {m->shape[1], m->shape[0]};
    tdb_spill spill;
    TDB_BUILD(txn, tdb_lines_run(&m->lines, count_cells, NULL));
    TDB_BUILD(txn, check_count(m));
    TDB_BUILD(txn, tdb_spill_create(&txn->job, tdb_cells(2, m->shape) * size, &spill));
    m->cells = spill.data;
    for (int64_t i = 0; m->symmetry == SKEW && i < m->shape[0]; i++)
        memset(m->cells + i * (m->shape[0] + 1) * size, 0, (size_t)size);
    tdb_expr *x = tdb_spilled_node(txn, read_dtype(m), m->rank, turned + 2 - m->rank, &spill);
    TDB_PASS(x);
    TDB_BUILD(txn, tdb_lines_run(&m->lines, read_cells, m));
    return tdb_transpose(x, 0, NULL);
}

tdb_expr *tdb_mtx_value(tdb_importer *importer, bool transposed)
{
    matrix m = {.shape = {1, 1}};
    TDB_BUILD(importer->txn, tdb_lines_open(importer, &m.lines));
    const char *at = m.lines.start;
    TDB_BUILD(importer->txn, take_banner(&m, &at));
    TDB_BUILD(importer->txn, take_size(&m, &at));
    TDB_BUILD(importer->txn, tdb_lines_split(&m.lines, at));
    m.swaps = transposed && m.sparse && m.rank == 2;

    tdb_expr *(*read)(void *) = m.sparse ? read_sparse : read_dense;
    tdb_dtype asked = importer->options->dtype;
    bool integers = m.field == INTEGER || m.field == UNSIGNED;
    m.lines.dtype = TDB_FLOAT64;
    tdb_expr *x =
        m.field == COMPLEX || (!integers && !asked)
            ? read(&m)
            : tdb_lines_read(&m.lines, m.field == INTEGER ? TDB_INT64 : TDB_UINT64, read, &m);
    x = transposed && !m.swaps ? tdb_transpose(x, 0, NULL) : x;
    return m.declared && !asked ? tdb_convert(x, m.declared) : x;
}

static tdb_status read_mtx(tdb_importer *importer)
{
    return tdb_importer_store(importer, &(tdb_item){.value = tdb_mtx_value(importer, false)});
}

/* Always as a general matrix, which is right whatever the values. A vector becomes a column. */
static tdb_status write_mtx(tdb_output *output, const tdb_exported *exported)
{
    tdb_expr *x = exported->values[0];
    if (x->rank > 2)
        return TDB_FAIL(TDB_ESHAPE, "a .mtx file holds a matrix, not shape %s; use .tns or .npz",
                        tdb_shape_format(x->rank, x->shape).text);
    while (x->rank < 2)
        TDB_TRY(tdb_expr_status(x = tdb_expand_dims(x, 1, (int[]){-1})));
    tdb_kind kind = tdb_dtype_kind(x->dtype);
    field f = kind == TDB_KIND_COMPLEX ? COMPLEX
              : kind == TDB_KIND_FLOAT ? REAL
              : x->dtype == TDB_UINT64 ? UNSIGNED
                                       : INTEGER;
    char head[256];
    int64_t count;
    int size = snprintf(head, sizeof head, "%%%%MatrixMarket matrix %s %s general\n",
                        layouts[x->fill != NULL], fields[f]);
    if (type_names[x->dtype] && x->dtype != tdb_widest_dtype(x->dtype))
        size += sprintf(head + size, "%s%s\n", type_comment, type_names[x->dtype]);
    size += sprintf(head + size, "%" PRId64 " %" PRId64, x->shape[0], x->shape[1]);
    if (x->fill) {
        TDB_TRY(tdb_entries_count(x, &count));
        size += sprintf(head + size, " %" PRId64, count);
    }
    head[size++] = '\n';
    TDB_TRY(tdb_output_write(output, head, (size_t)size));
    return x->fill ? tdb_write_entries(output, x, 1, ' ', false)
                   : tdb_write_rows(output, tdb_transpose(x, 0, NULL), 1, ' ', NULL);
}

const tdb_format tdb_mtx_format = {"mtx", ".mtx .mm", read_mtx, write_mtx, TDB_IS_TEXT};
