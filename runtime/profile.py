"""The immutable result of profiling, which every transform and renderer reads."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, ClassVar

from . import sources, storage
from ._core import unprofiled
from .errors import ProfileFileError
from .files import StrPath, write_output
from .model import Pauses, Place, Row, Source


@dataclass(frozen=True, repr=False)
class Profile:
    rows: tuple[Row, ...] = ()
    #: "allocations", "samples" or "calls".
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

    #: Set by `instrument`, which has the renderers.
    html_table: ClassVar[Callable[["Profile"], str] | None] = None

    @property
    @unprofiled
    def total_bytes(self) -> int:
        return sum(row.bytes for row in self.rows)

    @property
    @unprofiled
    def total_count(self) -> int:
        """Objects only: `buffer` and `growth` rows count blocks."""
        return sum(row.objects for row in self.rows)

    def source_of(self, place: Place) -> Source | None:
        source = self.sources.get(place.file)
        return source if source and sources.describes(source, place) else None

    def expression(self, place: Place) -> str:
        """The source text of a place, or "" if the profile does not have it."""
        source = self.source_of(place)
        return sources.expression(source, place) if source else ""

    def places(self) -> set[Place]:
        """Every place that a row or its stack names."""
        stacks = {id(row.stack): row.stack for row in self.rows}
        return {row.place for row in self.rows}.union(chain.from_iterable(stacks.values()))

    def with_sources(self) -> "Profile":
        return replace(self, sources={**sources.capture(self.places()), **self.sources})

    def without_sources(self) -> "Profile":
        """For sharing. The command goes too, since it can hold code and secrets."""
        return replace(self, sources={}, command="")

    @unprofiled
    def to_bytes(self) -> bytes:
        return storage.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the data") -> "Profile":
        return cls(**storage.decode(data, name))

    @unprofiled
    def save(self, path: StrPath) -> None:
        """Writes the profile atomically."""
        write_output(path, self.to_bytes())

    @classmethod
    def load(cls, path: StrPath) -> "Profile":
        try:
            with open(path, "rb") as stream:
                data = stream.read(len(storage.SIGNATURE))
                if data == storage.SIGNATURE:
                    data += stream.read(storage.MAX_BYTES)
        except OSError as error:
            raise ProfileFileError(
                f"cannot read {os.fspath(path)}: {error.strerror}. Check the path."
            ) from error
        return cls.from_bytes(data, os.fspath(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return Profile.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Profile of {self.kind}: {len(self.rows):,} rows, {self.total_bytes:,} bytes>"

    def _repr_html_(self) -> str | None:
        render = Profile.html_table
        return render(self) if render else None
