import json
import random
import zlib
from dataclasses import replace

import pytest
from support import ROOT, count

from instrument import OptionError, Place, Profile, ProfileFileError, Row, merge
from instrument.output import render
from instrument.reports.view import FORMATS, View
from runtime import storage

SAMPLE = ROOT / "tests/samples/version-1.aprof"
HEADER = SAMPLE.read_bytes()[:10]


def test_a_version_1_profile_opens_whole():
    """Recorded from samples/program.py; the numbers are that program's."""
    profile = Profile.load(SAMPLE)
    (row,) = (row for row in profile.rows if row.type == "set" and row.function == "make")
    assert (row.count, row.live_count, row.line, row.labels, row.thread) == (
        100,
        100,
        9,
        (("job", "a"),),
        "MainThread",
    )
    assert (profile.expression(row.place), row.stack[0].function) == ("{n}", "<module>")
    assert sum(size for _, size, _ in row.timeline) == row.bytes
    assert sum(objects for _, objects, _ in row.heap) == 100
    assert Profile.from_bytes(profile.to_bytes()) == profile


@pytest.mark.parametrize(
    ("data", "saying"),
    [
        (b"", "is empty"),
        (SAMPLE.read_bytes()[:-20], "is cut off"),
        (SAMPLE.read_bytes()[:5], "is cut off"),
        (b'{"rows": []}', "is not an aprof profile"),
        (HEADER[:8] + b"\x00\x63", "Upgrade aprof"),
        (HEADER + zlib.compress(b"[" * 100_000), "is damaged"),
        (Profile((Row(Place("f"), stack=(Place("g"),) * 10_001),)).to_bytes(), "deeper than 10,000"),
    ],
    ids=["empty", "cut", "cut header", "foreign", "newer", "nested", "deep"],
)
def test_bad_files_get_a_clear_message(project, data, saying):
    project.write("bad.aprof", data)
    project.refuses("report", "bad.aprof", saying=saying)


def test_a_decompression_bomb_is_refused(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 1 << 20)
    with pytest.raises(ProfileFileError, match="more than 1 MiB"):
        Profile.from_bytes(HEADER + zlib.compress(b" " * (2 << 20)))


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
            loaded += all(render(profile, view) is not None for view in views)
        except (ProfileFileError, OptionError):
            continue
    assert 50 < loaded < 600


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "p").write_bytes(b"old")
    monkeypatch.setattr("os.replace", full_disk)
    with pytest.raises(ProfileFileError, match="No space"):
        Profile().save(tmp_path / "p")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("p", b"old")]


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
