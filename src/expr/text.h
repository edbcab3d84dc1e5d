/* Text: int32 codes into a dictionary that the node carries in `words`. Its public calls are in
 * tensordb.h.
 *
 *  1. A node has a dictionary exactly if its dtype is TDB_STR, and its text operands have an equal
 *     one. Plans see none of this: their copies of such nodes are int32.
 *  2. tdb_node() refuses text operands, but for views, joins, `where` and changes of layout. An
 *     operator that only moves cells says so with `.words = x->words` in its model. Any other works
 *     on tdb_text_codes() or tdb_text_ranks(), and may make text of its result again.
 *  3. A dictionary's words are distinct. One in memory never changes; a stored one is that of its
 *     tensor, and follows writes unless the tensor is fixed.
 *  4. What a builder reads of a stored dictionary is in proportion to its operands' cells, unless
 *     they are categorical or it says otherwise. */
#pragma once

#include "base/words.h"
#include "expr/expr.h"

typedef struct tdb_dictionary {
    int references;
    tdb_text_kind kind;
    tdb_tensor *tensor; /* NULL for one in memory, which has the next two */
    tdb_words words;
    tdb_spill sorted;            /* its codes in the order of their words, once that is needed */
    struct tdb_dictionary *copy; /* of a stored one, in memory, once that is needed */
} tdb_dictionary;

/* dictionary.c. The caller releases what these make; NULL means TDB_ENOMEM. */
tdb_dictionary *tdb_dictionary_create(tdb_txn *txn, tdb_text_kind kind);
tdb_dictionary *tdb_dictionary_of(tdb_tensor *tensor);

/* These accept NULL. */
tdb_dictionary *tdb_dictionary_retain(tdb_dictionary *dictionary);
void tdb_dictionary_release(tdb_dictionary *dictionary);

/* Exchange the caller's reference for one to the words as they are now, for good. */
tdb_status tdb_dictionary_fix(tdb_dictionary **dictionary);

int32_t tdb_dictionary_count(const tdb_dictionary *dictionary);
bool tdb_dictionaries_equal(const tdb_dictionary *a, const tdb_dictionary *b);

/* All of it in memory: itself, or a copy that lasts as long and until its tensor is written. */
tdb_status tdb_dictionary_load(tdb_dictionary *dictionary, tdb_dictionary **loaded);

/* Add the words of these codes to `words`, and change the codes to those that they have there. */
tdb_status tdb_dictionary_pick(const tdb_dictionary *dictionary, size_t count, int32_t *codes,
                               tdb_words *words);

/* The code of each of `words`, or TDB_NO_WORD. A few words cost a few records each. */
tdb_status tdb_dictionary_match(tdb_dictionary *dictionary, tdb_words *words, int32_t *codes);

/* text.c */

/* For tdb_node(): give the model its operands' dictionary, or refuse them. */
tdb_status tdb_text_admit(tdb_expr *model);

/* TDB_ETYPE, saying that `what` is not defined for text. */
tdb_status tdb_refuse_text(const char *what);

/* The failure of `x`, or TDB_ETYPE unless it is text. */
tdb_status tdb_expect_text(const tdb_expr *x);

/* Whether `x` is the missing constant, or a view of it. */
bool tdb_is_missing_text(const tdb_expr *x);

/* Text from int32 codes, which the caller vouches for. */
tdb_expr *tdb_text_from_codes(tdb_expr *codes, const tdb_expr *like);
tdb_expr *tdb_text_node(tdb_expr *codes, tdb_dictionary *dictionary);

/* The same for a leaf that has just been built, which stays a leaf. Does nothing unless `like` is
 * text. */
tdb_expr *tdb_text_leaf(tdb_expr *leaf, const tdb_expr *like);

/* The codes of text, and any other expression itself. */
tdb_expr *tdb_cells_of(tdb_expr *x);

/* recode.c */

/* The same text with its dictionary in memory, where tdb_words_at(&x->words->words, code) serves
 * any thread. The codes may differ. If `keeps_categories`, those of a categorical do not. */
tdb_expr *tdb_text_in_memory(tdb_expr *x, bool keeps_categories);

/* The same text without categories. */
tdb_expr *tdb_text_plain(tdb_expr *x);

/* int32: the codes that the cells of `x` have in the dictionary of `like`. TDB_MISSING_TEXT (-1)
 * stays, and a word that is not there gives TDB_NO_WORD (-2). */
tdb_expr *tdb_text_recode(tdb_expr *x, tdb_expr *like);

/* Give `parts` one dictionary, if any is text; then all must be. It has categories if all parts but
 * constants do: those of the first, then any new ones. */
tdb_status tdb_text_unify(int count, tdb_expr **parts);

/* A table from codes to int32, to be filled in; and table[codes], which takes it over. Missing
 * gives items[-1], which starts as TDB_MISSING_TEXT. */
typedef struct tdb_code_table {
    tdb_spill spill;
    int32_t *items;
} tdb_code_table;

tdb_status tdb_code_table_create(tdb_txn *txn, int32_t count, tdb_code_table *table);
tdb_expr *tdb_code_table_apply(tdb_code_table *table, tdb_expr *codes);

/* text_order.c */

/* int32 that sort as the texts do, by code point or by category, with -1 for missing; and the
 * reverse. They are places in the sorted dictionary, so below tdb_dictionary_count(x->words), and
 * comparable between texts that are unified. All of the dictionary is sorted, once: for a selection
 * from a large one, start with x = tdb_text_trim(x) (exec/text.h), which also leaves no gaps. */
tdb_expr *tdb_text_ranks(tdb_expr *x);
tdb_expr *tdb_text_from_ranks(tdb_expr *ranks, tdb_expr *like);

/* tdb_apply() and tdb_reduce_by() where an operand is text. */
tdb_expr *tdb_text_apply(tdb_op op, tdb_expr *x, tdb_expr *y);
tdb_expr *tdb_text_reduce(const tdb_folder *folder, const char *op, tdb_expr *x,
                          const tdb_reduction *how);
