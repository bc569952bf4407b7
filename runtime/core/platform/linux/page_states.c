#define _GNU_SOURCE
#include "platform/page_states.h"
#include "platform/linux/proc_files.h"
#include "platform/mappings.h"
#include "platform/pages.h"
#include "platform/resident_size.h"
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The bits of an entry of /proc/PID/pagemap, as the kernel's admin-guide/mm/pagemap.rst gives them. */
#define EXCLUSIVE (UINT64_C(1) << 56)
#define OF_FILE (UINT64_C(1) << 61)
#define SWAPPED (UINT64_C(1) << 62)
#define PRESENT (UINT64_C(1) << 63)

enum { BATCH = 512 }; /* pages for each system call; the entries are on a stack that may be small */

/* Fills in the entries of `count` pages from `start` on. Pages that cannot be asked about read as absent. */
static void
read_entries(PageReader *reader, uintptr_t start, size_t count, uint64_t entries[BATCH])
{
    size_t page = page_size();
    if (!reader->was_opened) {
        *reader = (PageReader){true, proc_open(0, "pagemap")};
    }
    memset(entries, 0, count * sizeof *entries);
    unsigned char residency[BATCH];
    if (reader->descriptor >= 0) {
        syscall(SYS_pread64, (long)reader->descriptor, entries, count * sizeof *entries,
                start / page * sizeof *entries);
    }
    else if (pages_read_residency((void *)start, count * page, residency)) {
        for (size_t i = 0; i < count; i++) {
            entries[i] = residency[i] & 1 ? PRESENT | EXCLUSIVE : 0;
        }
    }
}

static size_t
batch_between(uintptr_t start, uintptr_t end)
{
    size_t count = round_up_to_pages(end - start) / page_size();
    return count < BATCH ? count : BATCH;
}

PageBytes
page_reader_count(PageReader *reader, uintptr_t start, size_t size)
{
    if (kernel_is_coarse()) {
        int64_t present = coarse_present_bytes(reader, start, size);
        return (PageBytes){present, present};
    }
    uint64_t entries[BATCH];
    PageBytes bytes = {0};
    uintptr_t page = page_size(), end = start + size;
    for (uintptr_t at = start & -page; at < end;) {
        size_t count = batch_between(at, end);
        read_entries(reader, at, count, entries);
        for (size_t i = 0; i < count; i++, at += page) {
            int64_t inside = (at + page < end ? at + page : end) - (at > start ? at : start);
            bytes.present += entries[i] & (PRESENT | SWAPPED) ? inside : 0;
            bytes.exclusive += entries[i] & (EXCLUSIVE | SWAPPED) ? inside : 0;
        }
    }
    return bytes;
}

void
page_reader_close(PageReader *reader)
{
    if (reader->was_opened && reader->descriptor >= 0) {
        syscall(SYS_close, (long)reader->descriptor);
    }
    *reader = (PageReader){0};
}

int64_t
static_data_bytes(PageReader *reader)
{
    EXTERN char __bss_start[], _end[]; /* the linker defines both */
    size_t size = _end - __bss_start;
    return kernel_is_coarse() ? (int64_t)size
                              : page_reader_count(reader, (uintptr_t)__bss_start, size).exclusive;
}

static void
each_run_in(PageReader *reader, uintptr_t start, uintptr_t end, bool (*is_wanted)(uint64_t entry),
            EachRun each)
{
    uint64_t entries[BATCH];
    uintptr_t page = page_size(), run = start;
    for (uintptr_t at = start & -page; at < end;) {
        size_t count = batch_between(at, end);
        read_entries(reader, at, count, entries);
        for (size_t i = 0; i < count; i++, at += page) {
            if (!is_wanted(entries[i])) {
                run < at ? each(run, at) : (void)0;
                run = at + page;
            }
        }
        if (run < at) { /* a batch at a time, so that the caller can show that it is not stuck */
            each(run, at < end ? at : end);
            run = at;
        }
    }
}

static bool
is_present(uint64_t entry)
{
    return entry & (PRESENT | SWAPPED);
}

void
each_run_of_present_pages(PageReader *reader, uintptr_t start, uintptr_t end, EachRun each)
{
    kernel_is_coarse() ? coarse_each_present_run(start, end, each)
                       : each_run_in(reader, start, end, is_present, each);
}

typedef struct {
    PageReader reader;
    size_t largest;
    EachRun each;
} SharedSearch;

static bool
is_shared(uint64_t entry)
{
    return (entry & (PRESENT | EXCLUSIVE | OF_FILE)) == PRESENT;
}

static void
search_mapping(Mapping mapping, void *argument)
{
    SharedSearch *search = argument;
    if (mapping.sort != SHARED_MAPPING && mapping.end - mapping.start <= search->largest) {
        each_run_in(&search->reader, mapping.start, mapping.end, is_shared, search->each);
    }
}

void
each_run_of_shared_pages(size_t largest, EachRun each)
{
    if (kernel_is_coarse()) {
        return coarse_each_inherited_run(largest, each);
    }
    SharedSearch search = {.largest = largest, .each = each};
    each_writable_mapping(search_mapping, &search);
    page_reader_close(&search.reader);
}
