"""The parts of a profile. Allocation, sampling and call-trace profiles all use them."""

from collections.abc import Mapping
from operator import itemgetter
from typing import NamedTuple

from .kinds import ROW_KINDS
from .series import Series

Labels = tuple[tuple[str, str], ...]

#: The first joins the modules of `Row.import_chain`. The second follows one that was called, not imported.
IMPORT_LINK, CALL_LINK = " > ", "()"
#: Stands for a name, a caller or a label that was dropped to keep within a limit.
OVERFLOW = "<overflow>"
#: The file of a C, C++ or Rust function: see native_frames.py.
NATIVE_FILE = "<native>"
_BLOCK_KINDS = frozenset(name for name, kind in ROW_KINDS.items() if not kind.counts_objects)


class Place(NamedTuple):
    """An instruction, or a whole function if `pc` is None. The C core fills these in by name."""

    function: str
    module: str = ""
    file: str = ""
    first_line: int = 0
    #: Nonzero only for lambdas and generator expressions, of which a line can hold several.
    first_column: int = 0
    line: int = 0
    #: In UTF-8 bytes from 0, as in `co_positions()`.
    column: int | None = None
    end_line: int = 0
    end_column: int | None = None
    #: In the original bytecode, as `dis` prints it without the profiler.
    pc: int | None = None
    opcode: str = ""

    @property
    def name(self) -> str:
        """The function's name with its module's. A native function's is whole already."""
        return f"{self.module}.{self.function}" if self.module and self.file != NATIVE_FILE else self.function

    def whole_function(self) -> "Place":
        return Place(*self[:5], self.first_line, None, self.first_line)


# A new field goes last, because programs unpack rows by position. A field whose default is 0 is a counter,
# which sums and the file then handle without being told.
class Row(NamedTuple):
    """What was measured at one place, for one type and one set of callers and labels."""

    place: Place
    type: str = ""
    kind: str = "result"
    #: The package that out-of-scope code was called through.
    via: str | None = None
    importing: bool = False
    #: The callers, nearest first.
    stack: tuple[Place, ...] = ()
    labels: Labels = ()
    thread: str | None = None
    #: Whether the interpreter stops making these objects once the code is warm.
    temporary: bool = False

    count: int = 0  # type: ignore[assignment]
    bytes: int = 0
    live_count: int = 0
    live_bytes: int = 0
    peak_count: int = 0
    peak_bytes: int = 0
    #: Objects that a garbage collection examined, and that no collection freed.
    survived: int = 0
    #: Objects and blocks freed during a collection.
    collected: int = 0
    samples: int = 0
    calls: int = 0
    nanoseconds: int = 0

    #: (nanoseconds since the epoch, bytes allocated, change in live bytes) for each step.
    timeline: Series = ()
    #: (full collections so far, change in live objects, change in live bytes).
    heap: Series = ()

    #: For a `native` row, the library that asked for the memory.
    library: str | None = None
    #: If there is a `via`, the package that was running inside that call.
    package: str | None = None
    #: The frames inside that call, innermost first: native ones, and Python's if callers were recorded.
    callees: tuple[Place, ...] = ()
    collected_bytes: int = 0
    #: Set only in the rows that a report has split by process. A sum's own rows are of all its processes.
    process: str | None = None
    #: The part of `live_bytes` that takes no memory, since it was never written.
    untouched_bytes: int = 0
    #: The bytes that were in memory when the footprint peaked, and `live_count` then.
    peak_resident: int = 0
    peak_resident_count: int = 0
    #: In one process's own profile, the same for the peak of the whole program: see `Memory.joint`.
    joint_resident: int = 0
    joint_resident_count: int = 0
    #: In an import, the modules that led to it, as in "pandas > dateutil.tz > six".
    import_chain: str | None = None
    #: Whether `stack` and `callees` come from a sample. The figures are then a share of an exact sum.
    sampled: bool = False

    @property
    def function(self) -> str:
        return self.place.function

    @property
    def module(self) -> str:
        return self.place.module

    @property
    def file(self) -> str:
        return self.place.file

    @property
    def line(self) -> int:
        return self.place.line

    @property
    def column(self) -> int | None:
        return self.place.column

    @property
    def end_line(self) -> int:
        return self.place.end_line

    @property
    def end_column(self) -> int | None:
        return self.place.end_column

    @property
    def pc(self) -> int | None:
        return self.place.pc

    @property
    def opcode(self) -> str:
        return self.place.opcode

    @property
    def counts_objects(self) -> bool:
        """False if this row counts blocks that are not objects."""
        return self.kind not in _BLOCK_KINDS

    @property
    def estimated(self) -> bool:
        """Whether the figures are estimates. Those of every other row are exact."""
        return ROW_KINDS[self.kind].is_estimate

    @property
    def is_native(self) -> bool:
        """Whether only a profile that counts native memory has such a row."""
        return ROW_KINDS[self.kind].is_native

    @property
    def objects(self) -> int:
        """`count`, or 0 if the row counts blocks."""
        return 0 if self.kind in _BLOCK_KINDS else self.count

    @property
    def live_objects(self) -> int:
        return 0 if self.kind in _BLOCK_KINDS else self.live_count


COUNTERS = tuple(name for name, default in Row._field_defaults.items() if type(default) is int)
#: The counters of each peak: the heap's, the footprint's, and the whole program's footprint's.
HEAP_PEAK = ("peak_count", "peak_bytes")
OWN_PEAK = ("peak_resident_count", "peak_resident")
JOINT_PEAK = ("joint_resident_count", "joint_resident")
PEAK_FIELDS = (*HEAP_PEAK, *OWN_PEAK, *JOINT_PEAK)
SERIES = ("timeline", "heap")
#: Rows that are equal in these fields are added up into one.
KEY_FIELDS = tuple(name for name in Row._fields if name not in COUNTERS + SERIES)
key_of = itemgetter(*map(Row._fields.index, KEY_FIELDS))


class Source(NamedTuple):
    """The lines of one file that a profile shows, and a checksum of the whole file's text."""

    checksum: int
    lines: Mapping[int, str]


class Pauses(NamedTuple):
    """The collections of one generation."""

    collections: int = 0
    total_ns: int = 0
    worst_ns: int = 0


def type_and_library(row: Row) -> str:
    return f"{row.type} in {row.library}" if row.library else row.type
