/* Asks the kernel which of this process's pages take memory, and which of those no other process maps. */
#ifndef APROF_PLATFORM_PAGE_STATES_H
#define APROF_PLATFORM_PAGE_STATES_H

#include "platform/coarse_pages.h"
#include "platform/page_reader.h"

/* A page that was only read is `present`, but takes no memory: it is the kernel's one page of zeros. It is
 * not `exclusive`, and neither is a written page while a fork shares it. */
typedef struct {
    int64_t present, exclusive;
} PageBytes;

/* Counts the bytes of a range that lie on each sort of page. Where the kernel does not tell the two apart, as
 * for a process that has changed its user, they are equal. */
PageBytes page_reader_count(PageReader *reader, uintptr_t start, size_t size);
void page_reader_close(PageReader *reader);

int64_t static_data_bytes(PageReader *reader); /* the exclusive bytes of the core's own variables */

void each_run_of_present_pages(PageReader *reader, uintptr_t start, uintptr_t end, EachRun each);

/* Visits each run of anonymous pages that are present and not exclusive. It skips mappings that are larger
 * than `largest`, since the time that it takes goes by their address space. */
void each_run_of_shared_pages(size_t largest, EachRun each);

#endif
