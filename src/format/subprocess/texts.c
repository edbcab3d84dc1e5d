/* An array of text, streamed from the subprocess into a loader. */
#include "format/subprocess/outline.h"
#include "format/text_cells.h"

enum { BATCH = 256 };

typedef struct receiver {
    tdb_text_loader *loader;
    int64_t expected; /* cells that are still to come */
    tdb_text pending; /* what has come and is not yet loaded */
} receiver;

/* Load the next batch of whole cells, which *count tells the size of. */
static tdb_status load_batch(receiver *r, tdb_bytes *in, size_t *count)
{
    const char *texts[BATCH];
    size_t sizes[BATCH];
    for (*count = 0; *count < BATCH; ++*count) {
        tdb_bytes rest = *in;
        const uint64_t size = tdb_take_le(&rest, sizeof size);
        sizes[*count] = size == TDB_ABSENT ? 0 : size;
        texts[*count] = size == TDB_ABSENT ? NULL : (const char *)tdb_take_bytes(&rest, size);
        if (!rest.data)
            break;
        *in = rest;
    }
    return (r->expected -= (int64_t)*count) < 0
               ? tdb_garbled()
               : tdb_text_loader_add(r->loader, *count, texts, sizes);
}

static tdb_status take_part(void *context, const char *part, size_t size)
{
    receiver *r = context;
    tdb_text_add(&r->pending, part, size);
    tdb_bytes in = {(const uint8_t *)r->pending.chars.items, r->pending.chars.count};
    if (r->pending.failed || !in.size)
        return r->pending.failed ? TDB_ENOMEM : TDB_OK;
    for (size_t count = BATCH; count == BATCH;)
        TDB_TRY(load_batch(r, &in, &count));
    memmove(r->pending.chars.items, in.data, r->pending.chars.count = in.size);
    return TDB_OK;
}

tdb_expr *tdb_member_texts(tdb_member *array)
{
    tdb_outline *outline = array->outline;
    tdb_txn *txn = outline->importer->txn;
    const int rank = (int)array->facts.rank;
    const tdb_request request = {TDB_ASK_TEXTS, (size_t)(array - outline->members.items)};
    receiver r = {.expected = tdb_cells(rank, array->facts.shape)};
    TDB_BUILD(txn, tdb_text_loader_begin(txn, &r.loader));
    tdb_status status =
        r.expected ? tdb_ask_in_parts(&outline->conversation, &request, take_part, &r) : TDB_OK;
    if (status == TDB_EINVAL)
        status = tdb_fail(TDB_ETYPE, "holds text that is not UTF-8");
    else if (!status && (r.expected || r.pending.chars.count))
        status = tdb_garbled();
    tdb_text_free(&r.pending);
    return tdb_text_array(txn, r.loader, rank, array->facts.shape, status);
}
