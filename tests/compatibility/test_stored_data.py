"""What a release stored still opens. The numbers are those of samples/program.py, which made the samples."""

import pickle
import shutil
import sys

import pytest
from support import ROOT

from _aprof.runtime.storage.upgrades import VERSION
from instrument import Pauses, Profile, Source

SAMPLES = ROOT / "tests/samples"


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_profile_opens_whole(version):
    path = SAMPLES / f"version-{version}.aprof"
    assert int.from_bytes(path.read_bytes()[8:10]) == version
    profile = Profile.load(path)
    (row,) = (row for row in profile.rows if row.type == "set" and row.function == "make")
    assert (row.count, row.live_count, row.line) == (100, 100, 9)
    assert (row.labels, row.thread) == ((("job", "a"),), "MainThread")
    assert (profile.expression(row.place), row.stack[0].function) == ("{n}", "<module>")
    assert sum(size for _, size, _ in row.timeline) == row.bytes
    assert sum(objects for _, objects, _ in row.heap) == 100
    assert any("asyncio futures" in note.text and note.severity == "info" for note in profile.notes)
    assert [memory.peak.resident >= memory.start > 0 for memory in profile.memory] == [True] * (version > 1)
    at_peak = (row.peak_count, row.peak_bytes) if version < 3 else (100, row.bytes)
    assert (row.peak_resident_count, row.peak_resident) == at_peak
    assert profile.has_note("no-footprint") == (version < 3)
    assert Profile.from_bytes(profile.to_bytes()) == profile


def test_a_killed_run_opens_whole():
    """Its program, which it holds, made 100 sets and forked. The child made 10 more, and both were killed."""
    profile = Profile.load(SAMPLES / "killed-2/killed.aprof")
    (row,) = (row for row in profile.rows if row.type == "set" and row.function == "make")
    assert (row.count, profile.expression(row.place), profile.processes) == (110, "{n}", 2)
    assert [note.code for note in profile.notes if note.is_incomplete] == ["unfinished"]
    assert (row.peak_resident, profile.has_note("no-footprint")) == (row.peak_bytes, True)


def test_walks_open_whole(project):
    """Its program is samples/leaking.py."""
    profile = Profile.load(SAMPLES / "leaks-2.aprof")
    (kept,) = (holder for holder in profile.holders if holder.name == "__main__.KEPT[*]")
    assert (kept.count, kept.bytes, profile.expression(kept.origin.place)) == (1000, 1_033_000, "bytes(1000)")
    assert "held by __main__.KEPT[*]" in project.aprof("report", SAMPLES / "leaks-2.aprof", "--leaks").stdout


def as_released(rows):
    """A file's rows get their figures for the footprint's peak as it is read, and a pickled row does not."""
    return [row._replace(peak_resident=0, peak_resident_count=0) for row in rows]


def test_pickles_of_0_1_0():
    found = pickle.loads((SAMPLES / "pickles-0.1.0.pickle").read_bytes())
    assert found["profile"] == Profile.load(SAMPLES / "version-1.aprof")
    assert found["row"] in as_released(found["profile"].rows)
    assert (found["row"].count, found["place"].function, found["place"].line) == (100, "make", 9)
    assert (found["pauses"], found["source"]) == (Pauses(1, 2, 3), Source(7, {1: "x"}))
    assert [(type(error).__name__, str(error)) for error in found["errors"]] == [
        (name, "why") for name in ("AprofError", "ControlError", "OptionError", "ProfileFileError")
    ]


def test_pickles_of_0_3_0():
    """That release loaded version-2.aprof, and pickled it with one of its rows and that row's place."""
    found = pickle.loads((SAMPLES / "pickles-0.3.0.pickle").read_bytes())
    assert found["profile"] == Profile.load(SAMPLES / "version-2.aprof")
    row, place = found["row"], found["place"]
    assert row in as_released(found["profile"].rows)
    assert (row.type, row.count, row.labels, row.place) == ("set", 100, (("job", "a"),), place)
    assert (place.function, place.line, found["profile"].expression(place)) == ("make", 9, "{n}")


def test_a_version_1_baseline_passes_the_test_that_it_was_made_from(project):
    shutil.copy(SAMPLES / "baseline-1.json", project.path)
    project.write("test_it.py", "def test_it(): made = {len}")
    done = project.python("-m", "pytest", "--aprof-baseline=baseline-1.json")
    assert "against baseline-1.json, 1 checked." in done.stdout


def test_a_version_1_baseline_fails_a_test_that_grew(project):
    shutil.copy(SAMPLES / "baseline-1.json", project.path)
    project.write("test_it.py", "def test_it(): made = {len}, {len}")
    done = project.python("-m", "pytest", "--aprof-baseline=baseline-1.json", status=1)
    assert "count grew from 1 to 3" in done.stdout


@pytest.mark.slow
def test_an_update_keeps_what_a_version_1_baseline_says_of_other_tests(project):
    shutil.copy(SAMPLES / "baseline-1.json", project.path)
    project.write("test_other.py", "def test_other(): pass")
    words = "-m", "pytest", "--aprof-baseline=baseline-1.json"
    project.python(*words, "--aprof-update", "--aprof-runs=1")
    assert (project.path / "baseline-1.json").read_text().count('"version 1: 1 blocks, 216 bytes"') == 5
    project.write("test_it.py", "def test_it(): made = {len}, {len}")
    assert "count grew from 1 to 3" in project.python(*words, status=1).stdout


def test_a_version_2_baseline(project):
    shutil.copy(SAMPLES / "baseline-2.json", project.path)
    project.write("test_it.py", "def test_it():\n    made = {len}\n    more = {len, min}")
    done = project.python("-m", "pytest", "--aprof-baseline=baseline-2.json", status=1)
    assert "set: 1 before, 2 now\n        most likely at test_it.py:3" in done.stdout


def test_a_version_1_build(project):
    """There is a tree for each Python, since bytecode is specific to it."""
    tree = SAMPLES / "build-1" / sys.implementation.cache_tag
    assert "current" in project.aprof("build", "--check", tree).stdout
    program = "import instrument, stored; print([(r.type, r.kind) for r in instrument.aprof_run(stored.make, report=False).rows])"
    assert "('set', 'result')" in project.python("-B", "-c", program, env={"PYTHONPATH": str(tree)}).stdout
