"""Whole reports, as a terminal shows them. `pytest --update-goldens` rewrites the files, for review in a diff."""

import io
import re

import pytest
from shop_profile import EDITED, SHOP, WORKERS
from support import ROOT

from _aprof.cli import files

COMMANDS = {
    "default": "report shop",
    "peak": "report shop --peak",
    "live-exact": "report shop --live --exact --by function",
    "types": "report shop --by type --sort count --imports",
    "sites": "report shop --by site --top 4",
    "filtered": "report shop --by package --label route=/orders --module shop",
    "routes": "report shop --by label:route",
    "processes": "report workers --by process",
    "tree": "report shop --tree",
    "tree-all-frames": "report shop --tree --all-frames --function orders",
    "tree-of-lines": "report shop --tree --by site",
    "stack": "report shop --sort stack",
    "timeline": "report shop --timeline --by thread",
    "gc": "report shop --gc",
    "holders": "report shop --holders",
    "leaks": "report shop --leaks",
    "leaks-by-route": "report shop --leaks --by label:route",
    "diff": "diff shop edited",
    "diff-holders": "diff shop edited --holders",
    "annotate": "annotate shop",
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profiles")
    for name, profile in (("shop", SHOP), ("workers", WORKERS), ("edited", EDITED)):
        profile.save(folder / name)
    return folder


@pytest.mark.parametrize("columns", [80, 120])
@pytest.mark.parametrize("name", COMMANDS)
def test_report(request, monkeypatch, saved, name, columns):
    monkeypatch.chdir(saved)
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stdout", terminal := Terminal())
    command, *words = COMMANDS[name].split()
    getattr(files, command).main(words, standalone_mode=False)
    lines = [line.rstrip() for line in re.sub(r"\x1b\[[\d;]*m", "", terminal.getvalue()).splitlines()]
    shown = "".join(f"{line}\n" for line in (f"$ aprof {COMMANDS[name]}", *lines))
    golden = ROOT / f"tests/goldens/{name}.{columns}.txt"
    if request.config.getoption("--update-goldens"):
        golden.write_text(shown, "utf-8")
    assert shown == golden.read_text("utf-8")
    assert max(map(len, lines)) <= columns
