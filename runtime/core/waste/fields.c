#include "waste/fields.h"

/* These bound the walker's memory where the varieties come from data. */
enum { MOST_VARIETIES = 256, MOST_TALLIES = 1 << 17 };

bool
see(PyObject *object, Number number, Seen *seen)
{
    *seen = (Seen){object, number, names.path[number]};
    return number < graph.first_garbage && !PATH(seen->path)->is_closed && !is_permanent(object);
}

bool
has_own_path(const Seen *seen)
{
    StringId type = PATH(seen->path)->type;
    return type == type_name_id(Py_TYPE(seen->object)) || type == type_name_id(&PyCell_Type);
}

/* ---- Fields ---- */

static Numbering fields;       /* a key has the owner's type, or 0, and the steps */
static FieldId *field_by_path; /* plus 1 */

static bool
is_attribute_of_instance(const Path *path)
{
    const char *step = string_text(path->step);
    StringId owner = PATH(path->parent)->type;
    bool is_attribute = !path->is_chain && step[0] == '.' && step[1] != '<' && !strchr(step, '(');
    return is_attribute && owner && owner != type_name_id(&PyType_Type);
}

static void
append_steps(PathId start, PathId end)
{
    if (end != start) {
        append_steps(start, PATH(end)->parent);
        append_utf8(PATH(end)->is_chain ? "" : string_text(PATH(end)->step));
    }
}

FieldId
field_of(PathId path)
{
    FieldId *known = &(field_by_path ?: NEW_ARRAY(field_by_path, paths.count))[path];
    if (!*known) {
        PathId first = path;
        while (first != EMPTY_PATH && !is_attribute_of_instance(PATH(first))) {
            first = PATH(first)->parent;
        }
        append_steps(PATH(first)->parent, path);
        StringId steps = end_string();
        *known = 1 + number_of_key(&fields, (Key){PATH(PATH(first)->parent)->type, steps, 0});
    }
    return *known - 1;
}

/* ---- Tallies ---- */

static Tally *
numbered_tally(Tallies *tallies, Tally wanted)
{
    uint32_t number =
        number_of_key(&tallies->numbers, (Key){wanted.field, (uintptr_t)wanted.type, wanted.variety});
    if (number == tallies->all.count) {
        PUSH(tallies->all, wanted);
    }
    return &tallies->all.items[number];
}

Tally *
plain_tally(Tallies *tallies, const Tally *tally)
{
    tallies->latest = NULL;
    return numbered_tally(tallies, (Tally){tally->field, tally->type, .path = tally->path});
}

static Tally *
found_tally(Tallies *tallies, Tally wanted)
{
    uint32_t number =
        find_key(&tallies->numbers, (Key){wanted.field, (uintptr_t)wanted.type, wanted.variety});
    if (number != NO_KEY) {
        return &tallies->all.items[number];
    }
    Tally *plain = plain_tally(tallies, &wanted);
    bool has_room = plain->varieties < MOST_VARIETIES && tallies->all.count < MOST_TALLIES;
    if (!wanted.variety || !has_room) {
        return plain;
    }
    plain->varieties++;
    return numbered_tally(tallies, wanted);
}

Tally *
tally_for(Tallies *tallies, const Seen *seen, uint64_t variety)
{
    FieldId field = field_of(seen->path);
    Tally *tally = tallies->latest;
    if (!tally || tally->field != field || tally->type != Py_TYPE(seen->object) ||
        tally->variety != variety) {
        tally = found_tally(tallies, (Tally){field, Py_TYPE(seen->object), variety, .path = seen->path});
        tallies->latest = tally;
    }
    /* Boyer and Moore's majority vote. */
    tally->path = tally->lead ? tally->path : seen->path;
    tally->lead += tally->path == seen->path ? 1 : -1;
    return tally;
}

void
clue_of_tally(const char *kind, const Tally *tally)
{
    clue_begin(kind, tally->path);
    if (fields.keys.items[tally->field].a) {
        clue_text("owner", fields.keys.items[tally->field].a);
    }
    clue_text("steps", fields.keys.items[tally->field].b);
    clue_text("type", type_name_id(tally->type));
    clue_number("count", tally->count);
    clue_number("bytes", tally->bytes);
}

bool
is_name_from_source(PyObject *key)
{
    return looks_like_identifier(key) && PyUnicode_CHECK_INTERNED(key);
}
