"""Keeps a process's finished walks in the spool, as `NAME.walks`, for a reader after its death."""

from collections.abc import Hashable

from ..control.heap_watch import Pieces
from ..counting.journaling import share
from ..platform.descriptors import append_to
from ..system import debug

#: The file is written afresh once it has this many pieces that are no longer wanted.
_MAX_OUTDATED = 8


class WalkJournal:
    def __init__(self) -> None:
        self._path = ""
        self._tried: set[Hashable] = set()

    def keep(self, name: str, pieces: Pieces) -> None:
        """Appends what is new, since after each system call a thread has to wait for the GIL."""
        path, new = f"{name}.walks", [pack for key, pack in pieces.items() if key not in self._tried]
        if not new:
            return
        can_append = path == self._path and len(self._tried - pieces.keys()) <= _MAX_OUTDATED
        self._tried = set(pieces) | self._tried if can_append else set(pieces)
        self._path = ""  # a write that fails may leave half a piece, which nothing may follow
        with debug.swallow(OSError):
            if can_append:
                append_to(path, b"".join(pack() for pack in new))
            else:
                share(path, b"".join(pack() for pack in pieces.values()))
            self._path = path
