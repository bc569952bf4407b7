#include "attribution/marker.h"

#define MARKER "aprof\x00\x01"
#define NO_SITE UINT32_MAX /* in the marker's table: an EXTENDED_ARG that rewriting added */
enum { MARKER_HEADER = 8 };

PyObject *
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

/* Another tool may have moved instructions since the marker was written. So each probe is checked against the
 * bytecode here, before the core ever patches it. */
bool
marker_read(Unit *units, uint32_t unit_count, PyObject *marker, const uint8_t *bytecode)
{
    const char *table = PyBytes_AS_STRING(marker) + MARKER_HEADER;
    size_t entries = (PyBytes_GET_SIZE(marker) - MARKER_HEADER) / 8;

    uint32_t unit = 0, original = 0;
    for (size_t i = 0; i < entries; i++) {
        uint32_t entry[2];
        memcpy(entry, table + 8 * i, sizeof entry);
        uint32_t at = entry[0], site = entry[1];
        if (at < unit || at >= unit_count ||
            (site != NO_SITE && (site >= at || !is_probe(bytecode, unit_count, at)))) {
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
    while (unit < unit_count) {
        units[unit++].original = original++;
    }
    return true;
}

int
marker_flags(PyObject *marker)
{
    return marker ? PyBytes_AS_STRING(marker)[MARKER_HEADER - 1] : 0;
}
