"""Reads this process's own ledger. What the core exports becomes a Profile in model/readout.py."""

import opcode
from functools import partial

from .. import _core, cpython
from ..model import readout
from ..model.rows import Place
from .labels import labels_of

_core.configure(Place, tuple(opcode.opname), *cpython.opcode_tables())

to_profile = partial(readout.to_profile, labels_of=labels_of)
