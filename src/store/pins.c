/* Named versions. They are not themselves versioned, so restoring one leaves the others alone. */
#include <time.h>

#include "base/text.h"
#include "store/internal.h"

static tdb_status decode(const tdb_row *row, tdb_pin *pin)
{
    tdb_bytes in;
    TDB_TRY(tdb_checked_value(row->key, row->stored, &in, NULL));
    pin->version = tdb_take_le(&in, 8);
    pin->time = (int64_t)tdb_take_le(&in, 8);
    if (!in.data || row->key.size > 1 + sizeof pin->name || row->key.data[row->key.size - 1])
        return TDB_DAMAGED("a snapshot is malformed");
    memcpy(pin->name, row->key.data + 1, row->key.size - 1);
    return TDB_OK;
}

/* The pins that the transaction began with. */
static tdb_status read_pins(tdb_records *records, tdb_pins *pins)
{
    tdb_file_key room;
    tdb_row row;
    pins->count = 0;
    TDB_TRY(tdb_lmdb_seek(&records->lmdb, tdb_table_key(&room, TDB_TABLE_PINS, (tdb_bytes){0}),
                          &row, NULL));
    while (tdb_in_table(&row, TDB_TABLE_PINS)) {
        if (!TDB_LIST_RESERVE(pins, 1))
            return TDB_ENOMEM;
        TDB_TRY(decode(&row, &pins->items[pins->count++]));
        TDB_TRY(tdb_lmdb_next(&records->lmdb, &row));
    }
    return pins->count == records->meta.pins ? TDB_OK : TDB_DAMAGED("a snapshot is missing");
}

tdb_status tdb_pins_load(tdb_records *records)
{
    if (!records->pins_loaded)
        TDB_TRY(read_pins(records, &records->pins));
    records->pins_loaded = true;
    return TDB_OK;
}

/* Where `name` is in the list, or would go. */
static size_t place_of(const tdb_pins *pins, const char *name, bool *present)
{
    size_t low = 0, high = pins->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(pins->items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *present = low < pins->count && !strcmp(pins->items[low].name, name);
    return low;
}

static tdb_bytes key_of(tdb_file_key *room, const tdb_pin *pin)
{
    return tdb_table_key(room, TDB_TABLE_PINS,
                         (tdb_bytes){(const uint8_t *)pin->name, strlen(pin->name) + 1});
}

static bool holds(const tdb_pins *pins, const tdb_pin *pin)
{
    bool present;
    size_t place = place_of(pins, pin->name, &present);
    return present && pins->items[place].version == pin->version;
}

static tdb_status save_changes(const tdb_pins *old, const tdb_pins *now, tdb_lmdb *lmdb,
                               tdb_meta *meta)
{
    tdb_file_key room;
    for (size_t i = 0; i < old->count; i++)
        if (!holds(now, &old->items[i])) {
            TDB_TRY(tdb_lmdb_delete(lmdb, key_of(&room, &old->items[i])));
            meta->pins_released = true;
        }
    for (size_t i = 0; i < now->count; i++) {
        const tdb_pin *pin = &now->items[i];
        uint8_t value[16];
        tdb_put_le(tdb_put_le(value, pin->version, 8), (uint64_t)pin->time, 8);
        if (!holds(old, pin))
            TDB_TRY(tdb_checked_put(lmdb, key_of(&room, pin), (tdb_bytes){value, sizeof value}));
    }
    meta->pins = now->count;
    return TDB_OK;
}

tdb_status tdb_pins_save(tdb_records *records, tdb_lmdb *lmdb, tdb_meta *meta)
{
    tdb_pins old = {0};
    tdb_status status = read_pins(records, &old);
    if (!status)
        status = save_changes(&old, &records->pins, lmdb, meta);
    tdb_free(old.items);
    return status;
}

tdb_status tdb_pinned_versions(tdb_records *records, tdb_numbers *pinned)
{
    TDB_TRY(tdb_pins_load(records));
    if (!TDB_LIST_RESERVE(pinned, records->pins.count))
        return TDB_ENOMEM;
    for (size_t i = 0; i < records->pins.count; i++)
        pinned->items[pinned->count++] = records->pins.items[i].version;
    tdb_numbers_sort(pinned);
    return TDB_OK;
}

static tdb_status find(tdb_records *records, const char *name, size_t *place)
{
    bool present;
    if (!name)
        return TDB_FAIL(TDB_EINVAL, "a snapshot's name cannot be NULL");
    TDB_TRY(tdb_pins_load(records));
    *place = place_of(&records->pins, name, &present);
    if (present)
        return TDB_OK;
    tdb_suggestion near = {name};
    for (size_t i = 0; i < records->pins.count; i++)
        tdb_suggestion_offer(&near, records->pins.items[i].name);
    tdb_detailed(TDB_DETAIL_NO_SNAPSHOT,
                 tdb_fail(TDB_ENOTFOUND, "there is no snapshot '%s'", name));
    tdb_suggestion_add(&near, TDB_ENOTFOUND);
    return TDB_ENOTFOUND;
}

tdb_status tdb_pin_find(tdb_records *records, const char *name, uint64_t *version)
{
    size_t place;
    TDB_TRY(find(records, name, &place));
    *version = records->pins.items[place].version;
    return TDB_OK;
}

tdb_status tdb_pin_list(tdb_records *records, tdb_snapshot_fn *visit, void *context)
{
    TDB_TRY(tdb_pins_load(records));
    for (size_t i = 0; i < records->pins.count; i++) {
        const tdb_pin *pin = &records->pins.items[i];
        if (!visit(context, &(tdb_snapshot){pin->name, pin->version, pin->time}))
            return TDB_FAIL(TDB_ECANCELED, "stopped by the caller");
    }
    return TDB_OK;
}

tdb_status tdb_pin_add(tdb_records *records, const char *name)
{
    tdb_pins *pins = &records->pins;
    bool present;
    TDB_TRY(tdb_name_check(name, TDB_MAX_NAME, "a snapshot's name"));
    TDB_TRY(tdb_pins_load(records));
    size_t place = place_of(pins, name, &present);
    if (present)
        return TDB_FAIL(TDB_EEXIST, "there is already a snapshot '%s'", name);
    if (!TDB_LIST_RESERVE(pins, 1))
        return TDB_ENOMEM;
    tdb_pin *pin = &pins->items[place];
    memmove(pin + 1, pin, (pins->count++ - place) * sizeof *pin);
    *pin = (tdb_pin){.version = records->meta.published, .time = time(NULL)};
    memcpy(pin->name, name, strlen(name) + 1);
    records->pins_changed = true;
    return TDB_OK;
}

tdb_status tdb_pin_remove(tdb_records *records, const char *name)
{
    size_t place;
    TDB_TRY(find(records, name, &place));
    tdb_pin *pin = &records->pins.items[place];
    memmove(pin, pin + 1, (--records->pins.count - place) * sizeof *pin);
    records->pins_changed = true;
    return TDB_OK;
}
