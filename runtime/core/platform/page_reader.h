/* The types of page_states.h, which coarse_pages.h uses too. */
#ifndef APROF_PLATFORM_PAGE_READER_H
#define APROF_PLATFORM_PAGE_READER_H

#include "platform/compiler.h"

/* Serves several questions with one descriptor. All zeros is a reader that has not been used yet. */
typedef struct {
    bool was_opened;
    int descriptor;
} PageReader;

typedef void (*EachRun)(uintptr_t start, uintptr_t end);

#endif
