#include "native/slots.h"
#include "native/linux/library_list.h"
#include "native/lock.h"
#include "native/linux/lookup_order.h"
#include "base/map.h"
#include "base/vector.h"
#include "platform/process.h"
#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, VARIABLE = R_X86_64_64 };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, VARIABLE = R_AARCH64_ABS64 };
#else
/* No slot matches, and the profile says that malloc was missed. */
enum { CALL_SLOT = -1, ADDRESS_SLOT = -2, VARIABLE = -3 };
#endif

/* The first has room for the table in malloc_hooks.c. The second keeps update_all() from retrying for ever
 * while another thread keeps loading libraries. */
enum { MAX_INTERCEPTIONS = 64, MAX_ATTEMPTS = 100 };

typedef struct {
    void **address;
    void *thunk;      /* the thunk that was written to the slot, or NULL */
    void *replaced;   /* what the slot held before that */
    void *definition; /* the library's own function of that name, or NULL */
    uint8_t interception;
    bool is_unresolved; /* the slot was left unhooked, because its target was uncertain */
    uint32_t type;
} Slot;

typedef struct {
    const Library *library;
    uintptr_t start, end;
    uintptr_t read_only_start, read_only_end; /* the pages that the linker protected after relocating them */
    bool has_own_lookup_order;                /* as with RTLD_DEEPBIND */
    VECTOR(Slot) slots;
} Object;

typedef struct {
    unsigned long long loads, unloads;
} Changes;

/* Guards the variables below. A thread that holds this mutex must never wait long for the dynamic linker's
 * lock, because a library's constructor can reach this file while holding that lock. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const Interception *interceptions;
static void *defaults[MAX_INTERCEPTIONS]; /* each interception's address in the global scope */
static Map objects;                       /* by the address of the program headers */
static Changes known; /* while the linker's counts equal these, every listed library is fully relocated */
static unsigned long long hooked_loads; /* as of the last complete update */
static bool is_hooking, has_hooked, has_missed;
uint64_t library_unloads;

/* ---- Finding the slots ---- */

static int
interception_of(const char *symbol, LibrarySort sort)
{
    for (const Interception *at = interceptions; at->symbol; at++) {
        if (at->symbol[0] == symbol[0] && !strcmp(at->symbol, symbol)) {
            return at->is_wanted(sort) ? at - interceptions : -1;
        }
    }
    return -1;
}

static bool
is_writable(const struct dl_phdr_info *info, uintptr_t offset)
{
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        if (header->p_type == PT_LOAD && offset - header->p_vaddr < header->p_memsz) {
            return header->p_flags & PF_W && offset % sizeof(void *) == 0;
        }
    }
    return false;
}

static void
find_slots(Object *object, const struct dl_phdr_info *info, const ElfW(Dyn) * dynamic)
{
    uintptr_t values[DT_JMPREL + 1] = {0}, base = info->dlpi_addr, relative_count = 0;
    for (; dynamic->d_tag != DT_NULL; dynamic++) {
        if (dynamic->d_tag <= DT_JMPREL) {
            values[dynamic->d_tag] = dynamic->d_un.d_val;
        }
        relative_count = dynamic->d_tag == DT_RELACOUNT ? dynamic->d_un.d_val : relative_count;
    }
    /* glibc has already added the load address to these values, and musl has not. */
#define ADDRESS(tag) ((void *)(values[tag] < base ? values[tag] + base : values[tag]))
    const ElfW(Sym) *symbols = ADDRESS(DT_SYMTAB);
    const char *names = ADDRESS(DT_STRTAB);
    for (int table = 0; table < 2; table++) {
        const ElfW(Rela) *entries = ADDRESS(table ? DT_JMPREL : DT_RELA);
        size_t count = values[table ? DT_PLTRELSZ : DT_RELASZ] / sizeof *entries;
        for (size_t i = table ? 0 : relative_count; i < count; i++) {
            int type = ELF64_R_TYPE(entries[i].r_info);
            if ((type != CALL_SLOT && type != ADDRESS_SLOT && type != VARIABLE) || entries[i].r_addend) {
                continue;
            }
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entries[i].r_info)];
            int interception = interception_of(names + symbol->st_name, object->library->sort);
            if (interception >= 0 && is_writable(info, entries[i].r_offset)) {
                void *definition = symbol->st_shndx == SHN_UNDEF ? NULL : (void *)(base + symbol->st_value);
                Slot slot = {(void **)(base + entries[i].r_offset), .definition = definition,
                             .interception = interception, .type = type};
                has_missed |= VECTOR_PUSH(object->slots, slot) == NO_INDEX;
            }
        }
    }
#undef ADDRESS
}

static bool
holds(const Object *object, const void *address)
{
    return (uintptr_t)address - object->start < object->end - object->start;
}

static Object *
object_for(const struct dl_phdr_info *info)
{
    Object *object = (Object *)map_get(&objects, (uint64_t)info->dlpi_phdr);
    const Library *library = object ? NULL : library_at(info->dlpi_name ?: "");
    if (object || !library || !(object = map_put_new(&objects, (uint64_t)info->dlpi_phdr, sizeof *object))) {
        return object;
    }
    *object = (Object){.library = library, .start = UINTPTR_MAX};
    const ElfW(Dyn) *dynamic = NULL;
    uintptr_t page = sysconf(_SC_PAGESIZE);
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        uintptr_t start = info->dlpi_addr + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_LOAD) {
            object->start = Py_MIN(object->start, start), object->end = Py_MAX(object->end, end);
        }
        else if (header->p_type == PT_GNU_RELRO) {
            object->read_only_start = start & -page, object->read_only_end = end & -page;
        }
        else if (header->p_type == PT_DYNAMIC) {
            dynamic = (void *)start;
        }
    }
    /* Never hook the core itself, the dynamic linker, the vDSO, or a sanitizer's runtime. */
    bool is_spared = holds(object, &mutex) || holds(object, (void *)getauxval(AT_BASE)) ||
                     holds(object, (void *)getauxval(AT_SYSINFO_EHDR)) ||
                     strstr(info->dlpi_name ?: "", "san.so");
#ifdef __SANITIZE_THREAD__
    /* libc calls free while a thread is ending, when ThreadSanitizer can no longer run instrumented code on
     * that thread. */
    is_spared |= !strcmp(library->name, "libc");
#endif
    if (dynamic && !is_spared) {
        find_slots(object, info, dynamic);
        object->has_own_lookup_order = !looks_in_global_scope_first(dynamic);
    }
    return object;
}

/* The interpreter's record is kept. It cannot have been unloaded, and its remembered slots show whether
 * another tool has overwritten them. */
static bool
forget_unless_interpreter(uint64_t value)
{
    Object *object = (Object *)value;
    if (object->library->sort == INTERPRETER) {
        return false;
    }
    VECTOR_CLEAR(object->slots);
    own_free(object);
    return true;
}

/* ---- Writing the slots ---- */

/* Whether the slot is still unresolved: it leads to the library's own stub, which would look the function up
 * and then overwrite the slot. */
static bool
is_lazy(const Object *object, const Slot *slot, const void *value)
{
    return slot->type == CALL_SLOT && holds(object, value) && value != slot->definition;
}

/* The function that a call through the slot would reach, or NULL if that is not certain. */
static void *
target_of(const Object *object, const Slot *slot, void *value)
{
    void *usual = defaults[slot->interception];
    if (slot->type == VARIABLE) { /* the program may have assigned its own function to the variable */
        return value == usual ? value : NULL;
    }
    if (!is_lazy(object, slot, value)) {
        return value;
    }
    /* In an executable that is not position-independent, the global scope may resolve the symbol to the
     * executable's own stub, which jumps through this very slot. Using that as the target would loop for
     * ever. */
    bool is_circular = holds(object, usual) && usual != slot->definition;
    return interceptions[slot->interception].is_versioned || is_circular ? NULL : usual;
}

static void *
restored(Slot *slot, void *value)
{
    const Binding *binding = binding_of(value);
    void *original = !binding ? value : value == slot->thunk ? slot->replaced : (void *)binding->target;
    slot->thunk = NULL;
    slot->is_unresolved = false;
    return original;
}

static void *
hooked(const Object *object, Slot *slot, void *value)
{
    const Binding *binding = binding_of(value);
    if (binding) {
        if (value != slot->thunk) { /* the slot's record was rebuilt, or the program copied a thunk */
            slot->thunk = value, slot->replaced = (void *)binding->target;
        }
        has_hooked = true;
        return value;
    }
    void *target = target_of(object, slot, value);
    if (!target) {
        /* Leaving a wait or operator new unhooked loses no block, since operator new's own call of malloc is
         * still seen. So the slot counts as a possible miss only if the symbol's global address is inside
         * this same library. */
        slot->is_unresolved = slot->type == CALL_SLOT && holds(object, defaults[slot->interception]);
        return value;
    }
    void *thunk =
        thunk_for((Binding){interceptions[slot->interception].hook, (Target)target, object->library});
    has_missed |= !thunk || slot->is_unresolved || (slot->thunk && slot->type != VARIABLE);
    slot->thunk = thunk, slot->replaced = value;
    return thunk ?: value;
}

/* Whether the address is writable right now. The ELF headers cannot tell, since the program or another tool
 * may have changed the page's protection. So this asks the kernel, through a futex operation, to OR the word
 * with 0. That changes nothing, and returns an error where a real write would crash. */
static bool
can_write(void *address)
{
    int unused = 0;
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, NULL, address,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* The page that slots were last written in. */
typedef struct {
    void *start;
    bool is_writable, was_protected;
} Page;

static void
leave_page(Page page)
{
    if (page.was_protected) {
        mprotect(page.start, 1, PROT_READ);
    }
}

static bool
enter_page(Page *page, const Object *object, void **address)
{
    uintptr_t start = (uintptr_t)address & -(uintptr_t)sysconf(_SC_PAGESIZE);
    if ((void *)start != page->start) {
        leave_page(*page);
        *page = (Page){(void *)start, can_write(address), false};
        if (!page->is_writable && start >= object->read_only_start && start < object->read_only_end) {
            page->is_writable = page->was_protected = mprotect(page->start, 1, PROT_READ | PROT_WRITE) == 0;
        }
    }
    return page->is_writable;
}

/* Whether the library has its own lookup order and an unresolved slot. Only the dynamic linker knows where
 * that slot will lead, so it cannot be hooked. The library's other slots are then left alone too: a block
 * whose malloc is seen but whose free is not would look like a leak. */
static bool
must_be_left_alone(const Object *object)
{
    for (uint32_t i = 0; object->has_own_lookup_order && i < object->slots.count; i++) {
        if (is_lazy(object, &object->slots.items[i], PEEK(*object->slots.items[i].address))) {
            return true;
        }
    }
    return false;
}

static void
update(Object *object)
{
    if (must_be_left_alone(object)) {
        has_missed |= is_hooking;
        return;
    }
    Page page = {0};
    for (uint32_t i = 0; i < object->slots.count; i++) {
        Slot *slot = &object->slots.items[i];
        void *value = PEEK(*slot->address);
        void *wanted = is_hooking ? hooked(object, slot, value) : restored(slot, value);
        if (wanted == value) {
            continue;
        }
        if (enter_page(&page, object, slot->address)) {
            __atomic_compare_exchange_n(slot->address, &value, wanted, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST);
            has_hooked |= is_hooking;
        }
        else {
            has_missed = true;
        }
    }
    leave_page(page);
}

static int
read_changes(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *changes)
{
    *(Changes *)changes = (Changes){info->dlpi_adds, info->dlpi_subs};
    return 1;
}

static Changes
changes_so_far(void)
{
    Changes changes = known;
    library_list_each(read_changes, &changes);
    return changes;
}

/* A callback of library_list_each(), so no library can be unloaded while it runs. It stops the iteration if
 * libraries were loaded or unloaded since `known` was read. */
static int
update_unless_list_changed(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *Py_UNUSED(unused))
{
    if (info->dlpi_adds != known.loads || info->dlpi_subs != known.unloads) {
        return 1;
    }
    Object *object = object_for(info);
    if (object) {
        update(object);
    }
    has_missed |= !object;
    return 0;
}

static void
enter(void)
{
    native_thread.depth++;
    pthread_mutex_lock(&mutex);
}

static void
leave(void)
{
    pthread_mutex_unlock(&mutex);
    native_thread.depth--;
}

/* Hooks or restores the slots of every library. Returns false if the list of libraries could not be read.
 *
 * The linker lists a library before relocating it, and its slots must not be written until relocation is
 * done. dladdr() waits for any load that is under way, so every library that was listed before that call is
 * ready after it. */
static bool
update_all(void)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        Changes changes = changes_so_far();
        if (changes.loads != known.loads || changes.unloads != known.unloads) {
            pthread_mutex_unlock(&mutex);
            dladdr(&mutex, &(Dl_info){0});
            pthread_mutex_lock(&mutex);
        }
        if (changes.unloads != known.unloads) { /* a new library may now be at an unloaded one's address */
            map_remove_if(&objects, forget_unless_interpreter);
        }
        known = changes;
        POKE(library_unloads, known.unloads);
        int result = library_list_each(update_unless_list_changed, NULL);
        if (result == LIST_IS_BUSY) {
            return false;
        }
        if (result == 0) {
            hooked_loads = known.loads;
            return true;
        }
    }
    has_missed = true;
    return false;
}

void
slots_init(void)
{
    /* Hold the mutex across forks. Otherwise a child could inherit the linker's lock from a thread that was
     * inside this file, and could never load a library. */
    static bool is_registered;
    call_around_forks(&is_registered, enter, leave, leave);
    library_list_init();
    lookup_order_init();
}

void
slots_hook(const Interception *wanted)
{
    if (!interceptions) {
        for (const Interception *at = interceptions = wanted; at->symbol; at++) {
            ASSERT(at - wanted < MAX_INTERCEPTIONS);
            defaults[at - wanted] = dlsym(RTLD_DEFAULT, at->symbol);
        }
        dlerror(); /* clears the error, or the program's next dlerror() would report our lookup */
    }
    enter();
    is_hooking = true;
    has_hooked = has_missed = false;
    if (!update_all()) {
        has_missed = true;
    }
    leave();
}

void
slots_restore(void)
{
    enter();
    is_hooking = false;
    update_all();
    leave();
}

void
slots_hook_new_libraries(void)
{
    int saved_errno = errno;
    enter();
    if (is_hooking && changes_so_far().loads != hooked_loads && !update_all()) {
        has_missed = true;
    }
    leave();
    errno = saved_errno;
}

void *
slots_thunk_for_pointer(void *function, int count, const Library *library)
{
    for (int i = 0; function && i < count; i++) {
        if (function == defaults[i]) {
            int saved_errno = errno;
            enter();
            void *thunk = thunk_for((Binding){interceptions[i].hook, (Target)function, library});
            has_missed |= !thunk;
            leave();
            errno = saved_errno;
            return thunk ?: function;
        }
    }
    return function;
}

static int
visit_data(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *each)
{
    const Library *library = library_at(info->dlpi_name ?: "");
    uintptr_t image_start = UINTPTR_MAX;
    for (const ElfW(Phdr) *header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum; header++) {
        uintptr_t start = info->dlpi_addr + header->p_vaddr;
        image_start = header->p_type == PT_LOAD ? Py_MIN(image_start, start) : image_start;
        if (library && header->p_type == PT_LOAD && header->p_flags & PF_W) {
            bool is_own = (uintptr_t)&mutex - start < header->p_memsz;
            ((void (*)(LibraryData))each)(
                (LibraryData){is_own ? NULL : library, start, start + header->p_memsz, image_start});
        }
    }
    return 0;
}

void
each_library_data(void (*each)(LibraryData data))
{
    enter();
    library_list_each(visit_data, each);
    leave();
}

bool
slots_try_lock_libraries(void)
{
    if (pthread_mutex_trylock(&mutex)) {
        return false;
    }
    if (library_list_try_lock()) {
        return true;
    }
    pthread_mutex_unlock(&mutex);
    return false;
}

void
slots_unlock_libraries(void)
{
    library_list_unlock();
    pthread_mutex_unlock(&mutex);
}

void
slots_note_miss(void)
{
    has_missed = true;
}

bool
slots_are_intact(void)
{
    enter();
    /* A core that was built without optimization cannot hook dlsym, and so discovers most new libraries only
     * here, after missing their calls. */
    has_missed |= changes_so_far().loads != hooked_loads && !thunks_leave_no_frame();
    update_all();
    bool is_intact = !has_missed && has_hooked;
    leave();
    return is_intact;
}
