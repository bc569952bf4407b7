#include "waste/empties.h"
#include "waste/room.h"

/* The index of `Tally.other` in each of the two sets of tallies. */
enum { ALL = 0, ENTRIES = 0 };
/* Growing leaves a dict's table up to twice as large as a copy's, and a set's up to four times. */
enum { EMPTIED_DICT_FACTOR = 4, EMPTIED_SET_FACTOR = 8, SMALLEST_TABLE = 8 };

static Tallies empty, emptied;

static Py_ssize_t
length_of(PyObject *container)
{
    return PyDict_Check(container)            ? PyDict_GET_SIZE(container)
           : shape_of(container) == SET_SHAPE ? PySet_GET_SIZE(container)
                                              : Py_SIZE(container);
}

static size_t
table_size_for(size_t least)
{
    size_t size = SMALLEST_TABLE;
    while (size < least) {
        size *= 2;
    }
    return size;
}

/* Returns how many times as large the container's table is as a copy's, or 0 if that is usual. */
static size_t
excess_of(PyObject *container, size_t length)
{
    if (PyDict_Check(container) && !((PyDictObject *)container)->ma_values) {
        size_t size = (size_t)1 << ((PyDictObject *)container)->ma_keys->dk_log2_size;
        size_t factor = size / table_size_for((3 * length + 1) / 2);
        return factor >= EMPTIED_DICT_FACTOR ? factor : 0;
    }
    if (shape_of(container) == SET_SHAPE) {
        size_t factor = (((PySetObject *)container)->mask + 1) / table_size_for(2 * length + 1);
        return factor >= EMPTIED_SET_FACTOR ? factor : 0;
    }
    return 0;
}

void
note_if_empty(const Seen *seen)
{
    PyObject *container = seen->object;
    if (!has_own_path(seen)) {
        return;
    }
    Py_ssize_t length = length_of(container);
    size_t excess = excess_of(container, length);
    if (excess) {
        Tally *tally = tally_for(&emptied, seen, 0);
        int64_t table = room_of_object(container) - room_for_size(Py_TYPE(container)->tp_basicsize);
        tally->count++, tally->bytes += table - table / excess, tally->other[ENTRIES] += length;
    }
    /* An instance of a subclass may be there for its attributes. */
    else if (Py_TYPE(container)->tp_dealloc != destructor_of_classes) {
        Tally *tally = tally_for(&empty, seen, 0);
        tally->other[ALL]++;
        /* One that has a second reference may be filled through that. */
        if (!length && Py_REFCNT(container) == 1) {
            tally->count++, tally->bytes += room_of_object(container);
        }
    }
}

static void
write_each(const Tallies *tallies, const char *kind, const char *other)
{
    for (const Tally *one = tallies->all.items; one < tallies->all.items + tallies->all.count; one++) {
        if (one->bytes >= SMALLEST_CLUE) {
            clue_of_tally(kind, one);
            clue_number(other, one->other[0]);
            clue_end();
        }
    }
}

void
write_empties(void)
{
    write_each(&empty, "empty", "all");
    write_each(&emptied, "emptied", "entries");
}
