#include "heap/block_pages.h"
#include "heap/lost_blocks.h"
#include "heap/memory_scan.h"
#include "heap/naming.h"
#include "heap/summary.h"
#include "ledger/samples.h"
#include "native/accounts.h"
#include "platform/malloc_blocks.h"

enum {
    /* Bytes count this many times over if the program's own code holds them, or if they were allocated
     * outside imports while counting. Those are what the user is looking for, so they are listed down to a
     * smaller size. */
    PROGRAMS_WEIGHT = 256,
    /* Past this many entries, further ones lose their row and type. They then merge into few entries, so that
     * the result still fits. */
    DETAILED_ENTRIES = MAX_RESULT_ENTRIES / 2,
};

typedef struct {
    Numbering numbers;
    STACK(ResultEntry) entries;
} EntrySums;

static EntrySums all, listed;
static const RowFacts *row_facts;

#define ADD_FIGURE(name, doc) sum->name += entry.name;

static void
add_figures(ResultEntry *sum, ResultEntry entry)
{
    sum->count += entry.count;
    sum->bytes += entry.bytes;
    sum->sample_weight += entry.sample_weight;
    PAGE_FIGURES(ADD_FIGURE)
}

static void
add_to(EntrySums *sums, ResultEntry entry)
{
    Key key = {(uint64_t)entry.path << 32 | entry.sole_steps, (uint64_t)entry.also << 32 | entry.type,
               ((uint64_t)entry.sample * MAX_RESULT_TEXT + entry.stack) * MAX_ROWS + entry.row};
    uint32_t number = number_of_key(&sums->numbers, key);
    if (number == sums->entries.count) {
        PUSH(sums->entries, entry);
    }
    else {
        add_figures(&sums->entries.items[number], entry);
    }
}

/* ---- Measuring ---- */

static ResultEntry current; /* of the object that is being measured */
static AddressSet claimed;

static uint32_t
written_bytes(const char *text)
{
    size_t size = strlen(text) + 1;
    if (result->text_size + size > MAX_RESULT_TEXT) {
        finish_walk(WALK_TOO_LARGE);
    }
    memcpy(result->texts + result->text_size, text, size);
    return (result->text_size += size) - size;
}

static uint32_t *unheld; /* by row */

static void
list_suspects(RowId row_count)
{
    for (RowId row = 1; row < row_count; row++) {
        Suspect next = {row, row_facts[row].importing ? 0 : unheld[row]}, *list = result->suspects;
        for (int i = 0; next.unheld && i < MAX_SUSPECTS; i++) {
            Suspect other = list[i];
            if (next.unheld > other.unheld) {
                list[i] = next, next = other;
            }
        }
    }
}

/* For a block whose holder is unknown. Gives the entry the block's native stack, if that was traced. */
static void
note_unheld(ResultEntry *entry, const void *block, RowId row)
{
    unheld[row]++;
    static Numbering numbers;
    static STACK(uint32_t) offsets;
    const char *stack = traced_stack(block, entry->bytes, row_facts[row].context);
    uint32_t number = stack ? number_of_key(&numbers, (Key){(uintptr_t)stack, 0, 0}) : 0;
    if (stack && number == offsets.count) {
        PUSH(offsets, written_bytes(stack));
    }
    entry->stack = stack ? offsets.items[number] : 0;
}

/* If the block was counted, sets the entry's row and size from it, and returns that row. */
static RowId
look_up(const void *block, ResultEntry *entry)
{
    const Entry *slot = row_facts ? block_find_if_address(block) : NULL;
    const Block *native = row_facts && !slot ? block_at((uintptr_t)block) : NULL;
    bool is_native =
        native && native->start == (uintptr_t)block && native->sort == PYTHONS_BLOCK && native->source;
    RowId row = slot ? entry_row(*slot) : is_native ? row_of_account(native->source) : NO_ROW;
    if (row) {
        entry->row = row_facts[row].exported;
        entry->bytes = slot ? block_size(block, *slot) : native->size;
        if (slot && entry_size(*slot) == HAS_RECORD) {
            entry->sample = sample_of(block, &entry->sample_weight);
        }
    }
    return row;
}

static void
add_storage(const void *block, size_t size)
{
    ResultEntry entry = current;
    entry.count = entry.row = entry.sample = entry.sample_weight = 0;
    entry.bytes = size;
    if (!block || (look_up(block, &entry) && !set_add(&claimed, block))) {
        return;
    }
    block_pages_describe(block, &entry);
    if (entry.row == current.row && entry.sample == current.sample) {
        add_figures(&current, entry);
    }
    else {
        add_to(&all, entry);
    }
}

/* A buffer from Python's allocators counts as part of the object that keeps it. */
static void
measure_block(Block *block, ResultEntry entry)
{
    static StringId native, foreign, buffer;
    if (!native) {
        native = intern_string(MALLOC_GROUP), foreign = intern_string(RESIDENT_GROUP),
        buffer = intern_string(BUFFER_GROUP);
    }
    RowId row = row_of_holder(&block->header);
    const void *start = (void *)(uintptr_t)block->start;
    entry.row = row ? row_facts[row].exported : NO_ROW;
    entry.bytes = block->size;
    entry.sample = sample_of(start, &entry.sample_weight);
    entry.type = block->sort == FOREIGN_BLOCK  ? foreign
                 : block->sort == BUFFER_BLOCK ? PATH(entry.path)->type ?: buffer
                                               : native;
    block_pages_describe(start, &entry);
    if (!is_counted(block)) { /* an estimate is of what is in memory */
        entry.bytes -= entry.untouched, entry.untouched = 0;
    }
    if (block->sort == BUFFER_BLOCK && !block->distance) {
        note_unheld(&entry, start, row);
    }
    add_to(&all, entry);
}

/* A tree of small blocks takes a third more than they asked for, and freeing it gives that back too. */
static void
measure_header(const Block *block, ResultEntry entry)
{
    static StringId headers;
    enum { MOST_HEADER_BYTES = 64 };
    bool is_mallocs = block->sort == MALLOC_BLOCK || block->sort == UNCOUNTED_BLOCK;
    entry.bytes =
        is_mallocs && is_in_malloc_heap(block->start) ? room_taken_by(block->start) - block->size : 0;
    entry.type = headers = headers ?: intern_string(HEADERS_TYPE);
    if (entry.bytes > 0 && entry.bytes <= MOST_HEADER_BYTES) {
        block_pages_describe((char *)(uintptr_t)block->start - 1, &entry);
        add_to(&all, entry);
    }
}

static PathId lost_path, buffer_path;

/* What the walk leaves out of a row becomes a holder of its own in readout/heap.py. */
static void
measure_unreached(Block *block, bool is_lost)
{
    RowId row = row_of_holder(&block->header);
    ResultEntry entry = {is_lost ? lost_path : buffer_path, .sole_steps = 1, .row = row_facts[row].exported};
    if (row && (is_lost || block->sort == BUFFER_BLOCK)) {
        measure_block(block, entry);
        measure_header(block, entry);
    }
}

/* An object can be far larger than its type says, as when cffi puts an array after it. */
static void
measure_tail(const char *start)
{
    const Block *whole = block_at((uintptr_t)start);
    size_t size = current.bytes;
    if (whole && whole->start == (uintptr_t)start && whole->size > size + LARGEST_STRUCT) {
        measure_block(
            &(Block){
                {.ob_type = &BlockType}, whole->start + size, UNCOUNTED_BLOCK, .size = whole->size - size},
            (ResultEntry){current.path, current.sole_steps, .also = current.also});
    }
}

static void
measure(PyObject *object, uint32_t id)
{
    Number number = graph.numbers[id];
    current = (ResultEntry){names.path[number], names.sole_steps[number], .also = names.also[number]};
    if (is_block(object)) {
        if (((Block *)object)->sort != LIBRARY_GLOBALS) {
            measure_block((Block *)object, current);
            measure_header((Block *)object, current);
        }
        return;
    }
    current.type = type_name_id(Py_TYPE(object)), current.count = 1;
    const char *block = (char *)object - (is_permanent(object) ? 0 : preheader_size(Py_TYPE(object)));
    RowId row = look_up(block, &current);
    if (!row) {
        current.bytes = (char *)object - block + object_size(object);
    }
    if (row && (graph.flags[number] & HAS_UNSEEN_HOLDER || set_has(&graph.held_by_blocks, object))) {
        note_unheld(&current, block, row);
    }
    block_pages_describe(block, &current);
    each_storage_block(object, add_storage);
    if (!row && has_words(object)) {
        measure_tail(block);
    }
    add_to(&all, current);
}

/* ---- Choosing the paths to list ---- */

typedef struct {
    uint32_t parent;
    StringId step;
    uint8_t length;
    uint32_t in_result;
    int64_t weight; /* includes the weight of the paths that extend this one */
} PlainPath;

static STACK(PlainPath) plain; /* the paths, with those that differ only in types merged */
static uint32_t *plain_of;     /* by PathId */

static void
merge_paths(void)
{
    Numbering numbers = {0};
    NEW_ARRAY(plain_of, paths.count);
    for (PathId id = 0; id < paths.count; id++, progress++) {
        PlainPath path = {plain_of[PATH(id)->parent], last_step(id), PATH(id)->length, 0, 0};
        plain_of[id] = number_of_key(&numbers, (Key){path.parent, path.step, path.length});
        if (plain_of[id] == plain.count) {
            PUSH(plain, path);
        }
    }
}

static int64_t
weight_of(const ResultEntry *entry)
{
    bool is_programs = PATH(entry->path)->is_programs || (entry->row && !row_facts[entry->row].importing);
    return (entry->bytes + entry->pinned) * (is_programs ? PROGRAMS_WEIGHT : 1);
}

/* Raises the threshold by a quarter at a time, until no more than the requested number of paths reach it. */
static int64_t
least_weight_to_list(const WalkRequest *request)
{
    for (size_t i = 0; i < all.entries.count; i++) {
        plain.items[plain_of[all.entries.items[i].path]].weight += weight_of(&all.entries.items[i]);
    }
    for (size_t i = plain.count - 1; i > 0; i--) {
        plain.items[plain.items[i].parent].weight += plain.items[i].weight;
    }
    for (int64_t least = Py_MAX(request->smallest, 1);; least += least / 4 + 1, progress++) {
        size_t count = 0;
        for (size_t i = 0; i < plain.count; i++) {
            count += plain.items[i].weight >= least;
        }
        if (count <= request->most_paths) {
            return least;
        }
    }
}

/* ---- Writing ---- */

static uint32_t
written_text(StringId id)
{
    static Numbering numbers;
    static STACK(uint32_t) offsets;
    uint32_t number = number_of_key(&numbers, (Key){id, 0, 0});
    if (number == offsets.count) {
        PUSH(offsets, written_bytes(string_text(id)));
    }
    return offsets.items[number];
}

static uint32_t
written_path(uint32_t id)
{
    PlainPath *path = &plain.items[id];
    if (id && !path->in_result) {
        ResultLink written = {written_path(path->parent), written_text(path->step)};
        if (result->path_count == MAX_RESULT_PATHS) {
            finish_walk(WALK_TOO_LARGE);
        }
        result->paths[path->in_result = result->path_count++] = written;
    }
    return path->in_result;
}

/* Once half of the room for paths is used, further ones are left out of sets. */
static uint32_t
written_set(PathSetId id)
{
    static Numbering numbers;
    if (!id) {
        return 0;
    }
    uint32_t earlier = written_set(PATH_SET(id)->earlier);
    if (Py_MAX(result->path_count, result->set_count) >= MAX_RESULT_PATHS / 2) {
        return earlier;
    }
    uint32_t path = written_path(plain_of[PATH_SET(id)->path]);
    for (uint32_t at = earlier; at; at = result->sets[at].earlier) {
        if (result->sets[at].last == path) {
            return earlier;
        }
    }
    uint32_t set = 1 + number_of_key(&numbers, (Key){earlier, path, 0});
    result->sets[set] = (ResultLink){earlier, path};
    result->set_count = Py_MAX(result->set_count, set + 1);
    return set;
}

static PathId *small_paths; /* by a path's first step: where it goes if it is too small to list */

/* Modules and functions are told apart by their package. */
static void
make_small_paths(void)
{
    PathId group = child_path(EMPTY_PATH, intern_string(SMALL_GROUP), 0), end = paths.count;
    NEW_ARRAY(small_paths, end);
    for (PathId id = 1; id < end; id++) {
        char package[64];
        const char *name = string_text(PATH(id)->step);
        if (PATH(id)->parent) {
            small_paths[id] = small_paths[PATH(id)->parent];
        }
        else {
            snprintf(package, sizeof package, " %.*s", (int)strcspn(name, ".("), name);
            small_paths[id] = *name == '<' ? group : child_path(group, intern_string(package), 0);
        }
    }
}

static void
list_entry(ResultEntry entry, int64_t least, StringId overflow)
{
    uint32_t id = plain_of[entry.path];
    while (id && plain.items[id].weight < least) {
        id = plain.items[id].parent;
    }
    bool is_listed = id;
    id = id ?: plain_of[small_paths[entry.path]];
    uint32_t all_steps = ((uint64_t)1 << plain.items[id].length) - 1;
    entry.sole_steps = is_listed ? entry.sole_steps & all_steps : all_steps;
    /* A variable's own object may be small, but its other names are those of all that it leads to. */
    bool is_variable =
        PATH(entry.path)->is_programs && PATH(entry.path)->length <= 2 && id == plain_of[entry.path];
    /* Likewise for the few blocks at which another object enters a native structure. */
    bool is_entry = !entry.count && PATH(entry.path)->is_programs && id == plain_of[entry.path];
    bool is_shared = entry.sole_steps != all_steps && (is_variable || is_entry || weight_of(&entry) >= least);
    bool needs_also = is_listed && (PATH(entry.path)->is_garbage || is_shared);
    if (listed.entries.count >= DETAILED_ENTRIES) {
        entry.row = entry.stack = entry.sample = needs_also = 0;
        entry.type = overflow;
    }
    entry.also = needs_also ? written_set(entry.also) : 0;
    entry.path = written_path(id);
    entry.type = written_text(entry.type);
    add_to(&listed, entry);
}

void
summarize_objects(const WalkRequest *request)
{
    row_facts = request->rows;
    block_pages_begin(request);
    written_bytes(""); /* so that an offset of 0 stands for no stack */
    NEW_ARRAY(unheld, request->row_count);
    set_each(&graph.objects, measure);
    lost_path = child_path(EMPTY_PATH, intern_string(LOST_GROUP), 0);
    buffer_path = child_path(EMPTY_PATH, intern_string(BUFFER_GROUP), 0);
    each_unreached_block(&graph.objects, request, measure_unreached);
    list_suspects(row_facts ? request->row_count : 0);
    make_small_paths();
    StringId overflow = intern_string("<overflow>");
    merge_paths();
    result->smallest = least_weight_to_list(request);
    result->path_count = 1;
    for (size_t i = 0; i < all.entries.count; i++, progress++) {
        list_entry(all.entries.items[i], result->smallest, overflow);
    }
    if (listed.entries.count > MAX_RESULT_ENTRIES) {
        finish_walk(WALK_TOO_LARGE);
    }
    memcpy(result->entries, listed.entries.items, listed.entries.count * sizeof(ResultEntry));
    result->entry_count = listed.entries.count;
}
