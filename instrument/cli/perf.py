"""The command that runs a program under Linux perf."""

import sys
from typing import Any

import click

from ..integrations.perf import record
from ..reports.output import deliver
from . import options
from .run import NO_VIEWS_OF_MEMORY, ProgramCommand, refuse_views_of_memory, required_program


def _perf(**values: Any) -> None:
    refuse_views_of_memory(values)
    program, view = required_program(values), options.view_of(values)
    if values["output"]:
        program.check_output(values["output"], is_profile=view.format is None)
    profile, status = record(program, values["event"], values["frequency"], values["regions"])
    if profile.stack_depth > 1 and view.format in (None, "text") and not (view.by or view.section):
        view = view._replace(section="tree")
    deliver(profile, view._replace(notes=True), values["output"], sys.stderr)
    sys.exit(status)


perf = ProgramCommand(
    "perf",
    _perf,
    [
        options.output_option(),
        options.option("--event", default="cpu-clock", help="The perf event to sample."),
        options.option("--frequency", type=click.IntRange(1, 100_000), default=999, help="Samples a second."),
        options.flag("--regions", "Record only inside `with perf_region():`."),
        *options.view_options(),
    ],
    "Run a program under Linux perf, with Python names beside C symbols (Python 3.12 and later).\n\n"
    + NO_VIEWS_OF_MEMORY,
)
