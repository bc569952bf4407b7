/* A growing file that is mapped into memory, so that what is stored in it outlives the process. No
 * descriptor is kept, since the program could close it and reuse its number. */
#ifndef APROF_PLATFORM_MAPPED_FILE_H
#define APROF_PLATFORM_MAPPED_FILE_H

#include "platform/compiler.h"

typedef struct {
    char *bytes; /* NULL if it is not open */
    size_t size;
    bool is_in_memory; /* its file system has no disk, so the kernel counts its pages as shared memory */
    char path[4096];   /* as long as Linux allows */
} MappedFile;

/* These return false, with errno set and nothing changed, on failure. The file must exist. */
bool mapped_file_open(MappedFile *file, const char *path, size_t size);
bool mapped_file_reserve(MappedFile *file, size_t size); /* may move `bytes` */

/* These put all of its pages in the process's resident size, or none of them. The contents do not change. */
void mapped_file_load(MappedFile *file);
void mapped_file_release(MappedFile *file);

void mapped_file_close(MappedFile *file);

#endif
