/* The format: each item is a bit mask of the fields that differ from the previous item, followed by a code
 * for each of those fields. A code's lowest two bits say how to read the rest. Masks and codes are varints:
 * seven bits to a byte, lowest first, with the top bit set if more bytes follow. */
#include "readout/packed.h"
#include "base/schema.h"

/* A 64-bit varint takes at most 10 bytes. SHARED_NUMBERS is prime, so that sizes, which are mostly multiples
 * of 8, spread over the whole cache. */
enum { MAX_CODE_BYTES = 10, SHARED_NUMBERS = 4093 };
enum { NUMBER, NEGATED_NUMBER, OBJECT_INDEX, RECIPE_OFFSET };

typedef struct {
    FieldCode function, module, file;
    Position position;
} PlaceRecipe;

/* A recipe says how to build a place or a stack. This header is followed by a PlaceRecipe, or by the codes of
 * the stack's places. */
typedef struct {
    uint32_t index; /* where in `objects` the result is cached */
    int32_t length; /* of the stack; -1 for a place */
} Recipe;

typedef struct {
    PyObject ob_base;
    PyTypeObject *item_type;
    Py_ssize_t field_count, item_count;
    PyObject *bytes, *recipes, *objects;
} Packed;

typedef struct {
    PyObject ob_base;
    Packed *packed;
    Py_ssize_t offset;
    Py_ssize_t piece_size, remaining; /* with a size, it gives that many items at a time, in columns */
    uint64_t codes[MAX_PACKED_FIELDS];
    /* A cache of int objects. Sizes repeat often, and rows that shared none of their ints would be half as
     * large again. */
    PyObject *numbers[SHARED_NUMBERS];
} Unpacker;

static PyTypeObject *packed_type, *unpacker_type;

static uint8_t *
write_code(uint8_t *at, uint64_t code)
{
    for (; code > 127; code >>= 7) {
        *at++ = (code & 127) | 128;
    }
    *at++ = code;
    return at;
}

static uint64_t
read_code(const uint8_t **at)
{
    uint64_t code = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        code |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) {
            return code;
        }
    }
}

/* ---- Packing ---- */

Packer
packer_begin(Exporter *exporter, PyTypeObject *item_type)
{
    Packer packer = {.exporter = exporter, .item_type = item_type, .objects = PyList_New(0)};
    packer.recipes = packer.objects ? PyByteArray_FromStringAndSize(NULL, 0) : NULL;
    packer.bytes = packer.recipes ? PyByteArray_FromStringAndSize(NULL, 0) : NULL;
    return packer;
}

/* Grows a bytearray by `size`, and returns the start of the new part, or NULL. */
static char *
extend(Packer *packer, PyObject *array, size_t size)
{
    Py_ssize_t used = packer->bytes ? PyByteArray_GET_SIZE(array) : 0;
    if (packer->bytes && PyByteArray_Resize(array, used + size) < 0) {
        Py_CLEAR(packer->bytes);
    }
    return packer->bytes ? PyByteArray_AS_STRING(array) + used : NULL;
}

static uint32_t
add_object(Packer *packer, PyObject *value)
{
    if (!value || (packer->bytes && PyList_Append(packer->objects, value) < 0)) {
        Py_CLEAR(packer->bytes);
    }
    return packer->bytes ? PyList_GET_SIZE(packer->objects) - 1 : 0;
}

FieldCode
code_of_number(int64_t number)
{
    return number < 0 ? -(uint64_t)number << 2 | NEGATED_NUMBER : (uint64_t)number << 2 | NUMBER;
}

FieldCode
code_of_object(Packer *packer, PyObject *value)
{
    FieldCode code = value ? map_get(&packer->object_codes, (uint64_t)value) : 0;
    if (!code) {
        code = (FieldCode)add_object(packer, value) << 2 | OBJECT_INDEX;
        if (packer->bytes) {
            map_put(&packer->object_codes, (uint64_t)value, code);
        }
    }
    Py_XDECREF(value);
    return code;
}

/* Returns the cache slot for an id's code, or `spare` if there is no memory for the cache. */
static FieldCode *
kept_code(FieldCode **codes, uint32_t count, uint32_t id, FieldCode *spare)
{
    ASSERT(id < count);
    return *codes || (*codes = pool_alloc(NULL, count * sizeof **codes)) ? *codes + id : spare;
}

FieldCode
code_of_text(Packer *packer, Text text)
{
    FieldCode *code = kept_code(&packer->text_codes, packer->exporter->text_count, text, &(FieldCode){0});
    if (!*code) {
        *code = code_of_object(packer, packer->bytes ? export_text(packer->exporter, text) : NULL);
    }
    return *code;
}

static FieldCode
add_recipe(Packer *packer, int32_t length, const void *details, size_t size)
{
    Recipe recipe = {add_object(packer, Py_None), length};
    char *at = extend(packer, packer->recipes, sizeof recipe + size);
    if (!at) {
        return 0;
    }
    memcpy(at, &recipe, sizeof recipe);
    if (details) {
        memcpy(at + sizeof recipe, details, size);
    }
    return (FieldCode)(at - PyByteArray_AS_STRING(packer->recipes)) << 2 | RECIPE_OFFSET;
}

static Recipe *
recipe_for(PyObject *recipes, FieldCode code)
{
    return (Recipe *)(PyByteArray_AS_STRING(recipes) + (code >> 2));
}

FieldCode
code_of_place(Packer *packer, uint32_t id)
{
    FieldCode *code = kept_code(&packer->place_codes, packer->exporter->place_count, id, &(FieldCode){0});
    if (!*code) {
        const Site *site = site_with_id(id);
        PlaceRecipe place = {code_of_text(packer, site->function->name),
                             code_of_text(packer, site->function->module),
                             code_of_text(packer, site->function->file), position_of(site)};
        *code = add_recipe(packer, -1, &place, sizeof place);
    }
    return *code;
}

FieldCode
code_of_stack(Packer *packer, Stack stack)
{
    FieldCode code = map_get(&packer->stack_codes, stack + 1);
    const uint32_t *frames = stack_frames(stack);
    if (!code && (code = add_recipe(packer, frames[0], NULL, frames[0] * sizeof(FieldCode)))) {
        map_put(&packer->stack_codes, stack + 1, code);
        for (uint32_t i = 0; i < frames[0]; i++) {
            /* First, since this can reallocate `recipes`. */
            FieldCode place = code_of_place(packer, frames[i + 1]);
            ((FieldCode *)(recipe_for(packer->recipes, code) + 1))[i] = place;
        }
    }
    return code;
}

void
packer_add(Packer *packer, const FieldCode *codes, size_t count)
{
    ASSERT(count <= MAX_PACKED_FIELDS);
    uint8_t mask[MAX_CODE_BYTES], written[MAX_PACKED_FIELDS * MAX_CODE_BYTES], *end = written;
    uint64_t changed = 0;
    for (size_t i = 0; i < count; i++) {
        if (codes[i] != packer->previous[i]) {
            changed |= (uint64_t)1 << i;
            end = write_code(end, packer->previous[i] = codes[i]);
        }
    }
    size_t mask_size = write_code(mask, changed) - mask;
    char *at = extend(packer, packer->bytes, mask_size + (end - written));
    if (at) {
        memcpy(at, mask, mask_size);
        memcpy(at + mask_size, written, end - written);
        packer->field_count = count;
        packer->item_count++;
    }
}

PyObject *
packer_end(Packer *packer)
{
    Packed *packed = packer->bytes ? (Packed *)PyType_GenericAlloc(packed_type, 0) : NULL;
    if (packed) {
        packed->item_type = packer->item_type;
        packed->field_count = packer->field_count;
        packed->item_count = packer->item_count;
        packed->bytes = Py_NewRef(packer->bytes);
        packed->recipes = Py_NewRef(packer->recipes);
        packed->objects = Py_NewRef(packer->objects);
    }
    Py_CLEAR(packer->bytes);
    Py_CLEAR(packer->recipes);
    Py_CLEAR(packer->objects);
    map_clear(&packer->object_codes);
    own_free(packer->text_codes);
    own_free(packer->place_codes);
    map_clear(&packer->stack_codes);
    return (PyObject *)packed;
}

/* ---- Unpacking ---- */

static PyObject *value_of(Unpacker *unpacker, FieldCode code);

static PyObject *
made_from(Unpacker *unpacker, const Recipe *recipe)
{
    if (recipe->length < 0) {
        const PlaceRecipe *place = (const PlaceRecipe *)(recipe + 1);
        return place_at(value_of(unpacker, place->function), value_of(unpacker, place->module),
                        value_of(unpacker, place->file), place->position);
    }
    /* The tuple is untracked from the start, so that code which runs during a collection cannot see it half
     * filled. */
    PyObject *places = untracked(PyTuple_New(recipe->length));
    for (int32_t i = 0; places && i < recipe->length; i++) {
        PyObject *place = value_of(unpacker, ((const FieldCode *)(recipe + 1))[i]);
        PyTuple_SET_ITEM(places, i, place);
        if (!place) {
            Py_CLEAR(places);
        }
    }
    return places;
}

static PyObject *
value_of(Unpacker *unpacker, FieldCode code)
{
    PyObject *objects = unpacker->packed->objects;
    if ((code & 3) == OBJECT_INDEX) {
        return Py_NewRef(PyList_GET_ITEM(objects, code >> 2));
    }
    if ((code & 3) == RECIPE_OFFSET) {
        const Recipe *recipe = recipe_for(unpacker->packed->recipes, code);
        if (PyList_GET_ITEM(objects, recipe->index) == Py_None) {
            PyObject *made = made_from(unpacker, recipe);
            if (!made || PyList_SetItem(objects, recipe->index, made) < 0) {
                return NULL;
            }
        }
        return Py_NewRef(PyList_GET_ITEM(objects, recipe->index));
    }
    long long number = (code & 3) == NUMBER ? (long long)(code >> 2) : -(long long)(code >> 2);
    PyObject **shared = &unpacker->numbers[code / 4 % SHARED_NUMBERS];
    if (!*shared || PyLong_AsLongLong(*shared) != number) {
        Py_XSETREF(*shared, PyLong_FromLongLong(number));
    }
    return Py_XNewRef(*shared);
}

/* Reads the next item's codes, and returns the mask of those that changed. */
static uint64_t
advance(Unpacker *unpacker)
{
    const uint8_t *start = (uint8_t *)PyByteArray_AS_STRING(unpacker->packed->bytes),
                  *at = start + unpacker->offset;
    uint64_t changed = read_code(&at);
    for (Py_ssize_t i = 0; i < unpacker->packed->field_count; i++) {
        unpacker->codes[i] = changed >> i & 1 ? read_code(&at) : unpacker->codes[i];
    }
    unpacker->offset = at - start;
    unpacker->remaining--;
    return changed;
}

/* Creating an object can start a collection, which can run any code. So what is half filled is untracked, and
 * such code cannot see it. */
static PyObject *
next_item(Unpacker *unpacker)
{
    PyObject *item = untracked(PyStructSequence_New(unpacker->packed->item_type));
    advance(unpacker);
    for (Py_ssize_t i = 0; item && i < unpacker->packed->field_count; i++) {
        PyObject *value = value_of(unpacker, unpacker->codes[i]);
        PyStructSequence_SET_ITEM(item, i, value);
        if (!value) {
            Py_CLEAR(item);
        }
    }
    return item;
}

static bool
fill_columns(Unpacker *unpacker, PyObject **columns, Py_ssize_t count)
{
    for (Py_ssize_t row = 0; row < count; row++) {
        uint64_t changed = advance(unpacker);
        for (Py_ssize_t i = 0; i < unpacker->packed->field_count; i++) {
            PyObject *value = row && !(changed >> i & 1) ? Py_NewRef(PyTuple_GET_ITEM(columns[i], row - 1))
                                                         : value_of(unpacker, unpacker->codes[i]);
            if (!value) {
                return false;
            }
            PyTuple_SET_ITEM(columns[i], row, value);
        }
    }
    return true;
}

static PyObject *
next_piece(Unpacker *unpacker)
{
    const Packed *packed = unpacker->packed;
    Py_ssize_t count = Py_MIN(unpacker->piece_size, unpacker->remaining), made = 0;
    PyObject *columns[MAX_PACKED_FIELDS];
    while (made < packed->field_count && (columns[made] = untracked(PyTuple_New(count)))) {
        made++;
    }
    PyObject *piece =
        made == packed->field_count && fill_columns(unpacker, columns, count) ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; i < made; i++) {
        if (piece && PyDict_SetItemString(piece, packed->item_type->tp_members[i].name, columns[i]) < 0) {
            Py_CLEAR(piece);
        }
        Py_DECREF(columns[i]);
    }
    return piece;
}

static PyObject *
unpacker_next(Unpacker *unpacker)
{
    return !unpacker->remaining ? NULL : unpacker->piece_size ? next_piece(unpacker) : next_item(unpacker);
}

static PyObject *
packed_iter(Packed *packed)
{
    Unpacker *unpacker = (Unpacker *)PyType_GenericAlloc(unpacker_type, 0);
    if (unpacker) {
        unpacker->packed = (Packed *)Py_NewRef(packed);
        unpacker->remaining = packed->item_count;
    }
    return (PyObject *)unpacker;
}

static PyObject *
packed_pieces(PyObject *packed, PyObject *argument)
{
    Py_ssize_t size = PyLong_AsSsize_t(argument);
    Unpacker *unpacker = PyErr_Occurred() ? NULL : (Unpacker *)packed_iter((Packed *)packed);
    if (unpacker) {
        unpacker->piece_size = Py_MAX(size, 1);
    }
    return (PyObject *)unpacker;
}

static Py_ssize_t
packed_length(Packed *packed)
{
    return packed->item_count;
}

/* ---- The two types. They can be in no cycle, so they need no support for the collector. ---- */

static void
free_instance(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    type->tp_free(object);
    Py_DECREF(type);
}

static void
packed_dealloc(Packed *packed)
{
    Py_DECREF(packed->bytes);
    Py_DECREF(packed->recipes);
    Py_DECREF(packed->objects);
    free_instance(packed);
}

static void
unpacker_dealloc(Unpacker *unpacker)
{
    for (int i = 0; i < SHARED_NUMBERS; i++) {
        Py_XDECREF(unpacker->numbers[i]);
    }
    Py_DECREF(unpacker->packed);
    free_instance(unpacker);
}

static bool
make_type(PyTypeObject **type, const char *name, int size, PyType_Slot *slots)
{
    PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    *type = *type ? *type : (PyTypeObject *)PyType_FromSpec(&spec);
    return *type != NULL;
}

int
packed_prepare(void)
{
    static PyMethodDef methods[] = {{"pieces", packed_pieces, METH_O, NULL}, {0}};
    PyType_Slot packed[] = {{Py_tp_methods, methods},
                            {Py_tp_iter, packed_iter},
                            {Py_sq_length, packed_length},
                            {Py_tp_dealloc, packed_dealloc},
                            {0}};
    PyType_Slot unpacker[] = {{Py_tp_iter, PyObject_SelfIter},
                              {Py_tp_iternext, unpacker_next},
                              {Py_tp_dealloc, unpacker_dealloc},
                              {0}};
    bool ready = make_type(&packed_type, MODULE_NAME ".Packed", sizeof(Packed), packed) &&
                 make_type(&unpacker_type, MODULE_NAME ".Unpacker", sizeof(Unpacker), unpacker);
    return ready ? 0 : -1;
}
