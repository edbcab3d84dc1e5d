/* A store in a fresh folder for each test, and short ways to use it. */
#pragma once

#include <criterion/criterion.h>

#include <tensordb.h>

extern char test_folder[], test_path[];
extern tdb_db *test_db;

/* For a suite's .init and .fini. */
void open_test_store(void);
void remove_test_store(void);

/* All suites have one timeout: with several, Criterion loses some and leaks them. */
#define STORE_SUITE(name) \
    TestSuite(name, .init = open_test_store, .fini = remove_test_store, .timeout = 120)

#define MUST(call) cr_assert_eq((call), TDB_OK, "%s: %s", #call, tdb_errmsg())
#define MUST_FAIL(call, status) cr_assert_eq((call), (status), "%s: %s", #call, tdb_errmsg())

void reopen_with(tdb_options options);
tdb_txn *begin(tdb_access access);

/* Each in a transaction of its own. */
void run(const char *statements);
double number(const char *query);

double number_in(tdb_txn *txn, const char *query);

/* A repeatable sequence: SplitMix64. */
uint64_t next_random(uint64_t *state);
