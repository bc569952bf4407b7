#include "waste/duplicates.h"
#include "base/hash.h"
#include "waste/room.h"
#include "waste/values.h"

enum { IS_JUDGED = LAST_FREE_FLAG };
/* The indexes of `Tally.other`. */
enum { DISTINCT, COLUMNS, POSITION };
/* An array is a column of its own. It pays to make it categorical only if it has few values, so its copies
 * must be this many times the size of the table. */
enum { IN_ARRAY = -1, ARRAY_FACTOR = 16 };
/* About what a dict takes for each entry, over a cycle of its growth. The first is with strings for keys. */
enum { STR_ENTRY_BYTES = 32, ENTRY_BYTES = 44 };

static Tallies tallies;
static PyObject *current_holder;

/* Returns false if the object had been judged already. */
static bool
mark_judged(Number number)
{
    bool is_new = !(graph.flags[number] & IS_JUDGED);
    graph.flags[number] |= IS_JUDGED;
    return is_new;
}

void
set_aside(PyObject *value)
{
    mark_judged(number_of(value));
}

/* With the items that nothing else holds. */
static int64_t
room_of_copy(PyObject *value)
{
    int64_t room = room_of_object(value);
    PyObject *attributes = is_leaf(value) ? NULL : instance_dict(value);
    room += attributes ? room_of_object(attributes) : 0;
    for (Py_ssize_t i = 0; PyTuple_Check(value) && i < PyTuple_GET_SIZE(value); i++) {
        PyObject *item = PyTuple_GET_ITEM(value, i);
        room += Py_REFCNT(item) == 1 && mark_judged(number_of(item)) ? room_of_copy(item) : 0;
    }
    return room;
}

static void judge_items(PyObject *sequence, PathId path);

/* Only the holder that a value's path leads through judges it, so that its column is one of its field. */
static bool
is_due(PathId holder, PyObject *value, Seen *seen)
{
    return see(value, number_of(value), seen) && !(graph.flags[seen->number] & IS_JUDGED) &&
           (PATH(seen->path)->parent == holder || seen->path == holder);
}

/* `key` is the value's key in a small dict, and `position` is its index in a short sequence, plus 1. */
static void
judge(PathId holder, PyObject *value, PyObject *key, Py_ssize_t position)
{
    Seen seen;
    /* A long value with many references must not be hashed for each. Otherwise hashing is the quicker test.
     */
    bool is_shared = Py_REFCNT(value) > 1;
    if (is_permanent(value) || (is_shared && !is_due(holder, value, &seen))) {
        return;
    }
    uint64_t hash = value_hash(value);
    if (!hash || (!is_shared && !is_due(holder, value, &seen))) {
        return;
    }
    mark_judged(seen.number);
    Tally *tally = tally_for(&tallies, &seen,
                             key                    ? ((PyASCIIObject *)key)->hash
                             : position == IN_ARRAY ? (Py_ssize_t)current_holder
                                                    : position);
    bool is_first = is_first_with_hash(hash_mix(hash, tally->field));
    tally->sample = key, tally->other[POSITION] = position;
    tally->count++;
    tally->other[DISTINCT] += is_first;
    if (!is_first) {
        tally->bytes += room_of_copy(value);
    }
    else if (PyTuple_Check(value)) {
        judge_items(value, seen.path);
    }
}

static void
judge_items(PyObject *sequence, PathId path)
{
    PyObject **items = PySequence_Fast_ITEMS(sequence);
    for (Py_ssize_t i = 0; i < Py_SIZE(sequence); i++, progress++) {
        if (items[i]) {
            judge(path, items[i], NULL, Py_SIZE(sequence) <= LONGEST_RECORD ? i + 1 : 0);
        }
    }
}

static void
judge_entries(PyObject *dict, PathId path)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value); progress++) {
        bool is_column = PyDict_GET_SIZE(dict) <= LONGEST_RECORD && PyUnicode_CheckExact(key);
        judge(path, value, is_column ? key : NULL, 0);
        judge(path, key, NULL, 0);
    }
}

static PathId holders_path;
static Py_ssize_t position_in_holder;

static void
judge_reference(PyObject *target, PyObject *Py_UNUSED(key))
{
    judge(holders_path, target, NULL, position_in_holder);
    progress++;
}

void
find_duplicates_in(const Seen *seen)
{
    PyObject *holder = seen->object;
    holders_path = seen->path;
    if (PyTuple_Check(holder) && value_hash(holder)) {
        return; /* its items are judged after it is, since they go with it if it is a copy */
    }
    if (PyList_Check(holder) || PyTuple_Check(holder)) {
        judge_items(holder, seen->path);
    }
    else if (PyDict_Check(holder)) {
        judge_entries(holder, seen->path);
    }
    if (!PyList_CheckExact(holder) && !PyTuple_CheckExact(holder) && !PyDict_CheckExact(holder)) {
        current_holder = holder;
        position_in_holder = shape_of(holder) == NDARRAY_SHAPE ? IN_ARRAY : 0;
        each_reference(holder, judge_reference);
    }
}

static int64_t
table_bytes(const Tally *tally)
{
    return tally->other[DISTINCT] * (tally->type == &PyUnicode_Type ? STR_ENTRY_BYTES : ENTRY_BYTES);
}

static bool
is_worth_sharing(const Tally *tally)
{
    return tally->bytes > (tally->other[POSITION] == IN_ARRAY ? ARRAY_FACTOR : 2) * table_bytes(tally);
}

static void
write_columns(const Tally *sum)
{
    enum { MOST_NAMES = 8 };
    int written = 0;
    clue_number("columns", sum->other[COLUMNS]);
    clue_list("names");
    for (Tally *one = tallies.all.items; one < tallies.all.items + tallies.all.count; one++) {
        if (one->variety && one->other[POSITION] != IN_ARRAY && one->field == sum->field &&
            one->type == sum->type && is_worth_sharing(one) && written++ < MOST_NAMES) {
            char index[24];
            snprintf(index, sizeof index, "%d", (int)one->other[POSITION] - 1);
            if (!one->sample) {
                clue_item(intern_string(index));
            }
            else if (is_name_from_source(one->sample)) {
                clue_item_str(one->sample);
            }
        }
    }
}

void
write_duplicates(void)
{
    forget_hashes();
    /* A tally of variety 0 comes before the others of its field, and becomes the sum of those that pay. */
    for (Tally *one = tallies.all.items; one < tallies.all.items + tallies.all.count; one++) {
        if (!one->variety && !is_worth_sharing(one)) {
            one->count = one->bytes = one->other[DISTINCT] = 0;
        }
        else if (one->variety && is_worth_sharing(one)) {
            Tally *sum = plain_tally(&tallies, one);
            sum->path = one->bytes > sum->bytes ? one->path : sum->path;
            sum->count += one->count, sum->bytes += one->bytes;
            sum->other[DISTINCT] += one->other[DISTINCT],
                sum->other[COLUMNS] += one->other[POSITION] != IN_ARRAY;
        }
    }
    for (Tally *sum = tallies.all.items; sum < tallies.all.items + tallies.all.count; sum++) {
        if (!sum->variety && sum->bytes >= SMALLEST_CLUE) {
            clue_of_tally("duplicates", sum);
            clue_number("distinct", sum->other[DISTINCT]);
            clue_number("table_bytes", table_bytes(sum));
            write_columns(sum);
            clue_end();
        }
    }
}
