/* The C functions behind greenlet's `switch` and `throw` methods are wrapped. greenlet's own trace function
 * is not used because the program can see it, nor its C API because that can run finalizers. The wrappers
 * must keep working after they are removed, since a greenlet can stay suspended inside one indefinitely. */
#include "attribution/frames.h"
#include "hooks/greenlets.h"
#include "cpython/interpreter.h"
#include "cpython/lookups.h"

static PyObject *module_key, *switch_key, *throw_key;
static PyMethodDef *switch_method, *throw_method;
static PyCFunction original_switch, original_throw;
static bool is_installed;

static Awaiting *
before_switch(void)
{
    if (!holds_main_gil() || !is_installed) {
        return NULL;
    }
    PyThreadState *thread = attached_thread();
    Frame *frame = *current_frame_slot(thread);
    PyCodeObject *code = frame ? frame_code(frame) : NULL;
    if (code && code->co_flags & CO_COROUTINE) {
        return awaiting_begin(thread);
    }
    awaiting_suspend(thread);
    return NULL;
}

static PyObject *
after_switch(Awaiting *awaiting, PyObject *result)
{
    if (awaiting) {
        awaiting_end(awaiting);
    }
    return result;
}

static PyObject *
wrapped_switch(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    Awaiting *awaiting = before_switch();
    PyCFunctionWithKeywords original = (PyCFunctionWithKeywords)(void (*)(void))original_switch;
    return after_switch(awaiting, original(self, arguments, keywords));
}

static PyObject *
wrapped_throw(PyObject *self, PyObject *arguments)
{
    Awaiting *awaiting = before_switch();
    return after_switch(awaiting, original_throw(self, arguments));
}

int
greenlets_init(void)
{
    module_key = PyUnicode_InternFromString("greenlet");
    switch_key = PyUnicode_InternFromString("switch");
    throw_key = PyUnicode_InternFromString("throw");
    return module_key && switch_key && throw_key ? 0 : -1;
}

static PyMethodDef *
method_named(PyTypeObject *type, PyObject *name, int flags)
{
    PyObject *found = lookup_item(type->tp_dict, name);
    bool is_c_method = found && Py_IS_TYPE(found, &PyMethodDescr_Type);
    PyMethodDef *method = is_c_method ? ((PyMethodDescrObject *)found)->d_method : NULL;
    return method && method->ml_flags == flags ? method : NULL;
}

void
greenlet_hooks_install(void)
{
    PyObject *type = is_installed ? NULL : lookup_global(module_key, module_key);
    if (!type || !PyType_Check(type) || strcmp(((PyTypeObject *)type)->tp_name, "greenlet.greenlet")) {
        return;
    }
    switch_method = method_named((PyTypeObject *)type, switch_key, METH_VARARGS | METH_KEYWORDS);
    throw_method = method_named((PyTypeObject *)type, throw_key, METH_VARARGS);
    if (switch_method && throw_method) {
        original_switch = switch_method->ml_meth;
        original_throw = throw_method->ml_meth;
        switch_method->ml_meth = _PyCFunction_CAST(wrapped_switch);
        throw_method->ml_meth = wrapped_throw;
        is_installed = true;
    }
}

void
greenlet_hooks_remove(void)
{
    if (is_installed) {
        switch_method->ml_meth = original_switch;
        throw_method->ml_meth = original_throw;
        is_installed = false;
        awaiting_suspend_all();
    }
}
