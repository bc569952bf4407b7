/* Pages of memory that come straight from the operating system. */
#ifndef APROF_PLATFORM_PAGES_H
#define APROF_PLATFORM_PAGES_H

#include "platform/compiler.h"

size_t page_size(void);

static inline size_t
round_up_to_pages(size_t size)
{
    size_t page = page_size();
    return (size + page - 1) & -page;
}

/* Each returns zeroed pages, or NULL. Pages that are not `populated` take no memory until they are written.
 * Shared pages stay common to this process and any copy of it. */
void *pages_map(size_t size, bool populated);
void *pages_map_shared(size_t size);

/* Resizes a mapping without copying its contents, and returns its new address. On failure it returns NULL and
 * leaves the mapping as it was. */
void *pages_remap(void *pages, size_t size, size_t new_size);
void pages_unmap(void *pages, size_t size);
void pages_discard(void *pages, size_t size); /* gives the memory back; the pages then read as zeros */
void pages_unload_shared(void *pages,
                         size_t size); /* they keep their contents, but leave this process's size */
void pages_keep_from_forks(void *pages, size_t size);

/* Writes one byte for each page, whose lowest bit is set if the page is resident. Returns false if part of
 * the range is not mapped. */
bool pages_read_residency(void *pages, size_t size, unsigned char *residency);

#endif
