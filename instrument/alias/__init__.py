"""aprof: exact allocation counts by function, type and instruction.

`aprof` and `instrument` are two names for the same objects. Importing one loads no third-party package.

PYTEST_DONT_REWRITE: or pytest warns that this package was imported before pytest started.
"""

from _aprof.bootstrap.isolation import load as _load

TYPE_CHECKING = False  # without importing `typing`, which a program may have a module of its own for
if TYPE_CHECKING:
    from _aprof.public import *  # noqa: F403

_load("public").publish(globals())
