/* Measures what the autograd graphs of PyTorch's tensors keep alive, beyond what the program holds itself.
 *
 * The clue `tensors` has the `count` of those in one field that have a graph, how many `graphs` are not
 * inside another of them, and the field's `bit`. Of those tensors, the one whose own part is `largest` seems
 * to be the result of so many `passes` through the same operations. The clue `graphs` has the `bytes` that
 * would be freed if the tensors of all its `fields`, which is a sum of bits, were detached. `estimated` of
 * those bytes were not counted. */
#ifndef APROF_WASTE_AUTOGRAD_H
#define APROF_WASTE_AUTOGRAD_H

void write_autograd_graphs(void);

#endif
