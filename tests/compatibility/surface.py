"""Describes the public surface of whichever aprof is installed, as JSON.

    python tests/compatibility/surface.py > tests/samples/surface-VERSION.json

Run it at each release. It uses the public interface alone, so it also runs against earlier releases.
"""

import importlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import instrument

SAMPLES = Path(__file__).parent.parent / "samples"
COMMANDS = "sample trace perf report merge diff annotate start stop reset status dump heap record top serve build dis bench"
INTEGRATIONS = {
    "celery": ["label_tasks"],
    "dask": ["AprofPlugin", "collect"],
    "opencensus": ["OpenCensusSpans"],
    "opentelemetry": ["OpenTelemetrySpans"],
    "web": ["label_requests"],
}


def parameters(function):
    """Each as (name, kind, default). A default that is not plain data is only noted as being there."""

    def default(value):
        if value is inspect.Parameter.empty:
            return "required"
        return repr(value) if isinstance(value, int | float | str | tuple | None) else "optional"

    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # an exception class, or not callable
        return []
    return [[p.name, p.kind.name, default(p.default)] for p in found if not p.name.startswith("_")]


def signatures(name, value):
    found = {name: parameters(value)}
    for base in value.__mro__ if isinstance(value, type) else ():
        if base.__module__.partition(".")[0] in ("_aprof", "aprof", "instrument", "runtime"):
            for member in vars(base):
                if not member.startswith("_") or member in ("__enter__", "__exit__", "_repr_html_"):
                    found[f"{name}.{member}"] = parameters(getattr(value, member))
    return found


def names():
    return {
        key: found
        for name in instrument.__all__
        for key, found in signatures(name, getattr(instrument, name)).items()
    }


def integration(module):
    loaded = importlib.import_module(f"instrument.integrations.{module}")
    return {
        key: found
        for name in INTEGRATIONS[module]
        for key, found in signatures(name, getattr(loaded, name)).items()
    }


def output_of(*words):
    with tempfile.TemporaryDirectory() as directory:
        return subprocess.run(
            [sys.executable, *map(str, words)], capture_output=True, text=True, check=True, cwd=directory
        ).stdout


def aprof(*words):
    return output_of("-m", "instrument", *words)


#: Prints the help of the notebook's cell magic, with no more of IPython than `%load_ext` needs.
CELL_MAGIC_HELP = """
import sys, instrument
from unittest import mock
magic = sys.modules["IPython.core.magic"] = mock.Mock(no_var_expand=lambda f: f, needs_local_scope=lambda f: f)
instrument.load_ipython_extension(shell := mock.Mock(input_transformers_post=[]))
shell.register_magic_function.call_args.args[0]("--help", "")
"""


def flags():
    def listed(text):
        lines = re.findall(r"^  (-[\w-]+(?:(?:,| /) -[\w-]+)?)", text, re.M)
        return sorted({flag for line in lines for flag in re.findall(r"-[\w-]+", line)})

    found = {command: listed(aprof(*command.split(), "--help")) for command in ("", *COMMANDS.split())}
    return found | {
        "%%aprof": listed(output_of("-c", CELL_MAGIC_HELP)),
        "pytest": [flag for flag in listed(output_of("-m", "pytest", "--help")) if "aprof" in flag],
    }


def attributes():
    """The public attributes of what the API returns. `names` has only those of the classes."""
    measured = instrument.measure(list, "ab")
    with instrument.profiling() as run:
        list("ab")
    values = {
        "measure()": measured,
        "measure().bytes": measured.bytes,
        "measure().types[]": measured.types["list"],
        "profiling()": run,
    }
    undocumented = {*dir(int), "index", "of", "to_document"}
    return {
        name: sorted(one for one in dir(value) if not one.startswith("_") and one not in undocumented)
        for name, value in values.items()
    }


def keys_in(value, path=""):
    if isinstance(value, dict):
        return {
            found for key, item in value.items() for found in {path + key, *keys_in(item, f"{path}{key}.")}
        }
    return {found for item in value for found in keys_in(item, path)} if isinstance(value, list) else set()


#: Whether the samples' program has either goes by the Python. A child that is not counted always gets a note.
WITH_NOTES_AND_CALLEES = "import subprocess, sys; subprocess.run([sys.executable, '-c', ''])"


def json_keys():
    found = {}
    with tempfile.TemporaryDirectory() as directory:
        recordings = {
            "allocations": ["--enable", "--stack", "4", "--timeline", "1", "--heap-at-gc"],
            "samples": ["sample", "--interval", "0.1"],
            "calls": ["trace"],
        }
        for kind, words in recordings.items():
            path = Path(directory, kind)
            keys = set()
            for program in (["-c", WITH_NOTES_AND_CALLEES], [SAMPLES / "program.py"]):
                aprof(*words, "-o", path, *program)
                keys |= keys_in(json.loads(aprof("report", path, "--format", "json")))
            # Whether a sample lands in a callee is chance. The other kinds show a caller's keys.
            found[kind] = sorted(
                key
                for key in keys
                if kind != "samples" or not key.startswith(("rows.stack.", "rows.labels."))
            )
            found[f"{kind} as csv"] = aprof("report", path, "--format", "csv").partition("\n")[0].split(",")
        aprof("--enable", "-o", other := Path(directory, "other"), "-c", WITH_NOTES_AND_CALLEES)
        pair = other, Path(directory, "allocations")
        differences = [json.loads(aprof("diff", *sides, "--format", "json")) for sides in (pair, pair[::-1])]
        found["diff"] = sorted(keys_in(differences))
    return found


#: A labelled request, whose objects a module holds.
SERVICE = f"""
{WITH_NOTES_AND_CALLEES}
import instrument
KEPT = []
for _ in range(int(sys.argv[1])):
    with instrument.label(route="/"):
        KEPT.append(bytes(100_000))
"""


def json_keys_of_other_views():
    def keys(*words):
        found = keys_in(json.loads(aprof(*words, "--format", "json")))
        return sorted(key for key in found if not key.startswith("rows."))  # `json_keys` has those

    with tempfile.TemporaryDirectory() as directory:
        old, new = Path(directory, "old"), Path(directory, "new")
        for path, requests in ((old, 10), (new, 30)):
            aprof("--enable", "--holders", "--stack", "4", "-o", path, "-c", SERVICE, requests)
        return {
            "leaks": keys("report", SAMPLES / "leaks-2.aprof", "--leaks"),
            "holders": keys("report", new, "--holders"),
            "holders as csv": aprof("report", new, "--holders", "--format", "csv")
            .partition("\n")[0]
            .split(","),
            "groups": keys("report", new, "--by", "label:route"),
            "diff of heaps": keys("diff", old, new, "--holders"),
            "diff per request": keys("diff", old, new, "--by", "label:route"),
            "bench": keys("bench", "--calls", "2", "{len}"),
        }


if __name__ == "__main__":
    surface = {
        "names": names(),
        "integrations": {module: integration(module) for module in INTEGRATIONS},
        "flags": flags(),
        "attributes": attributes(),
        "json": json_keys() | json_keys_of_other_views(),
    }
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        + "\n}"
        for title, part in surface.items()
    )
    print("{" + ",\n".join(sections) + "}")
