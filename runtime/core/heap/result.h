/* What a walk is asked for, and what it leaves in the memory that it shares with the program. */
#ifndef APROF_HEAP_RESULT_H
#define APROF_HEAP_RESULT_H

#include "ledger/rows.h"
#include "native/slots.h"
#include "native/traced_blocks.h"
#include "platform/malloc_heaps.h"

/* A private copy of what the walker needs from a row. The real rows may be in the journal's shared file,
 * where the program keeps changing them during the walk. */
typedef struct {
    const Context *context;
    RowId exported;
    uint8_t kind;
    bool importing;
} RowFacts;

typedef struct {
    uintptr_t start, end;
} PageRun;

typedef struct {
    const RowFacts *rows; /* NULL if the ledger is off */
    RowId row_count;
    PyObject *walker; /* the Walker object, which only the caller's C stack refers to */
    uint32_t most_paths;
    int64_t smallest; /* paths that hold fewer bytes are not listed */
    bool asks_malloc;
    bool is_queued;        /* whether the copy is made at once, and waits for its turn to walk */
    int program, process;  /* the PIDs by which it takes turns */
    void (*inspect)(void); /* writes clues, once the objects have their names; may be NULL */
    /* The pages that other processes map too. They are found before the walker is made, which shares all. */
    bool is_sharing;
    const PageRun *shared_runs;
    size_t run_count;
    size_t largest_mapping; /* a larger one is a reservation, with little in it */
    size_t most_blocks;     /* with more than there is room for, no block gets an owner */
    const LibraryData *globals;
    size_t globals_count;
    LibraryData own_data;
    /* The frames below these are the core's: the walker's own, and the watcher's. */
    uintptr_t own_stacks[2];
} WalkRequest;

typedef enum { WALK_STATUSES(AS_ENUMERATOR) } WalkStatus;

/* A path is an earlier path and a text, and a set of paths is an earlier set and a path. The first of each is
 * empty. Texts are offsets into `texts`. */
typedef struct {
    uint32_t earlier, last;
} ResultLink;

/* See HEAP_ENTRY_FIELDS. */
typedef struct {
    uint32_t path, sole_steps, also, type, stack, sample;
    RowId row;
    int64_t count, bytes, sample_weight;
    PAGE_FIGURES(AS_COUNTER)
} ResultEntry;

/* The result has a fixed size, since it is mapped before the walk. Only the pages that get written take
 * memory, so the limits are generous. Exceeding one ends the walk with WALK_TOO_LARGE. */
enum { MAX_RESULT_PATHS = 1 << 18, MAX_RESULT_ENTRIES = 1 << 18, MAX_RESULT_TEXT = 1 << 24 };
enum { MAX_RESULT_CLUES = 1 << 22 }; /* in bytes. Further clues are dropped */

typedef struct {
    volatile WalkStatus status;
    char culprit[128]; /* the type whose tp_traverse crashed or hung */
    int64_t smallest;
    MallocHeaps malloc_heaps;
    Suspect suspects[MAX_SUSPECTS];
    uint32_t path_count, set_count, entry_count, text_size, clue_size;
    ResultLink paths[MAX_RESULT_PATHS], sets[MAX_RESULT_PATHS];
    ResultEntry entries[MAX_RESULT_ENTRIES];
    char texts[MAX_RESULT_TEXT], clues[MAX_RESULT_CLUES];
} WalkResult;

#endif
