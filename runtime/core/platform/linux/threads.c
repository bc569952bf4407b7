#define _GNU_SOURCE
#include "platform/threads.h"
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

_Static_assert(sizeof(pthread_mutex_t) <= sizeof(Mutex), "a Mutex holds a pthread_mutex_t");

static void *
run_thread(void *argument)
{
    OwnThread *thread = argument;
    POKE(thread->native_id, syscall(SYS_gettid));
    thread->run();
    return NULL;
}

bool
own_thread_start(OwnThread *thread, void (*run)(void), size_t stack_size)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (stack_size) {
        pthread_attr_setstacksize(&attributes, stack_size);
    }
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    thread->run = run;
    pthread_t handle = 0;
    int error = pthread_create(&handle, &attributes, run_thread, thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    thread->handle = (uintptr_t)handle;
    thread->process = error ? 0 : getpid();
    return !(errno = error);
}

/* pthread_join() can return just before the kernel stops listing the thread, and a fork or an unshare that
 * came next would still see it. So this polls for the thread's id, a bounded number of times in case the id
 * is reused. */
void
own_thread_join(OwnThread *thread)
{
    pthread_join((pthread_t)thread->handle, NULL);
    for (int i = 0; i < 100000 && syscall(SYS_tgkill, getpid(), thread->native_id, 0) == 0; i++) {
        sched_yield();
    }
}

bool
has_other_threads(void)
{
    struct stat status; /* /proc/self/task has two links, plus one for each thread */
    return stat("/proc/self/task", &status) == 0 && status.st_nlink > 3;
}

void
find_stack_bounds(void **lowest, size_t *size)
{
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, lowest, size);
        pthread_attr_destroy(&attributes);
    }
}

void
wait_while_equal(int *word, int value, int64_t nanoseconds)
{
    struct timespec time = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &time, NULL, 0);
}

void
wake_waiter(int *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void
mutex_lock(Mutex *mutex)
{
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

bool
mutex_try_lock(Mutex *mutex)
{
    return pthread_mutex_trylock((pthread_mutex_t *)mutex) == 0;
}

void
mutex_unlock(Mutex *mutex)
{
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void
condition_wake_all(Mutex *mutex, void *condition)
{
    mutex_lock(mutex);
    pthread_cond_broadcast(condition);
    mutex_unlock(mutex);
}

void
mutex_and_condition_reset(Mutex *mutex, void *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC); /* the clock by which CPython times its waits */
    pthread_cond_init(condition, &attributes);
    pthread_mutex_init((pthread_mutex_t *)mutex, NULL);
}
