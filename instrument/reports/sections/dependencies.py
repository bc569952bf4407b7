"""The table of what importing each package keeps."""

from ...analysis.dependencies import Dependency, dependencies
from ...analysis.grouping import limited
from ...analysis.view import View
from ...runtime.profile import Place, Profile
from ..formatting import location
from ..writer import DIM, NAME, Line, Size, Word, Writer

#: Without --top, this many lines leave room on the screen for the start of the next table.
_LINES = 12
_NOT_SEEN = (
    "Modules that were loaded before counting began are in no line. aprof itself loads some 3 MB of the "
    "standard library first, such as json, re and typing."
)


def _words(dependency: Dependency) -> list[Word]:
    words: list[Word] = [(dependency.package, NAME)]
    if importer := dependency.importer:
        name = location(importer) if isinstance(importer, Place) else importer
        asked = "" if dependency.module == dependency.package else f"as {dependency.module}, "
        words.append((f"{asked}by {name}", DIM))
    return words


def _shows_what_imports_keep(profile: Profile, view: View) -> bool:
    """False for a profile of time, for one too old to name the modules imported, and under a filter."""
    is_unnamed = any(row.importing and not row.import_chain for row in profile.rows)
    return profile.kind == "allocations" and not is_unnamed and not view.is_filtered


def write(out: Writer, profile: Profile, view: View) -> None:
    if found := dependencies(profile.rows, view):
        _write_table(out, found, view)
    elif not _shows_what_imports_keep(profile, view):
        return
    out.blank()
    out.paragraph(_NOT_SEEN if found else f"No import was seen to keep anything. {_NOT_SEEN}")


def _write_table(out: Writer, found: list[Dependency], view: View) -> None:
    whole = sum(one.own_bytes for one in found)
    shown = [
        one
        for one in limited(found, view.top, _LINES)
        if view.top is not None or one.total_bytes >= whole / 100
    ]
    lines = [
        Line(
            [Size(one.own_bytes, one.is_own_estimate), Size(one.total_bytes, one.is_total_estimate)],
            _words(one),
        )
        for one in shown
    ]
    if rest := found[len(shown) :]:
        size = Size(sum(one.own_bytes for one in rest), any(one.is_own_estimate for one in rest))
        lines.append(out.more_line([size, ""], len(rest)))
    lines.append(Line([Size(whole, any(one.is_own_estimate for one in found)), ""], [("total", NAME)], NAME))
    out.table(["Keeps", "With its imports", "Package, and who imported it"], lines)
