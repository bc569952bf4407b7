#include "cpython/lookups.h"

/* sys.modules is cached here because PyImport_GetModuleDict() aborts late in shutdown. By then this dict is
 * merely empty. */
static PyObject *modules;

PyObject *module_name_key, *module_file_key;

int
lookups_init(void)
{
    modules = Py_NewRef(PyImport_GetModuleDict());
    module_name_key = PyUnicode_InternFromString("__name__");
    module_file_key = PyUnicode_InternFromString("__file__");
    return module_name_key && module_file_key ? 0 : -1;
}

PyObject *
loaded_modules(void)
{
    return modules;
}

static bool
is_name(PyObject *key, PyObject *name)
{
    return key == name || (key && PyUnicode_Check(key) && !PyUnicode_Compare(key, name));
}

PyObject *
lookup_item(PyObject *dict, PyObject *name)
{
    if (!dict || !PyDict_Check(dict)) {
        return NULL;
    }
    /* Every key is exactly a str, so no __eq__ can run. */
    if (DK_IS_UNICODE(((PyDictObject *)dict)->ma_keys)) {
        return PyDict_GetItem(dict, name);
    }
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        if (is_name(key, name)) {
            return value;
        }
    }
    return NULL;
}

PyObject *
lookup_global(PyObject *module_name, PyObject *name)
{
    PyObject *module = lookup_item(modules, module_name);
    return module && PyModule_Check(module) ? lookup_item(PyModule_GetDict(module), name) : NULL;
}

/* Returns where the instance stores `name` if its class has that name in __slots__, or NULL. */
static PyObject **
slot_named(PyObject *object, PyObject *name)
{
    PyObject *classes = Py_TYPE(object)->tp_mro;
    for (Py_ssize_t i = 0; classes && i < PyTuple_GET_SIZE(classes); i++) {
        PyTypeObject *class = (PyTypeObject *)PyTuple_GET_ITEM(classes, i);
        PyObject *found = lookup_item(class->tp_dict, name);
        if (found && Py_IS_TYPE(found, &PyMemberDescr_Type) && PyDescr_TYPE(found) == class) {
            PyMemberDef *member = ((PyMemberDescrObject *)found)->d_member;
            return member->type == T_OBJECT_EX ? (PyObject **)((char *)object + member->offset) : NULL;
        }
    }
    return NULL;
}

PyObject *
lookup_attribute(PyObject *object, PyObject *name)
{
    PyObject **slot = slot_named(object, name);
    if (slot) {
        return *slot;
    }
    PyDictValues *values = instance_values(object);
    if (!values) {
        return lookup_item(instance_dict(object), name);
    }
    PyDictKeysObject *keys = ((PyHeapTypeObject *)Py_TYPE(object))->ht_cached_keys;
    for (Py_ssize_t i = 0; keys && i < keys->dk_nentries; i++) {
        if (is_name(shared_key_entries(keys)[i].me_key, name)) {
            return values->values[i];
        }
    }
    return NULL;
}
