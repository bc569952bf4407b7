/* cffi calls a C function through a pointer from dlsym, which is in no relocation slot, and with a libffi of
 * its own that cannot be hooked. So the call of the object that holds the pointer is wrapped instead. Without
 * this, a block that a library allocated and the program freed would seem to live for ever. */
#include "hooks/cffi.h"
#include "cpython/lookups.h"
#include "native/malloc_hooks.h"

/* The start of cffi's CDataObject. */
typedef struct {
    PyObject_HEAD
    PyObject *type;
    void *pointer;
} CData;

static PyTypeObject *wrapped;
static ternaryfunc original_call;
static PyObject *module_name, *type_name;

/* The object gets its own pointer back after the call, since it is compared and hashed by that. */
static PyObject *
call_counted(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    CData *function = (CData *)self;
    void *real = function->pointer, *counted = counted_version_of(real);
    if (counted == real) {
        return original_call(self, arguments, keywords);
    }
    function->pointer = counted;
    PyObject *result = original_call(self, arguments, keywords);
    function->pointer = real;
    return result;
}

int
cffi_init(void)
{
    module_name = PyUnicode_InternFromString("_cffi_backend");
    type_name = PyUnicode_InternFromString("_CDataBase");
    return module_name && type_name ? 0 : -1;
}

void
cffi_hooks_install(void)
{
    PyTypeObject *type = wrapped ? NULL : (PyTypeObject *)lookup_global(module_name, type_name);
    if (type && PyType_Check(type) && !(type->tp_flags & Py_TPFLAGS_HEAPTYPE) && type->tp_call &&
        (size_t)type->tp_basicsize >= sizeof(CData)) {
        wrapped = type;
        original_call = type->tp_call == call_counted ? original_call : type->tp_call;
        type->tp_call = call_counted;
    }
}

void
cffi_hooks_remove(void)
{
    if (wrapped && wrapped->tp_call == call_counted) {
        wrapped->tp_call = original_call;
    }
    wrapped = NULL;
}
