#include "store/numbers.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

void tdb_numbers_sort(tdb_numbers *numbers)
{
    if (numbers->count)
        qsort(numbers->items, numbers->count, sizeof *numbers->items, compare);
}

static size_t count_below(const tdb_numbers *numbers, uint64_t limit)
{
    size_t low = 0, high = numbers->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (numbers->items[middle] < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t tdb_numbers_from(const tdb_numbers *numbers, uint64_t from)
{
    const size_t at = count_below(numbers, from);
    return at < numbers->count ? numbers->items[at] : TDB_NO_NUMBER;
}

size_t tdb_numbers_count(const tdb_numbers *numbers, uint64_t number)
{
    return count_below(numbers, number + 1) - count_below(numbers, number);
}

bool tdb_numbers_add(tdb_numbers *numbers, uint64_t number)
{
    if (!TDB_LIST_RESERVE(numbers, 1))
        return false;
    const size_t at = count_below(numbers, number + 1);
    memmove(numbers->items + at + 1, numbers->items + at, (numbers->count++ - at) * sizeof number);
    numbers->items[at] = number;
    return true;
}

void tdb_numbers_remove(tdb_numbers *numbers, uint64_t number)
{
    const size_t end = count_below(numbers, number + 1);
    assert(end && numbers->items[end - 1] == number);
    memmove(numbers->items + end - 1, numbers->items + end,
            (numbers->count-- - end) * sizeof number);
}
