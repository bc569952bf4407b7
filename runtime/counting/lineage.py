"""Where this process came from: whether it is a fork, and which other processes may share its pages."""

import gc
import os
import sys
import time
import zlib
from typing import NamedTuple

from .. import _core
from . import lifecycle

#: Counting that began this soon after a fork has seen all that the child made.
_PROMPT_NS = 500_000_000


class _Fork(NamedTuple):
    parent: int
    #: Both are 0 if the fork came before aprof was loaded.
    at_ns: int
    full_collections: int


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


_fork = _Fork(os.getppid(), 0, 0) if _core.read_size(False).inherited else None


def _note_fork() -> None:
    global _fork
    _fork = _Fork(os.getppid(), time.time_ns(), _full_collections())


lifecycle.at(lifecycle.InChild.RELEASE_LOCK, _note_fork)


def family() -> int:
    """Returns a number that a process has in common with its forks, and by chance with few others.

    It comes from an address, which forks inherit. Only a few bits are kept, so that it does not reveal that.
    """
    return zlib.crc32(f"{os.uname().nodename} {id(sys.modules)}".encode(errors="replace")) % 65_535 + 1


def is_fork() -> bool:
    """Whether the process that forked it still runs. A daemon has its pages to itself without copying."""
    return _fork is not None and _fork.parent == os.getppid()


def has_collected_since_fork() -> bool:
    """If the fork was not seen, the parent's collections count too. A walk tells those by the pages."""
    return _fork is not None and _full_collections() > _fork.full_collections


def has_counted_since_fork(counting_began_ns: int) -> bool:
    return _fork is not None and 0 < counting_began_ns < _fork.at_ns + _PROMPT_NS
