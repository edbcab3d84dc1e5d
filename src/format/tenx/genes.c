/* Naming genes by their symbols. The second of one symbol is SYMBOL-1, as anndata would have it. */
#include "format/tenx/tenx.h"
#include "format/text_cells.h"

typedef struct claim {
    bool given;
    int32_t repeats; /* of this symbol, so far */
} claim;

typedef struct naming {
    tdb_text_cells symbols, ids, known_names, known_ids;
    tdb_words names; /* all that are spoken for, each with a claim */
    TDB_LIST(claim) claims;
    tdb_words distinct_ids;   /* the known ones first, in their order */
    TDB_LIST(int32_t) chosen; /* for each gene: its name, or -1 */
    tdb_text candidate;
} naming;

static tdb_bytes bytes_of(const char *text)
{
    return (tdb_bytes){(const uint8_t *)(text ? text : ""), text ? strlen(text) : 0};
}

static tdb_status reserve(naming *n, const char *name, int32_t *code)
{
    TDB_TRY(tdb_words_intern(&n->names, bytes_of(name), code));
    return (size_t)*code < n->claims.count || TDB_LIST_PUSH(&n->claims, (claim){0}) ? TDB_OK
                                                                                    : TDB_ENOMEM;
}

/* Ids tell nothing unless they are distinct. */
static tdb_status name_known_genes(naming *n)
{
    bool any = false;
    int32_t code;
    for (int64_t i = 0; i < n->known_ids.count; i++)
        TDB_TRY(
            tdb_words_intern(&n->distinct_ids, bytes_of(tdb_text_cell(&n->known_ids, i)), &code));
    const bool distinct = n->distinct_ids.count == n->known_ids.count;
    for (int64_t i = 0; distinct && i < n->ids.count; i++) {
        TDB_TRY(tdb_words_intern(&n->distinct_ids, bytes_of(tdb_text_cell(&n->ids, i)), &code));
        if (code >= n->known_ids.count)
            continue;
        TDB_TRY(reserve(n, tdb_text_cell(&n->known_names, code), &code));
        n->chosen.items[i] = n->claims.items[code].given ? -1 : code;
        any = n->claims.items[code].given = true;
    }
    for (int64_t i = 0; any && i < n->known_names.count; i++) { /* no other gene may take these */
        TDB_TRY(reserve(n, tdb_text_cell(&n->known_names, i), &code));
        n->claims.items[code].given = true;
    }
    return TDB_OK;
}

static tdb_status name_by_symbol(naming *n, const char *symbol, int32_t *code)
{
    int32_t own;
    TDB_TRY(reserve(n, symbol, &own));
    *code = own;
    for (bool is_new = !n->claims.items[own].given; !is_new;) {
        const int32_t before = n->names.count;
        n->candidate.chars.count = 0;
        tdb_text_format(&n->candidate, "%s-%d", symbol ? symbol : "",
                        ++n->claims.items[own].repeats);
        const char *name = tdb_text_string(&n->candidate);
        TDB_TRY(name ? reserve(n, name, code) : TDB_ENOMEM);
        is_new = n->names.count > before;
    }
    n->claims.items[*code].given = true;
    return TDB_OK;
}

static tdb_status name_all(naming *n, tdb_text_loader *loader)
{
    if (!TDB_LIST_RESERVE(&n->chosen, (size_t)n->symbols.count))
        return TDB_ENOMEM;
    for (int64_t i = 0; i < n->symbols.count; i++) {
        n->chosen.items[i] = -1;
        TDB_TRY(reserve(n, tdb_text_cell(&n->symbols, i), &(int32_t){0}));
    }
    TDB_TRY(n->known_ids.count ? name_known_genes(n) : TDB_OK);
    for (int64_t i = 0; i < n->symbols.count; i++) {
        int32_t *code = &n->chosen.items[i];
        TDB_TRY(*code < 0 ? name_by_symbol(n, tdb_text_cell(&n->symbols, i), code) : TDB_OK);
        TDB_TRY(
            tdb_text_loader_add(loader, 1, (const char *[]){tdb_words_at(&n->names, *code)}, NULL));
    }
    return TDB_OK;
}

tdb_expr *tdb_tenx_gene_names(tdb_expr *symbols, tdb_expr *ids, tdb_expr *known_names,
                              tdb_expr *known_ids)
{
    tdb_txn *txn = symbols->txn;
    naming n = {.names = {&txn->job}, .distinct_ids = {&txn->job}};
    tdb_text_loader *loader;
    TDB_BUILD(txn, tdb_text_cells_of(symbols, &n.symbols));
    if (known_ids) {
        TDB_BUILD(txn, tdb_text_cells_of(ids, &n.ids));
        TDB_BUILD(txn, tdb_text_cells_of(known_names, &n.known_names));
        TDB_BUILD(txn, tdb_text_cells_of(known_ids, &n.known_ids));
    }
    TDB_BUILD(txn, tdb_text_loader_begin(txn, &loader));
    tdb_expr *names = tdb_text_vector(txn, loader, name_all(&n, loader));
    tdb_words_free(&n.names);
    tdb_words_free(&n.distinct_ids);
    tdb_free(n.claims.items);
    tdb_free(n.chosen.items);
    tdb_text_free(&n.candidate);
    return names;
}
