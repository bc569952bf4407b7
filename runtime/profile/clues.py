"""What a walk notes for `explain`, beside the holders. core/waste/ writes clues, and says what each holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Clue(NamedTuple):
    """Figures and names from the source, on the objects at one path. None of the program's values."""

    kind: str
    path: tuple[str, ...]
    numbers: Mapping[str, int]
    texts: Mapping[str, tuple[str, ...]]

    def number(self, name: str) -> int:
        return self.numbers.get(name, 0)

    def text(self, name: str) -> str:
        return next(iter(self.texts.get(name, ())), "")

    @classmethod
    def from_json(cls, members: dict[str, Any]) -> "Clue":
        """Takes an object whose members are counts, or lists of texts. Raises ValueError for any other."""
        numbers = {name: value for name, value in members.items() if type(value) is int}
        texts = {name: tuple(value) for name, value in members.items() if type(value) is list}
        is_valid = all(0 <= value < 2**63 for value in numbers.values()) and all(
            type(text) is str for some in texts.values() for text in some
        )
        if not is_valid or len(numbers) + len(texts) < len(members):
            raise ValueError("a clue has a value of the wrong type")
        (kind,) = texts.pop("kind")
        return cls(kind, texts.pop("path"), numbers, texts)

    def to_json(self) -> dict[str, Any]:
        texts = {"kind": (self.kind,), "path": self.path, **self.texts}
        return {**self.numbers, **{name: list(some) for name, some in texts.items()}}
