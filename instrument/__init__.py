"""All of aprof's code. It is installed as `_aprof`, a name that no program has for its own.

`aprof` and `instrument` are installed as copies of alias/, and give the names of public.py. Importing
`_aprof` itself does nothing, so that what Python and pytest load by themselves costs nothing.

PYTEST_DONT_REWRITE: or pytest warns that this package was imported before pytest started.
"""

import os
import sys

TYPE_CHECKING = False  # without importing `typing`
_HERE = os.path.dirname(__file__)

if TYPE_CHECKING:
    from .public import *  # noqa: F403
elif __name__ == "_aprof":
    # runtime/ is installed inside this package. A checkout has a link instead, except on Windows.
    if not os.path.isdir(os.path.join(_HERE, "runtime")):
        __path__ = [_HERE, os.path.dirname(_HERE)]
elif sys.version_info < (3, 11):  # noqa: UP036 - nothing stops an old Python from running a checkout
    sys.exit("aprof needs Python 3.11 or later.")
else:  # In a checkout, Python finds this folder as `instrument`. It then stands in for alias/.
    if "_aprof.bootstrap.isolation" not in sys.modules:  # or else an installed copy is already at work
        from importlib.util import module_from_spec, spec_from_file_location

        sys.modules.pop("_aprof.autoload", None)  # from 3.15, the installed copy's is always loaded
        _spec = spec_from_file_location("_aprof", __file__)
        sys.modules["_aprof"] = module_from_spec(_spec)
        _spec.loader.exec_module(sys.modules["_aprof"])
    from _aprof.bootstrap.isolation import load

    __path__ = [os.path.join(_HERE, "alias")]
    load("public").publish(globals())
