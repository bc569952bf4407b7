"""The commands that switch a running process and its workers, and fetch what they have."""

import sys
from typing import Any

import click

from ..remote.process_tree import ProcessTree
from ..reports.output import deliver
from ..runtime.control.channel import Message
from ..runtime.system.errors import ControlError, OptionError, warn
from . import options, remote
from .command import command
from .options import Values
from .remote import pid_argument


def _state(reply: Message) -> str:
    state = "on" if reply.get("on") else "off"
    return state if reply.get("control") else f"{state} (not opted in to control)"


def _show_states(tree: ProcessTree) -> None:
    click.echo("\n".join(tree.describe(_state)))


def _deliver(tree: ProcessTree, values: Values) -> None:
    remote.show_progress("\n".join(tree.describe(lambda reply: "answered with its profile")))
    deliver(tree.profile(), options.view_of(values), values["output"], sys.stdout)


@command(*options.scope_options(), *options.recording_options())
@pid_argument
def start(**values: Any) -> None:
    """Switch counting on in a process, its workers, and those that it starts later."""
    _show_states(tree := ProcessTree(values["pid"]).tell("start", **remote.counting_request(values)))
    for note in remote.unmatched_notes(options.scope_of(values), tree.unmatched):
        warn(note.text)


@click.command()
@pid_argument
def stop(pid: int) -> None:
    """Switch counting off. The counts stay, for `dump`."""
    _show_states(ProcessTree(pid).tell("stop"))


@click.command()
@pid_argument
def reset(pid: int) -> None:
    """Forget what has been counted."""
    _show_states(ProcessTree(pid).fetch("reset"))


@click.command()
@pid_argument
def status(pid: int) -> None:
    """Say whether a process and each of its workers is counting."""
    _show_states(ProcessTree(pid).tell("status"))


@command(options.output_option(), *options.view_options())
@pid_argument
def dump(**values: Any) -> None:
    """Fetch what has been counted, also by workers that have exited, and leave the process as it is."""
    options.check_output(values)
    tree = ProcessTree(values["pid"]).fetch("dump", values["holders"])
    if not tree.has_counted:
        raise ControlError(f"process {values['pid']} has never counted. Use `start` first, or `record`.")
    _deliver(tree, values)


@command(
    options.duration("--every", "Walk this often, such as 10m, and say what keeps growing. Ctrl-C ends it."),
    options.duration("--seconds", "With --every, stop after this long, such as 2h."),
    options.output_option(),
    *options.view_options(),
)
@pid_argument
def heap(**values: Any) -> None:
    """Show who holds the memory of a process and its workers. Counting need not be on."""
    if values["every"]:
        # This loads the analysis of leaks and the reports, which `status`, `start` and `stop` do without.
        from .heap_rounds import walk_repeatedly

        return walk_repeatedly(values)
    for name in filter(options.is_given, ("seconds", "leaks")):
        raise OptionError(f"--{name} needs more than one walk. Add --every, as in --every 10m.")
    values |= {"holders": True, "leaks": False}
    options.check_output(values)
    _deliver(ProcessTree(values["pid"]).fetch("heap", holders=True), values)
