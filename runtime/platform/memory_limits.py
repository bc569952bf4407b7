"""Reads how much memory a process may use, from its cgroups and from the system."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .processes import contents_of

#: Version 1 has no word for "no limit", and gives a number near 2**63.
_UNLIMITED = 2**62


def _lines(path: str) -> list[str]:
    return os.fsdecode(contents_of(path)).splitlines()


def _number(path: str, key: str = "") -> int | None:
    """Reads a file that is one number, or with a `key`, one that has lines such as `key 12`."""
    matches = (re.match(rf"{key}\s*(\d+)\b", line) for line in _lines(path))
    return next((int(match[1]) for match in matches if match), None)


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


class CgroupLimit(NamedTuple):
    directory: str
    limit: int

    def room(self) -> int:
        """Returns what is left under the limit. That includes cached files, which the kernel drops first."""

        numbers = (_number(f"{self.directory}/memory.{name}") for name in ("current", "usage_in_bytes"))
        used = next((number for number in numbers if number is not None), 0)
        figures = dict(line.partition(" ")[::2] for line in _lines(f"{self.directory}/memory.stat"))
        for key in ("inactive_file", "active_file"):
            used -= int(figures.get(f"total_{key}") or figures.get(key) or 0)
        return max(self.limit - max(used, 0), 0)


def limited_groups(proc: str = "/proc/self", member: str = "") -> Iterator[CgroupLimit]:
    """Yields each limit on the process's cgroup and its ancestors. Any can have it killed or throttled.

    With `member`, the folder of another process, it yields that one's limits as far as this one sees them.
    """
    entries = (line.split(":", 2) for line in _lines(f"{member or proc}/cgroup"))
    groups = {controller: path for _, controllers, path in entries for controller in controllers.split(",")}
    for line in _lines(f"{proc}/mountinfo"):
        mount, _, filesystem = (part.split(" ") for part in line.partition(" - "))
        if filesystem[0] == "cgroup2":
            group, names = groups.get(""), ["memory.max", "memory.high"]
        elif filesystem[0] == "cgroup" and "memory" in filesystem[-1].split(","):
            group, names = groups.get("memory"), ["memory.limit_in_bytes"]
        else:
            continue
        # A container's mount starts part of the way down the tree.
        root, top = map(_unescaped, mount[3:5])
        steps = os.path.relpath(group, root).split("/") if group else [".."]
        if ".." in steps:
            continue
        directories = [os.path.join(top, *steps[:depth]) for depth in range(len(steps) + 1)]
        places = [(directory, name, "") for directory in directories for name in names]
        # Version 1 also tells of the ancestors that a container cannot see.
        places.append((directories[-1], "memory.stat", "hierarchical_memory_limit"))
        for directory, file, key in places:
            if (limit := _number(os.path.join(directory, file), key)) and limit < _UNLIMITED:
                yield CgroupLimit(directory, limit)


def oom_kills() -> int:
    """Returns how many processes the OOM killer has ended on this machine, for any cgroup or for none."""
    return _number("/proc/vmstat", "oom_kill") or 0


def available(proc: str = "/proc", groups: Iterable[CgroupLimit] | None = None) -> int:
    """Returns how many more bytes the process can have before something is killed or throttled.

    Finding the `groups` is most of the work, so a caller that asks often may give them.
    """
    groups = limited_groups(f"{proc}/self") if groups is None else groups
    kilobytes = _number(f"{proc}/meminfo", "MemAvailable:")
    system = _UNLIMITED if kilobytes is None else 1024 * kilobytes
    return min([system, *(group.room() for group in set(groups))])
