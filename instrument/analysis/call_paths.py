"""One table of the paths from a root to each row. The call tree and the page are both drawn from it."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from ..runtime.profile import Place, Row, Stack
from .frames import CUT_SHORT, Frames, Step

ROOT = -1
_K = TypeVar("_K", bound=Hashable)


class CallPaths(Generic[_K]):
    """Numbers the paths. Each has the key of its last step, and a parent whose number is lower."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, _K], int] = {}
        self.parents: list[int] = []
        self.keys: list[_K] = []
        #: For the paths whose last step has any: the longest run of frames that is folded into it.
        self.folded: dict[int, Stack] = {}

    def child(self, parent: int, key: _K) -> int:
        path = self._numbers.setdefault((parent, key), len(self.parents))
        if path == len(self.parents):
            self.parents.append(parent)
            self.keys.append(key)
        return path

    def _extended(self, path: int, steps: Iterable[Step], key: Callable[[Place], _K]) -> int:
        for place, folded in steps:
            path = self.child(path, key(place))
            if folded and len(folded) > len(self.folded.get(path, ())):
                self.folded[path] = folded
        return path

    def finder(
        self,
        frames: Frames,
        is_folded: bool,
        site_key: Callable[[Place], _K],
        frame_key: Callable[[Place], _K],
        root: int = ROOT,
    ) -> Callable[[Row], tuple[int, int]]:
        """Returns a function that gives the path to a row's site, and on to the frame that was running.

        The function caches by the identity of stacks, so the rows must outlive it.
        """
        above: dict[tuple[int, bool, bool], int] = {}
        below: dict[tuple[int, int], int] = {}

        def paths_of(row: Row) -> tuple[int, int]:
            is_cut_short = frames.is_cut_short(row)
            key = id(row.stack), frames.is_library(row.place), is_cut_short
            if (caller := above.get(key)) is None:
                steps = ([Step(CUT_SHORT)] if is_cut_short else []) + frames.callers(row, is_folded)
                caller = above[key] = self._extended(root, steps, frame_key)
            site = self.child(caller, site_key(row.place))
            if not row.callees:
                return site, site
            if (inner := below.get((site, id(row.callees)))) is None:
                inner = self._extended(site, frames.callees(row, is_folded), frame_key)
                below[site, id(row.callees)] = inner
            return site, inner

        return paths_of

    def totals(self, weights: Iterable[tuple[int, int]]) -> list[int]:
        """Takes (path, weight), and returns each path's weight with that of all below it."""
        sums = [0] * (len(self.parents) + 1)  # the last is the root's
        for path, weight in weights:
            sums[path] += weight
        for path in reversed(range(len(self.parents))):
            sums[self.parents[path]] += sums[path]
        return sums
