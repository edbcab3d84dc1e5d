/* Flips bits in a store, blanks a sector, or cuts it short. The tool must give the right answer, or
 * a message and status 1. The library must do likewise, a write must not make it worse, and
 * tdb_verify() must not pass a store that cannot be read and written.
 * usage: proof_damage TOOL [STORES_FOR_THE_TOOL [STORES_FOR_THE_LIBRARY]] */
#include <fcntl.h>
#include <sys/wait.h>

#include "workload.h"

enum { PAGE = 4096, PATIENCE = 60 };

static uint64_t load(const uint8_t *at, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, at, size);
    return value;
}

/* Values have checksums and are most of the file, so most shots are aimed at what has none: the
 * two headers, the starts of pages, and the starts of the nodes in them. */
static size_t aim(contents store, uint64_t *seed)
{
    const uint64_t target = random_below(seed, 8);
    if (target < 2)
        return random_below(seed, store.size);
    if (target == 2)
        return random_below(seed, 2) * PAGE + random_below(seed, 152);
    for (;;) {
        size_t start = random_below(seed, store.size / PAGE) * PAGE;
        const uint8_t *page = store.bytes + start;
        if (load(page, 8) != start / PAGE || (load(page + 10, 2) != 1 && load(page + 10, 2) != 2))
            continue;
        size_t lower = load(page + 12, 2),
               node = load(page + 16 + 2 * random_below(seed, (lower - 16) / 2), 2);
        return start + (target == 3   ? 8 + random_below(seed, 8)
                        : target == 4 ? random_below(seed, lower)
                                      : (node + random_below(seed, target == 5 ? 8 : 112)) % PAGE);
    }
}

static void spoil(contents store, uint64_t seed)
{
    contents copy = {memcpy(malloc(store.size), store.bytes, store.size), store.size};
    const uint64_t how = random_below(&seed, 10);
    const size_t unit = random_below(&seed, 2) ? PAGE : 1;
    if (how == 0)
        copy.size = (1 + random_below(&seed, store.size / unit - 1)) * unit;
    else if (how == 1)
        memset(copy.bytes + aim(store, &seed) / 512 * 512, 0, 512);
    for (uint64_t flips = how < 2 ? 0 : how == 2 ? 8 : 1; flips--;) {
        size_t at = aim(store, &seed);
        copy.bytes[at] ^= 1 << random_below(&seed, 8);
    }
    write_file("x.tdb", copy);
    free(copy.bytes);
}

static int outcome_of(pid_t child)
{
    int outcome;
    REQUIRE(waitpid(child, &outcome, 0) == child, "lost a child");
    return outcome;
}

/* Returns whether it answered. */
static bool ask_tool(const char *tool, long trial, const char *command, const char *text,
                     const char *expected)
{
    pid_t child = vfork(); // NOLINT: the child only redirects and execs
    if (child == 0) {
        dup2(open("out", O_WRONLY | O_CREAT | O_TRUNC, 0600), STDOUT_FILENO);
        dup2(open("err", O_WRONLY | O_CREAT | O_TRUNC, 0600), STDERR_FILENO);
        alarm(PATIENCE);
        execl(tool, tool, command, "x.tdb", text, NULL);
        _exit(127);
    }
    int outcome = outcome_of(child);
    contents out = read_file("out"), err = read_file("err");
    const char *answer = (char *)out.bytes, *message = (char *)err.bytes;
    const bool refused =
        WIFEXITED(outcome) && WEXITSTATUS(outcome) == 1 && !*answer && strstr(message, "damaged");
    REQUIRE(refused || (outcome == 0 && !strcmp(answer, expected)),
            "trial %ld: %s %s ended with %#x and said: %s%s", trial, command, text ? text : "",
            outcome, answer, message);
    free(out.bytes);
    free(err.bytes);
    return outcome == 0;
}

static bool ask_sums(const char *tool, long trial, const char *text, const tensors *t,
                     uint64_t modulus)
{
    char expected[32];
    uint64_t sum = 0;
    for (int i = 0; i < CELLS; i++)
        sum +=
            modulus ? t->dense[i] % modulus + t->sparse[i] % modulus : t->dense[i] + t->sparse[i];
    snprintf(expected, sizeof expected, "%" PRIu64 "\n", sum);
    return ask_tool(tool, trial, "query", text, expected);
}

static void try_tool(const char *tool, contents store, const model *m, long trials)
{
    long answers = 0, passed = 0;
    for (long trial = 0; trial < trials; trial++) {
        spoil(store, (uint64_t)trial);
        bool sound = ask_tool(tool, trial, "verify", NULL, "ok\n");
        int right =
            ask_sums(tool, trial, "sum(dense) + sum(sparse)", &m->now, 0) +
            ask_sums(tool, trial, "sum(dense % 999) + sum(sparse % 999)", &m->now, 999) +
            ask_sums(tool, trial, "sum(at(dense, 'kept') % 999) + sum(at(sparse, 'kept') % 999)",
                     &m->snapshot, 999) +
            ask_tool(tool, trial, "exec", "dense += 1; del sparse", "");
        REQUIRE(!sound || right == 4, "trial %ld: verify passed a damaged store", trial);
        answers += right;
        passed += sound;
    }
    printf("tool: %ld stores, of which %ld were still sound; %ld right answers and %ld errors\n",
           trials, passed, answers, 4 * trials - answers);
}

static bool is_damage(tdb_status status)
{
    return status == TDB_ECORRUPT || status == TDB_EFORMAT;
}

/* Returns how reading all of it went. */
static tdb_status examine(const model *m, const tdb_options *options, tdb_status *verdict)
{
    tdb_db *db;
    TRY(*verdict = tdb_open("x.tdb", options, &db));
    *verdict = tdb_verify(db, NULL, NULL);
    const tdb_status status = compare(db, m);
    tdb_close(db);
    return status;
}

static void use_library(const model *start, volatile long *sound)
{
    static model m;
    const tdb_options options = {.threads = 1};
    tdb_status verdict, later_verdict;
    m = *start;
    alarm(PATIENCE);
    const tdb_status before = examine(&m, &options, &verdict);
    REQUIRE(!before || (verdict && is_damage(before)), "%s", tdb_errmsg());
    const tdb_status written = perform("x.tdb", m.step + 1, &options);
    REQUIRE(!written || (verdict && is_damage(written)), "%s", tdb_errmsg());
    if (!written)
        model_advance(&m);
    const tdb_status after = examine(&m, &options, &later_verdict);
    REQUIRE(!after || (before && is_damage(after)), "a write made it worse: %s", tdb_errmsg());
    REQUIRE(verdict || !later_verdict, "a write spoiled it");
    *sound += !verdict;
}

static void try_library(contents store, const model *m, long trials)
{
    volatile long *sound = shared_memory(sizeof *sound);
    for (long trial = 0; trial < trials; trial++) {
        spoil(store, ~(uint64_t)trial);
        pid_t child = fork();
        if (child == 0) {
            use_library(m, sound);
            _exit(EXIT_SUCCESS);
        }
        int outcome = outcome_of(child);
        REQUIRE(outcome == 0, "trial %ld ended with %#x", trial, outcome);
    }
    printf("library: %ld stores, of which %ld were still sound\n", trials, *sound);
}

int main(int argc, char **argv)
{
    static model m;
    const tdb_options options = workload_options();
    REQUIRE(argc > 1, "name the tool");
    char *tool = realpath(argv[1], NULL);
    enter_folder();
    /* It ends with a small commit, so that the older header leads to a whole but outdated store. */
    while (m.step < STEP_KINDS || kind_of(m.step) != STEP_COMPACT) {
        model_advance(&m);
        MUST(perform("x.tdb", m.step, &options));
    }
    contents store = read_file("x.tdb");
    try_tool(tool, store, &m, argument(argc, argv, 2, 40));
    try_library(store, &m, argument(argc, argv, 3, 400));
    free(store.bytes);
    free(tool);
    return leave_folder();
}
