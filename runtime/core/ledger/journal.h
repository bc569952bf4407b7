/* The journal keeps the ledger in two mapped files, so that another process can read the counts at any
 * moment, even after this process has died.
 *
 * The rows themselves live in the first file, so the journal needs no thread or signal handler and adds
 * nothing to the cost of an allocation. The second file is an append-only log that describes each row.
 * readout/journal.py reads both, and documents their layout. A third holds the sampled stacks, if any. */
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
    int64_t rewrites; /* odd while the log is being rewritten, as in a seqlock */
    int64_t log_size;
    int64_t is_cut_short; /* the files could not grow, or counting stopped for lack of memory */
    /* The window that a reader should report, which began at the last reset. Python sets these through
     * describe_journal(). */
    int64_t first_row, stack_depth, started_ns, ended_ns;
    int64_t timeline_step_ns, heap_step, open_step_ends_ns;
    int64_t pending_row, pending_bytes; /* a large block that has no row yet, or zeros */
    int64_t newest_footprint;           /* written by the watcher thread, even during a long call */
    JournalPauses pauses[JOURNAL_GENERATIONS];
    MemoryRecord memory;
} JournalHeader;

EXTERN JournalHeader *journal; /* NULL while there is no journal */

bool journal_init(void);

/* The ledger must be on, and the files must exist. Returns false, with errno set, on failure. */
bool journal_open(const char *rows_path, const char *log_path, const char *samples_path);
void journal_leave_files(void); /* moves the rows back to memory, where counting goes on */
void journal_close(void);       /* for when the ledger stops; the files keep their contents */

/* Call it before adding a row, since the vector cannot grow a mapped file. */
void journal_make_room_for_row(void);
bool journal_make_room_for_sample(uint32_t nodes); /* sample_table_make_room(), safe from forks */
void journal_note_row(RowId id);
void journal_note_site(const Site *site);
void journal_note_sample(const Series *series, const Sample *sample);
void journal_note_steps(void);
void journal_note_footprint(int64_t bytes); /* any thread may call this one */
size_t journal_size(void);                  /* what it keeps in memory */
bool journal_is_in_memory(void);            /* see MappedFile */
void journal_note_window(uint64_t mark);
void journal_warn_readers(void); /* makes `rewrites` odd until journal_rewrite() has finished */
void journal_rewrite(void);      /* call it after rows, texts, sites or stacks have been renumbered */

HOT void
journal_note_pending(RowId row, size_t bytes)
{
    if (journal) {
        journal->pending_bytes = bytes;
        journal->pending_row = row;
    }
}

#endif
