"""Obeys APROF_DUMP_AT in a process that has no launcher. It adds no probes, and keeps no spool."""

import os

from ..runtime._core import claim_growth
from ..runtime.processes.spool_writer import temporary_name
from ..runtime.system.errors import AprofError, OptionError, warn
from ..runtime.system.files import check_writable
from . import sizes
from .dump_duty import DumpDuty
from .dumping import dump_path, stem_of
from .process import switch


def begin(with_source: bool) -> None:
    try:
        limit = sizes.in_bytes(os.environ["APROF_DUMP_AT"])
    except OptionError as error:
        raise OptionError(f"APROF_DUMP_AT is not valid: {error} The program runs without it.") from None
    stem = stem_of(os.environ.get("APROF_OUTPUT"))
    try:
        check_writable(dump_path(stem))
    except AprofError:  # as in a container whose files are read-only
        wanted, stem = os.path.dirname(stem), os.path.join(os.path.dirname(temporary_name()), "aprof")
        remedy = "Set APROF_OUTPUT to a file in a directory that lasts."
        warn(f"{wanted} cannot be written to, so a dump will go to {os.path.dirname(stem)}. {remedy}")
    DumpDuty.for_new_program(limit, stem, with_source).watch()
    if not switch.is_on:
        claim_growth()
