"""What the formats for reading share in showing an explanation, and its form in a notebook."""

import html
import re
from collections.abc import Iterator

from ..runtime.profile import Explanation, Place, Profile
from .formatting import location, printable
from .sections.explain import rest_title, verdict
from .sections.words import expression_text
from .writer import Size

_NUMBER, _TEXT = (
    f'style="text-align:{side};vertical-align:top"' for side in ("right;white-space:nowrap", "left")
)


def pieces(sentence: str) -> list[str]:
    """Splits a sentence into printable text and code, in turn. A backtick without a partner is text."""
    return re.split(r"`([^`]+)`", printable(sentence))


def _sentence(text: str) -> str:
    parts = enumerate(map(html.escape, pieces(text)))
    return "".join(f"<code>{part}</code>" if at % 2 else part for at, part in parts)


def _where(profile: Profile, place: Place | None) -> str:
    if not place:
        return ""
    where, code = (
        html.escape(printable(text)) for text in (location(place), expression_text(profile, place))
    )
    return f"{where} <code>{code}</code>" if code else where


def _table(titles: tuple[str, ...], lines: list[tuple[str, ...]]) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        parts = (f"<{tag} {_TEXT if at else _NUMBER}>{cell}</{tag}>" for at, cell in enumerate(cells))
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(line("td", cells) for cells in lines)
    return f"<table><thead>{line('th', titles)}</thead><tbody>{body}</tbody></table>" if lines else ""


def _blocks(profile: Profile, explanation: Explanation) -> Iterator[str]:
    yield f"<p><strong>{_sentence(explanation.opening)}</strong></p>"
    if text := verdict(explanation):
        yield f"<p>{text}</p>"
    findings: list[tuple[str, ...]] = [
        (
            "" if one.saving is None else Size(one.saving, one.estimated).text(is_exact=False),
            f"{_sentence(one.evidence)}<br><strong>{_sentence(one.change)}</strong>",
            _where(profile, one.place),
        )
        for one in explanation.findings
    ]
    yield _table(("Saves", "Change", "Where"), findings)
    rest: list[tuple[str, ...]] = [
        (Size(size, estimated).text(is_exact=False), html.escape(printable(name)), _where(profile, place))
        for size, estimated, name, place in explanation.rest
    ]
    yield _table(("Takes", rest_title(explanation), "Where"), rest)
    if explanation.checked:
        yield f"<p>{' '.join(map(_sentence, explanation.checked))}</p>"
    if explanation.left_out:
        yield f'<p role="alert"><strong>{" ".join(map(_sentence, explanation.left_out))}</strong></p>'


def to_html(profile: Profile, explanation: Explanation) -> str:
    # Jupyter and Colab would take what is between two dollar signs for a formula, but for these classes.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(_blocks(profile, explanation))}</div>'
