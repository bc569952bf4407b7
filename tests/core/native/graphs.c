/* An extension that builds any graph of malloc's blocks. Python knows a block by a number. The table of their
 * addresses is scrambled, so that it holds none of them. */
#include <Python.h>

static uintptr_t scrambled[4096];
static long count;
static void *variables[16];

static char *
block_numbered(long number)
{
    return (char *)~scrambled[number];
}

typedef struct {
    PyObject_HEAD
    void *pointer;
} Owner;

static PyObject *
owner_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    long number, offset = 0;
    Owner *owner =
        PyArg_ParseTuple(arguments, "l|l", &number, &offset) ? (Owner *)type->tp_alloc(type, 0) : NULL;
    if (owner) {
        owner->pointer = block_numbered(number) + offset;
    }
    return (PyObject *)owner;
}

/* Its own, since the walk tells a type's library by this function. */
static void
owner_dealloc(PyObject *owner)
{
    Py_TYPE(owner)->tp_free(owner);
}

static PyTypeObject OwnerType = {PyVarObject_HEAD_INIT(NULL, 0) "graphs.Owner", sizeof(Owner),
                                 .tp_new = owner_new, .tp_dealloc = owner_dealloc};

static PyObject *
block(PyObject *module, PyObject *size)
{
    enum { MOST_WRITTEN = 1 << 24 };
    long bytes = PyLong_AsLong(size);
    scrambled[count] = ~(uintptr_t)memset(malloc(bytes), 1, Py_MIN(bytes, MOST_WRITTEN));
    return PyLong_FromLong(count++);
}

/* point(block, word, target, offset); a block of -1 stands for the library's variables. */
static PyObject *
point(PyObject *module, PyObject *arguments)
{
    long from, word, to, offset = 0;
    if (!PyArg_ParseTuple(arguments, "lll|l", &from, &word, &to, &offset)) {
        return NULL;
    }
    (from < 0 ? variables : (void **)block_numbered(from))[word] = block_numbered(to) + offset;
    Py_RETURN_NONE;
}

/* refer(block, word, object, is_counted) */
static PyObject *
refer(PyObject *module, PyObject *arguments)
{
    long from, word;
    PyObject *object;
    int is_counted;
    if (!PyArg_ParseTuple(arguments, "llOp", &from, &word, &object, &is_counted)) {
        return NULL;
    }
    (from < 0 ? variables : (void **)block_numbered(from))[word] = is_counted ? Py_NewRef(object) : object;
    Py_RETURN_NONE;
}

static PyObject *
address(PyObject *module, PyObject *number)
{
    return PyLong_FromVoidPtr(block_numbered(PyLong_AsLong(number)));
}

/* Overwrites the addresses that earlier calls left on the stack. */
static PyObject *
scrub(PyObject *module, PyObject *unused)
{
    volatile char room[1 << 16];
    memset((char *)room, 0, sizeof room);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"block", block, METH_O},       {"point", point, METH_VARARGS},
                                {"refer", refer, METH_VARARGS}, {"address", address, METH_O},
                                {"scrub", scrub, METH_NOARGS},  {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "graphs", NULL, -1, methods};

PyMODINIT_FUNC
PyInit_graphs(void)
{
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddType(module, &OwnerType);
    return module;
}
