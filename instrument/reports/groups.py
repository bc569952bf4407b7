"""What each value of `--by` sums a profile's rows under, for the views and formats that list groups."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from ..runtime.model.by_process import shares
from ..runtime.model.grouping import function_of
from ..runtime.model.naming import grouping_by_name, type_name
from ..runtime.model.profile import Profile
from ..runtime.model.rows import Place, Row
from .fitting import Name
from .page import TYPE, Word
from .words import function_words, site_words


class Grouping:
    """`profile` has the rows to give to `key`. Keys are names, functions, or sites with their types."""

    def __init__(self, profile: Profile, by: str) -> None:
        self.profile = profile
        self.key: Callable[[Row], Hashable]
        if by == "process":
            # A row does not know its process, and two processes can have equal rows or share one.
            named = [(share.name, Row._make(row)) for share in shares(profile) for row in share.profile.rows]
            names = {id(row): name for name, row in named}
            self.profile = replace(profile, rows=tuple(row for _, row in named))
            self.title, self.key = "Process", lambda row: names[id(row)]
        elif by == "site":
            self.title, self.key = "Site", lambda row: (row.place, type_name(row))
        else:
            self.title, self.key = grouping_by_name(by) or ("Function", function_of)

    def words(self, key: Any) -> list[Word]:
        if isinstance(key, str):
            return [(Name(key) if self.title == "Type" else key, TYPE)]
        return function_words(key) if isinstance(key, Place) else site_words(self.profile, *key)

    def text(self, key: Any) -> str:
        return "  ".join(text for text, _ in self.words(key) if text)


def is_by_name(by: str | None) -> bool:
    """Whether groups are not places in the code, so that a stack can go beneath each."""
    return by not in (None, "function", "site")
