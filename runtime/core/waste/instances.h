/* Describes the classes whose instances have a __dict__, so that __slots__ can be judged.
 *
 * The clue `instances` has the `type`, the `count` and `bytes` of its instances, how many of them are
 * `weakly_held` or have a `real_dict`, and the `attributes` that any has ever had. `has_odd_attributes` says
 * that there are more, or ones that are no names. `fixed_size` is an instance's size without those. With
 * `has_builtin_base`, such as a list, a real dict is the usual.
 *
 * `classes` names each class in the MRO that would need __slots__, with its `modules` and `files`. `obstacle`
 * is not 0 if one of them cannot have any, and `shadowed` lists the attributes that a class has too.
 *
 * A class that `is_programs` gets a clue even when no instance is left, so that a later walk shows attributes
 * that were set after the peak. */
#ifndef APROF_WASTE_INSTANCES_H
#define APROF_WASTE_INSTANCES_H

#include "waste/fields.h"

void note_instance(const Seen *seen); /* takes an instance of a class that a class statement made */
void note_class(const Seen *seen);
void write_instances(void);

bool is_weakly_held(PyObject *object);

#endif
