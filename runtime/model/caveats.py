"""What an incomplete profile says about itself, short enough to go above any report."""

from collections import Counter
from collections.abc import Iterable, Sequence

from .naming import printable
from .notes import INCOMPLETE_PREFIX, Code, Note

MAX_CAVEATS = 3
MAX_CHARACTERS = 480  # six lines of a narrow terminal


def is_incomplete(notes: Iterable[Note]) -> bool:
    return any(note.is_incomplete for note in notes)


def sentence(note: Note) -> str:
    """A note's text as it is shown. One that a program made may lack the prefix."""
    lacks_prefix = note.is_incomplete and not note.text.startswith(INCOMPLETE_PREFIX)
    return printable(INCOMPLETE_PREFIX * lacks_prefix + note.text)


def caveats(notes: Iterable[Note], lister: str = "--notes") -> list[str]:
    """The first few incomplete notes, and how many more there are, which `lister` would show."""
    seen, ranks = Counter[str](), dict[str, int]()
    for note in notes:
        if note.is_incomplete:  # one of each code first, so that many lost workers do not hide another cause
            ranks.setdefault(sentence(note), seen[note.code])
            seen[note.code] += 1
    shown: list[str] = []
    for text in sorted(ranks, key=ranks.__getitem__)[:MAX_CAVEATS]:
        if shown and sum(map(len, shown)) + len(text) > MAX_CHARACTERS:
            break
        shown.append(text if len(text) <= MAX_CHARACTERS else f"{text[: MAX_CHARACTERS - 3]}...")
    if more := len(ranks) - len(shown):
        shown.append(f"({more:,} more note{'s' * (more > 1)} on what is missing: {lister} lists them all)")
    return shown


def has_unexplained_memory(notes: Iterable[Note]) -> bool:
    return any(note.code == Code.UNEXPLAINED_MEMORY for note in notes)


def headlines(notes: Sequence[Note], lister: str = "--notes") -> list[str]:
    """What goes above a report: the caveats, and the warning that much memory is in no row."""
    return [*caveats(notes, lister), *(sentence(n) for n in notes if n.code == Code.UNEXPLAINED_MEMORY)]
