/* A coarse kernel tells nothing of single pages, so page_states.h answers with these estimates, which go by
 * the sizes of whole mappings. */
#ifndef APROF_PLATFORM_COARSE_PAGES_H
#define APROF_PLATFORM_COARSE_PAGES_H

#include "platform/page_reader.h"

int64_t coarse_present_bytes(PageReader *reader, uintptr_t start, size_t size);

/* Only for a copy of the process. */
void coarse_each_present_run(uintptr_t start, uintptr_t end, EachRun each);

void coarse_each_inherited_run(size_t largest, EachRun each);

/* Keeps the present states for all later questions. A copy of the process calls it before it reads memory,
 * since that would change them. */
void page_states_freeze(void);

/* Takes the addresses that this process (0) or another has now for those that came with a fork. They count as
 * shared from then on. */
void page_states_inherit_from(int listed_id);

#endif
