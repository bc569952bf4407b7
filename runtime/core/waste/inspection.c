#include "waste/inspection.h"
#include "heap/blocks.h"
#include "waste/autograd.h"
#include "waste/duplicates.h"
#include "waste/empties.h"
#include "waste/frames.h"
#include "waste/instances.h"
#include "waste/numbers.h"
#include "waste/records.h"
#include "waste/variables.h"
#include "waste/views.h"

/* Returns false if the object's items need no search for duplicates. */
static bool
inspect_by_shape(const Seen *seen)
{
    switch (shape_of(seen->object)) {
    case DICT_SHAPE:
    case ORDERED_DICT_SHAPE:
        note_if_record(seen);
        __attribute__((fallthrough));
    case SET_SHAPE:
    case DEQUE_SHAPE:
        note_if_empty(seen);
        return true;
    case LIST_SHAPE:
        note_if_empty(seen);
        __attribute__((fallthrough));
    case TUPLE_SHAPE:
        return !note_if_numbers(seen);
    case NDARRAY_SHAPE:
        note_if_view(seen);
        return !note_if_numbers(seen);
    case TYPE_SHAPE:
        note_class(seen);
        return false;
    default:
        PyMemoryView_Check(seen->object) ? note_if_view(seen) : (void)0;
        return true;
    }
}

static void
inspect(PyObject *object, uint32_t id)
{
    Seen seen;
    note_if_of_variable(object, graph.numbers[id]);
    if (is_leaf(object) || is_block(object) || !see(object, graph.numbers[id], &seen)) {
        return;
    }
    if (Py_TYPE(object)->tp_dealloc == destructor_of_classes && !PyType_Check(object)) {
        note_instance(&seen);
    }
    if (inspect_by_shape(&seen)) {
        find_duplicates_in(&seen);
    }
}

void
inspect_objects(void)
{
    write_frames(add_variables_of);
    assign_objects_to_variables();
    set_each(&graph.objects, inspect);
    write_variables();
    write_duplicates();
    write_empties();
    write_records();
    write_numbers();
    write_views();
    write_autograd_graphs();
    write_modules();
    write_instances();
}
