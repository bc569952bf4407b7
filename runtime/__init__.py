"""What a profiled process needs. It imports only the standard library, and never `instrument`.

This package is private: the public API is `instrument`.
"""

import os

from .cpython import unsupported_interpreter

if _problem := unsupported_interpreter():
    raise ImportError(_problem, name=__name__)

try:
    import runtime._core  # noqa: F401
except ModuleNotFoundError:
    raise ImportError(
        f"aprof's C core is not built for this Python in {os.path.dirname(__file__)}. "
        "Run `pip install -e .` in that checkout, or leave its directory to use an installed copy.",
        name=__name__,
    ) from None
