/* Reads the small text files of /proc, without allocating. */
#ifndef APROF_PLATFORM_LINUX_PROC_FILES_H
#define APROF_PLATFORM_LINUX_PROC_FILES_H

#include "platform/compiler.h"

int proc_open(int listed_id, const char *name); /* an id of 0 means this process */

/* Reads as much of the file as fits, and ends it with a null. The text is empty if there is no such file. */
size_t proc_read(int listed_id, const char *name, char *text, size_t size); /* returns the length */

/* Visits each line of a long file. It gives only the first 127 characters of one. */
void proc_each_line(int listed_id, const char *name, void (*each)(const char *line, void *argument),
                    void *argument);

/* Returns the size on a line such as "VmRSS:  12 kB", in bytes, or 0. `key` is that line's start. */
int64_t proc_size_after(const char *text, const char *key);

#endif
