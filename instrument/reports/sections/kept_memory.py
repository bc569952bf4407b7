"""Says why a footprint is larger than the heap, and what to change. It takes walks of the heap to tell."""

from collections.abc import Iterator, Sequence

from ...analysis.balance import footprint_when_walked
from ...analysis.grouping import total
from ...analysis.holders import Branch, branches, main_origins
from ...analysis.kept_memory import (
    copies,
    least_notable,
    malloc_keeps,
    malloc_keeps_in,
    pinning,
    written_bytes,
)
from ...runtime.profile import Profile, Walk
from ...runtime.profile.holders import INTERNED_GROUP, INTERPRETER_GROUP, OWN_GROUP
from ..formatting import counted, location, size_text
from ..writer import PLAIN, Writer
from .holder_words import path_text, types_text

#: Of the holders behind one cause, this many are named, if they have this share of it.
_MAX_HOLDERS, _HOLDER_SHARE = 3, 0.15
#: With no more arenas than this, threads are not what spreads a process's free memory. Two may be aprof's.
_FEW_ARENAS = 4
#: What makes a fork copy pages, why, and the remedy. One is named if it made this share of the copies.
_WAYS_TO_COPY = (
    (
        "Reading",
        ", since that writes each object's reference count",
        "Keep such data in a few large objects, such as NumPy arrays, an Arrow table or one bytes.",
    ),
    (
        "The collector",
        ", since it writes to each object that it examines",
        "Call gc.freeze() just before the fork.",
    ),
    (
        "Writing to the data",
        "",
        "Change it before the fork, or give each worker only its own part to change.",
    ),
)
_WAY_SHARE = 0.25

Cause = tuple[int, str]


def _of_malloc(walks: Sequence[Walk]) -> Iterator[Cause]:
    kept = malloc_keeps_in(walks)
    size, trimmable = kept.bytes, kept.trimmable
    arenas = counted(kept.arenas, "arena") + (f" of {len(walks):,} processes" if walks[1:] else "")
    text = f"malloc keeps {size_text(size)} that was freed, in {arenas}. "
    returned = f"malloc_trim(0) would return {size_text(trimmable)}"
    trim = "call ctypes.CDLL(None).malloc_trim(0) after the work that freed it."
    if kept.needs_one_arena:
        text += f"{returned}, but not the {size_text(kept.at_ends)} at the ends of threads' arenas. "
        text += f"Run with MALLOC_ARENA_MAX=1, and {trim}"
    elif 2 * trimmable >= size:
        text += f"{returned}: {trim}"
        if any(malloc_keeps(walk).arenas > _FEW_ARENAS for walk in walks):
            text += " MALLOC_ARENA_MAX=2 has threads reuse what the others have freed."
    else:
        text += f"malloc_trim(0) would return only {size_text(trimmable)}, since the rest lies between live "
        text += "blocks. Make what you keep apart from what you drop, or do that work in a process that ends."
    yield size, text


def _notable(found: Sequence[Branch]) -> list[Branch]:
    whole = total(found, "bytes")
    return [found[0], *(branch for branch in found[1:_MAX_HOLDERS] if branch.bytes >= _HOLDER_SHARE * whole)]


def _of_survivors(walks: Sequence[Walk]) -> Iterator[Cause]:
    if not (found := branches(pinning(walks))):
        return
    phrases = []
    for branch in _notable(found):
        made = "".join(f", made at {location(place)}" for place, _ in list(main_origins(branch.holders))[:1])
        what = f"{types_text(branch.holders)} in {path_text(branch.path)}"
        phrases.append(f"{what} ({size_text(total(branch.holders, 'pinned'))}{made})")
    size = total(found, "bytes")
    if found[0].path[0] in (INTERPRETER_GROUP, INTERNED_GROUP):
        remedy = "Do that work in a process that ends."
    else:
        remedy = "Pack them into one string or array, or make them before the objects that are dropped."
    text = f"Python keeps {size_text(size)} that was freed, because a few survivors are scattered through it"
    yield size, f"{text}: {'; '.join(phrases)}. {remedy}"


def _of_copies(profile: Profile) -> Iterator[Cause]:
    holders, workers = copies(profile.heaps)
    if not (found := branches([holder for holder in holders if holder.path[0] != OWN_GROUP])):
        return
    size, swept = total(found, "bytes"), sum(total(branch.holders, "swept") for branch in found)
    each = " each" if workers > 1 else ""
    named = ", ".join(
        f"{size_text(b.bytes // workers)}{each} of {path_text(b.path)}" for b in _notable(found)
    )
    who = f"{workers:,} forked workers have" if workers > 1 else "A forked worker has"
    written = min(sum(written_bytes(branch.holders) for branch in found), size - swept)
    parts = zip((size - swept - written, swept, written), _WAYS_TO_COPY, strict=True)
    ways = sorted((part for part in parts if part[0] >= _WAY_SHARE * size), reverse=True)
    sentences = [f"{who} copied {size_text(size)} of what was shared: {named}."]
    for part, (way, reason, remedy) in ways:
        sentences += f"{way} does {f'{size_text(part)} of it' if ways[1:] else 'it'}{reason}.", remedy
    yield size, " ".join(sentences)


def causes(profile: Profile, only_copies: bool = False) -> list[Cause]:
    """Returns each notable cause's size and its words, largest first."""
    walks = [heap.walks[-1] for heap in profile.heaps]
    found = [*_of_copies(profile), *(() if only_copies else (*_of_malloc(walks), *_of_survivors(walks)))]
    least = least_notable(footprint_when_walked(profile))
    return sorted((cause for cause in found if cause[0] >= least), reverse=True)


def write(out: Writer, found: Sequence[Cause]) -> None:
    for _, text in found:
        out.blank()
        out.paragraph(text, PLAIN)
