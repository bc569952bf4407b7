"""Recognizes code that only starts a program, and so is not the user's though it runs as `__main__`."""

import os
import re
import sys
from functools import cache

from .children import Command

#: Packages that run other people's code. Starting one is no sign of wanting to profile it.
#: Each has the name of its function that serves until the process ends, or runs a command, if that is known.
SERVERS = {
    "aiohttp": "run_app", "celery": "worker_main", "daphne": "run", "django": "execute_from_command_line",
    "dramatiq": None, "fastapi": None, "flask": "run", "granian": "serve", "gunicorn": "run", "huey": None,
    "hypercorn": "run", "rq": None, "sanic": None, "uvicorn": "run", "waitress": "serve",
}  # fmt: skip

_MAX_SCRIPT_BYTES = 2048
#: What pip, uv, conda, Poetry and setuptools write: one import from the package, and a call of what it gave.
_IMPORT = r"(?ms)^from ([\w.]+) import (\w+)$.*^\s+sys\.exit\(\2[\w.]*\(\)\)\s*\Z"
_LOAD = r"(?m)^\s+sys\.exit\(load_entry_point\('([\w.-]+)"


@cache
def console_script_package(path: str) -> str | None:
    """The package that the file starts, if an installer wrote it to do that alone."""
    if path.endswith(".py") or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as stream:
            text = os.fsdecode(stream.read(_MAX_SCRIPT_BYTES))
    except OSError:
        return None
    found = re.search(_LOAD, text) or ("\ndef " not in text and re.search(_IMPORT, text))
    return found[1].partition(".")[0].replace("-", "_") if found and text.startswith("#!") else None


def console_scripts() -> list[str]:
    """Those that started this program. A spawned worker runs its parent's again, as `__mp_main__`."""
    modules = (sys.modules.get(name) for name in ("__main__", "__mp_main__"))
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    paths = [*getattr(sys, "argv", ())[:1], *files]
    found = (os.path.abspath(path) for path in paths if isinstance(path, str) and "\0" not in path)
    return list(filter(console_script_package, dict.fromkeys(found)))


def is_worker_bootstrap() -> bool:
    """Whether `__main__` began as the `-c` with which multiprocessing starts a process."""
    command = Command(tuple(sys.orig_argv))
    return "-c" in command.words and (command.is_worker or not command.runs_program)
