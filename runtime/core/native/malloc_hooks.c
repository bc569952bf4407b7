#include "native/malloc_hooks.h"
#include "native/accounts.h"
#include "native/heap_pages.h"
#include "native/lock.h"
#include "native/scheduler.h"
#include "native/slots.h"

/* A block of this size is flushed to the rows, and so to the journal, at once. Filling the block may be what
 * gets the process killed. */
enum { LARGE_BLOCK = 256 << 10 };

bool is_in_python_allocator;
static bool is_on; /* while false, a thunk that a library has kept passes straight through */

static bool
passes_through(void)
{
    return !PEEK(is_on) || native_thread.depth || own_calls;
}

static PyThreadState *
holder_of_main_gil(PyThreadState *attached)
{
    return attached && attached->interp == interpreter.main ? attached : NULL;
}

/* ---- Blocks ---- */

/* Returns the calling thread if it holds the GIL and may change the rows now, or NULL. */
static PyThreadState *
holder_outside_python_allocator(void)
{
    PyThreadState *holder = holder_of_main_gil(thread_if_attached());
    return holder && !is_in_python_allocator ? holder : NULL;
}

/* These two need the native lock. */
static void
flush_after_free(size_t size)
{
    flush_after_event(holder_outside_python_allocator(), size >= LARGE_BLOCK);
}

static OUTLINED void
note_release(size_t size)
{
    int saved_errno = errno;
    check_before_release(holder_outside_python_allocator(), size);
    errno = saved_errno;
}

/* Call this, and begin_resize(), before the block is really freed. Right afterwards, another thread can be
 * given the same address. */
HOT void
note_free(NativeThread *self, uintptr_t address)
{
    self->depth++;
    native_lock_take();
    NativeBlock block = block_table_take(address);
    bool is_simple = block.size < LARGE_BLOCK && can_defer_flush() && !thread_if_attached();
    if (UNLIKELY(block.size >= SMALLEST_FOLLOWED)) {
        note_release(block.size);
    }
    accounts_note_free(address, block);
    if (may_be_mapping(address) || (block.account && !is_simple)) {
        int saved_errno = errno;
        if (may_be_mapping(address)) {
            heap_pages_note_free(address);
        }
        if (block.account) {
            flush_after_free(block.size);
        }
        errno = saved_errno;
    }
    native_lock_release();
    self->depth--;
}

static Resized
begin_resize(uintptr_t address)
{
    int saved_errno = errno;
    native_lock();
    Resized old = accounts_begin_resize(address);
    if (may_be_mapping(address)) {
        heap_pages_note_free(address);
    }
    native_unlock();
    errno = saved_errno;
    return old;
}

/* Ends a resize that returned NULL. Either it failed, or it was asked for 0 bytes and freed the old block. */
static void
end_empty_resize(Resized old, bool is_freed)
{
    int saved_errno = errno;
    native_lock();
    accounts_end_resize(old, is_freed);
    if (is_counting_native && is_freed) {
        flush_after_free(old.block.size);
    }
    else if (is_counting_native) {
        heap_pages_note_block(old.address, old.block.size, false, true);
    }
    native_unlock();
    errno = saved_errno;
}

/* The general path for a new block. A block that another hook counts, such as one of Python's own, is added
 * only to the allocators' pages. */
static void
note_block(uintptr_t address, size_t size, Resized old, const Library *library, NativeCall call)
{
    PyThreadState *attached = thread_if_attached(), *holder = holder_of_main_gil(attached);
    bool is_counted = !native_thread.uncounted && holder == attached && !(holder && is_in_python_allocator);
    bool is_covered = heap_pages_covers(address, size);
    if (!is_counted && is_covered && !old.block.account) {
        return;
    }
    int saved_errno = errno;
    Origin origin = {.is_own_work = true};
    if (is_counted && holder && ledger.on && !memory_exhausted) {
        native_thread.depth++;
        origin.context = context_of_gil_holder(holder);
        origin.is_own_work = !origin.context;
        native_thread.depth--;
    }
    native_lock();
    accounts_end_resize(old, true);
    if (is_counting_native && !is_covered) {
        heap_pages_note_block(address, size, holder && activity_now().own_work, old.address);
    }
    if (is_counting_native && is_counted) {
        uint32_t account = accounts_note_block(address, size, old,
                                               holder ? origin : origin_without_gil(library), library, call);
        if (!holder && account) {
            native_thread.last = (typeof(native_thread.last)){library, account, native_epoch};
        }
        if (origin.context && library->sort == THIRD_PARTY) {
            scheduler_note_library_call(origin.context);
        }
        flush_after_event(holder, size >= LARGE_BLOCK);
    }
    native_unlock();
    errno = saved_errno;
}

static const Library *
library_to_name(const Binding *binding)
{
    const Library *library = native_thread.asking_library ?: binding->library;
    native_thread.asking_library = NULL;
    return library;
}

HOT Word
call_unhooked(Word a, Word b, Word c, const Binding *binding)
{
    native_thread.depth++;
    Word result = binding->target(a, b, c, 0);
    native_thread.depth--;
    return result;
}

/* A shortcut for a long call that allocates many small blocks without the GIL: gives the block the same
 * origin as the thread's last one. Returns false if the full note_block() is needed. */
HOT bool
note_like_last_block(NativeThread *self, uintptr_t address, size_t size, const Library *library)
{
    if (library != self->last.library || self->uncounted || thread_if_attached()) {
        return false;
    }
    native_lock_take();
    bool is_noted = self->last.epoch == native_epoch && can_defer_flush() && heap_pages_has_region(address) &&
                    accounts_note_small_block(address, size, self->last.account, THIS_CALL);
    native_lock_release();
    return is_noted;
}

HOT void
clear_if_small(Word block, size_t size)
{
    if (block && size <= LARGEST_CLEARED) {
        memset((void *)block, 0, size);
    }
}

HOT Word
allocate(Word a, Word b, size_t size, const Binding *binding)
{
    NativeThread *self = &native_thread;
    if (!PEEK(is_on) || self->depth || own_calls) {
        return binding->target(a, b, 0, 0);
    }
    const Library *library = self->asking_library ?: binding->library;
    self->asking_library = NULL;
    self->depth++;
    Word block = binding->target(a, b, 0, 0);
    clear_if_small(block, size);
    bool is_noted = !block || note_like_last_block(self, block, size, library);
    self->depth--;
    if (!is_noted) {
        note_block(block, size, (Resized){0}, library, THIS_CALL);
    }
    return block;
}

static Word
resize(Word old_block, Word b, Word c, size_t size, const Binding *binding)
{
    if (passes_through()) {
        return binding->target(old_block, b, c, 0);
    }
    const Library *library = library_to_name(binding);
    Resized old = old_block ? begin_resize(old_block) : (Resized){0};
    Word block = call_unhooked(old_block, b, c, binding);
    clear_if_small(old_block ? 0 : block, size);
    if (block) {
        note_block(block, size, old, library, THIS_CALL);
    }
    else if (old.block.account) {
        end_empty_resize(old, !size);
    }
    return block;
}

#define HOOK(name)                                                                           \
    static Word name(Word a, __attribute__((unused)) Word b, __attribute__((unused)) Word c, \
                     __attribute__((unused)) Word d, const Binding *binding)

HOOK(on_malloc)
{
    return allocate(a, 0, a, binding);
}

HOOK(on_calloc)
{
    return allocate(a, b, a * b, binding); /* if the product overflows, calloc fails and nothing is counted */
}

HOOK(on_aligned_alloc)
{
    return allocate(a, b, b, binding);
}

HOOK(on_realloc)
{
    return resize(a, b, 0, b, binding);
}

HOOK(on_reallocarray)
{
    size_t size;
    return resize(a, b, c, __builtin_mul_overflow(b, c, &size) ? SIZE_MAX : size, binding);
}

HOOK(on_posix_memalign)
{
    if (passes_through()) {
        return binding->target(a, b, c, 0);
    }
    const Library *library = library_to_name(binding);
    Word error = call_unhooked(a, b, c, binding);
    if ((int)error == 0 && *(Word *)a) {
        clear_if_small(*(Word *)a, c);
        note_block(*(Word *)a, c, (Resized){0}, library, THIS_CALL);
    }
    return error;
}

/* This also hooks operator delete. If that calls free in turn, the second hook finds the block already gone
 * from the table. */
HOOK(on_free)
{
    NativeThread *self = &native_thread;
    if (a && PEEK(is_on) && !self->depth && !own_calls) {
        note_free(self, a);
    }
    return binding->target(a, b, c, 0);
}

/* A private allocator gives its memory back with munmap, which may end a peak. Seeing a mapped
 * file before it goes also keeps its pages, which are in the kernel's high-water mark, from being taken for a
 * spike. */
HOOK(on_unmap)
{
    if (b >= LARGE_BLOCK && !passes_through()) {
        native_lock();
        note_release(b);
        native_unlock();
    }
    return binding->target(a, b, c, 0);
}

/* Calls a function, such as operator new or strdup, that usually calls malloc from inside another library.
 * The hook on that malloc then charges the block to the library that asked. If no such hook ran, as with
 * jemalloc's operator new or a sanitizer's strdup, *unnoted receives the library, and the caller must count
 * the block itself. */
static Word
call_on_behalf(Word a, Word b, Word c, const Binding *binding, const Library **unnoted)
{
    *unnoted = NULL;
    if (passes_through()) {
        return binding->target(a, b, c, 0);
    }
    native_thread.asking_library = native_thread.asking_library ?: binding->library; /* `new[]` calls `new` */
    Word block = binding->target(a, b, c, 0);
    *unnoted = native_thread.asking_library;
    native_thread.asking_library = NULL;
    return block;
}

HOOK(on_new)
{
    const Library *unnoted;
    Word block = call_on_behalf(a, b, c, binding, &unnoted);
    if (block && unnoted) {
        note_block(block, a, (Resized){0}, unnoted, THIS_CALL);
    }
    return block;
}

HOOK(on_strdup)
{
    const Library *unnoted;
    Word text = call_on_behalf(a, b, c, binding, &unnoted);
    if (text && unnoted) {
        note_block(text, strlen((char *)text) + 1, (Resized){0}, unnoted, THIS_CALL);
    }
    return text;
}

/* For PyMem_RawMalloc and its relatives. The result is never counted here, because Python's debugging
 * allocator returns an address inside the real block. Only the nested call of malloc counts it. */
HOOK(on_raw_python_call)
{
    const Library *unnoted;
    return call_on_behalf(a, b, c, binding, &unnoted);
}

/* ---- Waits ---- */

/* Returns the calling thread if it holds the GIL and its context can be looked up now, or NULL. */
static PyThreadState *
counted_holder(void)
{
    PyThreadState *holder = passes_through() ? NULL : holder_of_main_gil(thread_if_attached());
    return holder && ledger.on && !memory_exhausted && !is_in_python_allocator ? holder : NULL;
}

/* Returns whether the calling thread held the GIL, and so has become a waiter. */
static bool
begin_wait(const Library *library)
{
    PyThreadState *holder = counted_holder();
    if (!holder) {
        return false;
    }
    int saved_errno = errno;
    native_thread.depth++;
    Context *context = context_of_gil_holder(holder);
    native_lock();
    waiter_begin(context, library, holder->native_thread_id);
    accounts_note_wait(context);
    if (context && library->sort == THIRD_PARTY) {
        scheduler_note_library_call(context);
    }
    native_unlock();
    native_thread.depth--;
    errno = saved_errno;
    return true;
}

static void
end_wait(void)
{
    PyThreadState *holder = passes_through() ? NULL : holder_of_main_gil(thread_if_attached());
    if (holder) {
        int saved_errno = errno;
        native_lock();
        flush_after_wait(holder, waiter_end());
        native_unlock();
        errno = saved_errno;
    }
}

HOOK(on_new_thread)
{
    PyThreadState *holder = counted_holder();
    if (holder) {
        int saved_errno = errno;
        native_thread.depth++;
        Context *context = context_of_gil_holder(holder);
        native_lock();
        accounts_note_new_thread(context);
        native_unlock();
        native_thread.depth--;
        errno = saved_errno;
    }
    return binding->target(a, b, c, d);
}

HOOK(on_release_of_gil)
{
    begin_wait(binding->library);
    return binding->target(a, 0, 0, 0);
}

HOOK(on_return_to_gil)
{
    binding->target(a, 0, 0, 0);
    end_wait();
    return 0;
}

HOOK(on_wait)
{
    bool is_waiter = begin_wait(binding->library);
    Word result = binding->target(a, b, c, d);
    if (is_waiter) {
        end_wait();
    }
    return result;
}

/* Hooks newly loaded libraries. A library that was loaded with dlopen cannot be used until dlsym has found a
 * symbol in it, so this is early enough.
 *
 * The real function must be reached by a tail call, and dlopen is not hooked at all. Both functions behave
 * according to the library that their return address is in (dlopen for RUNPATH, dlsym for RTLD_NEXT), so a
 * frame of ours would change their result. */
HOOK(on_dlsym)
{
    if (!passes_through()) {
        slots_hook_new_libraries();
    }
    return binding->target(a, b, 0, 0);
}

enum { MALLOC_FUNCTIONS = 14 }; /* the first entries of `interceptions`, up to strndup */

/* ctypes calls malloc through a pointer from dlsym, which is in no relocation slot. So the pointer is swapped
 * for a thunk as it passes through libffi. */
HOOK(on_ffi_call)
{
    Word function =
        passes_through() ? b : (Word)slots_thunk_for_pointer((void *)b, MALLOC_FUNCTIONS, binding->library);
    return binding->target(a, function, c, d);
}

void *
counted_version_of(void *function)
{
    static const Library cffi = {.id = UINT16_MAX, .sort = THIRD_PARTY, .name = "_cffi_backend"};
    return passes_through() ? function : slots_thunk_for_pointer(function, MALLOC_FUNCTIONS, &cffi);
}

/* ---- Which functions are hooked, and in which libraries ---- */

static bool
everywhere(LibrarySort Py_UNUSED(sort))
{
    return true;
}

static bool
in_extensions(LibrarySort sort)
{
    return sort != INTERPRETER;
}

static bool
in_third_parties(LibrarySort sort)
{
    return sort == THIRD_PARTY;
}

/* Hooking dlsym is safe if the hook leaves no frame. It is also safe in the interpreter, which always passes
 * a real handle, for which the caller's identity does not matter. */
static bool
wherever_dlsym_is_safe(LibrarySort sort)
{
    return sort == INTERPRETER || thunks_leave_no_frame();
}

/* clang-format off */
#define NEW(name) {name, on_new, everywhere, false}, {name "RKSt9nothrow_t", on_new, everywhere, false}
#define DELETE(name) {name, on_free, everywhere, false}
#define DELETES(name) DELETE(name), DELETE(name "m"), DELETE(name "RKSt9nothrow_t"), \
    DELETE(name "St11align_val_t"), DELETE(name "mSt11align_val_t"), \
    DELETE(name "St11align_val_tRKSt9nothrow_t")

static const Interception interceptions[] = {
    {"malloc", on_malloc, everywhere, false},
    {"valloc", on_malloc, everywhere, false},
    {"pvalloc", on_malloc, everywhere, false},
    {"calloc", on_calloc, everywhere, false},
    {"realloc", on_realloc, everywhere, false},
    {"reallocarray", on_reallocarray, everywhere, false},
    {"aligned_alloc", on_aligned_alloc, everywhere, false},
    {"memalign", on_aligned_alloc, everywhere, false},
    {"posix_memalign", on_posix_memalign, everywhere, false},
    {"free", on_free, everywhere, false},
    {"free_sized", on_free, everywhere, false},
    {"free_aligned_sized", on_free, everywhere, false},
    {"strdup", on_strdup, everywhere, false},
    {"strndup", on_strdup, everywhere, false},
    NEW("_Znwm"), NEW("_Znam"), NEW("_ZnwmSt11align_val_t"), NEW("_ZnamSt11align_val_t"),
    DELETES("_ZdlPv"), DELETES("_ZdaPv"),
    {"munmap", on_unmap, in_extensions, false},
    {"PyMem_RawMalloc", on_raw_python_call, in_extensions, false},
    {"PyMem_RawCalloc", on_raw_python_call, in_extensions, false},
    {"PyMem_RawRealloc", on_raw_python_call, in_extensions, false},
    {"PyEval_SaveThread", on_release_of_gil, in_extensions, false},
    {"PyEval_RestoreThread", on_return_to_gil, in_extensions, false},
    {"pthread_create", on_new_thread, in_third_parties, false},
    {"pthread_join", on_wait, in_third_parties, false},
    {"pthread_barrier_wait", on_wait, in_third_parties, false},
    {"pthread_cond_wait", on_wait, in_third_parties, true},
    {"pthread_cond_timedwait", on_wait, in_third_parties, true},
    {"pthread_cond_clockwait", on_wait, in_third_parties, true},
    {"sem_wait", on_wait, in_third_parties, true},
    {"GOMP_parallel", on_wait, in_third_parties, true},
    {"ffi_call", on_ffi_call, in_third_parties, true},
    {"dlsym", on_dlsym, wherever_dlsym_is_safe, false},
    {0},
};
/* clang-format on */

static void
after_fork_in_child(bool was_interrupted)
{
    waiters_keep_only_own();
    if (was_interrupted) {
        accounts_abandon();
        heap_pages_abandon();
        slots_note_miss();
    }
}

void
native_hooks_install(void)
{
    native_lock_call_in_child(after_fork_in_child);
    scheduler_begin_native();
    POKE(is_on, true);
    slots_hook(interceptions);
}

void
native_hooks_remove(void)
{
    if (PEEK(is_on)) {
        POKE(is_on, false);
        slots_restore();
    }
}
