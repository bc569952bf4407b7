"""The report on who holds the heap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..runtime.model.grouping import limited
from ..runtime.model.growth import main_path
from ..runtime.model.holders import (
    ANONYMOUS_GROUPS,
    BLOCK_GROUPS,
    INTERNED_GROUP,
    INTERPRETER_GROUP,
    OWN_GROUP,
    Holder,
    Path,
    is_item,
    under,
)
from ..runtime.model.naming import percent, size_text
from ..runtime.model.profile import Profile
from .holder_words import MEANINGS, also_words, origin_words, path_text, types_text
from .page import DIM, NAME, PLAIN, TYPE, Cell, Line, Page, Size
from .view import View
from .words import more_line

#: Without --top: this many holders, of which those with this share of the heap get details.
DEFAULT_HOLDERS, DETAILED_SHARE, SMALLEST_SHARE = 8, 0.05, 0.005
DEFAULT_TYPES = 4
#: A holder is named by the part of it that has this share of its bytes.
_NEARLY_ALL = 0.9
_DETAIL_INDENT = 8
_BACKGROUND = (OWN_GROUP, INTERPRETER_GROUP, INTERNED_GROUP)


class Entry(NamedTuple):
    """All that one path leads to."""

    path: Path
    holders: list[Holder]

    @property
    def bytes(self) -> int:
        return sum(holder.bytes for holder in self.holders)

    @property
    def count(self) -> int:  # type: ignore[override]
        return sum(holder.count for holder in self.holders)

    @property
    def retained(self) -> int:
        return sum(holder.bytes for holder in self.holders if holder.is_retained_by(len(self.path)))

    def parts(self) -> list["Entry"]:
        """One for each next step, largest first."""
        parts = defaultdict[Path, list[Holder]](list)
        for holder in self.holders:
            if len(holder.path) > len(self.path):
                parts[holder.path[: len(self.path) + 1]].append(holder)
        return sorted(map(Entry._make, parts.items()), key=lambda entry: -entry.bytes)


def _split(entry: Entry, large: float) -> Iterator[Entry]:
    """Into the variables and attributes that hold it. A container stays whole."""
    parts = entry.parts()
    named = [part for part in parts if not is_item(part.path[-1])]
    is_module = len(entry.path) == 1 and "(" not in entry.path[0] and not entry.path[0].startswith("<")
    if not (is_module or entry.path in [(group,) for group in ANONYMOUS_GROUPS]):
        named = [part for part in named if part.bytes >= min(large, _NEARLY_ALL * entry.bytes)]
        if entry.path[0] in ANONYMOUS_GROUPS or sum(part.bytes for part in named) < _NEARLY_ALL * entry.bytes:
            named = []
    for part in named:
        yield from _split(part, large)
    taken = {part.path for part in named}
    rest = [holder for holder in entry.holders if holder.path[: len(entry.path) + 1] not in taken]
    if rest:
        # What is left of a holder that was split has no retained size of its own.
        yield Entry(entry.path, rest) if not named else Entry((*entry.path, " (the rest)"), rest)


def entries(holders: Sequence[Holder], sort: str = "bytes") -> list[Entry]:
    """They do not overlap, and together have all the holders. Largest first."""
    whole = Entry((), list(holders))
    found = (entry for root in whole.parts() for entry in _split(root, DETAILED_SHARE * whole.bytes))
    return sorted(found, key=lambda entry: -(entry.count if sort == "count" else entry.bytes))


def _details(profile: Profile, entry: Entry) -> Iterator[Line]:
    if entry.path[0] in MEANINGS:
        yield Line((), [(MEANINGS[entry.path[0]], DIM)], indent=_DETAIL_INDENT)
    inner = main_path(entry.holders, len(entry.path))
    holders = under(entry.holders, inner)
    words = [(types_text(holders), TYPE)] if entry.count > 1 or entry.path[0] in BLOCK_GROUPS else []
    if len(inner) > len(entry.path):
        words.append((f"at {path_text(inner[len(entry.path) :]).lstrip()}", PLAIN))
    if not words:
        words = [(holders[0].type, TYPE)]
    for line in (
        words,
        *also_words(entry.holders, entry.path),
        *origin_words(profile, holders, is_brief=True),
    ):
        yield Line((), line, indent=_DETAIL_INDENT)


def _numbers(entry: Entry, total: int) -> list[Cell]:
    is_estimate = any(holder.estimated for holder in entry.holders)
    is_rest = not entry.path or entry.path[-1] == " (the rest)"
    retained = "" if is_rest or entry.path[0] in MEANINGS else Size(entry.retained)
    return [
        percent(entry.bytes, total),
        Size(entry.bytes, is_estimate),
        retained,
        f"{entry.count:,}" * bool(entry.count),
    ]


def resident_text(profile: Profile) -> str:
    resident = sum(heap.walks[-1].resident for heap in profile.heaps)
    processes = f"{len(profile.heaps):,} processes, together " if len(profile.heaps) > 1 else ""
    is_known = all(heap.walks[-1].resident for heap in profile.heaps)  # not where /proc is out of reach
    return f"{processes}{size_text(resident) if is_known else 'an unknown amount'} resident"


def coverage(profile: Profile) -> Iterator[str]:
    """What the walks did not see."""
    if (missing := profile.processes - len(profile.heaps)) > 0:
        pids = sorted({record.pid for record in profile.memory} - {0, *(heap.pid for heap in profile.heaps)})
        named = f" ({', '.join(map(str, pids[:5]))}{', ...' * bool(pids[5:])})" * bool(pids)
        yield f"The heaps of {missing:,} of the {profile.processes:,} processes{named} were not walked."


def _outside(profile: Profile) -> Iterator[str]:
    walks = [heap.walks[-1] for heap in profile.heaps]
    resident = sum(walk.resident - walk.own for walk in walks)
    rest = resident - sum(holder.bytes for walk in walks for holder in walk.holders)
    if rest > max(resident / 2, 50e6 * len(walks)):
        was_counting = any(holder.origin for walk in walks for holder in walk.holders)
        remedy = (
            "`aprof report --live`"
            if was_counting
            else "`aprof record PID --leaks`, or `aprof --enable --peak`,"
        )
        yield (
            f"{size_text(rest)} of the resident memory is not in these: it is C libraries', or freed but "
            f"kept by allocators, or code. {remedy} shows more."
        )


def write(page: Page, profile: Profile, holders: Sequence[Holder], view: View, is_filtered: bool) -> None:
    page.alerts((*coverage(profile), *(() if is_filtered else _outside(profile))))
    whole = Entry((), list(holders))
    ranked = entries(holders, view.sort)
    shown = list(limited(ranked, DEFAULT_HOLDERS if view.top is None else view.top))
    if view.top is None:
        shown = [entry for entry in shown if entry.bytes >= SMALLEST_SHARE * whole.bytes]
    lines = []
    for entry in shown:
        lines.append(Line(_numbers(entry, whole.bytes), [(path_text(entry.path), NAME)]))
        is_large = entry.bytes >= DETAILED_SHARE * whole.bytes and entry.path[0] not in _BACKGROUND
        if is_large or view.top is not None or entry.path[0] in ANONYMOUS_GROUPS:
            lines += _details(profile, entry)
    if hidden := ranked[len(shown) :]:
        rest = Entry((), [holder for entry in hidden for holder in entry.holders])
        lines.append(more_line(_numbers(rest, whole.bytes), len(hidden)))
    lines.append(Line(["", *_numbers(whole, whole.bytes)[1:]], [("total", NAME)], NAME))
    page.table(["%", "Bytes", "Retained", "Objects", "Holder"], lines)

    by_type = defaultdict[str, list[Holder]](list)
    for holder in holders:
        by_type[holder.type].append(holder)
    types = sorted(
        ((Entry((), rows), name) for name, rows in by_type.items()), key=lambda pair: -pair[0].bytes
    )
    page.table(
        ["%", "Bytes", "Objects", "Type (--by type lists them all)"],
        [
            Line([n for i, n in enumerate(_numbers(e, whole.bytes)) if i != 2], [(name, TYPE)])
            for e, name in types[:DEFAULT_TYPES]
        ],
    )
    page.blank()
    page.paragraph("Retained is what dropping the holder would free. The rest of its bytes are shared.")
