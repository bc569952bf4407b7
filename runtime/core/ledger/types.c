#include "ledger/types.h"
#include "attribution/activity.h"
#include "cpython/compat_heap.h"
#include "cpython/lookups.h"
#include "base/vector.h"

enum { KNOWN = 1 }; /* a value in `types` is KNOWN, plus twice the name's Text once that is computed */

static Map types;
static bool inlined_init_forbidden;
static PyObject *module_key, *getitem_key;

static PyObject *
forward_to_generic_alloc(PyTypeObject *type, Py_ssize_t items)
{
    return PyType_GenericAlloc(type, items);
}

/* 3.13 enters __init__ without calling the tracer's frame hook, but only for a class whose tp_alloc is
 * PyType_GenericAlloc. While the tracer runs, classes get an equivalent function with another address. */
static void
update_alloc_slot(PyTypeObject *type)
{
    if (inlined_init_forbidden && type->tp_alloc == PyType_GenericAlloc &&
        type->tp_flags & Py_TPFLAGS_HEAPTYPE) {
        type->tp_alloc = forward_to_generic_alloc;
    }
    else if (!inlined_init_forbidden && type->tp_alloc == forward_to_generic_alloc) {
        type->tp_alloc = PyType_GenericAlloc;
    }
}

/* Python specializes a subscript only if the function's version fits in 16 bits, and undoes that when the
 * version changes. So this gives the function a large version. Python counts versions up from 1 and this
 * counts down from the top, so no two functions share one. */
void
getitem_forbid_inlining(PyFunctionObject *function)
{
    static uint32_t next_version = UINT32_MAX;
    if (function->func_version <= UINT16_MAX) {
        function->func_version = next_version--;
    }
}

static void
update_getitem(PyTypeObject *type, bool forbid)
{
    PyObject *method = lookup_item(type->tp_dict, getitem_key);
    if (method && PyFunction_Check(method)) {
        /* Python assigns a new version at the next specialization. */
        ((PyFunctionObject *)method)->func_version = 0;
        if (forbid) {
            getitem_forbid_inlining((PyFunctionObject *)method);
        }
    }
}

void
types_forbid_inlined_calls(bool forbid)
{
    if (INLINED_GETITEM_SKIPS_FRAME_HOOK) {
        MAP_EACH(item, &types) {
            update_getitem((PyTypeObject *)item->key, forbid);
        }
    }
    if (!INLINED_INIT_SKIPS_FRAME_HOOK) {
        return;
    }
    inlined_init_forbidden = forbid;
    MAP_EACH(item, &types) {
        PyTypeObject *type = (PyTypeObject *)item->key;
        update_alloc_slot(type);
        if (type->tp_alloc == forward_to_generic_alloc) {
            PyType_Modified(type); /* undoes the calls that are already specialized */
        }
    }
}

void
type_learn(PyTypeObject *type)
{
    if (map_get(&types, (uint64_t)type)) {
        return;
    }
    if (!map_put(&types, (uint64_t)type, KNOWN) || !(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
        return;
    }
    update_alloc_slot(type);
    /* Give the class's own block a Record, so that freeing the class removes it from the set. */
    void *block = block_of((PyObject *)type);
    if (!block_find(block)) {
        block_add_with_record(block, NO_ROW, 0, NULL);
    }
    Record *record = record_of(block);
    if (record) {
        record->type = type;
    }
}

bool
type_forget(PyTypeObject *type)
{
    return map_pop(&types, (uint64_t)type) > KNOWN;
}

typedef VECTOR(PyTypeObject *) Queue;

static void
learn_and_queue(Queue *queue, PyObject *type)
{
    if (PyType_Check(type) && Py_REFCNT(type) && !map_get(&types, (uint64_t)type)) {
        type_learn((PyTypeObject *)type);
        VECTOR_PUSH(*queue, (PyTypeObject *)type);
    }
}

/* Reads the type's dict of subclasses directly where possible. type.__subclasses__() is the last resort,
 * because it changes each class's reference count, which makes a forked worker copy that class's page. */
static int
queue_subclasses(Queue *queue, PyTypeObject *type)
{
    PyObject **slot = subclasses_slot(interpreter.main, type), *reference;
    for (Py_ssize_t at = 0; slot && *slot && PyDict_Next(*slot, &at, NULL, &reference);) {
        learn_and_queue(queue, ((PyWeakReference *)reference)->wr_object);
    }
    if (slot) {
        return 0;
    }
    PyObject *list = PyObject_CallMethod((PyObject *)&PyType_Type, "__subclasses__", "O", type);
    for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(list); i++) {
        learn_and_queue(queue, PyList_GET_ITEM(list, i));
    }
    Py_XDECREF(list);
    return list ? 0 : -1;
}

/* Finds all existing types. The caller must keep the collector off, so that no type dies before the hooks are
 * installed to notice. */
int
types_begin(void)
{
    if ((!module_key && !(module_key = PyUnicode_InternFromString("__module__"))) ||
        (!getitem_key && !(getitem_key = PyUnicode_InternFromString("__getitem__")))) {
        return -1;
    }
    Queue queue = {0};
    learn_and_queue(&queue, (PyObject *)&PyBaseObject_Type);
    int status = 0;
    for (uint32_t i = 0; status == 0 && !memory_exhausted && i < queue.count; i++) {
        status = queue_subclasses(&queue, queue.items[i]);
    }
    VECTOR_CLEAR(queue);
    return status;
}

void
types_clear(void)
{
    map_clear(&types);
    inlined_init_forbidden = false;
}

static bool
size_fits(PyTypeObject *type, size_t size)
{
    size_t basic = type->tp_basicsize;
    /* Compact strings, and datetimes without a zone, are smaller than their declared struct. */
    if (type == &PyUnicode_Type || type->tp_alloc != PyType_GenericAlloc) {
        return size >= sizeof(PyObject) && (type != &PyUnicode_Type || size > sizeof(PyASCIIObject));
    }
    bool varies = type->tp_itemsize || has_inline_values(type);
    return size >= basic && (varies || size < basic + sizeof(void *));
}

PyObject *
object_in_block(void *block, size_t size)
{
    for (size_t before = 0; before <= 32 && before + sizeof(PyObject) <= size; before += 16) {
        PyObject *object = (PyObject *)((char *)block + before);
        PyTypeObject *type = object->ob_type;
        if ((uintptr_t)type > UINT16_MAX && map_get(&types, (uint64_t)type) &&
            preheader_size(type) == before && size_fits(type, size - before)) {
            return object;
        }
    }
    return NULL;
}

static Text
compose_name(PyTypeObject *type)
{
    if (!(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
        return text_from_utf8(type->tp_name, strlen(type->tp_name));
    }
    Text name = text_from_object(((PyHeapTypeObject *)type)->ht_qualname);
    const char *module = text_utf8(text_from_object(lookup_item(type->tp_dict, module_key)));
    if (!*module || !strcmp(module, "builtins")) {
        return name;
    }
    module = strcmp(module, "__mp_main__") ? module : "__main__";
    size_t size = strlen(module) + strlen(text_utf8(name)) + 2;
    char *qualified = alloc_zeroed(NULL, size);
    if (!qualified) {
        return TEXT_OVERFLOW;
    }
    name = text_from_utf8(qualified, snprintf(qualified, size, "%s.%s", module, text_utf8(name)));
    own_free(qualified);
    return name;
}

Text
type_name(PyTypeObject *type)
{
    uint64_t known = map_get(&types, (uint64_t)type);
    if (known > KNOWN) {
        return known >> 1;
    }
    Text name = compose_name(type);
    if (known) {
        map_put(&types, (uint64_t)type, (uint64_t)name << 1 | KNOWN);
    }
    if (eviction_is_due()) { /* only the general path evicts, and new classes alone might never reach it */
        fast_path.thread = NO_FAST_THREAD;
    }
    return name;
}

void
types_mark_alive(void)
{
    MAP_EACH(item, &types) {
        text_usage(item->value >> 1)->is_alive = true;
    }
}

#ifdef APROF_CHECKED
bool
type_is_known(PyTypeObject *type)
{
    return map_get(&types, (uint64_t)type);
}

/* Asserts that each class in the set has a Record on its block, without which its death would go
 * unnoticed. */
void
types_check(void)
{
    MAP_EACH(item, &types) {
        PyTypeObject *type = (PyTypeObject *)item->key;
        if (type->tp_flags & Py_TPFLAGS_HEAPTYPE) {
            const Record *record = record_of(block_of((PyObject *)type));
            ASSERT(record && record->type == type);
        }
    }
}
#endif
