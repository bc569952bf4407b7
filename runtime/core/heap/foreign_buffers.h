/* Buffers from mmap or from a library's own allocator, such as Arrow's. No hook sees them and no header can
 * be read, so their extent is an estimate: it is what the object that uses one says.
 *
 * Slices overlap. So the buffers are cut wherever any of them begins or ends, and each piece is a block. */
#ifndef APROF_HEAP_FOREIGN_BUFFERS_H
#define APROF_HEAP_FOREIGN_BUFFERS_H

#include "heap/blocks.h"

/* Notes that an object or a block refers to a buffer, unless the range cannot be one. */
void note_foreign_buffer(PyObject *holder, uintptr_t start, size_t size);

/* Call it once, after the last note. It visits each piece. */
void cut_foreign_buffers(void (*each)(Block *piece));

void each_foreign_piece_of(PyObject *holder, void (*each)(Block *piece));

#endif
