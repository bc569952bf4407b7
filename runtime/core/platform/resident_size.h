/* Reads the size of a process from the kernel. Sizes are in bytes, and all zeros if they cannot be read. */
#ifndef APROF_PLATFORM_RESIDENT_SIZE_H
#define APROF_PLATFORM_RESIDENT_SIZE_H

#include "platform/rough_size.h"

/* Whether the kernel keeps no account of single pages, as gVisor does not. It then counts anonymous memory in
 * large pieces, and a file or shared memory in full once any of it is touched. It does not tell what is
 * shared, and counts no page faults. Shared memory is then given as files. */
bool kernel_is_coarse(void);

/* What this process has mapped and in memory. A page that it shares with others counts in full. */
typedef struct {
    int64_t anonymous, swapped, shared_memory, files;
    int64_t high_water_mark; /* of all but `swapped`, over the life of the process */
} Resident;

Resident resident_now(void);      /* keeps no descriptor open */
int64_t most_resident_ever(void); /* for when the kernel gives no `high_water_mark` */

RoughSize rough_size_now(void);
RoughSize rough_size_of(int listed_id, LastSplit *split);
void resident_forget_split(void); /* so that this process's next reading is exact */

typedef struct {
    int64_t address_space, resident;
} Totals;

Totals totals_of(int listed_id);

/* A process's share of its pages, each divided by the number of processes that map it. The kernel visits
 * every page for this, which takes about 20 ms for each gigabyte. */
typedef struct {
    int64_t anonymous, swapped, shared_memory;
    int64_t whole_anonymous;    /* undivided, at the same moment */
    int64_t written_and_shared; /* pages of any sort that were written, and that other processes map too */
} Shares;

Shares shares_of(int listed_id);

/* The id under which the system lists this process, and a number for that list. Ids mean the same only to
 * processes that have the same list, which those in different containers do not. */
int listed_process_id(uint64_t *list);

int64_t page_faults_of_thread(void);

/* A fork's child counts from 0. On a coarse kernel the resident pages stand in, so the number can fall. */
int64_t page_faults_of_process(void);

/* For the one thread that polls this process's size. The poller keeps a descriptor open. */
bool resident_poller_open(void);
bool resident_poller_read(RoughSize *size); /* false if the program has closed that descriptor */
void resident_poller_close(void);

#endif
