"""The commands that act on a running process and its workers."""

import contextlib
import sys
import time
from typing import Any

import click

from ..deploy.process_tree import ProcessTree, Replies
from ..output import deliver
from ..reports.live import LiveTable
from ..runtime.counting.recording import MAX_SECONDS
from ..runtime.errors import ControlError
from ..runtime.files import check_writable
from . import options
from .options import Values, option
from .streams import OutputError

_pid = click.argument("pid", type=click.IntRange(1, 2**31))


def _state(reply: dict[str, Any]) -> str:
    return ("on" if reply.get("on") else "off") + (
        "" if reply.get("control") else " (not opted in to control)"
    )


def _switch(pid: int, command: str, **request: object) -> None:
    with contextlib.closing(ProcessTree(pid)) as tree:
        for line in tree.describe_replies(tree.ask(command, **request), _state):
            click.echo(line)


def _show_progress(line: str) -> None:
    with contextlib.suppress(OutputError, BrokenPipeError):  # not worth losing the profile for
        click.echo(line, err=True)


def _check_native(values: Values) -> None:
    """The default may fall back to what an older process can count. An explicit --native may not."""
    if values["native"]:
        with contextlib.closing(ProcessTree(values["pid"])) as tree:
            for pid, (reply, _) in tree.ask("status").items():
                if "on" in reply and not reply.get("knows_native"):
                    raise ControlError(f"process {pid} runs an aprof without --native. Upgrade it there.")


def _check_holders(pid: int) -> None:
    with contextlib.closing(ProcessTree(pid)) as tree:
        for number, (reply, _) in tree.ask("status").items():
            if not reply.get("knows_holders"):
                raise ControlError(
                    f"process {number} runs an aprof that cannot walk its heap. Upgrade it there."
                )


def _recording_request(values: Values) -> Values:
    depth, threads, timeline, heap_at_gc, native = options.recording_of(values)
    return {
        "stack": depth,
        "threads": threads,
        "timeline": timeline or None,
        "heap_at_gc": heap_at_gc,
        "native": native,
    }


def _deliver(tree: ProcessTree, replies: Replies, values: Values) -> None:
    for line in tree.describe_replies(replies, lambda reply: "answered"):
        _show_progress(line)
    deliver(tree.profile_of(replies), options.view_of(values), values["output"], sys.stdout)


def record_for(values: Values, command: str, **request: object) -> None:
    options.view_of(values)
    if values["output"]:
        check_writable(values["output"])
    with contextlib.closing(ProcessTree(values["pid"])) as tree:
        if request.get("holders") or request.get("leaks"):
            tree.allow_for_walks()
        count = len(tree.ask(command, seconds=values["seconds"], processes=len(tree), **request))
        processes = f"{count} process{'es' * (count > 1)}"
        with contextlib.suppress(KeyboardInterrupt):
            _show_progress(f"Recording {processes} for {values['seconds']:g} s; Ctrl-C ends early.")
            tree.follow(values["seconds"])
        _deliver(tree, tree.finish(), values)


@click.command(params=[*options.recording_options()])
@_pid
def start(**values: Any) -> None:
    """Switch counting on in a process and its workers."""
    _check_native(values)
    _switch(values["pid"], "start", **_recording_request(values))


@click.command()
@_pid
def stop(pid: int) -> None:
    """Switch counting off. The counts stay, for `dump`."""
    _switch(pid, "stop")


@click.command()
@_pid
def reset(pid: int) -> None:
    """Forget what has been counted."""
    _switch(pid, "reset")


@click.command()
@_pid
def status(pid: int) -> None:
    """Say whether a process and each of its workers is counting."""
    _switch(pid, "status")


@click.command(params=[options.output_option(), *options.view_options()])
@_pid
def dump(**values: Any) -> None:
    """Fetch what has been counted, and leave the process as it is."""
    options.view_of(values)
    if values["holders"]:
        _check_holders(values["pid"])
    with contextlib.closing(ProcessTree(values["pid"])) as tree:
        replies = tree.ask_in_turn("dump", holders=True) if values["holders"] else tree.ask("dump")
        if not any(reply.get("was_on") for reply, _ in replies.values()):
            raise ControlError(f"process {values['pid']} has never counted. Use `start` first, or `record`.")
        _deliver(tree, replies, values)


@click.command(
    params=[
        option("--seconds", type=options.SECONDS, default=30, help="How long to record for."),
        options.output_option(),
        *options.recording_options(),
        *options.view_options(),
    ]
)
@_pid
def record(**values: Any) -> None:
    """Count for a while in a process and its workers, and fetch one profile."""
    _check_native(values)
    if values["holders"]:
        _check_holders(values["pid"])
    record_for(
        values, "record", holders=values["holders"], leaks=values["leaks"], **_recording_request(values)
    )


_OTHER_REPORTS = ("live", "peak", "tree", "leaks", "gc", "imports")


@click.command(
    params=[
        options.output_option(),
        *(one for one in options.view_options() if one.name not in _OTHER_REPORTS),
    ]
)
@_pid
def heap(**values: Any) -> None:
    """Show who holds the memory of a process and its workers. Counting need not be on."""
    values["holders"] = True
    options.view_of(values)
    if values["output"]:
        check_writable(values["output"])
    _check_holders(values["pid"])
    with contextlib.closing(ProcessTree(values["pid"])) as tree:
        _deliver(tree, tree.ask_in_turn("heap"), values)


@click.command(
    params=[
        option("--interval", type=options.SECONDS, default=1, help="Seconds between updates."),
        option("--seconds", type=options.SECONDS, default=MAX_SECONDS, help="Stop after this long."),
        options.native_option(),
        *options.selection_options(),
    ]
)
@_pid
def top(interval: float, seconds: float, **values: Any) -> None:
    """Show a live table of what a process allocates, until Ctrl-C."""
    view = options.view_of(values)
    _check_native(values)
    with contextlib.closing(ProcessTree(values["pid"])) as tree, contextlib.suppress(KeyboardInterrupt):
        tree.ask("record", seconds=seconds, threads=bool(view.thread), native=values["native"] is not False)
        table, deadline = LiveTable(view, sys.stdout, in_place=True), time.monotonic() + seconds
        while (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(interval, remaining))
            table.update(tree.profile_of(tree.ask("read")))
