"""Hands the launcher's settings to Python processes that are started afresh, not forked."""

import json
import os
import runpy
import sys
from typing import Any, NamedTuple

from instrument.launch import cache, preparation
from runtime._core import unprofiled
from runtime.control import server
from runtime.errors import hide_own_frames
from runtime.following import Family
from runtime.recording import Recording
from runtime.scope import Scope
from runtime.switch import switch

VARIABLE = "APROF_PARENT"


class Inheritance(NamedTuple):
    spool: str
    scope: Scope
    recording: Recording
    enable: bool
    control: bool
    subprocesses: bool
    interval: float | None


def publish(inheritance: Inheritance) -> None:
    if inheritance.subprocesses:
        os.environ[VARIABLE] = json.dumps(inheritance)
    else:  # multiprocessing passes it on; os.environ does not show it
        os.putenv(VARIABLE, json.dumps(inheritance))


def _is_multiprocessing_worker() -> bool:
    command = sys.orig_argv[sys.orig_argv.index("-c") + 1] if "-c" in sys.orig_argv[:-1] else ""
    return "multiprocessing.spawn import" in command or "multiprocessing.forkserver import" in command


def _instrument_main_script() -> None:
    """A spawned worker loads the parent's script through runpy, which bypasses import hooks."""
    plain = runpy._get_code_from_file  # type: ignore[attr-defined]

    @unprofiled
    def with_probes(*arguments: Any) -> Any:
        try:
            path = max(map(str, arguments), key=lambda word: word.endswith(".py"))  # its place varies
            found = plain(*arguments)
            if not path.endswith(".py"):
                return found
            with open(path, "rb") as stream:
                code = cache.instrumented_code(stream.read(), path)
            return (code, *found[1:]) if isinstance(found, tuple) else code
        except BaseException as error:
            hide_own_frames(error)
            raise

    runpy._get_code_from_file = with_probes  # type: ignore[attr-defined]


@unprofiled
def join_parent() -> None:
    if VARIABLE not in os.environ:
        return
    spool, wanted, recording, *rest = json.loads(os.environ[VARIABLE])
    scope = Scope(tuple(wanted[0]), tuple(wanted[1]), wanted[2])
    inheritance = Inheritance(spool, scope, Recording(*recording), *rest)
    if _is_multiprocessing_worker():
        _instrument_main_script()
    elif not inheritance.subprocesses or any(
        "multiprocessing.resource_tracker" in word for word in sys.orig_argv
    ):
        return
    if not inheritance.subprocesses:
        del os.environ[VARIABLE]
        publish(inheritance)
    switch.recording = inheritance.recording
    preparation.prepare_for_launch(scope, Scope())
    Family(spool, switch.snapshot, inheritance.interval).join()
    if inheritance.control:
        server.open()
    if inheritance.enable:
        switch.start()
