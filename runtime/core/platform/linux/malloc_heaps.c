#define _GNU_SOURCE
#include "platform/malloc_heaps.h"
#include "platform/pages.h"
#include "platform/resident_size.h"
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#ifdef __GLIBC__

typedef struct {
    MallocHeaps heaps;
    int64_t in_chunks;
} Reading;

/* Takes what malloc_info() writes, a line at a time. A line such as `<size from="33" to="48" total="96"
 * count="2"/>` describes free chunks. A trim returns all of each but the partial pages at its two ends, which
 * come to one page on average. Each arena's lines end with its total, which from glibc 2.31 on also has the
 * free memory at its end. A last total, of all the arenas, follows. */
static ssize_t
note_line(void *cookie, const char *bytes, size_t size)
{
    Reading *reading = cookie;
    MallocHeaps *heaps = &reading->heaps;
    char line[160];
    snprintf(line, sizeof line, "%.*s", (int)size, bytes);
    const char *figures = strstr(line, " total=");
    long long total, count;
    heaps->arenas += strstr(line, "<heap nr=") != NULL;
    if (figures && strstr(line, " from=") &&
        sscanf(figures, " total=\"%lld\" count=\"%lld\"", &total, &count) == 2) {
        long long ends = count * (long long)page_size();
        heaps->scattered += total < ends ? total : ends;
        reading->in_chunks += total;
    }
    if (sscanf(line, "<total type=\"rest\" count=\"%lld\" size=\"%lld\"", &count, &total) == 2) {
        heaps->at_ends = total > reading->in_chunks ? total - reading->in_chunks : 0;
    }
    return size;
}

MallocHeaps
malloc_heaps_by_trimming(void)
{
    Reading reading = {0};
    int64_t before = resident_now().anonymous;
    malloc_trim(0);
    int64_t after = resident_now().anonymous;
    reading.heaps.trimmable = before > after ? before - after : 0;
    FILE *lines = fopencookie(&reading, "w", (cookie_io_functions_t){.write = note_line});
    if (lines) {
        setvbuf(lines, NULL, _IOLBF, 0);
        malloc_info(0, lines);
        fclose(lines);
    }
    return reading.heaps;
}

#else

MallocHeaps
malloc_heaps_by_trimming(void)
{
    return (MallocHeaps){0};
}

#endif
