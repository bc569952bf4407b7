"""Names a profile's native frames. That waits until it is saved or shown, so the program is not disturbed."""

from collections import defaultdict
from itertools import chain

from ..runtime.profile import Place, Profile, replace
from ..runtime.profile.columns import Columns, distinct_objects
from ..runtime.profile.native_frames import File, file_of, is_unnamed, named_frame
from ..runtime.profile.relocation import Replacement
from ..runtime.profile.rows import NATIVE_FILE

#: By file and offset. `top` and `serve` name much the same frames again and again.
_symbols: defaultdict[File, dict[int, str | None]] = defaultdict(dict)


def _unnamed_frames(profile: Profile) -> set[Place]:
    tables = (profile.columns, Columns.of(profile.origins()), *(part.columns for part in profile.parts))
    stacks = (stack for rows in tables for stack in rows.stacks("callees") if stack[0].file == NATIVE_FILE)
    return set(filter(is_unnamed, distinct_objects(chain(*stacks)).values()))


def _names(frames: set[Place]) -> dict[Place, Place]:
    """Leaves out a frame whose library is not here, so that it can still be named where that is."""
    from .demangling import readable
    from .elf import symbols_at

    wanted = defaultdict[File, dict[int, list[Place]]](dict)
    for frame in frames:
        wanted[file_of(frame)].setdefault(frame.pc or 0, []).append(frame)
    names: dict[Place, Place] = {}
    for file, by_offset in wanted.items():
        known = _symbols[file]
        if (new := sorted(by_offset.keys() - known.keys())) and (found := symbols_at(*file, new)) is not None:
            known.update((offset, readable(found[offset]) if offset in found else None) for offset in new)
        for offset in by_offset.keys() & known.keys():
            names |= {frame: named_frame(frame, known[offset]) for frame in by_offset[offset]}
    return names


def with_native_names(profile: Profile) -> Profile:
    if not (frames := _unnamed_frames(profile)) or not (names := _names(frames)):
        return profile
    naming = Replacement(lambda place: names.get(place, place))

    def named(one: Profile) -> Profile:
        rows, parts = naming.columns(one.columns, ["callees"]), tuple(map(named, one.parts))
        return replace(one, rows=rows, heaps=naming.heaps(one.heaps), parts=parts)

    return named(profile)
