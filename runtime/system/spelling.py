"""Suggests what a misspelt word was meant to be."""

from collections.abc import Iterable


def closest(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word that is most like `word`, if any is like it."""
    from difflib import get_close_matches  # only after a mistake, so that a launch does not load it

    return next(iter(get_close_matches(word.lower(), list(known), 1)), None)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns a question to add to an error's message, or "" if no known word is like `word`."""
    return f" Did you mean {meant}?" if (meant := closest(word, known)) else ""
