/* The attributes of what was written: the variable's own, made to fit the encoding of its result.
 */
#include "dataset/dataset.h"
#include "dataset/packing.h"
#include "exec/write/ranges.h"

static tdb_status set(tdb_dataset *dataset, const char *owner, const tdb_attribute *a)
{
    const tdb_status status = tdb_attribute_store(dataset->txn, owner, a);
    if (status != TDB_EINVAL && status != TDB_ELIMIT)
        return status;
    return tdb_dataset_skip(dataset, "attribute '%.64s' of '%s' is refused (%s)", a->name, owner,
                            tdb_errmsg());
}

static tdb_status set_text(tdb_dataset *dataset, const char *owner, const char *key,
                           const char *text)
{
    tdb_attributes list = {&dataset->arena};
    TDB_TRY(tdb_attributes_add_text(&list, key, text, strlen(text)));
    return set(dataset, owner, list.first);
}

static tdb_status unset(tdb_dataset *dataset, const char *owner, const char *key)
{
    const tdb_status status = tdb_attr_set(dataset->txn, owner, key, NULL);
    return status == TDB_ENOTFOUND ? TDB_OK : status;
}

static tdb_side lasting_side(const tdb_var *m)
{
    return tdb_var_has(m, TDB_STORED) ? TDB_STORED : TDB_INCOMING;
}

/* Whether the tensor is a new one, in the member's encoding. */
static bool is_made(const tdb_var *m)
{
    return m->target && (m->target != m->name || !m->exists);
}

static bool has_new_units(const tdb_var *m)
{
    const tdb_part *part = &m->parts[lasting_side(m)];
    return is_made(m) && part->conversion && !tdb_time_units_same(&part->units, &m->units);
}

/* Whether the units that were asked for are `usual` but for how the time of day is written. Other
 * spellings are not kept, since fewer readers know them. */
static bool is_as_wanted(const tdb_var *m, const char *usual)
{
    tdb_time_units wanted;
    return m->wanted_units && m->units.dated &&
           !strncmp(m->wanted_units, usual, (size_t)(strrchr(usual, ' ') - usual)) &&
           !tdb_time_units_parse(m->wanted_units, tdb_calendar_name(m->units.calendar), &wanted) &&
           tdb_time_units_same(&wanted, &m->units);
}

static const char *units_of(tdb_dataset *dataset, const tdb_var *m)
{
    if (!has_new_units(m))
        return tdb_part_text(m, lasting_side(m), "units");
    const tdb_units_text usual = tdb_time_units_format(&m->units);
    return tdb_dataset_text(dataset, "%s",
                            is_as_wanted(m, usual.text) ? m->wanted_units : usual.text);
}

static const char *calendar_of(const tdb_var *m)
{
    const bool changes =
        has_new_units(m) && m->parts[lasting_side(m)].units.calendar != m->units.calendar;
    return changes ? tdb_calendar_name(m->units.calendar)
                   : tdb_part_text(m, lasting_side(m), "calendar");
}

/* Whether it took a finer unit to hold dates that are or were floats. */
static bool is_refined_for_floats(const tdb_var *m)
{
    bool floats = false;
    for (const tdb_part *part = m->parts; part < m->parts + TDB_SIDES; part++)
        floats |= part->value && (tdb_is_inexact(part->value->dtype) ||
                                  tdb_attributes_find(&part->attributes, TDB_WERE_FLOATS));
    return floats && has_new_units(m) && m->units.dated && m->units.unit < TDB_SECOND &&
           !m->bounded;
}

/* Bounds need units of their own only where what they bound has others. */
static tdb_status describe_units(tdb_dataset *dataset, const tdb_var *m)
{
    const char *units = units_of(dataset, m), *calendar = calendar_of(m);
    const char *own = tdb_attributes_text(&m->parts[lasting_side(m)].attributes, "units");
    const char *implied = own || !m->bounded ? own : units_of(dataset, m->bounded);
    if (!units && has_new_units(m))
        return TDB_ENOMEM;
    for (size_t i = 0; has_new_units(m) && i < TDB_RANGE_COUNT; i++)
        TDB_TRY(unset(dataset, m->name, tdb_range_keys[i]));
    if (is_refined_for_floats(m))
        TDB_TRY(tdb_attr_set(dataset->txn, m->name, TDB_WERE_FLOATS, "true"));
    if (!units || (implied && !strcmp(units, implied)))
        return TDB_OK;
    TDB_TRY(set_text(dataset, m->name, "units", units));
    return calendar ? set_text(dataset, m->name, "calendar", calendar) : TDB_OK;
}

static tdb_status retire_packing(tdb_dataset *dataset, const tdb_var *m, const tdb_part *part)
{
    for (const tdb_attribute *a = part->attributes.first; a; a = a->next) {
        tdb_attribute retired = *a;
        if (!(retired.name = tdb_retired_name(part->value->dtype, &part->attributes, a->name)))
            continue;
        TDB_TRY(unset(dataset, m->name, a->name));
        TDB_TRY(set(dataset, m->name, &retired));
    }
    return TDB_OK;
}

/* Whether the stored numbers would mean something else with it. */
static bool is_encoding(const tdb_var *m, const tdb_attribute *a)
{
    const tdb_part *incoming = &m->parts[TDB_INCOMING];
    const bool converted = incoming->conversion || m->parts[TDB_STORED].conversion;
    return tdb_retired_name(incoming->value->dtype, &incoming->attributes, a->name) ||
           !strcmp(a->name, "_Text") || !strcmp(a->name, "calendar") ||
           (converted && (!strcmp(a->name, "units") || !strcmp(a->name, "actual_range") ||
                          !strncmp(a->name, "valid_", 6)));
}

static bool has_word(const char *text, const char *word, size_t length)
{
    for (size_t own; *(text += strspn(text, " ")); text += own)
        if ((own = strcspn(text, " ")) == length && !strncmp(text, word, length))
            return true;
    return false;
}

/* The attribute `coordinates` lists them all, whoever stored them. */
static tdb_status list_coordinates(tdb_dataset *dataset, const char *owner, const char *stored,
                                   const char *more)
{
    const char *all = stored;
    for (size_t length; all && *(more += strspn(more, " ")); more += length)
        if (!has_word(all, more, length = strcspn(more, " ")))
            all = tdb_dataset_text(dataset, "%s %.*s", all, (int)length, more);
    return !all            ? TDB_ENOMEM
           : all == stored ? TDB_OK
                           : set_text(dataset, owner, "coordinates", all);
}

/* A tensor that stays may gain bounds and coordinates, and a replacement's other attributes. */
static tdb_status redescribe(tdb_dataset *dataset, const tdb_var *m)
{
    const tdb_if_exists mode = dataset->options.if_exists;
    const bool prevails = mode == TDB_IF_EXISTS_OVERWRITE || mode == TDB_IF_EXISTS_REPLACE;
    const char *stored = tdb_attributes_text(&m->parts[TDB_STORED].attributes, "coordinates");
    const char *more = tdb_attributes_text(&m->parts[TDB_INCOMING].attributes, "coordinates");
    for (const tdb_attribute *a = m->parts[TDB_INCOMING].attributes.first; a; a = a->next) {
        const tdb_attribute *old = tdb_attributes_find(&m->parts[TDB_STORED].attributes, a->name);
        const bool names_bounds = !strcmp(a->name, "bounds") || !strcmp(a->name, "climatology");
        if (!strcmp(a->name, "coordinates") && more)
            TDB_TRY(stored ? list_coordinates(dataset, m->name, stored, more)
                           : set(dataset, m->name, a));
        else if (!strcmp(a->name, "missing-marker") ? !old && m->writes
                 : names_bounds                     ? !old && m->bounds
                                : prevails && !is_encoding(m, a) && !tdb_attributes_agree(a, old))
            TDB_TRY(set(dataset, m->name, a));
    }
    return TDB_OK;
}

/* Whether the names in the attribute `columns` of a stored table no longer fit, as its labels do.
 */
static bool has_other_columns(const tdb_var *m)
{
    const tdb_dimension *d = m->rank == 2 ? m->axes[1].dimension : NULL;
    return d && d->labels && m->target && tdb_var_has(m, TDB_STORED) &&
           (d->grows || d->length != d->lengths[TDB_STORED] || !tdb_dimension_keeps_stored(d));
}

/* Cells that came under another range may lie outside the stored one, and be masked by readers. */
static tdb_status drop_ranges(tdb_dataset *dataset, const tdb_var *m)
{
    for (size_t i = 0; i < TDB_RANGE_COUNT; i++) {
        const tdb_attribute *old =
            tdb_attributes_find(&m->parts[TDB_STORED].attributes, tdb_range_keys[i]);
        const tdb_attribute *own =
            tdb_attributes_find(&m->parts[TDB_INCOMING].attributes, tdb_range_keys[i]);
        if (old && !tdb_attributes_agree(old, own))
            TDB_TRY(unset(dataset, m->name, tdb_range_keys[i]));
    }
    return TDB_OK;
}

tdb_status tdb_result_describe(tdb_dataset *dataset, const tdb_var *m)
{
    const tdb_part *part = &m->parts[lasting_side(m)];
    if (tdb_var_is_paired(m))
        TDB_TRY(redescribe(dataset, m));
    if (tdb_var_is_paired(m) && m->writes)
        TDB_TRY(drop_ranges(dataset, m));
    if (has_other_columns(m))
        TDB_TRY(unset(dataset, m->name, "columns"));
    if (!is_made(m))
        return m->bounded && has_new_units(m->bounded) ? describe_units(dataset, m) : TDB_OK;
    if (!tdb_var_has(m, TDB_STORED))
        for (const tdb_attribute *a = part->attributes.first; a; a = a->next)
            TDB_TRY(set(dataset, m->name, a));
    const char *old_kind = m->old_text ? tdb_attributes_text(&part->attributes, "_Text") : NULL;
    if (old_kind && !strcmp(old_kind, "str"))
        TDB_TRY(unset(dataset, m->name, "_Text"));
    if (part->unpacks || (part->conversion && !tdb_is_inexact(m->dtype))) /* a NaN fill goes too */
        TDB_TRY(retire_packing(dataset, m, part));
    return describe_units(dataset, m);
}

/* Other datasets share the group, so what it has stays unless replacing was asked for. */
static tdb_status describe_group(tdb_dataset *dataset, const tdb_group_attributes *group)
{
    const tdb_if_exists mode = dataset->options.if_exists;
    const bool prevails = mode == TDB_IF_EXISTS_OVERWRITE || mode == TDB_IF_EXISTS_REPLACE;
    tdb_attributes present = {&dataset->arena};
    TDB_TRY(tdb_attributes_load(dataset->txn, group->owner, &present));
    const char *stored = tdb_attributes_text(&present, "coordinates");
    const char *more = tdb_attributes_text(&group->attributes, "coordinates");
    for (const tdb_attribute *a = group->attributes.first; a; a = a->next) {
        const tdb_attribute *old = tdb_attributes_find(&present, a->name);
        if (stored && more && !strcmp(a->name, "coordinates"))
            TDB_TRY(list_coordinates(dataset, group->owner, stored, more));
        else if (!old || prevails)
            TDB_TRY(set(dataset, group->owner, a));
        else if (mode == TDB_IF_EXISTS_REFUSE && dataset->options.skipped &&
                 !tdb_attributes_agree(a, old))
            TDB_TRY(tdb_dataset_skip(dataset, "attribute '%s' differs from the one that %s has",
                                     a->name, *group->owner ? group->owner : "the store"));
    }
    return TDB_OK;
}

/* A group that has others below it is described just before the first of them. */
static tdb_status keep_if_empty(tdb_dataset *dataset, size_t index)
{
    const tdb_group_attributes *group = &dataset->groups.items[index];
    const char *next = index + 1 < dataset->groups.count ? group[1].owner : "";
    tdb_attributes present = {&dataset->arena};
    bool has_tensors;
    if (!*group->owner || dataset->is_piece || !strncmp(next, group->owner, strlen(group->owner)) ||
        group->attributes.first)
        return TDB_OK;
    TDB_TRY(tdb_group_has_tensors(dataset->txn, group->owner, &has_tensors));
    TDB_TRY(has_tensors ? TDB_OK : tdb_attributes_load(dataset->txn, group->owner, &present));
    return has_tensors || present.first
               ? TDB_OK
               : tdb_attr_set(dataset->txn, group->owner, TDB_EMPTY_GROUP, "true");
}

tdb_status tdb_groups_describe(tdb_dataset *dataset)
{
    for (size_t i = 0; i < dataset->groups.count; i++) {
        TDB_TRY(describe_group(dataset, &dataset->groups.items[i]));
        TDB_TRY(keep_if_empty(dataset, i));
    }
    return TDB_OK;
}
