/* The rows, which hold the counters, and the size and peak of the heap that they add up to. A row is a
 * context, a kind and a type. */
#ifndef APROF_LEDGER_ROWS_H
#define APROF_LEDGER_ROWS_H

#include "attribution/contexts.h"
#include "base/schema.h"

typedef uint32_t RowId;
/* MAX_ROWS is what fits in the 22 bits that an index entry has for the row. */
enum { NO_ROW = 0, MAX_ROWS = 1 << 22 };

/* STORAGE is an internal kind, for the blocks that results owned when they were claimed, such as a list's
 * array. A STORAGE row is never exported: its bytes are added to its result row. */
typedef enum { ROW_KINDS(AS_ENUMERATOR) STORAGE } Kind;

typedef struct {
    int64_t count, bytes, live_count, live_bytes;
    Context *context;
    Site *claimant; /* the site whose probe may claim this row's objects, or NULL */
    Text type;
    Kind kind;
    RowId claimed; /* where probes move this row's blocks; for a result row, its storage row */
    RowId owner;   /* for a storage row, its result row */
    int64_t peak_count, peak_bytes;
    int64_t examined;  /* objects that a collection has met */
    int64_t collected; /* blocks freed during a collection */
    SUMMED_COUNTERS(AS_COUNTER)
} Row;

/* Where a nested window began. An eviction renumbers rows, so Python identifies a window by its `mark`
 * instead: the number of rows that had ever been made when the window opened. Rows on different sides of a
 * boundary are never merged. */
typedef struct {
    uint64_t mark;
    RowId first_row;
} Boundary;

typedef struct {
    VECTOR(Row) all;
    /* Rows with a lower id take no new blocks. Opening a nested window raises this, so that the later rows
     * hold exactly that window's blocks, including its live ones. */
    RowId first_open;
    int64_t next_peak; /* the live size at which the rows' peak columns are written again */
    /* `next_peak` minus the live size. Storing the difference lets one subtraction both update the size and
     * test for a new peak. */
    int64_t room;
    int64_t peak_bytes;
    void (*after_peak)(void);    /* set by native/scheduler.c; it adds no row */
    VECTOR(Boundary) boundaries; /* where each nested window began, in order */
    uint64_t merged;             /* how many rows have been merged into others */
} Rows;

EXTERN Rows rows;

#define ROW(id) (&rows.all.items[id])

void rows_begin(void);

void rows_note_peak(void);

uint64_t rows_open_window(void); /* returns the window's mark */
RowId first_row_since(uint64_t mark);

/* Whether probes have claimed every block that the row ever held. Such a row is not exported.
 * move_observations() gives what was observed while the blocks were in it (the peak and the collector's
 * counts) to the row that has them now. */
bool row_is_fully_claimed(const Row *row);
void move_observations(Row *row);

/* Whether a test may be held responsible for the row. That is false for the test runner's own allocations,
 * which are charged to __main__ or to code out of scope. It is true for a library's native threads, which
 * have no frame to judge by, and for evicted functions. */
HOT bool
row_is_of_tests(const Row *row)
{
    const Function *function = row->context->key.site->function;
    return function->is_testable || (row->kind == NATIVE && !function->file) ||
           row->context->key.site->id == SITE_EVICTED;
}

/* If the context is a display, returns the type that it builds. Objects of that type are results without
 * needing a probe. Otherwise returns NULL. */
HOT PyTypeObject *
displayed_type(const Context *context)
{
    return context->key.cause == BY_DISPLAY ? context->key.site->displayed_type : NULL;
}

/* Adds to the row's totals of everything allocated. */
HOT void
row_charge(RowId id, int64_t count, int64_t bytes)
{
    Row *row = ROW(id);
    row->count += count, row->bytes += bytes;
}

/* Adds to the row's live figures. */
HOT void
row_add_live(RowId id, int64_t count, int64_t bytes)
{
    Row *row = ROW(id);
    row->live_count += count, row->live_bytes += bytes;
}

/* Adds one new block to both the totals and the live figures. */
HOT void
row_add_block(RowId id, int64_t bytes)
{
    ASSERT(id >= rows.first_open && id < rows.all.count);
    Row *row = ROW(id);
    row->count++, row->bytes += bytes, row->live_count++, row->live_bytes += bytes;
}

HOT int64_t
heap_size(void)
{
    return rows.next_peak - rows.room;
}

/* Whether the heap can grow by this much without a new peak to record. The fast paths require it. */
HOT bool
heap_has_room(int64_t bytes)
{
    return LIKELY(bytes < rows.room);
}
HOT void
heap_take_room(int64_t bytes)
{
    ASSERT(heap_has_room(bytes));
    rows.room -= bytes;
}
HOT void
heap_shrank(int64_t bytes)
{
    rows.room += bytes;
}

HOT void
heap_grew(int64_t bytes)
{
    if (UNLIKELY((rows.room -= bytes) <= 0)) {
        rows_note_peak();
    }
}

#endif
