#include "sites.h"

#define MARKER "aprof\x00\x01"
#define NO_SITE UINT32_MAX /* in the marker's table: an EXTENDED_ARG that rewriting added */
enum { MARKER_HEADER = 8 };

SiteVector sites;
static Map functions;
static PyObject *name_key, *file_key;

int
sites_init(void)
{
    name_key = PyUnicode_InternFromString("__name__");
    file_key = PyUnicode_InternFromString("__file__");
    return name_key && file_key ? 0 : -1;
}

static Site *
site_new(Function *function)
{
    Site *site = zeroed(sizeof *site);
    int line = function->first_line;
    *site = (Site){sites.count,  function,         .pc = -1,        .line = line,
                   .column = -1, .end_line = line, .end_column = -1};
    VECTOR_PUSH(sites, site);
    return site;
}

static Function *
function_new(uint64_t hash, Function description)
{
    Function *function = zeroed(sizeof *function);
    *function = description;
    function->whole = site_new(function);
    map_put(&functions, hash, (uint64_t)function);
    return function;
}

void
sites_begin(void)
{
    const char *names[] = {[SITE_NO_FRAME] = "<interpreter>", [SITE_OVERFLOW] = "<overflow>"};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(names); i++) {
        Text name = text_from_utf8(names[i], strlen(names[i]));
        function_new(2 * (i + 1), (Function){.name = name}); /* real hashes are odd */
    }
}

void
sites_clear(void)
{
    for (uint32_t i = 0; i < sites.count; i++) {
        free(sites.items[i]);
    }
    VECTOR_CLEAR(sites);
    MAP_EACH(item, &functions) {
        free(((Function *)item->value)->units);
    }
    map_free_values(&functions);
}

static int
read_varint(const uint8_t **bytes)
{
    unsigned value = 0, shift = 0;
    do {
        value |= (**bytes & 63u) << shift;
        shift += 6;
    } while (*(*bytes)++ & 64 && shift < 32);
    return (int)value;
}

static int
read_signed_varint(const uint8_t **bytes)
{
    int value = read_varint(bytes);
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Reads co_linetable from the last position asked for. PyCode_Addr2Location starts over each
 * time, which is quadratic in a long module body. */
static void
locate(Site *site, PyCodeObject *code, int unit)
{
    LineCursor *cursor = &site->function->cursor;
    if (unit < cursor->offset || !cursor->byte) {
        *cursor = (LineCursor){0, code->co_firstlineno, 0};
    }
    const uint8_t *table = (const uint8_t *)PyBytes_AS_STRING(code->co_linetable);
    while (cursor->byte < PyBytes_GET_SIZE(code->co_linetable)) {
        const uint8_t *bytes = table + cursor->byte;
        int form = *bytes >> 3 & 15, length = (*bytes & 7) + 1;
        int line = cursor->line, lines = 0, column = -1, end_column = -1;
        bytes++;
        if (form == PY_CODE_LOCATION_INFO_LONG) {
            line += read_signed_varint(&bytes);
            lines = read_varint(&bytes);
            column = read_varint(&bytes) - 1;
            end_column = read_varint(&bytes) - 1;
        }
        else if (form == PY_CODE_LOCATION_INFO_NO_COLUMNS) {
            line += read_signed_varint(&bytes);
        }
        else if (form < PY_CODE_LOCATION_INFO_ONE_LINE0) {
            column = form << 3 | *bytes >> 4;
            end_column = column + (*bytes++ & 15);
        }
        else if (form != PY_CODE_LOCATION_INFO_NONE) {
            line += form - PY_CODE_LOCATION_INFO_ONE_LINE0;
            column = *bytes++;
            end_column = *bytes++;
        }
        if (unit < cursor->offset + length) {
            site->line = line, site->end_line = line + lines;
            site->column = column, site->end_column = end_column;
            return;
        }
        *cursor = (LineCursor){cursor->offset + length, line, bytes - table};
    }
}

/* Tells two lambdas on one line apart: the column of the first instruction that spans any text. */
static int
first_column(Function *function, PyCodeObject *code)
{
    Site site = {.function = function};
    for (uint32_t unit = 0; unit < function->unit_count && site.end_column <= site.column; unit++) {
        locate(&site, code, unit);
    }
    return Py_MAX(site.column, 0);
}

static PyObject *
marker_of(PyCodeObject *code)
{
    Py_ssize_t count = PyTuple_GET_SIZE(code->co_consts);
    PyObject *last = count ? PyTuple_GET_ITEM(code->co_consts, count - 1) : NULL;
    bool found = last && PyBytes_CheckExact(last) && PyBytes_GET_SIZE(last) >= MARKER_HEADER &&
                 !memcmp(PyBytes_AS_STRING(last), MARKER, sizeof MARKER - 1);
    return found ? last : NULL;
}

static bool
is_probe(const uint8_t *bytecode, uint32_t unit_count, uint32_t unit)
{
    const uint8_t *probe = bytecode + 2 * (size_t)unit;
    return (size_t)unit + PROBE_UNITS <= unit_count && probe[0] == JUMP_FORWARD &&
           (probe[1] == 0 || probe[1] == PROBE_UNITS - 1) && probe[2] == COPY && probe[6] == CONTAINS_OP &&
           probe[2 * PROBE_UNITS - 2] == POP_TOP;
}

/* Another tool may have moved instructions since the table was written, so each probe is checked
 * against the bytecode before anything is ever written to it. */
static bool
read_marker(Function *function, PyObject *marker, const uint8_t *bytecode)
{
    const char *table = marker ? PyBytes_AS_STRING(marker) + MARKER_HEADER : NULL;
    size_t entries = marker ? (PyBytes_GET_SIZE(marker) - MARKER_HEADER) / 8 : 0;
    Unit *units = function->units;
    uint32_t unit = 0, original = 0;
    for (size_t i = 0; i < entries; i++) {
        uint32_t entry[2];
        memcpy(entry, table + 8 * i, sizeof entry);
        uint32_t at = entry[0], site = entry[1];
        if (at < unit || at >= function->unit_count ||
            (site != NO_SITE && (site >= at || !is_probe(bytecode, function->unit_count, at)))) {
            return false;
        }
        while (unit < at) {
            units[unit++].original = original++;
        }
        if (site == NO_SITE) {
            unit++;
            continue;
        }
        units[site].partner = at;
        while (unit < at + PROBE_UNITS) {
            units[unit++].partner = site;
        }
    }
    while (unit < function->unit_count) {
        units[unit++].original = original++;
    }
    return true;
}

static Text
package_of(Text module)
{
    const char *name = text_utf8(module);
    return strncmp(name, "_frozen_importlib", 17) ? text_from_utf8(name, strcspn(name, "."))
                                                  : text_from_utf8("importlib", 9);
}

Function *
function_describe(Frame *frame, PyObject *bytecode, Text *path)
{
    PyCodeObject *code = frame_code(frame);
    Function found = {
        .module = text_from_object(PyDict_GetItem(frame->f_globals, name_key)),
        .name = text_from_object(code->co_qualname),
        .file = text_from_object(code->co_filename),
        .first_line = code->co_firstlineno,
        .unit_count = PyBytes_GET_SIZE(bytecode) / 2,
    };
    if (!strcmp(text_utf8(found.module), "__mp_main__")) { /* __main__, in a spawned worker */
        found.module = text_from_utf8("__main__", 8);
    }
    *path = text_from_object(PyDict_GetItem(frame->f_globals, file_key));
    const char *file = text_utf8(found.file);
    bool generated = *file == '<' && strncmp(file, "<frozen ", 8);
    if (*path || !generated) {
        found.package = package_of(found.module);
    }
    /* All dataclasses share one code name for __init__; only the function tells them apart. */
    if (generated && frame_function(frame)) {
        found.name = text_from_object(frame_function(frame)->func_qualname);
    }

    PyObject *marker = marker_of(code);
    found.flags = marker ? PyBytes_AS_STRING(marker)[MARKER_HEADER - 1] : 0;
    uint64_t hash = mix(mix(mix(found.module, (uint64_t)found.name << 32), found.file), found.first_line);
    hash = mix_bytes(mix(hash, found.flags), PyBytes_AS_STRING(bytecode), PyBytes_GET_SIZE(bytecode));
    hash = mix_bytes(hash, PyBytes_AS_STRING(code->co_linetable), PyBytes_GET_SIZE(code->co_linetable)) | 1;
    Function *function = (Function *)map_get(&functions, hash);
    if (function) {
        return function;
    }

    function = function_new(hash, found);
    function->units = zeroed(found.unit_count * sizeof(Unit));
    const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(bytecode);
    function->instrumented = marker && read_marker(function, marker, bytes);
    if (!function->instrumented) {
        memset(function->units, 0, found.unit_count * sizeof(Unit));
        read_marker(function, NULL, bytes);
    }
    if (!PyUnicode_CompareWithASCIIString(code->co_name, "<lambda>") ||
        !PyUnicode_CompareWithASCIIString(code->co_name, "<genexpr>")) {
        function->first_column = first_column(function, code);
    }
    return function;
}

/* Filling a dict or a set calls the keys' methods, which can make anything. */
static PyTypeObject *
type_displayed_by(int opcode, bool is_empty)
{
    switch (opcode) {
    case BUILD_TUPLE:
        return &PyTuple_Type;
    case BUILD_LIST:
        return &PyList_Type;
    case BUILD_STRING:
        return &PyUnicode_Type;
    case MAKE_FUNCTION:
        return &PyFunction_Type;
    case BUILD_MAP:
        return is_empty ? &PyDict_Type : NULL;
    default:
        return NULL;
    }
}

Site *
site_at(Function *function, PyCodeObject *code, PyObject *bytecode, uint32_t unit)
{
    const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(bytecode);
    Unit *units = function->units;
    if (units[unit].partner && units[unit].partner < unit) {
        unit = units[unit].partner;
    }
    while (unit && bytes[2 * unit] == CACHE) {
        unit--;
    }
    while (unit + 1 < function->unit_count && (opcode_precedes_call(bytes[2 * unit]) ||
                                               bytes[2 * unit] == EXTENDED_ARG || bytes[2 * unit] == CACHE)) {
        unit++;
    }
    if (!units[unit].site) {
        Site *site = units[unit].site = site_new(function);
        site->pc = 2 * units[unit].original;
        site->opcode = bytes[2 * unit];
        site->probe = units[unit].partner;
        if (unit && site->probe == unit + 1) {
            bool is_empty = !bytes[2 * unit + 1] && bytes[2 * unit - 2] != EXTENDED_ARG;
            site->displayed_type = type_displayed_by(site->opcode, is_empty);
            site->displays_items = site->opcode == BUILD_LIST && !is_empty;
        }
        locate(site, code, unit);
    }
    return units[unit].site;
}
