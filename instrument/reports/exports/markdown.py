"""Markdown, for a pull request: the heaviest lines, or an explanation. A user's text stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ...analysis.combinations import asks_for_explanation
from ...analysis.view import View
from ...runtime.profile import Explanation, Finding, Place, Profile
from ..caveats import caveats, sentence
from ..explanations import pieces
from ..formatting import location, printable
from ..sections import balance
from ..sections.explain import rest_title, verdict
from ..sections.words import expression_text
from ..summary import summary
from ..writer import Size
from . import preamble

_ESCAPES = str.maketrans({mark: f"\\{mark}" for mark in "\\`*_[]<>|&~$!#:@"})


def _escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _prose(text: str) -> str:
    # A colon before a space starts no emoji or link. It stays unescaped, as scripts search for "Incomplete:".
    return _escaped(text).replace("\\: ", ": ")


def _code(text: str) -> str:
    """Returns a code span, whose fence is longer than any run of backticks in it."""
    if not (text := printable(text).strip()):
        return ""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _sentence(text: str) -> str:
    """Returns a sentence with its code, which is safe at the start of a line too."""
    # Two spans that touch would have one fence between them, so they become one.
    parts = pieces(text.strip())
    while "" in parts[2:-1:2]:
        at = 2 + 2 * parts[2:-1:2].index("")
        parts[at - 1 : at + 2] = [parts[at - 1] + parts[at + 1]]
    line = "".join(_code(part) or " " if at % 2 else _prose(part) for at, part in enumerate(parts)).strip()
    return re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", line)


def _where(profile: Profile, place: Place | None) -> str:
    return f"{_code(location(place))} {_code(expression_text(profile, place))}".strip() if place else ""


def _table(lines: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _finding(profile: Profile, view: View, number: int, finding: Finding) -> str:
    saving = "time"
    if finding.saving is not None:
        saving = Size(finding.saving, finding.estimated).text(view.exact) + " bytes" * view.exact
    where = _where(profile, finding.place)
    held = f"held by {_code(finding.holder)}" if finding.holder.strip() else ""
    details = ", ".join(filter(None, (where and f"at {where}", held)))
    lines = (
        f"**Saves {_escaped(saving)}.** {_sentence(finding.evidence)}",
        _sentence(finding.change),
        details[:1].upper() + details[1:],
    )
    marker = f"{number}. "
    return marker + f"\\\n{' ' * len(marker)}".join(filter(None, lines)) + "\n"


def _explanation(profile: Profile, view: View, explanation: Explanation) -> Iterator[str]:
    """Yields blocks, each of which ends its last line."""
    yield f"### {_sentence(explanation.opening)}\n"
    if text := verdict(explanation):
        yield f"{text}\n"
    yield from (_finding(profile, view, *numbered) for numbered in enumerate(explanation.findings, 1))
    if explanation.rest:
        lines = [["Takes", rest_title(explanation), "Where"], ["--:", "---", "---"]]
        for size, estimated, name, place in explanation.rest:
            # In a table, a bar ends the cell even inside code.
            where = _where(profile, place).replace("|", "\\|")
            lines.append([_escaped(Size(size, estimated).text(view.exact)), _escaped(printable(name)), where])
        yield _table(lines)
    if explanation.checked:
        yield f"{' '.join(map(_sentence, explanation.checked))}\n"
    yield from (f"> {_sentence(text)}\n" for text in explanation.left_out)


def _heaviest_lines(profile: Profile, view: View) -> Iterator[str]:
    yield from (
        f"> {_prose(text)}\n" for text in (*preamble.filters(view), *balance.sentences(profile, view))
    )
    heading, *lines = summary(profile, view)
    rule = ["--:"] * 3 + ["---"] * (len(heading) - 3)
    yield _table([heading, rule, *([*line[:3], *map(_escaped, line[3:])] for line in lines)])


def render(profile: Profile, view: View) -> str:
    said = [] if view.notes else caveats(profile.notes)
    said += (sentence(n) for n in profile.notes if view.notes or (n.is_urgent and not n.is_incomplete))
    blocks = [f"> {_prose(text)}\n" for text in said]
    if not (profile.explanation and asks_for_explanation(view)):
        return "\n".join([*blocks, *_heaviest_lines(profile, view)])
    blocks += _explanation(profile, view, profile.explanation)
    if view.section != "explain":
        blocks += ("### Allocated\n", *_heaviest_lines(profile, view))
    return "\n".join(blocks)
