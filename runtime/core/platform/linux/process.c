#define _GNU_SOURCE
#include "platform/process.h"
#include "platform/linux/proc_files.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int
process_id(void)
{
    return getpid();
}

bool
process_is_fork(void)
{
    enum { FORKED_WITHOUT_EXEC = 0x40 }; /* the kernel's PF_FORKNOEXEC */
    char text[512];
    proc_read(0, "stat", text, sizeof text);
    const char *field = strrchr(text, ')'); /* the flags are the seventh field after the name */
    for (int i = 0; field && i < 7; i++) {
        field = strchr(field + 1, ' ');
    }
    return field && strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC;
}

bool
process_has_children(void)
{
    char name[32], text[2];
    snprintf(name, sizeof name, "task/%d/children", getpid());
    proc_read(0, name, text, sizeof text);
    return text[0];
}

bool
process_is_listed(int listed_id)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", listed_id);
    return access(path, F_OK) == 0 || errno != ENOENT;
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
