#define _GNU_SOURCE
#include "base/mapped_lock.h"
#include "base/pool.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

void *
mapped_lock_take(const char *path, off_t byte)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) {
        return NULL;
    }
    /* This sort of lock belongs to the open file, which lasts for as long as a mapping refers to it. */
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    void *mapping = fcntl(descriptor, F_OFD_SETLK, &lock)
                        ? MAP_FAILED
                        : OWN_CALL(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0));
    int error = errno;
    close(descriptor);
    errno = error;
    return mapping == MAP_FAILED ? NULL : mapping;
}

void
mapped_lock_drop(void *mapping)
{
    if (mapping) {
        OWN_CALL(munmap(mapping, 1));
    }
}

void
mapped_lock_keep_from_forks(void *mapping)
{
    OWN_CALL(madvise(mapping, 1, MADV_DONTFORK));
}
