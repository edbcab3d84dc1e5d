#include "exec/batches/order.h"

#include <string.h>

#include "base/shape.h"

/* What a key is used for. */
enum { FOR_RING, FOR_RUNS, FOR_PHASE, FOR_DEALING };

/* SplitMix64's number `index` after `key`. */
static uint64_t draw(uint64_t key, uint64_t index)
{
    uint64_t x = key + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static int64_t draw_below(uint64_t key, int64_t index, int64_t limit)
{
    return (int64_t)(draw(key, (uint64_t)index) % (uint64_t)limit);
}

/* A Feistel network permutes the numbers of so many bits, and is applied until one is in range. */
static int64_t permute(uint64_t key, int64_t index, int64_t count)
{
    enum { DOUBLE_ROUNDS = 4, LEAST_BITS = 6 };
    const int bits = (int)tdb_max(64 - __builtin_clzll((uint64_t)count), LEAST_BITS),
              half = bits / 2;
    uint64_t x = (uint64_t)index;
    do
        for (uint64_t round = 0; round < DOUBLE_ROUNDS; round++) {
            x ^= draw(key + 2 * round, x >> half) >> (64 - half);
            x ^= draw(key + 2 * round + 1, x << (64 - half)) >> (64 - bits + half) << half;
        }
    while (x >= (uint64_t)count);
    return (int64_t)x;
}

tdb_row_order tdb_shuffled_order(int64_t rows, int64_t run, uint64_t seed, uint64_t epoch)
{
    const bool is_few = rows <= (int64_t)TDB_STRATA * TDB_USUAL_RUN;
    return (tdb_row_order){rows, is_few ? 1 : tdb_min(run, rows / TDB_STRATA),
                           draw(draw(seed, 0), epoch)};
}

int64_t tdb_row_order_period(const tdb_row_order *order)
{
    return order->run > 1 ? TDB_STRATA * order->run : 1;
}

typedef struct dealer {
    const tdb_row_order *order;
    int64_t length;             /* of a stratum; some have one row more, for a last round */
    int64_t run_at[TDB_STRATA]; /* within each stratum */
} dealer;

static int64_t stratum_start(const dealer *d, int64_t stratum)
{
    return stratum * d->length + stratum * (d->order->rows % TDB_STRATA) / TDB_STRATA;
}

/* A stratum is a ring too. With a phase of its own, no period in the data lines up with a round. */
static void find_runs(dealer *d, int64_t turn)
{
    const int64_t run = d->order->run, runs = d->length / run;
    const uint64_t runs_key = draw(d->order->key, FOR_RUNS),
                   phase_key = draw(d->order->key, FOR_PHASE);
    for (int s = 0; s < TDB_STRATA; s++)
        d->run_at[s] =
            draw_below(phase_key, s, d->length) +
            run * (turn < runs ? permute(draw(runs_key, (uint64_t)s), turn, runs) : turn);
}

static void deal(const dealer *d, int64_t round, int64_t *hand)
{
    const tdb_row_order *order = d->order;
    const uint64_t key = draw(draw(order->key, FOR_DEALING), (uint64_t)round);
    const int64_t cut = draw_below(order->key, FOR_RING, order->rows), step = round % order->run;
    for (int s = 0, dealt = 0; s < TDB_STRATA; s++) {
        const int64_t at = stratum_start(d, s) +
                           (round < d->length ? (d->run_at[s] + step) % d->length : d->length);
        if (at == stratum_start(d, s + 1))
            continue;
        const int64_t other = draw_below(key, s, dealt + 1);
        hand[dealt++] = hand[other];
        hand[other] = at < cut ? at - cut + order->rows : at - cut;
    }
}

static void list_rounds(const tdb_row_order *order, int64_t first, int64_t count, int64_t *rows)
{
    dealer d = {order, order->rows / TDB_STRATA};
    int64_t hand[TDB_STRATA] = {0};
    for (int64_t done = 0, taken; done < count; done += taken) {
        const int64_t round = (first + done) / TDB_STRATA, skipped = (first + done) % TDB_STRATA;
        if (!done || round % order->run == 0)
            find_runs(&d, round / order->run);
        deal(&d, round, hand);
        taken = tdb_min(TDB_STRATA - skipped, count - done);
        memcpy(rows + done, hand + skipped, (size_t)taken * sizeof *rows);
    }
}

void tdb_row_order_list(const tdb_row_order *order, int64_t first, int64_t count, int64_t *rows)
{
    if (order->run > 1)
        list_rounds(order, first, count, rows);
    else
        for (int64_t i = 0; i < count; i++)
            rows[i] = order->run ? permute(order->key, first + i, order->rows) : first + i;
}
