#include "format/subprocess/outline.h"

#include <stdio.h>
#include <stdlib.h>

#include "dataset/packing.h"

typedef struct parser {
    tdb_bytes in;
    tdb_arena *arena;
    bool out_of_memory;
} parser;

static uint64_t take_number(parser *p)
{
    return tdb_take_le(&p->in, sizeof(uint64_t));
}

static const char *take_text(parser *p)
{
    const size_t length = take_number(p);
    const char *bytes = (const char *)tdb_take_bytes(&p->in, length);
    const char *text = bytes ? tdb_arena_text(p->arena, bytes, length) : "";
    p->out_of_memory |= !text;
    return text ? text : "";
}

static bool is_sound_array(const tdb_member_facts *facts, size_t file_size)
{
    const int64_t size = (int64_t)tdb_dtype_size(facts->dtype);
    const int rank = (int)facts->rank;
    if (facts->rank < 0 || facts->rank > TDB_MAX_RANK || !size ||
        tdb_shape_check(rank, facts->shape))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (facts->chunks[axis] < 1 || facts->chunks[axis] > UINT32_MAX)
            return false;
    return facts->storage != TDB_STORAGE_PLAIN ||
           (facts->offset <= file_size &&
            (size_t)tdb_times(tdb_cells(rank, facts->shape), size) <= file_size - facts->offset);
}

static tdb_status take_member(parser *p, tdb_outline *outline)
{
    tdb_member m = {outline, .left_out = {p->arena}};
    tdb_take_into(&p->in, &m.facts, sizeof m.facts);
    m.item = (tdb_item){take_text(p), .unlimited = m.facts.unlimited, .attributes = {p->arena}};
    if (!m.facts.is_group && !is_sound_array(&m.facts, outline->importer->input.bytes.size)) {
        m.fault = TDB_EFORMAT;
        m.message = "its header is damaged";
    }
    return TDB_LIST_PUSH(&outline->members, m) ? TDB_OK : TDB_ENOMEM;
}

static tdb_status take_attribute(parser *p, tdb_attributes *list)
{
    const char *name = take_text(p);
    const tdb_dtype dtype = (tdb_dtype)take_number(p);
    const bool is_list = take_number(p);
    const size_t count = take_number(p), size = dtype ? tdb_dtype_size(dtype) : sizeof(uint64_t);
    if (!size || count > p->in.size / size)
        return tdb_garbled();
    tdb_attribute *a = tdb_attributes_add(list, name, dtype, count);
    if (!a)
        return TDB_ENOMEM;
    a->list |= is_list;
    if (dtype)
        tdb_take_into(&p->in, a->values, count * size);
    for (size_t i = 0; !dtype && i < count; i++)
        a->strings[i] = take_text(p);
    return TDB_OK;
}

static tdb_status take_description(parser *p, tdb_outline_record record, tdb_member *m)
{
    switch (record) {
    case TDB_OUTLINE_ATTRIBUTE: return take_attribute(p, &m->item.attributes);
    case TDB_OUTLINE_DIM: {
        const size_t axis = take_number(p) % TDB_MAX_RANK;
        m->item.dims[axis] = take_text(p);
        return TDB_OK;
    }
    case TDB_OUTLINE_LEFT_OUT: {
        const char *name = take_text(p), *why = take_text(p);
        return tdb_attributes_add_text(&m->left_out, name, why, strlen(why));
    }
    case TDB_OUTLINE_FAULT: {
        const uint64_t status = take_number(p);
        m->fault = (tdb_status)status;
        m->message = take_text(p);
        return status && status <= TDB_EIO ? TDB_OK : tdb_garbled();
    }
    default: return tdb_garbled();
    }
}

static tdb_status parse(tdb_outline *outline, const tdb_text *answer)
{
    parser p = {{(const uint8_t *)answer->chars.items, answer->chars.count},
                &outline->importer->arena};
    while (p.in.size) {
        const tdb_outline_record record = (tdb_outline_record)tdb_take_le(&p.in, 1);
        const size_t count = outline->members.count;
        if (record == TDB_OUTLINE_IS_NETCDF)
            outline->is_netcdf = true;
        else if (record == TDB_OUTLINE_MEMBER)
            TDB_TRY(take_member(&p, outline));
        else
            TDB_TRY(count ? take_description(&p, record, &outline->members.items[count - 1])
                          : tdb_garbled());
    }
    return p.out_of_memory ? TDB_ENOMEM : p.in.data ? TDB_OK : tdb_garbled();
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const tdb_member *)a)->item.name, ((const tdb_member *)b)->item.name);
}

tdb_status tdb_outline_sort(tdb_outline *outline)
{
    tdb_member *members = outline->members.items;
    qsort(members, outline->members.count, sizeof *members, by_name);
    for (size_t i = 1; i < outline->members.count; i++)
        if (!by_name(&members[i - 1], &members[i]))
            return TDB_FAIL(TDB_EINVAL, "there are two things named '%s'", members[i].item.name);
    return TDB_OK;
}

tdb_status tdb_outline_flush(tdb_outline *outline)
{
    TDB_TRY(tdb_choice_check(outline->importer));
    return tdb_importer_flush(outline->importer);
}

tdb_status tdb_with_outline(tdb_importer *importer, tdb_question question,
                            tdb_status (*import)(tdb_outline *outline))
{
    tdb_txn *txn = importer->txn;
    tdb_outline outline = {importer};
    tdb_text answer = {0};
    tdb_status status = tdb_conversation_begin(&outline.conversation, &txn->subprocess, &txn->job,
                                               &importer->input, question, &answer);
    if (!status)
        status = parse(&outline, &answer);
    tdb_text_free(&answer);
    if (!status)
        status = import(&outline);
    if (!status)
        status = tdb_outline_flush(&outline);
    tdb_free(outline.members.items);
    return tdb_conversation_end(&outline.conversation, status);
}

tdb_status tdb_member_name_left_out(const tdb_member *member)
{
    const char *name = member->item.name;
    for (const tdb_attribute *a = member->left_out.first; a; a = a->next)
        TDB_TRY(tdb_importer_skip(member->outline->importer, "attribute '%s' of '%s' %s", a->name,
                                  *name ? name : "/", a->strings[0]));
    return TDB_OK;
}

tdb_status tdb_member_annotate(const tdb_member *group)
{
    tdb_importer *importer = group->outline->importer;
    char owner[2 * TDB_MAX_NAME];
    if (importer->options->only)
        return TDB_OK;
    if (group->fault)
        return tdb_fail(group->fault, "%s", group->message);
    TDB_TRY(tdb_member_name_left_out(group));
    snprintf(owner, sizeof owner, "%s%s", group->item.name, *group->item.name ? "/" : "");
    return tdb_importer_annotate(importer, owner, &group->item.attributes);
}

tdb_status tdb_member_lose(const tdb_member *array)
{
    return tdb_importer_lose(array->outline->importer, array->item.name, array->facts.bytes);
}

tdb_status tdb_member_store(tdb_member *array, tdb_expr *value)
{
    tdb_importer *importer = array->outline->importer;
    tdb_item *item = &array->item;
    if (tdb_expr_status(item->value = value) == TDB_ETYPE)
        return tdb_member_lose(array);
    TDB_TRY(tdb_member_name_left_out(array));
    TDB_TRY(tdb_member_find_written(array));
    if (!importer->options->raw && !tdb_failed(value) && value->dtype != TDB_STR)
        tdb_unpack(&item->value, &item->attributes);
    return tdb_importer_store(importer, item);
}
