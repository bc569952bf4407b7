"""The immutable result of profiling, which every analysis and report reads."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from itertools import chain
from typing import Any

from ..system.files import StrPath, write_output
from ..system.optional_core import unprofiled
from . import sources
from .columns import Columns
from .explanation import Explanation, Finding
from .holders import Heap, Holder, each_page_once, summed
from .memory import Memory
from .notes import Code, Note, is_incomplete
from .rows import Pauses, Place, Row, Source
from .statistics import ENTERED, Statistic, by_label


class _Rows:
    """`Profile.rows`. It may be given columns, and then makes the rows when they are first asked for.

    Nothing here asks for a profile's `__dict__`. Python would copy that as the profile is freed, which would
    count as an allocation of the program's.
    """

    @staticmethod
    def stored(profile: Any) -> Any:
        return profile._rows

    def __get__(self, profile: Any, owner: type) -> tuple[Row, ...]:
        rows = self.stored(profile) if profile else ()
        return self._made(profile, rows) if type(rows) is Columns else rows

    def __set__(self, profile: "Profile", rows: tuple[Row, ...] | Columns) -> None:
        object.__setattr__(profile, "_rows", rows)

    @unprofiled
    def _made(self, profile: "Profile", columns: Columns) -> tuple[Row, ...]:
        self.__set__(profile, rows := columns.rows())
        return rows


def replace(profile: "Profile", **changes: Any) -> "Profile":
    """As `dataclasses.replace`, but it leaves rows that are in columns as they are."""
    others = {name: getattr(profile, name) for name in Profile.__dataclass_fields__ if name != "rows"}
    return Profile(**({"rows": _Rows.stored(profile)} | others | changes))


@dataclass(frozen=True, repr=False)
class Profile:
    """What one run, one block of code or a sum of them measured. It is immutable, and it pickles."""

    rows: _Rows = _Rows()
    #: "allocations", "samples" or "calls": see kinds.py.
    kind: str = "allocations"
    #: On whatever is left out or approximate.
    notes: tuple[Note, ...] = ()
    command: str = ""
    python: str = ""
    started_ns: int = 0
    #: Seconds for which the profiler was on; in a merged profile, the longest.
    elapsed: float = 0.0
    processes: int = 1
    #: The most frames that were recorded for an allocation, the site's own included.
    stack_depth: int = 1
    #: By generation, youngest first.
    pauses: tuple[Pauses, ...] = ()
    #: The steps of `Row.timeline` and `Row.heap`; 0 if they were not recorded.
    timeline_step_ns: int = 0
    heap_step: int = 0
    sources: Mapping[str, Source] = field(default_factory=dict)
    _: KW_ONLY
    #: The lowest depth, if part of the profile was recorded with fewer frames. Otherwise 0.
    least_stack_depth: int = 0
    #: One for each process. Empty if the file has format version 1.
    memory: tuple[Memory, ...] = ()
    #: One for each process whose heap was walked.
    heaps: tuple[Heap, ...] = ()
    #: Where the profile was made, if it is of one process. In a sum, only a host that all have in common.
    host: str = ""
    pid: int = 0
    #: Whether counting went on afterwards, so that a later dump has all of this again.
    is_cumulative: bool = False
    #: Whether it covers a span of time that was chosen from outside, as by `aprof record`.
    is_window: bool = False
    #: What samples measure: "cpu" or "wall". Empty if that is not known.
    clock: str = ""
    statistics: tuple[Statistic, ...] = ()
    #: What `explain` concluded. A sum has none.
    explanation: Explanation | None = None
    #: In a sum, what each process added: see merge/parts.py.
    parts: tuple["Profile", ...] = field(default=(), compare=False)

    @property
    def columns(self) -> Columns:
        rows = _Rows.stored(self)
        return rows if type(rows) is Columns else Columns.of(rows)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The changes that `explain` advises, largest first. Empty unless that made the profile."""
        return self.explanation.findings if self.explanation else ()

    @property
    def not_measured(self) -> tuple[str, ...]:
        """The text of each note."""
        return tuple(note.text for note in self.notes)

    def with_notes(self, notes: Iterable[Note]) -> "Profile":
        """Returns a copy that has these notes instead of its own. A text that comes twice is kept once."""
        return replace(self, notes=tuple({note.text: note for note in notes}.values()))

    def has_note(self, code: str) -> bool:
        return any(note.code == code for note in self.notes)

    def without_note(self, code: str) -> "Profile":
        return self.with_notes(note for note in self.notes if note.code != code)

    @property
    @unprofiled
    def total_bytes(self) -> int:
        """All the bytes that were allocated, those from `malloc` included. It leaves out estimates."""
        return sum(row.bytes for row in self.rows if not row.estimated)

    @property
    @unprofiled
    def estimated_bytes(self) -> int:
        """The growth of resident memory that `resident` rows charge to lines."""
        return sum(row.bytes for row in self.rows if row.estimated)

    @property
    @unprofiled
    def total_count(self) -> int:
        """The objects that were allocated. Blocks that are not objects, such as buffers, are left out."""
        return sum(row.objects for row in self.rows)

    @property
    @unprofiled
    def holders(self) -> tuple[Holder, ...]:
        """What each process had when its heap was last walked, added up. What forks share is there once."""
        if len(self.heaps) == 1:
            return self.heaps[0].walks[-1].holders
        return summed(chain.from_iterable(each_page_once(self.heaps)))

    @unprofiled
    def retained_by(self, name: str) -> int:
        """The bytes that dropping a holder such as "shop.views.ERRORS" would free. 0 if it is not listed."""
        total = 0
        for holder in self.holders:
            if holder.name.startswith(name):
                lengths = (n for n in range(1, len(holder.path) + 1) if "".join(holder.path[:n]) == name)
                total += holder.bytes if any(map(holder.is_retained_by, lengths)) else 0
        return total

    @unprofiled
    def entries(self, key: str) -> dict[str, int]:
        """How often `label(key=...)` was entered with each value, while the profiler was on."""
        counts = by_label(self.statistics, ENTERED + key, key)
        return {value: count for value, count in counts.items() if value is not None}

    def origins(self) -> set[Row]:
        """Where the holders' objects were made."""
        return {h.origin for heap in self.heaps for walk in heap.walks for h in walk.holders if h.origin}

    def source_of(self, place: Place) -> Source | None:
        source = self.sources.get(place.file)
        return source if source and sources.describes(source, place) else None

    @unprofiled
    def expression(self, place: Place) -> str:
        """The source text of a place, or "" if the profile does not have it."""
        source = self.source_of(place)
        return sources.expression(source, place) if source else ""

    def places(self) -> set[Place]:
        """Every place that a row, an origin, a stack or a finding names."""
        explained = self.explanation.places() if self.explanation else set()
        return self.columns.places() | Columns.of(self.origins()).places() | explained

    def places_with_source(self) -> set[Place]:
        """With sampled stacks this leaves out libraries that have no site, which take long to read."""
        places = self.places()
        if not self.has_note(Code.SAMPLED_STACKS):
            return places
        files = {place.file for place in places} - {place.file for place in self.columns.values("place")}
        unwanted = set(filter(sources.INSTALLED.search, files))
        return {place for place in places if place.file not in unwanted}

    def with_sources(self) -> "Profile":
        return replace(self, sources={**sources.capture(self.places_with_source()), **self.sources})

    def without_sources(self) -> "Profile":
        """Returns a copy for sharing. It also lacks the command, which can hold code and secrets."""
        explanation = self.explanation and self.explanation.without_name(self.command)
        parts = tuple(part.without_sources() for part in self.parts)
        return replace(self, sources={}, command="", explanation=explanation, parts=parts)

    @unprofiled
    def to_bytes(self) -> bytes:
        """The contents of the profile's file."""
        from ..storage.file import encode

        return encode(self)

    @classmethod
    @unprofiled
    def from_bytes(cls, data: bytes, name: str = "the data") -> "Profile":
        """Reads what `to_bytes` gave. An error message calls the data by `name`."""
        from ..storage.file import decode

        return decode(data, name)

    @unprofiled
    def save(self, path: StrPath) -> None:
        """Writes the profile atomically, with the names of its native functions."""
        from ...symbols.naming import with_native_names

        write_output(path, with_native_names(self).to_bytes())

    @classmethod
    @unprofiled
    def load(cls, path: StrPath) -> "Profile":
        """Reads a profile. That of an unfinished run is completed from the journals that it names."""
        from ..processes.recovery import load

        return load(path)

    @unprofiled
    def __reduce__(self) -> tuple[Any, ...]:
        return Profile.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        caveat = f" and ~{estimate:,} more" if (estimate := self.estimated_bytes) else ""
        caveat += f", {len(self.holders):,} holders" if self.heaps else ""
        caveat += ", incomplete" if is_incomplete(self.notes) else ""
        return f"<Profile of {self.kind}: {len(self.rows):,} rows, {self.total_bytes:,} bytes{caveat}>"

    @unprofiled
    def html_table(profile) -> str:
        """The heaviest lines, as notebooks display them."""
        from ...reports.summary import to_html

        return to_html(profile)

    @unprofiled
    def _repr_html_(self) -> str:
        return self.html_table()
