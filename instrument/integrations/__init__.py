"""Bridges to other tools. Each imports its tool only when it is itself imported."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..bootstrap.isolation import load

# Unpickling a Dask plugin imports it with Python's own machinery. The rest must still be isolated.
load("public")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a missing optional dependency into an error that says how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {error.name}, which is not installed. "
            f"Run `pip install '.[{extra}]'` in aprof's source directory."
        ) from error
