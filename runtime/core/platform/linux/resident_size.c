#define _GNU_SOURCE
#include "platform/resident_size.h"
#include "platform/linux/coarse_size.h"
#include "platform/linux/proc_files.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STATM_SIZE = 128 };

static LastSplit own_split;

/* Every process has pages of files, so a kernel that shows none in statm does not tell them apart. */
bool
kernel_is_coarse(void)
{
    static enum { UNKNOWN, FINE, COARSE } kernel;
    if (PEEK(kernel) == UNKNOWN) {
        char text[STATM_SIZE], *rest = text;
        proc_read(0, "statm", text, sizeof text);
        strtoll(rest, &rest, 10);
        bool has_pages = strtoll(rest, &rest, 10), has_files = strtoll(rest, &rest, 10);
        bool has_code = strtoll(rest, &rest, 10);
        POKE(kernel, has_pages && !has_files && !has_code ? COARSE : FINE);
    }
    return PEEK(kernel) == COARSE;
}

Totals
totals_of(int listed_id)
{
    char text[STATM_SIZE], *rest;
    proc_read(listed_id, "statm", text, sizeof text);
    int64_t page = sysconf(_SC_PAGESIZE), address_space = strtoll(text, &rest, 10) * page;
    return (Totals){address_space, strtoll(rest, NULL, 10) * page};
}

static RoughSize
rough_size_in(char *statm, int listed_id, LastSplit *split)
{
    strtoll(statm, &statm, 10); /* skips the first field, the size of the address space */
    int64_t page = sysconf(_SC_PAGESIZE), total = strtoll(statm, &statm, 10) * page;
    int64_t mapped = strtoll(statm, &statm, 10) * page;
    return kernel_is_coarse() ? coarse_size_of(listed_id, total, split) : (RoughSize){total - mapped, mapped};
}

RoughSize
rough_size_of(int listed_id, LastSplit *split)
{
    char text[STATM_SIZE];
    proc_read(listed_id, "statm", text, sizeof text);
    return rough_size_in(text, listed_id, split);
}

RoughSize
rough_size_now(void)
{
    return rough_size_of(0, &own_split);
}

void
resident_forget_split(void)
{
    POKE(own_split.highest, 0);
}

static Resident
resident_in_status(void)
{
    char text[4096];
    proc_read(0, "status", text, sizeof text);
    return (Resident){proc_size_after(text, "\nRssAnon:"), proc_size_after(text, "\nVmSwap:"),
                      proc_size_after(text, "\nRssShmem:"), proc_size_after(text, "\nRssFile:"),
                      proc_size_after(text, "\nVmHWM:")};
}

Resident
resident_now(void)
{
    Resident resident = kernel_is_coarse() ? (Resident){0} : resident_in_status();
    if (!resident.anonymous) { /* a long list of groups can push that line out, too */
        RoughSize rough = rough_size_now();
        resident = (Resident){.anonymous = rough.anonymous, .files = rough.mapped};
    }
    return resident;
}

int64_t
most_resident_ever(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss * INT64_C(1024);
}

Shares
shares_of(int listed_id)
{
    char text[2048];
    proc_read(listed_id, "smaps_rollup", text, sizeof text);
    Shares shares = {proc_size_after(text, "\nPss_Anon:"), proc_size_after(text, "\nSwapPss:"),
                     proc_size_after(text, "\nPss_Shmem:"), proc_size_after(text, "\nAnonymous:"),
                     proc_size_after(text, "\nShared_Dirty:")};
    return shares.anonymous ? shares : (Shares){0}; /* Linux has that line from 5.3 on */
}

int
listed_process_id(uint64_t *list)
{
    char text[32];
    struct stat status;
    *list = stat("/proc/self", &status) ? 0 : status.st_dev;
    proc_read(0, "stat", text, sizeof text);
    return strtol(text, NULL, 10);
}

static int64_t
page_faults_of(int who)
{
    struct rusage usage;
    return getrusage(who, &usage) ? 0 : usage.ru_minflt + usage.ru_majflt;
}

int64_t
page_faults_of_thread(void)
{
    return page_faults_of(RUSAGE_THREAD);
}

int64_t
page_faults_of_process(void)
{
    return kernel_is_coarse() ? totals_of(0).resident / sysconf(_SC_PAGESIZE) : page_faults_of(RUSAGE_SELF);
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
    int low = proc_open(0, "statm"),
        lowest = (limit < USUAL_DESCRIPTOR_LIMIT ? limit : USUAL_DESCRIPTOR_LIMIT) - DESCRIPTOR_ROOM;
    poller = low < 0 ? -1 : fcntl(low, F_DUPFD_CLOEXEC, lowest > 3 ? lowest : 3);
    if (low >= 0) {
        close(low);
    }
    return fstat(poller, &polled_file) == 0;
}

bool
resident_poller_read(RoughSize *size)
{
    char text[STATM_SIZE] = "";
    bool is_ours = poller_is_ours();
    *size = is_ours && pread(poller, text, sizeof text - 1, 0) > 0 ? rough_size_in(text, 0, &own_split)
                                                                   : (RoughSize){0};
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
