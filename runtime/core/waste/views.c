#include "waste/views.h"
#include "waste/room.h"

/* The indexes of `Tally.other`. */
enum { VIEW_BYTES, LARGEST, VIEWS };
/* Views are small if together they use less than one part in this many of their base. */
enum { SMALL_PARTS = 2 };
/* A smaller base is not worth the memory that following it takes. */
enum { SMALLEST_BASE = 1024 };

typedef struct {
    Seen first_view;
    PyObject *object;
    int64_t references, views, view_bytes;
} Base;

static Numbering base_numbers;
static STACK(Base) bases;
static AddressSet managers; /* the memoryviews of one buffer share an object, which has the reference */

/* The rest of a NumPy dtype. NumPy 1 has the size and the alignment where NumPy 2 has flags, which are small.
 */
typedef struct {
    DataType start;
    uint32_t size_in_numpy_1, alignment_in_numpy_1;
    Py_ssize_t size;
} WholeDataType;

static int64_t
bytes_in_use(const Ndarray *view)
{
    const WholeDataType *type = (WholeDataType *)view->data_type;
    int64_t size = type->alignment_in_numpy_1 ? type->size_in_numpy_1 : type->size;
    for (int i = 0; i < view->dimensions; i++) {
        size = __builtin_mul_overflow(size, view->lengths[i], &size) ? INT32_MAX : size;
    }
    return size;
}

static size_t
size_of_data(PyObject *base)
{
    switch (shape_of(base)) {
    case NDARRAY_SHAPE:
        return ndarray_size((Ndarray *)base);
    case BYTEARRAY_SHAPE:
        return Py_SIZE(base);
    default:
        return PyBytes_Check(base) ? Py_SIZE(base) : shape_of(base) == ARRAY_SHAPE ? room_of_object(base) : 0;
    }
}

static void
add_view(const Seen *view, PyObject *object, bool has_reference, int64_t size)
{
    if (!object || size_of_data(object) < SMALLEST_BASE) {
        return;
    }
    uint32_t number = number_of_key(&base_numbers, (Key){(uintptr_t)object, 0, 0});
    if (number == bases.count) {
        PUSH(bases, ((Base){*view, .object = object}));
    }
    Base *base = &bases.items[number];
    base->references += has_reference, base->views++, base->view_bytes += size;
}

void
note_if_view(const Seen *seen)
{
    if (!PyMemoryView_Check(seen->object)) {
        const Ndarray *array = (Ndarray *)seen->object;
        add_view(seen, array->base, true, array->base && array->data_type ? bytes_in_use(array) : 0);
        return;
    }
    const PyMemoryViewObject *view = (PyMemoryViewObject *)seen->object;
    if (view->mbuf && !(view->flags & _Py_MEMORYVIEW_RELEASED)) {
        add_view(seen, view->mbuf->master.obj, set_add(&managers, view->mbuf), view->view.len);
    }
}

static int64_t
room_of_base(PyObject *base)
{
    bool has_bytes = BYTEARRAY_HAS_BYTES && shape_of(base) == BYTEARRAY_SHAPE;
    return room_of_object(has_bytes ? bytearray_block(base) : base);
}

void
write_views(void)
{
    Tallies tallies = {0};
    for (Base *base = bases.items; base < bases.items + bases.count; base++, progress++) {
        int64_t room = base->references == Py_REFCNT(base->object) ? room_of_base(base->object) : 0;
        if (SMALL_PARTS * base->view_bytes < room) {
            Tally *tally = tally_for(&tallies, &base->first_view, 0);
            tally->sample = base->object;
            tally->count++, tally->bytes += room;
            tally->other[VIEWS] += base->views, tally->other[VIEW_BYTES] += base->view_bytes;
            tally->other[LARGEST] = Py_MAX(tally->other[LARGEST], room);
        }
    }
    for (Tally *one = tallies.all.items; one < tallies.all.items + tallies.all.count; one++) {
        if (one->bytes >= SMALLEST_CLUE) {
            clue_of_tally("views", one);
            clue_number("views", one->other[VIEWS]);
            clue_number("view_bytes", one->other[VIEW_BYTES]);
            clue_number("largest", one->other[LARGEST]);
            clue_text("base_type", type_name_id(Py_TYPE(one->sample)));
            clue_end();
        }
    }
}
