/* The journal keeps the ledger in two mapped files, so that another process can read the counts at any
 * moment, and after this one's death. That needs no thread and no signal handler, and costs an allocation
 * nothing: the rows themselves live in the first file. The second is a log that says what each row is.
 *
 * model/journal.py reads both, and describes their layout. */
#ifndef APROF_LEDGER_JOURNAL_H
#define APROF_LEDGER_JOURNAL_H

#include "ledger/series.h"
#include "ledger/memory_record.h"

enum { JOURNAL_GENERATIONS = 3 };

typedef struct {
    int64_t collections, total_ns, worst_ns;
} JournalPauses;

typedef struct {
    int64_t version;
    int64_t rewrites; /* odd while the log is being written afresh */
    int64_t log_size;
    int64_t is_cut_short; /* the files could not grow, or counting stopped for lack of memory */
    /* The window that counts: since the last reset. Python says what these are. */
    int64_t first_row, stack_depth, started_ns, ended_ns;
    int64_t timeline_step_ns, heap_step, open_step_ends_ns;
    int64_t pending_row, pending_bytes; /* a large block that is in no row yet, or zeros */
    int64_t newest_resident;            /* from the watcher, which does not wait for a long call to end */
    JournalPauses pauses[JOURNAL_GENERATIONS];
    MemoryRecord memory;
} JournalHeader;

EXTERN JournalHeader *journal; /* NULL while there is no journal */

bool journal_init(void);

/* The ledger must be on, and the files must exist. Returns false, with errno set, on failure. */
bool journal_open(const char *rows_path, const char *log_path);
void journal_leave_files(void); /* counting goes on, in memory */
void journal_close(void);       /* as the ledger stops: the files stay as they are, and keep the rows */

void journal_make_room_for_row(void); /* before each row is added, in place of the vector's own growth */
void journal_note_row(RowId id);
void journal_note_sample(const Series *series, const Sample *sample);
void journal_note_steps(void);
void journal_note_resident(int64_t bytes); /* any thread may call this one */
size_t journal_size(void);
void journal_note_window(uint64_t mark);
void journal_warn_readers(void); /* that the rows will not fit the log until journal_rewrite() ends */
void journal_rewrite(void);      /* after rows, or what they refer to, have been given new numbers */

HOT void
journal_note_pending(RowId row, size_t bytes)
{
    if (journal) {
        journal->pending_bytes = bytes;
        journal->pending_row = row;
    }
}

#endif
