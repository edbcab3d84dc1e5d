#include "sort/duplicates.h"

#include <math.h>

#include "base/error.h"
#include "kernel/kernel.h"

enum { MOST_TERMS_KEPT = 4096 };

__extension__ typedef __int128 int128;

/* Returns whether the sum fits the dtype. */
static bool sum_integers(tdb_dtype dtype, size_t count, const char *value, size_t stride,
                         tdb_scalar *sum)
{
    const tdb_dtype wide = tdb_widest_dtype(dtype);
    int128 total = 0;
    for (size_t i = 0; i < count; i++) {
        tdb_scalar term = tdb_scalar_cast(wide, dtype, value + i * stride);
        total += wide == TDB_UINT64 ? (int128)term.u64 : term.i64;
    }
    *sum = tdb_scalar_cast(dtype, TDB_UINT64, &(uint64_t){(uint64_t)total});
    tdb_scalar back = tdb_scalar_cast(wide, dtype, sum);
    return dtype == TDB_BOOL || total == (wide == TDB_UINT64 ? (int128)back.u64 : back.i64);
}

static bool sum_floats(tdb_dtype dtype, size_t count, const char *value, size_t stride,
                       tdb_scalar *sum)
{
    double total[2] = {-0.0, -0.0};
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        tdb_scalar term = tdb_scalar_cast(TDB_COMPLEX128, dtype, value + i * stride);
        total[0] += term.c128[0];
        total[1] += term.c128[1];
        finite &= isfinite(term.c128[0]) && isfinite(term.c128[1]);
    }
    *sum = tdb_scalar_cast(dtype, TDB_COMPLEX128, total);
    tdb_scalar back = tdb_scalar_cast(TDB_COMPLEX128, dtype, sum);
    return !finite || (isfinite(back.c128[0]) && isfinite(back.c128[1]));
}

/* Sets *kept to how many of the last records hold the result. */
static tdb_status combine_run(const tdb_record_layout *layout, bool complete, size_t count,
                              char *records, size_t *kept)
{
    const tdb_duplicates duplicates = layout->type.duplicates;
    const tdb_dtype dtype = layout->type.sum_dtype;
    char *values = records + 8 * layout->form.words;
    tdb_scalar sum;
    *kept = 1;
    if (count == 1 || duplicates == TDB_DUPLICATES_LAST)
        return TDB_OK;
    const bool fits = (tdb_is_inexact(dtype) ? sum_floats : sum_integers)(dtype, count, values,
                                                                          layout->form.size, &sum);
    if (fits || duplicates != TDB_DUPLICATES_CHECKED) {
        memcpy(values + (count - 1) * layout->form.size, &sum, tdb_dtype_size(dtype));
        return TDB_OK;
    }
    *kept = count;
    if (!complete && count <= MOST_TERMS_KEPT)
        return TDB_OK;
    int64_t cell[TDB_MOST_KEYS];
    const int rank = (int)tdb_min(tdb_unpack_indices(layout, records, cell), TDB_MAX_RANK);
    return TDB_FAIL(TDB_ERANGE, "the duplicate entries at %s add up to more than %s holds",
                    tdb_shape_format(rank, cell).text, tdb_dtype_name(dtype));
}

tdb_status tdb_combine_duplicates(const tdb_record_layout *layout, bool complete, size_t *count,
                                  char *records)
{
    const tdb_radix_form form = layout->form;
    if (layout->type.duplicates == TDB_DUPLICATES_NONE)
        return TDB_OK;
    char *out = records;
    for (char *at = records, *end = records + *count * form.size, *after; at < end; at = after) {
        char *run = at; /* the next with an equal after it, or the last */
        while (run + form.size < end && tdb_radix_compare(form, run, run + form.size))
            run += form.size;
        for (after = run + form.size; after < end && !tdb_radix_compare(form, run, after);)
            after += form.size;
        size_t kept;
        TDB_TRY(combine_run(layout, complete, (size_t)(after - run) / form.size, run, &kept));
        if (out != at)
            memmove(out, at, (size_t)(run - at));
        out += run - at;
        memmove(out, after - kept * form.size, kept * form.size);
        out += kept * form.size;
    }
    *count = (size_t)(out - records) / form.size;
    return TDB_OK;
}
