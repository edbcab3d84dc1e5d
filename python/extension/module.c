/* The module, its types and its errors. */
#include "binding.h"

#include <pthread.h>

PyTypeObject *store_type, *txn_type, *node_type;
static PyObject *exception_for;

bool succeeded(tdb_status status)
{
    if (PyErr_Occurred() || raise_from_source())
        return false;
    if (!status)
        return true;
    PyObject *error =
        PyObject_CallFunction(exception_for, "iiy", status, tdb_errdetail(), tdb_errmsg());
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}

PyObject *only_if(bool ok, PyObject *result)
{
    if (!ok)
        Py_CLEAR(result);
    return result;
}

void free_object(PyObject *self)
{
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

PyObject *import_from(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *value = imported ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return value;
}

static bool add_type(PyObject *module, PyTypeObject **type, const char *name, size_t size,
                     destructor dealloc)
{
    PyType_Slot slots[] = {{Py_tp_dealloc, __extension__(void *) dealloc}, {0}};
    PyType_Spec spec = {name, (int)size, 0, Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return (*type = (PyTypeObject *)PyType_FromSpec(&spec)) && !PyModule_AddType(module, *type);
}

FUNCTION(dtype_name)
{
    int dtype;
    return PyArg_ParseTuple(args, "i", &dtype) ? Py_BuildValue("z", tdb_dtype_name(dtype)) : NULL;
}

static PyObject *parameter_tuple(const tdb_parameter *p)
{
    const tdb_arg *arg = &p->fallback;
    PyObject *fallback = arg->kind == TDB_ARG_BOOL    ? PyBool_FromLong(arg->integer)
                         : arg->kind == TDB_ARG_INT   ? PyLong_FromLongLong(arg->integer)
                         : arg->kind == TDB_ARG_FLOAT ? PyFloat_FromDouble(arg->real)
                         : arg->kind == TDB_ARG_TEXT  ? PyUnicode_FromString(arg->text)
                                                      : Py_NewRef(Py_None);
    return Py_BuildValue("siiN", p->name, p->gathers_keywords ? 2 : p->gathers, p->optional,
                         fallback);
}

static bool collect_signature(void *functions, const tdb_signature *signature)
{
    if (!signature->gives_tensor && !signature->gives_tuple)
        return true;
    PyObject *parameters = PyList_New((Py_ssize_t)signature->count);
    PyObject *row = parameters ? Py_BuildValue("Oi", parameters, signature->gives_tuple) : NULL;
    bool ok = row && !PyDict_SetItemString(functions, signature->name, row);
    for (size_t i = 0; ok && i < signature->count; i++) {
        PyObject *item = parameter_tuple(&signature->parameters[i]);
        ok = item && !PyList_SetItem(parameters, (Py_ssize_t)i, item);
    }
    Py_XDECREF(parameters);
    Py_XDECREF(row);
    return ok;
}

FUNCTION(signatures)
{
    (void)args;
    PyObject *functions = PyDict_New();
    return only_if(functions && succeeded(tdb_signature_list(collect_signature, functions)),
                   functions);
}

static bool add_details(PyObject *module)
{
#define DETAIL(name) !PyModule_AddIntConstant(module, #name, TDB_DETAIL_##name)
    return DETAIL(NEEDS_SAMPLE) && DETAIL(NEEDS_MODE) && DETAIL(NEEDS_GROUP) &&
           DETAIL(NEEDS_APPEND) && DETAIL(NEEDS_UPDATE) && DETAIL(NEEDS_JOIN) &&
           DETAIL(NEEDS_ALONG);
#undef DETAIL
}

static bool prepare(PyObject *module)
{
    PyMethodDef *const tables[] = {
        source_functions,  store_functions,   txn_functions,    build_functions,   read_functions,
        write_functions,   catalog_functions, sparse_functions, key_functions,     part_functions,
        file_functions,    reader_functions,  handle_functions, several_functions, text_functions,
        dataset_functions, diff_functions,    batch_functions,  anndata_functions};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        if (PyModule_AddFunctions(module, tables[i]))
            return false;
    return (exception_for = import_from("tensordb._errors", "exception_for")) && prepare_keys() &&
           !PyModule_AddStringConstant(module, "VERSION", tdb_version()) && add_details(module) &&
           add_type(module, &store_type, "tensordb._core.Handle", sizeof(store_object),
                    store_dealloc) &&
           add_type(module, &txn_type, "tensordb._core.Txn", sizeof(txn_object), txn_dealloc) &&
           add_type(module, &node_type, "tensordb._core.Node", sizeof(node_object), node_dealloc);
}

PyMODINIT_FUNC PyInit__core(void);

PyMODINIT_FUNC PyInit__core(void)
{
    static PyMethodDef functions[] = {ENTRY(dtype_name), ENTRY(signatures), {0}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "tensordb._core", NULL, -1, functions};
    if (pthread_atfork(NULL, NULL, count_fork))
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    return only_if(module && prepare(module), module);
}
