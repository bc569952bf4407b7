"""Fits phrases into lines. Names are shortened and code is cut, so that no word is ever broken."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

GAP = "  "
#: Code that fits on no line is cut to stay where it is, if this many columns are left for it.
_LEAST_CODE = 36
_DOTTED = re.compile(r"[\w<>]+(?:\.[\w<>]+){2,}")
#: Prose and paths of references can break after a space, or before an attribute, an index a folder or `::`.
_PIECES = re.compile(r"[^ ](?:[^ .\[/:]|\.py\b|(?<=:):|:(?!:))* *| +")


class Name(str):
    """Text with dotted names in it, whose middles can be left out."""


class Code(str):
    """Source text, whose end can be left out."""


def width_of(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _shorter(name: str, least_parts: int) -> Iterator[str]:
    """Each form keeps the package, and fewer of the last parts than the one before."""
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


def cut(code: str, room: int) -> str:
    """At the end of a token, unless the first one is already too long."""
    if width_of(code) <= room:
        return code
    head = chop_cells(code, max(room - 3, 2))[0]
    whole_tokens = re.sub(r"\w+$", "", head) if re.match(r"\w", code[len(head)]) else head
    return f"{whole_tokens.removesuffix('.') or head}..."


def _without_middle(word: str, room: int) -> str:
    if width_of(word) <= room:
        return word
    half = max((room - 3) // 2, 2)
    return f"{chop_cells(word, half)[0]}...{chop_cells(word[::-1], half)[0][::-1]}"


def _alone(text: str, room: int) -> Iterator[str]:
    """The lines that one phrase takes if it starts a line."""
    if isinstance(text, Code):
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
    """A word that is longer than a line, such as a path, stays whole so that it can be copied."""
    return textwrap.wrap(text, room, break_on_hyphens=False, break_long_words=False)


def _spare(texts: Sequence[str], room: int) -> int:
    return room - sum(map(width_of, texts)) - len(GAP) * (len(texts) - 1)


def on_one_line(texts: Sequence[str], room: int) -> Sequence[str] | None:
    """The phrases, with names shortened as little as makes them fit. None if that is not enough."""
    names = {at: _shorter(text, 2) for at, text in enumerate(texts) if isinstance(text, Name)}
    fitted = list(texts)
    for forms in zip(*names.values(), strict=True):
        if _spare(fitted, room) >= 0:
            break
        for at, form in zip(names, forms, strict=True):
            fitted[at] = form
    return fitted if _spare(fitted, room) >= 0 else None


def wrapped(texts: Sequence[str], first_room: int, room: int) -> Iterator[list[tuple[int, str]]]:
    """Lines of (a phrase's position, its text on that line). Only what cannot fit alone is shortened."""
    line: list[tuple[int, str]] = []
    left = first_room
    for at, text in enumerate(texts):
        if line and width_of(text) + len(GAP) > left:
            if isinstance(text, Code) and width_of(text) > room and left - len(GAP) >= _LEAST_CODE:
                text = cut(text, left - len(GAP))
            else:
                yield line
                line, left = [], room
        if line or width_of(text) <= left:
            left -= width_of(text) + len(GAP) * bool(line)
        else:
            *full, text = _alone(text, min(left, room))
            yield from ([(at, part)] for part in full)
            left = (room if full else left) - width_of(text)
        line.append((at, text))
    yield line
