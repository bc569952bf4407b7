/* Sums objects by field: the place in the program's own terms at which they are kept, such as
 * `Order.tags[*]`. A field is the end of a path, from the last instance on. So the many paths through a tree
 * of instances have few fields. */
#ifndef APROF_WASTE_FIELDS_H
#define APROF_WASTE_FIELDS_H

#include "heap/naming.h"
#include "waste/clues.h"

/* A clue about fewer bytes is not written. Several may add up to one finding, so this is well below 1 MB. */
enum { SMALLEST_CLUE = 16 << 10 };

typedef uint32_t FieldId;

/* An object that is being inspected. */
typedef struct {
    PyObject *object;
    Number number;
    PathId path;
} Seen;

/* Returns false for what the program cannot change: garbage, constants, and Python's and aprof's objects. */
bool see(PyObject *object, Number number, Seen *seen);

/* False for an object that has its holder's path, as an instance's dict does. */
bool has_own_path(const Seen *seen);

FieldId field_of(PathId path);

/* The sums for one field, type and variety. What the variety and `other` are is up to each kind of clue. */
typedef struct {
    FieldId field;
    PyTypeObject *type;
    uint64_t variety;
    PathId path; /* that of most of the objects, if any path has a majority */
    int64_t lead;
    uint32_t varieties; /* in the tally of variety 0: how many others there are */
    PyObject *sample;
    int64_t count, bytes, other[3];
} Tally;

typedef struct {
    Numbering numbers;
    STACK(Tally) all;
    Tally *latest;
} Tallies;

/* Returns the tally for the object, which is valid until the next call. A field that has too many varieties
 * gets variety 0 for further ones. */
Tally *tally_for(Tallies *tallies, const Seen *seen, uint64_t variety);

/* Returns the tally of variety 0 for the same field and type. One exists beside each of another variety. */
Tally *plain_tally(Tallies *tallies, const Tally *tally);

/* Begins a clue with `steps` and any `owner`, which name the field, and with `type`, `count` and `bytes`. */
void clue_of_tally(const char *kind, const Tally *tally);

/* Whether a dict's key is a name from the source. Python interns those, and seldom a key that it parsed. */
bool is_name_from_source(PyObject *key);

#endif
