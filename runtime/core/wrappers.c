#include "wrappers.h"
#include "hooks/cffi.h"
#include "hooks/greenlets.h"
#include "hooks/numpy.h"
#include "native/scheduler.h"
#include "native/slots.h"
#include "ledger/ledger.h"

typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *callable;
    PyObject *attributes;
    Role role;
} Wrapper;

static PyObject *
wrapper_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *names)
{
    Wrapper *wrapper = (Wrapper *)self;
    Role role = wrapper->role;
    Activity before = activity_now();
    int own_work = role == AS_OWN_WORK ? 1 : role == AS_PROGRAM ? -before.own_work : 0;
    bool is_import = role == AS_IMPORT && interpreter.layout_is_known && PyVectorcall_NARGS(count);
    ImportId import = is_import ? import_begin(arguments[0], before.import) : before.import;
    Activity undo = activity_add((Activity){own_work, import - before.import});
    Py_INCREF(self);
    PyObject *result = PyObject_Vectorcall(wrapper->callable, arguments, count, names);
    Py_DECREF(self);
    activity_add(undo);
    import_end(import, before.import);
    if (role == AS_IMPORT && result && ledger.on) {
        numpy_hooks_install();
        greenlet_hooks_install();
        if (is_counting_native) {
            slots_hook_new_libraries();
            cffi_hooks_install();
        }
    }
    return result;
}

/* Binds to an instance as the wrapped function would. The bound method counts as the profiler's own
 * allocation. */
static PyObject *
wrapper_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    if (!instance || instance == Py_None || !PyFunction_Check(((Wrapper *)self)->callable)) {
        return Py_NewRef(self);
    }
    Activity undo = activity_add((Activity){.own_work = 1}); /* on 3.11, allocating can start a collection */
    PyObject *method = PyMethod_New(self, instance);
    activity_add(undo);
    return method;
}

/* Name, docstring and the rest come from the wrapped callable. */
static PyObject *
wrapper_getattr(PyObject *self, PyObject *name)
{
    PyObject *callable = ((Wrapper *)self)->callable;
    if (!PyUnicode_CompareWithASCIIString(name, "__wrapped__")) {
        return Py_NewRef(callable);
    }
    if (PyUnicode_CompareWithASCIIString(name, "__doc__")) {
        PyObject *found = PyObject_GenericGetAttr(self, name);
        if (found || !PyErr_ExceptionMatches(PyExc_AttributeError)) {
            return found;
        }
        PyErr_Clear();
    }
    return PyObject_GetAttr(callable, name);
}

static PyObject *
wrapper_repr(PyObject *self)
{
    return PyObject_Repr(((Wrapper *)self)->callable);
}

/* Pickles by name, as a function does. */
static PyObject *
wrapper_reduce(PyObject *self, PyObject *Py_UNUSED(ignored))
{
    return PyObject_GetAttrString(self, "__qualname__");
}

static int
wrapper_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Wrapper *)self)->callable);
    Py_VISIT(((Wrapper *)self)->attributes);
    return 0;
}

static void
wrapper_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Py_DECREF(((Wrapper *)self)->callable);
    Py_XDECREF(((Wrapper *)self)->attributes);
    PyObject_GC_Del(self);
}

static PyMethodDef wrapper_methods[] = {{"__reduce__", wrapper_reduce, METH_NOARGS, NULL}, {0}};

PyTypeObject WrapperType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = MODULE_NAME ".Wrapper",
    .tp_basicsize = sizeof(Wrapper),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Wrapper, vectorcall),
    .tp_dictoffset = offsetof(Wrapper, attributes),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = wrapper_get,
    .tp_getattro = wrapper_getattr,
    .tp_repr = wrapper_repr,
    .tp_traverse = wrapper_traverse,
    .tp_dealloc = wrapper_dealloc,
    .tp_methods = wrapper_methods,
};

PyObject *
wrapper_new(PyObject *callable, Role role)
{
    Wrapper *wrapper = (Wrapper *)PyType_GenericAlloc(&WrapperType, 0);
    if (wrapper) {
        wrapper->vectorcall = wrapper_call;
        wrapper->callable = Py_NewRef(callable);
        wrapper->role = role;
    }
    return (PyObject *)wrapper;
}

PyObject *
call_between(PyObject *before, PyObject *function, PyObject *arguments, PyObject *keywords)
{
    PyObject *plan = PyObject_CallOneArg(before, arguments), *after, *result = NULL;
    if (plan && PyArg_ParseTuple(plan, "O!O", &PyTuple_Type, &arguments, &after)) {
        result = PyObject_Call(function, arguments, keywords);
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(PyObject_CallOneArg(after, result ? result : Py_None));
        /* Drops any error from `after`, so that the program gets its own result. */
        PyErr_Restore(type, value, traceback);
    }
    Py_XDECREF(plan);
    return result;
}

/* Runs a program as the interpreter would: with no frame above it, the whole recursion limit,
 * and an uncaught exception printed through sys.excepthook. Returns that exception's type, or
 * None. SystemExit passes through. */
PyObject *
run_as_main(PyObject *callable, PyObject *arguments)
{
    PyThreadState *thread = attached_thread();
    Frame *launcher = *current_frame_slot(thread);
    int depth = python_recursion_depth(thread);
    *current_frame_slot(thread) = bottom_frame(thread);
    *python_recursion_remaining(thread) += depth;
    Activity undo = activity_add((Activity){.own_work = -activity_now().own_work});

    PyObject *result = PyCode_Check(callable) ? PyEval_EvalCode(callable, PyTuple_GET_ITEM(arguments, 0),
                                                                PyTuple_GET_ITEM(arguments, 0))
                                              : PyObject_Call(callable, arguments, NULL);
    if (result) {
        Py_SETREF(result, Py_NewRef(Py_None));
    }
    else if (!PyErr_ExceptionMatches(PyExc_SystemExit)) {
        result = Py_NewRef(PyErr_Occurred());
        Activity printed = activity_add((Activity){.own_work = 1});
        PyErr_Print();
        activity_add(printed);
    }

    activity_add(undo);
    *python_recursion_remaining(thread) -= depth;
    *current_frame_slot(thread) = launcher;
    frames_catch_up_with_monitoring(thread);
    return result;
}
