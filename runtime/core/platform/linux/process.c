#define _GNU_SOURCE
#include "platform/process.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

int
process_id(void)
{
    return getpid();
}

void *
process_find_symbol(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

bool
call_around_forks(bool *is_registered, void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return *is_registered = *is_registered || !(errno = pthread_atfork(before, in_parent, in_child));
}
