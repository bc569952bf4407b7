#include "heap/garbage.h"
#include "cpython/interpreter.h"

/* The collector takes a reference that it cannot see, or that a frozen object has, for one from outside. So
 * it spares all that such a reference leads to. A cycle that no other garbage refers to is reached by one
 * only if that reference is part of the cycle, and then it is spared for ever. */
static AddressSet spared[UNTRAVERSABLE + 1];
static Fate fate;
static STACK(PyObject *) unexplored;

static bool
is_garbage(PyObject *object)
{
    return set_has(&graph.objects, object) && number_of(object) >= graph.first_garbage;
}

static void
spare(PyObject *object, PyObject *Py_UNUSED(key))
{
    if (!is_leaf(object) && is_garbage(object) && set_add(&spared[fate], object)) {
        PUSH(unexplored, object);
    }
}

static void
spare_frozen(PyObject *object)
{
    progress++;
    spare(object, NULL);
}

static void
spare_hidden_targets(PyObject *object, uint32_t id)
{
    if (graph.numbers[id] >= graph.first_garbage && !is_leaf(object)) {
        each_hidden_reference(object, spare);
    }
}

static void
explore(void)
{
    while (unexplored.count) {
        each_reference(POP(unexplored), spare);
    }
}

Fate
fate_of_cycle(PyObject *member)
{
    if (fate == COLLECTABLE) { /* the first call */
        fate = FROZEN;
        each_frozen_object(interpreter.main, spare_frozen);
        explore();
        fate = UNTRAVERSABLE;
        set_each(&graph.objects, spare_hidden_targets);
        explore();
    }
    return set_has(&spared[UNTRAVERSABLE], member) ? UNTRAVERSABLE
           : set_has(&spared[FROZEN], member)      ? FROZEN
                                                   : COLLECTABLE;
}
