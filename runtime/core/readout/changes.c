#include "readout/changes.h"
#include "readout/ledger_readout.h"
#include "readout/packed.h"
#include "hooks/installation.h"
#include "native/accounts.h"
#include "native/lock.h"
#include "ledger/ledger.h"
#include "ledger/reported_totals.h"

typedef struct {
    int64_t row, count, bytes;
} Gain;

void
bring_rows_up_to_date(void)
{
    if (memory_exhausted || !hooks_verify_and_commit()) {
        return;
    }
    ledger_commit();
    native_lock();
    accounts_flush(attached_thread());
    memory_exhausted |= accounts.has_lost_blocks;
    native_unlock();
}

PyObject *
export_changes(ChangeFilter wanted)
{
    ASSERT(ledger.on);
    bring_rows_up_to_date();
    Exporter exporter = export_begin();
    Packer described = packer_begin(&exporter, LedgerRow_type);
    VECTOR(Gain) gains = {0};
    for (RowId id = 1; id < rows.all.count && reported_totals_make_room(id); id++) {
        const Row *row = ROW(id);
        ReportedTotals *before = &reported_totals.items[id];
        if (row->count == before->count && row->bytes == before->bytes) {
            continue;
        }
        /* A result's storage adds bytes to the result's row, but does not count as another object. */
        RowId owner = row->kind == STORAGE ? row->owner : id;
        Gain gain = {owner, (row->count - before->count) * (owner == id), row->bytes - before->bytes};
        before->count = row->count, before->bytes = row->bytes;
        if (wanted == NO_CHANGES || row->kind == STATISTIC ||
            (wanted == CHANGES_OF_TESTS && !row_is_of_tests(row))) {
            continue;
        }
        VECTOR_PUSH(gains, gain);
        if (!reported_totals_make_room(owner)) {
            break;
        }
        if (!reported_totals.items[owner].is_described) {
            reported_totals.items[owner].is_described = true;
            pack_row(&described, owner);
        }
    }
    PyObject *result =
        Py_BuildValue("NNNN", packer_end(&described),
                      PyBytes_FromStringAndSize((char *)gains.items, gains.count * sizeof(Gain)),
                      PyBool_FromLong(hooks_were_displaced), PyBool_FromLong(memory_exhausted));
    VECTOR_CLEAR(gains);
    export_end(&exporter);
    fast_path_close();
    return result;
}
