#define _GNU_SOURCE
#include "platform/resident_size.h"
#include <string.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static int
statm_open(void)
{
    return open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
}

static Resident
statm_read(int descriptor)
{
    char text[128] = "", *at = text;
    if (pread(descriptor, text, sizeof text - 1, 0) <= 0) {
        return (Resident){0};
    }
    strtoll(at, &at, 10); /* skips the first field, the size of the address space */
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

/* ru_maxrss is cheaper to read than /proc/self/status, but it is inherited across exec, and the earlier
 * program's mark may be far larger. So ru_maxrss is trusted only once it has risen above its first value. */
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

/* ---- The poller ---- */

/* As in descriptors.py, the descriptor gets a number just below the usual limit, out of the way of the low
 * numbers that programs expect to be free. */
enum { DESCRIPTOR_ROOM = 48, USUAL_DESCRIPTOR_LIMIT = 1024 };

static int poller = -1;
static struct stat polled_file;

/* The program may have closed the descriptor, and reused its number. */
static bool
poller_is_ours(void)
{
    struct stat now;
    return fstat(poller, &now) == 0 && now.st_dev == polled_file.st_dev && now.st_ino == polled_file.st_ino;
}

bool
resident_poller_open(void)
{
    long limit = sysconf(_SC_OPEN_MAX);
    int low = statm_open(),
        lowest = (limit < USUAL_DESCRIPTOR_LIMIT ? limit : USUAL_DESCRIPTOR_LIMIT) - DESCRIPTOR_ROOM;
    poller = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, lowest > 3 ? lowest : 3);
    if (low >= 0) {
        close(low);
    }
    return fstat(poller, &polled_file) == 0;
}

bool
resident_poller_read(int64_t *total)
{
    bool is_ours = poller_is_ours();
    *total = is_ours ? statm_read(poller).total : 0;
    return is_ours;
}

void
resident_poller_close(void)
{
    if (poller_is_ours()) {
        close(poller);
    }
    poller = -1;
}
