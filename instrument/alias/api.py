"""Release 0.1.0 defined the public functions here, and its pickles of them name this module."""

from . import *  # noqa: F403
