#include "waste/torch_blocks.h"
#include "heap/block_pointers.h"
#include "heap/memory_scan.h"
#include "heap/roots.h"
#include "heap/steps.h"

typedef enum { OTHER_CLASS, SHARED_HEADER, TENSOR_IMPL, AUTOGRAD_META, NODE } Role;

static const char *const MANGLED_NAMES[] = {
    [SHARED_HEADER] = "St23_Sp_counted_ptr_inplace", /* std::make_shared puts it before the object */
    [TENSOR_IMPL] = "N3c1010TensorImplE",
    [AUTOGRAD_META] = "N5torch8autograd12AutogradMetaE",
    [NODE] = "N5torch8autograd4NodeE",
};

static PyTypeObject *tensor_base;

/* ---- Reading the libraries' constants ---- */

static STACK(Mapping) readable;

static void
note_mapping(Mapping mapping, void *Py_UNUSED(argument))
{
    if (mapping.sort == OTHER_MAPPING) {
        PUSH(readable, mapping);
    }
}

/* A library's image can have gaps that are not readable. */
static bool
can_read(uintptr_t address, size_t size)
{
    size_t count = is_in_image(address) ? readable.count : 0, low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        readable.items[middle].end <= address ? (low = middle + 1) : (high = middle);
    }
    return low < count && address >= readable.items[low].start && size <= readable.items[low].end - address;
}

static __attribute__((no_sanitize("address"))) uintptr_t
constant_at(uintptr_t address)
{
    return address % WORD == 0 && can_read(address, WORD) ? word_at(address) : 0;
}

static __attribute__((no_sanitize("address"))) bool
text_starts_with(uintptr_t address, const char *start)
{
    const char *text = can_read(address, strlen(start)) ? (const char *)address : "";
    for (; *start && *text == *start; text++, start++) {
    }
    return !*start;
}

/* ---- Classes ---- */

static Numbering tables;
static STACK(Role) roles; /* by the table's number */

/* The word before a table points to the type_info. That has the name second, and any single base third. */
static Role
role_behind(uintptr_t table)
{
    enum { MOST_BASES = 6 };
    uintptr_t info = constant_at(table - WORD);
    for (int depth = 0; info && depth < MOST_BASES; depth++, info = constant_at(info + 2 * WORD)) {
        for (Role role = SHARED_HEADER; role <= NODE; role++) {
            if (text_starts_with(constant_at(info + WORD), MANGLED_NAMES[role])) {
                return role;
            }
        }
    }
    return OTHER_CLASS;
}

/* Returns 0 past the block's end, and for a block that is NULL or no struct. */
static uintptr_t
field(const Block *block, size_t index)
{
    bool is_malloced = block && (block->sort == MALLOC_BLOCK || block->sort == UNCOUNTED_BLOCK);
    bool is_there = is_malloced && (index + 1) * WORD <= block->size && is_struct(block);
    return is_there ? word_at(block->start + index * WORD) : 0;
}

typedef struct {
    Role role;
    uint32_t number; /* from 1 */
} Class;

static Class
class_with(uintptr_t table)
{
    if (!is_in_image(table)) {
        return (Class){OTHER_CLASS, 0};
    }
    uint32_t number = number_of_key(&tables, (Key){table, 0, 0});
    if (number == roles.count) {
        PUSH(roles, role_behind(table));
    }
    return (Class){roles.items[number], number + 1};
}

static Class
class_in(const Block *block)
{
    Class class = class_with(field(block, 0));
    return class.role == SHARED_HEADER ? class_with(field(block, 2)) : class;
}

static Block *
block_with_role(uintptr_t word, Role role)
{
    Block *block = block_at(word);
    return block && block->distance && is_near_start(word, block) && class_in(block).role == role ? block
                                                                                                  : NULL;
}

/* ---- Tensors ---- */

static void
note_if_torch(PyObject *module, PyObject *key)
{
    if (str_starts_with(key, "torch._C") && PyUnicode_GET_LENGTH(key) == strlen("torch._C")) {
        PyObject *globals = ((PyModuleObject *)module)->md_dict;
        PyObject *type = value_in(globals, "TensorBase") ?: value_in(globals, "_TensorBase");
        tensor_base = type && PyType_Check(type) ? (PyTypeObject *)type : NULL;
    }
}

bool
torch_blocks_begin(void)
{
    each_module(note_if_torch);
    if (!tensor_base || (size_t)tensor_base->tp_basicsize < sizeof(PyObject) + 2 * WORD || !blocks.count) {
        return false;
    }
    each_readable_mapping(note_mapping, NULL);
    return true;
}

bool
is_tensor(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    while (type && type != tensor_base) {
        type = type->tp_base;
    }
    return type;
}

uint32_t
node_class_of(PyObject *object)
{
    Class class = class_in(is_block(object) ? (Block *)object : NULL);
    return class.role == NODE ? class.number : 0;
}

/* Some releases have one word more before each of the first two pointers. */
Block *
grad_fn_of(PyObject *tensor)
{
    const uintptr_t *own = (uintptr_t *)(tensor + 1);
    const Block *impl = block_with_role(own[0], TENSOR_IMPL) ?: block_with_role(own[1], TENSOR_IMPL);
    const Block *meta =
        block_with_role(field(impl, 3), AUTOGRAD_META) ?: block_with_role(field(impl, 4), AUTOGRAD_META);
    /* The meta begins with a name, the gradient and the node. An empty std::string has four words and points
     * to its third, or has one word in the ABI from before C++11. */
    bool has_long_string = meta && field(meta, 1) == meta->start + 3 * WORD;
    return block_with_role(field(meta, has_long_string ? 6 : 3), NODE);
}
