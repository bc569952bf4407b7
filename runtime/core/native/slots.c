#include "native/slots.h"
#include "native/lock.h"
#include "base/map.h"
#include "base/vector.h"
#include <link.h>
#include <sys/auxv.h>

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, VARIABLE = R_X86_64_64 };
#elif defined(__aarch64__)
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, VARIABLE = R_AARCH64_ABS64 };
#else
enum { CALL_SLOT = -1, ADDRESS_SLOT = -2, VARIABLE = -3 }; /* no slot is found, and the profile says so */
#endif

enum { MAX_INTERCEPTIONS = 64, MAX_ATTEMPTS = 100 };

typedef struct {
    void **address;
    void *replaced;   /* what it held, while it holds a thunk */
    void *definition; /* the library's own function of that name, or NULL */
    uint8_t interception;
    uint32_t type;
} Slot;

typedef struct {
    const Library *library;
    uintptr_t start, end;
    uintptr_t read_only_start, read_only_end; /* the pages that the linker protected after relocating them */
    VECTOR(Slot) slots;
} Object;

typedef struct {
    unsigned long long loads, unloads;
} Changes;

/* This guards the rest. Nobody waits for it while the dynamic linker's lock may be held. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const Interception *interceptions;
static void *defaults[MAX_INTERCEPTIONS]; /* what the global scope has for each */
static Map objects;                       /* by the address of the program headers */
static Changes known;
static bool is_hooking, has_missed;
static size_t hooked_count;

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
    /* glibc has added the base to these, and musl has not. */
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
                Slot slot = {(void **)(base + entries[i].r_offset), NULL, definition, interception, type};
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
    /* Not the core itself, the dynamic linker, the kernel's own object, or a sanitizer's runtime. */
    bool is_spared = holds(object, &mutex) || holds(object, (void *)getauxval(AT_BASE)) ||
                     holds(object, (void *)getauxval(AT_SYSINFO_EHDR)) || strstr(info->dlpi_name ?: "", "san.so");
    if (dynamic && !is_spared) {
        find_slots(object, info, dynamic);
    }
    return object;
}

static void
forget_objects(void)
{
    MAP_EACH(item, &objects) {
        VECTOR_CLEAR(((Object *)item->value)->slots);
    }
    map_free_values(&objects);
}

/* ---- Writing them ---- */

/* The function that a call through the slot would reach, or NULL if that is not certain. */
static void *
target_of(const Object *object, const Slot *slot, void *value)
{
    void *usual = defaults[slot->interception];
    if (slot->type == VARIABLE) { /* the program may have given it a value of its own */
        return value == usual ? value : NULL;
    }
    if (slot->type == ADDRESS_SLOT || !holds(object, value) || value == slot->definition) {
        return value;
    }
    /* It leads to a stub, which would look the function up and overwrite the slot. In an executable that is
     * not position-independent, the global scope may answer with a jump through this very slot. */
    bool is_circular = holds(object, usual) && usual != slot->definition;
    return interceptions[slot->interception].is_versioned || is_circular ? NULL : usual;
}

/* What the slot should hold. */
static void *
wanted_in(const Object *object, Slot *slot, void *value)
{
    const Binding *binding = binding_of(value);
    if (!is_hooking) {
        void *replaced = slot->replaced;
        slot->replaced = NULL;
        return !binding ? value : replaced ? replaced : (void *)binding->target;
    }
    void *target = binding ? NULL : target_of(object, slot, value);
    if (!target) {
        return value;
    }
    void *thunk = thunk_for((Binding){interceptions[slot->interception].hook, (Target)target, object->library});
    has_missed |= !thunk || slot->replaced;
    slot->replaced = thunk ? value : NULL;
    return thunk ?: value;
}

static void
update(Object *object)
{
    void *pages = (void *)object->read_only_start;
    size_t size = object->read_only_end - object->read_only_start;
    bool is_unprotected = false;
    for (uint32_t i = 0; i < object->slots.count; i++) {
        Slot *slot = &object->slots.items[i];
        void *value = PEEK(*slot->address), *wanted = wanted_in(object, slot, value);
        if (wanted == value) {
            continue;
        }
        if ((uintptr_t)slot->address - object->read_only_start < size && !is_unprotected &&
            !(is_unprotected = mprotect(pages, size, PROT_READ | PROT_WRITE) == 0)) {
            has_missed = true;
            return;
        }
        __atomic_compare_exchange_n(slot->address, &value, wanted, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
        hooked_count += is_hooking;
    }
    if (is_unprotected) {
        mprotect(pages, size, PROT_READ);
    }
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
    Changes changes = {0};
    dl_iterate_phdr(read_changes, &changes);
    return changes;
}

/* No object can be unloaded while this runs. */
static int
update_if_settled(struct dl_phdr_info *info, size_t Py_UNUSED(size), void *Py_UNUSED(unused))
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

/* An object is listed before it is relocated, and must not be written to until it is. dladdr() waits for any
 * load that is under way, so what was listed before that call is ready after it. */
static void
update_all(void)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        Changes changes = changes_so_far();
        if (changes.loads != known.loads || changes.unloads != known.unloads) {
            dladdr(&mutex, &(Dl_info){0});
        }
        if (changes.unloads != known.unloads) { /* another library may lie where one was */
            forget_objects();
        }
        known = changes;
        if (!dl_iterate_phdr(update_if_settled, NULL)) {
            return;
        }
    }
    has_missed = true;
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

/* Another thread may have been in here. If so, what it left half made is dropped, and found again. */
static void
after_fork_in_child(void)
{
    if (pthread_mutex_trylock(&mutex)) {
        objects = (Map){0};
        pthread_mutex_init(&mutex, NULL);
    }
    else {
        pthread_mutex_unlock(&mutex);
    }
}

void
slots_hook(const Interception *wanted)
{
    enter();
    if (!interceptions) {
        pthread_atfork(NULL, NULL, after_fork_in_child);
        for (const Interception *at = interceptions = wanted; at->symbol; at++) {
            ASSERT(at - wanted < MAX_INTERCEPTIONS);
            defaults[at - wanted] = dlsym(RTLD_DEFAULT, at->symbol);
        }
        dlerror(); /* or the program would find the message about a missing one */
    }
    is_hooking = true;
    has_missed = false;
    hooked_count = 0;
    update_all();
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
    /* A library's constructor can get here with the dynamic linker's lock, which the holder may be waiting for. */
    if (pthread_mutex_trylock(&mutex) == 0) {
        native_thread.depth++;
        if (is_hooking && changes_so_far().loads != known.loads) {
            update_all();
        }
        leave();
    }
}

bool
slots_are_intact(void)
{
    enter();
    update_all();
    bool is_intact = !has_missed && hooked_count;
    leave();
    return is_intact;
}
