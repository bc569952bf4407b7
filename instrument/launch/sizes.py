"""Reads a size of memory: `3G`, `1.5GiB`, or `90%` of what the process's cgroup may use."""

import re

from ..runtime.platform import memory_limits
from ..runtime.system.errors import OptionError

_SIZE = r"(?ia)(\d{1,20}(?:\.\d*)?|\.\d+) *(?:(%)|(?:([kmgt])(i?))?b?)"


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
    limit = min((group.limit for group in memory_limits.limited_groups(proc)), default=0)
    if not limit:
        raise OptionError(
            f"{value} is a share of the cgroup's memory limit, and this process has none that it can see. "
            "Give a size, such as 3G."
        )
    return max(round(limit * size / 100), 1)
