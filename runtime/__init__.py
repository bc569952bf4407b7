"""What a profiled process needs. It imports only the standard library, and nothing from `instrument/`.

This package is private, and is installed as `_aprof.runtime`.
"""

import os
import sys

# A patch release can move fields of the interpreter that the core uses. A wheel then has a further core for
# each earlier layout, in cores/N, where N is the last patch release that has that layout.
if os.path.isdir(_cores := os.path.join(__path__[0], "cores")):
    _fitting = [
        name for name in os.listdir(_cores) if name.isdecimal() and int(name) >= sys.version_info.micro
    ]
    __path__[:0] = [os.path.join(_cores, min(_fitting, key=int))] if _fitting else []
