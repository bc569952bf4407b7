#define _GNU_SOURCE
#include "platform/linux/proc_files.h"
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* These use syscall(), because the hooks call them from inside malloc, and libc's own functions are points at
 * which a thread can be cancelled. */

int
proc_open(int listed_id, const char *name)
{
    char path[64];
    listed_id ? snprintf(path, sizeof path, "/proc/%d/%s", listed_id, name)
              : snprintf(path, sizeof path, "/proc/self/%s", name);
    return syscall(SYS_openat, (long)AT_FDCWD, path, (long)(O_RDONLY | O_CLOEXEC));
}

size_t
proc_read(int listed_id, const char *name, char *text, size_t size)
{
    long descriptor = proc_open(listed_id, name);
    long count = descriptor < 0 ? 0 : syscall(SYS_read, descriptor, text, size - 1);
    text[count > 0 ? count : 0] = '\0';
    if (descriptor >= 0) {
        syscall(SYS_close, descriptor);
    }
    return count > 0 ? count : 0;
}

void
proc_each_line(int listed_id, const char *name, void (*each)(const char *line, void *argument),
               void *argument)
{
    char text[4096], line[128];
    size_t length = 0;
    long file = proc_open(listed_id, name);
    for (long count; file >= 0 && (count = syscall(SYS_read, file, text, sizeof text)) > 0;) {
        for (long i = 0; i < count; i++) {
            if (text[i] != '\n') {
                line[length] = text[i];
                length += length < sizeof line - 1;
                continue;
            }
            line[length] = '\0', length = 0;
            each(line, argument);
        }
    }
    if (file >= 0) {
        syscall(SYS_close, file);
    }
}

int64_t
proc_size_after(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtoll(line + strlen(key), NULL, 10) * 1024 : 0;
}
