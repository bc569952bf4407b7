"""A process's footprint, and what it is made of. docs/peak.md defines the footprint."""

from typing import NamedTuple


class Balance(NamedTuple):
    """A process's memory at one moment, in bytes. New fields go last, since files store them by position."""

    #: The footprint when counting began, less what has been given back or reused since.
    before: int = 0
    #: Blocks from Python's allocators, and NumPy's arrays.
    python: int = 0
    malloc: int = 0
    #: Private allocators, `mmap` and stacks. Without native counting, `malloc` too.
    other: int = 0
    #: Freed but kept by allocators, and their rounding.
    kept: int = 0
    #: aprof's own tables and modules.
    own: int = 0
    #: Not resident: counted bytes that were never written, such as those of a fresh `numpy.zeros`.
    untouched: int = 0
    #: Pages that came with a fork, and that have been copied since.
    copied: int = 0
    #: Pages of files, which the kernel can drop.
    file_backed: int = 0
    #: Pages that another process made, and counts in its own footprint.
    borrowed: int = 0
    #: The part of `borrowed` and of the footprint that other processes map too.
    shared: int = 0

    @property
    def footprint(self) -> int:
        return self.before + self.python + self.malloc + self.other + self.kept + self.copied

    @property
    def resident(self) -> int:
        return self.footprint + self.own + self.file_backed + self.borrowed

    @property
    def private(self) -> int:
        """The part of the footprint that no other process maps."""
        return max(self.footprint + self.borrowed - self.shared, 0)


class Memory(NamedTuple):
    """The memory of one process, while it was measured. New fields go last, as in `Balance`."""

    pid: int = 0
    started_ns: int = 0
    ended_ns: int = 0
    #: Whether `malloc` was counted, and other growth was charged to lines.
    native: bool = False
    #: The bytes that were resident when counting began.
    start: int = 0
    #: At the peak of its own footprint, and at its end.
    peak: Balance = Balance()
    end: Balance = Balance()
    #: With a timeline: (nanoseconds since the epoch, the highest footprint) for each step.
    timeline: tuple[tuple[int, int], ...] = ()
    #: False if the process was not running at the peak of the sum that it is part of.
    is_in_peak: bool = True
    #: More than 1 if a file had to add up several processes in this record. Its `pid` is then 0.
    processes: int = 1
    start_footprint: int = 0
    most_file_backed: int = 0
    #: The highest footprint before the peak from which it fell again by a tenth, or 0.
    earlier_peak: int = 0
    #: Whether a launched program's processes kept watch on their joint footprint, and this was one of them.
    has_family: bool = False
    #: The last peak of that which this process saw: when it was, how large, and this process's part in it.
    joint_ns: int = 0
    joint_footprint: int = 0
    joint: Balance = Balance()
    #: Whether the peak of the sum that it is part of is that moment. Otherwise the sum has its own peak.
    is_joint: bool = False

    @property
    def in_peak(self) -> Balance:
        """What it adds to the peak of the sum that it is part of, if it `is_in_peak`."""
        return self.joint if self.is_joint else self.peak
