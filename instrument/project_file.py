"""Reads `[tool.aprof]` from a pyproject.toml."""

from typing import Any

from .runtime.errors import OptionError


def read_table(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as stream:
            data = stream.read()
        if b"aprof" not in data.replace(b"\0", b""):  # most files; importing a parser would slow every launch
            return {}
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
