#define _GNU_SOURCE
#include "platform/process_copy.h"
#include "platform/mappings.h"
#include "platform/pages.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TICK_SECONDS = 1 };
enum { UNSHARE_AND_CLOSE = 2 }; /* CLOSE_RANGE_UNSHARE, which older headers lack */

static ProcessCopy settings;
static pid_t program_pid;

/* ---- In the copy ---- */

/* These use syscall(), because another profiler may have put hooks that take locks on libc's functions. */

void
process_copy_exit(void)
{
    for (;;) {
        syscall(SYS_exit_group, 0);
    }
}

void
process_copy_tick_every(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static void
protect_if_shared(Mapping mapping, void *own)
{
    if (mapping.sort == SHARED_MAPPING && mapping.start != (uintptr_t)own) {
        syscall(SYS_mprotect, mapping.start, mapping.end - mapping.start, (long)PROT_READ);
    }
}

void
process_copy_protect_shared(void *own)
{
    each_writable_mapping(protect_if_shared, own);
}

static void *
map(size_t size, long sharing)
{
    long flags = sharing | MAP_ANONYMOUS | MAP_NORESERVE;
    long address = syscall(SYS_mmap, NULL, size, (long)(PROT_READ | PROT_WRITE), flags, -1L, 0L);
    return address == -1 ? NULL : (void *)address;
}

void *
process_copy_map(size_t size)
{
    return map(size, MAP_PRIVATE);
}

void *
process_copy_map_shared(size_t size)
{
    return map(size, MAP_SHARED);
}

bool
process_copy_blank_page(uintptr_t address)
{
    long flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    return syscall(SYS_mmap, address & -page_size(), page_size(), (long)(PROT_READ | PROT_WRITE), flags, -1L,
                   0L) != -1;
}

void *
process_copy_remap(void *pages, size_t size, size_t new_size)
{
    long address = syscall(SYS_mremap, pages, size, new_size, (long)MREMAP_MAYMOVE);
    return address == -1 ? NULL : (void *)address;
}

void
process_copy_unmap(void *pages, size_t size)
{
    syscall(SYS_munmap, pages, size);
}

/* SIGALRM comes from the timer, and also as the signal of the parent's death. Linux sends the latter even
 * when only the thread that cloned has ended, as it does at a fork, so the parent's id is what shows that the
 * program is gone. */
static void
on_signal(int signal, siginfo_t *info, __attribute__((unused)) void *context)
{
    bool is_access = (signal == SIGSEGV || signal == SIGBUS) && info->si_code > 0;
    signal == SIGALRM ? settings.on_tick(getppid() != program_pid)
                      : settings.on_crash(is_access ? (uintptr_t)info->si_addr : 0);
}

/* The copy starts with all signals blocked, and shares the program's table of descriptors instead of copying
 * it. So the copy never has its own reference to a pipe, a socket or a lock, which would keep that open after
 * the program closed it. */
static void
leave_program(void)
{
#ifdef SYS_close_range /* without close_range the table stays shared, and is left alone */
    syscall(SYS_close_range, 0L, (long)UINT32_MAX, (long)UNSHARE_AND_CLOSE);
#endif
    prctl(PR_SET_NAME, settings.name);
    /* With huge pages, reading one unwritten word would make 2 MB around it look as if it were in memory. */
    prctl(PR_SET_THP_DISABLE, 1L, 0L, 0L, 0L);
    syscall(SYS_prlimit64, 0L, (long)RLIMIT_CORE, (uint64_t[]){0, 0}, NULL);

    const int handled[] = {SIGALRM, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    sigset_t unblocked;
    sigemptyset(&unblocked);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++) {
        struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_RESTART | SA_SIGINFO};
        sigaction(handled[i], &action, NULL);
        sigaddset(&unblocked, handled[i]);
    }
    prctl(PR_SET_PDEATHSIG, SIGALRM);
    setitimer(ITIMER_REAL, &(struct itimerval){{TICK_SECONDS, 0}, {0, 1}}, NULL);
    sigprocmask(SIG_UNBLOCK, &unblocked, NULL);
}

/* ---- In the program ---- */

/* After unshare(CLONE_NEWPID) the next child becomes init of the new namespace, and the namespace ends when
 * that child does. The copy must not be that child. */
const char *
process_copy_obstacle(void)
{
    struct stat own, children;
    bool changes_namespace =
        !stat("/proc/thread-self/ns/pid", &own) &&
        !lstat("/proc/thread-self/ns/pid_for_children", &children) &&
        (stat("/proc/thread-self/ns/pid_for_children", &children) || own.st_ino != children.st_ino);
    return changes_namespace ? "its children go to another PID namespace" : NULL;
}

/* If memory runs out, the kernel is to kill the copy and spare the program. */
static void
offer_to_oom_killer(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        (void)!write(descriptor, "1000", 4);
        close(descriptor);
    }
}

/* The flags name no exit signal, which is what hides the copy from SIGCHLD and from wait(). */
int
process_copy_start(const ProcessCopy *copy)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t parent = getpid();
#ifdef __s390__
    pid_t pid = syscall(SYS_clone, NULL, (long)CLONE_FILES, NULL, NULL, NULL);
#else
    pid_t pid = syscall(SYS_clone, (long)CLONE_FILES, NULL, NULL, NULL, NULL);
#endif
    if (!pid) {
        settings = *copy, program_pid = parent;
        leave_program();
        settings.run(settings.argument);
    }
    int error = errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (pid > 0) {
        offer_to_oom_killer(pid);
    }
    errno = error;
    return pid;
}

bool
process_copy_has_ended(int id, bool wait)
{
    pid_t reaped;
    while ((reaped = waitpid(id, NULL, __WALL | (wait ? 0 : WNOHANG))) < 0 && errno == EINTR) {
    }
    return reaped != 0;
}

void
process_copy_kill(int id)
{
    kill(id, SIGKILL);
}
