#define _GNU_SOURCE
#include "native/statm.h"
#include <string.h>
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

static int64_t
high_water_mark_in_status(void)
{
    char text[4096];
    int descriptor = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return 0;
    }
    ssize_t size = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    text[size > 0 ? size : 0] = 0;
    const char *line = strstr(text, "\nVmHWM:");
    return line ? strtoll(line + strlen("\nVmHWM:"), NULL, 10) * 1024 : 0;
}

/* ru_maxrss is cheaper to read, but begins at the mark of the process that ran exec, which may be far larger.
 * It is this program's own once it has risen. */
int64_t
resident_high_water_mark(void)
{
    static int64_t first;
    struct rusage usage;
    int64_t mark = getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss * INT64_C(1024);
    if (!PEEK(first)) {
        POKE(first, mark);
    }
    return mark > PEEK(first) ? mark : high_water_mark_in_status() ?: mark;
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
