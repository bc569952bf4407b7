/* NumPy's array data bypasses Python's allocators. NumPy keeps its current handler in a context variable, so
 * a new handler would not apply to other threads. The functions inside the default handler are wrapped
 * instead. */
#include "hooks/numpy.h"
#include "native/lock.h"
#include "ledger/events.h"
#include "cpython/lookups.h"

/* The index of PyDataMem_DefaultHandler in NumPy's table of C functions. */
enum { DEFAULT_HANDLER_SLOT = 306 };

typedef struct {
    void *ctx;
    void *(*malloc)(void *ctx, size_t size);
    void *(*calloc)(void *ctx, size_t count, size_t size);
    void *(*realloc)(void *ctx, void *block, size_t size);
    void (*free)(void *ctx, void *block, size_t size);
} DataAllocator;

typedef struct {
    char name[127];
    uint8_t version;
    DataAllocator allocator;
} DataHandler;

static DataHandler *wrapped;
static DataAllocator original;

/* NumPy may allocate without the GIL, so the wrappers take it, as NumPy's own calls to tracemalloc do. */
#define WITH_GIL(statement)                          \
    do {                                             \
        PyGILState_STATE held = PyGILState_Ensure(); \
        MARK_AS_HOOK();                              \
        statement;                                   \
        PyGILState_Release(held);                    \
    } while (0)

/* The default handler gets its blocks from malloc, whose hook must not count them again. */
#define ONCE(call) (native_thread.uncounted++, leave_uncounted(call))

static void *
leave_uncounted(void *block)
{
    native_thread.uncounted--;
    return block;
}

static void *
data_malloc(void *ctx, size_t size)
{
    void *block = ONCE(original.malloc(ctx, size));
    WITH_GIL(ledger_note_buffer(block, size, ledger_context()));
    return block;
}

static void *
data_calloc(void *ctx, size_t count, size_t size)
{
    void *block = ONCE(original.calloc(ctx, count, size));
    WITH_GIL(ledger_note_buffer(block, count * size, ledger_context()));
    return block;
}

static void *
data_realloc(void *ctx, void *old_block, size_t size)
{
    /* Hold the GIL throughout, so that no other thread can report a new block at the old address before the
     * ledger has seen the resize. */
    PyGILState_STATE held = PyGILState_Ensure();
    void *block = ONCE(original.realloc(ctx, old_block, size));
    ledger_note_resize(old_block, block, size, ledger_context());
    PyGILState_Release(held);
    return block;
}

static void
data_free(void *ctx, void *block, size_t size)
{
    if (block) {
        WITH_GIL(ledger_note_free(block));
    }
    original.free(ctx, block, size);
}

static PyObject *module_names[2], *api_key, *handler_name_key;

int
numpy_init(void)
{
    module_names[0] = PyUnicode_InternFromString("numpy._core._multiarray_umath");
    module_names[1] = PyUnicode_InternFromString("numpy.core._multiarray_umath");
    api_key = PyUnicode_InternFromString("_ARRAY_API");
    handler_name_key = PyUnicode_InternFromString("get_handler_name");
    return module_names[0] && module_names[1] && api_key && handler_name_key ? 0 : -1;
}

static DataHandler *
find_default_handler(PyObject *module_name)
{
    PyObject *api = lookup_global(module_name, api_key);
    /* Handlers and get_handler_name both came in NumPy 1.22. In older versions the table ends before
     * DEFAULT_HANDLER_SLOT. */
    if (!api || !PyCapsule_IsValid(api, NULL) || !lookup_global(module_name, handler_name_key)) {
        return NULL;
    }
    PyObject *capsule = *((PyObject ***)PyCapsule_GetPointer(api, NULL))[DEFAULT_HANDLER_SLOT];
    return PyCapsule_IsValid(capsule, "mem_handler") ? PyCapsule_GetPointer(capsule, "mem_handler") : NULL;
}

void
numpy_hooks_install(void)
{
    if (wrapped) {
        return;
    }
    DataHandler *handler = find_default_handler(module_names[0]);
    handler = handler ? handler : find_default_handler(module_names[1]);
    if (handler && handler->version == 1) {
        wrapped = handler;
        original = handler->allocator;
        handler->allocator = (DataAllocator){original.ctx, data_malloc, data_calloc, data_realloc, data_free};
    }
}

void
numpy_hooks_remove(void)
{
    if (wrapped) {
        wrapped->allocator = original;
        wrapped = NULL;
    }
}
