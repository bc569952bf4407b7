"""What every other part needs: errors, logging, files, CPython's versions, and the C core if there is one."""
