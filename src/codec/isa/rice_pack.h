/* Part of rice.c: choosing an inertia, and writing a segment. */

typedef struct draft {
    _Alignas(32) U padded[STEP + ROOM], slopes[ROOM];
    const U *x; /* in `padded`, after a copy of its first value and before holes */
    bool has_holes[BATCHES];
    size_t count, holes, lag;
} draft;

static void survey(draft *d, const U *lanes)
{
    U *x = d->padded + STEP;
    memcpy(x, lanes, d->count * sizeof *x);
    memset(x + d->count, UINT8_MAX, BATCH * sizeof *x);
    for (size_t b = 0; b < batches_in(d->count); b++) {
        U holes = 0;
#pragma GCC unroll 1
        for (size_t i = 0; i < BATCH; i++)
            holes += x[b * BATCH + i] == HOLE;
        d->has_holes[b] = holes;
        d->holes += holes;
    }
    d->holes -= batches_in(d->count) * BATCH - d->count;
    size_t first = 0;
    while (first < d->count && x[first] == HOLE)
        first++;
    x[-1] = x[first];
    d->x = x;
}

/* Residuals, zigzagged, with 0 for holes. */
static void predict(draft *d, unsigned inertia, U *restrict natural)
{
    const size_t head = head_of(inertia, d->lag), end = batches_in(d->count) * BATCH;
    const U *x = d->x;
    U left = x[-1];
    for (size_t i = 0; i < end; i += STEP) {
        const V above = i < head ? (V){0} : AT(d->slopes + i - d->lag);
        const V slope = (V)((Signed)above >> inertia);
        V r = AT(x + i) - AT(x + i - 1) - slope;
        if (d->has_holes[i / BATCH] || left != *(x + i - 1)) {
            U each[STEP];
            for (size_t k = 0; k < STEP; k++) {
                left = (U)(left + slope[k]);
                each[k] = x[i + k] == HOLE ? 0 : (U)(x[i + k] - left);
                left = (U)(left + each[k]);
            }
            r = AT(each);
        } else {
            left = x[i + STEP - 1];
        }
        AT(d->slopes + i) = above + (r << (i < head ? inertia : 0));
        AT(natural + i) = (r + r) ^ (V)((Signed)r < 0);
    }
}

static uint32_t sum_of_batch(const U *natural)
{
    uint32_t sum = 0;
#pragma GCC unroll 1
    for (size_t i = 0; i < BATCH; i++)
        sum += natural[i];
    return sum;
}

/* Up to a constant and a factor. The bits of a float are nearly its logarithm. */
static uint64_t estimate_bits(size_t count, const U *natural)
{
    uint64_t total = 0;
    for (size_t b = 0; b < batches_in(count); b++) {
        const union {
            float value;
            uint32_t bits;
        } sum = {(float)(int32_t)(sum_of_batch(natural + b * BATCH) + BATCH / 2)};
        total += sum.bits;
    }
    return total;
}

/* The lengths of the runs of values and of holes in turn. A byte of LONG_RUN goes on in the next.
 */
static uint8_t *put_runs(const draft *d, U *natural, uint8_t *out)
{
    size_t kept = 0;
    for (size_t at = 0, in_hole = false; at < d->count; in_hole = !in_hole) {
        size_t length = 0;
        while (at + length < d->count && (d->x[at + length] == HOLE) == in_hole)
            length++;
        if (!in_hole)
            memmove(natural + kept, natural + at, length * sizeof *natural);
        kept += in_hole ? 0 : length;
        for (at += length; length >= LONG_RUN; length -= LONG_RUN)
            *out++ = LONG_RUN;
        *out++ = (uint8_t)length;
    }
    memset(natural + kept, 0, BATCH * sizeof *natural);
    return out;
}

/* A batch's code is 0 if it is all zeros, and otherwise one more than its number of low bits. Those
 * are as few as leave it no more than MOST_ZEROS, which is the best for a geometric distribution.
 */
static uint8_t code_of(uint32_t sum)
{
    const uint32_t excess = (sum + BATCH / 2 - 1) / MOST_ZEROS;
    return (uint8_t)(!sum ? 0 : !excess ? 1 : 33 - __builtin_clz(excess));
}

static uint8_t *put_residuals(size_t count, const U *natural, uint8_t *out)
{
    uint8_t codes[BATCHES];
    uint64_t unary[UNARY_BYTES / 8 + 1] = {0}, word = 0;
    size_t bits = 0, filling = 0;
    for (size_t b = 0; b < batches_in(count); b++)
        codes[b] = code_of(sum_of_batch(natural + b * BATCH));
    out = pack_widths(batches_in(count), codes, out);
    for (size_t b = 0; b < batches_in(count); b++, natural += BATCH) {
        if (!codes[b])
            continue;
        const unsigned width = codes[b] - 1U;
        uint32_t wide[BATCH];
        for (size_t i = 0; i < BATCH; i++)
            wide[i] = natural[i];
        out = pack_group(wide + TDB_GROUP, width, pack_group(wide, width, out));
        for (size_t i = 0; i < BATCH; i++, bits++) {
            bits += wide[i] >> width;
            word = (word & (0 - (uint64_t)(bits / 64 == filling))) | UINT64_C(1) << bits % 64;
            unary[filling = bits / 64] = word;
        }
    }
    return tdb_put(out, unary, (bits + 7) / 8);
}

static uint8_t *pack(const tdb_recipe *recipe, size_t count, const void *lanes, uint8_t *out)
{
    _Alignas(32) U rooms[2][ROOM];
    U *best = rooms[0], *trial = rooms[1];
    draft d;
    d.count = count;
    d.holes = 0;
    d.lag = recipe->lag;
    survey(&d, lanes);
    *out++ = d.holes == count ? MASK_ALL : d.holes ? MASK_SOME : MASK_NONE;
    if (d.holes == count)
        return out;
    uint64_t least = UINT64_MAX;
    unsigned chosen = 0;
    for (unsigned inertia = 0; inertia <= NO_SLOPE; inertia++) {
        predict(&d, inertia, trial);
        const uint64_t bits = estimate_bits(count, trial);
        if (bits < least) {
            least = bits;
            chosen = inertia;
            best = trial;
            trial = rooms[best == rooms[0]];
        }
    }
    if (d.holes)
        out = put_runs(&d, best, out);
    out = tdb_put_le(tdb_put_le(out, chosen, 1), d.x[-1], sizeof(U));
    return put_residuals(count - d.holes, best, out);
}
