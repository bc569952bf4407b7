"""The parts of `aprof serve`'s running total, on profiles whose right answers are known."""

import random

import pytest
from scrapers import Alloy, Scraped, total
from support import count, slow

from _aprof.analysis.view import View
from _aprof.remote import running_total
from _aprof.remote.dump_growth import growth
from _aprof.remote.lasting_samples import LastingSamples
from _aprof.reports.exports import pprof
from _aprof.reports.output import render
from _aprof.runtime.merge.sums import merge
from _aprof.runtime.profile import OVERFLOW, Place, Profile, Row

MAKE, LEFT, RIGHT = (Place(name, "app", "app.py", pc=18) for name in ("make", "left", "right"))


def test_each_place_has_an_address_that_ends_in_its_pc_and_equal_samples_are_one():
    labels = ("a", "1"), ("b", "2")
    rows = [
        Row(MAKE, "int", labels=labels, bytes=1),
        Row(MAKE, "int", labels=labels[::-1], bytes=2),
        Row(MAKE, "int", labels=labels, process="7", bytes=4),
        Row(LEFT, "int", labels=labels, bytes=8),
        Row(LEFT._replace(file="other/app.py"), "int", labels=labels, bytes=16),
    ]
    samples = Scraped(render(Profile(tuple(rows)), View("pprof"))).samples
    assert [one.values["alloc_space"] for one in samples.values()] == [7, 8, 16]
    assert {addresses[0] % 16**5 for addresses, _ in samples} == {18}


def test_growth_is_exact_for_each_place_while_rows_move():
    def dump(*rows):
        return Profile(rows, started_ns=1)

    before = dump(
        Row(MAKE, "int", stack=(LEFT,), bytes=100),
        Row(LEFT, "list", "implicit", bytes=56),
        Row(RIGHT, "str", bytes=500),
    )
    after = dump(
        Row(MAKE, "int", stack=(LEFT,), bytes=70),  # divided afresh
        Row(MAKE, "int", stack=(RIGHT,), bytes=40),
        Row(LEFT, "list", "result", bytes=56),  # claimed
        Row(Place(OVERFLOW), "str", bytes=503),  # evicted
    )
    assert {(row.function, row.stack): row.bytes for row in growth(before, after)} == {
        ("make", (RIGHT,)): 10,
        (OVERFLOW, ()): 3,
    }


@slow
@pytest.mark.parametrize(("depth", "batch"), [(1, 7000), (2500, 200)])
def test_no_sample_falls_as_the_total_outgrows_the_back_ends(depth, batch):
    table, alloy, pick = LastingSamples(ranks_imports=False), Alloy(), random.Random(1).randrange
    outer = (LEFT,) * depth
    for number in range(4):
        rows = [
            Row(
                MAKE._replace(pc=pick(6000)),
                "int",
                stack=(RIGHT._replace(pc=pick(9)), *outer),
                count=1,
                bytes=9,
            )
            for _ in range(batch)
        ]
        rows.append(Row(Place("heavy", pc=number), "str", stack=(Place("caller"),), count=1, bytes=10**9))
        table.add(rows)
        profile = Profile(tuple(table.rows(())), started_ns=1)
        delta = alloy.delta(render(profile, View("pprof", top=0)))
        assert total(delta, "alloc_space") == count(rows, field="bytes")
        assert total(delta, "alloc_objects") == batch + 1
        assert total(delta, "alloc_space", "caller") == 10**9
    assert table.has_lost_detail


def test_estimates_are_marked_and_their_fractions_add_up():
    table, rows = LastingSamples(ranks_imports=False), [Row(MAKE, "int", count=1, bytes=32, live_bytes=32)]
    table.add(rows)
    for _ in range(8):
        table.add(rows, scale=0.25)
    samples = Scraped(pprof.render(Profile(tuple(table.rows(rows))), View("pprof"))).samples.values()
    assert {one.labels.get("estimated"): list(one.values.values()) for one in samples} == {
        None: [1, 32, 0, 32],
        "true": [2, 64, 0, 0],
    }


@pytest.mark.parametrize(("interval", "fixed_cost"), [(0.01, 0), (2, 0.01), (15, 0.01), (10, 0.7), (3600, 0)])
def test_windows_are_short_and_take_a_small_share_of_the_time(monkeypatch, interval, fixed_cost):
    clock, windows = [100.0], []

    def record(seconds):
        windows.append(seconds)
        clock[0] += seconds + fixed_cost
        return Profile(elapsed=seconds)

    with monkeypatch.context() as patch:
        patch.setattr(running_total, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
        rate = running_total._Rate(record)
        while clock[0] < 100 + max(600, 5 * interval):
            rate.renew()
            clock[0] += interval
    assert max(windows) <= 1 and len(windows) >= 5
    assert sum(windows) + fixed_cost * len(windows) < 0.07 * (clock[0] - 100)


def test_a_window_is_scaled_by_how_long_its_busy_processes_counted():
    def process(pid, elapsed, size):
        return Profile((Row(MAKE, bytes=size),), pid=pid, elapsed=elapsed)

    window = merge([process(1, 2.0, 0), process(2, 0.5, 500), process(3, 0.01, 500)])
    assert running_total._seconds_counted(window, asked=0.5) == 0.5
