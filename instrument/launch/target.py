"""What is to be run: a script, a module or a command, with its arguments."""

import os
from typing import NamedTuple


class Program(NamedTuple):
    #: "script", "module" or "command".
    form: str
    target: str
    arguments: tuple[str, ...]

    @property
    def words(self) -> list[str]:
        """As on Python's command line."""
        return [*{"module": ["-m"], "command": ["-c"]}.get(self.form, []), self.target, *self.arguments]

    @property
    def home(self) -> str | None:
        """What belongs in the scope even if it is installed as a library."""
        if self.form == "module":
            return self.target.partition(".")[0]
        return absolute(self.target) if self.form == "script" else None


def absolute(path: str) -> str:
    return os.getcwd() if path == "." else os.path.join(os.getcwd(), path)
