/* What differs between two versions. */
#include "binding.h"

static PyObject *names_of(int count, const char *const *names)
{
    PyObject *list = PyList_New(0);
    bool ok = list;
    for (int i = 0; ok && i < count; i++)
        ok = append_new(list, Py_BuildValue("z", names[i]));
    return only_if(ok, list);
}

static PyObject *side_of(const tdb_diff_side *side)
{
    if (!side)
        return NONE;
    if (side->json)
        return Py_BuildValue("si", side->json, side->json_dtype);
    const tdb_schema *schema = side->schema;
    return Py_BuildValue("NiNy#Nd", from_lengths(schema->rank, schema->shape), schema->dtype,
                         schema->sparse ? NONE : from_lengths(schema->rank, schema->chunks),
                         schema->fill.bytes, (Py_ssize_t)tdb_dtype_size(schema->dtype),
                         names_of(schema->rank, side->dims), schema->tolerance);
}

static bool collect_difference(void *list, const tdb_difference *d)
{
    const char *changes[sizeof d->changes * CHAR_BIT];
    int count = 0;
    for (unsigned change = 1; tdb_change_name(change); change <<= 1)
        if (d->changes & change)
            changes[count++] = tdb_change_name(change);
    const int rank = d->cells ? d->after->schema->rank : 0;
    const int trimmed_rank = d->changes & TDB_CHANGE_TRIMMED ? d->after->schema->rank : 0;
    PyGILState_STATE state = PyGILState_Ensure();
    const bool ok = append_new(
        list,
        Py_BuildValue("szNNNNNNLLLdK", d->name, d->attribute, names_of(count, changes),
                      side_of(d->before), side_of(d->after), from_lengths(trimmed_rank, d->trimmed),
                      from_lengths(rank, d->start), from_lengths(rank, d->stop),
                      (long long)d->compared, (long long)d->cells, (long long)d->missing,
                      d->largest, (unsigned long long)d->blocks_read));
    PyGILState_Release(state);
    return ok;
}

FUNCTION(diff)
{
    txn_object *txn;
    const char *before, *after;
    if (!PyArg_ParseTuple(args, "O!zz", txn_type, &txn, &before, &after))
        return NULL;
    PyObject *list = PyList_New(0);
    RETURN_RUN(list, txn,
               tdb_snapshot_diff(txn->txn, before, after, collect_difference, list, NULL));
}

PyMethodDef diff_functions[] = {ENTRY(diff), {0}};
