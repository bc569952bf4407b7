"""Puts a profile's resident memory into words: what it was made of, and how to read the rows beside it."""

from collections.abc import Iterator, Sequence

from ...analysis.balance import MB, is_large, moment, peaks_differ
from ...analysis.view import View
from ...runtime.profile import Code, Profile
from ..writer import DIM, NAME, PLAIN, Writer


def _megabytes(parts: Sequence[int]) -> list[int]:
    """Rounds so that the parts add up to their rounded sum: those nearest to the next megabyte go up."""
    rounded = [part // MB for part in parts]
    missing = (sum(parts) + MB // 2) // MB - sum(rounded)
    for index in sorted(range(len(parts)), key=lambda index: -(parts[index] % MB))[:missing]:
        rounded[index] += 1
    return rounded


def parts(profile: Profile, measure: str) -> list[tuple[int, str]]:
    """Returns the total and then each part, in megabytes and in words. Empty if nothing was recorded."""
    records, balance, count, *_ = moment(profile, measure)
    if not balance.resident:
        return []
    before, python, malloc, other, kept, own = sizes = _megabytes(balance[:6])
    if count > 1:
        opening = "The peaks add up to" if measure == "peak" else "The processes ended with"
    else:
        opening = "Peak" if measure == "peak" else "At the end"
    has_malloc = balance.malloc or any(record.native for record in records)
    others = "in mmap, code and stacks" if all(record.native for record in records) else "unexplained"
    return [
        (sum(sizes), f"{opening} {sum(sizes):,} MB resident:"),
        (before, f"{before:,} before the start"),
        (python, f"{python:,} Python"),
        *([(malloc, f"{malloc:,} malloc")] if has_malloc else []),
        (other, f"~{other:,} {others}"),
        (kept, f"{kept:,} freed but kept"),
        (own, f"{own:,} aprof"),
    ]


def _phrases(profile: Profile, measure: str) -> list[str]:
    texts = [text for _, text in parts(profile, measure)]
    return [f"{text}," if 0 < at < len(texts) - 1 else text for at, text in enumerate(texts)]


def remarks(profile: Profile, measure: str, is_filtered: bool) -> Iterator[str]:
    """Yields sentences on how to read the balance, and the rows beneath it."""
    found = moment(profile, measure)
    balance, count = found.balance, found.processes
    if measure == "peak" and count > 1:
        when = " that ran at the same time" if found.ran_together else ""
        yield f"This is the sum of each one's own peak, over {count:,} processes{when}."
    elif count > 1:
        yield f"This is the sum of what each of {count:,} processes had at its own end."
    elif count and found.at_other_times:
        yield "This is the peak of 1 process."
    if count and found.at_other_times:
        yield f"The other {found.at_other_times:,} ran at other times."
    if count > 1 and found.ran_apart:
        yield "Some had ended before others began, so this sum was never in memory at once."
    elif measure == "peak" and count > 1:
        yield "The sum is too high if the peaks did not coincide."
    yield from (note.text for note in profile.notes if note.code == Code.SEVERAL_WINDOWS)
    if not balance.resident:
        return
    if found.unknown:
        yield f"The resident size lacks {found.unknown:,} of the processes, for which it was not recorded."
    if count > 1 and is_large(balance.before, balance.resident):
        yield 'Pages that forks share are counted once for each of them, mostly under "before the start".'
    if measure == "peak" and not is_filtered and not found.unknown and peaks_differ(profile, balance):
        remedy = "Use --timeline" if profile.timeline_step_ns else "Record with --timeline 10"
        yield (
            "The lines below are from when the most bytes were allocated. Resident memory peaked at a "
            f"different time, so they may not show its cause. {remedy} to see each line over time."
        )
    elif is_large(balance.untouched, balance.python + balance.malloc + balance.untouched):
        yield f"Another ~{balance.untouched / MB:,.0f} MB in the lines below is untouched, so not resident."
    if is_large(balance.kept, balance.resident):
        yield (
            "What is freed but kept is in no line below. Allocators reuse it, and often cannot give it back: "
            "work in smaller batches, or in a process that then ends."
        )
    if is_filtered:
        yield "The filters do not apply to the resident size and its parts."


def sentences(profile: Profile, view: View) -> list[str]:
    """Returns the balance of --peak or --live and the remarks on it, for formats that have no layout."""
    if view.measure == "allocated":
        return []
    found = _phrases(profile, view.measure), remarks(profile, view.measure, view.is_filtered)
    return list(filter(None, map(" ".join, found)))


def write_balance(out: Writer, profile: Profile, view: View) -> None:
    """Writes what the resident size was made of, for --peak and --live."""
    if view.measure == "allocated":
        return
    if phrases := _phrases(profile, view.measure):
        out.blank()
        out.phrases([(phrases[0], NAME), *((phrase, PLAIN) for phrase in phrases[1:])])
    out.paragraph(" ".join(remarks(profile, view.measure, view.is_filtered)), DIM)
