"""Finds, reads and checks `[tool.aprof]` in pyproject.toml, for the command line and the pytest plugin.

Every run of pytest loads this, so the rest of aprof is imported only to check settings or to report a fault.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

#: By a setting's name: a function that returns its value as the code wants it, or raises OptionError.
Checks = Mapping[str, Callable[[Any], Any]]


class ProjectFile(NamedTuple):
    path: Path
    #: `[tool.aprof]`, without the table of the pytest plugin.
    launcher: dict[str, Any]
    #: `[tool.aprof.pytest]`, or None if the file lacks it.
    pytest: dict[str, Any] | None


def _read(path: Path) -> ProjectFile:
    """Parses the file. One that is broken is an error only if it may have been meant for aprof."""
    import tomllib

    data = b""
    try:
        data = path.read_bytes()
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
        table = tools.get("aprof", {}) if isinstance(tools, dict) else {}
        if not isinstance(table, dict) or not isinstance(for_tests := table.pop("pytest", None), dict | None):
            raise ValueError("tool.aprof and tool.aprof.pytest must be tables")
        return ProjectFile(path, table, for_tests)
    except (OSError, ValueError) as error:
        from .runtime.system import debug, errors

        if b"aprof" in data.replace(b"\0", b""):  # UTF-16 has a zero byte beside each letter
            message = f"cannot read {path}: {error}. It must be TOML, saved as UTF-8."
            raise errors.OptionError(message) from error
        if isinstance(error, OSError):
            errors.warn(f"cannot read {path} ({error.strerror}), so any [tool.aprof] in it is not used.")
        debug.log_swallowed(error)
        return ProjectFile(path, {}, None)


def nearest(folder: Path) -> ProjectFile | None:
    """Reads the pyproject.toml in `folder`, or else in the nearest folder above it."""
    candidates = (one / "pyproject.toml" for one in (folder, *folder.parents))
    return next(map(_read, filter(os.path.isfile, candidates)), None)


def checked(values: Mapping[str, Any], checks: Checks, folder: Path, where: str) -> dict[str, Any]:
    """Returns checked settings by name, with their paths taken from `folder`. Errors start with `where`."""
    from .runtime.counting.patterns import is_path
    from .runtime.system.errors import OptionError
    from .runtime.system.spelling import suggestion

    settings = {}
    for key, given in values.items():
        if (name := key.replace("-", "_")) not in checks:
            known = sorted(one.replace("_", "-") for one in checks)
            remedy = suggestion(key, known) or f" The keys are {', '.join(known)}."
            raise OptionError(f"{where} has an unknown key, {key}.{remedy}")
        try:
            value = checks[name](given)
        except OptionError as error:
            raise OptionError(f"{where} has a bad {key}: {error}") from error
        if name in ("output", "baseline"):
            value = os.path.join(folder, value) if value else None
        elif name in ("include", "exclude"):
            value = tuple(os.path.join(folder, item) if is_path(item) else item for item in value)
        settings[name] = value
    return settings
