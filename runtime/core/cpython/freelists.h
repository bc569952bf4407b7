/* Closes the interpreter's free lists while the profiler is on. An object that is recycled through a free
 * list never reaches an allocator, so with the lists open the counts would depend on what had run before. */
#ifndef APROF_CPYTHON_FREELISTS_H
#define APROF_CPYTHON_FREELISTS_H

#include "cpython/compat.h"

bool freelists_are_where_expected(void); /* tests the struct layout, without writing through it */
void freelists_close(void);
void freelists_reopen(void);
void freelists_drain_dict_keys(void (*free_block)(void *block)); /* see dict_keys_await_reuse() */
void freelists_close_after_collection(void);

#endif
