"""The shop's profile with an explanation, built by hand. Its peak was at the ninth of thirteen walks."""

from dataclasses import replace

from shop_profile import FILE, LINES, MB, QUERY, RECORD, SHOP, SPLIT

from _aprof.runtime.profile import Clue, Explanation, Finding, Place, Source
from _aprof.runtime.profile.explanation import Remainder

#: No row has this place.
CLASS = Place("<module>", "shop.views", FILE, 1, 0, 5, 0, 5, 12)
SHARE = Finding(
    "duplicates", 30 * MB, False, "Order.city, Order.state", ("shop.views", ".TAGS", "[*]"), SPLIT,
    "Order.city and Order.state hold 1,000,000 strings, with 53 values among them.",
    "Share them, with `sys.intern()` or an `Enum`.",
)  # fmt: skip
#: Only the start of its path is listed.
SLOTS = Finding(
    "no-slots", 20 * MB, False, "Order", ("shop.views", ".SEEN", "[*]", ".order"), CLASS,
    "Order has 500,000 instances and no `__slots__`.", "Use `@dataclass(slots=True)`.",
)  # fmt: skip
TRIM = Finding(
    "freed-but-kept", 5 * MB, True, "malloc", (), None,
    "malloc keeps memory that was freed.", "Call `malloc_trim(0)`.",
)  # fmt: skip
PAUSES = Finding(
    "collector", None, False, "collector", (), RECORD,
    "The collector paused for 60 ms.", "Call `gc.freeze()` after the start.",
)  # fmt: skip
EXPLANATION = Explanation(
    158 * MB,
    "gunicorn shop.wsgi peaked at 158 MB, in orders() at views.py:11.",
    (SHARE, SLOTS, TRIM, PAUSES),
    (Remainder(36 * MB, False, "pandas", None), Remainder(7 * MB, True, "dict", RECORD), Remainder(MB, False, "tuple", QUERY)),
    ("Nothing kept growing.",),
    ("Workers were not walked. Give `--all`.",),
)  # fmt: skip


def explained(*findings, has_clues=True, **fields):
    """Walks 4 and 8 were each the nearest to the peak so far."""
    (heap,) = SHOP.heaps
    clues = (Clue("duplicates", ("shop.views",), {}, {}),) * has_clues
    walks = [w._replace(is_at_peak=True, clues=clues) if n in (4, 8) else w for n, w in enumerate(heap.walks)]
    return replace(
        SHOP,
        heaps=(heap._replace(walks=tuple(walks)),),
        sources={FILE: Source(0, dict(sorted((LINES | {5: "class Order:"}).items())))},
        explanation=EXPLANATION._replace(findings=findings, **fields),
    )


EXPLAINED = explained(*EXPLANATION.findings)
