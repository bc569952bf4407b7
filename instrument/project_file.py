"""Reads `[tool.aprof]` from a pyproject.toml."""

from typing import Any

from .runtime.system.errors import OptionError

#: A key is `aprof` only if it is written so, or has an escape for one of those letters.
_SPELLINGS = (b"aprof", rb"\u00", rb"\U000000", rb"\x6", rb"\x7")


def read_table(path: str) -> dict[str, Any]:
    """Gives `[tool.aprof]`, however the file spells it, or an empty table."""
    try:
        with open(path, "rb") as stream:
            data = stream.read()
        narrow = data.replace(b"\0", b"")
        if not any(spelling in narrow for spelling in _SPELLINGS):
            return {}  # Most files end here, and importing a parser would slow every launch.
        import tomllib

        tools = tomllib.loads(
            data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        ).get("tool")
    except (OSError, ValueError) as error:
        raise OptionError(f"cannot read {path}: {error}. Fix the file; it must be TOML, in UTF-8.") from error
    table = tools.get("aprof", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise OptionError(f"tool.aprof in {path} must be a table, written [tool.aprof].")
    return table
