/* Large inputs are split by their highest digit until the parts fit in cache; those are then sorted
 * from their lowest digit up. Only bits that differ among the keys are looked at. */
#include "sparse/radix.h"

#include "base/bytes.h"

#define INLINE static inline __attribute__((always_inline))

enum { DIGIT = 11, SPLIT_DIGIT = 8, FITS_CACHE = 512 << 10, FEW = 24 };

INLINE uint64_t word_of(const char *record, size_t word)
{
    return tdb_load_le(record + 8 * word, 8);
}

int tdb_record_compare(tdb_record_form form, const void *a, const void *b)
{
    for (size_t word = 0; word < form.words; word++)
        if (word_of(a, word) != word_of(b, word))
            return word_of(a, word) < word_of(b, word) ? -1 : 1;
    return 0;
}

typedef struct digit {
    size_t word;
    uint64_t least;
    unsigned shift, bits;
} digit;

/* All the bits in which one word of the keys varies. */
static digit span_of(tdb_record_form form, size_t count, const char *records, size_t word)
{
    uint64_t least = UINT64_MAX, most = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = word_of(records + i * form.size, word);
        least = key < least ? key : least;
        most = key > most ? key : most;
    }
    return (digit){word, least, 0, most > least ? 64 - (unsigned)__builtin_clzll(most - least) : 0};
}

/* Leaves in `ends` where each bucket ends. */
INLINE void distribute_sized(size_t size, size_t count, const char *restrict from,
                             char *restrict to, digit d, uint32_t *restrict ends)
{
    const uint64_t mask = (UINT64_C(1) << d.bits) - 1;
    memset(ends, 0, (mask + 1) * sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[(word_of(from + i * size, d.word) - d.least) >> d.shift & mask]++;
    for (uint32_t bucket = 0, total = 0; bucket <= mask; bucket++) {
        uint32_t own = ends[bucket];
        ends[bucket] = total;
        total += own;
    }
    for (size_t i = 0; i < count; i++, from += size)
        memcpy(to + ends[(word_of(from, d.word) - d.least) >> d.shift & mask]++ * size, from, size);
}

static void distribute(tdb_record_form form, size_t count, const char *from, char *to, digit d,
                       uint32_t *ends)
{
    switch (form.size) {
    case 12: distribute_sized(12, count, from, to, d, ends); break;
    case 16: distribute_sized(16, count, from, to, d, ends); break;
    case 24: distribute_sized(24, count, from, to, d, ends); break;
    case 32: distribute_sized(32, count, from, to, d, ends); break;
    default: distribute_sized(form.size, count, from, to, d, ends);
    }
}

static char *sort_few(tdb_record_form form, size_t count, const char *records, char *spare)
{
    for (size_t i = 0; i < count; i++) {
        size_t place = 0;
        for (size_t j = 0; j < count; j++)
            place += tdb_record_compare(form, records + j * form.size, records + i * form.size) <
                     (j < i);
        memcpy(spare + place * form.size, records + i * form.size, form.size);
    }
    return spare;
}

static __attribute__((noinline)) char *sort_in_cache(tdb_record_form form, size_t count,
                                                     char *records, char *spare)
{
    uint32_t ends[1 << DIGIT];
    const unsigned widest = count >> DIGIT ? DIGIT : SPLIT_DIGIT;
    for (size_t word = form.words; word--;) {
        digit d = span_of(form, count, records, word);
        const unsigned bits = d.bits, passes = (bits + widest - 1) / widest;
        for (d.bits = passes ? (bits + passes - 1) / passes : 0; d.shift < bits;
             d.shift += d.bits) {
            char *sorted = spare;
            distribute(form, count, records, sorted, d, ends);
            spare = records;
            records = sorted;
        }
    }
    return records;
}

static char *sort_by_splitting(tdb_record_form form, size_t count, char *records, char *spare)
{
    digit d = {0};
    for (size_t word = 0; word < form.words && !d.bits; word++)
        d = span_of(form, count, records, word);
    d.shift = d.bits > SPLIT_DIGIT ? d.bits - SPLIT_DIGIT : 0;
    d.bits -= d.shift;
    uint32_t ends[1 << SPLIT_DIGIT];
    distribute(form, count, records, spare, d, ends);
    for (size_t bucket = 0, first = 0; bucket < 1U << d.bits; first = ends[bucket++]) {
        char *home = spare + first * form.size;
        /* Every bucket takes the same spare room, which so stays in cache. */
        char *sorted = tdb_radix_sort(form, ends[bucket] - first, home, records);
        if (sorted != home)
            memcpy(home, sorted, (ends[bucket] - first) * form.size);
    }
    return spare;
}

char *tdb_radix_sort(tdb_record_form form, size_t count, char *records, char *spare)
{
    size_t ordered = 1;
    while (ordered < count && tdb_record_compare(form, records + (ordered - 1) * form.size,
                                                 records + ordered * form.size) <= 0)
        ordered++;
    if (ordered >= count)
        return records;
    if (count <= FEW)
        return sort_few(form, count, records, spare);
    return (count * form.size <= FITS_CACHE ? sort_in_cache : sort_by_splitting)(form, count,
                                                                                 records, spare);
}
