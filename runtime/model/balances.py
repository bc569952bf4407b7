"""Puts a profile's resident memory into words: what it was made of, and what the rows do not explain."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from .kinds import PROFILE_KINDS
from .memory import Balance, Memory
from .memory_sums import total
from .notes import Code, Note

if TYPE_CHECKING:
    from .profile import Profile

MB = 1_000_000
#: Unexplained or untouched memory is pointed out from this size, if it is also this share of the whole.
LARGE_BYTES = 20 * MB
LARGE_SHARE = 0.2
#: The rows and the balance are measured apart, so at one moment they may still differ by this size and share.
SLACK_BYTES = 5 * MB
SLACK_SHARE = 0.07


def _count(records: Sequence[Memory]) -> int:
    return sum(record.processes for record in records)


def _is_large(part: int, whole: int) -> bool:
    return part >= max(LARGE_BYTES, LARGE_SHARE * whole)


def counts_native(profile: "Profile") -> bool:
    """Whether every process counted native memory, all the time that it counted."""
    return _count(profile.memory) >= max(profile.processes, 1) and all(r.native for r in profile.memory)


def _records(profile: "Profile", measure: str) -> list[Memory]:
    return [record for record in profile.memory if record.is_in_peak or measure != "peak"]


def _balance(records: Sequence[Memory], measure: str) -> Balance:
    return total(record.peak if measure == "peak" else record.end for record in records)


def _megabytes(parts: Sequence[int]) -> list[int]:
    """Rounds so that the parts add up to their rounded sum: those nearest to the next megabyte go up."""
    rounded = [part // MB for part in parts]
    missing = (sum(parts) + MB // 2) // MB - sum(rounded)
    for index in sorted(range(len(parts)), key=lambda index: -(parts[index] % MB))[:missing]:
        rounded[index] += 1
    return rounded


def parts(profile: "Profile", measure: str) -> list[tuple[int, str]]:
    """The balance at the "peak", or else at the end, in megabytes and in words: its total, then each part.

    Empty if it was not recorded.
    """
    records = _records(profile, measure)
    balance = _balance(records, measure)
    if not balance.resident:
        return []
    before, python, malloc, other, kept, own = sizes = _megabytes(balance[:6])
    openings = ("Peak", "Sum of peaks") if measure == "peak" else ("At the end", "Sum of ends")
    has_malloc = balance.malloc or any(record.native for record in records)
    return [
        (sum(sizes), f"{openings[_count(records) > 1]} {sum(sizes):,} MB resident:"),
        (before, f"{before:,} before the start"),
        (python, f"{python:,} Python"),
        *([(malloc, f"{malloc:,} malloc")] if has_malloc else []),
        (other, f"~{other:,} {'other native' if all(r.native for r in records) else 'unexplained'}"),
        (kept, f"{kept:,} freed but kept"),
        (own, f"{own:,} aprof"),
    ]


def phrases(profile: "Profile", measure: str) -> list[str]:
    texts = [text for _, text in parts(profile, measure)]
    return [text + "," * (0 < at < len(texts) - 1) for at, text in enumerate(texts)]


def _are_rows_of_another_peak(profile: "Profile", balance: Balance) -> bool:
    """Counted bytes need not peak when resident memory does: some are untouched, and freed ones are kept."""
    malloc = sum(row.peak_bytes for row in profile.rows if row.kind == "native")
    python = sum(row.peak_bytes for row in profile.rows if not row.is_native)
    missing = max(balance.python - python, 0) + max(balance.malloc - malloc, 0)
    extra = python + malloc - balance.python - balance.malloc - balance.untouched
    return bool(python + malloc) and max(missing, extra) > max(SLACK_BYTES, SLACK_SHARE * (python + malloc))


def remarks(profile: "Profile", measure: str, is_filtered: bool = False) -> Iterator[str]:
    """Sentences on how to read the balance, and the rows beneath it."""
    records = _records(profile, measure)
    balance, count, left_out = _balance(records, measure), _count(records), 0
    if measure == "peak":
        left_out = _count(profile.memory) - count
    if count == 1 and left_out:
        yield f"This is the peak of 1 process. The other {left_out:,} ran at other times."
    elif measure == "peak" and count > 1:
        overlap = max(r.started_ns for r in records) < min(r.ended_ns for r in records)
        # A record that stands for several processes does not say when each of them ran.
        when = " that ran at the same time" if overlap and count == len(records) else ""
        yield f"This is the sum of each one's own peak, over {count:,} processes{when}."
        if left_out:
            yield f"The other {left_out:,} ran at other times."
    elif count > 1:
        yield f"This is the sum of what each of {count:,} processes had at its own end."
    if not balance.resident:
        return
    if (unknown := profile.processes - _count(profile.memory)) > 0:
        yield f"The balance lacks {unknown:,} of the processes, whose resident memory was not recorded."
    if count > 1 and _is_large(balance.before, balance.resident):
        yield "Pages that processes share, as forks do, count once for each, mostly under before the start."
    is_comparable = measure == "peak" and not is_filtered and unknown <= 0
    if is_comparable and _are_rows_of_another_peak(profile, balance):
        remedy = "Use --timeline" if profile.timeline_step_ns else "Record with --timeline 10"
        yield (
            "The rows are of another moment, when the most bytes were allocated, touched or not, and may "
            f"lack what set the resident peak. {remedy} to see each line over time."
        )
    elif _is_large(balance.untouched, balance.python + balance.malloc + balance.untouched):
        yield f"Another ~{balance.untouched / MB:,.0f} MB in the rows is untouched, and so is not resident."
    if _is_large(balance.kept, balance.resident):
        yield (
            "What is freed but kept is in no row. Allocators reuse it, and often cannot give it back: "
            "work in smaller batches, or in a process that then ends."
        )
    if is_filtered:
        yield f"The balance is of the whole process{'es' * (count > 1)}, without the filters."


def sentences(profile: "Profile", measure: str, is_filtered: bool = False) -> list[str]:
    """The balance and the remarks on it, for formats that have no layout of their own for them."""
    texts = " ".join(phrases(profile, measure)), " ".join(remarks(profile, measure, is_filtered))
    return list(filter(None, texts))


def unexplained(profile: "Profile") -> list[Note]:
    """A warning, if native memory was not counted and much of the growth is in no row."""
    if not PROFILE_KINDS[profile.kind].has_lifetimes:
        return []
    blind = [record for record in profile.memory if not record.native]
    together = [record for record in blind if record.is_in_peak]
    cases = [(total(r.peak for r in together), sum(r.start for r in together), _count(together), "peak")]
    cases += ((r.peak, r.start, r.processes, "peak") for r in blind)
    cases += ((r.end, r.start, r.processes, "end") for r in blind)
    large = [
        (b.other, count, when) for b, start, count, when in cases if _is_large(b.other, b.resident - start)
    ]
    if not large:
        return []
    size, count, when = max(large)
    if count > 1:
        where = f"the {when}s of {count:,} processes"
    else:
        where = f"one process's {when}" if profile.processes > 1 else f"the {when}"
    return [
        Code.UNEXPLAINED_MEMORY.note(
            f"~{size / MB:,.0f} MB of resident memory is unexplained at {where}: C libraries' memory was not "
            "counted. Record with --native, or native=True, to see which lines took it."
        )
    ]
