#define _GNU_SOURCE
#include "base/mapped_file.h"
#include "base/memory.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, which older headers lack */

static size_t
in_pages(size_t size)
{
    size_t page = sysconf(_SC_PAGESIZE);
    return (size + page - 1) / page * page;
}

/* Passing the limit on a file's size raises SIGXFSZ, which ends a program that does not ignore it. */
static int
resize(const char *path, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
        errno = EFBIG;
        return -1;
    }
    return truncate(path, size);
}

/* Storing to a page that the disk has no room for raises SIGBUS, so room is taken now, when a failure is
 * only an error. Kernels before 5.14 do not know the advice, and need the file opened. */
static bool
take_disk_space(const char *path, char *bytes, size_t from, size_t to)
{
    if (madvise(bytes + from, to - from, POPULATE_WRITE) == 0) {
        return true;
    }
    if (errno != EINVAL) {
        errno = ENOSPC;
        return false;
    }
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) {
        return false;
    }
    int error = posix_fallocate(descriptor, from, to - from);
    close(descriptor);
    return !(errno = error);
}

bool
mapped_file_open(MappedFile *file, const char *path, size_t size)
{
    size = in_pages(size);
    int descriptor = resize(path, size) ? -1 : open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) {
        return false;
    }
    char *bytes = OWN_CALL(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    close(descriptor);
    if (bytes == MAP_FAILED) {
        return false;
    }
    char *copy = take_disk_space(path, bytes, 0, size) ? pool_alloc(NULL, strlen(path) + 1) : NULL;
    if (!copy) {
        OWN_CALL(munmap(bytes, size));
        return false;
    }
    *file = (MappedFile){strcpy(copy, path), bytes, size};
    return true;
}

bool
mapped_file_reserve(MappedFile *file, size_t size)
{
    if (size <= file->size) {
        return true;
    }
    size = in_pages(size + size / 4);
    /* An old size of 0 makes a second mapping, so the first is still there if anything fails. */
    char *bytes = resize(file->path, size) ? MAP_FAILED : mremap(file->bytes, 0, size, MREMAP_MAYMOVE);
    if (bytes == MAP_FAILED) {
        return false;
    }
    if (!take_disk_space(file->path, bytes, file->size, size)) {
        OWN_CALL(munmap(bytes, size));
        return false;
    }
    OWN_CALL(munmap(file->bytes, file->size));
    file->bytes = bytes;
    file->size = size;
    return true;
}

void
mapped_file_close(MappedFile *file)
{
    if (file->bytes) {
        OWN_CALL(munmap(file->bytes, file->size));
    }
    own_free(file->path);
    *file = (MappedFile){0};
}
