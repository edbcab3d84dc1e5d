/* What stands between the brackets of x[key]. A key is plain if it holds only integers, slices of
 * them, None and `...`: it cannot change, and it gives a view. */
#include "binding.h"

enum { START, STOP, STEP, SLICE_PARTS };

static PyObject *slice_names[SLICE_PARTS];
static PyTypeObject *numpy_integer;

bool prepare_keys(void)
{
    static const char *const names[] = {"start", "stop", "step"};
    for (int part = 0; part < SLICE_PARTS; part++)
        if (!(slice_names[part] = PyUnicode_InternFromString(names[part])))
            return false;
    return (numpy_integer = (PyTypeObject *)import_from("numpy", "integer"));
}

static bool is_integer(PyObject *item)
{
    return PyLong_CheckExact(item) || PyObject_TypeCheck(item, numpy_integer);
}

/* Borrowed from the slice, which always has it. */
static PyObject *slice_part(PyObject *slice, int part)
{
    PyObject *value = PyObject_GetAttr(slice, slice_names[part]);
    Py_DECREF(value);
    return value;
}

static bool is_plain(PyObject *item)
{
    if (!PySlice_Check(item))
        return is_integer(item) || item == Py_None || item == Py_Ellipsis;
    for (int part = 0; part < SLICE_PARTS; part++) {
        PyObject *bound = slice_part(item, part);
        if (bound != Py_None && !is_integer(bound))
            return false;
    }
    return true;
}

/* The items of a plain key, as a tuple in which integers are Python's; None for any other key. */
FUNCTION(plain_key)
{
    PyObject *key = PyTuple_GetItem(args, 0);
    if (!key)
        return NULL;
    const bool several = PyTuple_Check(key);
    const Py_ssize_t count = several ? PyTuple_Size(key) : 1;
    PyObject *items = PyTuple_New(count);
    for (Py_ssize_t i = 0; items && i < count; i++) {
        PyObject *item = several ? PyTuple_GetItem(key, i) : key;
        if (!is_plain(item)) {
            Py_DECREF(items);
            return NONE;
        }
        item = is_integer(item) ? PyNumber_Index(item) : Py_NewRef(item);
        items = only_if(item && !PyTuple_SetItem(items, i, item), items);
    }
    return items;
}

/* A bound past int64 is as good as the nearest within it. */
static int64_t bound_of(PyObject *slice, int part)
{
    PyObject *bound = slice_part(slice, part);
    if (bound == Py_None || PyErr_Occurred())
        return TDB_OMITTED;
    const int64_t value = PyNumber_AsSsize_t(bound, NULL);
    return value == TDB_OMITTED ? value + 1 : value;
}

static tdb_index index_of(operands *all, PyObject *item)
{
    if (PyLong_Check(item))
        return (tdb_index){TDB_INDEX_AT, PyNumber_AsSsize_t(item, PyExc_IndexError)};
    if (PySlice_Check(item))
        return (tdb_index){TDB_INDEX_SLICE, bound_of(item, START), bound_of(item, STOP),
                           bound_of(item, STEP)};
    if (item == Py_None || item == Py_Ellipsis)
        return (tdb_index){item == Py_None ? TDB_INDEX_NEW : TDB_INDEX_REST};
    return (tdb_index){TDB_INDEX_ARRAY, .array = operand_of(all, item)};
}

bool subscript_of(operands *all, PyObject *tuple, subscript *result)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    result->count = 0;
    result->has_array = false;
    if (count > MOST_INDICES)
        return succeeded(tdb_fail(TDB_EINDEX, "%zd indices are too many for any tensor", count));
    for (; result->count < count && !PyErr_Occurred(); result->count++) {
        result->items[result->count] = index_of(all, PyTuple_GetItem(tuple, result->count));
        result->has_array |= result->items[result->count].kind == TDB_INDEX_ARRAY;
    }
    return !PyErr_Occurred();
}

PyMethodDef key_functions[] = {ENTRY(plain_key), {0}};
