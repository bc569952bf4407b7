#define _GNU_SOURCE
#include "native/statm.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

int
statm_open(void)
{
    return open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

Resident
statm_read(int descriptor)
{
    char text[128] = "", *at = text;
    if (pread(descriptor, text, sizeof text - 1, 0) <= 0) {
        return (Resident){0};
    }
    strtoll(at, &at, 10); /* the size of the address space */
    int64_t page = sysconf(_SC_PAGESIZE), total = strtoll(at, &at, 10) * page;
    return (Resident){total, strtoll(at, &at, 10) * page};
}

Resident
resident_now(void)
{
    int descriptor = statm_open();
    if (descriptor < 0) {
        return (Resident){0};
    }
    Resident resident = statm_read(descriptor);
    close(descriptor);
    return resident;
}

int64_t
resident_high_water_mark(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss * INT64_C(1024);
}

int64_t
page_faults_of_thread(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) ? 0 : usage.ru_minflt + usage.ru_majflt;
}

bool
has_other_threads(void)
{
    struct stat status; /* a directory has two links, and one more for each directory in it */
    return stat("/proc/self/task", &status) == 0 && status.st_nlink > 3;
}
