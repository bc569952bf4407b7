"""Puts a profile's footprint into words: what it was made of, and how to read the rows beside it."""

from collections.abc import Iterator, Sequence

from ...analysis.balance import MB, Moment, is_large, moment
from ...analysis.view import View
from ...runtime.profile import Balance, Code, Profile
from ..writer import DIM, NAME, PLAIN, Writer
from . import kept_memory

#: An earlier peak is pointed out if it is between these shares of the highest. A lower one bounds no saving
#: that matters, and a higher one is most likely the same work on its previous round.
_EARLIER_SHARES = 0.4, 0.9


def _megabytes(parts: Sequence[int]) -> list[int]:
    """Rounds so that the parts add up to their rounded sum: those nearest to the next megabyte go up."""
    rounded = [part // MB for part in parts]
    missing = (sum(parts) + MB // 2) // MB - sum(rounded)
    for index in sorted(range(len(parts)), key=lambda index: -(parts[index] % MB))[:missing]:
        rounded[index] += 1
    return rounded


def parts(profile: Profile, measure: str) -> list[tuple[int, str]]:
    """Returns the total and then each part, in megabytes and in words. Empty if nothing was recorded."""
    found = moment(profile, measure)
    balance, count = found.balance, found.processes
    if not balance.resident:
        return []
    is_native = all(record.native for record in found.records)
    words = {
        "before": "{:,} before the start",
        "python": "{:,} Python",
        "malloc": "{:,} malloc",
        "other": "~{:,} other native" if is_native else "~{:,} unexplained",
        "copied": "{:,} copied after a fork",
        "kept": "{:,} freed but kept",
    }
    sizes = dict(zip(words, _megabytes([getattr(balance, name) for name in words]), strict=True))
    whole = sum(sizes.values())
    if measure == "peak":
        opening = "Peak footprint" if count == 1 or found.is_joint else "The peak footprints add up to"
    else:
        opening = "Footprint at the end" if count == 1 else "The footprints at the end add up to"
    shown = [(size, words[name].format(size)) for name, size in sizes.items() if size or name == "python"]
    return [(whole, f"{opening} {whole:,} MB:"), *shown]


def _phrases(profile: Profile, measure: str) -> list[str]:
    texts = [text for _, text in parts(profile, measure)]
    return [f"{text}," if 0 < at < len(texts) - 1 else text for at, text in enumerate(texts)]


def _on_processes(found: Moment, measure: str) -> Iterator[str]:
    count, is_peak = found.processes, measure == "peak"
    if count > 1 and is_peak and found.is_joint:
        yield f"This is of {count:,} processes at one moment, with each page once."
    elif count > 1 and is_peak:
        when = " that ran at the same time" if found.ran_together else ""
        yield f"This is the sum of each one's own peak, over {count:,} processes{when}, with each page once."
    elif count > 1:
        yield f"This is what each of {count:,} processes had at its own end, with each page once."
    elif count and found.at_other_times:
        yield "This is the peak of 1 process."
    if count and found.at_other_times:
        yield f"The other {found.at_other_times:,} ran at other times."
    if count > 1 and not (is_peak and found.is_joint):
        if found.ran_apart:
            yield "Some had ended before others began, so this sum was never in memory at once."
        elif is_peak:
            yield "The sum is too high if the peaks did not coincide."
    if found.unknown and found.balance.resident:
        yield f"The footprint lacks {found.unknown:,} of the processes, for which it was not recorded."


def _beside(profile: Profile, balance: Balance) -> Iterator[str]:
    files = max(record.most_file_backed for record in profile.memory)
    named = []
    if files >= MB:
        named.append(f"up to {files / MB:,.0f} MB of code and mapped files, which the kernel can drop")
    if balance.own >= MB:
        named.append(f"{balance.own / MB:,.0f} MB of aprof's own")
    if named:
        yield f"Not in it: {', and '.join(named)}."


def _on_roughness(profile: Profile, borrowed: int) -> Iterator[str]:
    """Yields what the kernel could not tell. `borrowed` is what forks are taken to share still."""
    notes = [note.text for note in profile.notes if note.code == Code.ROUGH_FOOTPRINT]
    yield from notes
    if notes and borrowed >= MB:
        yield (
            "That kernel does not tell which pages forks have copied, so all count as shared, and the true "
            f"footprint is up to {borrowed / MB:,.0f} MB larger."
        )


def _was_walked_then(profile: Profile, measure: str) -> bool:
    return {heap.walks[-1].is_at_peak for heap in profile.heaps} == {measure == "peak"}


def _causes(profile: Profile, measure: str) -> list[kept_memory.Cause]:
    """A walk says what allocators keep only at its own moment, but pages that were copied stay so."""
    return kept_memory.causes(profile, only_copies=not _was_walked_then(profile, measure))


def remarks(profile: Profile, measure: str, is_filtered: bool) -> Iterator[str]:
    """Yields sentences on how to read the balance, and the rows beneath it."""
    found = moment(profile, measure)
    balance = found.balance
    yield from _on_processes(found, measure)
    yield from (note.text for note in profile.notes if note.code in (Code.SEVERAL_WINDOWS, Code.NO_FOOTPRINT))
    if not balance.resident:
        return
    earlier = found.records[0].earlier_peak if measure == "peak" and found.processes == 1 else 0
    if _EARLIER_SHARES[0] < earlier / max(balance.footprint, 1) < _EARLIER_SHARES[1]:
        yield f"An earlier peak was {earlier / MB:,.0f} MB, so no change to what came later can go below it."
    yield from _beside(profile, balance)
    yield from _on_roughness(profile, balance.borrowed)
    if is_large(balance.untouched, balance.python + balance.malloc + balance.untouched):
        where = "was allocated" if measure == "peak" else "is in the lines below"
        yield f"Another ~{balance.untouched / MB:,.0f} MB {where}, but was never written and takes no memory."
    named = sum(size for size, _ in _causes(profile, measure))
    in_no_line = balance.kept + balance.copied
    if is_large(in_no_line, balance.footprint) and 3 * named < in_no_line:
        what = "copied after a fork" if balance.copied > balance.kept else "freed but kept"
        yield f"What is {what} is in no line below."
        if not _was_walked_then(profile, measure):
            yield f"{'--peak --holders' if measure == 'peak' else '--holders'} finds its cause."
    if is_filtered:
        yield "The filters do not apply to the footprint and its parts."


def causes(profile: Profile, measure: str) -> list[str]:
    """Returns a paragraph for each reason why the footprint is much larger than the rows."""
    return [text for _, text in _causes(profile, measure)]


def sentences(profile: Profile, view: View) -> list[str]:
    """Returns the balance of --peak or --live and the remarks on it, for formats that have no layout."""
    if view.measure == "allocated":
        return []
    found = _phrases(profile, view.measure), remarks(profile, view.measure, view.is_filtered)
    return [*filter(None, map(" ".join, found)), *causes(profile, view.measure)]


def write_balance(out: Writer, profile: Profile, view: View) -> None:
    """Writes what the footprint was made of, for --peak and --live. Walks get only the kernel's caveats."""
    if view.measure == "allocated":
        if view.section in ("holders", "leaks"):
            borrowed = sum(heap.walks[-1].borrowed for heap in profile.heaps)
            out.paragraph(" ".join(_on_roughness(profile, borrowed)), DIM)
        return
    if phrases := _phrases(profile, view.measure):
        out.blank()
        out.phrases([(phrases[0], NAME), *((phrase, PLAIN) for phrase in phrases[1:])])
    out.paragraph(" ".join(remarks(profile, view.measure, view.is_filtered)), DIM)
    if view.section != "holders":  # that section gives the causes itself
        kept_memory.write(out, _causes(profile, view.measure))
