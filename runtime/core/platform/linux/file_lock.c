#define _GNU_SOURCE
#include "platform/file_lock.h"
#include "platform/own_calls.h"
#include "platform/pages.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

void *
file_lock_take(const char *path, int64_t byte)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) {
        return NULL;
    }
    /* An OFD lock belongs to the open file description, which lasts for as long as a mapping refers to it. So
     * the lock outlives close(). */
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    void *mapping = fcntl(descriptor, F_OFD_SETLK, &lock)
                        ? MAP_FAILED
                        : OWN_CALL(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0));
    int error = errno;
    close(descriptor);
    errno = error;
    return mapping == MAP_FAILED ? NULL : mapping;
}

void *
file_lock_take_global(int64_t key)
{
    return file_lock_take("/dev/zero", key);
}

void
file_lock_drop(void *mapping)
{
    if (mapping) {
        pages_unmap(mapping, 1);
    }
}

void
file_lock_keep_from_forks(void *mapping)
{
    pages_keep_from_forks(mapping, 1);
}
