"""This process's one meter. It is apart from process.py, so that a launch does not load it."""

from ..launch.process import switch
from ..runtime.counting.meter import Meter

meter = Meter(switch)
