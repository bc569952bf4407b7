"""Runs a program under the profiler, the sampler or the tracer, and delivers the profile at its exit."""

import contextlib
import os
import sys
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..analysis.view import View
from ..bootstrap import shadowing
from ..reports.output import check_destination
from ..rewriting import preparation
from ..runtime._core import claim_growth, unprofiled
from ..runtime.control.background import background
from ..runtime.control.settings import Settings
from ..runtime.counting import lifecycle
from ..runtime.counting.annotators import Annotator
from ..runtime.counting.lifecycle import Exit
from ..runtime.counting.parameters import Parameters
from ..runtime.counting.patterns import Scope
from ..runtime.counting.sampling import Sampler
from ..runtime.counting.tracing import Tracer
from ..runtime.counting.with_block import Recorder
from ..runtime.platform.descriptors import standard_error
from ..runtime.platform.processes import Process
from ..runtime.processes.spool_writer import SpoolWriter
from ..runtime.profile import Profile
from ..runtime.system import debug
from ..runtime.system.errors import AprofError, warn
from ..runtime.system.files import check_writable
from ..runtime.system.text_stream import ErrorStream
from . import process, program
from .coordinator import Coordinator
from .counting_run import CountingRun
from .delivery import Delivery
from .dump_duty import DumpDuty
from .dumping import dump_path, stem_of
from .process import server, switch
from .run_settings import RunSettings
from .target import Program

WATCH_SECONDS = 1.0


class Launch(NamedTuple):
    program: Program
    view: View
    output: str | None = None
    scope: Scope = Scope()
    recording: Parameters = Parameters(native=True)
    enable: bool = False
    control: bool = False
    subprocesses: bool = False
    interval: float | None = None
    watch: bool = False
    #: Bytes of resident memory.
    dump_at: int | None = None
    #: For `sample`, which needs no probes: the interval in milliseconds, and whether to weigh by CPU time.
    sampling: tuple[float, bool] | None = None
    traces: bool = False
    annotators: Sequence[Annotator] = ()
    #: See `RunSettings.report`.
    report: tuple[str | None, str | None] = (None, None)

    @property
    def whole_scope(self) -> Scope:
        home, starter = self.program.home, self.program.starter
        # `-m package.module` runs that module under another name than its package's.
        own = (home, "__main__") if home and self.program.form == "module" else (home,) if home else ()
        return self.scope.widened(Scope(own, (starter,) if starter else ()))


class _TimingRun(CountingRun):
    """A run of the sampler or the call tracer."""

    has_journal = False

    def __init__(self, settings: RunSettings, launch: Launch) -> None:
        super().__init__(settings)
        self._launch = launch
        self._measurement: Recorder | None = None

    def begin(self) -> None:
        if self._measurement:  # the parent's, after a fork
            self._measurement.finish()
        sampling, annotators = self._launch.sampling, self._launch.annotators
        self._measurement = Sampler(*sampling) if sampling else Tracer(switch, Scope(), annotators)

    def read(self, is_final: bool) -> Profile:
        if not self._measurement:
            return Profile()
        if not is_final:
            return self._measurement.read()
        profile = self._measurement.finish()
        preparation.warn_of_unmatched_patterns()
        return profile


def _settings(launch: Launch, scope: Scope, home: str) -> RunSettings:
    output = launch.output and os.path.abspath(launch.output)
    counts = not (launch.sampling or launch.traces)
    if output and counts and Delivery(output, launch.view, "").saves_profile:
        spool = SpoolWriter.named_beside(output)
    else:
        spool = SpoolWriter.named_afresh(os.path.dirname(output or ""), ".")
    return RunSettings(
        spool=spool.path,
        first=Process.of(os.getpid()),
        defaults=Settings(scope, launch.recording),
        counting=Settings(recording=launch.recording) if launch.enable else None,
        control=launch.control,
        subprocesses=launch.subprocesses,
        interval=launch.interval,
        home=home,
        output=output,
        view=launch.view,
        command=launch.program.name,
        launched_ns=time.time_ns(),
        report=launch.report,
    )


def _begin(launch: Launch, scope: Scope, home: str) -> None:
    standard_error.keep()
    lifecycle.at(Exit.END_MEASUREMENTS, _flush_programs_output)
    settings = _settings(launch, scope, home)
    debug.log(f"launches the program, with the output {settings.output} and {settings.defaults}")
    run = _TimingRun(settings, launch) if launch.sampling or launch.traces else CountingRun(settings)
    coordinator, duty = Coordinator(settings, run), None
    if launch.dump_at:
        duty = DumpDuty.for_new_program(launch.dump_at, stem_of(launch.output), launch.view.source)
    coordinator.install()
    lifecycle.at(Exit.END_MEASUREMENTS, lambda: coordinator.note_failure(program.failure))
    coordinator.lead(expects_counts=not duty or launch.view != View(source=launch.view.source))
    lifecycle.at(
        Exit.DELIVER_PROFILE, lambda: program.deny_success() if coordinator.is_profile_lost else None
    )
    if launch.control:
        server.open()
    if launch.watch:
        from ..reports.sections.live import LiveTable

        table = LiveTable(launch.view, ErrorStream(), in_place=False)
        background.every(WATCH_SECONDS, lambda: table.update(coordinator.so_far()))
    if run.has_journal:
        coordinator.children.publish()
    claim_growth()
    if launch.enable:
        switch.start(recording=launch.recording)
    run.begin()
    coordinator.keep_first_walks()
    if duty:
        duty.watch(settings.command, coordinator.so_far)
    if launch.annotators and not launch.traces:  # only to drive them. It ends at exit
        Tracer(switch, Scope(), launch.annotators)


def _flush_programs_output() -> None:
    """Flushes what the program printed, so that the report follows it where both go to one place."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):  # Python will meet and report the same error at exit
            stream.flush()


def _check_outputs(launch: Launch) -> None:
    if launch.output:
        launch.program.check_output(launch.output, is_profile=launch.view.format is None)
        check_destination(launch.output, launch.view, sys.stdout)
    if launch.dump_at:
        check_writable(dump_path(stem_of(launch.output)))


@unprofiled
def attach(launch: Launch, home: str, is_measured: bool) -> None:
    """Measures a program that Python itself is about to run. Unless `is_measured`, it only sets defaults."""
    _check_outputs(launch)
    process.prepare_for_launch(launch.whole_scope, launch.scope, launch.recording)
    if is_measured:
        _begin(launch, launch.whole_scope, home)


@unprofiled
def launch_program(launch: Launch) -> None:
    try:
        _check_outputs(launch)
        program.set_path_and_arguments(launch.program)
        shadowing.make_way_for_program()
        with_probes = not launch.sampling
        scope = launch.whole_scope
        if with_probes or launch.annotators:
            process.prepare_for_launch(scope, launch.scope, launch.recording)
        run = program.load(launch.program, with_probes)
    except AprofError as error:
        warn(str(error))
        sys.exit(2)
    try:
        _begin(launch, scope, sys.path[0])
    except (AprofError, OSError) as error:
        warn(f"{str(error).rstrip('.')}. The program runs all the same, and is not measured.")
    program.run_and_exit(run)
