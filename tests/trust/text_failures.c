/* Fails the Nth allocation of statements on text, for every N. Each must succeed in full, or leave
 * the words and cells as they were, even if its transaction then commits. */
#include <errno.h>

#include "intercept.h"
#include "proof.h"

static const struct step {
    const char *statement, *after;
} steps[] = {
    {"t = ['b', None, 'a']", "[\"b\", null, \"a\"]"},
    {"append(t, ['c', 'a'])", "[\"b\", null, \"a\", \"c\", \"a\"]"},
    {"t[[1, 0]] = ['d', 'c']", "[\"c\", \"d\", \"a\", \"c\", \"a\"]"},
    {"t[t < 'b'] = 'e'", "[\"c\", \"d\", \"e\", \"c\", \"e\"]"},
    {"t = ['e', 'g', 'e', 'c', 'e']", "[\"e\", \"g\", \"e\", \"c\", \"e\"]"},
    {"t = categorical(concatenate([t[3:], [min(t), 'f']]))", "[\"c\", \"e\", \"c\", \"f\"]"},
    {"t = tosparse(where(t == 'c', None, t))", "[null, \"e\", null, \"f\"]"},
    {"trim(t, 2)", "[null, \"f\"]"},
};

static long countdown;

static int fail_as_planned(const call *c)
{
    return c->kind == CALL_ALLOCATE && --countdown == 0 ? ENOMEM : 0;
}

static bool add_text(void *shown, const char *text)
{
    const size_t used = strlen(shown);
    return snprintf((char *)shown + used, 256 - used, "%s", text) >= 0;
}

static void require_text(tdb_db *db, const char *expected)
{
    char shown[256] = "";
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_READ, &txn));
    MUST(tdb_print_query(txn, "t", TDB_STYLE_JSON, add_text, shown));
    tdb_abort(txn);
    REQUIRE(!strcmp(shown, expected), "the text is %s, not %s", shown, expected);
    MUST(tdb_verify(db, NULL, NULL));
}

static tdb_status attempt(tdb_db *db, const char *statement, long failing)
{
    tdb_txn *txn;
    MUST(tdb_begin(db, TDB_WRITE, &txn));
    countdown = failing;
    interceptor = fail_as_planned;
    const tdb_status status = tdb_exec(txn, statement);
    interceptor = NULL;
    REQUIRE(!status || (status == TDB_ENOMEM && countdown <= 0), "%s, at allocation %ld: %s",
            statement, failing, tdb_errmsg());
    if (tdb_txn_status(txn))
        tdb_abort(txn);
    else
        MUST(tdb_commit(txn));
    return status;
}

/* Returns false if the statement was over before the failure. */
static bool try_once(tdb_db *db, const struct step *step, long failing)
{
    MUST(attempt(db, "t = []", 0));
    for (const struct step *earlier = steps; earlier < step; earlier++)
        MUST(attempt(db, earlier->statement, 0));
    const tdb_status status = attempt(db, step->statement, failing);
    require_text(db, !status ? step->after : step == steps ? "[]" : step[-1].after);
    return countdown <= 0;
}

int main(void)
{
    tdb_db *db;
    long failures = 0;
    enter_folder();
    MUST(tdb_open("x.tdb", &(tdb_options){.create = true, .threads = 1}, &db));
    for (const struct step *step = steps; step < steps + sizeof steps / sizeof *steps; step++)
        for (long failing = 1; try_once(db, step, failing); failing++)
            failures++;
    tdb_close(db);
    printf("%ld failed allocations\n", failures);
    return leave_folder();
}
