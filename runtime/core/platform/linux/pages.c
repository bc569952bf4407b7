#define _GNU_SOURCE
#include "platform/pages.h"
#include "platform/own_calls.h"
#include <sys/mman.h>
#include <unistd.h>

size_t
page_size(void)
{
    return sysconf(_SC_PAGESIZE);
}

static void *
map_anonymous(size_t size, int flags)
{
    void *pages = OWN_CALL(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0));
    return pages == MAP_FAILED ? NULL : pages;
}

void *
pages_map(size_t size, bool populated)
{
    void *pages = map_anonymous(size, MAP_PRIVATE | (populated ? MAP_POPULATE : 0));
    if (pages) {
        madvise(pages, size, MADV_NOHUGEPAGE); /* a huge page would make unused parts resident too */
    }
    return pages;
}

void *
pages_map_shared(size_t size)
{
    return map_anonymous(size, MAP_SHARED | MAP_NORESERVE);
}

void *
pages_remap(void *pages, size_t size, size_t new_size)
{
    void *moved = mremap(pages, size, new_size, MREMAP_MAYMOVE);
    return moved == MAP_FAILED ? NULL : moved;
}

void
pages_unmap(void *pages, size_t size)
{
    OWN_CALL(munmap(pages, size));
}

void
pages_discard(void *pages, size_t size)
{
    madvise(pages, size, MADV_DONTNEED);
}

void
pages_unload_shared(void *pages, size_t size)
{
    OWN_CALL(madvise(pages, size, MADV_DONTNEED));
}

void
pages_keep_from_forks(void *pages, size_t size)
{
    OWN_CALL(madvise(pages, size, MADV_DONTFORK));
}

bool
pages_read_residency(void *pages, size_t size, unsigned char *residency)
{
    return mincore(pages, size, residency) == 0;
}
