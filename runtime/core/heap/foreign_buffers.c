#include "heap/foreign_buffers.h"
#include "heap/memory_scan.h"
#include "heap/pools.h"

enum { FEW_PIECES = 8, MOST_REFERENCES = 1 << 23 };

typedef struct {
    PyObject *holder;
    uintptr_t start, end;
    uint32_t next; /* the index of the holder's next buffer, plus 1 */
} Buffer;

static STACK(Buffer) buffers;
static AddressSet cuts, holders;
static Block *pieces;
static uint32_t *first_buffer; /* by the holder's id: an index plus 1 */

void
note_foreign_buffer(PyObject *holder, uintptr_t start, size_t size)
{
    const Mapping *mapping = mapping_at(start);
    if (!mapping || mapping->sort != ANONYMOUS_MAPPING || size > mapping->end - start || block_at(start) ||
        is_in_malloc_heap(start) || pool_around(start) ||
        has_known_memory(start - start % PYMALLOC_LARGEST, start + size)) {
        return;
    }
    Buffer buffer = {holder, start & -8, _Py_SIZE_ROUND_UP(start + size, 8), 0};
    PUSH(buffers, buffer);
    set_add(&cuts, (void *)buffer.start);
    set_add(&cuts, (void *)buffer.end);
    set_add(&holders, holder);
}

static void
make_piece(PyObject *cut, uint32_t id)
{
    pieces[id].start = (uintptr_t)cut;
    if (id) {
        pieces[id - 1].size = pieces[id].start - pieces[id - 1].start;
    }
}

#define EACH_PIECE(piece, buffer) \
    for (Block *piece = &pieces[id_in(&cuts, (void *)(buffer)->start)]; piece->start < (buffer)->end; piece++)

void
cut_foreign_buffers(void (*each)(Block *piece))
{
    NEW_ARRAY(pieces, set_assign_ids_in_order(&cuts));
    NEW_ARRAY(first_buffer, set_assign_ids(&holders));
    set_each(&cuts, make_piece);
    size_t references = 0;
    for (size_t i = 0; i < buffers.count; i++, progress++) {
        Buffer *buffer = &buffers.items[i];
        /* Ranges that all overlap are no buffers, and would take a time that is the square of their number.
         */
        size_t count = id_in(&cuts, (void *)buffer->end) - id_in(&cuts, (void *)buffer->start);
        if (count > FEW_PIECES && (references += count) > MOST_REFERENCES) {
            continue;
        }
        uint32_t *first = &first_buffer[id_in(&holders, buffer->holder)];
        buffer->next = *first, *first = i + 1;
        EACH_PIECE(piece, buffer)
        {
            if (!piece->distance) {
                piece->header.ob_type = &BlockType;
                piece->sort = FOREIGN_BLOCK, piece->source = row_of_holder(buffer->holder);
                piece->distance = 1;
                each(piece);
            }
        }
    }
}

void
each_foreign_piece_of(PyObject *holder, void (*each)(Block *piece))
{
    if (!first_buffer || !set_has(&holders, holder)) {
        return;
    }
    for (uint32_t at = first_buffer[id_in(&holders, holder)]; at; at = buffers.items[at - 1].next) {
        EACH_PIECE(piece, &buffers.items[at - 1])
        {
            each(piece);
        }
    }
}
