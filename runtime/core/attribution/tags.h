/* Tags are what a context records about a thread besides its frames: its labels, its name and its import.
 *
 * They change far less often than blocks are allocated. So they are read when the fast path opens, and
 * whatever may change them closes it. The caches hold entries for several sets of tags side by side. */
#ifndef APROF_ATTRIBUTION_TAGS_H
#define APROF_ATTRIBUTION_TAGS_H

#include "attribution/sites.h"

typedef struct {
    uint32_t label;
    Text thread;
    Text imports; /* the chain of the import that is under way, or 0: see imports.h */
} Tags;

typedef struct {
    Tags tags;
    Text imported_package;
    uint16_t number; /* stands for the tags in the keys of caches; 0 for none */
} Tagging;

EXTERN Tagging tagging;

/* Brings `tagging` up to date for the thread that holds the GIL, and closes the fast path if it changes. */
void tags_refresh(PyThreadState *thread);
Tags tags_of_paused_thread(PyThreadState *thread);
void tags_forget(void); /* call it when texts are freed, together with invalidate_all_instructions() */

Text package_imported_by(Tags tags);
Site *site_of_import(Tags tags); /* stands for the module being imported */

HOT bool
tags_are_equal(Tags a, Tags b)
{
    return a.label == b.label && a.thread == b.thread && a.imports == b.imports;
}

#endif
