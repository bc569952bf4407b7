#include "waste/numbers.h"
#include "waste/duplicates.h"
#include "waste/room.h"
#include "waste/values.h"

typedef enum { NOT_A_NUMBER, FLOATS, INTEGERS } Sort;

enum { ITEMS }; /* the index of `Tally.other` */
/* An array's object takes this much more than a list's. */
enum { ARRAY_OVERHEAD = 16 };

static Tallies tallies;

static Sort
sort_of(PyObject *item)
{
    int overflow = 0;
    if (item && PyLong_CheckExact(item)) {
        PyLong_AsLongLongAndOverflow(item, &overflow);
        return overflow ? NOT_A_NUMBER : INTEGERS;
    }
    /* NumPy's float64 is a subclass in C. One from a class statement may have behaviour of its own. */
    bool is_float =
        item && shape_of(item) == FLOAT_SHAPE && Py_TYPE(item)->tp_dealloc != destructor_of_classes;
    return is_float ? FLOATS : NOT_A_NUMBER;
}

/* The step between the items is in pointers. */
static bool
note_run(const Seen *seen, PyObject **items, Py_ssize_t count, Py_ssize_t step)
{
    Sort sort = count > LONGEST_RECORD ? sort_of(items[0]) : NOT_A_NUMBER;
    for (Py_ssize_t i = 1; sort && i < count; i++, progress++) {
        sort = sort_of(items[i * step]) == sort ? sort : NOT_A_NUMBER;
    }
    if (!sort) {
        return false;
    }
    Tally *tally = tally_for(&tallies, seen, sort);
    tally->count++, tally->other[ITEMS] += count, tally->bytes -= ARRAY_OVERHEAD;
    for (Py_ssize_t i = 0; i < count; i++, progress++) {
        if (Py_REFCNT(items[i * step]) == 1) {
            tally->bytes += room_of_object(items[i * step]);
            set_aside(items[i * step]);
        }
    }
    return true;
}

static bool
note_columns(const Seen *seen, const Ndarray *array)
{
    bool has_objects = array->data_type && array->data_type->kind == 'O' && ndarray_size(array);
    if (!has_objects || array->dimensions < 1 || array->dimensions > 2) {
        return false;
    }
    int along = array->dimensions == 2 && array->lengths[1] > array->lengths[0];
    Py_ssize_t columns = array->dimensions == 2 ? array->lengths[!along] : 1, found = 0;
    for (Py_ssize_t i = 0; i < columns; i++) {
        PyObject **first = (PyObject **)(array->data + (i ? i * array->strides[!along] : 0));
        found += note_run(seen, first, array->lengths[along], array->strides[along] / (int)sizeof *first);
    }
    return found == columns;
}

bool
note_if_numbers(const Seen *seen)
{
    PyObject *sequence = seen->object;
    if (shape_of(sequence) == NDARRAY_SHAPE) {
        return note_columns(seen, (Ndarray *)sequence);
    }
    return (PyList_CheckExact(sequence) || PyTuple_CheckExact(sequence)) &&
           note_run(seen, PySequence_Fast_ITEMS(sequence), Py_SIZE(sequence), 1);
}

void
write_numbers(void)
{
    for (Tally *one = tallies.all.items; one < tallies.all.items + tallies.all.count; one++) {
        if (one->variety && one->bytes >= SMALLEST_CLUE) {
            clue_of_tally("numbers", one);
            clue_number("items", one->other[ITEMS]);
            clue_text("item_type", type_name_id(one->variety == FLOATS ? &PyFloat_Type : &PyLong_Type));
            clue_end();
        }
    }
}
