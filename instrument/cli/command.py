"""A command that offers only the options that it acts on, and lists them by what they are for."""

from collections.abc import Callable
from typing import Any

import click

from ..analysis.combinations import NOT_OFFERED
from ..analysis.view import View
from ..runtime.system.errors import OptionError
from . import options

#: By the options' names. One that is not here comes last.
_PURPOSES = {
    "When to record": "pid seconds every keep",
    "What to count": "enable include exclude all native stack threads timeline heap_at_gc subprocesses",
    "Which report": (
        "explain live peak holders leaks gc tree timeline_report notes by sort top imports all_frames"
    ),
    "Filters": "module function type label thread process",
    "Output": "output format exact no_source",
    "While it runs": "control interval dump_at watch annotate marked",
}
#: So few options are read at a glance, and need no headings.
_FEW_OPTIONS = 10
#: These are added to an option's help where the value is offered.
_VALUE_HELP = {
    "--by site": "A site is one instruction of a line.",
    "--by label": "label:route gives the cost of one request.",
    "--sort stack": "`stack` adds to each line all that it calls.",
}


def _key(option: click.Option) -> str | None:
    """`--timeline` takes a step where it says what to record, and is a flag where it chooses a report."""
    return "timeline_report" if option.name == "timeline" and option.is_flag else option.name


class GroupedCommand(click.Command):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        #: What the command never acts on is in neither its help nor its completions.
        self._withdrawn = withdrawn = NOT_OFFERED.get(str(self.name), {})
        for one in self.params:
            if isinstance(one, click.Option):
                one.hidden = (name := one.opts[-1]) in withdrawn
                if isinstance(one.type, options.Choice):
                    one.type.choices = tuple(v for v in one.type.choices if f"{name} {v}" not in withdrawn)
                    explained = (_VALUE_HELP.get(f"{name} {value}") for value in one.type.choices)
                    one.help = " ".join(filter(None, (one.type.help, *explained)))
            elif one.type is click.STRING:
                one.type = click.Path(readable=False)  # checks nothing, and has the shell complete files

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses a withdrawn option that was typed. One from the project or the environment gives way."""
        remaining = click.Command.parse_args(self, ctx, args)
        if ctx.resilient_parsing:  # a half-typed line that the shell asks about is not checked
            return remaining
        for words, reason in self._withdrawn.items():
            name, _, refused = words.removeprefix("--").partition(" ")
            value = ctx.params.get(name)
            if value and reason and refused in ("", str(value).partition(":")[0]):
                if options.is_given(name):
                    raise OptionError(f"`{self.name}` takes no {words}: {reason}.")
                ctx.params[name] = View._field_defaults.get(name, False)
        return remaining

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        listed = (one for one in self.get_params(ctx) if isinstance(one, click.Option))
        records = {_key(one): record for one in listed if (record := one.get_help_record(ctx))}
        if len(records) <= _FEW_OPTIONS:
            super().format_options(ctx, formatter)
            return
        groups = {
            purpose: [records.pop(name) for name in names.split() if name in records]
            for purpose, names in _PURPOSES.items()
        }
        for purpose, lines in (groups | {"Other options": list(records.values())}).items():
            if lines:
                with formatter.section(purpose):
                    formatter.write_dl(lines, col_max=22)


def command(*params: click.Option) -> Callable[[Callable[..., Any]], GroupedCommand]:
    return click.command(cls=GroupedCommand, params=list(params))
