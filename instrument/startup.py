"""Run by aprof.pth as Python starts, if APROF_CONTROL or APROF_PARENT is set."""

import os

from instrument.isolation import make_way_for_program, own_imports

with own_imports():
    from instrument.launch import workers
    from runtime.control import server
    from runtime.errors import AprofError, warn

try:
    if os.environ.get("APROF_CONTROL", "").strip().lower() in ("1", "true", "t", "yes", "y", "on"):
        server.open()
    workers.join_parent()
except AprofError as error:
    warn(str(error))
make_way_for_program()
