"""What the programs in test_native_blocks.py share. It is copied to where their libraries are built."""

import ctypes
import os
import subprocess
import sys
from ctypes import c_char_p, c_size_t, c_void_p

HERE = os.path.dirname(__file__)
RELEASE_GIL, IN_THREAD = 1, 2
EVERY_WAY = (0, RELEASE_GIL, IN_THREAD, RELEASE_GIL | IN_THREAD)


def line():
    return sys._getframe(1).f_lineno


def rows_of(run, library="blocks", **where):
    rows = getattr(run, "profile", run).rows
    where |= {"library": library, "kind": "native"}
    return [row for row in rows if all(getattr(row, name) == value for name, value in where.items())]


def figures(run, library="blocks", by="line", fields="count bytes live_count live_bytes", **where):
    """The sums of these fields, for each value of the attribute `by`."""
    sums = {}
    for row in rows_of(run, library, **where):
        key = getattr(row, by)
        before = sums.get(key, [0] * len(fields.split()))
        sums[key] = tuple(sum + getattr(row, name) for sum, name in zip(before, fields.split(), strict=True))
    return sums


def same(found, expected, *about):
    assert found == expected, (found, expected, *about)


def is_flagged(run):
    return any(note.code == "hooks-removed" for note in run.profile.notes)


def plain(keeps_gil=False):
    """The extension's C functions."""
    library = (ctypes.PyDLL if keeps_gil else ctypes.CDLL)(f"{HERE}/blocks.so")
    library.open_plugin.restype = library.look_up.restype = c_void_p
    library.look_up.argtypes = c_void_p, c_char_p
    return library


def plugin_functions(address_of):
    make = ctypes.CFUNCTYPE(c_void_p, c_size_t)(address_of(b"plugin_make"))
    return make, ctypes.CFUNCTYPE(None, c_void_p)(address_of(b"plugin_drop"))


def mappings():
    """(start, end, permissions, path) for each mapping of a file."""
    with open("/proc/self/maps") as file:
        fields = [text.split(maxsplit=5) for text in file.read().splitlines()]
    named = [entry for entry in fields if len(entry) == 6 and entry[5].startswith("/")]
    return [(*(int(end, 16) for end in entry[0].split("-")), entry[1], entry[5]) for entry in named]


def protections(paths):
    """By page, since the kernel may leave a mapping split in two."""
    spans = [span for span in mappings() if span[3] in paths]
    return {page: mode for start, end, mode, _ in spans for page in range(start, end, 4096)}


def slots_by_readelf(path):
    """The symbol of each relocation slot in a loaded file, by the slot's address."""
    environment = {"PATH": os.environ["PATH"]}
    listing = subprocess.check_output(["readelf", "-hrW", path], text=True, env=environment)
    base = 0 if "EXEC (" in listing else min(start for start, _, _, name in mappings() if name == path)
    entries = [text.split() for text in listing.splitlines() if " R_" in text]
    named = [entry for entry in entries if len(entry) == 7 and not entry[2].endswith("COPY")]
    return {base + int(entry[0], 16): entry[4].partition("@")[0] for entry in named}
