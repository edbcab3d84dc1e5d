/* Large inputs are split by their highest digit until the parts fit in cache; those are then sorted
 * by their next two digits, lower first, which leaves few keys tied. Only bits that differ among
 * the keys are looked at. */
#include "sort/radix.h"

#include "base/memory.h"
#include "base/shape.h"
#include "kernel/isa.h"

enum { DIGIT = 11, SPLITTING_DIGIT = 12, BATCH = 8, FITS_CACHE = 1 << 20, FEW = 24 };

/* Expand `statement` for the usual sizes of record, so that each copy is a few moves. */
#define FOR_SIZE(known, statement)   \
    {                                \
        const size_t SIZE = (known); \
        statement;                   \
    }                                \
    break;
#define WITH_KNOWN_SIZE(size, statement) \
    switch (size) {                      \
    case 8: FOR_SIZE(8, statement)       \
    case 12: FOR_SIZE(12, statement)     \
    case 16: FOR_SIZE(16, statement)     \
    case 24: FOR_SIZE(24, statement)     \
    default: FOR_SIZE(size, statement)   \
    }

TDB_INLINE uint64_t word_of(const char *record, size_t word)
{
    return tdb_load_le(record + 8 * word, 8);
}

typedef struct digit {
    size_t word;
    uint64_t least;
    unsigned shift, bits;
} digit;

/* The key from digit `d` up. */
TDB_INLINE uint64_t digits_of(const char *record, digit d)
{
    return (word_of(record, d.word) - d.least) >> d.shift;
}

static unsigned bit_length(uint64_t x)
{
    return x ? 64 - (unsigned)__builtin_clzll(x) : 0;
}

/* All the bits in which one word of the keys varies. */
static digit span_of(tdb_radix_form form, size_t count, const char *records, size_t word)
{
    uint64_t least[2] = {UINT64_MAX, UINT64_MAX}, most[2] = {0, 0}; /* from both ends at once */
    for (size_t i = 0; 2 * i < count; i++)
        for (int end = 0; end < 2; end++) {
            uint64_t key = word_of(records + (end ? count - 1 - i : i) * form.size, word);
            least[end] = key < least[end] ? key : least[end];
            most[end] = key > most[end] ? key : most[end];
        }
    uint64_t low = least[least[1] < least[0]];
    return (digit){word, low, 0, bit_length(most[most[1] > most[0]] - low)};
}

static digit first_difference(tdb_radix_form form, size_t count, const char *records)
{
    digit d = {0};
    for (size_t word = 0; word < form.words && !d.bits; word++)
        d = span_of(form, count, records, word);
    return d;
}

/* Count digit `d`, and with `two` also the next above, into a table that follows the first. */
TDB_INLINE void tally(size_t size, size_t count, const char *records, digit d, bool two,
                      uint32_t *restrict counts)
{
    const size_t buckets = (size_t)1 << d.bits;
    memset(counts, 0, (1UL + two) * buckets * sizeof *counts);
    for (size_t first = 0; first < count; first += BATCH) {
        uint64_t keys[BATCH]; /* loaded together, so that none waits to see where a count goes */
        const size_t batch = count - first < BATCH ? count - first : BATCH;
        for (size_t i = 0; i < batch; i++)
            keys[i] = digits_of(records + (first + i) * size, d);
        for (size_t i = 0; i < batch; i++) {
            counts[two ? keys[i] & (buckets - 1) : keys[i]]++;
            if (two)
                counts[buckets + (keys[i] >> d.bits)]++;
        }
    }
}

TDB_INLINE void deal(size_t size, size_t count, const char *restrict from, char *restrict to,
                     digit d, uint32_t *restrict next)
{
    const uint64_t mask = (UINT64_C(1) << d.bits) - 1;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++, from += size) {
        char *place = to + next[digits_of(from, d) & mask]++ * size;
        __builtin_prefetch(place + 2 * size - 1,
                           1); /* the processor cannot follow so many streams */
        memcpy(place, from, size);
    }
}

static void distribute(tdb_radix_form form, size_t count, const char *from, char *to, digit d,
                       uint32_t *counts)
{
    for (uint32_t bucket = 0, total = 0; bucket < 1U << d.bits; bucket++) {
        uint32_t own = counts[bucket];
        counts[bucket] = total;
        total += own;
    }
    WITH_KNOWN_SIZE(form.size, deal(SIZE, count, from, to, d, counts))
}

/* Move record `i` back to its place among the sorted ones before it. */
static inline void insert(tdb_radix_form form, char *records, size_t i, char *spare)
{
    const char *record = records + i * form.size;
    char *place = records + i * form.size;
    while (place > records && tdb_radix_compare(form, place - form.size, record) > 0)
        place -= form.size;
    if (place == record)
        return;
    memcpy(spare, record, form.size);
    memmove(place + form.size, place, (size_t)(record - place));
    memcpy(place, spare, form.size);
}

static char *sort_few(tdb_radix_form form, size_t count, char *records, char *spare)
{
    for (size_t i = 1; i < count; i++)
        insert(form, records, i, spare);
    return records;
}

static char *sort(tdb_radix_form form, size_t count, char *records, char *spare, bool roughly);

static void sort_in_place(tdb_radix_form form, size_t count, char *records, char *spare,
                          bool roughly)
{
    const char *sorted = sort(form, count, records, spare, roughly);
    if (sorted != records)
        memcpy(records, sorted, count * form.size);
}

/* Where the records that tie with record `first`, from digit `d` up, end. */
static size_t end_of_ties(tdb_radix_form form, size_t count, const char *records, size_t first,
                          digit d)
{
    const uint64_t tie = digits_of(records + first * form.size, d);
    size_t step = 1;
    for (; first + step < count && digits_of(records + (first + step) * form.size, d) == tie;
         step *= 2)
        first += step;
    while (step /= 2)
        if (first + step < count && digits_of(records + (first + step) * form.size, d) == tie)
            first += step;
    return first + 1;
}

/* These two are not inlined, so that their tables are off the stack before ties are sorted. */
static __attribute__((noinline)) void sort_by_one_digit(tdb_radix_form form, size_t count,
                                                        const char *from, char *to, digit d)
{
    uint32_t counts[1 << SPLITTING_DIGIT];
    tally(form.size, count, from, d, false, counts);
    distribute(form, count, from, to, d, counts);
}

static __attribute__((noinline)) void sort_by_two_digits(tdb_radix_form form, size_t count,
                                                         char *records, char *spare, digit low)
{
    uint32_t counts[2 << DIGIT];
    const digit high = {low.word, low.least, low.shift + low.bits, low.bits};
    tally(form.size, count, records, low, true, counts);
    distribute(form, count, records, spare, low, counts);
    distribute(form, count, spare, records, high, counts + ((size_t)1 << low.bits));
}

static char *sort_in_cache(tdb_radix_form form, size_t count, char *records, char *spare)
{
    digit d = first_difference(form, count, records);
    const unsigned span = d.bits, enough = bit_length(count) / 2 + 3;
    d.bits = (unsigned)tdb_min(tdb_min((span + 1) / 2, enough), DIGIT);
    d.shift = span > 2 * d.bits ? span - 2 * d.bits : 0;
    sort_by_two_digits(form, count, records, spare, d);
    for (size_t i = 1; i < count; i++) {
        char *at = records + i * form.size;
        if (word_of(at - form.size, d.word) < word_of(at, d.word) ||
            tdb_radix_compare(form, at - form.size, at) <= 0)
            continue;
        const uint64_t tie = digits_of(at, d);
        size_t first = i;
        while (first && digits_of(records + (first - 1) * form.size, d) == tie)
            first--;
        i = end_of_ties(form, count, records, i, d) - 1;
        sort_in_place(form, i + 1 - first, records + first * form.size, spare, false);
    }
    return records;
}

static char *sort_by_splitting(tdb_radix_form form, size_t count, char *records, char *spare,
                               bool roughly)
{
    digit d = first_difference(form, count, records);
    const size_t part = roughly ? TDB_ROUGHNESS / 2 : FITS_CACHE / 8 / form.size;
    const unsigned bits = (unsigned)tdb_min(bit_length(count / part), SPLITTING_DIGIT);
    d.shift = d.bits > bits ? d.bits - bits : 0;
    d.bits -= d.shift;
    sort_by_one_digit(form, count, records, spare, d);
    for (size_t first = 0, end; first < count; first = end) {
        end = end_of_ties(form, count, spare, first, d);
        /* Every bucket takes the same spare room, which so stays in cache. */
        sort_in_place(form, end - first, spare + first * form.size, records, roughly);
    }
    return spare;
}

static char *sort(tdb_radix_form form, size_t count, char *records, char *spare, bool roughly)
{
    size_t ordered = roughly && count <= TDB_ROUGHNESS ? count : 1;
    while (ordered < count && tdb_radix_compare(form, records + (ordered - 1) * form.size,
                                                records + ordered * form.size) <= 0)
        ordered++;
    if (ordered >= count)
        return records;
    if (roughly || count * form.size > FITS_CACHE)
        return sort_by_splitting(form, count, records, spare, roughly);
    return count <= FEW ? sort_few(form, count, records, spare)
                        : sort_in_cache(form, count, records, spare);
}

char *tdb_radix_sort(tdb_radix_form form, size_t count, char *records, char *spare)
{
    return sort(form, count, records, spare, false);
}

tdb_status tdb_radix_sort_in_place(tdb_radix_form form, size_t count, void *records)
{
    tdb_arena_mark mark = tdb_scratch_mark();
    char *spare = tdb_scratch(count * form.size);
    if (spare)
        sort_in_place(form, count, records, spare, false);
    tdb_scratch_release(mark);
    return spare ? TDB_OK : TDB_ENOMEM;
}

char *tdb_radix_sort_roughly(tdb_radix_form form, size_t count, char *records, char *spare)
{
    return sort(form, count, records, spare, true);
}

/* No branch depends on a key's first word, which nearly always decides. */
TDB_INLINE size_t select_within(tdb_radix_form form, tdb_bytes records, const uint64_t *low,
                                const uint64_t *high, char *restrict out)
{
    const uint64_t least = low ? *low : 0, most = high ? *high : UINT64_MAX;
    size_t count = 0;
    for (const uint8_t *at = records.data; at < records.data + records.size; at += form.size) {
        const uint64_t word = tdb_load_le(at, 8);
        bool within = word - least <= most - least;
        if (__builtin_expect(word == least || word == most, 0))
            within = (!low || tdb_radix_compare(form, at, low) >= 0) &&
                     (!high || tdb_radix_compare(form, at, high) < 0);
        memcpy(out + count * form.size, at, form.size);
        count += within;
    }
    return count;
}

size_t tdb_radix_select(tdb_radix_form form, tdb_bytes records, const uint64_t *low,
                        const uint64_t *high, char *out)
{
    size_t count = 0;
    if (!low || !high || *low <= *high)
        WITH_KNOWN_SIZE(form.size, count = select_within((tdb_radix_form){form.words, SIZE},
                                                         records, low, high, out))
    return count;
}
