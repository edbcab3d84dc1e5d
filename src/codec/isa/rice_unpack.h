/* Part of rice.c: reading a segment, whatever its bytes are. */

/* For each byte, the places of its ones, a byte each. */
#define ONES_BELOW(b, k) __builtin_popcount((b) & ((1 << (k)) - 1))
#define PLACE(b, k) ((uint64_t)((b) >> (k)&1) * (k) << 8 * ONES_BELOW(b, k))
#define PLACES(b)                                                                        \
    (PLACE(b, 1) | PLACE(b, 2) | PLACE(b, 3) | PLACE(b, 4) | PLACE(b, 5) | PLACE(b, 6) | \
     PLACE(b, 7))
#define FOUR(f, b) f(b), f((b) + 1), f((b) + 2), f((b) + 3)
#define SIXTEEN(f, b) FOUR(f, b), FOUR(f, (b) + 4), FOUR(f, (b) + 8), FOUR(f, (b) + 12)
#define SIXTY_FOUR(f, b) \
    SIXTEEN(f, b), SIXTEEN(f, (b) + 16), SIXTEEN(f, (b) + 32), SIXTEEN(f, (b) + 48)
#define EVERY_BYTE(f) SIXTY_FOUR(f, 0), SIXTY_FOUR(f, 64), SIXTY_FOUR(f, 128), SIXTY_FOUR(f, 192)
#define ONES(b) ONES_BELOW(b, 8)

static const uint64_t places_of[256] = {EVERY_BYTE(PLACES)};
static const uint64_t ones_of[256] = {EVERY_BYTE(ONES)};

/* Where each one of the stream is, modulo 256, which is more than any gap. Returns how many. */
static size_t find_ones(tdb_bytes unary, uint8_t *restrict places)
{
    enum { ROUND = 256 / 8 };
    const uint64_t eights = UINT64_C(0x0808080808080808);
    uint8_t *at = places;
    size_t i = 0;
    for (; i + ROUND <= unary.size; i += ROUND)
#pragma GCC unroll 32
        for (size_t k = 0; k < ROUND; k++) {
            tdb_put_le(at, places_of[unary.data[i + k]] + k * eights, 8);
            at += ones_of[unary.data[i + k]];
        }
    for (; i < unary.size; i++) {
        tdb_put_le(at, places_of[unary.data[i]] + i % ROUND * eights, 8);
        at += ones_of[unary.data[i]];
    }
    return (size_t)(at - places);
}

typedef struct source {
    const uint8_t *codes, *lows, *places;
} source;

TDB_INLINE void join_parts(source *s, size_t width, bool short_ones, V r[VECTORS])
{
#ifdef __AVX2__
    typedef uint8_t bytes __attribute__((vector_size(BATCH), aligned(1), may_alias));
    const __m256i zeros = (__m256i)(*(const bytes *)s->places + ~*(const bytes *)(s->places - 1));
    const __m128i highs[] = {_mm256_castsi256_si128(zeros), _mm256_extracti128_si256(zeros, 1)};
#pragma GCC unroll 2
    for (size_t half = 0; half < 2; half++)
        r[half] = (V)(_mm256_srl_epi16(lift_sixteen(s->lows + 2 * width * half, width, short_ones),
                                       drop_of(width)) |
                      _mm256_sll_epi16(_mm256_cvtepu8_epi16(highs[half]), drop_of(BITS - width)));
#else
    const uint8_t *before = s->places - 1;
    U lows[BATCH];
    (void)short_ones;
    unpack_group(s->lows, width, true, sizeof(U), lows);
    unpack_group(s->lows + 2 * width, width, true, sizeof(U), lows + TDB_GROUP);
    for (size_t i = 0; i < BATCH; i++)
        lows[i] = (U)((lows[i] & ((1U << width) - 1)) |
                      (unsigned)(uint8_t)(s->places[i] - before[i] - 1) << width);
    memcpy(r, lows, sizeof lows);
#endif
    s->lows += 4 * width;
    s->places += BATCH;
}

TDB_INLINE void next_batch(source *s, V r[VECTORS])
{
    const size_t code = *s->codes++, width = code - 1;
    __builtin_prefetch(s->lows + TDB_READ_AHEAD);
    if (width <= WIDEST_IN_TWO_BYTES)
        join_parts(s, width, true, r);
    else if (code)
        join_parts(s, width, false, r);
    else
        memset(r, 0, VECTORS * sizeof *r);
#pragma GCC unroll 4
    for (size_t k = 0; k < VECTORS; k++)
        r[k] = r[k] >> 1 ^ -(r[k] & 1);
}

/* Returns the runs, and how many lanes of theirs are no holes: 0 if they are malformed. */
static size_t take_runs(size_t count, tdb_bytes *in, uint16_t *runs)
{
    size_t kept = 0;
    for (size_t at = 0, run = 0; at < count; at += runs[run++]) {
        size_t length = 0, part;
        do
            length += part = tdb_take_le(in, 1);
        while (part == LONG_RUN);
        if (!in->data || length > count - at || (run && !length))
            return 0;
        runs[run] = (uint16_t)length;
        kept += run % 2 ? 0 : length;
    }
    return kept;
}

/* Give the residuals their places. What is left in holes does not matter. */
static void spread(size_t count, const uint16_t *runs, const U *kept, U *residuals, U *holes)
{
    memset(holes, UINT8_MAX, batches_in(count) * BATCH * sizeof *holes);
    for (size_t at = 0; at < count; runs += 2) {
        const size_t length = runs[0];
        for (size_t i = 0; i < length; i += BATCH)
#pragma GCC unroll 4
            for (size_t k = i; k < i + BATCH; k += STEP) {
                AT(residuals + at + k) = AT(kept + k);
                AT(holes + at + k) = (V){0};
            }
        kept += length;
        at += length;
        for (size_t k = 0; k < BATCH; k += STEP)
            AT(holes + at + k) = ~(V){0};
        at += at < count ? runs[1] : 0;
    }
}

typedef struct restoring {
    source from;                /* without holes, */
    const U *residuals, *holes; /* and with */
    size_t lag, head;
    unsigned inertia;
    U base;
} restoring;

TDB_INLINE void restore_batch(bool has_holes, bool in_head, restoring *s, size_t at, U *slopes,
                              V *left, U *out)
{
    V r[VECTORS];
    if (!has_holes)
        next_batch(&s->from, r);
#pragma GCC unroll 4
    for (size_t k = 0; k < VECTORS; k++, at += STEP) {
        V holes = {0};
        if (has_holes) {
            holes = AT(s->holes + at);
            r[k] = AT(s->residuals + at) & ~holes;
        }
        V x = r[k];
        if (in_head) {
            AT(slopes + at) = x << s->inertia;
        } else {
            const V above = AT(slopes + at - s->lag);
            AT(slopes + at) = above + x;
            x += (V)((Signed)above >> s->inertia);
        }
        NAME(running_sum)(&x, left);
        AT(out + k * STEP) = x | holes;
    }
}

TDB_INLINE void restore(bool has_holes, restoring s, size_t count, U *restrict x)
{
    _Alignas(32) U slopes[ROOM], last[BATCH];
    V left = (V){0} + s.base;
    const size_t whole = count - count % BATCH;
    size_t at = 0;
    for (; at < whole && at < s.head; at += BATCH)
        restore_batch(has_holes, true, &s, at, slopes, &left, x + at);
    for (; at < whole; at += BATCH)
        restore_batch(has_holes, false, &s, at, slopes, &left, x + at);
    if (at < count) {
        restore_batch(has_holes, at < s.head, &s, at, slopes, &left, last);
        memcpy(x + at, last, (count - at) * sizeof *x);
    }
}

/* `places` has room for a one in each bit of the longest stream, and a byte before it. */
static bool open_source(size_t count, tdb_bytes in, uint8_t *codes, uint8_t *places, source *s)
{
    uint16_t total = 0, coded = 0;
    uint8_t most = 0;
    if (!unpack_widths(batches_in(count), &in, codes))
        return false;
    for (size_t b = 0; b < batches_in(count); b++) {
        most = codes[b] > most ? codes[b] : most;
        total = (uint16_t)(total + codes[b]);
        coded = (uint16_t)(coded + (codes[b] > 0));
    }
    *s = (source){codes, tdb_take_bytes(&in, (size_t)(total - coded) * BATCH / 8), places};
    places[-1] = UINT8_MAX;
    return s->lows && most <= BITS && in.size <= UNARY_BYTES &&
           find_ones(in, places) == (size_t)coded * BATCH;
}

static bool unpack(const tdb_recipe *recipe, size_t count, size_t needed, tdb_bytes in, void *lanes)
{
    uint16_t runs[TDB_SEGMENT + 1];
    uint8_t codes[BATCHES], places[1 + 8 * UNARY_BYTES + 8];
    const uint64_t mask = tdb_take_le(&in, 1);
    if (mask == MASK_ALL) {
        memset(lanes, UINT8_MAX, needed * sizeof(U));
        return true;
    }
    const size_t kept = mask ? take_runs(count, &in, runs) : count;
    restoring s = {.lag = recipe->lag, .inertia = (unsigned)tdb_take_le(&in, 1)};
    s.head = head_of(s.inertia, s.lag);
    s.base = (U)tdb_take_le(&in, sizeof(U));
    if (!kept || s.inertia > NO_SLOPE || !open_source(kept, in, codes, places + 1, &s.from))
        return false;
    if (!mask) {
        restore(false, s, needed, lanes);
        return true;
    }
    _Alignas(32) U packed[ROOM], residuals[ROOM], holes[ROOM];
    for (size_t at = 0; at < kept; at += BATCH)
        next_batch(&s.from, (V *)(packed + at));
    spread(needed, runs, packed, residuals, holes);
    s.residuals = residuals;
    s.holes = holes;
    restore(true, s, needed, lanes);
    return true;
}
