/* The best k of candidates that are offered one by one, in memory that the caller provides.
 *
 * The first slot is the bar that a newcomer must beat, so most cost one comparison. A few leaders
 * are kept in order, worst first. More than that pile up in any order, and whenever the pile is
 * full its worse part is dropped, which takes constant time for each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { TDB_MOST_IN_ORDER = 24 };

typedef struct tdb_candidate {
    int64_t index; /* the lower wins a tie */
    uint64_t key;
} tdb_candidate;

typedef struct tdb_contest {
    int64_t k;
    int64_t slots; /* that one set of leaders takes */
} tdb_contest;

/* For at most `length` candidates, with distinct indices. */
tdb_contest tdb_contest_among(int64_t k, int64_t length);

void tdb_leaders_clear(tdb_contest contest, tdb_candidate *leaders);

/* End the contest: the first k slots then hold the winners, best first. */
void tdb_leaders_rank(tdb_contest contest, tdb_candidate *leaders);

void tdb_leaders_pile(tdb_contest contest, tdb_candidate *leaders, tdb_candidate fresh);

static inline bool tdb_beats(tdb_candidate a, tdb_candidate b)
{
    return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
}

/* Returns whether it passed the bar. */
static inline bool tdb_leaders_offer(tdb_contest contest, tdb_candidate *leaders,
                                     tdb_candidate fresh)
{
    if (!tdb_beats(fresh, leaders[0]))
        return false;
    if (contest.k > TDB_MOST_IN_ORDER) {
        tdb_leaders_pile(contest, leaders, fresh);
        return true;
    }
    for (int64_t rest = contest.k; --rest && tdb_beats(fresh, leaders[1]); leaders++)
        leaders[0] = leaders[1];
    leaders[0] = fresh;
    return true;
}
