"""Explains an --include or --exclude that matched nothing."""

import sys

from ..runtime.counting.patterns import is_path


def _import_names(pattern: str) -> list[str]:
    from difflib import get_close_matches
    from importlib.metadata import packages_distributions

    wanted = pattern.lower().replace("_", "-")
    provided = [
        name
        for name, distributions in packages_distributions().items()
        if wanted in (distribution.lower().replace("_", "-") for distribution in distributions)
    ]
    loaded = [name for name in list(sys.modules) if name.count(".") == pattern.count(".")]
    shortest = sorted(set(provided) - {pattern}, key=len)[:1]
    return shortest or get_close_matches(pattern.lower(), loaded, 1, 0.75)


def explain(pattern: str) -> str:
    if is_path(pattern):
        return f"The path {pattern} matches nothing: it does not exist."
    guess = "".join(f" Its import name may be {name!r}." for name in _import_names(pattern))
    return f"{pattern!r} matches no module that was imported.{guess}"
