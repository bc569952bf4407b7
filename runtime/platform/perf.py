"""Sends commands to a running `perf record`, through the FIFOs of its `--control` option."""

import os
import select

#: perf answers at once, so this only keeps the program from hanging if perf has gone.
_TIMEOUT_SECONDS = 5.0


def make_fifos(directory: str) -> str:
    """Makes the two FIFOs, and returns the value for `--control`."""
    paths = [os.path.join(directory, name) for name in ("control", "ack")]
    for path in paths:
        os.mkfifo(path)
    return f"fifo:{','.join(paths)}"


def send(directory: str, command: str) -> bool:
    """Returns whether perf acknowledged the command. Raises OSError if the FIFOs cannot be opened."""
    with (  # read-write, so that opening does not block if perf has gone
        open(os.path.join(directory, "control"), "r+b", buffering=0) as control,
        open(os.path.join(directory, "ack"), "r+b", buffering=0) as ack,
    ):
        control.write(f"{command}\n".encode())
        return bool(select.select([ack], [], [], _TIMEOUT_SECONDS)[0] and ack.read(64))
