"""Fits phrases into lines. Names are shortened and code is cut, so that no word is ever broken."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

GAP = "  "
#: Code too long for any line is shortened in place if this many columns are left, enough to know it by.
_LEAST_CODE = 36
_ELLIPSIS = " ... "
_METHOD_CALL, _PART_OF_WORD = re.compile(r"[])]\s*(\.\w+\()"), re.compile(r"^\w+")
_OPENING_QUOTE = re.compile(r"""(?<=[(\[ ])["']$""")
_DOTTED = re.compile(r"[\w<>]+(?:\.[\w<>]+){2,}")
#: Prose and paths of references can break after a space, or before an attribute, an index, a folder or `::`.
_PIECES = re.compile(r"[^ ](?:[^ .\[/:]|\.py\b|(?<=:):|:(?!:))* *| +")


class Name(str):
    """Text with dotted names in it, whose middles can be left out."""


class Snippet(str):
    """Source text, whose middle can be left out."""


def width_of(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _shorter(name: str, least_parts: int) -> Iterator[str]:
    """Yields ever shorter forms of a name. Each keeps the package, and fewer of the last parts."""
    yield (name := name.replace(".<locals>.", "."))
    if least_parts == 1:
        yield (name := name.replace("__main__.", ""))

    def keeping(count: int) -> str:
        def shortened(found: re.Match[str]) -> str:
            first, *rest = found[0].split(".")
            is_long = len(rest) > count and first != "__main__"
            return f"{first}...{'.'.join(rest[-count:])}" if is_long else found[0]

        return _DOTTED.sub(shortened, name)

    yield from map(keeping, range(5, least_parts - 1, -1))


def _ending(code: str, room: int) -> str:
    """Returns the end of the code that fits, from the name of a method call if it can."""
    calls = [found.start(1) for found in _METHOD_CALL.finditer(code)]
    if fitting := [start for start in calls if width_of(code[start:]) <= room]:
        return code[fitting[0] :]
    if calls and code.endswith(")") and len(name := code[calls[-1] :].partition("(")[0]) + 5 <= room:
        return f"{name}(...)"
    tail = chop_cells(code[::-1], max(room * 3 // 4, 2))[0][::-1]
    return _PART_OF_WORD.sub("", tail, count=1).lstrip(" =,") or tail


def cut(code: str, room: int) -> str:
    """Drops the middle of code that is too long. Its end stays, since the last call is what allocated."""
    if width_of(code) <= room:
        return code
    # Code that was cut before keeps a single gap.
    start, end = code.partition(_ELLIPSIS)[0], code.rpartition(_ELLIPSIS)[2]
    tail_room = (room - len(_ELLIPSIS)) * 2 // 3
    tail = end if width_of(end) <= tail_room else _ending(end, tail_room)
    head = chop_cells(start or " ", max(room - len(_ELLIPSIS) - width_of(tail), 2))[0]
    if _PART_OF_WORD.match(start[len(head) :]):  # a piece of a name would read as another name
        head = re.sub(r"\w+$", "", head) or head
    return _OPENING_QUOTE.sub("", head.rstrip(". ")).rstrip() + _ELLIPSIS + tail


def _without_middle(word: str, room: int) -> str:
    if width_of(word) <= room:
        return word
    half = max((room - 3) // 2, 2)
    return f"{chop_cells(word, half)[0]}...{chop_cells(word[::-1], half)[0][::-1]}"


def _alone(text: str, room: int) -> Iterator[str]:
    """Yields the lines that one phrase takes if it starts a line."""
    if isinstance(text, Snippet):
        text = cut(text, room)
    elif isinstance(text, Name) and width_of(text) > room:
        # A list of names breaks between them, so it is enough that each one fits.
        forms = (text, *_shorter(text, 1))
        text = next((f for f in forms if max(map(width_of, f.split(" "))) <= room), forms[-1])
        yield from _filled(re.findall(r"[^ ]+ *| +", text), room)
        return
    yield from _filled(_PIECES.findall(text), room) if width_of(text) > room else (text,)


def _filled(pieces: Sequence[str], room: int) -> Iterator[str]:
    line = ""
    for piece in pieces:
        if line and width_of(line + piece.rstrip()) > room:
            yield line.rstrip()
            line = ""
        line += _without_middle(piece.rstrip(), room) + piece[len(piece.rstrip()) :]
    yield line


def prose(text: str, room: int) -> list[str]:
    """Wraps text. A word that is longer than a line, such as a path, stays whole so that it can be copied."""
    return textwrap.wrap(text, room, break_on_hyphens=False, break_long_words=False)


def _spare(texts: Sequence[str], room: int) -> int:
    return room - sum(map(width_of, texts)) - len(GAP) * (len(texts) - 1)


def on_one_line(texts: Sequence[str], room: int) -> Sequence[str] | None:
    """Returns the phrases with their names shortened just enough to fit, or None if they cannot."""
    names = {at: _shorter(text, 2) for at, text in enumerate(texts) if isinstance(text, Name)}
    fitted = list(texts)
    for forms in zip(*names.values(), strict=True):
        if _spare(fitted, room) >= 0:
            break
        for at, form in zip(names, forms, strict=True):
            fitted[at] = form
    return fitted if _spare(fitted, room) >= 0 else None


def wrapped(texts: Sequence[str], first_room: int, room: int) -> Iterator[list[tuple[int, str]]]:
    """Yields lines of (a phrase's position, its text there). It shortens only what cannot fit alone."""
    line: list[tuple[int, str]] = []
    left = first_room
    for at, text in enumerate(texts):
        if line and width_of(text) + len(GAP) > left:
            if isinstance(text, Snippet) and width_of(text) > room and left - len(GAP) >= _LEAST_CODE:
                text = cut(text, left - len(GAP))
            else:
                yield line
                line, left = [], room
        if line or width_of(text) <= left:
            left -= width_of(text) + (len(GAP) if line else 0)
        else:
            *full, text = _alone(text, min(left, room))
            yield from ([(at, part)] for part in full)
            left = (room if full else left) - width_of(text)
        line.append((at, text))
    yield line
