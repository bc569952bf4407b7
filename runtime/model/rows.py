"""The parts of a profile. Allocation, sampling and call-trace profiles all use them."""

from collections.abc import Mapping
from typing import NamedTuple

from .kinds import ROW_KINDS

Labels = tuple[tuple[str, str], ...]
#: Changes over time, as (when, first, live bytes). See `Row.timeline` and `Row.heap`.
Series = tuple[tuple[int, int, int], ...]

OVERFLOW = "<overflow>"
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
        """The function's name with its module's."""
        return f"{self.module}.{self.function}" if self.module else self.function

    def whole_function(self) -> "Place":
        return Place(*self[:5], self.first_line, None, self.first_line)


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
    #: Of a sort that the interpreter stops allocating once the code is warm.
    temporary: bool = False

    count: int = 0  # type: ignore[assignment]
    bytes: int = 0
    live_count: int = 0
    live_bytes: int = 0
    peak_count: int = 0
    peak_bytes: int = 0
    #: Objects that met a collection and that none freed.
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

    #: For a `native` row, the library that asked for the memory. Part of the key, though it comes last.
    library: str | None = None
    #: If there is a `via`, the package that was running inside that call. Part of the key.
    package: str | None = None
    #: The frames inside that call, innermost first, if callers were recorded. Part of the key.
    callees: tuple[Place, ...] = ()
    collected_bytes: int = 0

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
        return 0 if self.kind in _BLOCK_KINDS else self.count

    @property
    def live_objects(self) -> int:
        return 0 if self.kind in _BLOCK_KINDS else self.live_count


#: Rows with equal KEY and LATER_KEY are added up. Released fields keep their positions, so new ones go last.
KEY = slice(0, Row._fields.index("count"))
VALUES = slice(KEY.stop, Row._fields.index("timeline"))
LATER_KEY = slice(Row._fields.index("library"), Row._fields.index("collected_bytes"))


class Source(NamedTuple):
    """The lines of one file that a profile shows, and a checksum of the whole file's text."""

    checksum: int
    lines: Mapping[int, str]


class Pauses(NamedTuple):
    """The collections of one generation."""

    collections: int = 0
    total_ns: int = 0
    worst_ns: int = 0
