#include "heap/arrow_columns.h"
#include "heap/foreign_buffers.h"
#include "heap/memory_scan.h"
#include "heap/strings.h"
#include "base/sanitizer.h"
#include "ledger/ledger.h"
#include "native/heap_pages.h"
#include "native/lock.h"
#include "platform/clock.h"
#include "platform/pages.h"
#include "platform/process_copy.h"

/* The three structs of the interface: https://arrow.apache.org/docs/format/CDataInterface.html */
typedef struct Schema {
    const char *format, *name, *metadata;
    int64_t flags, child_count;
    struct Schema **children, *dictionary;
    void *release, *private_data;
} Schema;

typedef struct Array {
    int64_t length, null_count, offset, buffer_count, child_count;
    const void **buffers;
    struct Array **children, *dictionary;
    void *release, *private_data;
} Array;

typedef struct Stream {
    int (*get_schema)(struct Stream *, Schema *);
    int (*get_next)(struct Stream *, Array *);
} Stream;

enum { MAX_ANSWERS = 1 << 22, TICK_MICROSECONDS = 500000, POLL_NS = 1000000 };

typedef struct {
    volatile size_t count;
    struct {
        PyObject *holder;
        uintptr_t start;
        size_t size;
    } items[MAX_ANSWERS];
} Answers;

static STACK(PyObject *) asked;
static Answers *answers;

static bool
has_method(PyTypeObject *type, const char *name)
{
    PyObject *method = type->tp_dict ? value_in(type->tp_dict, name) : NULL;
    return method && Py_IS_TYPE(method, &PyMethodDescr_Type);
}

/* Only what can estimate its size is in memory. Exporting anything else could run a query. */
void
note_if_it_has_columns(PyObject *object)
{
    static struct {
        PyTypeObject *type;
        bool has_columns;
    } known[SHAPE_CACHE_SIZE], *entry;
    PyTypeObject *type = Py_TYPE(object);
    if ((entry = &known[((uintptr_t)type >> 4) % SHAPE_CACHE_SIZE])->type != type) {
        entry->type = type;
        entry->has_columns = has_method(type, "estimated_size") && has_method(type, "__arrow_c_stream__");
    }
    if (entry->has_columns) {
        PUSH(asked, object);
    }
}

/* ---- In the further copy ---- */

/* The bits that one value takes in the buffer after the validity bitmap. For types of varying length, that
 * buffer has offsets or views. */
static int64_t
bits_per_value(const char *format)
{
    static const struct {
        const char *prefixes;
        int bits;
    } widths[] = {
        {"b ", 1},          {"c C ", 8},
        {"s S e ", 16},     {"i I f u z tdD tts ttm tiM +l +m ", 32},
        {"v d: tin ", 128}, {"l L g U Z t +L ", 64},
    };
    for (size_t i = 0; i < sizeof widths / sizeof *widths; i++) {
        for (const char *at = widths[i].prefixes, *end; (end = strchr(at, ' ')); at = end + 1) {
            if (!strncmp(format, at, end - at)) {
                return widths[i].bits;
            }
        }
    }
    return format[0] == 'w' ? 8 * strtol(format + 2, NULL, 10) : 0;
}

static int64_t
size_of_buffer(const char *format, const Array *array, int64_t index)
{
    int64_t rows = array->offset + array->length, last = array->buffer_count - 1;
    if (index < 2) {
        return (rows * (index ? bits_per_value(format) : 1) + 7) / 8;
    }
    if (format[0] == 'v') { /* a view's last buffer has the sizes of the others */
        return index < last ? ((const int64_t *)array->buffers[last])[index - 2] : 0;
    }
    const void *offsets = array->buffers[1];
    return strchr("uz", format[0])   ? ((const int32_t *)offsets)[rows]
           : strchr("UZ", format[0]) ? ((const int64_t *)offsets)[rows]
                                     : 0;
}

/* A slice keeps all of its parent's buffer. The export's private data leads to that buffer's owner in a few
 * steps, and the owner has its address and then its size. The search reads other blocks too, but not that
 * address. */
static size_t
size_by_owner(const Array *array, uintptr_t start, size_t least)
{
    enum { WORDS_READ = 12, MOST_BLOCKS = 2000 };
    static uintptr_t found[MOST_BLOCKS];
    found[0] = (uintptr_t)array->private_data;
    for (size_t read = 0, count = 1; read < count; read++) {
        const Mapping *mapping = mapping_at(found[read]);
        for (size_t i = 0; mapping && i < WORDS_READ && found[read] + (i + 2) * WORD <= mapping->end; i++) {
            uintptr_t word = word_at(found[read] + i * WORD), size = word_at(found[read] + (i + 1) * WORD);
            if (word == start && size >= least && size != (size_t)array->length && mapping_at(start) &&
                size <= mapping_at(start)->end - start) {
                return size;
            }
            if (word != start && word % WORD == 0 && count < MOST_BLOCKS && mapping_at(word)) {
                found[count++] = word;
            }
        }
    }
    return least;
}

/* An export may convert its data, into memory that only this copy has. So each column is exported twice, and
 * only a buffer that is the same in both counts. */
static void
answer(PyObject *holder, const Schema *schema, const Array *array, const Array *again)
{
    progress++;
    for (int64_t i = 0; i < array->buffer_count && i < again->buffer_count; i++) {
        if (array->buffers[i] && array->buffers[i] == again->buffers[i] && answers->count < MAX_ANSWERS) {
            uintptr_t start = (uintptr_t)array->buffers[i];
            answers->items[answers->count] = (typeof(*answers->items)){
                holder, start, size_by_owner(array, start, size_of_buffer(schema->format, array, i))};
            __atomic_add_fetch(&answers->count, 1, __ATOMIC_RELEASE);
        }
    }
    for (int64_t i = 0; i < array->child_count; i++) {
        answer(holder, schema->children[i], array->children[i], again->children[i]);
    }
    if (array->dictionary) {
        answer(holder, schema->dictionary, array->dictionary, again->dictionary);
    }
}

/* Nothing is released, since the copy is about to end. */
static Stream *
exported(PyObject *column)
{
    PyObject *capsule = PyObject_CallMethod(column, "__arrow_c_stream__", NULL);
    Stream *stream = capsule ? PyCapsule_GetPointer(capsule, "arrow_array_stream") : NULL;
    PyErr_Clear();
    return stream;
}

static void
ask_column(PyObject *holder, PyObject *column)
{
    Stream *first = exported(column), *second = exported(column);
    Schema schema;
    if (!first || !second || first->get_schema(first, &schema)) {
        return;
    }
    for (Array array, again; !first->get_next(first, &array) && array.release &&
                             !second->get_next(second, &again) && again.release;) {
        answer(holder, &schema, &array, &again);
    }
}

/* A whole frame would align its columns' chunks first, in a pool of threads. */
static void
ask_all(void *Py_UNUSED(argument))
{
    process_copy_tick_every(TICK_MICROSECONDS);
    process_copy_protect_shared(answers);
    ledger.on = false;
    fast_path_close();
    heap_pages_end();
    native_unlock();
    own_calls++;
    gil_forget_waiters(interpreter.main);
    PyGC_Disable();
    for (size_t i = 0; i < asked.count; i++, progress++) {
        PyObject *holder = asked.items[i];
        if (!has_method(Py_TYPE(holder), "get_columns")) {
            ask_column(holder, holder);
            continue;
        }
        PyObject *columns = PyObject_CallMethod(holder, "get_columns", NULL);
        for (Py_ssize_t at = 0; columns && PyList_Check(columns) && at < PyList_GET_SIZE(columns); at++) {
            ask_column(holder, PyList_GET_ITEM(columns, at));
        }
        PyErr_Clear();
    }
    process_copy_exit();
}

static void
end_at_crash(uintptr_t Py_UNUSED(address))
{
    process_copy_exit();
}

static void
end_if_stuck(bool is_orphaned)
{
    static uint64_t last_progress;
    static int idle_ticks;
    idle_ticks = progress == last_progress ? idle_ticks + 1 : 0;
    last_progress = progress;
    if (is_orphaned || idle_ticks > 1) {
        process_copy_exit();
    }
}

/* ---- In the walker ---- */

void
ask_for_columns(void)
{
    if (!asked.count || !(answers = process_copy_map_shared(sizeof *answers))) {
        return;
    }
    int copy = process_copy_start(&(ProcessCopy){WALKER_NAME, ask_all, NULL, end_at_crash, end_if_stuck});
    for (; copy > 0 && !process_copy_has_ended(copy, false); progress++) {
        pause_for(POLL_NS);
    }
    for (size_t i = 0; i < answers->count; i++, progress++) {
        note_foreign_buffer(answers->items[i].holder, answers->items[i].start, answers->items[i].size);
    }
}
