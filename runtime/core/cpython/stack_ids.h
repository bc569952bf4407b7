/* Tells apart the call stacks of one thread. With greenlets a thread has several, and switches between them
 * without notifying the interpreter's hooks. */
#ifndef APROF_CPYTHON_STACK_IDS_H
#define APROF_CPYTHON_STACK_IDS_H

#include "cpython/compat.h"
#include "base/hash.h"

typedef uint64_t StackId;

/* Each stack keeps its frames in a chain of chunks, and the first chunk lives as long as the stack, so its
 * address identifies the stack. The thread's id is mixed in because a thread can end with unfinished
 * greenlets, whose chunks may then be reused. The result is 0 for a stack that has not called a Python
 * function yet. */
HOT StackId
stack_id(const PyThreadState *thread)
{
    const _PyStackChunk *chunk = thread->datastack_chunk;
    while (chunk && chunk->previous) {
        chunk = chunk->previous;
    }
    return chunk ? hash_mix(thread->id << 47, (uint64_t)chunk) | 1 : 0;
}

/* Like stack_id(), but gives a new stack its first chunk, so that the id will not change. It is 0 only if
 * memory has run out. */
StackId stack_id_ensured(PyThreadState *thread);

#endif
