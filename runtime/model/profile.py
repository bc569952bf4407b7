"""The immutable result of profiling, which every transform and renderer reads."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any

from ..errors import ProfileFileError
from ..files import StrPath, write_output
from ..optional_core import unprofiled
from . import sources, storage
from .caveats import is_incomplete
from .holders import Heap, Holder, retained_by, summed
from .memory import Memory
from .notes import Note, note_fields
from .rows import Pauses, Place, Row, Source
from .statistics import Statistic, entries
from .upgrades import note_from_sentence

_PIECE_BYTES = 1 << 13


@dataclass(frozen=True, repr=False)
class Profile:
    rows: tuple[Row, ...] = ()
    #: "allocations", "samples" or "calls": see kinds.py.
    kind: str = "allocations"
    #: Sentences on whatever is left out or approximate.
    not_measured: tuple[str, ...] = ()
    command: str = ""
    python: str = ""
    started_ns: int = 0
    #: Seconds for which the profiler was on; in a merged profile, the longest.
    elapsed: float = 0.0
    processes: int = 1
    stack_depth: int = 1
    #: By generation, youngest first.
    pauses: tuple[Pauses, ...] = ()
    #: The steps of `Row.timeline` and `Row.heap`; 0 if they were not recorded.
    timeline_step_ns: int = 0
    heap_step: int = 0
    sources: Mapping[str, Source] = field(default_factory=dict)
    #: One for each process. Empty in a profile from 0.1.0.
    memory: tuple[Memory, ...] = field(default=(), kw_only=True)
    #: One for each process whose heap was walked.
    heaps: tuple[Heap, ...] = field(default=(), kw_only=True)
    #: Where the profile was made, if it is of one process. In a sum, only a host that all have in common.
    host: str = field(default="", kw_only=True)
    pid: int = field(default=0, kw_only=True)
    #: Whether counting went on afterwards, so that a later dump has all of this again.
    is_cumulative: bool = field(default=False, kw_only=True)
    #: Whether it is of a stretch of a process's life, whose length was chosen from outside.
    is_window: bool = field(default=False, kw_only=True)
    #: What samples measure: "cpu" or "wall". Empty if that is not known.
    clock: str = field(default="", kw_only=True)
    statistics: tuple[Statistic, ...] = field(default=(), kw_only=True)
    #: In a sum, what each process added: see parts.py.
    parts: tuple["Profile", ...] = field(default=(), kw_only=True, compare=False)
    #: The code and severity of each sentence. `not_measured` decides which there are, since programs
    #: pass it to the constructor and to `dataclasses.replace`.
    _notes: tuple[Note, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        known = {note.text: note for note in self._notes}
        notes = tuple(known.get(text) or note_from_sentence(text) for text in self.not_measured)
        object.__setattr__(self, "_notes", notes)

    @property
    def notes(self) -> tuple[Note, ...]:
        """The sentences of `not_measured`, each with its code and severity."""
        return self._notes

    def with_notes(self, notes: Iterable[Note]) -> "Profile":
        """A copy that has these notes instead of its own."""
        return replace(self, **note_fields(notes))

    def without_note(self, code: str) -> "Profile":
        return self.with_notes(note for note in self.notes if note.code != code)

    @property
    @unprofiled
    def total_bytes(self) -> int:
        """Exact: it has what `malloc` gave, and no estimates."""
        return sum(row.bytes for row in self.rows if not row.estimated)

    @property
    @unprofiled
    def estimated_bytes(self) -> int:
        """The growth of resident memory that `resident` rows charge to lines."""
        return sum(row.bytes for row in self.rows if row.estimated)

    @property
    @unprofiled
    def total_count(self) -> int:
        """Objects only: `buffer` and `growth` rows count blocks."""
        return sum(row.objects for row in self.rows)

    @property
    @unprofiled
    def holders(self) -> tuple[Holder, ...]:
        """What each process had when its heap was last walked, added up."""
        if len(self.heaps) == 1:
            return self.heaps[0].walks[-1].holders
        return summed(holder for heap in self.heaps for holder in heap.walks[-1].holders)

    @unprofiled
    def retained_by(self, name: str) -> int:
        """The bytes that dropping a holder such as "shop.views.ERRORS" would free. 0 if it is not listed."""
        return retained_by(self.holders, name)

    @unprofiled
    def entries(self, key: str) -> dict[str, int]:
        """How often `label(key=...)` was entered with each value, while the profiler was on."""
        return entries(self.statistics, key)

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
        """Every place that a row, an origin or a stack names."""
        rows = (*self.rows, *self.origins()) if self.heaps else self.rows
        stacks = {id(stack): stack for row in rows for stack in (row.stack, row.callees)}
        return {row.place for row in rows}.union(chain.from_iterable(stacks.values()))

    def with_sources(self) -> "Profile":
        return replace(self, sources={**sources.capture(self.places()), **self.sources})

    def without_sources(self) -> "Profile":
        """For sharing. The command goes too, since it can hold code and secrets."""
        return replace(self, sources={}, command="", parts=tuple(p.without_sources() for p in self.parts))

    @unprofiled
    def to_bytes(self) -> bytes:
        return storage.encode(self)

    @classmethod
    @unprofiled
    def from_bytes(cls, data: bytes, name: str = "the data") -> "Profile":
        fields, parts = storage.decode(data, name)
        return cls(**fields, parts=tuple(cls(**part) for part in parts))

    @unprofiled
    def save(self, path: StrPath) -> None:
        """Writes the profile atomically."""
        write_output(path, self.to_bytes())

    @classmethod
    @unprofiled
    def load(cls, path: StrPath) -> "Profile":
        """The profile of a run that has not finished is completed from the directory that it names."""
        try:
            with open(path, "rb") as stream:
                data = stream.read(len(storage.SIGNATURE))
                if data == storage.SIGNATURE:
                    # In pieces: read(n) sets n bytes aside, however short the file is.
                    pieces = iter(partial(stream.read, _PIECE_BYTES), b"")
                    data += b"".join(islice(pieces, storage.MAX_BYTES // _PIECE_BYTES))
        except OSError as error:
            raise ProfileFileError(
                f"cannot read {os.fspath(path)}: {error.strerror}. Check the path."
            ) from error
        saved = cls.from_bytes(data, os.fspath(path))
        if pointer := storage.pointer_in(data):
            from .recovery import completed

            return completed(saved, pointer, os.fsdecode(path))
        return saved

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
        from .summary import to_html

        return to_html(profile)

    @unprofiled
    def _repr_html_(self) -> str:
        return self.html_table()
