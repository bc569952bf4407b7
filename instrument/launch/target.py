"""What is to be run: a script, a module or a command, with its arguments."""

import os
import re
from typing import NamedTuple

from ..runtime.counting.children import is_python_script
from ..runtime.counting.entry_points import SERVERS, console_script_package
from ..runtime.profile import sources
from ..runtime.system.errors import OptionError
from ..runtime.system.files import is_same_file, refuse_to_replace


class Program(NamedTuple):
    #: "script", "module" or "command".
    form: str
    target: str
    arguments: tuple[str, ...]

    @property
    def words(self) -> list[str]:
        """The program and its arguments, as on Python's command line."""
        return [*{"module": ["-m"], "command": ["-c"]}.get(self.form, []), self.target, *self.arguments]

    @property
    def name(self) -> str:
        """Its name in a profile, without the arguments or the text of `-c`, which can hold secrets."""
        return {"module": f"-m {self.target}", "command": "-c"}.get(self.form, self.target)

    def mentions_aprof(self) -> bool:
        """Whether the script or command itself looks as if it switches counting on."""
        lines = [self.target] if self.form == "command" else sources.read_lines(self.target) or []
        return bool(re.search(r"\b(aprof_start|aprof_run|aprof_listen|profiling)\(", "\n".join(lines)))

    def check_output(self, path: str, is_profile: bool) -> None:
        """Raises AprofError if writing to `path` would destroy the program or what it is given."""
        replaces_file = os.path.isfile(path)  # a device or a pipe is only written to
        if replaces_file and self.form == "script" and is_same_file(path, self.target):
            refuse_to_replace(path, "it is the program")
        # As in `data.csv`, `--input=data.csv` and `-idata.csv`.
        given = [*self.arguments, *(word.partition("=")[2] for word in self.arguments)]
        given += (word[2:] for word in self.arguments if word.startswith("-"))
        if replaces_file and not is_profile and any(is_same_file(path, name) for name in given):
            refuse_to_replace(path, "it is one of the program's arguments")

    @property
    def home(self) -> str | None:
        """The program's own package or path, which is in scope even if it is installed as a library."""
        if self.form == "command":
            return None
        path = absolute(self.target)
        package = self.target.partition(".")[0] if self.form == "module" else console_script_package(path)
        return None if package in SERVERS else package or path

    @property
    def starter(self) -> str | None:
        """The console script that starts the program, if there is one. It is never in scope."""
        path = absolute(self.target)
        return path if self.form == "script" and console_script_package(path) else None

    def found_on_path(self) -> "Program":
        """Looks a bare name up on PATH, as in `aprof gunicorn`, unless there is such a file here."""
        name = self.target
        is_here = os.path.isfile(name) or any(os.path.isfile(f"{name}/__main__.py{c}") for c in ("", "c"))
        if self.form != "script" or os.sep in name or is_here:
            return self
        from shutil import which  # slow to import, and most programs are given by their path

        path = which(name)
        if path and not is_python_script(path):
            raise OptionError(
                f"{path} is not a Python script. Run it with APROF_CONTROL=1 in its environment instead."
            )
        return self._replace(target=path or name)


def absolute(path: str) -> str:
    """Returns a script's path as Python puts it in `__file__`: unlike `abspath`, it keeps any `..`."""
    return os.getcwd() if path == "." else os.path.join(os.getcwd(), path)
