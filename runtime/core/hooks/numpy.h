/* Counts NumPy's array data, which does not come from Python's allocators. */
#ifndef APROF_HOOKS_NUMPY_H
#define APROF_HOOKS_NUMPY_H

int numpy_init(void);

/* Does nothing until NumPy has been imported. */
void numpy_hooks_install(void);
void numpy_hooks_remove(void);

#endif
