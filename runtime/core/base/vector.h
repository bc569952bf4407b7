/* A growable array of any item type. A vector of all zeros is empty. */
#ifndef APROF_BASE_VECTOR_H
#define APROF_BASE_VECTOR_H

#include "base/out_of_memory.h"

#define VECTOR(Item)              \
    struct {                      \
        Item *items;              \
        uint32_t count, capacity; \
    }

void *vector_grown(void *items, uint32_t count, uint32_t *capacity, size_t item_size);

/* Makes room for one more item, and says whether there is room. A vector grows while it still has
 * VECTOR_SLACK free items. If growing fails, the event that is being handled can therefore still push all
 * that it needs to. */
#define VECTOR_SLACK 8
#define VECTOR_MAKE_ROOM(vector)                                                                        \
    ((vector).count + VECTOR_SLACK > (vector).capacity                                                  \
         ? (vector).items =                                                                             \
               vector_grown((vector).items, (vector).count, &(vector).capacity, sizeof *(vector).items) \
         : 0,                                                                                           \
     (vector).count < (vector).capacity)

/* Appends an item and gives its index, or NO_INDEX if memory has run out. */
#define NO_INDEX UINT32_MAX
#define VECTOR_PUSH(vector, item) \
    (VECTOR_MAKE_ROOM(vector) ? ((vector).items[(vector).count] = (item), (vector).count++) : NO_INDEX)
#define VECTOR_CLEAR(vector) \
    (own_free((vector).items), (vector).items = NULL, (vector).count = (vector).capacity = 0)

#endif
