"""Running programs as a user would, and reading what they left."""

import importlib
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from _aprof.analysis.view import View
from _aprof.reports.output import render
from _aprof.runtime import _core as core  # noqa: F401
from instrument import Profile

ROOT = Path(__file__).parent.parent
#: CI sets this where every outside tool and library is installed, so that none can be skipped.
REQUIRE_TOOLS = bool(os.environ.get("APROF_TESTS_REQUIRE_TOOLS"))
slow, soak = pytest.mark.slow, pytest.mark.soak
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can do this")
#: How often a test switches the profiler on and off.
TOGGLES = 200, pytest.param(10_000, marks=soak)


def missing(what):
    (pytest.fail if REQUIRE_TOOLS else pytest.skip)(f"{what} is not installed")


def need_tool(name):
    return shutil.which(name) or missing(name)


def need_module(name):
    return importlib.util.find_spec(name) or missing(name)


def count(profile, type=None, field="count", **where):
    """The sum of a field over the rows with these attributes."""
    where |= {"type": type} if type else {}
    rows = getattr(profile, "rows", profile)
    return sum(getattr(row, field) for row in rows if all(getattr(row, k) == v for k, v in where.items()))


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


class Project:
    """A directory of files, and the commands that a user would run in it."""

    def __init__(self, path):
        self.path = path
        self.started = []
        self.env = {}

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return file

    def copy_checkout(self):
        """Makes this an unbuilt checkout, which `python -m instrument` then runs."""
        for package in ("runtime", "instrument"):
            shutil.copytree(
                ROOT / package,
                self.path / package,
                symlinks=True,
                ignore=shutil.ignore_patterns("*.so", "node_modules"),
            )

    def _settings(self, env):
        # With any other APROF_ variable set, APROF_CONTROL=1 would load all of aprof at once.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("APROF_TESTS")}
        return {
            "cwd": self.path,
            "env": inherited | self.env | (env or {}),
            "text": True,
            "errors": "replace",
        }

    def command(self, *words, env=None, status=0, input=""):
        done = subprocess.run(
            list(map(str, words)), capture_output=True, timeout=150, input=input, **self._settings(env)
        )
        assert status is None or done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    def python(self, *words, **options):
        return self.command(sys.executable, *words, **options)

    def aprof(self, *words, **options):
        return self.python("-m", "instrument", *words, **options)

    def start(self, *words, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [sys.executable, *map(str, words)], start_new_session=True, **pipes, **self._settings(env)
        )
        self.started.append(process)
        return process

    def load(self, name="out.aprof"):
        return Profile.load(self.path / name)

    def profile(self, source, *options, enable=True, **settings):
        """Runs `source` as app.py under the launcher. `last` then has its output."""
        self.write("app.py", source)
        self.last = self.aprof(*options, *["--enable"] * enable, "-o", "out.aprof", "app.py", **settings)
        return self.load()

    def check(self, source, *options, **settings):
        """Runs a program whose own assertions are the test, and which must reach its end."""
        self.write("app.py", textwrap.dedent(source) + "\nprint('reached the end')\n")
        done = self.aprof(*options, "-o", os.devnull, "app.py", **settings)
        assert done.stdout.endswith("reached the end\n"), done.stderr
        return done

    def report(self, *options):
        return self.aprof("report", "out.aprof", *options).stdout

    def refuses(self, *words, saying, **options):
        done = self.aprof(*words, status=None, **options)
        assert done.returncode != 0
        assert saying in " ".join(done.stderr.split())
        assert "Traceback" not in done.stderr
        return done


def report_text(profile, **view):
    """Returns a report on one line, so that a sentence is found wherever it wraps."""
    return " ".join(render(profile, View(**view)).decode().split())
