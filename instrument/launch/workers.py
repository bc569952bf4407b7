"""Has a Python process that was started afresh join the launched program that started it."""

import os
import sys
from collections.abc import Callable
from typing import Any

from ..bootstrap import shadowing
from ..rewriting import cache
from ..runtime._core import claim_growth, spare_thread, unprofiled
from ..runtime.counting import lifecycle
from ..runtime.counting.children import Command
from ..runtime.counting.patterns import Scope
from ..runtime.processes.scan import Role
from ..runtime.processes.spool_writer import SpoolWriter
from ..runtime.system.errors import hide_own_frames
from . import process
from .coordinator import Coordinator
from .counting_run import CountingRun
from .process import server, switch
from .run_settings import VARIABLE, RunSettings


def _script_with_probes(load_plainly: Callable[..., Any], *arguments: Any) -> Any:
    """Instruments the parent's script, which a spawned worker loads through runpy and not by an import."""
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


def give_script_probes() -> None:
    lifecycle.wrap_script_loading(_script_with_probes)


@unprofiled
def join_parent() -> None:
    settings, command = RunSettings.from_json(os.environ[VARIABLE]), Command(tuple(sys.orig_argv))
    if not settings.subprocesses:  # children still inherit it, but the program does not see it
        os.putenv(VARIABLE, os.environ.pop(VARIABLE))
    if not command.runs_program:
        return
    if not command.is_worker and not settings.subprocesses:
        SpoolWriter(settings.spool).announce(settings.first, Role.NOT_ASKED)
        return
    if command.is_worker:
        give_script_probes()
        shadowing.make_way_for_program(settings.home)
    spare_thread()
    process.prepare_for_launch(settings.defaults.scope, Scope(), settings.defaults.recording)
    coordinator = Coordinator(settings, run := CountingRun(settings))
    coordinator.install()
    coordinator.join(Role.FORK_SERVER if command.is_fork_server else Role.SPAWNED, bool(settings.counting))
    if settings.control:
        server.open()
    claim_growth()
    if settings.counting:
        switch.start(*settings.counting)
    if not command.is_fork_server:
        run.begin()
