#include "hooks/installation.h"
#include "hooks/cffi.h"
#include "hooks/greenlets.h"
#include "hooks/numpy.h"
#include "native/malloc_hooks.h"
#include "native/scheduler.h"
#include "ledger/pending.h"
#include "ledger/reuse_cache.h"

static bool in_chain;

static bool
is_tracemalloc_running(void)
{
    return PyTraceMalloc_Untrack(0, 0) != -2;
}

/* tracemalloc.stop() restores the allocators that it found when it started, which would remove any hook
 * installed after that. So while tracemalloc runs, our hooks go underneath it: its `ctx` pointers lead to the
 * allocators that it saved, and we replace those.
 *
 * Returns the saved allocator, or NULL unless tracemalloc is the outermost hook. */
static PyMemAllocatorEx *
saved_by_tracemalloc(PyMemAllocatorDomain domain)
{
    PyMemAllocatorEx memory, object;
    PyMem_GetAllocator(PYMEM_DOMAIN_MEM, &memory);
    PyMem_GetAllocator(PYMEM_DOMAIN_OBJ, &object);
    bool on_top = is_tracemalloc_running() && memory.ctx && memory.free == object.free &&
                  (char *)object.ctx - (char *)memory.ctx == 2 * sizeof(PyMemAllocatorEx);
    return !on_top ? NULL : domain == PYMEM_DOMAIN_MEM ? memory.ctx : object.ctx;
}

static PyMemAllocatorEx
allocator_of(PyMemAllocatorDomain domain)
{
    PyMemAllocatorEx allocator, *saved = saved_by_tracemalloc(domain);
    PyMem_GetAllocator(domain, &allocator);
    return saved ? *saved : allocator;
}

static void
set_allocator(PyMemAllocatorDomain domain, PyMemAllocatorEx allocator)
{
    PyMemAllocatorEx *saved = saved_by_tracemalloc(domain);
    if (saved) {
        *saved = allocator;
    }
    else {
        PyMem_SetAllocator(domain, &allocator);
    }
}

static bool
hooks_are_outermost(void)
{
    return allocator_of(PYMEM_DOMAIN_OBJ).malloc == object_hooks.malloc &&
           allocator_of(PYMEM_DOMAIN_MEM).malloc == memory_hooks.malloc;
}

static bool
test_allocation_comes_through(void)
{
    uint64_t before = ledger.general_events;
    own_work_begin();
    void *block = PyObject_Malloc(1);
    own_work_end();
    PyObject_Free(block);
    return ledger.general_events != before;
}

bool
hooks_verify_and_commit(void)
{
    if (!hooks_were_displaced && (hooks_are_outermost() || test_allocation_comes_through())) {
        pending_trust_allocator();
        if (!memory_exhausted) {
            ledger_commit();
        }
        return true;
    }
    hooks_were_displaced = true;
    ledger.pending.block = ledger.interrupted.block = NULL;
    return false;
}

void
hooks_install(void)
{
    hooks_were_displaced = false;
    ledger.free_block = object_hook_free;
    if (!in_chain || !test_allocation_comes_through()) {
        reuse_begin();
        object_allocator = allocator_of(PYMEM_DOMAIN_OBJ);
        memory_allocator = allocator_of(PYMEM_DOMAIN_MEM);
        /* A thread under another GIL may read the allocator while it is half written. Keeping `ctx` unchanged
         * makes any mixture of old and new fields work. */
        PyMemAllocatorEx object = object_hooks, memory = memory_hooks;
        object.ctx = object_allocator.ctx;
        memory.ctx = memory_allocator.ctx;
        set_allocator(PYMEM_DOMAIN_OBJ, object);
        set_allocator(PYMEM_DOMAIN_MEM, memory);
    }
    in_chain = true;
    pending_trust_allocator();
    numpy_hooks_install();
    greenlet_hooks_install();
}

/* While malloc is counted, the flagged_ wrappers below stand between our hooks and Python's allocators, which
 * are saved here. The wrappers set is_in_python_allocator, so that the hooks on malloc do not count the same
 * block again. */
static PyMemAllocatorEx plain_object_allocator, plain_memory_allocator;

#define FLAGGED(call)                         \
    if (UNLIKELY(!holds_main_gil())) {        \
        return call;                          \
    }                                         \
    bool was_inside = is_in_python_allocator; \
    is_in_python_allocator = true;            \
    void *block = call;                       \
    is_in_python_allocator = was_inside;      \
    return block;
#define DEFINE_FLAGGED(domain)                                                           \
    static void *flagged_##domain##_malloc(void *context, size_t size)                   \
    {                                                                                    \
        FLAGGED(plain_##domain##_allocator.malloc(context, size))                        \
    }                                                                                    \
    static void *flagged_##domain##_calloc(void *context, size_t count, size_t size)     \
    {                                                                                    \
        FLAGGED(plain_##domain##_allocator.calloc(context, count, size))                 \
    }                                                                                    \
    static void *flagged_##domain##_realloc(void *context, void *old_block, size_t size) \
    {                                                                                    \
        FLAGGED(plain_##domain##_allocator.realloc(context, old_block, size))            \
    }
#define USE_FLAGGED(domain)                                \
    plain_##domain##_allocator = domain##_allocator;       \
    domain##_allocator.malloc = flagged_##domain##_malloc; \
    domain##_allocator.calloc = flagged_##domain##_calloc; \
    domain##_allocator.realloc = flagged_##domain##_realloc;
DEFINE_FLAGGED(object)
DEFINE_FLAGGED(memory)

void
hooks_install_native(void)
{
    if (!is_counting_native) {
        USE_FLAGGED(object)
        USE_FLAGGED(memory)
        native_hooks_install();
        cffi_hooks_install();
    }
}

/* If another tool has hooked the allocators above ours, our hooks cannot be unlinked. They stay in the chain
 * and pass everything through. */
void
hooks_remove(void)
{
    native_hooks_remove();
    if (is_counting_native) {
        object_allocator = plain_object_allocator;
        memory_allocator = plain_memory_allocator;
    }
    cffi_hooks_remove();
    numpy_hooks_remove();
    greenlet_hooks_remove();
    reuse_release_all(&object_allocator);
    if (hooks_are_outermost()) {
        set_allocator(PYMEM_DOMAIN_OBJ, object_allocator);
        set_allocator(PYMEM_DOMAIN_MEM, memory_allocator);
        in_chain = false;
    }
}
