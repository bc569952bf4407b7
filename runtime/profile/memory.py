"""A process's resident memory, and what it is made of."""

from typing import NamedTuple


class Balance(NamedTuple):
    """Resident memory at one moment, in bytes. The first six parts add up to `resident`."""

    #: What was resident when counting began, less what has been given back or reused since.
    before: int = 0
    #: Blocks from Python's allocators, and NumPy's arrays.
    python: int = 0
    malloc: int = 0
    #: Private allocators, `mmap`, libraries' code and stacks. Without native counting, `malloc` too.
    other: int = 0
    #: Freed but kept by allocators, and their rounding.
    kept: int = 0
    #: aprof's own tables.
    own: int = 0
    #: Not a part: counted bytes that are not resident, such as those of a fresh `numpy.zeros`.
    untouched: int = 0

    @property
    def resident(self) -> int:
        return self.before + self.python + self.malloc + self.other + self.kept + self.own

    @classmethod
    def fitted(
        cls, resident: int, before: int, python: int, malloc: int, held: int, own: int, untouched: int = 0
    ) -> "Balance":
        """Returns a balance that adds up to `resident`. `held` is what allocators took for counted blocks.

        The measurements can come to more than is resident, because new blocks may reuse memory from before
        the start, and the system may swap. The excess is taken first from the parts that are least certain.
        """
        parts = {"kept": max(held - python - malloc, 0), "before": before, "own": own}
        parts |= {"malloc": max(malloc, 0), "python": max(python, 0)}
        excess = sum(parts.values()) - resident
        other = max(-excess, 0)
        for name, size in parts.items():
            removed = min(max(excess, 0), size)
            parts[name], excess = size - removed, excess - removed
            untouched += removed if name in ("malloc", "python") else 0
        return cls(**parts, other=other, untouched=untouched)


class Memory(NamedTuple):
    """The resident memory of one process, while it was measured."""

    pid: int = 0
    started_ns: int = 0
    ended_ns: int = 0
    #: Whether `malloc` was counted, and resident growth was charged to lines.
    native: bool = False
    #: The bytes that were resident when counting began.
    start: int = 0
    peak: Balance = Balance()
    end: Balance = Balance()
    #: With a timeline: (nanoseconds since the epoch, the most that was resident) for each step.
    timeline: tuple[tuple[int, int], ...] = ()
    #: False if the process was not running at the peak of the sum that it is part of.
    is_in_peak: bool = True
    #: More than 1 if a file had to add up several processes in this record. Its `pid` is then 0.
    processes: int = 1
