"""What a profiled process needs. It imports only the standard library, and nothing from `instrument/`.

This package is private, and is installed as `_aprof.runtime`.
"""

import os
import sys

_HERE = __path__[0]


def core_folders(patch_release: int) -> list[str]:
    """Returns where to look for the core, best first.

    A patch release can move fields of the interpreter that the core uses. A wheel then has a further core for
    each earlier layout, in cores/N, where N is the last patch release that has that layout.
    """
    names = os.listdir(cores) if os.path.isdir(cores := os.path.join(_HERE, "cores")) else []
    fitting = sorted(int(name) for name in names if name.isdecimal() and int(name) >= patch_release)
    return [*(os.path.join(cores, str(release)) for release in fitting[:1]), _HERE]


__path__[:1] = core_folders(sys.version_info.micro)
