"""The libraries that decompile their users' functions. A module that uses one gets no probes."""

LIBRARIES = ("numba", "pony")


def note(file: str, library: str) -> str:
    return f"{file} has no probes: it uses {library}, which reads bytecode."
