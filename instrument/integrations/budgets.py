"""Limits on what a test allocates: budgets, and the baseline file."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..reports.diff import site_key
from ..runtime.counting import scope
from ..runtime.errors import OptionError
from ..runtime.files import write_output
from ..runtime.model.grouping import fold_imports, grouped, metric_of
from ..runtime.model.naming import location, printable, type_name
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Row

BASELINE_VERSION = 1
#: {"count": ..., "bytes": ...} by site.
Sites = dict[str, dict[str, int]]
_MANAGED_DICT = 1 << 4  # Py_TPFLAGS_MANAGED_DICT
_has_attribute_storage: dict[str, bool] = {}


def top_allocators(profile: Profile, rows: Iterable[Row], sort: str = "bytes") -> list[str]:
    return [
        printable(
            f"{group.weight:>12,} bytes {group.total('count'):>9,} x {kind}  {place.function}  "
            f"{location(place)}  {profile.expression(place)[:60]}"
        )
        for group in grouped(rows, lambda row: (row.place, type_name(row)), metric_of(profile), sort)[:5]
        for place, kind in [group.key]
    ]


@dataclass(frozen=True, kw_only=True)
class Budget:
    count: int | None = None
    bytes: int | None = None
    types: Mapping[str | type, int] = field(default_factory=dict)
    warmup: int = 0
    imports: bool = False
    temporaries: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.types, Mapping):
            raise OptionError(f"`types` maps types to counts, such as {{'list': 0}}, not {self.types!r}.")
        for limit in (self.count or 0, self.bytes or 0, self.warmup, *self.types.values()):
            if type(limit) is not int or limit < 0:
                raise OptionError(f"an allocation budget is a whole number, zero or more, not {limit!r}.")

    def counted(self, profile: Profile) -> list[Row]:
        """Rows outside the scope have no caller in it: they are pytest's, or an event loop's.

        Native rows never count, so that a test's figures are the same under `aprof --native`.
        """
        return [
            row
            for row in fold_imports(profile.rows, self.imports).shown
            if (self.temporaries or not row.temporary)
            and scope.contains(row.module, getattr(sys.modules.get(row.module), "__file__", row.file))
            and row.module != "__main__"
            and not row.is_native
        ]

    def excesses(self, profile: Profile) -> Iterator[str]:
        rows = self.counted(profile)
        checks: list[tuple[str, int | None, list[Row]]] = [
            ("objects", self.count, rows),
            ("bytes", self.bytes, rows),
        ]
        for kind, most in self.types.items():
            name = kind if isinstance(kind, str) else _name_of(kind)
            checks.append(
                (name, most, [row for row in rows if row.type == name or row.type.endswith(f".{name}")])
            )
        for index, (what, limit, its_rows) in enumerate(checks):
            used = sum((row.objects, row.bytes, row.count)[min(index, 2)] for row in its_rows)
            if limit is not None and used > limit:
                yield f"allocated {used:,} {what}, and the budget is {limit:,}:"
                yield from top_allocators(profile, its_rows, "bytes" if index == 1 else "count")


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _instance_size_varies(name: str) -> bool:
    """The first 30 or so instances of a class get spare room for attributes, less each time."""
    if name not in _has_attribute_storage and "." in name:
        kinds = [object]
        for kind in kinds:
            kinds += (subclass for subclass in type.__subclasses__(kind) if subclass.__base__ is kind)
        _has_attribute_storage.update(
            (_name_of(kind), bool(kind.__flags__ & _MANAGED_DICT)) for kind in kinds
        )
    return _has_attribute_storage.setdefault(name, "." in name)


def sites_of(profile: Profile, rows: Iterable[Row]) -> Sites:
    """Bytes that depend on which test ran first are left out."""
    return {
        f"{group.key.function}: {group.key.expression} -> {group.key.type}": {
            "count": group.total("count"),
            "bytes": 0 if _instance_size_varies(group.rows[0].type) else group.weight,
        }
        for group in grouped(rows, site_key(profile), metric_of(profile))
    }


class Baseline:
    """Counts differ between Python versions, so the file has a section for each."""

    def __init__(self, path: Path, may_be_missing: bool) -> None:
        self._path = path
        self._pythons: dict[str, dict[str, Sites]] = {}
        if path.exists() or not may_be_missing:
            self._pythons = self._read()
        self._tests = self._pythons.setdefault("{}.{}".format(*sys.version_info), {})

    def _read(self) -> dict[str, dict[str, Sites]]:
        try:
            document = json.loads(self._path.read_bytes())  # bytes, so that a BOM or UTF-16 is recognized
            if document["version"] > BASELINE_VERSION:
                raise OptionError(f"{self._path} is from a newer aprof. Upgrade aprof.")
            pythons: dict[str, dict[str, Sites]] = document["python"]
            for site in (
                site for tests in pythons.values() for sites in tests.values() for site in sites.values()
            ):
                if type(site["count"]) is not int or type(site["bytes"]) is not int:
                    raise TypeError("counts and bytes must be whole numbers")
        except OptionError:
            raise
        except OSError as error:
            raise OptionError(
                f"cannot read {self._path}: {error.strerror}. Create it with --aprof-update."
            ) from error
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise OptionError(
                f"{self._path} is not a valid baseline ({error}). "
                "Restore it, or delete it and use --aprof-update."
            ) from error
        return pythons

    def excesses(self, test: str, sites: Sites) -> Iterator[str]:
        """Totals decide, so that renaming a variable fails nothing. Sites say where the growth is."""
        if test not in self._tests:
            yield f"{self._path.name} has no entry for this test on this Python. Add it with --aprof-update."
            return
        recorded = self._tests[test]
        for measure in ("count", "bytes"):
            before, now = (sum(site[measure] for site in version.values()) for version in (recorded, sites))
            if now > before:
                yield f"{measure} grew from {before:,} to {now:,}; --aprof-update accepts it:"
                for name, site in sites.items():
                    if site[measure] > (was := recorded.get(name, {}).get(measure, 0)):
                        yield printable(f"    {name}: {was:,} before, {site[measure]:,} now")

    def update(self, tests: Mapping[str, Sites]) -> None:
        self._tests.update(tests)
        document = {"version": BASELINE_VERSION, "python": self._pythons}
        text = json.dumps(document, indent=2, sort_keys=True, ensure_ascii=False)
        write_output(self._path, f"{text}\n".encode(errors="backslashreplace"))
