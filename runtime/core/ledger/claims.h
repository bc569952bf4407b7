/* Moves blocks between rows when a probe claims them.
 *
 * When a probe finds that an object is its site's result, the object's block and the storage that it owns
 * move out of the implicit and buffer rows that first held them. Everything that those rows were charged for
 * the blocks moves too. */
#ifndef APROF_LEDGER_CLAIMS_H
#define APROF_LEDGER_CLAIMS_H

#include "ledger/block_index.h"

Entry *commit_and_find(void *block); /* block_find(), after committing the block if it is pending */
void move_block(void *block, Entry *slot, RowId to);
void claim_any_storage(RowId result, PyObject *object, size_t size);

HOT void
move_small_block(Entry *slot, RowId to)
{
    ASSERT(entry_size(*slot) != HAS_RECORD && entry_row(*slot) >= rows.first_open);
    ASSERT(ROW(to)->kind == RESULT || ROW(to)->kind == STORAGE);
    Entry entry = *slot;
    int64_t size = entry_size(entry);
    *slot = entry_for(NULL, to, size) | (entry & 1);
    row_charge(entry_row(entry), -1, -size);
    row_add_live(entry_row(entry), -1, -size);
    row_add_block(to, size);
}

/* Moves the blocks that a new result owns to its storage row. `size` is the size of the object's own
 * block. */
HOT void
claim_storage(RowId result, PyObject *object, size_t size)
{
    PyTypeObject *type = Py_TYPE(object);
    if (type != &PyTuple_Type && type != &PyUnicode_Type && type != &PyLong_Type && type != &PyFloat_Type) {
        claim_any_storage(result, object, size);
    }
}

#endif
