/* What each row had when its changes were last taken. */
#ifndef APROF_LEDGER_TAKEN_H
#define APROF_LEDGER_TAKEN_H

#include "ledger/rows.h"

typedef struct {
    int64_t count, bytes;
    bool is_described; /* Python knows what the row with this id stands for */
} Taken;

typedef VECTOR(Taken) TakenRows;
EXTERN TakenRows taken; /* by row. It is empty unless changes are being taken. */

bool taken_make_room(RowId id); /* false if memory has run out */
void taken_renumber(const RowId *new_ids);
void taken_clear(void);

#endif
