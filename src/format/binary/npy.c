/* NumPy's .npy, versions 1 to 3: a header that is a Python dict, then the elements. */
#include "format/binary/npy.h"

#include <stdio.h>
#include <stdlib.h>

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, LONGEST_HEADER = 1 << 20, ALIGNMENT = 64 };

typedef struct header {
    tdb_dtype dtype;
    bool swapped, fortran;
    tdb_npy_text text; /* if that is its dtype */
    int rank;
    int64_t shape[TDB_MAX_RANK];
} header;

static char kind_letter(tdb_dtype dtype)
{
    return tdb_is_unsigned(dtype) ? 'u' : "bifc"[tdb_dtype_kind(dtype)];
}

/* What follows 'key': in the dict, or NULL. */
static const char *value_of(const char *dict, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = dict; (at = strstr(at + 1, key));) {
        const char *colon = at + length + (at[length] != '\0');
        colon += strspn(colon, " \t");
        if ((at[-1] == '\'' || at[-1] == '"') && at[length] == at[-1] && *colon == ':')
            return colon + 1 + strspn(colon + 1, " \t");
    }
    return NULL;
}

static tdb_status parse_descr(const char *text, tdb_dtype wanted, header *h)
{
    if (*text != '\'' && *text != '"')
        return TDB_FAIL(
            TDB_ETYPE,
            "it holds records with named fields; save each field as an array of its own");
    const char quote = *text++, *code = text + (*text && strchr("<>|=", *text));
    char *end;
    unsigned long size = *code ? strtoul(code + 1, &end, 10) : 0;
    h->swapped = *text == '>';
    h->text = (tdb_npy_text){size, *code == 'U', h->swapped};
    h->dtype = TDB_STR;
    if ((*code == 'U' || *code == 'S') && *end == quote && size <= INT32_MAX)
        return TDB_OK;
    for (h->dtype = TDB_BOOL; size && *end == quote && h->dtype != TDB_STR; h->dtype++)
        /* NumPy saves bfloat16 as two opaque bytes, so the user must say that it is. */
        if (size == tdb_dtype_size(h->dtype) &&
            (h->dtype == TDB_BFLOAT16 ? *code == 'V' && wanted == TDB_BFLOAT16
                                      : *code == kind_letter(h->dtype)))
            return TDB_OK;
    const char *what = *code == 'O' ? "Python objects; if they are text, save it with astype('U')"
                       : *code == 'M' || *code == 'm'
                           ? "dates or durations; view them as int64 and save again"
                       : *code == 'V' ? "opaque bytes; if they are bfloat16, give that as the dtype"
                                      : "a type that tensordb does not have";
    return tdb_detailed(*code == 'V' ? TDB_DETAIL_NEEDS_DTYPE : TDB_DETAIL_NONE,
                        tdb_fail(TDB_ETYPE, "its dtype '%.*s' is %s",
                                 (int)tdb_min((int64_t)strcspn(text, "'\""), 24), text, what));
}

static tdb_status parse_shape(const char *text, header *h)
{
    const char *at = text + (*text == '(');
    for (h->rank = 0; *text == '('; h->rank++) {
        char *end;
        if (*(at += strspn(at, " ,L")) == ')')
            return tdb_shape_check(h->rank, h->shape);
        if (h->rank == TDB_MAX_RANK)
            return TDB_FAIL(TDB_ELIMIT, "it has over %d axes", TDB_MAX_RANK);
        h->shape[h->rank] = strtoll(at, &end, 10);
        if (end == at)
            break;
        at = end;
    }
    return TDB_FAIL(TDB_EFORMAT, "the shape in its header is malformed");
}

static tdb_status parse_dict(const char *dict, tdb_dtype wanted, header *h)
{
    const char *descr = *dict ? value_of(dict, "descr") : NULL;
    const char *order = descr ? value_of(dict, "fortran_order") : NULL,
               *shape = descr ? value_of(dict, "shape") : NULL;
    if (!order || !shape || (strncmp(order, "True", 4) != 0 && strncmp(order, "False", 5) != 0))
        return TDB_FAIL(TDB_EFORMAT, "its header lacks a descr, a fortran_order or a shape");
    h->fortran = *order == 'T';
    TDB_TRY(parse_descr(descr, wanted, h));
    return parse_shape(shape, h);
}

static tdb_status parse_header(tdb_bytes *in, tdb_dtype wanted, header *h)
{
    const uint8_t *signature = tdb_take_bytes(in, MAGIC_SIZE);
    if (!signature || memcmp(signature, magic, MAGIC_SIZE) != 0)
        return TDB_FAIL(TDB_EFORMAT, "it does not start as a .npy file does");
    uint64_t major = tdb_take_le(in, 2) & 0xff;
    if (in->data && (major < 1 || major > 3))
        return TDB_FAIL(TDB_EFORMAT, "it has .npy version %d, and only 1 to 3 are known",
                        (int)major);
    size_t length = major == 1 ? tdb_take_le(in, 2) : tdb_take_le(in, 4);
    const uint8_t *bytes = tdb_take_bytes(in, length);
    if (!bytes || length > LONGEST_HEADER)
        return TDB_FAIL(TDB_EFORMAT,
                        bytes ? "its header is over 1 MiB" : "it is cut off inside its header");
    char *dict = tdb_alloc_zero(length + 1);
    tdb_status status = dict ? parse_dict(memcpy(dict, bytes, length), wanted, h) : TDB_ENOMEM;
    tdb_free(dict);
    return status;
}

#define DEFINE_SWAP(bits, parts)                                                                \
    static void swap_##bits##_##parts(void *context, size_t count, void *out, const void *x,    \
                                      const void *y)                                            \
    {                                                                                           \
        (void)context, (void)y;                                                                 \
        for (size_t i = 0; i < count * (parts); i++)                                            \
            ((uint##bits##_t *)out)[i] = __builtin_bswap##bits(((const uint##bits##_t *)x)[i]); \
    }

DEFINE_SWAP(16, 1)
DEFINE_SWAP(32, 1)
DEFINE_SWAP(64, 1)
DEFINE_SWAP(32, 2)
DEFINE_SWAP(64, 2)

static tdb_expr *byte_swapped(tdb_expr *x)
{
    TDB_PASS(x);
    size_t size = tdb_dtype_size(x->dtype);
    tdb_mapper swap = {x->dtype, x->dtype,
                       x->dtype == TDB_COMPLEX64 ? swap_32_2
                       : size == 16              ? swap_64_2
                       : size == 8               ? swap_64_1
                       : size == 4               ? swap_32_1
                                                 : swap_16_1};
    return size > 1 ? tdb_map(&swap, x, NULL) : x;
}

tdb_expr *tdb_npy_parse(tdb_txn *txn, tdb_bytes bytes, tdb_dtype dtype)
{
    header h;
    TDB_BUILD(txn, parse_header(&bytes, dtype, &h));
    const size_t each = h.dtype == TDB_STR ? tdb_npy_text_size(h.text) : tdb_dtype_size(h.dtype);
    size_t size = (size_t)tdb_times(tdb_cells(h.rank, h.shape), (int64_t)each);
    if (bytes.size < size)
        return TDB_REFUSE(
            txn, TDB_EFORMAT, "it is cut off: %s of shape %s takes %zu bytes, and %zu are there",
            tdb_dtype_name(h.dtype), tdb_shape_format(h.rank, h.shape).text, size, bytes.size);
    if (bytes.size - size >= MAGIC_SIZE && !memcmp(bytes.data + size, magic, MAGIC_SIZE))
        return TDB_REFUSE(txn, TDB_EFORMAT,
                          "it holds several arrays, one after another; save them with numpy.savez");
    int64_t shape[TDB_MAX_RANK];
    for (int axis = 0; axis < h.rank; axis++)
        shape[axis] = h.shape[h.fortran ? h.rank - 1 - axis : axis];
    tdb_expr *x = h.dtype == TDB_STR
                      ? tdb_npy_text_load(txn, bytes.data, h.text, h.rank, shape)
                      : tdb_wrap(txn, &(tdb_array){bytes.data, h.dtype, h.rank, shape});
    x = h.swapped && h.dtype != TDB_STR ? byte_swapped(x) : x;
    return h.fortran ? tdb_transpose(x, 0, NULL) : x;
}

static tdb_status read_npy(tdb_importer *importer)
{
    tdb_expr *x = tdb_npy_parse(importer->txn, importer->input.bytes, importer->options->dtype);
    tdb_status status = tdb_expr_status(x);
    return status ? (status == TDB_ETYPE ? TDB_EFORMAT : status)
                  : tdb_importer_store(importer, &(tdb_item){.value = x});
}

size_t tdb_npy_format_header(char *out, const char *descr, int rank, const int64_t *shape)
{
    enum { PREAMBLE = MAGIC_SIZE + 4 };
    enum { ROOM_TO_GROW = 21 }; /* NumPy leaves this many digits for the first length */
    int length = snprintf(out, TDB_NPY_HEADER_ROOM,
                          "%s\x01...{'descr': '%s', 'fortran_order': False, 'shape': %s, }", magic,
                          descr, tdb_shape_format(rank, shape).text);
    int spare = rank ? ROOM_TO_GROW - snprintf(NULL, 0, "%lld", (long long)shape[0]) : 0;
    size_t total = (size_t)((length + spare + 1) / ALIGNMENT + 1) * ALIGNMENT;
    memset(out + length, ' ', total - (size_t)length);
    out[total - 1] = '\n';
    tdb_put_le(tdb_put_le((uint8_t *)out + MAGIC_SIZE + 1, 0, 1), total - PREAMBLE, 2);
    return total;
}

tdb_expr *tdb_npy_encode(tdb_expr *x, char *head, size_t *size)
{
    TDB_PASS(x);
    char descr[24];
    tdb_expr *cells = x->words                   ? tdb_npy_text_cells(x)
                      : x->dtype == TDB_BFLOAT16 ? tdb_cast(x, TDB_FLOAT32)
                                                 : x;
    TDB_PASS(cells);
    const size_t each = tdb_dtype_size(cells->dtype);
    if (x->words)
        snprintf(descr, sizeof descr, "<U%lld", (long long)cells->shape[1]);
    else
        snprintf(descr, sizeof descr, "%c%c%zu", each > 1 ? '<' : '|', kind_letter(cells->dtype),
                 each);
    *size = tdb_npy_format_header(head, descr, x->rank, x->shape);
    return cells;
}

static tdb_status write_npy(tdb_output *output, const tdb_exported *exported)
{
    char bytes[TDB_NPY_HEADER_ROOM];
    size_t size = 0;
    tdb_expr *x = tdb_npy_encode(exported->values[0], bytes, &size);
    TDB_TRY(tdb_expr_status(x));
    TDB_TRY(tdb_output_write(output, bytes, size));
    return tdb_output_elements(output, x);
}

const tdb_format tdb_npy_format = {"npy", ".npy", read_npy, write_npy, TDB_HOLDS_TEXT};
