/* Records as the radix sort takes them: the keys packed into as few words as they need, which
 * compare as the keys do, and then the payload. */
#pragma once

#include "sort/radix.h"
#include "sort/record.h"

/* A complex key has three fields, and any other has one. */
enum { TDB_MOST_FIELDS = 3 * TDB_MOST_KEYS };

typedef struct tdb_record_layout {
    tdb_record_type type;
    tdb_radix_form form;
    int field_count;
    struct tdb_field {
        uint8_t key, part; /* that it holds */
        uint8_t word, shift, bits;
    } fields[TDB_MOST_FIELDS];
} tdb_record_layout;

void tdb_record_layout_init(tdb_record_layout *layout, const tdb_record_type *type);

/* Pack the records [first, first + count). An index that is out of range is TDB_EINDEX. */
tdb_status tdb_pack_records(const tdb_record_layout *layout, const tdb_record_columns *columns,
                            size_t first, size_t count, char *records);

/* Columns in scratch with room for `count` records; and `columns->count` records put into them. */
tdb_status tdb_record_columns_create(const tdb_record_type *type, size_t count,
                                     tdb_record_columns *columns);
void tdb_unpack_records(const tdb_record_layout *layout, const char *records,
                        const tdb_record_columns *columns);

/* The bytes that a record takes in columns. */
size_t tdb_record_column_bytes(const tdb_record_type *type);

/* The least packed key that has these indices, one for each key that is an index. And the reverse,
 * which returns their number, at most TDB_MOST_KEYS. */
void tdb_pack_indices(const tdb_record_layout *layout, const int64_t *indices, uint64_t *key);
int tdb_unpack_indices(const tdb_record_layout *layout, const void *key, int64_t *indices);
