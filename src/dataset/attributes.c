#include "dataset/attributes.h"

#include <math.h>
#include <string.h>

#include "kernel/kernel.h"

tdb_attribute *tdb_attributes_add(tdb_attributes *list, const char *name, tdb_dtype dtype,
                                  size_t count)
{
    size_t size = dtype ? tdb_dtype_size(dtype) : sizeof(char *);
    tdb_attribute *a = tdb_arena_zero(list->arena, sizeof *a);
    if (!a || !(a->name = tdb_arena_text(list->arena, name, strlen(name))) ||
        !(a->values = tdb_arena_zero(list->arena, (count + 1) * size)))
        return NULL;
    a->dtype = dtype;
    a->count = count;
    a->list = count != 1;
    *(list->first ? &list->last->next : &list->first) = a;
    return list->last = a;
}

tdb_status tdb_attributes_add_text(tdb_attributes *list, const char *name, const char *text,
                                   size_t length)
{
    tdb_attribute *a = tdb_attributes_add(list, name, TDB_AUTO, 1);
    return a && (a->strings[0] = tdb_arena_text(list->arena, text, length)) ? TDB_OK : TDB_ENOMEM;
}

tdb_attribute *tdb_attributes_find(const tdb_attributes *list, const char *name)
{
    tdb_attribute *a = list->first;
    while (a && strcmp(a->name, name) != 0)
        a = a->next;
    return a;
}

const char *tdb_attributes_text(const tdb_attributes *list, const char *name)
{
    const tdb_attribute *a = tdb_attributes_find(list, name);
    return a && !a->dtype && a->count == 1 ? a->strings[0] : NULL;
}

tdb_attribute *tdb_attributes_numeric(const tdb_attributes *list, const char *name)
{
    tdb_attribute *a = tdb_attributes_find(list, name);
    return a && a->dtype && a->count && tdb_dtype_kind(a->dtype) != TDB_KIND_COMPLEX ? a : NULL;
}

tdb_scalar tdb_attribute_element(const tdb_attribute *a, size_t index, tdb_dtype dtype)
{
    return tdb_scalar_cast(dtype, a->dtype == TDB_BOOL ? TDB_UINT8 : a->dtype,
                           (char *)a->values + index * tdb_dtype_size(a->dtype));
}

tdb_attribute *tdb_attributes_remove(tdb_attributes *list, const char *name)
{
    tdb_attribute *a = list->first, *before = NULL;
    for (; a && strcmp(a->name, name) != 0; a = a->next)
        before = a;
    if (a)
        *(before ? &before->next : &list->first) = a->next;
    if (a && a == list->last)
        list->last = before;
    return a;
}

tdb_status tdb_attribute_narrow(tdb_attributes *list, tdb_attribute *a, tdb_dtype dtype,
                                bool may_round)
{
    const size_t size = tdb_dtype_size(dtype);
    if (!a || a->dtype == dtype)
        return TDB_OK;
    char *values = tdb_arena_alloc(list->arena, (a->count + 1) * size);
    if (!values)
        return TDB_ENOMEM;
    for (size_t i = 0; i < a->count; i++) {
        const tdb_scalar new = tdb_attribute_element(a, i, dtype),
                         old = tdb_attribute_element(a, i, a->dtype);
        const double real = tdb_attribute_element(a, i, TDB_FLOAT64).f64;
        bool kept = tdb_scalar_cast(TDB_FLOAT64, dtype, &new).f64 == real &&
                    tdb_scalar_cast(a->dtype, dtype, &new).u64 == old.u64;
        if (!kept && !(tdb_is_inexact(dtype) && (may_round || isnan(real))))
            return TDB_OK;
        memcpy(values + i * size, &new, size);
    }
    a->dtype = dtype;
    a->values = values;
    return TDB_OK;
}

static bool stop_at_first(void *has_any, const char *name)
{
    (void)name;
    return !(*(bool *)has_any = true);
}

tdb_status tdb_group_has_tensors(tdb_txn *txn, const char *group, bool *has_any)
{
    *has_any = false;
    const tdb_status status =
        tdb_list_group(txn->view, group, strlen(group), stop_at_first, has_any);
    return *has_any ? TDB_OK : status;
}
