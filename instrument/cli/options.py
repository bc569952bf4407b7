"""The options that commands share, and the views and recordings that they stand for."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import click
from click.core import ParameterSource

from ..analysis.combinations import conflicts
from ..analysis.dimensions import DIMENSIONS
from ..analysis.view import FORMATS, SECTIONS, View
from ..reports.output import check_destination
from ..runtime.counting import recording
from ..runtime.counting.patterns import Scope, patterns
from ..runtime.counting.recording import Recording
from ..runtime.system.errors import OptionError

Values = dict[str, Any]
_GROUPINGS = tuple(DIMENSIONS)
_GROUPINGS_TEXT = f"{', '.join(_GROUPINGS)} or label:KEY"


class Checked(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Uses the same check, and so the same message, as the Python API."""

    def __init__(self, name: str, check: Callable[[Any], object]) -> None:
        self.name, self._check = name, check

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._check(value)
        except OptionError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        if self._check is _grouping:
            return click.Choice(_GROUPINGS).shell_complete(ctx, param, incomplete)
        if self._check is recording.stack_depth:
            return click.Choice(["all"]).shell_complete(ctx, param, incomplete)
        return click.Path().shell_complete(ctx, param, incomplete) if self.name == "file" else []

    def split_envvar_value(self, rv: str) -> list[str]:
        return [item.strip() for item in rv.split(",") if item.strip()]


def _text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise OptionError(f"expected a name or a path, not {value!r}.")
    return value


def _grouping(value: object) -> str:
    if value not in _GROUPINGS and not str(value).startswith("label:"):
        raise OptionError(f"choose {_GROUPINGS_TEXT}, not {value!r}.")
    return str(value)


SECONDS = Checked("seconds", recording.seconds)


def option(*names: str, **settings: Any) -> click.Option:
    return click.Option(names, **settings)


def flag(name: str, help: str) -> click.Option:
    return option(name, is_flag=True, help=help)


def repeated(name: str, metavar: str, help: str) -> click.Option:
    return option(name, multiple=True, type=Checked(metavar, _text), help=help)


def output_option(
    help: str = "Write to FILE, or - for stdout: the profile itself, unless --format is given.",
) -> click.Option:
    return option("-o", "--output", type=Checked("file", _text), help=help)


def scope_options() -> list[click.Option]:
    return [
        repeated("--include", "pkg", "Also profile this package or path."),
        repeated("--exclude", "pkg", "Leave out this package or path."),
        flag("--all", "Profile libraries and the standard library too."),
    ]


def native_option() -> click.Option:
    """Its value is None unless the user gives one, so that a running process's own --no-native can stand."""
    return option(
        "--native/--no-native", default=None, help="Count C libraries' memory too (the default), or not."
    )


def stack_option(default: int | None = None) -> click.Option:
    help = f"Record N frames per allocation{f' ({default} by default)' if default else ''}, or `all`."
    return option("--stack", type=Checked("n", recording.stack_depth), default=default, help=help)


def recording_options() -> list[click.Option]:
    return [
        native_option(),
        stack_option(),
        flag("--threads", "Keep threads apart."),
        option(
            "--timeline",
            type=Checked("ms", recording.timeline_step),
            help="Keep totals every MS milliseconds.",
        ),
        flag("--heap-at-gc", "Note what is alive after each full collection."),
    ]


def selection_options() -> list[click.Option]:
    return [
        option("--top", type=click.IntRange(min=0), metavar="N", help="Lines to show; 0 for all."),
        option("--by", type=Checked("what", _grouping), help=f"{_GROUPINGS_TEXT}."),
        option(
            "--sort",
            type=click.Choice(["bytes", "count", "stack"]),
            default="bytes",
            help="What to order by.",
        ),
        flag("--imports", "Expand what imports allocated."),
        flag("--live", "Show what was still alive at the end."),
        flag("--peak", "Show what was alive at the heap's high-water mark."),
        repeated("--module", "name", "Only this module or package. Globs work in all filters."),
        repeated("--function", "name", "Only this function."),
        repeated("--type", "name", "Only this type."),
        repeated("--label", "key=value", "Only what has this label."),
        repeated("--thread", "name", "Only this thread."),
        option("--process", type=click.IntRange(min=1), metavar="PID", help="Only this process of several."),
        flag("--exact", "Show bytes in full, as when the output is piped."),
    ]


def view_options() -> list[click.Option]:
    return [
        option("--format", type=click.Choice(FORMATS), metavar="FORMAT", help=f"{', '.join(FORMATS)}."),
        *selection_options(),
        flag("--tree", "Show a call tree."),
        flag("--all-frames", "With --tree or --sort stack, do not fold the frames of libraries."),
        flag("--holders", "Show who keeps memory alive."),
        flag("--leaks", "Show what keeps growing, who holds it, and where it was made."),
        flag("--gc", "Show collector pauses, and the sites behind them."),
        flag("--notes", "List everything that is left out or approximate."),
        flag("--no-source", "Keep source text out of the output."),
    ]


def _at_most_one(values: Values, names: Iterable[str]) -> str | None:
    given = [name for name in names if values.get(name) is True]
    if len(given) > 1:
        raise OptionError(f"--{given[0]} and --{given[1]} are different reports. Choose one.")
    return given[0] if given else None


def view_of(values: Values, command: str = "report") -> View:
    direct = {name: values[name] for name in View._fields if name in values}
    view = View(
        **direct,
        measure=_at_most_one(values, ("live", "peak")) or "allocated",
        section=_at_most_one(values, SECTIONS),
        source=not values.get("no_source"),
    )
    return checked(view, command)


def checked(view: View, command: str) -> View:
    """A default from the project or the environment gives way where it does not apply. A flag is refused."""
    context = click.get_current_context(silent=True)
    for field, message in conflicts(view, command):
        source = context and context.get_parameter_source(field)
        if source not in (ParameterSource.DEFAULT_MAP, ParameterSource.ENVIRONMENT):
            raise OptionError(message)
        view = view._replace(**{field: View._field_defaults[field]})
    return view


def is_given(name: str) -> bool:
    """Whether an option was typed. A default from elsewhere gives way where it does not apply."""
    context = click.get_current_context(silent=True)
    return context is not None and context.get_parameter_source(name) is ParameterSource.COMMANDLINE


def check_output(values: Values) -> None:
    """Finds out now what would keep the result from being delivered."""
    check_destination(values["output"], view_of(values), sys.stdout)


def scope_of(values: Values) -> Scope:
    return Scope(patterns(values["include"]), patterns(values["exclude"]), values["all"])


def recording_of(values: Values) -> Recording:
    """A view that needs something recorded turns it on."""
    needs_stacks = values.get("tree") or values.get("sort") == "stack"
    return Recording.checked(
        values.get("stack") or (16 if needs_stacks else None),
        values.get("threads") or values.get("thread") or values.get("by") == "thread",
        values.get("timeline"),
        values.get("heap_at_gc") or values.get("leaks"),
        values["native"] is not False,
    )
