/* Attributes as files hold them, which is as numbers or strings, and to and from a store's JSON. */
#pragma once

#include "base/text.h"
#include "txn/txn.h"

typedef struct tdb_attribute {
    const char *name;
    tdb_dtype dtype; /* TDB_AUTO for strings */
    bool list;       /* else one value */
    bool untyped;    /* its dtype is only what its JSON suggests */
    size_t count;
    union {
        void *values;
        const char **strings;
    };
    struct tdb_attribute *next;
    const char *json; /* unless NULL, as it was given, and is to be stored */
} tdb_attribute;

/* A group exists by its tensors and attributes, so one that has neither is given this. */
#define TDB_EMPTY_GROUP "_Group"

/* Marks dates that were floats, and are whole numbers of a fine unit only to keep their rounding.
 */
#define TDB_WERE_FLOATS "original_floats"

/* Everything in the list lives in the arena. */
typedef struct tdb_attributes {
    tdb_arena *arena;
    tdb_attribute *first, *last;
} tdb_attributes;

/* A new attribute whose zeroed values the caller fills in; NULL if memory ran out. */
tdb_attribute *tdb_attributes_add(tdb_attributes *list, const char *name, tdb_dtype dtype,
                                  size_t count);
tdb_status tdb_attributes_add_text(tdb_attributes *list, const char *name, const char *text,
                                   size_t length);

/* NULL if there is none; for the second, also if it is not one string. */
tdb_attribute *tdb_attributes_find(const tdb_attributes *list, const char *name);
const char *tdb_attributes_text(const tdb_attributes *list, const char *name);

/* NULL unless it has real numbers. */
tdb_attribute *tdb_attributes_numeric(const tdb_attributes *list, const char *name);

/* Take it out of the list and return it, if it is there. */
tdb_attribute *tdb_attributes_remove(tdb_attributes *list, const char *name);

/* Give `a`, unless it is NULL, another dtype if that keeps its values; a float `may_round`. */
tdb_status tdb_attribute_narrow(tdb_attributes *list, tdb_attribute *a, tdb_dtype dtype,
                                bool may_round);

/* Element `index`, converted as by astype. */
tdb_scalar tdb_attribute_element(const tdb_attribute *a, size_t index, tdb_dtype dtype);

/* Whether any tensor lies in the group, or below it. */
tdb_status tdb_group_has_tensors(tdb_txn *txn, const char *group, bool *has_any);

/* attributes_json.c */

/* Whether their values are the same, whatever the dtypes. Either may be NULL. */
bool tdb_attributes_agree(const tdb_attribute *a, const tdb_attribute *b);

/* Bytes that are not UTF-8 become U+FFFD. */
void tdb_attribute_json(const tdb_attribute *a, tdb_text *out);
tdb_status tdb_attribute_store(tdb_txn *txn, const char *owner, const tdb_attribute *a);

/* Add one as tdb_attr_set_as() takes it. */
tdb_status tdb_attributes_add_json(tdb_attributes *list, const char *name, const char *text,
                                   tdb_dtype dtype);

/* Add the stored attributes to the list. Numbers that have no dtype come as bool, int64, uint64 or
 * float64. What files have no form for, such as an object, comes as a string that holds its JSON.
 */
tdb_status tdb_attributes_load(tdb_txn *txn, const char *owner, tdb_attributes *list);
tdb_status tdb_attributes_load_in(tdb_txn *txn, tdb_view view, const char *owner,
                                  tdb_attributes *list);
