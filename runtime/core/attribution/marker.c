#include "attribution/marker.h"

#define MARKER "aprof\x00\x01"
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

uint32_t
marker_length(PyObject *marker)
{
    return marker ? (PyBytes_GET_SIZE(marker) - MARKER_HEADER) / 8 : 0;
}

/* Another tool may have moved instructions since the marker was written. So each probe is checked against the
 * bytecode here, before the core ever patches it. */
bool
marker_read(Insertions *insertions, PyObject *marker, PyObject *bytecode)
{
    const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(bytecode);
    uint32_t unit_count = PyBytes_GET_SIZE(bytecode) / 2, end = 0, shift = 0;
    for (uint32_t i = 0; i < marker_length(marker); i++) {
        uint32_t entry[2];
        memcpy(entry, PyBytes_AS_STRING(marker) + MARKER_HEADER + sizeof entry * i, sizeof entry);
        uint32_t at = entry[0], site = entry[1], size = site == NO_SITE ? 1 : PROBE_UNITS;
        if (at < end || at >= unit_count ||
            (site != NO_SITE && (site >= at || !is_probe(bytes, unit_count, at)))) {
            return false;
        }
        end = at + size, shift += size;
        insertions->items[i] = (Insertion){at, site, shift};
        insertions->reach = Py_MAX(insertions->reach, site == NO_SITE ? 0 : at - site);
    }
    insertions->count = marker_length(marker);
    return true;
}

/* Returns how many insertions begin at or before the unit. */
static uint32_t
count_up_to(const Insertions *insertions, uint32_t unit)
{
    uint32_t low = 0, high = insertions->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        insertions->items[middle].at <= unit ? (low = middle + 1) : (high = middle);
    }
    return low;
}

uint32_t
unit_outside_probe(const Insertions *insertions, uint32_t unit)
{
    uint32_t count = count_up_to(insertions, unit);
    const Insertion *last = count ? &insertions->items[count - 1] : NULL;
    return last && last->site != NO_SITE && unit < last->at + PROBE_UNITS ? last->site : unit;
}

uint32_t
unit_before_rewriting(const Insertions *insertions, uint32_t unit)
{
    uint32_t count = count_up_to(insertions, unit);
    return unit - (count ? insertions->items[count - 1].shift : 0);
}

uint32_t
probe_of_unit(const Insertions *insertions, uint32_t unit)
{
    uint32_t probe = 0;
    for (uint32_t i = count_up_to(insertions, unit);
         i < insertions->count && insertions->items[i].at - unit <= insertions->reach; i++) {
        probe = insertions->items[i].site == unit ? insertions->items[i].at : probe;
    }
    return probe;
}

int
marker_flags(PyObject *marker)
{
    return marker ? PyBytes_AS_STRING(marker)[MARKER_HEADER - 1] : 0;
}
