"""This process's one meter. It is apart from process.py, so that a launch does not load it."""

from ..runtime.counting.meter import Meter
from .process import switch

meter = Meter(switch)
