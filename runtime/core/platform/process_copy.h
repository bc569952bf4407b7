/* A copy of the process that the program does not notice, in which the heap walker runs.
 *
 * The program gets no SIGCHLD for the copy, its wait() does not see the copy, and no fork handler runs. The
 * copy has only the calling thread, so any lock that another thread held stays locked in it for ever. */
#ifndef APROF_PLATFORM_PROCESS_COPY_H
#define APROF_PLATFORM_PROCESS_COPY_H

#include "platform/compiler.h"

typedef struct {
    const char *name;            /* what ps shows */
    void (*run)(void *argument); /* must end with process_copy_exit() */
    void *argument;
    /* These two are called from signal handlers. The first is given the address that could not be
     * accessed, or 0, and the access is repeated if it returns. The second is called about once a second. */
    void (*on_crash)(uintptr_t address);
    void (*on_tick)(bool is_orphaned);
} ProcessCopy;

/* ---- In the program ---- */

const char *process_copy_obstacle(void);         /* why starting a copy would harm the program, or NULL */
int process_copy_start(const ProcessCopy *copy); /* its process id, or -1 with errno set */
bool process_copy_has_ended(int id, bool wait);  /* reaps it if so; after that, `id` must not be used */
void process_copy_kill(int id);

/* ---- In the copy. These take no lock, whatever another tool has hooked. ---- */

_Noreturn void process_copy_exit(void);
void process_copy_tick_every(long microseconds); /* less than a second */

/* Makes a write to any shared mapping but `own` a crash, so that no code in the copy can affect the program.
 */
void process_copy_protect_shared(void *own);

bool process_copy_blank_page(uintptr_t address); /* puts a page of zeros in place of the one there */

/* Like pages_map(), pages_map_shared(), pages_remap() and pages_unmap(). */
void *process_copy_map(size_t size);
void *process_copy_map_shared(size_t size);
void *process_copy_remap(void *pages, size_t size, size_t new_size);
void process_copy_unmap(void *pages, size_t size);

#endif
