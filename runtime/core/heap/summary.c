#include "heap/block_pages.h"
#include "heap/naming.h"
#include "heap/summary.h"
#include "ledger/block_index.h"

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
    PAGE_FIGURES(ADD_FIGURE)
}

static void
add_to(EntrySums *sums, ResultEntry entry)
{
    Key key = {(uint64_t)entry.path << 32 | entry.sole_steps, (uint64_t)entry.also << 32 | entry.type,
               entry.row};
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

/* If the ledger has the block, sets the entry's row and size from it, and returns true. */
static bool
look_up(const void *block, ResultEntry *entry)
{
    const Entry *slot = row_facts ? block_find_if_address(block) : NULL;
    if (!slot || entry_row(*slot) == NO_ROW) {
        return false;
    }
    entry->row = row_facts[entry_row(*slot)].exported;
    entry->bytes = block_size(block, *slot);
    return true;
}

static void
add_storage(const void *block, size_t size)
{
    ResultEntry entry = current;
    entry.count = entry.row = 0;
    entry.bytes = size;
    if (!block || (look_up(block, &entry) && !set_add(&claimed, block))) {
        return;
    }
    block_pages_describe(block, &entry);
    if (entry.row == current.row) {
        add_figures(&current, entry);
    }
    else {
        add_to(&all, entry);
    }
}

static void
add_buffers_in_fields(PyObject *object)
{
    EACH_UNKNOWN_FIELD(field, object) {
        const Entry *slot = block_find_if_address(*field);
        Kind kind = slot && entry_row(*slot) ? row_facts[entry_row(*slot)].kind : RESULT;
        if (kind != RESULT && kind != IMPLICIT && !set_has(&graph.objects, *field)) {
            add_storage(*field, 0);
        }
    }
}

static void
measure(PyObject *object, uint32_t id)
{
    Number number = graph.numbers[id];
    size_t before = is_permanent(object) ? 0 : preheader_size(Py_TYPE(object));
    current = (ResultEntry){names.path[number], names.sole_steps[number], names.also[number],
                            type_name_id(Py_TYPE(object)), .count = 1};
    if (!look_up((char *)object - before, &current)) {
        current.bytes = before + object_size(object);
    }
    block_pages_describe((char *)object - before, &current);
    each_storage_block(object, add_storage);
    if (row_facts) {
        add_buffers_in_fields(object);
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
        size_t size = strlen(string_text(id)) + 1;
        if (result->text_size + size > MAX_RESULT_TEXT) {
            finish_walk(WALK_TOO_LARGE);
        }
        memcpy(result->texts + result->text_size, string_text(id), size);
        PUSH(offsets, result->text_size);
        result->text_size += size;
    }
    return offsets.items[number];
}

static uint32_t
written_path(uint32_t id)
{
    PlainPath *path = &plain.items[id];
    if (id && !path->in_result) {
        ResultPath written = {written_path(path->parent), written_text(path->step)};
        if (result->path_count == MAX_RESULT_PATHS) {
            finish_walk(WALK_TOO_LARGE);
        }
        result->paths[path->in_result = result->path_count++] = written;
    }
    return path->in_result;
}

static void
list_entry(ResultEntry entry, int64_t least, uint32_t small_holders, StringId overflow)
{
    uint32_t id = plain_of[entry.path];
    while (id && plain.items[id].weight < least) {
        id = plain.items[id].parent;
    }
    uint32_t all_steps = ((uint64_t)1 << plain.items[id].length) - 1;
    entry.sole_steps = id ? entry.sole_steps & all_steps : 1;
    bool needs_also =
        id && (PATH(entry.path)->is_garbage || (entry.sole_steps != all_steps && weight_of(&entry) >= least));
    if (listed.entries.count >= DETAILED_ENTRIES) {
        entry.row = needs_also = 0;
        entry.type = overflow;
    }
    entry.also = needs_also ? written_path(plain_of[entry.also]) : 0;
    entry.path = written_path(id ?: small_holders);
    entry.type = written_text(entry.type);
    add_to(&listed, entry);
}

void
summarize_objects(const WalkRequest *request)
{
    row_facts = request->rows;
    block_pages_begin(request);
    set_each(&graph.objects, measure);
    PathId small_holders = child_path(EMPTY_PATH, intern_string(SMALL_GROUP), 0);
    StringId overflow = intern_string("<overflow>");
    merge_paths();
    result->smallest = least_weight_to_list(request);
    result->path_count = 1;
    for (size_t i = 0; i < all.entries.count; i++, progress++) {
        list_entry(all.entries.items[i], result->smallest, plain_of[small_holders], overflow);
    }
    if (listed.entries.count > MAX_RESULT_ENTRIES) {
        finish_walk(WALK_TOO_LARGE);
    }
    memcpy(result->entries, listed.entries.items, listed.entries.count * sizeof(ResultEntry));
    result->entry_count = listed.entries.count;
}
