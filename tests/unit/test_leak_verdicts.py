"""What `--leaks` concludes from walks whose sizes are given."""

import io
import json
import random
from dataclasses import replace

import pytest
from support import report_text

from _aprof.analysis.difference import HeapDifference
from _aprof.analysis.view import FORMATS, View
from _aprof.reports.exports import json_document
from _aprof.reports.output import render
from _aprof.reports.sections import diff
from _aprof.reports.terminal import TextWriter
from _aprof.runtime.platform import memory_limits
from _aprof.runtime.profile.holders import Heap, Holder, Walk
from _aprof.runtime.storage import heap_storage
from aprof import Place, Profile, Row, merge

MB = 1_000_000
STEPS = range(13)
RISING, FLAT = [n * MB for n in STEPS], [0] * len(STEPS)
SITE = Row(Place("load", "shop", "shop.py", line=7), labels=(("route", "/a"),))


def items(name, sizes, kind="dict", origin=SITE, **fields):
    return [
        Holder(("shop", f".{name}", "[*]"), kind, 7, origin=origin, count=size // 100, bytes=size, **fields)
        for size in sizes
    ]


def blocks(sizes, origin=SITE):
    origin = origin._replace(type="<malloc>", kind="native", library="libz")
    return [Holder(("<malloc>",), "<malloc> in libz", 1, origin=origin, bytes=size) for size in sizes]


def watched(*columns, resident=None, at_exit=None):
    rows = list(zip(*columns, strict=True))
    resident = resident or [sum(holder.bytes for holder in row) for row in rows]
    walks = [Walk(n * 10**9, 100 * n + 1, 50 * MB + resident[n], holders=row) for n, row in enumerate(rows)]
    if at_exit is not None:
        walks.append(walks[-1]._replace(is_at_exit=True, holders=at_exit))
    return Profile(heaps=(Heap(1, True, tuple(walks)),), started_ns=1)


def judged(profile, **view):
    document = json.loads(render(profile, View(format="json", section="leaks", **view)))["leaks"]
    return document["verdict"], {finding["holder"]: finding["growth"] for finding in document["findings"]}


def text(profile, **view):
    return report_text(profile, section="leaks", **view)


def process(pid, name, points):
    """`points` has each walk's second, progress and size. The last is at exit."""
    walks = [
        Walk(second * 10**9, progress, 50 * MB + size, holders=tuple(items(name, [size])))
        for second, progress, size in points
    ]
    return Heap(pid, True, (*walks[:-1], walks[-1]._replace(is_at_exit=True)))


def program(*heaps):
    return Profile(heaps=heaps, processes=len(heaps), started_ns=1)


LOADING = [(n, 100 * n + 1, 10 * n * MB) for n in range(9)]


@pytest.mark.parametrize("leak", [0, MB])
def test_what_a_parent_loads_before_its_workers_begin_is_no_leak(leak):
    parent = process(1, "DATA", [*LOADING, (16, 900, 90 * MB), (40, 901, 90 * MB)])
    worker = process(2, "KEPT", [(10 + 2 * n, 200 * n + 1, n * leak) for n in STEPS])
    expected = ("leak", {"shop.KEPT[*]": 12 * MB}) if leak else ("no leak", {})
    assert judged(program(parent, worker)) == expected


def test_a_parent_that_leaks_beside_its_workers_is_found():
    parent = process(1, "DATA", [(n, 100 * n + 1, n * MB) for n in range(30)])
    worker = process(2, "KEPT", [(3 + 2 * n, 900 * n + 1, 0) for n in STEPS])
    assert judged(program(parent, worker)) == ("leak", {"shop.DATA[*]": 29 * MB})


@pytest.mark.parametrize(("work", "verdict"), [(5000, "too short"), (20, "no leak")])
def test_a_healthy_process_does_not_speak_for_a_busy_one_with_too_few_walks(work, verdict):
    healthy = process(1, "DATA", [(n, 100 * n + 1, 0) for n in STEPS])
    assert judged(program(healthy, process(2, "KEPT", [(0, 1, 0), (12, work, 500_000)])))[0] == verdict


def test_a_finding_says_how_many_busy_processes_it_leaves_out():
    leaking = process(1, "KEPT", [(n, 100 * n + 1, n * MB) for n in STEPS])
    profile = program(leaking, process(2, "KEPT", [(0, 1, 0), (12, 1200, MB)]))
    assert "1 of its processes had too few walks" in text(profile)


@pytest.mark.parametrize(
    ("count", "words"), [(1, "in process 1 "), (2, "in processes 2, 1 "), (6, "in 6 processes, most in 6 ")]
)
def test_a_finding_names_the_processes_that_have_it(count, words):
    leaking = (
        process(pid, "KEPT", [(n, 100 * n + 1, n * pid * MB) for n in STEPS]) for pid in range(1, count + 1)
    )
    profile = program(*leaking, process(9, "KEPT", [(n, 100 * n + 1, MB) for n in STEPS]))
    assert words in text(profile)
    (finding,) = json.loads(render(profile, View(format="json", section="leaks")))["leaks"]["findings"]
    growth = [(one["pid"], one["growth"]) for one in finding["by_process"]]
    assert growth == [(pid, 12 * pid * MB) for pid in range(count, 0, -1)]


def test_growth_that_stopped_after_the_last_walk_that_could_begin_is_no_leak():
    assert judged(program(process(1, "DATA", [*LOADING, (12, 1200, 80 * MB)])))[1] == {}


def test_a_leak_has_its_growth_rate_type_holder_and_line():
    profile = watched(items("SEEN", RISING))
    assert judged(profile) == ("leak", {"shop.SEEN[*]": 12 * MB})
    assert (
        "The footprint grew 12.0 MB in 12 s. This explains 12.0 MB: +12,000,000 120,000 dict growing by 1.0 MB/s "
        "held by shop.SEEN[*] made at shop.py:7 in load for route=/a"
    ) in text(profile)


@pytest.mark.parametrize(
    "sizes",
    [
        [0, *[90 * MB] * 12],
        [min(n, 4) * MB for n in STEPS],
        [n // 2 * 2000 for n in STEPS],
        [(n * 7 % 5) * 100_000 for n in STEPS],
    ],
    ids=["steady data", "full cache", "too little", "noise"],
)
def test_what_is_no_leak(sizes):
    assert judged(watched(items("DATA", sizes))) == ("no leak", {})


def test_a_cache_that_filled_late_is_no_finding_and_no_all_clear():
    assert judged(watched(items("CACHE", [min(n, 10) * MB for n in STEPS]))) == ("unknown", {})


def test_a_large_start_is_not_part_of_a_slow_leak():
    sizes = [0, *(90 * MB + n * 100_000 for n in STEPS[1:])]
    assert judged(watched(items("DATA", sizes))) == ("leak", {"shop.DATA[*]": 600_000})


def test_a_leak_that_comes_in_batches():
    assert judged(watched(items("DATA", [n // 3 * 5 * MB for n in STEPS]))) == (
        "leak",
        {"shop.DATA[*]": 20 * MB},
    )


def test_growth_that_is_not_resident_bars_an_all_clear():
    assert judged(watched(items("DATA", [(n > 8) * 9 * MB for n in STEPS]), resident=FLAT)) == ("unknown", {})


def test_an_idle_program_gets_no_all_clear():
    profile = replace(watched(items("DATA", FLAT)), rows=(SITE._replace(count=900),), elapsed=12)
    assert judged(profile) == ("too short", {})


def test_too_short():
    assert judged(watched(items("DATA", RISING[:3]))) == ("too short", {})
    late = watched(items("DATA", [*FLAT[:-2], 5 * MB, 10 * MB]))
    assert judged(late) == ("too short", {}) and "held by shop.DATA[*]" in text(late)


def test_resident_growth_in_no_holder_is_a_leak():
    profile = watched(items("DATA", FLAT), resident=RISING)
    assert judged(profile) == ("leak", {})
    assert "~+6,000,000 of the footprint, in no holder" in text(profile)


def test_an_arena_that_doubles_is_found_since_resident_memory_rises():
    doubling = [MB << max(n - 1, 0).bit_length() for n in STEPS]
    assert judged(watched(blocks(doubling), resident=RISING)) == ("leak", {"<malloc>": 15 * MB})


def test_native_memory_from_the_same_call_is_one_finding_with_its_holder():
    images = items("IMAGES", [size // 100 for size in RISING])
    assert judged(watched(images, blocks(RISING))) == ("leak", {"shop.IMAGES[*]": 12_120_000})
    elsewhere = Row(Place("other", "shop", "shop.py", line=9))
    assert len(judged(watched(images, blocks(RISING, elsewhere)))[1]) == 2


def test_two_containers_of_the_same_objects_are_one_finding():
    index = [Holder(("shop", ".INDEX"), "list", 3, bytes=size // 10) for size in RISING]
    profile = watched(items("SEEN", RISING, also=("shop", ".INDEX", "[*]")), index)
    assert judged(profile) == ("leak", {"shop.SEEN[*]": 13_200_000})


def test_garbage_is_no_finding_unless_the_collector_is_off():
    garbage = [
        Holder(("<garbage>", " list"), "list", 3, ("<garbage>", " list", "[*]"), None, n, size)
        for n, size in enumerate(RISING)
    ]
    profile = watched(garbage)
    assert judged(profile) == ("unknown", {})
    assert "12.0 MB is garbage that awaits the collector, because list[*] leads back to itself" in text(
        profile
    )
    (heap,) = profile.heaps
    off = heap._replace(walks=tuple(walk._replace(is_collector_off=True) for walk in heap.walks))
    assert "because the collector is switched off" in text(replace(profile, heaps=(off,)))


def test_a_local_that_is_gone_at_exit_is_still_found():
    profile = watched(items("SEEN", RISING), at_exit=())
    assert judged(profile) == ("leak", {"shop.SEEN[*]": 12 * MB}) and "freed as the program ended" in text(
        profile
    )


def test_walks_during_a_slow_shutdown_are_not_judged():
    assert judged(watched(items("SEEN", [*RISING[:-2], 0, 0]), at_exit=())) == (
        "leak",
        {"shop.SEEN[*]": 10 * MB},
    )


def test_a_shutdown_that_hands_the_leak_to_another_holder_hides_nothing():
    waiting, cancelled = [*RISING[:-1], 5 * MB], [*FLAT[:-1], 6 * MB]
    profile = watched(items("WAITING", waiting), items("CANCELLED", cancelled), at_exit=())
    assert judged(profile) == ("leak", {"shop.WAITING[*]": 11 * MB})


def test_a_pause_before_the_end_hides_no_leak():
    profile = watched(items("SEEN", [*RISING[:-1], RISING[-2]]))
    (heap,) = profile.heaps
    last = heap.walks[-1]._replace(progress=1300, is_at_exit=True, holders=tuple(items("SEEN", [12 * MB])))
    ended = replace(profile, heaps=(heap._replace(walks=(*heap.walks, last)),))
    assert judged(ended) == ("leak", {"shop.SEEN[*]": 12 * MB})


def test_workers_add_up_and_one_that_was_not_seen_bars_an_all_clear():
    assert judged(merge([watched(items("SEEN", RISING))] * 3)) == ("leak", {"shop.SEEN[*]": 36 * MB})
    assert judged(merge([watched(items("DATA", FLAT)), Profile()])) == ("unknown", {})


def test_filters_and_groups():
    other = SITE._replace(labels=(("route", "/b"),))
    profile = watched(items("A", RISING), items("B", RISING, "set", other))
    assert (
        judged(profile, label=("route=/b",))
        == judged(profile, type=("set",))
        == ("leak", {"shop.B[*]": 12 * MB})
    )
    assert judged(profile, module=("elsewhere",)) == ("unknown", {})
    assert "50.0 12,000,000 120,000 route=/a" in text(profile, by="label:route")


def test_walks_are_saved_and_past_the_limit_keep_their_totals(monkeypatch):
    profile = watched(*(items(f"N{number}", RISING) for number in range(20)))
    assert Profile.from_bytes(profile.to_bytes()) == profile
    monkeypatch.setattr(heap_storage, "MAX_HOLDERS", 130)
    folded = Profile.from_bytes(profile.to_bytes())
    assert sum(holder.bytes for holder in folded.holders) == 20 * 12 * MB and len(folded.holders) <= 10
    assert [note.code for note in folded.notes] == ["overflow"]


def test_the_difference_of_two_heaps(project):
    old = Profile(
        heaps=(Heap(1, False, (Walk(holders=(*items("A", [MB]), *items("B", [5 * MB]))),)),), started_ns=1
    )
    new = replace(
        old, heaps=(Heap(1, False, (Walk(holders=(*items("A", [9 * MB]), *items("B", [4 * MB]))),)),)
    )
    old.save(project.path / "old.aprof"), new.save(project.path / "new.aprof")
    changes = json.loads(project.aprof("diff", "old.aprof", "new.aprof", "--format", "json").stdout)[
        "changes"
    ]
    assert [(c["holder"], c["bytes"], c["count"]) for c in changes] == [
        ("shop.A[*]", 8 * MB, 80_000),
        ("shop.B[*]", -MB, -10_000),
    ]
    project.aprof("diff", "old.aprof", "new.aprof", "--fail-over", "116%", status=1)
    project.aprof("diff", "old.aprof", "new.aprof", "--fail-over", "117%")
    Profile().save(project.path / "none.aprof")
    project.refuses("diff", "none.aprof", "new.aprof", saying="none.aprof has no holders")


def test_available_memory_is_the_least_of_the_systems_and_the_cgroups(project):
    mount = str(project.path / "fs").replace(" ", "\\040")
    project.write("meminfo", "MemTotal: 99 kB\nMemAvailable:    50 kB\n")
    assert memory_limits.available(str(project.path)) == 51_200
    project.write("self/cgroup", "0::/job\n")
    project.write("self/mountinfo", f"2 1 0:2 / {mount} rw - cgroup2 cgroup2 rw\n")
    for name, content in {"max": "9000", "current": "8000", "stat": "anon 5000\ninactive_file 2000"}.items():
        project.write(f"fs/job/memory.{name}", content)
    assert memory_limits.available(str(project.path)) == 3000
    for high, room in ("7000", 1000), ("max", 3000):
        project.write("fs/job/memory.high", high)
        assert memory_limits.available(str(project.path)) == room


@pytest.mark.parametrize("seed", range(40))
def test_any_walks_are_saved_and_shown(seed):
    choice = random.Random(seed)
    firsts = [
        "shop",
        "shop.main(): x",
        "<garbage>",
        "<unreferenced>",
        "<C code>",
        "<malloc>",
        "<resident>",
        "<aprof>",
    ]
    steps = [".a", "[*]", ".keys()", "(.next)*", " -> task", " -> f(): x", " list"]
    paths = [(choice.choice(firsts), *choice.choices(steps, k=choice.randrange(4))) for _ in range(6)]
    rates = [choice.choice([0, 1, 1, -1]) * choice.choice([10, MB]) for _ in paths]

    def holder(number, path, rate):
        size = max(rate * number + choice.randrange(3) * MB * (rate < 0), 0)
        also, origin = choice.choice([(), *paths]), choice.choice([None, SITE, SITE])
        return Holder(
            path, "set", choice.randrange(16), also, origin, size // choice.choice([100, 10**9]), size
        )

    def heap():
        walks = (
            Walk(number, number * choice.choice([1, 1, 1, 0]), number * choice.choice([0, MB]), is_at_exit=choice.random() < 0.1,
                 holders=tuple(holder(number, *pair) for pair in zip(paths, rates, strict=True) if choice.random() < 0.97))
            for number in range(choice.choice([1, 2, 5, 13, 13]))
        )  # fmt: skip
        return Heap(1, True, tuple(walks))

    old, new = (Profile(heaps=(heap(), heap()), processes=2, started_ns=1) for _ in range(2))
    assert Profile.from_bytes(new.to_bytes()) == new
    total = sum(holder.bytes for holder in new.holders)
    assert f"{total:,}" in render(new, View(section="holders", top=0)).decode()
    for name in FORMATS:
        render(new, View(format=name, section="holders"))
    assert "The footprint" in text(new)

    def held(profile):
        left_out = "<aprof>", "<garbage>", "<buffer>", "<malloc>", "<resident>"
        return sum(holder.bytes for holder in profile.holders if holder.path[0] not in left_out)

    difference = HeapDifference(old, new, View(top=0))
    diff.write(TextWriter(io.StringIO()), difference)
    changes = json.loads(json_document.of_difference(difference))["changes"]
    assert sum(change["bytes"] for change in changes) == held(new) - held(old)
