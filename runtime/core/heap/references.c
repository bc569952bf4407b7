#include "heap/references.h"
#include "heap/native_references.h"
#include "cpython/interpreter.h"

AddressSet inferred_references;

static EachReference visitor;

static void
visit(PyObject *target)
{
    if (target) {
        visitor(target, NULL);
    }
}

static int
visit_for_traverse(PyObject *target, void *Py_UNUSED(argument))
{
    visit(target);
    return 0;
}

static void
visit_all(PyObject **items, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        visit(items[i]);
    }
}

static void
visit_entries(PyObject *dict, bool with_values)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        if (with_values) {
            visitor(value, key);
        }
        visitor(key, AS_KEY);
    }
}

static void
visit_slots(Frame *frame)
{
    PyCodeObject *code = frame_code(frame);
    int in_use = frame_slots_in_use(frame);
    for (int i = 0; i < (in_use < 0 ? code->co_nlocalsplus + code->co_stacksize : in_use); i++) {
        if (in_use >= 0 || i < code->co_nlocalsplus || set_has(&inferred_references, &frame->localsplus[i])) {
            visit(frame_slot(frame, i));
        }
    }
}

void
each_reference_of_frame(Frame *frame, EachReference each)
{
    visitor = each;
    visit_slots(frame);
    visit(frame->f_locals);
    visit((PyObject *)frame->frame_obj);
    visit((PyObject *)frame_function(frame));
    visit((PyObject *)frame_code(frame));
}

static void
visit_rest_of_type(PyTypeObject *type)
{
    visit(type_subclasses(type));
    if (!(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
        visit_all((PyObject *[]){type->tp_dict, type->tp_bases, type->tp_mro}, 3);
        return;
    }
    PyHeapTypeObject *class = (PyHeapTypeObject *)type;
    visit_all((PyObject *[]){class->ht_name, class->ht_qualname, class->ht_slots}, 3);
    for (Py_ssize_t i = 0; class->ht_cached_keys && i < class->ht_cached_keys->dk_nentries; i++) {
        visit(shared_key_entries(class->ht_cached_keys)[i].me_key);
    }
}

static void
visit_array(Ndarray *array)
{
    visit(array->base);
    visit((PyObject *)array->data_type);
    if (array->data && array->data_type && array->data_type->kind == 'O') {
        visit_all((PyObject **)array->data, ndarray_size(array) / sizeof(PyObject *));
    }
}

static PyObject *
zone_of(PyObject *time)
{
    /* tzinfo is the last field of both datetime and time. */
    return ((DateOrTime *)time)->has_zone ? ((PyObject **)((char *)time + type_in_c(time)->tp_basicsize))[-1]
                                          : NULL;
}

static void
visit_unreported(PyObject *object)
{
    switch (shape_of(object)) {
    case DICT_SHAPE:
    case ORDERED_DICT_SHAPE:
        if (!((PyDictObject *)object)->ma_values && DK_IS_UNICODE(((PyDictObject *)object)->ma_keys)) {
            visit_entries(object, false);
        }
        break;
    case BYTEARRAY_SHAPE:
        visit(BYTEARRAY_HAS_BYTES ? bytearray_block(object) : NULL);
        break;
    case TYPE_SHAPE:
        visit_rest_of_type((PyTypeObject *)object);
        break;
    case MODULE_SHAPE:
        visit(((PyModuleObject *)object)->md_name);
        break;
    case CODE_SHAPE:
        each_part_of_code((PyCodeObject *)object, visit);
        break;
    case GENERATOR_SHAPE:
        if (generator_is_running(object) && frame_slots_in_use(generator_frame(object)) < 0) {
            visit_slots(generator_frame(object));
        }
        break;
    case BYTES_IO_SHAPE:
        visit(((BytesIO *)object)->contents);
        break;
    case DATETIME_SHAPE:
        visit(zone_of(object));
        break;
    case NDARRAY_SHAPE:
        visit_array((Ndarray *)object);
        break;
    case CACHE_SHAPE:
        for (CacheLink *link = ((CacheLink *)object)->next; link && link != (void *)object;
             link = link->next) {
            visit((PyObject *)link);
        }
        break;
    default:
        EACH_UNKNOWN_FIELD(field, object) {
            if (set_has(&inferred_references, field)) {
                visit(*field);
            }
        }
    }
}

void
each_reference(PyObject *object, EachReference each)
{
    PyTypeObject *type = Py_TYPE(object);
    visitor = each;
    progress++;
    if (type == &PyList_Type || type == &PyTuple_Type) {
        visit_all(PySequence_Fast_ITEMS(object), Py_SIZE(object));
    }
    else if (type == &PyDict_Type && !((PyDictObject *)object)->ma_values) {
        if (object != interned_strings(interpreter.main)) {
            visit_entries(object, true);
        }
    }
    else if (is_block(object)) {
        each_native_reference(object, &inferred_references, each);
    }
    else if (!is_leaf(object)) {
        current_type = type;
        if (PyType_IS_GC(type) && type->tp_traverse && (!type->tp_is_gc || type->tp_is_gc(object))) {
            type->tp_traverse(object, visit_for_traverse, NULL);
        }
        else if (type->tp_flags & Py_TPFLAGS_HEAPTYPE) {
            visit((PyObject *)type);
        }
        visit_unreported(object);
        current_type = NULL;
        has_words(object) ? each_native_reference(object, &inferred_references, each) : (void)0;
    }
}

void
each_hidden_reference(PyObject *object, EachReference each)
{
    PyTypeObject *type = Py_TYPE(object);
    visitor = each;
    progress++;
    if (!PyType_IS_GC(type) && type->tp_flags & Py_TPFLAGS_HEAPTYPE) {
        visit((PyObject *)type);
    }
    /* Some types leave out only what cannot lead back to them, or what another object reports for them. */
    Shape shape = shape_of(object);
    if (shape == UNKNOWN_SHAPE || shape == NDARRAY_SHAPE || shape == DATETIME_SHAPE) {
        visit_unreported(object);
    }
}
