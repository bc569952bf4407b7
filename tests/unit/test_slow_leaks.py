"""What `heap --every` keeps and concludes, from the walks of a made-up service."""

import json
import math
import random
from itertools import pairwise

import pytest
from support import report_text, slow

from _aprof.analysis.view import View
from _aprof.remote.heap_history import HeapHistory, Sighting
from _aprof.reports.output import render
from _aprof.runtime.counting import parameters
from _aprof.runtime.profile.holders import Heap, Holder, Walk
from _aprof.runtime.storage.heap_storage import MAX_HOLDERS, holders_in_series
from _aprof.runtime.system.errors import OptionError, ProfileFileError
from aprof import Profile, merge

MB = 1_000_000
#: Times here are in rounds, of ten minutes each.
ROUND_NS, DAY = 600 * 10**9, 144
MASTER = 1


def items(name, size, step="[*]"):
    return [Holder(("shop", f".{name}", step), "dict", 7, count=int(size) // 100, bytes=int(size))] * (
        size > 0
    )


def leaking(age, **_):
    """100 kB a round, which is 14.4 MB a day."""
    return items("KEPT", 100_000 * age)


def steady(age, **_):
    return []


def watched(holders, rounds, life=math.inf, workers=2, seed=0, unheld=0, failing=(), smallest=2000):
    """An idle master, and workers that are replaced after about `life` rounds, by ones with old PIDs.

    Each imports 20 MB in its first 0.2 rounds, and a walk often finds a request under way.
    """
    chance, history, serial = random.Random(seed), HeapHistory(), iter(range(10**6))

    def lifetime(now):
        return (life(now) if callable(life) else life) * chance.uniform(0.9, 1.1)

    def sighting(key, pid, born, now, held, modules=500):
        at_ns = round((now + 1000) * ROUND_NS)
        resident = 30 * MB + sum(one.bytes for one in held) + int(unheld * (now - born) * (pid != MASTER))
        walk = Walk(at_ns, resident=resident, smallest=smallest, holders=tuple(held), modules=modules)
        return Sighting(str(key), pid, round((born + 1000) * ROUND_NS), walk)

    slots = [(next(serial), born := -chance.random(), born + lifetime(0)) for _ in range(workers)]
    for now in range(rounds):
        seen, failures = [sighting("master", MASTER, -100, now, items("CONFIG", MB), 200)], {}
        for slot in range(workers):
            while slots[slot][2] <= now:
                slots[slot] = next(serial), slots[slot][2], slots[slot][2] + lifetime(now)
            key, born, _ = slots[slot]
            age, pid = now - born, 100 + key % (25 * workers)
            loaded = min(age / 0.2, 1)
            held = items("MODULES", 20 * MB * loaded) + items("REQUEST", chance.choice([0, 1, 3]) * 40_000)
            held += holders(age=age, slot=slot, now=now, key=key) if loaded == 1 else []
            if slot in failing:
                failures[pid] = "refused: there is too little memory."
            else:
                seen.append(sighting(key, pid, born, now, held, 200 + int(300 * loaded)))
        last = tuple(Heap(one.pid, False, (one.walk,)) for one in seen)
        history.add(Profile(heaps=last, processes=len(last), started_ns=1), seen, failures)
    return Profile.from_bytes(history.profile().to_bytes())


def leaks(profile, **view):
    return json.loads(render(profile, View(format="json", section="leaks", **view)))["leaks"]


def rates(profile, **view):
    """The verdict, and each finding's MB a day in all."""
    found = leaks(profile, **view)
    return found["verdict"], {one["container"]: one["bytes_per_day"] / MB for one in found["findings"]}


def about(megabytes, error=0.1):
    return "leak", {"shop.KEPT": pytest.approx(megabytes, rel=error)}


@pytest.mark.parametrize("life", [1.7, 2, 2.5, 3, 6, 15, 30, math.inf])
def test_the_rate_is_that_of_the_workers_that_run_together(life):
    profile = watched(leaking, 40, life)
    # A worker leaks nothing for the 0.2 rounds of its start, here.
    assert rates(profile) == about(2 * 14.4 * (1 - 0.2 / life))
    (finding,) = leaks(profile)["findings"]
    assert finding["bytes_per_day_per_process"] == pytest.approx(14.4 * MB, rel=0.001)
    assert MASTER not in [one["pid"] for one in finding["by_process"]]


STARTS = {
    "nothing": steady,
    "first request": lambda age, **_: items("TEMPLATES", 5 * MB * (age > 0.4)),
    "rare request": lambda age, key, **_: items("TEMPLATES", MB * (age > key * 0.618 % 1 * 8)),
    "cache": lambda age, **_: items("CACHE", 5 * MB * min(age / 1.3, 1)),
    "bounded cache": lambda age, **_: items("page", 20_000 * min(age, 7), ".<bounded cache>[*]"),
    "buffer": lambda age, **_: items("QUEUE", 100_000 * (age % 1.37)),
}


@pytest.mark.parametrize("life", [2, 3, 8, math.inf])
@pytest.mark.parametrize("start", STARTS)
def test_start_up_is_no_leak(start, life):
    assert rates(watched(STARTS[start], 30, life)) == ("no leak", {})


@pytest.mark.parametrize("life", [2.5, 8])
def test_a_leak_is_found_beside_start_up_and_in_a_container_that_begins_large(life):
    def holders(age, **_):
        return STARTS["cache"](age) + items("KEPT", 50 * MB + 100_000 * age)

    assert rates(watched(holders, 30, life)) == about(28.8 * (1 - 0.2 / life))


@pytest.mark.parametrize("life", [3, math.inf])
def test_one_worker_of_four_that_leaks_is_named(life):
    def holders(age, slot, **_):
        return leaking(age) if slot == 2 else []

    profile = watched(holders, 40, life, workers=4)
    assert rates(profile) == about(14.4, 0.15)
    if life == math.inf:
        assert "growing by 14.4 MB a day held by shop.KEPT[*] in process 102" in report_text(
            profile, section="leaks"
        )
        assert rates(profile, process=102) == about(14.4)
        assert rates(profile, process=101) == ("no leak", {})


def test_workers_that_all_end_at_the_same_size_under_even_traffic_still_leak():
    def holders(age, **_):
        return leaking(min(math.ceil(age), 3))

    assert rates(watched(holders, 30, 2.7)) == about(28.8 * (1 - 0.2 / 2.7))


@pytest.mark.parametrize("rounds", range(8, 16))
def test_one_array_that_grows_in_leaps_is_rated_by_what_is_written(rounds):
    def holders(age, **_):
        written = int(100_000 * (age + 10))
        size = int(1.125 ** math.ceil(math.log(written, 1.125)))
        return [Holder(("shop", ".KEPT"), "bytearray", count=1, bytes=size, untouched=size - written)]

    assert rates(watched(holders, rounds, workers=1)) == about(14.4, 0.001)


def test_a_worker_that_leaked_and_died_is_still_found():
    profile = watched(lambda age, key, **_: leaking(age) * (key == 0), 50, lambda now: 100 if now else 20)
    assert rates(profile) == rates(profile, process=100) == about(14.4, 0.001)
    assert [(one["pid"], one["has_ended"]) for one in leaks(profile)["findings"][0]["by_process"]] == [
        (100, True)
    ]
    assert "14.4 MB process 100 (ended) shop.KEPT" in report_text(profile, section="leaks", by="process")


def test_a_leak_that_began_with_a_late_release_is_found():
    assert rates(watched(lambda age, key, **_: leaking(age) * (key > 80), 110, 2)) == about(26, 0.15)


@pytest.mark.parametrize(("rounds", "life"), [(1, math.inf), (4, math.inf), (4, 3), (40, 0.8)])
@pytest.mark.parametrize("holders", [steady, leaking])
def test_too_few_walks_give_no_verdict_even_beside_a_steady_master(holders, rounds, life):
    assert rates(watched(holders, rounds, life)) == ("too short", {})


def test_a_worker_that_is_never_walked_bars_an_all_clear():
    profile = watched(steady, 20, failing=[1])
    assert rates(profile) == ("unknown", {})
    assert "process 101 refused: there is too little memory" in report_text(profile, section="leaks")


@pytest.mark.parametrize("life", [8, math.inf])
def test_growth_in_no_holder_is_a_leak(life):
    assert rates(watched(steady, 40, life, unheld=3 * MB)) == ("leak", {})


def test_the_rates_of_two_services_add_up():
    assert rates(merge([watched(leaking, 10), watched(leaking, 20, workers=1)])) == about(3 * 14.4, 0.001)


def test_holders_are_those_of_the_last_round_only():
    profile = watched(steady, 30, 3, workers=1)
    assert 0 < profile.retained_by("shop.MODULES") <= 20 * MB


def test_a_walk_that_lists_fewer_paths_moves_no_bytes():
    """The walker lists a path that is too small under its holder, and what is too small varies."""
    history = HeapHistory()
    for now, smallest in enumerate(range(1000, 13_000, 1000)):
        parts = [Holder(("shop", f".part{size}")[: 1 + (size >= smallest)], "set", count=1, bytes=size)
                 for size in range(1000, 13_000, 10)]  # fmt: skip
        walk = Walk((now + 1) * ROUND_NS, resident=50 * MB, smallest=smallest, holders=tuple(parts))
        history.add(Profile(heaps=(Heap(1, False, (walk,)),)), [Sighting("one", 1, 0, walk)], {})
    assert rates(history.profile()) == ("no leak", {})


@slow
@pytest.mark.parametrize("life", [2.5, math.inf])
def test_a_month_takes_bounded_room_and_has_the_same_rate(life):
    profile = watched(leaking, 30 * DAY, life, workers=4)
    assert rates(profile) == about(4 * 14.4 * (1 - 0.2 / life))
    series = profile.heaps[0].series
    assert series.processes == pytest.approx(5 + 4 * 30 * DAY / life, rel=0.02)
    assert len(series.lives) <= 256 + 5 and len(profile.to_bytes()) < 100_000
    (master,) = [one.heap.walks for one in series.lives if one.heap.pid == MASTER]
    rounds = [walk.at_ns // ROUND_NS - 1000 for walk in master]
    assert len(rounds) == 24 and rounds[:1] + rounds[-2:] == [0, 30 * DAY - 2, 30 * DAY - 1]
    assert max(b - a for a, b in pairwise(rounds)) < 2 * 30 * DAY / 21


@slow
def test_hundreds_of_workers_at_a_time_are_all_in_the_rate():
    assert rates(watched(leaking, 30, 2.5, workers=100)) == about(1440 * (1 - 0.2 / 2.5), 0.15)


@slow
def test_busy_hours_count_for_their_time_though_their_workers_are_replaced_sooner():
    """Each worker ends with 250 kB: after 2.5 rounds by day, and after 10 by night."""

    def life(now):
        return 2.5 if now % DAY < DAY / 2 else 10

    def holders(age, now, **_):
        return items("KEPT", 250_000 * age / life(math.ceil(now - age)))

    assert rates(watched(holders, 10 * DAY, life)) == about(2 * (14.4 + 3.6) / 2, 0.2)


@slow
def test_holders_that_all_change_take_bounded_room():
    def holders(age, now, **_):
        return leaking(age) + [one for n in range(2500) for one in items(f"at{now}_{n}", 2000)]

    profile = watched(holders, 40, 10)
    assert holders_in_series(profile.heaps) < MAX_HOLDERS / 20
    assert rates(profile) == about(28.8)


@pytest.mark.parametrize("change", [{"stride": 0}, {"rounds": 1}, {"lives": ()}])
def test_an_impossible_series_is_not_stored(change):
    first, *_ = watched(steady, 3).heaps
    with pytest.raises(ProfileFileError):
        Profile(heaps=(first._replace(series=first.series._replace(**change)),)).to_bytes()


def test_durations_take_units():
    given = ["90", 90, "90s", "10m", "2h", "1d", "0.5s", "1.5m", "30d", "0.01"]
    assert list(map(parameters.seconds, given)) == [90, 90, 90, 600, 7200, 86_400, 0.5, 90, 2_592_000, 0.01]


@pytest.mark.parametrize("text", ["", "m", "10ms", "1h30m", "31d", "0s", "-1m", "nand", "infs", "10x", True])
def test_what_is_no_duration(text):
    with pytest.raises(OptionError, match="as in 90s, 10m, 2h or 1d"):
        parameters.seconds(text)
