/* Reads the process's resident size from the kernel. */
#ifndef APROF_NATIVE_STATM_H
#define APROF_NATIVE_STATM_H

#include "base/macros.h"

/* In bytes. All zeros if /proc cannot be read. */
typedef struct {
    int64_t total, in_files;
} Resident;

int statm_open(void);
Resident statm_read(int descriptor);
Resident resident_now(void); /* opens, reads and closes */

int64_t resident_high_water_mark(void); /* over the life of the process */
int64_t page_faults_of_thread(void);
bool has_other_threads(void);

#endif
