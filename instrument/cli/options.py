"""The options that commands share, and the views and recordings that they stand for."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
from click.core import ParameterSource

from ..analysis.combinations import conflicts
from ..analysis.dimensions import DIMENSIONS
from ..analysis.view import FORMATS, SECTIONS, View
from ..reports.output import check_destination
from ..runtime.counting import parameters
from ..runtime.counting.parameters import Parameters
from ..runtime.counting.patterns import Scope, patterns
from ..runtime.system.errors import OptionError
from ..runtime.system.spelling import suggestion

Values = dict[str, Any]
#: A value from one of these, [tool.aprof] or an APROF_ variable, gives way where it does not apply.
_SETTINGS = (ParameterSource.DEFAULT_MAP, ParameterSource.ENVIRONMENT)
#: How many frames to record for a report that needs stacks, if --stack does not say.
_DEFAULT_DEPTH = 16
_OUTPUT_HELP = "Write to FILE, or - for stdout: the profile itself, unless --format is given."


class Checked(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Uses the same check, and so the same message, as the Python API."""

    def __init__(self, name: str, check: Callable[[Any], object]) -> None:
        self.name, self._check = name, check

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._check(value)
        except OptionError as error:
            self.fail(str(error), param, ctx)

    def split_envvar_value(self, rv: str) -> list[str]:
        return [item.strip() for item in rv.split(",") if item.strip()]


class Choice(click.Choice):  # type: ignore[type-arg,unused-ignore]
    """A command may offer fewer `choices` than this accepts, so as to refuse the others with a reason."""

    def __init__(self, values: Sequence[str], help: str) -> None:
        super().__init__(values)
        self._accepted, self.help = values, help

    def get_metavar(self, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return f"[{'|'.join(self.choices)}]".replace("label", "label[:KEY]")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name, colon, key = value.partition(":")
        if name not in self._accepted or (colon and name != "label"):
            meant = suggestion(value, (one + colon + key if one == "label" else one for one in self.choices))
            self.fail(f"{value!r} is not one of {self.get_metavar(param, ctx)}.{meant}", param, ctx)
        return value


def _text(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise OptionError(f"expected a name or a path, not {value!r}.")
    return value


def option(*names: str, **settings: Any) -> click.Option:
    return click.Option(names, **settings)


def flag(name: str, help: str, **settings: Any) -> click.Option:
    return option(name, is_flag=True, help=help, **settings)


def number(name: str, help: str, least: int, most: int | None = None, **settings: Any) -> click.Option:
    return option(name, type=click.IntRange(least, most), help=help, **{"metavar": "N", **settings})


def duration(name: str, help: str, **settings: Any) -> click.Option:
    return option(name, type=Checked("seconds", parameters.seconds), help=help, **settings)


def repeated(name: str, metavar: str, help: str) -> click.Option:
    return option(name, multiple=True, type=Checked(metavar, _text), help=help)


def choice(name: str, values: Sequence[str], help: str, default: str | None = None) -> click.Option:
    return option(name, type=Choice(values, help), default=default, help=help)


def complete_file(ctx: click.Context, param: click.Parameter | None, incomplete: str) -> list[Any]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(incomplete, type="file")]


def output_option(help: str = _OUTPUT_HELP) -> click.Option:
    return option("-o", "--output", type=Checked("file", _text), shell_complete=complete_file, help=help)


def scope_options() -> list[click.Option]:
    return [
        repeated("--include", "pkg", "Also show the lines of this package or path, beside your own code."),
        repeated("--exclude", "pkg", "Charge this package or path to the lines that call it."),
        flag("--all", "Show the lines of all libraries, and of the standard library."),
    ]


def native_option() -> click.Option:
    """Its value is None unless the user gives one, so that a running process's own --no-native can stand."""
    help = "Count what C libraries get from malloc too (the default), or not."
    return option("--native/--no-native", default=None, help=help)


def stack_option(default: str | None = None) -> click.Option:
    help = (
        "Record callers: `sampled` for whole stacks of a sample of the bytes, or for each allocation N "
        f"frames or `all`. The default is {default or 'none'}."
    )
    depth, complete = Checked("n", parameters.stack_depth), click.Choice(["sampled", "all"]).shell_complete
    return option("--stack", type=depth, default=default, shell_complete=complete, help=help)


def recording_options() -> list[click.Option]:
    step = Checked("ms", parameters.timeline_step)
    return [
        native_option(),
        stack_option(),
        flag("--threads", "Record which thread made each allocation."),
        option("--timeline", type=step, help="Record each line's totals every MS milliseconds."),
        flag("--heap-at-gc", "Record what is alive after each full garbage collection."),
    ]


def selection_options() -> list[click.Option]:
    return [
        number("--top", "List only the first N; 0 for all.", least=0),
        choice("--by", tuple(DIMENSIONS), "Show one sum for each of these."),
        choice("--sort", ("bytes", "count", "stack"), "Order by size (the default), or by number.", "bytes"),
        flag("--imports", "Show what importing each package keeps, and list what imports allocated."),
        flag("--live", "Show what was still alive at the end."),
        flag("--peak", "Show what was in memory when the footprint was largest."),
        repeated("--module", "name", "Only this module or package. Filters can repeat, and take globs."),
        repeated("--function", "name", "Only this function."),
        repeated("--type", "name", "Only objects of this type."),
        repeated("--label", "key=value", "Only what ran under this label, such as route=/orders."),
        repeated("--thread", "name", "Only this thread."),
        number("--process", "Only this process of several.", least=1, metavar="PID"),
        exact_option(),
    ]


def exact_option() -> click.Option:
    return flag("--exact", "Show sizes in whole bytes, as when the output is piped.")


def view_options() -> list[click.Option]:
    return [
        choice("--format", FORMATS, "Write a report or an export in this format."),
        *selection_options(),
        flag("--tree", "Show a call tree, with callers above the functions that they call."),
        flag(
            "--all-frames", "Where callers are shown, list each frame of a library instead of folding them."
        ),
        flag("--holders", "Show which variables and attributes keep memory alive."),
        flag("--leaks", "Show what keeps growing, who holds it, and where it was made."),
        flag("--gc", "Show the garbage collector's pauses, and the lines that cause them."),
        flag("--notes", "List everything that is left out or approximate."),
        flag("--no-source", "Keep source text out of the output."),
    ]


def _at_most_one(values: Values, names: Iterable[str]) -> str | None:
    given = [name for name in names if values.get(name) is True]
    given = list(filter(is_given, given)) or given
    if len(given) > 1:
        raise OptionError(f"--{given[0]} and --{given[1]} are different reports. Choose one.")
    return given[0] if given else None


def view_of(values: Values, command: str = "report") -> View:
    direct = {name: values[name] for name in View._fields if name in values}
    measure, section = _at_most_one(values, ("live", "peak")) or "allocated", _at_most_one(values, SECTIONS)
    view = View(**direct, measure=measure, section=section, source=not values.get("no_source"))
    return checked(view, command)


def checked(view: View, command: str) -> View:
    """Refuses options that do not go together, unless one is only a default. That one is then dropped."""
    while conflict := next(conflicts(view, command), None):
        flags = {"measure": view.measure, "section": view.section or ""}
        defaults = [field for field in conflict.fields if _source(flags.get(field, field)) in _SETTINGS]
        if not defaults:
            raise OptionError(conflict.message)
        view = view._replace(**{defaults[0]: View._field_defaults[defaults[0]]})
    return view


def _source(name: str) -> ParameterSource | None:
    context = click.get_current_context(silent=True)
    return context.get_parameter_source(name) if context else None


def is_given(name: str) -> bool:
    """Whether an option was typed on the command line."""
    return _source(name) is ParameterSource.COMMANDLINE


def check_output(values: Values) -> None:
    """Raises now, before any waiting, if the result could not be written."""
    check_destination(values["output"], view_of(values), sys.stdout)


def scope_of(values: Values) -> Scope:
    return Scope(patterns(values["include"]), patterns(values["exclude"]), values["all"])


def recording_of(values: Values) -> Parameters:
    """Returns what to record, including what the chosen report needs."""
    needs_stacks = values.get("tree") or values.get("sort") == "stack"
    is_page = values.get("format") == "html"
    return Parameters.checked(
        values.get("stack") or (_DEFAULT_DEPTH if needs_stacks else parameters.SAMPLED if is_page else None),
        values.get("threads") or values.get("thread") or values.get("by") == "thread",
        values.get("timeline"),
        values.get("heap_at_gc") or values.get("leaks"),
        values["native"] is not False,
    )
