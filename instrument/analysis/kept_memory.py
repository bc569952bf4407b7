"""Why a footprint is larger than the heap: memory that allocators keep, and pages that forks have copied."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..runtime.profile import Heap, Holder, Walk
from ..runtime.profile.holders import OWN_GROUP, summed
from .grouping import sorted_into, sums_by_key, total

_PAGE = 4096
#: A cause is named from this size and this share of the footprint. Less would change nobody's mind.
_LEAST_BYTES, _LEAST_SHARE = 8_000_000, 0.05


def least_notable(footprint: int) -> float:
    return max(_LEAST_BYTES, _LEAST_SHARE * footprint)


class MallocKeeps(NamedTuple):
    """The freed memory in malloc's arenas, in bytes."""

    arenas: int
    #: What malloc_trim(0) would return.
    trimmable: int
    #: What it would not: on the same pages as live blocks, and at the ends of threads' arenas.
    scattered: int
    at_ends: int

    @property
    def bytes(self) -> int:
        return self.trimmable + self.scattered + self.at_ends

    @property
    def needs_one_arena(self) -> bool:
        """Whether much of it is where a trim reaches only if the threads share one arena."""
        return 3 * self.at_ends >= self.bytes


def _is_borrowed(holder: Holder, walk: Walk) -> bool:
    return walk.is_fork and 2 * holder.shared > holder.bytes


def _own_objects(walk: Walk) -> int:
    return sum(holder.bytes for holder in walk.holders if holder.path[0] == OWN_GROUP)


def malloc_keeps(walk: Walk) -> MallocKeeps:
    """A fork's arenas also have what its parent had freed, which is not in its own footprint."""
    held = sum(holder.bytes - holder.shared - holder.untouched for holder in walk.holders)
    room = max(walk.footprint - held, 0) if walk.is_fork else walk.footprint
    trimmable = min(walk.trimmable, room)
    scattered = min(walk.scattered, room - trimmable)
    # An arena's end may never have been written, so it gets only what nothing else explains.
    rest = room - trimmable - scattered - (0 if walk.is_fork else held - _own_objects(walk))
    return MallocKeeps(walk.malloc_arenas, trimmable, scattered, min(walk.at_ends, max(rest, 0)))


def malloc_keeps_in(walks: Sequence[Walk]) -> MallocKeeps:
    kept = list(map(malloc_keeps, walks))
    return MallocKeeps._make(total(kept, field) for field in MallocKeeps._fields)


def survivors(walk: Walk) -> list[Holder]:
    """Returns the holders whose objects keep pymalloc from giving nearly empty arenas back."""
    return [holder for holder in walk.holders if holder.pinned and not _is_borrowed(holder, walk)]


def pinning(walks: Sequence[Walk]) -> list[Holder]:
    """Returns the program's survivors. Branches go by `bytes`, so that field and `pinned` change places."""
    found = summed(holder for walk in walks for holder in survivors(walk) if holder.path[0] != OWN_GROUP)
    return [holder._replace(bytes=holder.pinned, pinned=holder.bytes) for holder in found]


def kept_by_allocators(walk: Walk) -> int:
    return malloc_keeps(walk).bytes + total(survivors(walk), "pinned")


def _copies_of(walk: Walk, parent: Walk | None) -> Iterator[Holder]:
    """Yields what a fork has to itself of the objects that it inherited, rather than made."""
    inherited = sums_by_key(((h.path, h.type), h.bytes) for h in parent.holders) if parent else None
    for holder in walk.holders:
        size = holder.bytes - holder.shared - holder.untouched
        if walk.is_counted_since_fork:
            size *= holder.origin is None
        elif inherited is not None:
            size = min(size, inherited[holder.path, holder.type] - holder.shared)
            inherited[holder.path, holder.type] -= holder.bytes
        else:
            return
        if size > 0:
            yield Holder(
                holder.path, holder.type, count=holder.count, bytes=size, swept=min(holder.swept, size)
            )


def _programs_part(copied: list[Holder], walk: Walk) -> list[Holder]:
    """Leaves out what aprof copied by loading in a fork, which is in no footprint but among the holders."""
    copied = [holder for holder in copied if holder.path[0] != OWN_GROUP]
    private = sum(h.bytes - h.shared - h.untouched for h in walk.holders if h.path[0] != OWN_GROUP)
    size = total(copied, "bytes")
    if not size or private <= walk.footprint:
        return copied
    share = max(size - (private - walk.footprint), 0) / size
    scaled = (h._replace(bytes=int(h.bytes * share), swept=int(h.swept * share)) for h in copied)
    return [holder for holder in scaled if holder.bytes]


def written_bytes(copied: Sequence[Holder]) -> int:
    """Returns the part of one holder's copies that only writing to its data explains.

    Reading an object, or examining it in a collection, copies no more than the page that it begins on.
    """
    by_path = sorted_into(copied, lambda holder: holder.path).values()
    return sum(max(total(some, "bytes") - _PAGE * total(some, "count"), 0) for some in by_path)


def copied_by(walk: Walk, parent: Walk | None) -> list[Holder]:
    """Returns the holders that a fork has copied. Their `bytes` are the copies."""
    return _programs_part(list(_copies_of(walk, parent)), walk) if walk.is_fork else []


class Copies(NamedTuple):
    """The holders that forked workers have copied. Their `bytes` are the copies, over all the workers."""

    holders: tuple[Holder, ...]
    workers: int


def copies(heaps: Sequence[Heap]) -> Copies:
    found = []
    for family in sorted_into(heaps, lambda heap: heap.family).values():
        oldest = min(family, key=lambda heap: (heap.walks[-1].is_fork, heap.pid))
        for heap in family:
            # Where only forks were walked, as for a dump, the oldest is the others' sibling.
            parent = None if oldest.walks[-1].is_fork else oldest.walks[-1]
            found.append(copied_by(heap.walks[-1], parent))
    most = max((total(own, "bytes") for own in found), default=0)
    workers = sum(10 * total(own, "bytes") > most for own in found)
    return Copies(summed(holder for own in found for holder in own), workers)
