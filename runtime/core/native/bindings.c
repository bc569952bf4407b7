#include "native/bindings.h"
#include "base/hash.h"
#include "base/map.h"

/* Thunks are compiled in, so their number is fixed: EACH_BINDING below generates four octal digits' worth. */
enum { MAX_BINDINGS = 8 * 8 * 8 * 8 };

static Binding bindings[MAX_BINDINGS];
static size_t binding_count;
static Map thunks_by_hash, bindings_by_thunk, libraries;

/* clang-format off */
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
                       EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define TIMES_512(X, n) TIMES_64(X, n##0) TIMES_64(X, n##1) TIMES_64(X, n##2) TIMES_64(X, n##3) \
                        TIMES_64(X, n##4) TIMES_64(X, n##5) TIMES_64(X, n##6) TIMES_64(X, n##7)
/* Applies X to each index of `bindings`, as an octal number. */
#define EACH_BINDING(X) TIMES_512(X, 00) TIMES_512(X, 01) TIMES_512(X, 02) TIMES_512(X, 03) \
                        TIMES_512(X, 04) TIMES_512(X, 05) TIMES_512(X, 06) TIMES_512(X, 07)

static OUTLINED __attribute__((noipa)) Word
dispatch(Word a, Word b, Word c, Word d, unsigned index)
{
    /* A library reads its slot without a memory barrier, so this thread may see a new thunk before it sees
     * the thunk's binding. Wait until the binding is published. */
    while (UNLIKELY(__atomic_load_n(&binding_count, __ATOMIC_ACQUIRE) <= index)) {
    }
    return bindings[index].hook(a, b, c, d, &bindings[index]);
}

#define DEFINE_THUNK(n) \
    static __attribute__((no_sanitize("address", "thread", "undefined"))) \
    Word thunk_##n(Word a, Word b, Word c, Word d) { return dispatch(a, b, c, d, n); }
#define LIST_THUNK(n) thunk_##n,
EACH_BINDING(DEFINE_THUNK)
static const Target thunks[] = {EACH_BINDING(LIST_THUNK)};
/* clang-format on */

void *
thunk_for(Binding binding)
{
    uint64_t hash = hash_bytes(0, &binding, sizeof binding) | 1;
    void *thunk = (void *)map_get(&thunks_by_hash, hash);
    if (!thunk && binding_count < MAX_BINDINGS && map_make_room(&thunks_by_hash) &&
        map_make_room(&bindings_by_thunk)) {
        bindings[binding_count] = binding;
        thunk = (void *)thunks[binding_count];
        map_put(&thunks_by_hash, hash, (uint64_t)thunk);
        map_put(&bindings_by_thunk, (uint64_t)thunk, (uint64_t)&bindings[binding_count]);
        __atomic_store_n(&binding_count, binding_count + 1, __ATOMIC_RELEASE);
    }
    return thunk;
}

const Binding *
binding_of(const void *thunk)
{
    return thunk ? (Binding *)map_get(&bindings_by_thunk, (uint64_t)thunk) : NULL;
}

static OUTLINED Word
return_address(Word Py_UNUSED(a), Word Py_UNUSED(b), Word Py_UNUSED(c), Word Py_UNUSED(d))
{
    return (Word)__builtin_return_address(0);
}

static Word
pass_on(Word a, Word b, Word c, Word d, const Binding *binding)
{
    return binding->target(a, b, c, d);
}

bool
thunks_leave_no_frame(void)
{
    volatile Target targets[] = {return_address, (Target)thunk_for((Binding){pass_on, return_address, NULL})};
    Word found[2] = {0, 1};
    /* A loop, so that both calls have the same return address. */
    for (volatile int i = 0; i < 2 && targets[i]; i++) {
        found[i] = targets[i](0, 0, 0, 0);
    }
    return found[0] == found[1];
}

/* ---- Names ---- */

static const char *
after_last(const char *text, const char *sought)
{
    const char *found = NULL;
    for (const char *at = text; (at = strstr(at, sought)); at++) {
        found = at + strlen(sought);
    }
    return found;
}

/* Derives a library's short name from its path: `lxml.etree` from
 * site-packages/lxml/etree.cpython-314-x86_64-linux-gnu.so, and `libjpeg` from
 * site-packages/pillow.libs/libjpeg-8a13c6e0.so.62. */
static void
name_after(const char *path, char name[MAX_LIBRARY_NAME])
{
    const char *base = after_last(path, "/") ?: path, *start = after_last(path, "-packages/");
    if (!start || memchr(start, '.', base - start)) {
        start = base;
    }
    snprintf(name, MAX_LIBRARY_NAME, "%.*s", (int)(base + strcspn(base, ".") - start), start);
    char *hash = strrchr(name, '-');
    if (hash && strspn(hash + 1, "0123456789abcdef") == 8 && !hash[9]) {
        *hash = '\0';
    }
    for (char *at = name; *at; at++) {
        *at = *at == '/' ? '.' : *at & 0x80 ? '?' : *at;
    }
}

const Library *
library_at(const char *path)
{
    char name[MAX_LIBRARY_NAME];
    name_after(path, name);
    /* Two standard modules count as third parties, since they may wait for threads: ctypes runs other
     * libraries' code, and SQLite can sort in threads. */
    bool is_standard = strstr(path, "/lib-dynload/") && strcmp(name, "_ctypes") && strcmp(name, "_sqlite3");
    LibrarySort sort = !*path || !strncmp(name, "libpython3", 10) ? INTERPRETER
                       : is_standard                              ? STANDARD_MODULE
                                                                  : THIRD_PARTY;
    if (sort == INTERPRETER) {
        strcpy(name, "python");
    }
    uint64_t hash = hash_bytes(sort, name, strlen(name)) | 1;
    Library *library = (Library *)map_get(&libraries, hash);
    if (!library && (library = map_put_new(&libraries, hash, sizeof *library + strlen(name) + 1))) {
        library->id = libraries.used;
        library->sort = sort;
        strcpy(library->name, name);
    }
    return library;
}
