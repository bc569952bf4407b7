#include "native/linux/lookup_order.h"

#ifdef __GLIBC__
#include <dlfcn.h>
#include <gnu/lib-names.h>

/* glibc does not export a library's lookup scopes. They are an array in the private part of its link_map, and
 * each item points to a list inside some link_map. The global scope is the list inside the executable's
 * link_map. */
typedef struct {
    struct link_map **items;
    unsigned count;
} Scope;

enum { LINK_MAP_WORDS = 128 }; /* every glibc's link_map is larger than this, and has its scopes within it */

static struct link_map *executable;
static const Scope *global_scope; /* NULL if it was not found */
static size_t first_scope_word;

static bool
lies_inside(const struct link_map *map, const void *address)
{
    return (uintptr_t)address - (uintptr_t)(map + 1) < LINK_MAP_WORDS * sizeof(void *) - sizeof *map;
}

static struct link_map *
link_map_of(const char *name)
{
    struct link_map *map = NULL;
    void *handle = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (handle) {
        dlinfo(handle, RTLD_DI_LINKMAP, &map);
        dlclose(handle);
    }
    return map;
}

/* Finds where a link_map keeps its first scope. libc is loaded together with the executable, so both have the
 * global scope first. The search takes the first word that is equal in both and points into the executable's
 * link_map, since no earlier field does. */
void
lookup_order_init(void)
{
    executable = link_map_of(NULL);
    const struct link_map *libc = link_map_of(LIBC_SO);
    for (size_t i = 0; executable && libc && !global_scope && i < LINK_MAP_WORDS; i++) {
        const Scope *scope = ((const Scope **)executable)[i];
        if (scope == ((const Scope **)libc)[i] && lies_inside(executable, scope) && scope->count > 1) {
            global_scope = scope, first_scope_word = i;
        }
    }
    dlerror(); /* clears any error, or the program's next dlerror() would report it */
}

static bool
is_symbolic(const ElfW(Dyn) * dynamic)
{
    while (dynamic->d_tag != DT_NULL && dynamic->d_tag != DT_SYMBOLIC &&
           !(dynamic->d_tag == DT_FLAGS && dynamic->d_un.d_val & DF_SYMBOLIC)) {
        dynamic++;
    }
    return dynamic->d_tag != DT_NULL;
}

bool
looks_in_global_scope_first(const ElfW(Dyn) * dynamic)
{
    const struct link_map *map = global_scope ? executable : NULL;
    while (map && map->l_ld != dynamic) {
        map = map->l_next;
    }
    if (!map) {
        return false;
    }
    /* Linking with -Bsymbolic puts a scope with only the library itself ahead of the others. That is
     * harmless, since the library's calls to its own functions need no lookup. */
    const Scope *const *scopes = (const Scope *const *)map + first_scope_word;
    return scopes[0] == global_scope || (is_symbolic(dynamic) && scopes[1] == global_scope &&
                                         lies_inside(map, scopes[0]) && scopes[0]->count == 1);
}

#else /* musl has neither RTLD_DEEPBIND nor lazy binding */

void
lookup_order_init(void)
{
}

bool
looks_in_global_scope_first(const ElfW(Dyn) * Py_UNUSED(dynamic))
{
    return true;
}

#endif
