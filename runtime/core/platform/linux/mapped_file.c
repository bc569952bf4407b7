#define _GNU_SOURCE
#include "platform/mapped_file.h"
#include "platform/own_calls.h"
#include "platform/pages.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { TMPFS = 0x01021994, LARGEST_PIECE = 256 << 10 };
enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, which older headers lack */

/* Growing a file past RLIMIT_FSIZE raises SIGXFSZ, which would kill a program that does not ignore that
 * signal. So the limit is checked first. */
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

/* Writing to a mapped page for which the disk has no room raises SIGBUS. Disk space is therefore reserved
 * now, while a full disk is only an error code. Kernels before 5.14 lack MADV_POPULATE_WRITE, and there the
 * file is opened for posix_fallocate() instead. */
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
    size = round_up_to_pages(size);
    int descriptor = resize(path, size) ? -1 : open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) {
        return false;
    }
    char *bytes = OWN_CALL(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    close(descriptor);
    if (bytes == MAP_FAILED) {
        return false;
    }
    if (!take_disk_space(path, bytes, 0, size)) {
        pages_unmap(bytes, size);
        return false;
    }
    strcpy(file->path, path); /* it fits, or truncate() would have failed with ENAMETOOLONG */
    struct statfs system;
    file->is_in_memory = statfs(path, &system) == 0 && system.f_type == TMPFS;
    file->bytes = bytes;
    file->size = size;
    return true;
}

/* Taking the space maps it. Done all at once, that would raise the kernel's mark of the process's highest
 * size, and look like a peak of the program's. */
static bool
take_disk_space_in_pieces(const char *path, char *bytes, size_t from, size_t to)
{
    for (size_t next; from < to; from = next) {
        next = to - from > LARGEST_PIECE ? from + LARGEST_PIECE : to;
        if (!take_disk_space(path, bytes, from, next)) {
            return false;
        }
        madvise(bytes + from, next - from, MADV_DONTNEED);
    }
    return true;
}

bool
mapped_file_reserve(MappedFile *file, size_t size)
{
    if (size <= file->size) {
        return true;
    }
    size = round_up_to_pages(size + size / 4);
    /* With an old size of 0, mremap() makes a second mapping of the file, so the first is still intact if
     * anything fails. */
    char *bytes = resize(file->path, size) ? NULL : pages_remap(file->bytes, 0, size);
    if (!bytes) {
        return false;
    }
    if (!take_disk_space_in_pieces(file->path, bytes, file->size, size)) {
        pages_unmap(bytes, size);
        return false;
    }
    pages_unmap(file->bytes, file->size);
    file->bytes = bytes;
    file->size = size;
    return true;
}

void
mapped_file_load(MappedFile *file)
{
    madvise(file->bytes, file->size, POPULATE_WRITE);
}

void
mapped_file_release(MappedFile *file)
{
    madvise(file->bytes, file->size, MADV_DONTNEED);
}

void
mapped_file_close(MappedFile *file)
{
    if (file->bytes) {
        pages_unmap(file->bytes, file->size);
    }
    file->bytes = NULL;
    file->size = 0;
}
