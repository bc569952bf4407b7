#include "waste/records.h"
#include "base/hash.h"
#include "waste/room.h"
#include "waste/values.h"

/* The indexes of `Tally.other`. ALL is counted in the tally of variety 0. */
enum { KEY_BYTES, ALL };

static Tallies tallies;

void
note_if_record(const Seen *seen)
{
    PyObject *dict = seen->object, *key, *value;
    if (!(PyDict_CheckExact(dict) || PyODict_CheckExact(dict)) || !PyDict_GET_SIZE(dict) ||
        !has_own_path(seen)) {
        return;
    }
    tally_for(&tallies, seen, 0)->other[ALL]++;
    if (PyDict_GET_SIZE(dict) > LONGEST_RECORD) {
        return;
    }
    uint64_t keys = 0; /* a sum, so that their order does not matter */
    int64_t key_bytes = 0;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        if (!PyUnicode_CheckExact(key)) {
            return;
        }
        keys += hash_mix(0, ((PyASCIIObject *)key)->hash);
        key_bytes += Py_REFCNT(key) == 1 + PyODict_CheckExact(dict) ? room_of_object(key) : 0;
    }
    Tally *tally = tally_for(&tallies, seen, keys);
    tally->sample = dict;
    tally->count++, tally->bytes += room_of_object(dict), tally->other[KEY_BYTES] += key_bytes;
}

static void
write_names(PyObject *dict)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        if (!is_name_from_source(key)) {
            return;
        }
    }
    clue_list("names");
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &value);) {
        clue_item_str(key);
    }
}

void
write_records(void)
{
    for (Tally *one = tallies.all.items; one < tallies.all.items + tallies.all.count; one++) {
        if (one->variety && one->bytes >= SMALLEST_CLUE) {
            Py_ssize_t keys = PyDict_GET_SIZE(one->sample);
            size_t instance = sizeof(PyGC_Head) + sizeof(PyObject) + keys * sizeof(PyObject *);
            clue_of_tally("records", one);
            clue_number("all", plain_tally(&tallies, one)->other[ALL]);
            clue_number("keys", keys);
            clue_number("key_bytes", one->other[KEY_BYTES]);
            clue_number("slots_bytes", one->count * room_for_size(instance));
            write_names(one->sample);
            clue_end();
        }
    }
}
