"""Whatever the writer writes, the reader reads."""

import json
import pickle
import random
import tracemalloc
import zlib
from collections import Counter
from dataclasses import replace

import pytest
from support import slow

from _aprof.analysis.view import View
from _aprof.reports import exports
from _aprof.reports.output import deliver, render
from _aprof.runtime.profile import Heap, Holder, Walk
from _aprof.runtime.profile.rows import COUNTERS, key_of
from _aprof.runtime.storage import file as storage
from instrument import Note, Pauses, Place, Profile, ProfileFileError, Row, Source, merge

MAIN, WALK = Place("main", "app", "app.py", 1, 0, 2), Place("walk", "app", "app.py", 5, 0, 6)
GAP = Note("worker-missing", "incomplete", "Incomplete: a worker is missing.")


def varied(size, seed=0):
    rng = random.Random(seed)
    places = [Place(f"f{n}", "app", "app.py", n, 0, n) for n in range(40)]
    rows = (
        Row(
            rng.choice(places), *rng.choice([("list", "result"), ("int", "implicit"), ("<buffer>", "buffer")]),
            None, rng.random() < 0.2, tuple(rng.choices(places, k=rng.randrange(8))), (("job", str(n)),), "main",
            False, *(rng.randrange(1000) for _ in range(11)), ((rng.randrange(9), 5, 1),), ((1, 2, 3),),
        )
        for n in range(size)
    )  # fmt: skip
    return Profile(tuple(rows), stack_depth=8).with_notes([GAP])


def totals(profile):
    sums = Counter()
    for row in profile.rows:
        for name in COUNTERS:
            sums[row.kind, row.importing, name] += getattr(row, name)
        for when, allocated, live in row.timeline + row.heap:
            sums.update({(when, "allocated"): allocated, (when, "live"): live})
    return sums


def codes(profile):
    return {note.code for note in profile.notes}


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_BYTES", 12_000), ("MAX_ROWS", 100), ("MAX_FRAMES", 900), ("MAX_STACK_DEPTH", 4)],
)
def test_past_a_limit_detail_is_folded_and_totals_stay(monkeypatch, limit, value):
    profile = varied(600)
    whole = profile.to_bytes()
    assert Profile.from_bytes(whole) == profile
    monkeypatch.setattr(storage, limit, value)
    with pytest.raises(ProfileFileError, match="the limit"):
        Profile.from_bytes(whole)
    folded = pickle.loads(pickle.dumps(profile))
    assert totals(folded) == totals(profile)
    assert codes(folded) == {"worker-missing", "overflow"}
    heaviest = max(profile.rows, key=lambda row: row.bytes)
    assert (heaviest.labels, heaviest.bytes) in {(row.labels, row.bytes) for row in folded.rows}


def test_too_much_text_costs_no_rows(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 100_000)
    profile = replace(varied(10), command="x" * 200_000, sources={"app.py": Source(1, {1: "y" * 200_000})})
    saved = Profile.from_bytes(profile.to_bytes())
    assert (saved.rows, saved.sources, codes(saved)) == (profile.rows, {}, {"worker-missing", "overflow"})


def test_a_stack_that_is_too_deep_keeps_both_ends():
    profile = Profile((Row(WALK, "set", stack=(WALK,) * 20_000 + (MAIN,), count=1),))
    (row,) = Profile.from_bytes(profile.to_bytes()).rows
    assert (len(row.stack), row.stack[0], row.stack[-1]) == (10_000, WALK, MAIN)
    assert Place("<overflow>") in row.stack


@pytest.mark.parametrize(
    "profile",
    [
        *(
            Profile((Row(MAIN)._replace(**{name: value}),))
            for name, value in [
                ("bytes", -1), ("bytes", 2**63), ("count", 1.5), ("count", True), ("kind", "new"), ("type", None),
                ("thread", 7), ("labels", (("job", 1),)), ("timeline", ((1, 2),)), ("stack", (Place(None),)),
                ("place", MAIN._replace(line=None)),
            ]
        ),
        merge([Profile((Row(MAIN, bytes=2**62),))] * 2),
        Profile(kind="new"),
        Profile(processes=-1),
        Profile(pauses=(Pauses(-1),)),
        Profile(sources={"app.py": Source(0, {"one": ""})}),
    ],
)  # fmt: skip
def test_a_value_that_no_file_may_hold_is_refused_before_anything_is_written(tmp_path, profile):
    with pytest.raises(ProfileFileError, match="cannot be saved"):
        profile.save(tmp_path / "out.aprof")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("elapsed", [-5.0, 1e10, float("nan")])
def test_a_clock_that_a_program_replaced_costs_no_counts(elapsed):
    profile = replace(varied(3), elapsed=elapsed, started_ns=-1)
    saved = Profile.from_bytes(profile.to_bytes())
    assert (saved.rows, saved.elapsed) == (profile.rows, 0)
    assert "The clock gave" in saved.notes[-1].text


def test_refusing_a_decompression_bomb_takes_little_memory(monkeypatch):
    monkeypatch.setattr(storage, "MAX_BYTES", 30 << 20)
    bomb = Profile().to_bytes()[:10] + zlib.compress(b" " * (31 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(ProfileFileError, match="more than 30 MiB"):
            Profile.from_bytes(bomb)
        assert tracemalloc.get_traced_memory()[1] < 15 << 20
    finally:
        tracemalloc.stop()


def test_merging_agrees_with_a_dict():
    profiles = [varied(size, seed) for size, seed in ((50, 1), (300, 2), (200, 1), (300, 2), (0, 3))]
    expected = Counter()
    for row in (row for profile in profiles for row in profile.rows):
        expected[key_of(row)] += row.bytes
    assert [(key_of(row), row.bytes) for row in merge(profiles).rows] == list(expected.items())


class CountedPlace(Place):
    hashes = 0

    def __hash__(self):
        CountedPlace.hashes += 1
        return super().__hash__()


@pytest.mark.parametrize(
    "view", [View(), View(section="tree"), View("callgrind"), View("html"), View("collapsed")]
)
def test_a_stack_is_walked_once_however_many_rows_share_it(view):
    stack = (CountedPlace(*WALK),) * 200
    profile = Profile(tuple(Row(WALK, f"T{n}", stack=stack, bytes=1) for n in range(200)), stack_depth=201)
    CountedPlace.hashes = 0
    merge([profile]).to_bytes()
    render(profile, view)
    assert 0 < CountedPlace.hashes < 20 * 200


def test_an_export_that_would_be_huge_is_shortened_and_says_so(monkeypatch, tmp_path, capfd):
    monkeypatch.setitem(exports.MAX_FRAMES, "json", 1000)
    rows = tuple(Row(WALK, "set", stack=(WALK,) * n + (MAIN,), count=1, bytes=n) for n in range(300))
    deliver(Profile(rows), View("json"), str(tmp_path / "out"), None)
    document = json.loads((tmp_path / "out").read_text())
    assert sum(row["bytes"] for row in document["rows"]) == sum(range(300))
    assert max(len(row["stack"]) for row in document["rows"]) == 64
    assert {row["stack"][-1]["function"] for row in document["rows"]} == {"main"}
    assert [note["code"] for note in document["notes"]] == ["overflow"]
    assert "more than 64 callers" in capfd.readouterr().err


@slow
def test_a_deep_recursion_is_saved_whole(tmp_path):
    """40 rows at each of 1,700 depths have 58 million frames between them."""
    stacks = [(WALK,) * depth + (MAIN,) for depth in range(1700)]
    places = [WALK._replace(pc=2 * n) for n in range(40)]
    rows = [Row(place, "set", "result", count=1, stack=stack) for stack in stacks for place in places]
    Profile(rows).save(tmp_path / "deep.aprof")
    loaded = Profile.load(tmp_path / "deep.aprof")
    assert Counter(len(row.stack) for row in loaded.rows) == dict.fromkeys(range(1, 1701), 40)
    assert not loaded.notes


@slow
def test_saving_holds_one_copy_of_the_rows(project):
    program = """
        import collections, instrument, operator, tracemalloc
        kinds = [type(f"T{n}", (), {"__slots__": [f"a{i}" for i in range(40)]}) for n in range(200)]
        instrument.aprof_start()
        for n in range(100):
            with instrument.label(job=n):
                collections.deque(map(operator.call, kinds), 0)
        tracemalloc.start()
        instrument.aprof_stop()
        profile = instrument.aprof_snapshot()
        profile.to_bytes()
        assert len(profile.rows) >= 20_000
        assert tracemalloc.get_traced_memory()[1] < 1.6 * len(profile.rows) * __import__("sys").getsizeof(profile.rows[0])
        """
    project.check(program)


def test_saving_a_heap_makes_no_second_copy_of_its_holders():
    holders = tuple(Holder(("app", f".NAME{n % 100}"), "str", count=n, bytes=n) for n in range(30_000))
    profile = Profile(heaps=(Heap(1, False, (Walk(holders=holders),), 1),))
    tracemalloc.start()
    try:
        saved = profile.to_bytes()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert Profile.from_bytes(saved, "saved").heaps == profile.heaps
    # The columns take a pointer for each field of a holder, and a copy would take that again.
    assert peak < 2 * 8 * len(Holder._fields) * len(holders)
