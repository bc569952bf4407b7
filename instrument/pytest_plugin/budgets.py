"""Limits on what one test, block or call allocates."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ..launch import sizes
from ..runtime.profile import Row
from ..runtime.system.errors import OptionError
from .row_filters import all_classes, is_made_by_pytest, name_of
from .site_text import top_allocators

#: The names in `types` that matched nothing. A misspelt one would otherwise pass without a word.
_unmatched_names: set[str] = set()


def _is_named(type_name: str, name: str) -> bool:
    return type_name == name or type_name.endswith(f".{name}")


def names_of_no_class() -> list[str]:
    """Returns the names in budgets' `types` that neither a row nor a class of this process has."""
    # `type.__repr__` gives a class's full name without running any code of its metaclass.
    classes = [type.__repr__(one)[len("<class '") : -2] for one in all_classes()] if _unmatched_names else []
    return sorted(name for name in _unmatched_names if not any(_is_named(one, name) for one in classes))


def _bytes(limit: object) -> object:
    if not isinstance(limit, str):
        return limit
    if limit.strip().endswith("%"):
        raise OptionError(f"a limit on bytes is a size such as '24 MB' or '1.5 GiB', not {limit!r}.")
    return sizes.in_bytes(limit)


@dataclass(frozen=True, kw_only=True)
class Budget:
    count: int | None = None
    bytes: int | None = None
    peak: int | None = None
    types: Mapping[str | type, int] = field(default_factory=dict)
    warmup: int = 0
    native: bool = True
    imports: bool = False
    temporaries: bool = False
    #: Whether the test is also held to the baseline.
    baseline: bool = True

    @classmethod
    def of(cls, limits: Mapping[str, Any]) -> "Budget":
        known = [one.name for one in fields(cls)]
        if unknown := [name for name in limits if name not in known]:
            raise OptionError(f"a budget has no {unknown[0]!r}. It takes {', '.join(known)}.")
        sized: dict[str, Any] = {name: _bytes(limits[name]) for name in ("bytes", "peak") if name in limits}
        return cls(**{**limits, **sized})

    def __post_init__(self) -> None:
        if not isinstance(self.types, Mapping):
            raise OptionError(f"`types` maps types to counts, such as {{'list': 0}}, not {self.types!r}.")
        for limit in (self.count or 0, self.bytes or 0, self.peak or 0, self.warmup, *self.types.values()):
            if type(limit) is not int or limit < 0:
                raise OptionError(f"an allocation budget is a whole number, zero or more, not {limit!r}.")

    @property
    def has_limits(self) -> bool:
        return bool(self.types) or any(limit is not None for limit in (self.count, self.bytes, self.peak))

    def counted(self, rows: Iterable[Row]) -> list[Row]:
        """Returns the rows that the limits apply to. Estimates and pytest's own work never count."""
        return [
            row
            for row in rows
            if (self.imports or not row.importing)
            and (self.temporaries or not row.temporary)
            and (self.native or not row.is_native)
            and not (row.estimated or is_made_by_pytest(row))
        ]

    def _doubts(self, all_rows: list[Row], used: int, peak: int | None) -> Iterator[str]:
        """Yields why a limit on bytes cannot be judged, if the estimates that it leaves out exceed it."""
        estimates = [
            row for row in all_rows if row.estimated and self.native and (self.imports or not row.importing)
        ]
        more = sum(row.bytes for row in estimates)
        for name, limit, exact in (("bytes", self.bytes, used), ("peak", self.peak, peak)):
            if limit is not None and exact is not None and exact <= limit < exact + more:
                yield (
                    f"cannot judge `{name}`: {exact:,} bytes were counted, and the budget is {limit:,}, "
                    f"but the process grew by ~{more:,} more. Allow for that, or give native=False:"
                )
                yield from top_allocators(estimates)

    def excesses(self, all_rows: Iterable[Row], peak: int | None) -> Iterator[str]:
        all_rows = list(all_rows)
        rows = self.counted(all_rows)
        yield from self._doubts(all_rows, sum(row.bytes for row in rows), peak)
        checks = [
            ("objects", self.count, sum(row.objects for row in rows), rows),
            ("bytes", self.bytes, sum(row.bytes for row in rows), rows),
        ]
        for kind, most in self.types.items():
            name = kind if isinstance(kind, str) else name_of(kind)
            of_type = [row for row in rows if _is_named(row.type, name)]
            if name is kind and not of_type and not name.startswith("<"):
                _unmatched_names.add(name)
            checks.append((name, most, sum(row.count for row in of_type), of_type))
        for index, (what, limit, used, its_rows) in enumerate(checks):
            if limit is not None and used > limit:
                yield f"allocated {used:,} {what}, and the budget is {limit:,}:"
                yield from top_allocators(its_rows, "bytes" if index == 1 else "count")
        if self.peak is None:
            return
        if peak is None:
            yield "the peak is not known: the profiler was stopped, or budgets nest too deeply."
        elif peak > self.peak:
            yield f"peaked at {peak:,} bytes, and the budget is {self.peak:,}. In all it allocated:"
            yield from top_allocators(rows)
