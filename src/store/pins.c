/* Named versions. They are not themselves versioned, so restoring one leaves the others alone. */
#include <time.h>

#include "base/text.h"
#include "store/internal.h"

/* Moves to the first pin, or the next, and sets *found. */
static tdb_status step(MDB_cursor *cursor, bool first, tdb_pin *pin, bool *found)
{
    tdb_file_key start;
    MDB_val key = *tdb_table_key(&start, TDB_TABLE_PINS, (tdb_bytes){0}), stored;
    TDB_TRY(tdb_lmdb_move(cursor, &key, &stored, first ? MDB_SET_RANGE : MDB_NEXT, found));
    if (!(*found = *found && tdb_in_table(key, TDB_TABLE_PINS)))
        return TDB_OK;
    tdb_bytes in;
    TDB_TRY(tdb_checked_value(key, stored, &in, NULL));
    pin->version = tdb_take_le(&in, 8);
    pin->time = (int64_t)tdb_take_le(&in, 8);
    if (!in.data || key.mv_size > sizeof pin->name)
        return TDB_FAIL(TDB_ECORRUPT, "the store is damaged: a snapshot is malformed");
    *tdb_put((uint8_t *)pin->name, (const char *)key.mv_data + 1, key.mv_size - 1) = '\0';
    return TDB_OK;
}

tdb_status tdb_pins_load(tdb_records *records)
{
    if (!records->pins_loaded)
        records->pins.count = 0;
    for (bool first = true; !records->pins_loaded; first = false) {
        tdb_pin pin;
        bool found;
        TDB_TRY(step(records->cursor, first, &pin, &found));
        if (found && !TDB_LIST_PUSH(&records->pins, pin))
            return TDB_ENOMEM;
        records->pins_loaded = !found;
    }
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

static MDB_val key_of(tdb_file_key *key, const tdb_pin *pin)
{
    return *tdb_table_key(key, TDB_TABLE_PINS,
                          (tdb_bytes){(const uint8_t *)pin->name, strlen(pin->name)});
}

tdb_status tdb_pins_save(tdb_records *records, MDB_cursor *cursor)
{
    tdb_file_key key;
    /* The transaction's own cursor still shows the pins that it began with. */
    for (bool first = true;; first = false) {
        tdb_pin old;
        bool found, kept;
        TDB_TRY(step(records->cursor, first, &old, &found));
        if (!found)
            break;
        size_t place = place_of(&records->pins, old.name, &kept);
        if (kept && records->pins.items[place].version == old.version)
            continue;
        TDB_TRY(tdb_lmdb_delete(cursor, key_of(&key, &old)));
        records->meta.pins_released = true;
    }
    for (const tdb_pin *pin = records->pins.items; pin < records->pins.items + records->pins.count;
         pin++) {
        uint8_t value[16];
        tdb_put_le(tdb_put_le(value, pin->version, 8), (uint64_t)pin->time, 8);
        if (pin->version == records->meta.published)
            TDB_TRY(tdb_checked_put(cursor, key_of(&key, pin), (tdb_bytes){value, sizeof value}));
    }
    return TDB_OK;
}

static tdb_status find(tdb_records *records, const char *name, size_t *place)
{
    bool present;
    TDB_TRY(tdb_pins_load(records));
    *place = place_of(&records->pins, name, &present);
    if (present)
        return TDB_OK;
    tdb_suggestion near = {name};
    for (size_t i = 0; i < records->pins.count; i++)
        tdb_suggestion_offer(&near, records->pins.items[i].name);
    tdb_fail(TDB_ENOTFOUND, "there is no snapshot '%s'", name);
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
        const tdb_pin pin = records->pins.items[i];
        if (!visit(context, &(tdb_snapshot){pin.name, pin.version, pin.time}))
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
