/* The C interface to text. */
#include <stdio.h>
#include <string.h>

#include "support.h"

STORE_SUITE(text);

static bool join(void *joined, const char *text)
{
    const size_t used = strlen(joined);
    return snprintf((char *)joined + used, 256 - used, "%s;", text ? text : "-") > 0;
}

static void expect(tdb_expr *x, const char *wanted)
{
    char joined[256] = "";
    MUST(tdb_read_texts(x, join, joined));
    cr_assert_str_eq(joined, wanted);
}

Test(text, a_loader_takes_batches_with_and_without_sizes)
{
    tdb_txn *txn = begin(TDB_READ);
    tdb_text_loader *loader;
    int32_t codes[4];
    MUST(tdb_text_loader_begin(txn, &loader));
    MUST(tdb_text_loader_add(loader, 2, (const char *[]){"abc", NULL}, (size_t[]){2, 0}));
    MUST(tdb_text_loader_add(loader, 2, (const char *[]){"", "ab"}, NULL));
    tdb_expr *x = tdb_text_loader_end(loader, 2, (int64_t[]){-1, 2});
    expect(tdb_transpose(x, 0, NULL), "ab;;-;ab;");
    expect(tdb_text_words(x), "ab;;");
    MUST(tdb_read(tdb_text_codes(x), codes, sizeof codes));
    cr_assert_arr_eq(codes, ((int32_t[]){0, -1, 1, 0}), sizeof codes);

    MUST(tdb_text_loader_begin(txn, &loader));
    MUST_FAIL(tdb_text_loader_add(loader, 1, (const char *[]){"\xff"}, NULL), TDB_EINVAL);
    MUST_FAIL(tdb_expr_status(tdb_text_loader_end(loader, 0, NULL)), TDB_EINVAL);
    tdb_abort(txn);
}

Test(text, codes_never_pass_for_elements)
{
    run("t = ['a', 'b']");
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_expr *x = tdb_ref(txn, "t");
    tdb_cursor *cursor;
    int32_t cells[2] = {0};
    const int64_t first = 0, two = 2;
    MUST_FAIL(tdb_read(x, cells, sizeof cells), TDB_ETYPE);
    MUST_FAIL(tdb_read_strided(x, cells, &(int64_t){4}), TDB_ETYPE);
    MUST_FAIL(tdb_read_many(2, (tdb_expr *[]){x, x},
                            (tdb_buffer[]){{TDB_INT32, cells, 2}, {TDB_STR, cells, 2}}),
              TDB_ETYPE);
    MUST_FAIL(tdb_cursor_blocks(x, TDB_ORDER_ANY, &cursor), TDB_ETYPE);
    MUST_FAIL(tdb_cursor_entries(x, &cursor), TDB_ETYPE);
    for (int is_text = 0; is_text < 2; is_text++) {
        MUST_FAIL(tdb_get(txn, "t", &first, is_text ? TDB_STR : TDB_INT32, cells), TDB_ETYPE);
        MUST_FAIL(tdb_set(txn, "t", &first, is_text ? TDB_STR : TDB_INT32, cells), TDB_ETYPE);
    }
    MUST_FAIL(tdb_expr_status(tdb_wrap(txn, &(tdb_array){cells, TDB_STR, 1, &two})), TDB_ETYPE);
    MUST_FAIL(tdb_expr_status(tdb_constant(txn, TDB_STR, cells)), TDB_ETYPE);
    MUST_FAIL(tdb_read_texts(tdb_int(txn, 1), join, NULL), TDB_ETYPE);
    tdb_abort(txn);
}

Test(text, views_follow_new_words_and_fixed_values_keep_old_ones)
{
    run("t = ['a', 'b']");
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_expr *view = tdb_flip(tdb_ref(txn, "t"), 0, NULL);
    tdb_expr *fixed = tdb_fix(tdb_take(view, tdb_query(txn, "[1, 0]"), 0));
    tdb_expr *computed = tdb_compute(view), *words = tdb_text_words(view);
    expect(view, "b;a;");
    MUST(tdb_assign(view, 1, &(tdb_index){TDB_INDEX_AT, 0}, tdb_text_constant(txn, "c")));
    expect(view, "c;a;");
    MUST(tdb_exec(txn, "t = ['x', 'y']"));
    expect(view, "y;x;");
    expect(fixed, "a;b;");
    expect(computed, "b;a;");
    expect(words, "a;b;");
    MUST(tdb_exec(txn, "t = categorical(t)"));
    MUST_FAIL(tdb_read_texts(view, join, NULL), TDB_ESTALE);
    tdb_abort(txn);
}

Test(text, the_catalog_knows_categoricals)
{
    tdb_txn *txn = begin(TDB_WRITE);
    tdb_info info;
    tdb_expr *sizes = tdb_texts(txn, 1, &(int64_t){3}, (const char *[]){"S", "M", "L"});
    MUST(tdb_store("c", tdb_categorical(tdb_query(txn, "[2, -1]"), sizes, true), NULL));
    MUST(tdb_resize(txn, "c", 1, &(int64_t){3}));
    MUST(tdb_describe(txn, "c", &info));
    cr_assert(info.schema.dtype == TDB_STR && info.words == 3 &&
              info.text_kind == TDB_TEXT_ORDERED);
    expect(tdb_ref(txn, "c"), "L;-;-;");
    tdb_abort(txn);
}
