/* Labels in no order are found without reading them all, by the counters of real runs. */
#include <stdio.h>

#include "support.h"
#include "txn/txn.h"

enum { LABELS = 1000003, STRIDE = 700001, CHUNK = 16384 };

STORE_SUITE(filters);

static double chunks_read(const tdb_txn *txn)
{
    return (double)txn->job.counters.cells_read / CHUNK;
}

Test(filters, one_label_among_a_million_costs_a_few_chunks)
{
    run("id = arange(1000003) * 700001 % 1000003; id.dims = 'id'\n"
        "v = arange(1000003); v.dims = 'id'");
    for (int64_t at = 5; at < LABELS; at += LABELS / 7) {
        char query[64];
        snprintf(query, sizeof query, "v.sel(id=%d)", (int)(at * STRIDE % LABELS));
        tdb_txn *txn = begin(TDB_READ);
        cr_assert_eq(number_in(txn, query), (double)at);
        cr_assert_leq(chunks_read(txn), 5);
        tdb_abort(txn);
    }
}

static tdb_status append_label(tdb_txn *txn, const char *label)
{
    const tdb_variable id = {"id", tdb_query(txn, label), .dims = (const char *[]){"id"}};
    tdb_dataset *dataset;
    MUST(
        tdb_dataset_open(txn, &(tdb_dataset_options){.if_exists = TDB_IF_EXISTS_APPEND}, &dataset));
    MUST(tdb_dataset_add(dataset, &id));
    const tdb_status status = tdb_dataset_write(dataset, NULL);
    tdb_dataset_close(dataset);
    return status;
}

Test(filters, an_append_finds_a_repeat_as_cheaply)
{
    run("id = 2 * (arange(300007) * 200003 % 300007); id.dims = 'id'");
    tdb_txn *txn = begin(TDB_WRITE);
    MUST_FAIL(append_label(txn, "[5000]"), TDB_EINVAL);
    MUST(append_label(txn, "[5001]"));
    cr_assert_leq(chunks_read(txn), 6);
    MUST(tdb_commit(txn));
}
