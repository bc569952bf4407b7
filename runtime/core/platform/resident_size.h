/* Reads the process's resident size from the kernel. */
#ifndef APROF_PLATFORM_RESIDENT_SIZE_H
#define APROF_PLATFORM_RESIDENT_SIZE_H

#include "platform/compiler.h"

/* The resident size, and the part of it that is backed by files, in bytes. All zeros if it cannot be read. */
typedef struct {
    int64_t total, in_files;
} Resident;

Resident resident_now(void); /* keeps no descriptor open */

int64_t resident_high_water_mark(void); /* over the life of the process */
int64_t page_faults_of_thread(void);

/* A cheaper way to read the total, for the one thread that polls it. The poller keeps a descriptor open. */
bool resident_poller_open(void);
bool resident_poller_read(int64_t *total); /* false if the program has closed that descriptor */
void resident_poller_close(void);

#endif
