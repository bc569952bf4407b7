#include "native/linux/library_list.h"
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>

/* A tenth of a second is ample for an ordinary holder of the lock, and is all that a deadlock costs. */
enum { MAX_WAIT_NS = 100000000, SECOND = 1000000000 };

static pthread_mutex_t *list_lock; /* NULL if it is unknown */
static bool was_busy;

#ifdef __GLIBC__
/* glibc does not export the lock's address, so it is found by a search. The search nests SEARCH_DEPTH calls
 * of dl_iterate_phdr(), and then looks among the linker's variables for a recursive mutex that this thread
 * holds exactly that many times. */
typedef struct {
    char *start, *end;
    unsigned depth;
} Search;

enum { SEARCH_DEPTH = 3 };

static int
search_for_lock(struct dl_phdr_info *Py_UNUSED(info), size_t Py_UNUSED(size), void *argument)
{
    Search *search = argument;
    if (++search->depth < SEARCH_DEPTH) {
        return dl_iterate_phdr(search_for_lock, search);
    }
    pid_t self = syscall(SYS_gettid);
    for (char *at = search->start; at + sizeof *list_lock <= search->end; at += _Alignof(pthread_mutex_t)) {
        pthread_mutex_t *mutex = (pthread_mutex_t *)at;
        if (mutex->__data.__owner == self && mutex->__data.__count == SEARCH_DEPTH &&
            mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE) {
            list_lock = mutex;
        }
    }
    return 1;
}
#endif

void
library_list_init(void)
{
#ifdef __GLIBC__
    char *variables = dlsym(RTLD_DEFAULT, "_rtld_global");
    const ElfW(Sym) *symbol = NULL;
    if (!list_lock && variables && dladdr1(variables, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) &&
        symbol) {
        dl_iterate_phdr(search_for_lock, &(Search){variables, variables + symbol->st_size, 0});
    }
    dlerror(); /* clears the error, or the program's next dlerror() would report our lookup */
#endif
}

static bool
take_lock(void)
{
    if (pthread_mutex_trylock(list_lock) == 0) {
        return true;
    }
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (deadline.tv_nsec + MAX_WAIT_NS) / SECOND;
    deadline.tv_nsec = (deadline.tv_nsec + MAX_WAIT_NS) % SECOND;
    /* If the last attempt timed out, do not wait again, which would slow every import. The lock may be stuck
     * for good: a fork's child can inherit it from a thread that the child does not have. */
    return !was_busy && pthread_mutex_timedlock(list_lock, &deadline) == 0;
}

int
library_list_each(int (*visit)(struct dl_phdr_info *info, size_t size, void *argument), void *argument)
{
    if ((was_busy = list_lock && !take_lock())) {
        return LIST_IS_BUSY;
    }
    int result = dl_iterate_phdr(visit, argument);
    library_list_unlock();
    return result;
}

bool
library_list_try_lock(void)
{
#ifdef __GLIBC__
    return list_lock && pthread_mutex_trylock(list_lock) == 0;
#else
    return true;
#endif
}

void
library_list_unlock(void)
{
    if (list_lock) {
        pthread_mutex_unlock(list_lock);
    }
}
