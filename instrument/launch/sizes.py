"""Reads a size of memory: `3G`, `1.5GiB`, or `90%` of what the process's cgroup may use."""

import contextlib
import os
import re
from collections.abc import Iterator

from ..runtime.errors import OptionError

_SIZE = r"(?ia)(\d{1,20}(?:\.\d*)?|\.\d+) *(?:(%)|(?:([kmgt])(i?))?b?)"
#: Version 1 has no word for "no limit", and gives a number near 2**63.
_UNLIMITED = 2**62


def _parsed(value: object) -> tuple[float, bool]:
    """The number of bytes or of percent, and whether it is the latter."""
    if match := re.fullmatch(_SIZE, str(value).strip()):
        number, percent, unit, binary = match.groups()
        size = float(number) * (1024 if binary else 1000) ** " kmgt".index((unit or " ").lower())
        if 0 < size <= 100 if percent else size >= 1:
            return size, bool(percent)
    raise OptionError(
        f"give a size such as 500M, 3G or 1.5GiB, or up to 100% of the cgroup's limit, not {value!r}."
    )


def checked(value: object) -> str:
    _parsed(value)
    return str(value)


def in_bytes(value: str, proc: str = "/proc/self") -> int:
    size, is_percent = _parsed(value)
    if not is_percent:
        return round(size)
    limit = min(_cgroup_limits(proc), default=_UNLIMITED)
    if limit >= _UNLIMITED:
        raise OptionError(
            f"{value} is a share of the cgroup's memory limit, and this process has none that it can see. "
            "Give a size, such as 3G."
        )
    return max(round(limit * size / 100), 1)


def _lines(path: str) -> list[str]:
    with contextlib.suppress(OSError), open(path, "rb") as stream:
        return os.fsdecode(stream.read()).splitlines()
    return []


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _cgroup_limits(proc: str) -> Iterator[int]:
    """Those of the process's cgroup and of each ancestor, any of which can have it killed."""
    entries = (line.split(":", 2) for line in _lines(f"{proc}/cgroup"))
    groups = {controller: path for _, controllers, path in entries for controller in controllers.split(",")}
    for line in _lines(f"{proc}/mountinfo"):
        mount, _, filesystem = (part.split(" ") for part in line.partition(" - "))
        if filesystem[0] == "cgroup2":
            group, name = groups.get(""), "memory.max"
        elif filesystem[0] == "cgroup" and "memory" in filesystem[-1].split(","):
            group, name = groups.get("memory"), "memory.limit_in_bytes"
        else:
            continue
        # A container's mount starts part of the way down the tree.
        root, directory = map(_unescaped, mount[3:5])
        steps = os.path.relpath(group, root).split("/") if group else [".."]
        if ".." in steps:
            continue
        for depth in range(len(steps) + 1):
            yield from map(int, filter(str.isdecimal, _lines(os.path.join(directory, *steps[:depth], name))))
        # Version 1 also tells of the ancestors that a container cannot see.
        for entry in _lines(os.path.join(directory, *steps, "memory.stat")):
            if entry.startswith("hierarchical_memory_limit "):
                yield int(entry.split()[1])
