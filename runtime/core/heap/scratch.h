/* The walker's own memory, and how a walk ends.
 *
 * Everything in heap/ except walker.c runs only in the walker, which is a copy of the process with a single
 * thread. Any lock that another thread held at the time of the copy stays locked there for ever, so this code
 * uses neither malloc nor Python's allocators. It frees memory only where that lowers its peak. */
#ifndef APROF_HEAP_SCRATCH_H
#define APROF_HEAP_SCRATCH_H

#include "heap/result.h"

EXTERN WalkResult *result;
EXTERN volatile uint64_t progress;          /* keeps rising unless the walk is stuck */
EXTERN PyTypeObject *volatile current_type; /* whose tp_traverse is running, or NULL */

_Noreturn void finish_walk(WalkStatus status);

/* Returns zeroed memory, which is not resident until it is written. If there is none, the walk ends. */
void *scratch(size_t size);
void scratch_release(void *memory, size_t size);
void *scratch_grow(void *memory, size_t *capacity, size_t item_size);

#define NEW_ARRAY(array, count) ((array) = scratch((size_t)(count) * sizeof *(array)))
#define RELEASE_ARRAY(array, count) scratch_release(array, (size_t)(count) * sizeof *(array))

#define STACK(Item)             \
    struct {                    \
        Item *items;            \
        size_t count, capacity; \
    }

#define PUSH(stack, ...)                                                                           \
    do {                                                                                           \
        if (UNLIKELY((stack).count == (stack).capacity)) {                                         \
            (stack).items = scratch_grow((stack).items, &(stack).capacity, sizeof *(stack).items); \
        }                                                                                          \
        (stack).items[(stack).count++] = (__VA_ARGS__);                                            \
    } while (0)

#define POP(stack) ((stack).items[--(stack).count])
#define RELEASE_STACK(stack)                                               \
    (RELEASE_ARRAY((stack).items, (stack).capacity), (stack).items = NULL, \
     (stack).count = (stack).capacity = 0)

/* A Numbering gives distinct keys consecutive numbers from 0, in the order in which it first sees them. */
typedef struct {
    uint64_t a, b, c;
} Key;

typedef struct {
    STACK(Key) keys;
    uint32_t *slots; /* a key's number plus 1 */
    size_t mask;
} Numbering;

#define NO_KEY UINT32_MAX

uint32_t number_of_key(Numbering *numbering, Key key);
uint32_t find_key(const Numbering *numbering, Key key); /* NO_KEY unless it has a number */

#endif
