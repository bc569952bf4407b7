"""Masks the passwords and keys that are written into source code, since profiles get shared.

Each byte of a secret becomes a `*`, so that columns stay right. The text is scanned and not parsed: it may be
an excerpt, or another Python's syntax, and parsing every file would slow the end of each run.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain

Span = tuple[int, int]

#: Part of a name whose value may be a secret. These patterns all see the text in lower case.
_WORD = (
    rb"secret|pass(?:w|phrase|code|(?<=_pass)\b|(?=[_\"']))|pwd|cred(?:ential|s\b)|bearer|salt|cookie"
    rb"|token(?!i[sz])|key(?!word|board|error)|auth(?!or(?!i[sz]))"
)
#: What `_WORD`, `_BINDING` and `_IN_TEXT` can begin with. Finding these is quicker than a search for those.
_OPENINGS = b"secret pass pwd cred bearer salt cookie token key auth compare_digest identified".split()
_STRING = rb"""(?:(\"\"\"|\'\'\')(?:[^\\"']++|\\.|["'])*?\1|"(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+')"""
_STRING_OR_COMMENT = rb"""(?=["'#])(?:%b|#[^\n]*)""" % _STRING
_OPERATOR = rb"(?: [+:=!]?= | (?:not\ +)?in\ +(?=[(\[{]) )"
#: Such a name and what binds it: `key =`, `key: str =`, `key, other =`, `set_key(`, `key.strip() ==` and
#: `key in`, and in quotes `"key":`, `["key"] =`, `("key") ==` and `("key",`.
_BINDING = rb"""(?:%b) (?:
    [\w.-]*+ ["'] (?: \s*[:,] | [])]*+ (?:\.\w+\(\))*+ \s* %b )
  | \w*+ (?: \( | (?:,\ *[\w.]+)++\ += | (?:\.\w+\(\))*+ \ * (?::[\w.\[\]\ ,|"']+)? %b )
) | compare_digest\(""" % (_WORD, _OPERATOR, _OPERATOR)
#: A function with such a name that does nothing but return, as `def api_key(): return "..."` does.
_GETTER = rb"def\ \w*(?:%b)\w*+\([^\n]*?:\s*(?:%b\s*)?return\b" % (_WORD, _STRING)
#: A literal that is compared to such a name, as in `"..." == request.token`.
_BEFORE_NAME = rb"""\ *[=!]=\ *[\w.]*(?:[\[(]["'][\w.-]*)?(?:""" + _WORD + rb")"
#: The tokens that matter in the expression after a binding: literals, comments, brackets and separators.
_PART = _STRING + rb"|\#[^\n]*|\\\n|[][(){},;\n]|(?<![\w.])\d[\d_]{3,}"
#: A `key=` for sorting, and the name in a lookup such as `env["KEY"]`, are no secrets.
_SELECTOR = rb"\s*(?:lambda\b|(?:operator\.)?(?:item|attr)getter\b)"
_BEFORE_LOOKUP = rb"(?:[\w\])]\[|\b(?:get|getenv|pop|env|config)\()$"
#: In a string: `password=...` in a connection string, a query or JSON, `Bearer ...`, and `PASSWORD '...'`.
_IN_TEXT = (
    rb"(?:(?:" + _WORD + rb""")[\w-]*+\\?["']?\ *[=:]\ *\\?["']?(?:(?:bearer|basic)\ +)?"""
    rb"""|bearer\ +|(?:password|identified\ by)\ +\\?')([^\s&;,"'{%\\]+)"""
)
#: A user's name may be an address, a password may have `/` or `@`, and a token may stand for both. Where two
#: literals meet, the quotes between them are part of the match.
_JOINT = rb"""["']\s*[a-z]?["']"""
_USER_AND_PASSWORD = rb"""(?:[^\s/:"']|%b)*:(?!\d+/)((?:[^\s"']|%b)+?)""" % (_JOINT, _JOINT)
_IN_URL = rb"""://(?:%b|([^\s/:@"']{8,}))@(?![^\s/"']*@)""" % _USER_AND_PASSWORD


def _contents(text: bytes, literal: re.Match[bytes]) -> Iterator[Span]:
    """Yields the spans of a literal's text, without its quotes or the code in an f-string's fields."""
    quotes = len(literal[1] or b"'")
    start, end = literal.start() + quotes, literal.end() - quotes
    if re.search(rb"\br?[ft]r?$", text[max(literal.start() - 3, 0) : literal.start()]):
        for field in re.compile(rb"\{\{|\{[^{}]*\}").finditer(text, start, end):
            if field[0] != b"{{":
                yield start, field.start()
                start = field.end()
    yield start, end


def _bound_literals(text: bytes, binding: re.Match[bytes]) -> Iterator[Span]:
    """Yields the spans of the literals in the expression that follows a binding."""
    if re.compile(_SELECTOR).match(text, binding.end()):
        return
    # `a, b = 1, 2` and a call go on past a comma. An argument and an item of a dict do not.
    ends = b";\n" if re.search(rb"(?: [+]?=|\()$", binding[0]) else b",;\n"
    is_call = binding[0].endswith(b"(")
    depth, is_empty = int(is_call), True
    for part in re.compile(_PART, re.DOTALL).finditer(text, binding.end()):
        first, is_first = part[0][:1], is_empty and not text[binding.end() : part.start()].strip()
        if first in b"\"'":
            if not re.search(_BEFORE_LOOKUP, text[max(part.start() - 8, 0) : part.start()]):
                yield from _contents(text, part)
        elif first.isdigit():  # a PIN, but not a size or a count that is part of a sum
            if is_first:
                yield part.span()
        elif first in b"([{":
            depth += 1
        elif first in b")]}":
            depth -= 1
            if depth < is_call:
                return
        elif first in ends and not depth and not (first == b"\n" and is_first):
            return
        is_empty = is_first and first == b"\n"


def _openings(text: bytes) -> Iterator[int]:
    for opening in _OPENINGS:
        at = -1
        while (at := text.find(opening, at + 1)) >= 0:
            yield at


def _matches(pattern: re.Pattern[bytes], text: bytes, openings: list[int]) -> Iterator[re.Match[bytes]]:
    """Yields what `pattern.finditer` would, given in order every position at which it could match."""
    end = 0
    for at in openings:
        if at >= end and (match := pattern.match(text, at)):
            end = match.end()
            yield match


def _secrets(text: bytes) -> Iterator[Span]:
    if b"://" in text:
        for url in re.finditer(_IN_URL, text):
            pieces = re.compile(rb"%b|([^\"']+)" % _JOINT).finditer(text, *url.span(url.lastindex or 0))
            yield from (piece.span() for piece in pieces if piece[1])
    literals = list(re.finditer(_STRING_OR_COMMENT, text, re.DOTALL))
    quoted = [literal.span() for literal in literals]
    openings, precedes_name = sorted(_openings(text)), re.compile(_BEFORE_NAME).match
    for literal in literals:
        if precedes_name(text, literal.end()):
            yield from _contents(text, literal)

    def end_of_quoted(position: int) -> int:
        """Returns the end of the string or comment at this position, or 0 if there is none."""
        index = bisect_right(quoted, (position, len(text))) - 1
        return quoted[index][1] if index >= 0 and position < quoted[index][1] else 0

    for binding in chain(
        _matches(re.compile(_BINDING, re.VERBOSE), text, openings), re.finditer(_GETTER, text)
    ):
        # A binding inside a comment or a string ends where that comment or string does.
        end = end_of_quoted(binding.end() - 1) or len(text)
        for span in _bound_literals(text, binding):
            if span[1] > end:
                break
            yield span
    for match in _matches(re.compile(_IN_TEXT), text, openings):
        if match.end() <= end_of_quoted(match.start()):
            yield match.span(1)


def masked(lines: list[str]) -> list[str]:
    text = bytearray("\n".join(lines).encode(errors="surrogatepass"))
    if not (secrets := list(_secrets(bytes(text.lower())))):
        return lines
    for start, end in secrets:
        text[start:end] = re.sub(rb"[^\n]", b"*", text[start:end])
    return text.decode(errors="surrogatepass").split("\n")
