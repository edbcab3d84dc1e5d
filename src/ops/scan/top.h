/* The best k of candidates that are offered one by one, in memory that the caller provides.
 *
 * The first slot is the bar that a newcomer must beat, so most cost one comparison. A few of the
 * best are kept in order, worst first. More are buffered in any order, and whenever the buffer is
 * full its worse part is dropped, which takes constant time for each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TDB_MOST_IN_ORDER = 24 };

typedef struct tdb_candidate {
    int64_t index; /* the lower wins a tie */
    int64_t key;
} tdb_candidate;

typedef struct tdb_top_form {
    int64_t k;
    int64_t slots; /* that one top takes */
} tdb_top_form;

/* For at most `length` candidates, with distinct indices. */
tdb_top_form tdb_top_form_for(int64_t k, int64_t length);

void tdb_top_clear(tdb_top_form form, tdb_candidate *top);

/* End offering: the first k slots then hold the winners, best first. */
void tdb_top_rank(tdb_top_form form, tdb_candidate *top);

void tdb_top_append(tdb_top_form form, tdb_candidate *top, tdb_candidate fresh);

static inline bool tdb_beats(tdb_candidate a, tdb_candidate b)
{
    return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
}

/* Returns whether it passed the bar. */
static inline bool tdb_top_offer(tdb_top_form form, tdb_candidate *top, tdb_candidate fresh)
{
    if (!tdb_beats(fresh, top[0]))
        return false;
    if (form.k > TDB_MOST_IN_ORDER) {
        tdb_top_append(form, top, fresh);
        return true;
    }
    for (int64_t rest = form.k; --rest && tdb_beats(fresh, top[1]); top++)
        top[0] = top[1];
    top[0] = fresh;
    return true;
}
