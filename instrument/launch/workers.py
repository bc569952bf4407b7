"""Hands the launcher's settings to Python processes that are started afresh, not forked."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import shadowing
from ..runtime._core import unprofiled
from ..runtime.control.spool import Spool
from ..runtime.counting import lifecycle
from ..runtime.counting.patterns import Scope
from ..runtime.counting.recording import Recording
from ..runtime.errors import hide_own_frames
from . import cache, process
from .process import server, switch

VARIABLE = "APROF_PARENT"


class Inheritance(NamedTuple):
    spool: str
    scope: Scope
    recording: Recording
    enable: bool
    control: bool
    subprocesses: bool
    interval: float | None
    #: The parent's `sys.path[0]`, which multiprocessing gives to its workers.
    home: str


def publish(inheritance: Inheritance) -> None:
    if inheritance.subprocesses:
        os.environ[VARIABLE] = json.dumps(inheritance)
    else:  # multiprocessing passes it on; os.environ does not show it
        os.putenv(VARIABLE, json.dumps(inheritance))


def _is_multiprocessing_worker() -> bool:
    command = sys.orig_argv[sys.orig_argv.index("-c") + 1] if "-c" in sys.orig_argv[:-1] else ""
    return "multiprocessing.spawn import" in command or "multiprocessing.forkserver import" in command


def _script_with_probes(load_plainly: Callable[..., Any], *arguments: Any) -> Any:
    """A spawned worker loads the parent's script through runpy."""
    try:
        path = max(map(str, arguments), key=lambda word: word.endswith(".py"))  # its place varies
        found = load_plainly(*arguments)
        if not path.endswith(".py"):
            return found
        with open(path, "rb") as stream:
            code = cache.instrumented_code(stream.read(), path)
        return (code, *found[1:]) if isinstance(found, tuple) else code
    except BaseException as error:
        hide_own_frames(error)
        raise


@unprofiled
def join_parent() -> None:
    if VARIABLE not in os.environ:
        return
    spool, wanted, recording, *rest = json.loads(os.environ[VARIABLE])
    scope = Scope(tuple(wanted[0]), tuple(wanted[1]), wanted[2])
    inheritance = Inheritance(spool, scope, Recording(*recording), *rest)
    if _is_multiprocessing_worker():
        lifecycle.wrap_script_loading(_script_with_probes)
        shadowing.make_way_for_program(inheritance.home)
    elif not inheritance.subprocesses or any(
        "multiprocessing.resource_tracker" in word for word in sys.orig_argv
    ):
        return
    if not inheritance.subprocesses:
        del os.environ[VARIABLE]
        publish(inheritance)
    process.prepare_for_launch(scope, Scope(), inheritance.recording)
    Spool(spool, server, switch.snapshot, inheritance.interval).join()
    if inheritance.control:
        server.open()
    if inheritance.enable:
        switch.start()
