#include "native/watcher.h"
#include "native/lock.h"
#include "native/statm.h"
#include "base/clock.h"
#include "base/threads.h"
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    MILLISECOND = 1000000,
    WHILE_CHANGING = 2 * MILLISECOND,
    WHILE_BUSY = 5 * MILLISECOND,
    SHORTEST_SLEEP = 4 * WHILE_BUSY,
    LONGEST_SLEEP = 2000 * MILLISECOND,
    SMALLEST_CHANGE = 256 << 10,
    /* As in descriptors.py: out of the way of the program's numbers. */
    DESCRIPTOR_ROOM = 48,
    USUAL_DESCRIPTOR_LIMIT = 1024,
};

enum { AWAKE, ASLEEP, STOPPING };

static struct {
    pid_t process; /* where the thread runs, or 0 */
    pid_t native_id;
    pthread_t thread;
    int mode; /* a futex */
    int64_t (*tell)(WatcherNews news, int64_t resident);
    int descriptor;
    struct stat file;
} watcher = {.descriptor = -1};

/* The program may have closed the descriptor, and reused its number. */
static bool
descriptor_is_ours(void)
{
    struct stat now;
    return fstat(watcher.descriptor, &now) == 0 && now.st_dev == watcher.file.st_dev &&
           now.st_ino == watcher.file.st_ino;
}

static void
close_descriptor(void)
{
    if (descriptor_is_ours()) {
        close(watcher.descriptor);
    }
    watcher.descriptor = -1;
}

static bool
open_descriptor(void)
{
    int low = statm_open(), lowest = Py_MIN(sysconf(_SC_OPEN_MAX), USUAL_DESCRIPTOR_LIMIT) - DESCRIPTOR_ROOM;
    watcher.descriptor = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, Py_MAX(lowest, 3));
    if (low >= 0) {
        close(low);
    }
    return fstat(watcher.descriptor, &watcher.file) == 0;
}

static void
wait_while(int mode, int64_t nanoseconds)
{
    struct timespec time = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    syscall(SYS_futex, &watcher.mode, FUTEX_WAIT_PRIVATE, mode, &time, NULL, 0);
}

static bool
change_mode(int from, int to)
{
    return __atomic_compare_exchange_n(&watcher.mode, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static void *
watch(void *Py_UNUSED(argument))
{
    native_thread.depth++;
    POKE(watcher.native_id, syscall(SYS_gettid));
    int64_t told = 0, cpu_ns = process_cpu_ns(), interval = WHILE_CHANGING, most = 1;
    for (int mode = AWAKE; PEEK(watcher.mode) != STOPPING;) {
        int64_t wait = mode == ASLEEP ? interval : Py_MIN(interval, most);
        wait_while(mode, wait);
        bool was_woken = mode == ASLEEP && !change_mode(ASLEEP, AWAKE);
        if (!descriptor_is_ours()) { /* the GIL's holder starts another watcher, with a new descriptor */
            POKE(watcher.mode, STOPPING);
            watcher.tell(RESIDENT_HAS_CHANGED, 0);
            break;
        }
        int64_t resident = statm_read(watcher.descriptor).total, now = process_cpu_ns();
        bool has_changed = llabs(resident - told) >= SMALLEST_CHANGE;
        bool is_busy = was_woken || now - cpu_ns > wait / 16;
        interval = has_changed ? WHILE_CHANGING : is_busy ? WHILE_BUSY : Py_MIN(4 * interval, LONGEST_SLEEP);
        mode = interval >= SHORTEST_SLEEP && change_mode(AWAKE, ASLEEP) ? ASLEEP : AWAKE;
        told = has_changed ? resident : told;
        cpu_ns = now;
        most = watcher.tell(has_changed      ? RESIDENT_HAS_CHANGED
                            : mode == ASLEEP ? WATCHER_WILL_SLEEP
                                             : RESIDENT_IS_STEADY,
                            resident);
    }
    return NULL;
}

void
watcher_wake(void)
{
    if (PEEK(watcher.mode) == ASLEEP && change_mode(ASLEEP, AWAKE)) {
        syscall(SYS_futex, &watcher.mode, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    }
}

bool
watcher_is_running(void)
{
    return watcher.process && PEEK(watcher.mode) != STOPPING;
}

static void
forget_after_fork(void)
{
    watcher.process = 0;
    close_descriptor();
}

bool
watcher_start(int64_t (*tell)(WatcherNews news, int64_t resident))
{
    static bool is_registered;
    is_registered = is_registered || pthread_atfork(NULL, NULL, forget_after_fork) == 0;
    watcher_stop();
    if (!is_registered || !open_descriptor()) {
        return false;
    }
    watcher.tell = tell;
    POKE(watcher.mode, AWAKE);
    sigset_t all, previous; /* the program's signals must go to the program's threads */
    sigfillset(&all);
    pthread_attr_t attributes; /* a small stack, since a program may limit its address space */
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    native_thread.depth++;
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    watcher.process = pthread_create(&watcher.thread, &attributes, watch, NULL) ? 0 : getpid();
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    native_thread.depth--;
    pthread_attr_destroy(&attributes);
    return watcher.process;
}

/* It keeps the GIL, which the watcher never waits for. */
void
watcher_stop(void)
{
    if (watcher.process == getpid()) {
        POKE(watcher.mode, STOPPING);
        syscall(SYS_futex, &watcher.mode, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
        native_thread.depth++;
        join_and_wait_until_gone(watcher.thread, &watcher.native_id);
        native_thread.depth--;
    }
    forget_after_fork();
}
