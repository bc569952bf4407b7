/* Estimates the states of pages from the sizes of whole mappings, for page_states.c on a coarse kernel. */
#ifndef APROF_PLATFORM_LINUX_COARSE_PAGES_H
#define APROF_PLATFORM_LINUX_COARSE_PAGES_H

#include "platform/page_states.h"

int64_t coarse_present_bytes(PageReader *reader, uintptr_t start, size_t size);
void coarse_each_present_run(uintptr_t start, uintptr_t end,
                             EachRun each); /* only in a copy of the process */
void coarse_each_inherited_run(size_t largest, EachRun each);

#endif
