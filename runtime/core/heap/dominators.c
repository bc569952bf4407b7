#include "heap/dominators.h"

#define EACH_PREDECESSOR(from, number)                                           \
    for (Number *at = predecessors->sources + predecessors->start[number], from; \
         at < predecessors->sources + predecessors->start[number + 1]; at++)     \
        if ((from = *at))

static Number *semidominator, *ancestor;
static Number *lowest; /* the least semidominator between an object and its `ancestor` */

/* The least semidominator among those of `start`'s ancestors that come after `current`. */
static Number
lowest_above(Number start, Number current)
{
    static STACK(Number) chain;
    for (Number number = start; ancestor[number] > current; number = ancestor[number]) {
        PUSH(chain, number);
    }
    while (chain.count) {
        Number number = POP(chain), above = ancestor[number];
        lowest[number] = Py_MIN(lowest[number], lowest[above]);
        ancestor[number] = ancestor[above];
    }
    return lowest[start];
}

static void
find_semidominators(const Predecessors *predecessors)
{
    for (Number number = graph.end - 1; number > ROOT; number--, progress++) {
        Number least = ancestor[number] = graph.dominator[number];
        EACH_PREDECESSOR(from, number) {
            Number candidate = from <= number ? from : lowest_above(from, number);
            least = Py_MIN(least, candidate);
        }
        semidominator[number] = lowest[number] = least;
    }
}

/* An object's immediate dominator is the nearest dominator of its parent, or that parent itself, whose number
 * is not above the object's semidominator. Climbing one level at a time would be quadratic on a long chain,
 * so each object also stores a longer jump (Myers, 1983). */
static void
climb_to_dominators(uint32_t *depth, Number *jump)
{
    depth[ROOT] = 0;
    jump[ROOT] = ROOT;
    for (Number number = ROOT + 1; number < graph.end; number++, progress++) {
        Number above = graph.dominator[number];
        while (above > semidominator[number]) {
            above = jump[above] > semidominator[number] ? jump[above] : graph.dominator[above];
        }
        graph.dominator[number] = above;
        depth[number] = depth[above] + 1;
        Number next = jump[above];
        jump[number] = depth[above] - depth[next] == depth[next] - depth[jump[next]] ? jump[next] : above;
    }
}

static void
lay_out_intervals(uint32_t *next_free)
{
    for (Number number = ROOT; number < graph.end; number++) {
        graph.extent[number] = 1;
    }
    for (Number number = graph.end - 1; number > ROOT; number--) {
        graph.extent[graph.dominator[number]] += graph.extent[number];
    }
    graph.first[ROOT] = 0;
    next_free[ROOT] = 1;
    for (Number number = ROOT + 1; number < graph.end; number++) {
        graph.first[number] = next_free[graph.dominator[number]];
        next_free[graph.dominator[number]] += graph.extent[number];
        next_free[number] = graph.first[number] + 1;
    }
}

void
find_dominators(const Predecessors *predecessors)
{
    NEW_ARRAY(semidominator, graph.end);
    NEW_ARRAY(ancestor, graph.end);
    NEW_ARRAY(lowest, graph.end);
    find_semidominators(predecessors);
    /* To save memory, the later steps reuse the three arrays. */
    climb_to_dominators(ancestor, lowest);
    graph.first = ancestor;
    graph.extent = lowest;
    lay_out_intervals(semidominator);
    RELEASE_ARRAY(semidominator, graph.end);
    for (Number number = ROOT + 1; number < graph.end; number++, progress++) {
        bool is_held_once = !(graph.flags[number] & HAS_UNSEEN_HOLDER);
        EACH_PREDECESSOR(from, number) {
            is_held_once &= dominates(number, from);
        }
        graph.flags[number] |= is_held_once ? IS_HELD_ONCE : 0;
    }
}
