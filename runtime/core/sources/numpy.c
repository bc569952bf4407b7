/* NumPy's array data bypasses Python's allocators. Its handler is a context variable, which other
 * threads would not see change, so the functions inside the default handler are wrapped instead. */
#include "sources/numpy.h"
#include "ledger/ledger.h"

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

/* NumPy may call without the GIL. Like its own calls to tracemalloc, these take it. */
#define WITH_GIL(statement)                          \
    do {                                             \
        PyGILState_STATE held = PyGILState_Ensure(); \
        statement;                                   \
        PyGILState_Release(held);                    \
    } while (0)

static void *
data_malloc(void *ctx, size_t size)
{
    void *block = original.malloc(ctx, size);
    WITH_GIL(ledger_note_buffer(block, size, ledger_context()));
    return block;
}

static void *
data_calloc(void *ctx, size_t count, size_t size)
{
    void *block = original.calloc(ctx, count, size);
    WITH_GIL(ledger_note_buffer(block, count * size, ledger_context()));
    return block;
}

static void *
data_realloc(void *ctx, void *old_block, size_t size)
{
    /* Under the GIL throughout, so that the old address is not reused before the ledger knows. */
    PyGILState_STATE held = PyGILState_Ensure();
    void *block = original.realloc(ctx, old_block, size);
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

static DataHandler *
find_default_handler(const char *module_name)
{
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    PyObject *names = module && PyModule_Check(module) ? PyModule_GetDict(module) : NULL;
    PyObject *api = names ? PyDict_GetItemString(names, "_ARRAY_API") : NULL;
    /* get_handler_name came with the handlers, in NumPy 1.22; older tables end before the slot. */
    if (!api || !PyCapsule_IsValid(api, NULL) || !PyDict_GetItemString(names, "get_handler_name")) {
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
    own_work_begin();
    DataHandler *handler = find_default_handler("numpy._core._multiarray_umath");
    handler = handler ? handler : find_default_handler("numpy.core._multiarray_umath");
    own_work_end();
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
