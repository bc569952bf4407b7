"""The commands that switch a running process and its workers, and fetch what they have."""

import sys
from typing import Any

import click

from ..remote.process_tree import ProcessTree, Replies
from ..reports.output import deliver
from ..runtime.control.channel import Message
from ..runtime.system.errors import ControlError, warn
from . import options, remote
from .help import GroupedCommand
from .options import Values
from .remote import pid_argument


def _state(reply: Message) -> str:
    return ("on" if reply.get("on") else "off") + (
        "" if reply.get("control") else " (not opted in to control)"
    )


def _show_states(tree: ProcessTree, replies: Replies) -> None:
    for line in tree.describe(replies, _state):
        click.echo(line)


def _deliver(tree: ProcessTree, replies: Replies, values: Values) -> None:
    for line in tree.describe(replies, lambda reply: "answered"):
        remote.show_progress(line)
    deliver(tree.profile_of(replies), options.view_of(values), values["output"], sys.stdout)


@click.command(cls=GroupedCommand, params=[*options.scope_options(), *options.recording_options()])
@pid_argument
def start(**values: Any) -> None:
    """Switch counting on in a process, its workers, and those that it starts later."""
    remote.check_abilities(values)
    tree = ProcessTree(values["pid"])
    replies = tree.tell("start", **remote.counting_request(values))
    _show_states(tree, replies)
    nowhere = set.intersection(*(set(reply.get("unmatched", ())) for reply, _ in replies.values()))
    for note in remote.unmatched_notes(options.scope_of(values), nowhere):
        warn(note.text)


@click.command()
@pid_argument
def stop(pid: int) -> None:
    """Switch counting off. The counts stay, for `dump`."""
    _show_states(tree := ProcessTree(pid), tree.tell("stop"))


@click.command()
@pid_argument
def reset(pid: int) -> None:
    """Forget what has been counted."""
    _show_states(tree := ProcessTree(pid), tree.fetch("reset"))


@click.command()
@pid_argument
def status(pid: int) -> None:
    """Say whether a process and each of its workers is counting."""
    _show_states(tree := ProcessTree(pid), tree.tell("status"))


@click.command(cls=GroupedCommand, params=[options.output_option(), *options.view_options()])
@pid_argument
def dump(**values: Any) -> None:
    """Fetch what has been counted, also by workers that have exited, and leave the process as it is."""
    options.check_output(values)
    remote.check_abilities(values)
    tree = ProcessTree(values["pid"])
    replies = tree.fetch_in_turn("dump", holders=True) if values["holders"] else tree.fetch("dump")
    if not any(reply.get("was_on") for reply, _ in replies.values()):
        raise ControlError(f"process {values['pid']} has never counted. Use `start` first, or `record`.")
    _deliver(tree, replies, values)


_OTHER_REPORTS = ("live", "peak", "tree", "leaks", "gc", "imports")


@click.command(
    cls=GroupedCommand,
    params=[
        options.output_option(),
        *(one for one in options.view_options() if one.name not in _OTHER_REPORTS),
    ],
)
@pid_argument
def heap(**values: Any) -> None:
    """Show who holds the memory of a process and its workers. Counting need not be on."""
    values["holders"] = True
    options.check_output(values)
    remote.check_abilities(values)
    tree = ProcessTree(values["pid"])
    _deliver(tree, tree.fetch_in_turn("heap"), values)
