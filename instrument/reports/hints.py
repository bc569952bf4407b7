"""Sentences below a table: what its placeholders mean, and which option would show more."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ..runtime.model.grouping import has_estimate
from ..runtime.model.kinds import ROW_KINDS
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Row

#: A wider scope is suggested for a package that has this share of the rows, and this share of the process.
_SHARE_OF_ROWS, _SHARE_OF_PROCESS = 0.2, 0.1
#: For profiles that do not know the size of their process.
_SMALL_PROCESS = 10_000_000
_LARGE_BLOCK = 1_000_000


def on_placeholders(shown: str, rows: Sequence[Row]) -> Iterator[str]:
    """For those that are in the text that is `shown`."""
    explained = [kind for kind in ROW_KINDS.values() if kind.placeholder and kind.placeholder in shown]
    blocks = [kind for kind in explained if not kind.is_estimate]
    yield from (f"{kind.placeholder} {kind.explanation}" for kind in blocks)
    if re.search(r"[\dB] +\([\d,]+\)", shown):
        yield "Counts in parentheses are of blocks, not objects, and are not in the total."
    yield from (f"{kind.placeholder} {kind.explanation}" for kind in explained if kind.is_estimate)
    if has_estimate(rows):
        yield "~ marks an estimate, or a sum that includes one."


def on_scope(profile: Profile, rows: Sequence[Row]) -> Iterator[str]:
    made = Counter[str]()
    for row in rows:
        # A wider scope would not open up what happens in C, nor say more about one large array.
        is_opaque = row.is_native or row.bytes >= _LARGE_BLOCK * row.count > 0
        made["" if is_opaque else row.package or row.via or ""] += row.bytes
    resident = sum(record.peak.resident for record in profile.memory if record.is_in_peak) or _SMALL_PROCESS
    total = sum(row.bytes for row in profile.rows)
    for package, size in made.most_common(3):
        is_large = size >= max(_SHARE_OF_ROWS * total, _SHARE_OF_PROCESS * resident)
        if is_large and package not in ("", "importlib"):
            share = size / total
            yield f"{share:.0%} of these bytes were allocated in {package}: --include {package} opens it up."
