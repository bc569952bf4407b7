"""Narrows a profile to what a view asks for, or says why it cannot."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter

from ..runtime.errors import OptionError
from ..runtime.model.balances import unexplained
from ..runtime.model.grouping import kind_of
from ..runtime.model.kinds import ROW_KINDS
from ..runtime.model.naming import type_and_library
from ..runtime.model.notes import Code
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Row
from .view import View

_NATIVE_TYPES = tuple(kind.placeholder for kind in ROW_KINDS.values() if kind.is_native)


def _matcher(patterns: Iterable[str], prefix: bool = False) -> Callable[[str], bool]:
    """Exact names or globs. With `prefix`, a package's name also matches its submodules."""

    @cache
    def matches(name: str) -> bool:
        return any(
            name == p or fnmatchcase(name, p) or (prefix and name.startswith(f"{p}.")) for p in patterns
        )

    return matches


def _filters(view: View) -> list[Callable[[Row], bool]]:
    module, function = _matcher(view.module, prefix=True), _matcher(view.function)
    kind, thread = _matcher(view.type), _matcher(view.thread)
    library = _matcher(view.type, prefix=True)

    def has_type(row: Row) -> bool:
        if row.library and (library(row.library) or kind(type_and_library(row))):
            return True
        return kind(row.type) or kind(_last_part(row.type))

    label = _matcher([pattern if "=" in pattern else f"{pattern}=*" for pattern in view.label])
    tests: list[tuple[tuple[str, ...], Callable[[Row], bool]]] = [
        (view.module, lambda row: module(row.module)),
        (
            view.function,
            lambda row: any(map(function, (row.function, row.place.name, _last_part(row.function)))),
        ),
        (view.type, has_type),
        (view.label, lambda row: any(label(f"{key}={value}") for key, value in row.labels)),
        (view.thread, lambda row: thread(row.thread or "")),
    ]
    return [test for patterns, test in tests if patterns]


def is_filtered(view: View) -> bool:
    return bool(_filters(view))


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _check_recorded(profile: Profile, view: View) -> None:
    needs_allocations = (
        view.measure != "allocated" or view.section in ("leaks", "gc", "timeline") or view.by == "type"
    )
    missing = {
        f"this is a profile of {profile.kind}, and that view needs allocations. Record with --enable.": (
            needs_allocations and not kind_of(profile).has_lifetimes
        ),
        "this profile does not keep threads apart. Record it with --threads.": (
            (view.thread or view.by == "thread")
            and profile.rows
            and not any(row.thread for row in profile.rows)
        ),
        "this profile has no stacks. Record it with --stack N.": (
            (view.sort == "stack" or view.section == "tree") and profile.stack_depth == 1 and profile.rows
        ),
        "this profile has no heap history. Record it with --heap-at-gc.": (
            view.section == "leaks" and not profile.heap_step
        ),
        "this profile did not count native memory. Record it with --native.": (
            view.type
            and all(pattern.startswith(_NATIVE_TYPES) for pattern in view.type)
            and not any(record.native for record in profile.memory)
            and not any(row.is_native for row in profile.rows)
        ),
        "this profile has no timeline. Record it with --timeline MS.": (
            view.section == "timeline" and not profile.timeline_step_ns
        ),
        **{
            f"{note.text} Record while the profiler is otherwise off.": view.measure == "peak"
            or view.section == "gc"
            for note in profile.notes
            if note.code == Code.NESTED_WINDOW
        },
    }
    for problem, applies in missing.items():
        if applies:
            raise OptionError(problem)


def select(profile: Profile, view: View) -> Profile:
    """Applies a view's filters, and puts its measure into each row's `count` and `bytes`."""
    _check_recorded(profile, view)
    rows: Iterable[Row] = profile.rows
    for test in _filters(view):
        rows = filter(test, rows)
    if view.measure != "allocated":
        values = attrgetter(f"{view.measure}_count", f"{view.measure}_bytes")
        rows = (row._replace(count=values(row)[0], bytes=values(row)[1]) for row in rows if any(values(row)))
    selected = replace(profile, rows=tuple(rows)).with_notes((*unexplained(profile), *profile.notes))
    if profile.rows and not selected.rows and _filters(view):
        note = Code.NO_MATCH.note(f"None of the profile's {len(profile.rows):,} rows matches the filters.")
        selected = selected.with_notes((note, *selected.notes))
    return selected if view.source else selected.without_sources()
