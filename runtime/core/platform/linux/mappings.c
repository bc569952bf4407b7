#define _GNU_SOURCE
#include "platform/mappings.h"
#include "platform/linux/proc_files.h"
#include <stdlib.h>
#include <string.h>

/* A line reads "7f00a000-7f00c000 rw-p 00000000 00:00 0   [heap]". An anonymous mapping has no name, unless
 * its allocator gave it one, as in "[anon:mimalloc]". */
static MappingSize
mapping_in(const char *line)
{
    char *rest;
    Mapping mapping = {strtoull(line, &rest, 16), 0, OTHER_MAPPING};
    mapping.end = strtoull(rest + 1, &rest, 16);
    const char *name = strpbrk(rest, "/[");
    if (strlen(rest) < 5 || rest[4] != 'p') {
        mapping.sort = SHARED_MAPPING;
    }
    else if (!name || !strncmp(name, "[anon:", 6)) {
        mapping.sort = ANONYMOUS_MAPPING;
    }
    else if (!strcmp(name, "[heap]")) {
        mapping.sort = MAIN_HEAP_MAPPING;
    }
    return (MappingSize){mapping, .is_readable = !strncmp(rest, " r", 2),
                         .is_writable = !strncmp(rest, " rw", 3),
                         .is_main_stack = name && !strcmp(name, "[stack]")};
}

typedef struct {
    void (*each)(Mapping mapping, void *argument);
    void *argument;
    bool takes_read_only;
} MapsReading;

static void
visit_line_of_maps(const char *line, void *argument)
{
    MapsReading *reading = argument;
    MappingSize found = mapping_in(line);
    if (reading->takes_read_only ? found.is_readable : found.is_writable) {
        reading->each(found.mapping, reading->argument);
    }
}

void
each_writable_mapping(void (*each)(Mapping mapping, void *argument), void *argument)
{
    proc_each_line(0, "maps", visit_line_of_maps, &(MapsReading){each, argument, false});
}

void
each_readable_mapping(void (*each)(Mapping mapping, void *argument), void *argument)
{
    proc_each_line(0, "maps", visit_line_of_maps, &(MapsReading){each, argument, true});
}

typedef struct {
    void (*each)(const MappingSize *size, void *argument);
    void *argument;
    MappingSize current;
} SmapsReading;

/* Each mapping has its line of `maps`, and then lines that begin with a capital, with Anonymous after Rss. */
static void
visit_line_of_smaps(const char *line, void *argument)
{
    SmapsReading *reading = argument;
    if (line[0] && strchr("0123456789abcdef", line[0])) {
        reading->current = mapping_in(line);
    }
    else if (!strncmp(line, "Rss:", 4)) {
        reading->current.resident = proc_size_after(line, "Rss:");
    }
    else if (!strncmp(line, "Anonymous:", 10)) {
        reading->current.anonymous = proc_size_after(line, "Anonymous:");
        reading->each(&reading->current, reading->argument);
    }
}

void
each_mapping_size(int listed_id, void (*each)(const MappingSize *size, void *argument), void *argument)
{
    proc_each_line(listed_id, "smaps", visit_line_of_smaps, &(SmapsReading){each, .argument = argument});
}
