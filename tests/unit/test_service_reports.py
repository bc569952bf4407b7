"""Reports on many processes and on requests, from profiles whose figures are known."""

import gzip
import json
import re
from dataclasses import replace

import pytest
from support import need_tool, report_text, slow

from _aprof.analysis.view import View
from _aprof.reports.output import render
from _aprof.runtime.merge import parts
from _aprof.runtime.profile.statistics import Statistic
from aprof import OptionError, Pauses, Place, Profile, Row, label, merge, profiling

HERE = Place("view", "shop", "shop.py", 1, 0, 2, pc=2)
MS = 1_000_000


def window(**routes):
    """Each route has so many requests of so many bytes."""
    rows, statistics = [], []
    for route, (requests, size) in routes.items():
        labels = (("route", f"/{route}"),)
        rows.append(
            Row(
                HERE,
                "dict",
                labels=labels,
                count=3 * requests,
                bytes=size * requests,
                live_bytes=8 * requests,
            )
        )
        statistics += [
            Statistic("entered route", labels, requests),
            Statistic("paused", labels, requests * MS // 2),
        ]
    return Profile(tuple(rows), started_ns=1, elapsed=1.0, statistics=tuple(statistics))


def test_labels_count_their_entries_only_while_on():
    with label(route="/before"), profiling() as run:
        for number in range(5):
            with label(route=f"/{number % 2}"), label(user=number):
                pass
    assert run.profile.entries("route") == {"/0": 3, "/1": 2}
    assert merge([run.profile, Profile.from_bytes(run.profile.to_bytes())]).entries("user") == dict.fromkeys(
        "01234", 2
    )


def test_the_cost_of_one_request():
    profile = window(a=(10, 500), b=(4, 2000))
    assert "4 2,000 3 8 0.500 /b 10 500 3 8 0.500 /a" in report_text(profile, by="label:route")
    first = json.loads(render(profile, View("json")))["per_request"][0]
    assert (first["value"], first["entries"], first["per_entry"]["bytes"]) == ("/b", 4, 2000)


def test_diff_goes_by_the_request_whatever_the_traffic(project):
    window(a=(10, 500), b=(4, 2000)).save(project.path / "old")
    window(a=(900, 500), b=(1, 2000), c=(1, 9)).save(project.path / "busier")
    window(a=(1, 600), b=(1, 2000)).save(project.path / "worse")
    by_request = "--by", "label:route", "--fail-over", "5%"
    assert "Only in the new profile" in project.aprof("diff", "old", "busier", *by_request).stdout
    done = project.aprof("diff", "old", "worse", *by_request, status=1)
    assert "route=/a grew by 20.0%" in done.stderr
    assert "10 > 1 +20.0% +100" in " ".join(done.stdout.split())


def test_a_misspelt_label_is_named_and_passes_no_check(project):
    window(a=(10, 500)).save(project.path / "old")
    assert "Nothing has the label 'rout'. There is only 'route'." in report_text(
        window(a=(1, 9)), by="label:rout"
    )
    project.refuses("diff", "old", "old", "--by", "label:rout", "--fail-over", "5%", saying="only 'route'")


def worker(pid, share=0.0, full=0, heaps=(), **values):
    """It ran for ten seconds, and collected 100 times."""
    paused = int(share * 10_000 * MS)
    pauses = (
        Pauses(100 - full, 0 if full else paused, 0 if full else paused // 50),
        Pauses(),
        Pauses(full, paused * bool(full), full and paused // full),
    )
    return Profile(
        (Row(HERE, "Node", count=1000, bytes=64_000, **values),),
        started_ns=1, elapsed=10.0, pid=pid, pauses=pauses,
        statistics=tuple(Statistic(f"heap {size}", (), passes) for size, passes in heaps),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("megabytes", "verdict"),
    [
        ([0, 0, 0, 5, 6], None),
        ([0, 5, 6, 40], "Process 4 stands out: 40.0 MB still alive outside imports, against at most 6.0 MB"),
        ([0, 5, 5, 5, 5, 6, 39, 40], "Process 8 stands out"),
    ],
)
def test_idle_processes_do_not_make_a_busy_one_stand_out(megabytes, verdict):
    fleet = merge(worker(pid, live_bytes=size * 10**6) for pid, size in enumerate(megabytes, 1))
    report = report_text(fleet, by="process")
    assert verdict in report if verdict else "stands out" not in report


def test_the_collector_is_judged_by_the_worst_process():
    fleet = merge([*(worker(pid) for pid in range(1, 9)), worker(9, 0.18, survived=900)])
    report = report_text(Profile.from_bytes(fleet.to_bytes()), section="gc")
    assert "matters here: in process 9, the worst of 9, it took 18.0%" in report
    assert "saw no full collection" in report
    assert "No verdict" in report_text(replace(fleet, parts=()), section="gc")


@pytest.mark.parametrize(
    ("profile", "cause", "remedy"),
    [
        (worker(1, 0.2, 10, [(5_000_000, 10)], survived=900), "A large steady heap", "gc.freeze()"),
        (worker(1, 0.2, collected=900, collected_bytes=57_600), "Cycles", "weakref"),
        (
            worker(1, 0.2, 4, [(400, 1), (600, 1), (750, 1), (950, 1)], survived=950),
            "Many survivors",
            "gc.set_threshold()",
        ),
        (
            worker(1, 0.2, 4, [(400, 1), (600, 1), (750, 1), (950, 1)], survived=950, importing=True),
            "Many survivors",
            "before the imports",
        ),
    ],
)
def test_each_cause_has_its_remedy(profile, cause, remedy):
    report = report_text(profile, section="gc")
    assert re.findall("A large steady heap|Cycles|Many survivors", report) == [cause]
    assert remedy in report and ("saw no full" in report) == (cause == "Cycles")


def test_percentiles_are_by_nearest_rank():
    lengths = (("pause 0 1000000", 50), ("pause 0 2000000", 49), ("pause 0 31000000", 1))
    statistics = tuple(Statistic(name, (), count) for name, count in lengths)
    profile = replace(worker(1), pauses=(Pauses(100, 178 * MS, 30_500_000),), statistics=statistics)
    assert "100 178.00 1.00 2.00 30.50 0" in report_text(profile, section="gc")


def test_cycles_are_ranked_by_bytes(check, project):
    check("""
        class Small: pass
        def cycles():
            for _ in range(100): one = Small(); one.me = one
            holder = [bytes(1_000_000)]; holder.append(holder)
        gc.collect(); gc.disable()
        with profiling() as run:
            cycles(); gc.collect()
        run.profile.save("out.aprof")
        assert [row.collected_bytes for row in run.profile.rows if row.type == "bytes"] == [sys.getsizeof(bytes(1_000_000))]
        assert sum(s.value for s in run.profile.statistics if s.name.startswith("pause 2 ")) == 1
        """)
    for options, first in (((), "bytes"), (("--sort", "count"), "100")):
        assert first in project.report("--gc", *options).split("Freed by gc")[1].splitlines()[1].split()


def test_a_large_sum_keeps_every_total_and_the_processes_that_stand_out(monkeypatch):
    monkeypatch.setattr(parts, "MAX_PARTS", 16)
    monkeypatch.setattr(parts, "MAX_ROWS", 150)

    def one(pid):
        rows = (
            Row(HERE._replace(line=n), "dict", count=1, bytes=n, live_bytes=10**7 * (pid == n == 7))
            for n in range(60)
        )
        return replace(worker(pid, 0.3 * (pid == 11)), rows=tuple(rows))

    total = Profile.from_bytes(merge(map(one, range(1, 101))).to_bytes())
    assert len(total.parts) <= 16 and sum(part.processes for part in total.parts) == 100
    assert sum(part.total_bytes for part in total.parts) == total.total_bytes == 100 * sum(range(60))
    assert "Process 7 stands out" in report_text(total, by="process")
    assert "in process 11, the worst of 100" in report_text(total, section="gc")
    with pytest.raises(OptionError, match="Drop the filters"):
        report_text(total, by="process", type=("dict",))


def raw_pprof(project, profile, **view):
    (project.path / "out.pb.gz").write_bytes(data := render(profile, View("pprof", **view)))
    return project.command(need_tool("go"), "tool", "pprof", "-raw", "out.pb.gz").stdout, len(
        gzip.decompress(data)
    )


@pytest.mark.parametrize(("rows", "depth"), [(20_000, 1), pytest.param(6_000, 500, marks=slow)])
def test_pprof_fits_the_back_ends_with_exact_totals(project, rows, depth):
    callers = tuple(HERE._replace(line=line) for line in range(200, 200 + depth))
    made = [
        Row(
            HERE._replace(pc=n),
            "dict",
            stack=callers,
            labels=(("route", f"/{n % 2}"),),
            count=1,
            bytes=n + 1,
            live_bytes=2,
        )
        for n in range(rows)
    ]
    raw, size = raw_pprof(project, Profile(tuple(made), stack_depth=depth + 1))
    samples = re.findall(r"(?m)^ +(\d+) +(\d+) +\d+ +(\d+):.*\n.*route:\[/(\d)\]", raw)
    assert len(samples) <= 16_000 and size <= 4 << 20
    assert [sum(int(sample[at]) for sample in samples) for at in range(3)] == [
        rows,
        rows * (rows + 1) // 2,
        2 * rows,
    ]
    assert sum(int(sample[0]) for sample in samples if sample[3] == "1") == rows // 2


def test_pprof_has_the_times_and_types_that_back_ends_go_by(project):
    twins = tuple(Row(HERE, "int", temporary=flag, count=1, bytes=32) for flag in (False, True))
    profile = Profile(twins, started_ns=10**18, elapsed=7200.0)
    raw, _ = raw_pprof(project, profile)
    assert "Duration: 2h" in raw and re.search(r"Time: 2001-09-\d\d \d\d:46:40", raw)
    assert re.findall(r"(?m)^ +(\d+) +(\d+) +0 +0:", raw) == [("2", "64")]
    assert "Duration" not in raw_pprof(project, replace(profile, is_cumulative=True))[0]
    sampled = Profile((Row(HERE, kind="sample", samples=1, nanoseconds=5),), "samples", clock="cpu")
    assert "samples/count cpu/nanoseconds" in raw_pprof(project, sampled)[0]
