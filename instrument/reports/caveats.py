"""What an incomplete profile says about itself, short enough to go above any report."""

from collections import Counter
from collections.abc import Iterable, Sequence

from ..runtime.profile import INCOMPLETE_PREFIX, Code, Note, Profile, is_incomplete
from .formatting import counted, printable

#: The caveats take at most six lines of a narrow terminal, so that the answer is still on the first screen.
MAX_CAVEATS, MAX_CHARACTERS = 3, 480


def sentence(note: Note) -> str:
    """Returns a note's text as it is shown. An incomplete note that a program made gets the prefix here."""
    lacks_prefix = note.is_incomplete and not note.text.startswith(INCOMPLETE_PREFIX)
    return printable(INCOMPLETE_PREFIX + note.text if lacks_prefix else note.text)


def caveats(notes: Iterable[Note], lister: str = "--notes") -> list[str]:
    """Returns the first few incomplete notes, and how many more there are, which `lister` would show."""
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
        shown.append(f"({counted(more, 'more note')} on what is missing: {lister} lists them all)")
    return shown


def is_partial(profile: Profile) -> bool:
    """Whether so much went uncounted that an empty result says nothing about the program."""
    return is_incomplete(profile.notes) or profile.has_note(Code.UNEXPLAINED_MEMORY)


def headlines(notes: Sequence[Note], lister: str = "--notes") -> list[str]:
    """Returns what goes above a report: the caveats, why it was dumped, and that much memory is in no row."""
    leading = (note for note in notes if note.code in (Code.DUMP, Code.UNEXPLAINED_MEMORY))
    return [*caveats(notes, lister), *map(sentence, leading)]
