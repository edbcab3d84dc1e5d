/* Any text, as a query, as statements, and as the JSON of an attribute. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

static const char setup[] =
    "create('a', shape=(4, 5, 6), dtype=float32, chunks=(3, 2, 4))\n"
    "a[:] = arange(120).reshape(4, 5, 6); a.attrs['units'] = 'K'\n"
    "m = arange(36).reshape(6, 6); i = array([2, 0, 1]); s = tosparse(m % 5 * m)\n"
    "time = array([0, 59, 60.5, 400]); time.dims = 'time'; a.dims = 'time', None, None\n"
    "time.attrs['units'] = 'days since 2005-01-01'; t = ['one', 'two', None, 'one']";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    size_t printed = 0;
    tdb_txn *txn = fuzz_begin(setup);
    tdb_status status = tdb_print_query(txn, text, size % 2 ? TDB_STYLE_JSON : TDB_STYLE_TEXT,
                                        fuzz_discard, &printed);
    if (!fuzz_judge(status))
        fuzz_judge(tdb_exec(txn, text));
    if (fuzz_judge(tdb_attr_set(txn, "", "k", text)))
        fuzz_judge(tdb_print_query(txn, "attrs", TDB_STYLE_TEXT, fuzz_discard, &printed));
    tdb_abort(txn);
    free(text);
    return 0;
}
