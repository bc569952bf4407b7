import json
import random
import tracemalloc
import zlib
from dataclasses import replace

import pytest
from support import ROOT, count, slow

from _aprof.analysis.view import FORMATS, View
from _aprof.reports.output import render
from _aprof.runtime.storage import file as storage
from _aprof.runtime.system import files
from instrument import Note, OptionError, Profile, ProfileFileError, merge, profiling

SAMPLE = ROOT / "tests/samples/version-2.aprof"
HEADER = SAMPLE.read_bytes()[:10]


def edited(**members):
    document = json.loads(zlib.decompress(SAMPLE.read_bytes()[10:]))
    return HEADER + zlib.compress(json.dumps(document | members).encode())


@pytest.mark.parametrize(
    ("data", "saying"),
    [
        (b"", "is empty"),
        (SAMPLE.read_bytes()[:-20], "is cut off"),
        (SAMPLE.read_bytes()[:5], "is cut off"),
        (b'{"rows": []}', "is not an aprof profile"),
        (HEADER[:8] + b"\x00\x63", "Upgrade aprof"),
        (HEADER + zlib.compress(b"[" * 100_000), "is damaged"),
        (edited(stacks=[[0] * 10_001]), "deeper than 10,000"),
    ],
    ids=["empty", "cut", "cut header", "foreign", "newer", "nested", "deep"],
)
def test_bad_files_get_a_clear_message(project, data, saying):
    project.write("bad.aprof", data)
    project.refuses("report", "bad.aprof", saying=saying)


def test_reading_takes_memory_in_proportion_to_the_file():
    tracemalloc.start()
    try:
        Profile.load(SAMPLE)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 * SAMPLE.stat().st_size


def test_reading_and_merging_are_not_charged_to_the_program():
    with profiling() as run:
        merge(iter([Profile.load(SAMPLE)]))._repr_html_()
    assert {row.type for row in run.profile.rows} <= {"list", "list_iterator", "method", "<buffer>"}
    assert run.profile.total_bytes < 400


def test_a_field_or_a_note_from_a_later_release_does_not_damage_a_file():
    document = json.loads(zlib.decompress(SAMPLE.read_bytes()[10:]))
    document["later"] = document["rows"]["later"] = [1]
    document["notes"] = [["later-code", "incomplete", "Incomplete: something new."]]
    profile = merge([Profile.from_bytes(HEADER + zlib.compress(json.dumps(document).encode()))])
    assert profile.notes[0] == Note("later-code", "incomplete", "Incomplete: something new.")
    assert profile.rows == Profile.load(SAMPLE).rows


def test_not_measured_is_the_text_of_the_notes():
    profile = Profile().with_notes(
        [Note("overflow", "info", "First."), Note("no-match", "warning", "Second.")]
    )
    assert profile.not_measured == ("First.", "Second.")
    assert Profile.from_bytes(profile.to_bytes()).notes == profile.notes


def test_a_decompression_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 1 << 20)
    with pytest.raises(ProfileFileError, match="more than 1 MiB"):
        Profile.from_bytes(HEADER + zlib.compress(b" " * (2 << 20)))


@slow
def test_a_fuzzed_file_is_refused_or_renders():
    rng, text = random.Random(1), zlib.decompress(SAMPLE.read_bytes()[10:])
    junk = [
        None,
        -1,
        0,
        3,
        2**62,
        2**70,
        1.5,
        float("nan"),
        True,
        "",
        "x",
        "calls",
        [],
        [[]],
        [1, 2, 3],
        {},
        {"a": 1},
    ]
    views = [View(format=name) for name in FORMATS] + [
        View(section=name) for name in ("tree", "leaks", "gc", "timeline")
    ]
    loaded = 0
    for _ in range(1200):
        document = node = json.loads(text)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not node[key] or not isinstance(node[key], dict | list) or rng.random() < 0.15:
                break
            node = node[key]
        node[key] = rng.choice(junk)
        data = bytearray(HEADER + zlib.compress(json.dumps(document).encode()))
        if rng.random() < 0.1:
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            profile = merge([Profile.from_bytes(bytes(data))] * 2)
            rendered = {view.format or view.section: render(profile, view) for view in views}
        except (ProfileFileError, OptionError):
            continue
        loaded += 1
        rows = json.loads(rendered["json"])["rows"]
        assert len(rows) == len(profile.rows) == rendered["csv"].count(b"\r\n") - 1
        assert sum(row.get("bytes", 0) for row in rows) == profile.total_bytes
    assert 50 < loaded < 600


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "p").write_bytes(old := Profile(command="old").to_bytes())
    monkeypatch.setattr(files.os, "replace", full_disk)  # its stand-in: mocks of `os` do not reach it
    with pytest.raises(ProfileFileError, match="No space"):
        Profile().save(tmp_path / "p")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("p", old)]


@slow
def test_merging_matches_code_wherever_it_is_installed(project):
    for host in ("a", "b"):
        project.write(f"{host}/app.py", "def make(): return {1}\nmake(); make()")
        project.aprof("--enable", "--stack", "2", "-o", f"{host}.aprof", f"{host}/app.py")
        (project.path / host / "app.py").unlink()
    project.aprof("merge", "a.aprof", "b.aprof", "-o", "out.aprof")
    merged = project.load()
    assert (len(merged.rows), count(merged, "set"), merged.processes) == (
        len(project.load("a.aprof").rows),
        4,
        2,
    )
    assert project.aprof("report", "a.aprof", "b.aprof", "--by", "site").stdout == project.report(
        "--by", "site"
    )
    assert "{1}" in project.report("--by", "site")
    project.refuses("report", "out.aprof", "-o", "out.aprof", saying="would overwrite")
    with pytest.raises(OptionError, match="cannot be added"):
        merge([merged, replace(merged, kind="samples")])
