/* The extension module `blocks`, which allocates exactly what it is told to and nothing else. Its plain C
 * functions can also be called through ctypes. */
#include <Python.h>
#include <atomic>
#include <dlfcn.h>
#include <malloc.h>
#include <array>
#include <new>
#include <pthread.h>
#include <semaphore.h>

namespace {

using std::nothrow;
constexpr std::align_val_t WIDE{64};

void *
from_posix_memalign(size_t size)
{
    void *block;
    return posix_memalign(&block, 64, size) ? nullptr : block;
}

const char *
text_of_length(size_t length)
{
    static char text[8192];
    memset(text, 'x', length);
    text[length] = '\0';
    return text;
}

void *volatile nothing; /* the compiler would turn realloc(NULL, n) into malloc(n) */
void *(*volatile malloc_in_variable)(size_t) = malloc;
void (*volatile free_in_variable)(void *) = free;

struct Form {
    const char *name;
    void *(*make)(size_t n);
    void (*drop)(void *p, size_t n);
};

/* clang-format off */
#define FORM(name, make, drop) {name, [](size_t n) -> void * { return make; }, [](void *p, size_t n) { drop; }}
#define CPP_FORMS(name, NEW, DELETE) \
    FORM(name, NEW(n), DELETE(p)), \
    FORM(name " sized", NEW(n), DELETE(p, n)), \
    FORM(name " nothrow", NEW(n, nothrow), DELETE(p, nothrow)), \
    FORM(name " aligned", NEW(n, WIDE), DELETE(p, WIDE)), \
    FORM(name " aligned sized", NEW(n, WIDE), DELETE(p, n, WIDE)), \
    FORM(name " aligned nothrow", NEW(n, WIDE, nothrow), DELETE(p, WIDE, nothrow))
const Form forms[] = {
    FORM("malloc", malloc(n), free(p)),
    FORM("calloc", calloc(n / 4, 4), free(p)),
    FORM("realloc", realloc(nothing, n), free(p)),
    FORM("reallocarray", reallocarray(nothing, n / 4, 4), free(p)),
    FORM("posix_memalign", from_posix_memalign(n), free(p)),
    FORM("aligned_alloc", aligned_alloc(64, n), free(p)),
    FORM("memalign", memalign(64, n), free(p)),
    FORM("valloc", valloc(n), free(p)),
    FORM("strdup", strdup(text_of_length(n - 1)), free(p)),
    FORM("strndup", strndup(text_of_length(n + 9), n - 1), free(p)),
    FORM("variable", malloc_in_variable(n), free_in_variable(p)),
    FORM("PyMem_RawMalloc", PyMem_RawMalloc(n), PyMem_RawFree(p)),
    FORM("PyMem_RawCalloc", PyMem_RawCalloc(n / 4, 4), PyMem_RawFree(p)),
    FORM("PyMem_RawRealloc", PyMem_RawRealloc(nullptr, n), PyMem_RawFree(p)),
    CPP_FORMS("new", operator new, operator delete),
    CPP_FORMS("new[]", operator new[], operator delete[]),
};
/* clang-format on */

const Form *
form_named(const char *name)
{
    const Form *form = forms;
    while (strcmp(form->name, name)) {
        form++;
    }
    return form;
}

/* The blocks that are live, newest last. The tests let one thread at a time change them. */
struct {
    void *address;
    size_t size;
    const Form *form;
} kept[50000];
size_t kept_count;

enum { RELEASE_GIL = 1, IN_THREAD = 2 };

template <typename Work>
void
perform(int how, Work work)
{
    PyThreadState *saved = how & RELEASE_GIL ? PyEval_SaveThread() : nullptr;
    if (how & IN_THREAD) {
        pthread_t thread;
        pthread_create(&thread, nullptr, [](void *work) { return (*(Work *)work)(), work; }, &work);
        sched_yield(); /* the thread may well finish before the wait for it begins */
        pthread_join(thread, nullptr);
    }
    else {
        work();
    }
    if (saved) {
        PyEval_RestoreThread(saved);
    }
}

sem_t gate;
std::atomic<int> at_gate;
pthread_t churners[2];
std::atomic<bool> is_churning;
std::atomic<long> damaged;

/* Every block is 64 bytes at first, and 128 after its resize. */
void *
churn(void *)
{
    while (is_churning) {
        char *block = (char *)memset(malloc(64), 7, 64);
        block = (char *)realloc(block, 128);
        damaged += block[0] != 7 || block[63] != 7;
        free(block);
        operator delete(operator new(64));
        sched_yield();
    }
    return nullptr;
}

} // namespace

extern "C" {

void
make(const char *name, int count, long size, int how)
{
    perform(how, [=] {
        const Form *form = form_named(name);
        for (int i = 0; i < count; i++) {
            kept[kept_count++] = {form->make(size), (size_t)size, form};
        }
    });
}

void
drop(int count, int how)
{
    perform(how, [=] {
        for (int i = 0; i < count; i++) {
            auto block = kept[--kept_count];
            block.form->drop(block.address, block.size);
        }
    });
}

/* Resizes the newest block. Returns 0 if that fails, or frees it. */
int
resize(long size)
{
    auto &block = kept[kept_count - 1];
    void *address = block.form == form_named("reallocarray") ? reallocarray(block.address, size / 4, 4)
                                                             : realloc(block.address, size);
    block.address = address ? address : block.address;
    kept_count -= !address && !size;
    return address != nullptr;
}

void
spike(int count, long size, int how)
{
    perform(how, [=] { make("malloc", count, size, 0), drop(count, 0); });
}

int
new_throws(void)
{
    try {
        nothing = operator new(PTRDIFF_MAX);
    }
    catch (const std::bad_alloc &) {
        return 1;
    }
    return 0;
}

/* What errno is after allocating and freeing, if it was EDOM before. */
int
errno_after(const char *name, long size)
{
    const Form *form = form_named(name);
    errno = EDOM;
    form->drop(form->make(size), size);
    return errno;
}

/* Makes blocks in a thread, and waits for it in a way that cannot be seen. */
void
make_unawaited(int count, long size)
{
    static std::atomic<bool> is_done;
    static int how_many;
    static long how_large;
    is_done = false, how_many = count, how_large = size;
    auto work = [](void *) -> void * {
        return make("malloc", how_many, how_large, 0), is_done = true, nullptr;
    };
    pthread_t thread;
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_detach(thread);
    while (!is_done) {
        sched_yield();
    }
}

void
wait_at_gate(void)
{
    at_gate++;
    while (sem_wait(&gate)) {
    }
    at_gate--;
}

int
count_at_gate(void)
{
    return at_gate;
}

void
open_gate(void)
{
    sem_post(&gate);
}

void
start_churning(void)
{
    is_churning = true;
    for (pthread_t &thread : churners) {
        pthread_create(&thread, nullptr, churn, nullptr);
    }
}

/* Returns how many blocks lost their contents. */
long
stop_churning(void)
{
    is_churning = false;
    for (pthread_t thread : churners) {
        pthread_join(thread, nullptr);
    }
    return damaged;
}

/* As OpenBLAS does, waits before each fork for a thread, which allocates. */
void
join_a_thread_before_forks(void)
{
    pthread_atfork([] { spike(1, 64, IN_THREAD); }, nullptr, nullptr);
}

/* Only this library's RUNPATH leads to the plugin. */
void *
open_plugin(const char *name)
{
    void *volatile library = dlopen(name, RTLD_LAZY); /* not a tail call, so this library is the caller */
    return library;
}

void *
look_up(void *library, const char *name)
{
    void *volatile found = dlsym(library, name); /* likewise */
    return found;
}

} // extern "C"

static PyObject *
module_make(PyObject *, PyObject *arguments)
{
    const char *name;
    int count, how = 0;
    long size;
    if (!PyArg_ParseTuple(arguments, "sil|i", &name, &count, &size, &how)) {
        return nullptr;
    }
    make(name, count, size, how);
    Py_RETURN_NONE;
}

static PyObject *
module_drop(PyObject *, PyObject *arguments)
{
    int count, how = 0;
    if (!PyArg_ParseTuple(arguments, "i|i", &count, &how)) {
        return nullptr;
    }
    drop(count, how);
    Py_RETURN_NONE;
}

static PyObject *
module_forms(PyObject *, PyObject *)
{
    PyObject *names = PyList_New(std::size(forms));
    for (size_t i = 0; i < std::size(forms); i++) {
        PyList_SET_ITEM(names, i, PyUnicode_FromString(forms[i].name));
    }
    return names;
}

PyMODINIT_FUNC
PyInit_blocks(void)
{
    static PyMethodDef methods[] = {{"make", module_make, METH_VARARGS},
                                    {"drop", module_drop, METH_VARARGS},
                                    {"forms", module_forms, METH_NOARGS},
                                    {}};
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "blocks", nullptr, -1, methods};
    sem_init(&gate, 0, 0);
    return PyModule_Create(&module);
}
