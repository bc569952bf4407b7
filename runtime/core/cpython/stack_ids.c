#include "cpython/stack_ids.h"

/* The size of the chunks that CPython allocates. */
enum { FIRST_CHUNK_SIZE = 16 << 10 };

/* Allocates the chunk that the stack's first call would, as push_chunk() does in CPython's pystate.c. */
static void
push_first_chunk(PyThreadState *thread)
{
    PyObjectArenaAllocator allocator;
    PyObject_GetArenaAllocator(&allocator);
    _PyStackChunk *chunk = allocator.alloc(allocator.ctx, FIRST_CHUNK_SIZE);
    if (chunk) {
        *chunk = (_PyStackChunk){.size = FIRST_CHUNK_SIZE};
        thread->datastack_chunk = chunk;
        thread->datastack_top = &chunk->data[1]; /* a frame at data[0] would free the chunk as it returned */
        thread->datastack_limit = (PyObject **)((char *)chunk + FIRST_CHUNK_SIZE);
    }
}

StackId
stack_id_ensured(PyThreadState *thread)
{
    if (UNLIKELY(!thread->datastack_chunk)) {
        push_first_chunk(thread);
    }
    return stack_id(thread);
}
