#define _GNU_SOURCE
#include "platform/process.h"
#include "platform/linux/proc_files.h"
#include "platform/resident_size.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool
process_handles_termination(void)
{
    struct sigaction action;
    return !sigaction(SIGTERM, NULL, &action) && action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

int
process_id(void)
{
    return getpid();
}

int
parent_process_id(void)
{
    return getppid();
}

/* The kernel tells a new program some addresses, which are random. A fork has the same ones as its parent. */
static bool
has_parents_addresses(void)
{
    char own[1024], parents[sizeof own];
    size_t size = proc_read(0, "auxv", own, sizeof own);
    return size && getppid() && proc_read(getppid(), "auxv", parents, sizeof parents) == size &&
           !memcmp(own, parents, size);
}

bool
process_is_fork(void)
{
    if (kernel_is_coarse()) { /* it shows no flags */
        return has_parents_addresses();
    }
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
    if (kernel_is_coarse()) { /* it lists no children, and these options leave any as they are */
        return !waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
    }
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
