"""Reads `[tool.aprof]`, which gives options the values that no flag or variable has."""

import os
from collections.abc import Iterable

import click

from ..project_file import read_table
from ..runtime.counting.patterns import is_path
from ..runtime.system.errors import OptionError
from .options import Checked, Values


def _nearest_project_file() -> str | None:
    directory = os.getcwd()
    while not os.path.isfile(path := os.path.join(directory, "pyproject.toml")):
        if directory == (directory := os.path.dirname(directory)):
            return None
    return path


def project_settings(known: Iterable[click.Parameter]) -> Values:
    """`[tool.aprof]` from the nearest pyproject.toml, with its paths taken from that file's directory."""
    path = _nearest_project_file()
    if path is None:
        return {}
    parameters = {str(parameter.name): parameter for parameter in known}
    settings = {}
    for key, value in read_table(path).items():
        name = key.replace("-", "_")
        if name == "pytest":  # the plugin's table
            continue
        if name not in parameters:
            from difflib import get_close_matches

            guess = "".join(
                f" Did you mean {n.replace('_', '-')}?"
                for n in get_close_matches(name.lower(), parameters, 1)
            )
            raise OptionError(f"[tool.aprof] in {path} has an unknown key, {key}.{guess}")
        parameter = parameters[name]
        items = value if parameter.multiple and isinstance(value, list) else [value]
        try:
            items = [
                parameter.type.convert(item if isinstance(item, str) else _typed(item, parameter), None, None)
                for item in items
            ]
        except click.BadParameter as error:
            raise OptionError(f"[tool.aprof] in {path} has a bad {key}: {error.message}") from error
        if name in ("include", "exclude", "output"):
            beside = (os.path.join(os.path.dirname(path), item) for item in items)
            items = [
                full if name == "output" or is_path(item) else item
                for item, full in zip(items, beside, strict=True)
            ]
        settings[name] = items if parameter.multiple else items[0]
    return settings


def _typed(value: object, parameter: click.Parameter) -> object:
    """click's own types expect text, as a flag would give."""
    return value if isinstance(parameter.type, Checked) else str(value)
