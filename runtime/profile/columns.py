"""Rows kept as one list for each field. They go from the core to the file, and through sums, in this form.

A step that works on whole columns runs in C, and skips the columns that are empty. No `Row` is made unless
something asks for `Profile.rows`.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress, repeat, tee
from operator import itemgetter
from typing import Any, TypeVar

from ..system.optional_core import untrack
from .rows import Place, Row

Column = Sequence[Any]
_T = TypeVar("_T")
_EMPTY_BY_DEFAULT = {name for name, default in Row._field_defaults.items() if not default}


def distinct_objects(items: Iterable[_T]) -> dict[int, _T]:
    """Returns each object once, by its id. That is far quicker than hashing places or stacks."""
    items, again = tee(items)
    return dict(zip(map(id, items), again, strict=True))


class Columns:
    """A field that it lacks has its default in every row.

    Its lists must never change. Nor does it, unless `joined` is told to consume it.
    """

    def __init__(
        self, length: int = 0, given: Mapping[str, Column] | None = None, rows: Sequence[Row] = ()
    ) -> None:
        """Any fields that are not `given` are read from `rows`, if there are those."""
        self._length, self._given, self._rows = length, dict(given or {}), rows

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Columns":
        rows = tuple(rows)
        return cls(len(rows), rows=rows)

    @classmethod
    def joined(
        cls, parts: Sequence["Columns"], is_wanted: Sequence[bool] | None = None, *, consumes: bool = False
    ) -> "Columns":
        """Returns the rows of all the parts in turn, or only those that are wanted.

        If it `consumes` the parts, they lose each column once that is copied, and must not be used again.
        """
        given = {}
        for name in Row._fields:
            if any(part.has(name) if name in _EMPTY_BY_DEFAULT else part._may_have(name) for part in parts):
                values = chain.from_iterable(part.values(name) for part in parts)
                given[name] = list(values if is_wanted is None else compress(values, is_wanted))
            for part in parts if consumes else ():
                part._given.pop(name, None)
        return cls(sum(map(len, parts)) if is_wanted is None else sum(is_wanted), given)

    def __len__(self) -> int:
        return self._length

    def _may_have(self, name: str) -> bool:
        return name in self._given or bool(self._rows)

    def values(self, name: str) -> Iterable[Any]:
        if name in self._given:
            return self._given[name]
        if self._rows:
            return map(itemgetter(Row._fields.index(name)), self._rows)
        return repeat(Row._field_defaults.get(name), self._length)

    def __getitem__(self, name: str) -> Column:
        return self._given[name] if name in self._given else list(self.values(name))

    def has(self, name: str) -> bool:
        """Whether any row has something in a field whose default is empty."""
        return self._may_have(name) and any(self.values(name))

    def total(self, name: str) -> int:
        return sum(self.values(name)) if self._may_have(name) else 0

    def changed(self, **columns: Column) -> "Columns":
        return Columns(self._length, {**self._given, **columns}, self._rows)

    def without(self, names: Iterable[str]) -> "Columns":
        return self.changed(
            **{name: [Row._field_defaults[name]] * self._length for name in filter(self.has, names)}
        )

    def taken(self, positions: Sequence[int]) -> "Columns":
        """Returns the rows at these positions, which may repeat."""
        given = {name: list(map(column.__getitem__, positions)) for name, column in self._given.items()}
        return Columns(
            len(positions), given, tuple(map(self._rows.__getitem__, positions)) if self._rows else ()
        )

    def rows(self) -> tuple[Row, ...]:
        if not self._given:
            return tuple(self._rows)
        # Tracked rows would set off garbage collections of the program's heap as they pile up.
        fields = zip(*map(self.values, Row._fields), strict=True)
        return tuple(map(untrack, map(tuple.__new__, repeat(Row), fields)))

    def stacks(self, *names: str) -> list[tuple[Place, ...]]:
        """Returns each object once that is in the fields `stack` or `callees`, unless it is empty."""
        columns = map(self.values, filter(self._may_have, names))
        return list(distinct_objects(filter(None, chain(*columns))).values())

    def places(self) -> set[Place]:
        """Returns every place that the rows or their stacks name."""
        return set(distinct_objects(chain(self.values("place"), *self.stacks("stack", "callees"))).values())
