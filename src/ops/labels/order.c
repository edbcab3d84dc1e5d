/* Numbers in no order, such as the ids of stations, which are searched for only in the chunks that
 * their filters let through. */
#include "dense/dense.h"
#include "ops/labels/labels.h"
#include "txn/filters.h"

/* Beyond these, one scan is as quick. */
enum { MOST_WANTED = 64, MOST_STRETCHES = 2 * MOST_WANTED };

typedef struct candidates {
    int64_t wanted;
    double numbers[MOST_WANTED];
    int count; /* of stretches; or -1 if all labels have to be read */
    struct stretch {
        int64_t start, end;
    } stretches[MOST_STRETCHES];
} candidates;

/* NULL unless `labels` are all of a stored vector of numbers. */
static tdb_tensor *tensor_of(const tdb_expr *labels)
{
    while (labels->kind == TDB_NODE_CAST && labels->dtype == labels->operands[0]->dtype)
        labels = labels->operands[0];
    return labels->kind == TDB_NODE_STORED && labels->rank == 1 && !labels->fill &&
                   labels->dtype >= TDB_INT8 && labels->dtype <= TDB_FLOAT64
               ? labels->tensor
               : NULL;
}

static void keep(candidates *c, int64_t start, int64_t end)
{
    if (start < end && c->count >= 0 && c->count < MOST_STRETCHES)
        c->stretches[c->count++] = (struct stretch){start, end};
    else if (start < end)
        c->count = -1;
}

static tdb_status sift(const tdb_stored *tensor, candidates *c)
{
    tdb_head head = {0};
    int64_t sifted = 0;
    for (tdb_seek seek = TDB_SEEK_FROM; c->count >= 0; seek = TDB_SEEK_AFTER) {
        tdb_region chunk;
        bool may = false;
        TDB_TRY(tdb_head_seek(tensor, head.at, seek, &head));
        if (!head.found)
            break;
        for (int64_t i = 0; !may && i < c->wanted; i++)
            TDB_TRY(tdb_chunk_may_hold(tensor, &head, c->numbers[i], &may));
        if (may || !tdb_chunk_region(tensor, head.at, &chunk))
            continue;
        keep(c, sifted, chunk.start[0]);
        sifted = chunk.start[0] + chunk.count[0];
    }
    keep(c, sifted, tensor->schema.shape[0]);
    return TDB_OK;
}

static tdb_status find_candidates(tdb_expr *labels, tdb_expr *wanted, candidates *c)
{
    tdb_tensor *tensor = tensor_of(labels);
    tdb_records *records = labels->txn->records;
    bool filtered;
    c->count = -1;
    c->wanted = tdb_expr_cells(wanted);
    if (!tensor || !c->wanted || c->wanted > MOST_WANTED || wanted->dtype > TDB_FLOAT64)
        return TDB_OK;
    TDB_TRY(tdb_expr_check(labels));
    TDB_TRY(tdb_patches_flush(tensor));
    TDB_TRY(tdb_records_enter(records));
    TDB_TRY(tdb_records_leave(records, tdb_has_filters(&tensor->now.stored, &filtered)));
    if (!filtered)
        return TDB_OK;
    TDB_TRY(
        tdb_read(tdb_cast(wanted, TDB_FLOAT64), c->numbers, (size_t)c->wanted * sizeof(double)));
    c->count = 0;
    TDB_TRY(tdb_records_enter(records));
    return tdb_records_leave(records, sift(&tensor->now.stored, c));
}

static tdb_expr *stretches_of(tdb_expr *x, const candidates *c)
{
    tdb_expr *parts[MOST_STRETCHES];
    for (int i = 0; i < c->count; i++)
        parts[i] =
            tdb_narrow(x, 0, c->stretches[i].start, c->stretches[i].end - c->stretches[i].start);
    return c->count ? tdb_concatenate(c->count, parts, 0) : tdb_narrow(x, 0, 0, 0);
}

tdb_status tdb_labels_find(tdb_expr *labels, tdb_expr *wanted, tdb_matches *matches)
{
    candidates c;
    TDB_TRY(tdb_expr_status(labels));
    TDB_TRY(tdb_expr_status(wanted));
    TDB_TRY(find_candidates(labels, wanted, &c));
    TDB_TRY(tdb_label_matches(c.count < 0 ? labels : stretches_of(labels, &c), wanted, matches));
    if (c.count <= 0)
        return TDB_OK;
    tdb_txn *txn = labels->txn;
    tdb_expr *places = stretches_of(tdb_positions(txn, 1, 0, labels->shape[0]), &c);
    tdb_expr *absent = TDB_DO(less, matches->positions, tdb_int(txn, 0));
    matches->positions =
        tdb_compute(tdb_where(absent, matches->positions, tdb_take(places, matches->positions, 0)));
    if (matches->repeated >= 0)
        TDB_TRY(tdb_read(tdb_narrow(places, 0, matches->repeated, 1), &matches->repeated,
                         sizeof matches->repeated));
    return tdb_expr_status(matches->positions);
}
