"""Runs a program under the profiler, the sampler or the tracer, and delivers the profile at its exit."""

import os
import sys
from _thread import RLock
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from .. import shadowing
from ..output import deliver
from ..reports.view import View
from ..runtime._core import unprofiled
from ..runtime.control.background import background
from ..runtime.control.spool import Spool, new_spool
from ..runtime.counting.annotators import Annotator
from ..runtime.counting.measurements import Measurement
from ..runtime.counting.patterns import Scope
from ..runtime.counting.recording import Recording
from ..runtime.counting.sampling import Sampler
from ..runtime.counting.tracing import Tracer
from ..runtime.errors import AprofError, warn
from ..runtime.files import check_writable
from ..runtime.model.profile import Profile
from . import process, program, workers
from .process import server, switch
from .target import Program

WATCH_SECONDS = 1.0


class Launch(NamedTuple):
    program: Program
    view: View
    output: str | None = None
    scope: Scope = Scope()
    recording: Recording = Recording()
    enable: bool = False
    control: bool = False
    subprocesses: bool = False
    interval: float | None = None
    watch: bool = False
    #: For `sample`, which needs no probes: the interval in milliseconds, and whether to weigh by CPU time.
    sampling: tuple[float, bool] | None = None
    traces: bool = False
    annotators: Sequence[Annotator] = ()


class _Session:
    def __init__(self, launch: Launch, scope: Scope) -> None:
        self._launch = launch
        self._output = launch.output and os.path.abspath(launch.output)  # the program may change directory
        self._measurement: Measurement | None = None
        self._driver: Tracer | None = None
        self._lock = RLock()
        self._finished = self._has_warned = False
        spool = new_spool()
        self._spool = Spool(spool, server, self._read, launch.interval, self._restart_measurement)
        self._spool.lead(self._finish)
        if not launch.sampling and not launch.traces:
            options = (launch.enable, launch.control, launch.subprocesses, launch.interval)
            workers.publish(workers.Inheritance(spool, scope, launch.recording, *options, home=sys.path[0]))

    def begin(self) -> None:
        launch = self._launch
        if launch.control:
            server.open()
        if launch.interval:
            background.every(launch.interval, self._save_progress)
        if launch.watch:
            from ..reports.live import LiveTable

            table = LiveTable(launch.view, sys.stderr, in_place=False)
            background.every(
                WATCH_SECONDS, lambda: table.update(self._spool.gather(self._read(), final=False))
            )
        if launch.enable:
            switch.start()
        if launch.sampling:
            self._measurement = Sampler(*launch.sampling)
        if launch.traces:
            self._measurement = Tracer(switch, Scope(), launch.annotators)
        elif launch.annotators:  # only to drive them: the profile is the sampler's, or the allocations
            self._driver = Tracer(switch, Scope(), launch.annotators)

    def _restart_measurement(self) -> None:
        if self._measurement:
            self._measurement.finish()
            sampling = self._launch.sampling
            self._measurement = (
                Sampler(*sampling) if sampling else Tracer(switch, Scope(), self._launch.annotators)
            )

    def _read(self) -> Profile:
        return self._measurement.read() if self._measurement else switch.snapshot()

    def _deliver(self, profile: Profile) -> None:
        named = replace(profile, command=" ".join(self._launch.program.words))
        deliver(named, self._launch.view, self._output, sys.__stderr__)

    def _save_progress(self) -> None:
        with self._lock:
            try:
                if not self._finished:
                    self._deliver(self._spool.gather(self._read(), final=False))
            except AprofError as error:
                if not self._has_warned:
                    warn(f"{error} The program goes on, and each interval tries again.")
                self._has_warned = True

    def _finish(self) -> None:
        with self._lock:
            if self._finished:
                return
            self._finished = True
        if self._driver:
            self._driver.finish()
        own = self._measurement.finish() if self._measurement else self._stop_counting()
        profile = self._spool.gather(own, final=True)
        try:
            if profile.rows or switch.was_ever_on or self._measurement:
                _flush_programs_output()
                self._deliver(profile)
                for note in profile.notes if self._output else ():
                    if note.is_incomplete:
                        warn(note.text)
            else:
                warn("nothing was counted. Run with --enable, or call aprof_start() in the program.")
        except AprofError as error:
            if not self._has_warned:
                warn(str(error))
            self._rescue(profile)
        except (OSError, ValueError) as error:
            warn(f"the report could not be printed: {error}. Save the profile with -o.")
        self._spool.remove_spool()

    def _stop_counting(self) -> Profile:
        switch.close_all()
        return switch.snapshot()

    def _rescue(self, profile: Profile) -> None:
        """A long run is not lost because its destination went away."""
        path = f"{new_spool()}.aprof"
        try:
            (profile if self._launch.view.source else profile.without_sources()).save(path)
        except AprofError:
            return
        warn(f"the profile is in {path} instead.")


def _flush_programs_output() -> None:
    """So that the report comes after it when both streams go to one place."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:  # Python will meet and report the same error at exit
            continue


@unprofiled
def launch_program(launch: Launch) -> None:
    try:
        if launch.output:
            check_writable(launch.output)
        program.set_path_and_arguments(launch.program)
        shadowing.make_way_for_program()
        with_probes = not launch.sampling
        home = launch.program.home
        scope = launch.scope.widened(Scope((home,) if home else ()))
        if with_probes or launch.annotators:
            process.prepare_for_launch(scope, launch.scope, launch.recording)
        run = program.load(launch.program, with_probes)
        _Session(launch, scope).begin()
    except AprofError as error:
        warn(str(error))
        sys.exit(2)
    program.run_and_exit(run)
