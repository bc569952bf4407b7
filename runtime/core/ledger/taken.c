#include "ledger/taken.h"

TakenRows taken;

bool
taken_make_room(RowId id)
{
    while (taken.count <= id) {
        if (VECTOR_PUSH(taken, (Taken){0}) == NO_INDEX) {
            return false;
        }
    }
    return true;
}

/* No row gets a higher id, so this can work in place. */
void
taken_renumber(const RowId *new_ids)
{
    for (RowId id = 1; id < taken.count; id++) {
        Taken old = taken.items[id];
        taken.items[id] = (Taken){0};
        ASSERT(new_ids[id] <= id);
        taken.items[new_ids[id]].count += old.count;
        taken.items[new_ids[id]].bytes += old.bytes;
    }
}

void
taken_clear(void)
{
    VECTOR_CLEAR(taken);
}
