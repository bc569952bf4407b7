/* Asks the kernel which of this process's pages take memory, and which of those no other process maps. */
#ifndef APROF_PLATFORM_PAGE_STATES_H
#define APROF_PLATFORM_PAGE_STATES_H

#include "platform/compiler.h"

/* Serves several questions with one descriptor. All zeros is a reader that has not been used yet. */
typedef struct {
    bool was_opened;
    int descriptor;
} PageReader;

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

typedef void (*EachRun)(uintptr_t start, uintptr_t end);

void each_run_of_present_pages(PageReader *reader, uintptr_t start, uintptr_t end, EachRun each);

/* Visits each run of anonymous pages that are present and not exclusive. It skips mappings that are larger
 * than `largest`, since the time that it takes goes by their address space. */
void each_run_of_shared_pages(size_t largest, EachRun each);

/* ---- A coarse kernel tells none of this, so the answers are estimates from the sizes of mappings. ---- */

/* Keeps the present states for all later questions. A copy of the process calls it before it reads memory,
 * since that would change them. */
void page_states_freeze(void);

/* Takes the addresses that this process (0) or another has now for those that came with a fork. They count as
 * shared from then on. */
void page_states_inherit_from(int listed_id);

#endif
