"""Tells the core how to export places, and gives readout/ledger.py this process's labels."""

import opcode
from functools import partial

from .. import _core
from ..profile import Place
from ..readout import ledger as readout
from ..system import cpython
from .labels import labels_of

_core.configure(Place, tuple(opcode.opname), *cpython.opcode_tables())

to_profile = partial(readout.to_profile, labels_of=labels_of)
