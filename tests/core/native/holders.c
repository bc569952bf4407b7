/* An extension that loses references, hides them, and has a tp_traverse that crashes or hangs. */
#include <Python.h>
#include <signal.h>

typedef struct {
    PyObject_HEAD
    PyObject *held;
    void *buffer;
} Box;

static PyObject *
box_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    Box *box = (Box *)type->tp_alloc(type, 0);
    box->held = Py_NewRef(PyTuple_GET_ITEM(arguments, 0));
    box->buffer = PyMem_Malloc(50000);
    return (PyObject *)box;
}

static pid_t program;

static int
faulty_traverse(PyObject *self, visitproc visit, void *argument)
{
    while (getpid() != program) {
        ((Box *)self)->held == Py_None ? pause() : raise(SIGSEGV);
    }
    return 0;
}

static PyTypeObject BoxType = {PyVarObject_HEAD_INIT(NULL, 0) "holders.Box", sizeof(Box), .tp_new = box_new};
static PyTypeObject FaultyType = {PyVarObject_HEAD_INIT(NULL, 0) "holders.Faulty", sizeof(Box),
                                  .tp_new = box_new, .tp_flags = Py_TPFLAGS_HAVE_GC,
                                  .tp_traverse = faulty_traverse};

static PyObject *
lose(PyObject *module, PyObject *object)
{
    Py_INCREF(object);
    Py_RETURN_NONE;
}

static PyObject *
take(PyObject *module, PyObject *size)
{
    memset(malloc(PyLong_AsLong(size)), 1, PyLong_AsLong(size));
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"lose", lose, METH_O}, {"take", take, METH_O}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "holders", NULL, -1, methods};

PyMODINIT_FUNC
PyInit_holders(void)
{
    PyObject *module = PyModule_Create(&definition);
    program = getpid();
    PyModule_AddType(module, &BoxType);
    PyModule_AddType(module, &FaultyType);
    return module;
}
