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

void
proc_read(int listed_id, const char *name, char *text, size_t size)
{
    long descriptor = proc_open(listed_id, name);
    long count = descriptor < 0 ? 0 : syscall(SYS_read, descriptor, text, size - 1);
    text[count > 0 ? count : 0] = '\0';
    if (descriptor >= 0) {
        syscall(SYS_close, descriptor);
    }
}

int64_t
proc_size_after(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? strtoll(line + strlen(key), NULL, 10) * 1024 : 0;
}
