#define _GNU_SOURCE
#include "platform/mappings.h"
#include "platform/linux/proc_files.h"
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A line reads "7f00a000-7f00c000 rw-p 00000000 00:00 0   [heap]". An anonymous mapping has no name, unless
 * its allocator gave it one, as in "[anon:mimalloc]". */
static void
visit_line(const char *line, void (*each)(Mapping, void *), void *argument)
{
    char *rest;
    Mapping mapping = {strtoull(line, &rest, 16), 0, OTHER_MAPPING};
    mapping.end = strtoull(rest + 1, &rest, 16);
    if (strncmp(rest, " rw", 3)) {
        return;
    }
    const char *name = strpbrk(rest, "/[");
    if (rest[4] != 'p') {
        mapping.sort = SHARED_MAPPING;
    }
    else if (!name || !strncmp(name, "[anon:", 6)) {
        mapping.sort = ANONYMOUS_MAPPING;
    }
    else if (!strcmp(name, "[heap]")) {
        mapping.sort = MAIN_HEAP_MAPPING;
    }
    each(mapping, argument);
}

void
each_writable_mapping(void (*each)(Mapping mapping, void *argument), void *argument)
{
    char text[2048], line[128]; /* the end of a longer line does not matter */
    size_t length = 0;
    long maps = proc_open(0, "maps");
    for (long count; maps >= 0 && (count = syscall(SYS_read, maps, text, sizeof text)) > 0;) {
        for (long i = 0; i < count; i++) {
            if (text[i] != '\n') {
                line[length] = text[i];
                length += length < sizeof line - 1;
                continue;
            }
            line[length] = '\0', length = 0;
            visit_line(line, each, argument);
        }
    }
    if (maps >= 0) {
        syscall(SYS_close, maps);
    }
}
