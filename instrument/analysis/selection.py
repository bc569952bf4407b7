"""Narrows a profile to what a view asks for, or says why it cannot."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from operator import attrgetter

from ..runtime.merge.memory_sums import in_turn
from ..runtime.merge.parts import is_whole, parts_of
from ..runtime.merge.sums import merge
from ..runtime.profile import ROW_KINDS, Code, Heap, Holder, Labels, Place, Profile, Row, type_and_library
from ..runtime.profile.holders import GARBAGE_GROUP, Life, Series, Walk
from ..runtime.profile.rows import OWN_PEAK
from ..runtime.system.errors import OptionError
from ..symbols.naming import with_native_names
from .balance import unexplained
from .combinations import conflicts
from .grouping import kind_of
from .namesakes import with_namesakes_marked
from .processes import processes_of
from .view import WALKED, View

_NATIVE_TYPES = tuple(kind.placeholder for kind in ROW_KINDS.values() if kind.is_native)
#: Two sizes of one process are alike if the smaller has this share of the larger.
_NEARLY = 0.75


def _matcher(patterns: Iterable[str], prefix: bool = False) -> Callable[[str], bool]:
    """Returns a test for exact names or globs. With `prefix`, a package also matches its submodules."""

    @cache
    def matches(name: str) -> bool:
        is_submodule = prefix and any(name.startswith(f"{p}.") for p in patterns)
        return is_submodule or any(name == p or fnmatchcase(name, p) for p in patterns)

    return matches


def _label_test(view: View) -> Callable[[Labels], bool]:
    matches = _matcher([pattern if "=" in pattern else f"{pattern}=*" for pattern in view.label])
    return lambda labels: any(matches(f"{key}={value}") for key, value in labels)


def _filters(view: View) -> list[Callable[[Row], bool]]:
    module, function = _matcher(view.module, prefix=True), _matcher(view.function)
    kind, thread = _matcher(view.type), _matcher(view.thread)
    library = _matcher(view.type, prefix=True)

    def has_type(row: Row) -> bool:
        if row.library and (library(row.library) or kind(type_and_library(row))):
            return True
        return kind(row.type) or kind(_last_part(row.type))

    has_label = _label_test(view)
    tests: list[tuple[tuple[str, ...], Callable[[Row], bool]]] = [
        (view.module, lambda row: module(row.module)),
        (view.function, lambda r: any(map(function, (r.function, r.place.name, _last_part(r.function))))),
        (view.type, has_type),
        (view.label, lambda row: has_label(row.labels)),
        (view.thread, lambda row: thread(row.thread or "")),
    ]
    return [test for patterns, test in tests if patterns]


def has_walks(profile: Profile) -> bool:
    """Whether its heap was walked again and again, to find leaks."""
    return any(heap.is_watched or heap.series for heap in profile.heaps)


def series_of(profile: Profile) -> list[Series]:
    """Returns the rounds of `heap --every`. A sum has those of each service in it."""
    return [heap.series for heap in profile.heaps if heap.series]


def holder_filter(view: View) -> Callable[[Holder], bool]:
    """Returns a test that goes by where the objects were made. `--module` also matches their holder."""
    module, tests = _matcher(view.module, prefix=True), _filters(view._replace(module=()))

    def is_wanted(holder: Holder) -> bool:
        row = holder.origin or Row(Place(""))
        row = row if row.is_native else row._replace(type=holder.type)
        is_of_module = not view.module or module(row.module) or module(holder.path[0])
        return is_of_module and all(test(row) for test in tests)

    return is_wanted if view.is_filtered else lambda holder: True


def _in_use(walk: Walk) -> int:
    return sum(holder.bytes for holder in walk.holders if holder.path[0] != GARBAGE_GROUP)


def at_peak(profile: Profile) -> Profile:
    """Returns the profile with only the walk nearest to the peak, of each heap that has one among others."""

    def nearest(heap: Heap) -> Heap:
        walks = [walk for walk in heap.walks if walk.is_at_peak]
        # A program's last step is often to drop its data. The walk before that shows who held it.
        while walks[1:] and walks[-2].footprint >= _NEARLY * walks[-1].footprint:
            if _in_use(walks[-1]) >= _NEARLY * _in_use(walks[-2]):
                break
            walks.pop()
        return heap._replace(walks=(walks[-1],), is_watched=False) if walks else heap

    return replace(profile, heaps=tuple(map(nearest, profile.heaps)))


def is_only_heap(profile: Profile) -> bool:
    return bool(profile.heaps) and not profile.rows


def for_profile(view: View, profile: Profile) -> View:
    """Returns the view that suits a dump that is given no option, or a profile that has only heaps."""
    plain = View(
        "text", view.top, source=view.source, notes=view.notes, process=view.process, exact=view.exact
    )
    if profile.heaps and profile.has_note(Code.DUMP) and view._replace(is_of_file=False) == plain:
        return view._replace(section="holders")
    if view.section or view.measure != "allocated" or not is_only_heap(profile):
        return view
    can_be_leaks = series_of(profile) and not any(conflicts(view._replace(section="leaks", by=None)))
    return view._replace(section="leaks" if can_be_leaks else "holders")


def lacking_label(view: View, *profiles: Profile) -> str | None:
    """Returns a message if the view groups by a label that none of the profiles has."""
    wanted = (view.by or "").partition("label:")[2]
    if not wanted:
        return None
    keys = {key for profile in profiles for row in profile.rows for key, _ in row.labels}
    keys |= {key for profile in profiles for entry in profile.statistics for key, _ in entry.labels}
    if wanted in keys:
        return None
    others = f"There is only {', '.join(map(repr, sorted(keys)))}." if keys else "Nothing has any label."
    return f"Nothing has the label {wanted!r}. {others}"


def _last_part(name: str) -> str:
    return name.rpartition(".")[2]


def _unrecorded(profile: Profile, view: View) -> Iterator[str]:
    """Yields what a view needs and the profile did not record, with how to record that."""
    section, by, rows = view.section, view.by, profile.rows
    is_of_objects = view.measure != "allocated" or by == "type" or view.type
    if (is_of_objects or section in ("leaks", "gc", "timeline")) and not kind_of(profile).has_lifetimes:
        yield f"this is a profile of {profile.kind}, and that view needs allocations. Record with --enable."
    if (view.thread or by == "thread") and rows and not any(row.thread for row in rows):
        yield "this profile does not keep threads apart. Record it with --threads."
    wants_callers = view.sort == "stack" or (section == "tree" and not any(row.callees for row in rows))
    if wants_callers and profile.stack_depth == 1 and rows:
        yield "this profile has no stacks. Record it with --stack sampled, or with --stack N for exact ones."
    if section == "leaks" and not has_walks(profile):
        if not profile.heap_step:
            yield "this profile has no heap history. Record it with --leaks, as `record PID --leaks` does."
        if view.format not in (None, "text") or by not in (None, "site") or view.sort != "bytes":
            yield "without walks of the heap, --leaks is only a text report by site. Record with --leaks."
    if section == "leaks" and series_of(profile) and (view.function or view.label or view.thread):
        yield "counting was off for these walks, so only --module and --type can filter them."
    if section == "holders" and not profile.heaps and not profile.has_note(Code.WALK_FAILED):
        yield "this profile has no holders. Record it with --holders, or use `aprof heap PID`."
    is_of_native = view.type and all(pattern.startswith(_NATIVE_TYPES) for pattern in view.type)
    if is_of_native and not any(r.native for r in profile.memory) and not any(row.is_native for row in rows):
        yield "this profile did not count native memory. Record it with --native."
    if by == "process" and profile.processes > 1 and not profile.parts and section not in WALKED:
        yield "this profile has only the sum of its processes. Record it again with this version of aprof."
    if (by == "process" or view.process) and view.is_filtered and not all(map(is_whole, parts_of(profile))):
        yield "a sum this large has only totals for some of its processes. Drop the filters."
    if section == "timeline" and not profile.timeline_step_ns:
        yield "this profile has no timeline. Record it with --timeline MS."
    for note in profile.notes:
        if note.code == Code.NESTED_WINDOW and (view.measure == "peak" or section == "gc"):
            yield f"{note.text} Record while the profiler is otherwise off."


def _series_of_process(profile: Profile, pid: int) -> Profile | None:
    """Returns the rounds of one process of a series, which may have ended."""
    heaps = []
    for series in series_of(profile):
        if lives := tuple(life for life in series.lives if life.heap.pid == pid):
            first, last = min(life.first_round for life in lives), max(life.last_round for life in lives)
            own = tuple(Life(one.heap, one.first_round - first, one.last_round - first) for one in lives)
            started_ns = min(life.heap.walks[0].at_ns for life in lives)
            # The walks of a series list only what changed, so this heap has no holders to show.
            walks = (lives[-1].heap.walks[-1]._replace(holders=()),)
            heap = next((heap for heap in profile.heaps if heap.pid == pid), Heap(pid, False, walks))
            heaps.append(heap._replace(series=Series(own, last - first + 1, 1, started_ns, len(own))))
    return replace(profile, heaps=tuple(heaps), parts=(), processes=len(heaps), pid=pid) if heaps else None


def _of_process(profile: Profile, pid: int) -> Profile:
    """Returns one process of a sum as a profile of its own, with its own peak."""
    if not profile.parts and profile.pid == pid:
        return profile
    parts = [part.profile for part in processes_of(profile) if part.profile.pid == pid]  # one for each host
    if not parts:
        remedy = "--by process lists those that it has."
        raise OptionError(f"this profile has no process {pid} on its own. {remedy}")
    found = merge(
        replace(part, memory=tuple(r._replace(is_joint=False) for r in part.memory)) for part in parts
    )
    windows = sorted((r for r in profile.memory if r.pid == pid), key=attrgetter("started_ns"))
    memory = [in_turn(windows)] if windows and len(parts) == 1 else windows or found.memory
    return replace(
        found.with_notes((*found.notes, *profile.notes)),
        sources=profile.sources,
        heaps=tuple(heap._replace(series=None) for heap in profile.heaps if heap.pid == pid),
        memory=tuple(record._replace(is_in_peak=True, is_joint=False) for record in memory),
    )


def matching_rows(rows: Iterable[Row], view: View) -> Iterable[Row]:
    for test in _filters(view):
        rows = filter(test, rows)
    return rows


def _narrowed(profile: Profile, view: View, is_part_at_peak: bool = False) -> Profile:
    rows = matching_rows(profile.rows, view)
    if view.measure != "allocated" and view.format != "html":  # the page has every measure
        values = attrgetter(*(OWN_PEAK if view.measure == "peak" else ("live_count", "live_bytes")))
        rows = (
            row._replace(count=values(row)[0], bytes=values(row)[1])
            for row in rows
            if any(values(row)) or row.joint_resident * is_part_at_peak
        )
    # The count of an outer label's entries lacks the inner labels, so only a filter on its own key drops it.
    keys, has_label = _matcher([p.partition("=")[0] for p in view.label]), _label_test(view)
    kept = (s for s in profile.statistics if has_label(s.labels) or not any(keys(k) for k, _ in s.labels))
    parts = tuple(_narrowed(part, view, view.measure == "peak") for part in profile.parts)
    return replace(profile, rows=tuple(rows), statistics=tuple(kept), parts=parts)


def select(profile: Profile, view: View) -> Profile:
    """Applies a view's filters, and puts its measure into each row's `count` and `bytes`."""
    if view.process:
        rounds = _series_of_process(profile, view.process) if view.section == "leaks" else None
        profile = rounds or _of_process(profile, view.process)
    if problem := next(_unrecorded(profile, view), None):
        raise OptionError(problem)
    if view.measure == "peak" and view.format != "html":
        profile = at_peak(profile)
    selected = _narrowed(with_namesakes_marked(with_native_names(profile)), view)
    selected = selected.with_notes((*unexplained(profile), *profile.notes))
    is_of_holders = profile.heaps and view.section in WALKED
    if profile.rows and not selected.rows and view.is_filtered and not is_of_holders:
        said = f"None of the profile's {len(profile.rows):,} rows matches the filters."
        called = {row.package or row.via for row in profile.rows}
        for name in called.intersection(pattern.partition(".")[0] for pattern in view.module):
            said += f" {name} was out of scope: see --by package, or record with --include {name}."
        selected = selected.with_notes((Code.NO_MATCH.note(said), *selected.notes))
    if profile.rows and (text := lacking_label(view, profile)):
        selected = selected.with_notes((Code.NO_MATCH.note(text), *selected.notes))
    return selected if view.source else selected.without_sources()
