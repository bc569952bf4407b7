"""The plugin's options: from the command line, or else from `[tool.aprof.pytest]` in pyproject.toml."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pytest

from .. import project_file
from ..runtime.counting.parameters import percentage
from ..runtime.counting.patterns import Scope, patterns
from ..runtime.system.errors import OptionError
from .budgets import Budget


class PluginSettings(NamedTuple):
    summary: bool = False
    output: str | None = None
    baseline: str | None = None
    update: bool = False
    tolerance: float = 0
    counts_only: bool = False
    allow_new: bool = False
    noise: bool = False
    #: How many processes an update runs the tests in: its own, one in reverse order, and one more hash seed.
    runs: int = 3
    warmup: int = 0
    include: tuple[str, ...] = ()
    #: Globs of the tests that the baseline leaves out.
    ignore: tuple[str, ...] = ()
    #: The keywords of the `allocations` marker, for every test.
    budget: dict[str, Any] = {}  # noqa: RUF012 - it is never changed

    @property
    def scope(self) -> Scope:
        return Scope(patterns(self.include))

    @property
    def measures_every_test(self) -> bool:
        return bool(self.summary or self.output or self.baseline or self.budget)


def _of_type(kind: type, wanted: str, allows: Callable[[Any], bool] = lambda _: True) -> Callable[[Any], Any]:
    def checked(value: Any) -> Any:
        if type(value) is not kind or not allows(value):
            raise OptionError(f"give {wanted}, not {value!r}.")
        return tuple(value) if isinstance(value, list) else value

    return checked


def _tolerance(value: Any) -> float:
    """Requires the percent sign, since 0.05 could as well mean 5%."""
    if not str(value).strip().endswith("%") and str(value) != "0":
        raise OptionError(f"give a percentage such as 5%, not {value!r}.")
    return percentage(value)


_FLAG, _PATH = _of_type(bool, "true or false"), _of_type(str, "a path")
_TEXTS = _of_type(list, "a list of strings", lambda items: all(type(item) is str for item in items))
_CHECKS: project_file.Checks = {
    **dict.fromkeys(("summary", "counts_only", "allow_new", "noise"), _FLAG),
    "output": _PATH,
    "baseline": _PATH,
    "tolerance": _tolerance,
    "runs": _of_type(int, "a whole number, 1 or more", lambda number: number >= 1),
    "warmup": _of_type(int, "a whole number, zero or more", lambda number: number >= 0),
    "include": _TEXTS,
    "ignore": _TEXTS,
    "budget": _of_type(dict, "a table of limits", lambda limits: bool(Budget.of(limits))),
}
_ONLY_FOR_BASELINES = ("update", "tolerance", "counts_only", "allow_new", "noise", "runs")


def settings_of(config: pytest.Config, file: project_file.ProjectFile | None) -> PluginSettings:
    values: dict[str, Any] = {}
    if file and file.pytest:
        where = f"[tool.aprof.pytest] in {file.path}"
        values = project_file.checked(file.pytest, _CHECKS, file.path.parent, where)
    given = {name: config.getoption(f"aprof_{name}", None) for name in _CHECKS}
    given = {name: value for name, value in given.items() if value not in (None, [])}
    values |= project_file.checked(given, _CHECKS, config.invocation_params.dir, "an --aprof option")
    values["summary"] = config.getoption("aprof") or values.get("summary", False)
    if config.getoption("aprof_update"):
        values["update"] = given["update"] = True
    if not values.get("baseline") and (needless := [name for name in _ONLY_FOR_BASELINES if name in given]):
        raise OptionError(f"--aprof-{needless[0].replace('_', '-')} needs --aprof-baseline FILE.")
    return PluginSettings(**values)
