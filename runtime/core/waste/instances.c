#include "waste/instances.h"
#include "cpython/lookups.h"
#include "waste/room.h"

enum { MOST_ATTRIBUTES = 100 };

typedef struct {
    PyTypeObject *type;
    PathId path;
    bool is_programs, has_odd_attributes;
    int64_t lead, count, bytes, weakly_held, real_dict;
    int attribute_count;
    PyObject **attributes;
} Class;

static Numbering class_numbers;
static STACK(Class) classes;

static Class *
class_for(PyTypeObject *type)
{
    static uint32_t latest;
    if (!classes.count || classes.items[latest].type != type) {
        latest = number_of_key(&class_numbers, (Key){(uintptr_t)type, 0, 0});
    }
    if (latest == classes.count) {
        PUSH(classes, ((Class){.type = type}));
    }
    return &classes.items[latest];
}

static bool
has_instance_dicts(const PyTypeObject *type)
{
    return type->tp_dictoffset || type->tp_flags & Py_TPFLAGS_MANAGED_DICT;
}

static bool
is_from_statement(const PyTypeObject *type)
{
    return type->tp_dealloc == destructor_of_classes && type->tp_flags & Py_TPFLAGS_HEAPTYPE;
}

/* `guess` is where the name probably is, since most instances have theirs in the same order. */
static void
add_attribute(Class *class, PyObject *name, int guess)
{
    for (int i = 0; i < class->attribute_count; i++) {
        if (class->attributes[(guess + i) % class->attribute_count] == name) {
            return;
        }
    }
    if (class->attribute_count == MOST_ATTRIBUTES || !is_name_from_source(name)) {
        class->has_odd_attributes = true;
        return;
    }
    (class->attributes ?: NEW_ARRAY(class->attributes, MOST_ATTRIBUTES))[class->attribute_count++] = name;
}

bool
is_weakly_held(PyObject *object)
{
    Py_ssize_t offset = Py_TYPE(object)->tp_weaklistoffset;
    return offset && !PyType_Check(object) && *(PyObject **)((char *)object + offset);
}

void
note_instance(const Seen *seen)
{
    PyObject *instance = seen->object, *name, *value;
    if (!has_instance_dicts(Py_TYPE(instance))) {
        return;
    }
    Class *class = class_for(Py_TYPE(instance));
    class->path = class->lead ? class->path : seen->path;
    class->lead += class->path == seen->path ? 1 : -1;
    class->count++;
    class->weakly_held += is_weakly_held(instance);
    class->bytes += room_of_block(block_of(instance), preheader_size(class->type) + object_size(instance));
    void *values = instance_values_block(instance);
    if (values) {
        PyDictKeysObject *keys = ((PyHeapTypeObject *)class->type)->ht_cached_keys;
        class->bytes += room_of_block(values, values_block_size(instance_values(instance), keys));
    }
    PyObject *dict = instance_dict(instance);
    if (!dict || !PyDict_Check(dict)) {
        return;
    }
    class->real_dict++;
    class->bytes += room_of_object(dict);
    bool is_shared = ((PyDictObject *)dict)->ma_values; /* its names are then the class's shared keys */
    int index = 0;
    for (Py_ssize_t at = 0;
         !is_shared && !class->has_odd_attributes && PyDict_Next(dict, &at, &name, &value);) {
        add_attribute(class, name, index++);
    }
}

void
note_class(const Seen *seen)
{
    PyTypeObject *type = (PyTypeObject *)seen->object;
    if (is_from_statement(type) && has_instance_dicts(type) && PATH(seen->path)->is_programs) {
        class_for(type)->is_programs = true;
    }
}

/* ---- Writing ---- */

#define EACH_IN_MRO(base, type)                                                     \
    for (PyTypeObject **at = (PyTypeObject **)&PyTuple_GET_ITEM((type)->tp_mro, 0), \
                      **end = at + PyTuple_GET_SIZE((type)->tp_mro), *base;         \
         at < end && (base = *at); at++)

static bool
needs_slots(PyTypeObject *type)
{
    return is_from_statement(type) && !value_in(type->tp_dict, "__slots__");
}

static PyObject *
module_name_of(PyTypeObject *type)
{
    return str_in(type->tp_dict, "__module__");
}

static PyObject *
file_of(PyTypeObject *type)
{
    append_str(module_name_of(type));
    StringId name = end_string();
    PyObject *module = value_in(loaded_modules(), string_text(name));
    return module && PyModule_Check(module) ? str_in(((PyModuleObject *)module)->md_dict, "__file__") : NULL;
}

/* A descriptor that is written in Python, such as cached_property, may keep its value in the __dict__. From
 * Python 3.15 a dataclass's docstring is a descriptor too, which keeps nothing there. */
static bool
has_descriptor(PyTypeObject *type)
{
    PyObject *name, *value, *docstring = value_in(type->tp_dict, "__doc__");
    for (Py_ssize_t at = 0; PyDict_Next(type->tp_dict, &at, &name, &value);) {
        if (value != docstring && Py_TYPE(value)->tp_descr_get && is_from_statement(Py_TYPE(value))) {
            return true;
        }
    }
    return false;
}

static bool
has_obstacle(PyTypeObject *type)
{
    const char *maker = Py_TYPE(type)->tp_name;
    bool found = strcmp(maker, "type") && strcmp(maker, "ABCMeta");
    EACH_IN_MRO(base, type)
    {
        if (!is_from_statement(base)) {
            found |= has_instance_dicts(base);
        }
        else if (!needs_slots(base)) { /* its slots may include __dict__ */
            found |= value_in(base->tp_dict, "__dict__") != NULL;
        }
        found |= is_from_statement(base) && has_descriptor(base);
    }
    return found;
}

static PyTypeObject *
base_in_c(PyTypeObject *type)
{
    return is_from_statement(type) ? base_in_c(type->tp_base) : type;
}

/* Returns an instance's size with no attributes but those that are slots already. */
static size_t
fixed_size_of(PyTypeObject *type)
{
    size_t slots = 0;
    for (; is_from_statement(type); type = type->tp_base) {
        slots += Py_SIZE(type);
    }
    return sizeof(PyGC_Head) + type->tp_basicsize + slots * sizeof(PyObject *);
}

static void
write_mro(PyTypeObject *type)
{
    clue_list("classes");
    EACH_IN_MRO(base, type)
    {
        needs_slots(base) ? clue_item_str(((PyHeapTypeObject *)base)->ht_qualname) : (void)0;
    }
    clue_list("modules");
    EACH_IN_MRO(base, type)
    {
        needs_slots(base) ? clue_item_str(module_name_of(base)) : (void)0;
    }
    clue_list("files");
    EACH_IN_MRO(base, type)
    {
        needs_slots(base) ? clue_item_str(file_of(base)) : (void)0;
    }
}

static void
write_shadowed(const Class *class)
{
    clue_list("shadowed");
    EACH_IN_MRO(base, class->type)
    {
        PyObject *name, *value;
        for (Py_ssize_t at = 0; is_from_statement(base) && PyDict_Next(base->tp_dict, &at, &name, &value);) {
            for (int i = 0; i < class->attribute_count; i++) {
                class->attributes[i] == name ? clue_item_str(name) : (void)0;
            }
        }
    }
}

static void
write_class(Class *class)
{
    PyDictKeysObject *keys = ((PyHeapTypeObject *)class->type)->ht_cached_keys;
    for (Py_ssize_t i = 0; keys && i < keys->dk_nentries; i++) {
        add_attribute(class, shared_key_entries(keys)[i].me_key, i);
    }
    clue_begin("instances", class->path);
    clue_text("type", type_name_id(class->type));
    clue_number("count", class->count);
    clue_number("bytes", class->bytes);
    clue_number("is_programs", class->is_programs);
    clue_number("weakly_held", class->weakly_held);
    clue_number("has_odd_attributes", class->has_odd_attributes);
    clue_list("attributes");
    for (int i = 0; i < class->attribute_count; i++) {
        clue_item_str(class->attributes[i]);
    }
    if (class->bytes >= SMALLEST_CLUE) {
        clue_number("real_dict", class->real_dict);
        clue_number("has_builtin_base", base_in_c(class->type) != &PyBaseObject_Type);
        clue_number("fixed_size", fixed_size_of(class->type));
        /* Instances that vary in size, such as tuples, can have no slots. */
        clue_number("obstacle", class->type->tp_itemsize || has_obstacle(class->type));
        write_mro(class->type);
        write_shadowed(class);
    }
    clue_end();
}

void
write_instances(void)
{
    /* The large ones come first, in case there is no room for all. */
    for (Class *class = classes.items; class < classes.items + classes.count; class++) {
        class->bytes >= SMALLEST_CLUE ? write_class(class) : (void)0;
    }
    for (Class *class = classes.items; class < classes.items + classes.count; class++) {
        class->bytes < SMALLEST_CLUE && class->is_programs ? write_class(class) : (void)0;
    }
}
