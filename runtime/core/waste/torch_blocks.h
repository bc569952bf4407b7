/* Tells PyTorch's tensors and autograd nodes, by reading only. A C++ object is known by the name of its
 * class, which the Itanium ABI puts behind its table of methods. */
#ifndef APROF_WASTE_TORCH_BLOCKS_H
#define APROF_WASTE_TORCH_BLOCKS_H

#include "heap/blocks.h"

bool torch_blocks_begin(void); /* false if PyTorch is not imported; the rest must then not be called */

bool is_tensor(PyObject *object);

/* Returns a small number for the class of an autograd node, or 0 for any other object or block. */
uint32_t node_class_of(PyObject *object);

Block *grad_fn_of(PyObject *tensor); /* NULL if the tensor has no graph */

#endif
