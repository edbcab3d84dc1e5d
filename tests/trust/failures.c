/* Fails the Nth allocation, write, sync or truncation of each step, for every N, alone and with all
 * that follow. The step must fail and change nothing, or succeed in full. Memory that leaks is
 * found by running this under AddressSanitizer. usage: proof_failures [EVERY_NTH] */
#include <errno.h>

#include "intercept.h"
#include "workload.h"

static const char *const call_names[CALL_KINDS] = {"allocation", "write", "sync", "truncation"};

static struct plan {
    call_kind kind;
    long countdown;
    bool lasting;
} plan;

static int fail_as_planned(const call *c)
{
    static const int codes[CALL_KINDS] = {ENOMEM, ENOSPC, EIO, EIO};
    if (c->kind != plan.kind || --plan.countdown > 0)
        return 0;
    return plan.countdown == 0 || plan.lasting ? codes[c->kind] : 0;
}

static tdb_options one_thread(void)
{
    tdb_options options = workload_options();
    options.threads = 1;
    return options;
}

static tdb_status next_step(const model *m)
{
    tdb_options options = one_thread();
    return perform("x.tdb", m->step + 1, &options);
}

static tdb_status read_verify_and_back_up(const model *m)
{
    tdb_options options = one_thread();
    tdb_db *db;
    TRY(tdb_open("x.tdb", &options, &db));
    tdb_status status = compare(db, m);
    if (!status && !(status = tdb_verify(db, NULL, NULL)))
        status = tdb_backup(db, "copy.tdb", true);
    tdb_close(db);
    return status;
}

/* Returns false if the work was over before the failure. */
static bool try_once(tdb_status (*work)(const model *), const model *before, struct plan failure)
{
    static model m;
    const int descriptors = count_files("/proc/self/fd");
    m = *before;
    plan = failure;
    interceptor = fail_as_planned;
    tdb_status status = work(&m);
    interceptor = NULL;
    REQUIRE(!status || (plan.countdown <= 0 && *tdb_errmsg() &&
                        (plan.kind == CALL_ALLOCATE ? status == TDB_ENOMEM
                                                    : status == TDB_EFULL || status == TDB_EIO)),
            "%s %ld after step %" PRIu64 " gave status %d: %s", call_names[plan.kind],
            failure.countdown, m.step, status, tdb_errmsg());
    REQUIRE(count_files("/proc/self/fd") == descriptors, "a descriptor leaked");
    if (!status && work == next_step) {
        model_advance(&m);
    } else if (!status) {
        require_state("copy.tdb", &m, false);
        unlink("copy.tdb");
    }
    REQUIRE(count_files(".") <= 2, "a file was left behind");
    require_state("x.tdb", &m, false);
    if (status && work == next_step) {
        MUST(next_step(&m));
        model_advance(&m);
        require_state("x.tdb", &m, false);
    }
    return plan.countdown <= 0;
}

static void fail_each(tdb_status (*work)(const model *), const model *m, long stride,
                      long *failures)
{
    contents store = m->step ? read_file("x.tdb") : (contents){0};
    for (call_kind kind = 0; kind < CALL_KINDS; kind++)
        for (int lasting = 0; lasting <= 1; lasting++) {
            long step = kind >= CALL_SYNC ? 1 + (stride > 1) : stride;
            for (long n = 1 + ((long)m->step + lasting) % step;; n += step, failures[kind]++) {
                unlink("x.tdb");
                if (m->step)
                    write_file("x.tdb", store);
                if (!try_once(work, m, (struct plan){kind, n, lasting}))
                    break;
            }
        }
    free(store.bytes);
}

int main(int argc, char **argv)
{
    static model m;
    const long stride = argument(argc, argv, 1, 61);
    long failures[CALL_KINDS] = {0};
    enter_folder();
    /* The last try of each step is one that succeeds. */
    for (; m.step <= STEP_KINDS; model_advance(&m)) {
        if (kind_of(m.step) == STEP_LARGE)
            fail_each(read_verify_and_back_up, &m, stride, failures);
        fail_each(next_step, &m, stride, failures);
    }
    for (call_kind kind = 0; kind < CALL_KINDS; kind++) {
        REQUIRE(failures[kind], "no %s was seen", call_names[kind]);
        printf("%ld failed %ss\n", failures[kind], call_names[kind]);
    }
    return leave_folder();
}
