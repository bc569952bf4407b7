/* Reads the process's resident size from the kernel. */
#ifndef APROF_PLATFORM_RESIDENT_SIZE_H
#define APROF_PLATFORM_RESIDENT_SIZE_H

#include "platform/compiler.h"

/* In bytes. All zeros if /proc cannot be read. */
typedef struct {
    int64_t total, in_files;
} Resident;

Resident resident_now(void); /* opens, reads and closes */

int64_t resident_high_water_mark(void); /* over the life of the process */
int64_t page_faults_of_thread(void);

/* A cheaper way to read the total, for the one thread that polls it. The poller keeps a descriptor open. */
bool resident_poller_open(void);
bool resident_poller_read(int64_t *total); /* false if the program has closed that descriptor */
void resident_poller_close(void);

#endif
