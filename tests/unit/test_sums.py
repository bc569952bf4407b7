"""Adding profiles up: which files are the same, which profiles can be added, and whose peak counts."""

import json
from dataclasses import replace

import pytest
from support import report_text

from _aprof.analysis.view import View
from _aprof.reports.output import render
from _aprof.runtime.merge.row_table import merged
from _aprof.runtime.merge.sums import Sum
from _aprof.runtime.profile.holders import Heap, Holder, Walk
from _aprof.runtime.profile.memory import Balance, Memory
from _aprof.runtime.profile.rows import COUNTERS
from aprof import OptionError, Place, Profile, Row, Source, merge


def ran(file, text, module="__main__", size=100):
    place = Place("work", module, file, 1, 0, 2, 0, 2, len(text or ""), 4, "CALL")
    sources = {file: Source(sum(text.encode()), {2: text})} if text else {}
    return Profile((Row(place, "bytes", count=1, bytes=size),), sources=sources)


def expressions(profile):
    profile = Profile.from_bytes(profile.to_bytes())
    return sorted((profile.expression(row.place), row.bytes) for row in profile.rows)


@pytest.mark.parametrize("module", ["__main__", "run"])
@pytest.mark.parametrize("other_path", ["/b/run.py", "/a/run.py"], ids=["another file", "an edited file"])
def test_files_of_one_name_each_keep_their_own_source(module, other_path):
    first, second = ran("/a/run.py", "bytes(n)", module, 1), ran(other_path, "zeros(n)", module, 20)
    total = merge([first, second, first, second])
    assert expressions(total) == [("bytes(n)", 2), ("zeros(n)", 40)]
    assert expressions(merge([total, second, total])) == [("bytes(n)", 4), ("zeros(n)", 100)]


@pytest.mark.parametrize(
    ("commands", "name"), [(["a.py", "a.py"], "a.py"), (["", "a.py"], "a.py"), (["a.py", "b.py", "a.py"], "")]
)
def test_a_sum_is_named_after_a_program_only_if_it_is_of_no_other(commands, name):
    total = merge(replace(ran("/a/run.py", "f()"), command=command) for command in commands)
    assert total.command == name
    assert [part.command for part in total.parts] == commands


def test_two_commands_each_keep_their_own_source():
    def command(text):
        profile = ran("<string>", text)
        return replace(
            profile,
            rows=(profile.rows[0]._replace(place=profile.rows[0].place._replace(function="<module>")),),
        )

    assert expressions(merge([command("bytes(n)"), command("zeros(n)")])) == [
        ("bytes(n)", 100),
        ("zeros(n)", 100),
    ]


@pytest.mark.parametrize(
    ("module", "text", "rows"), [("__main__", "f()", 1), ("run", None, 1), ("__main__", None, 2)]
)
def test_a_file_is_the_same_wherever_it_is_installed_unless_nothing_tells(module, text, rows):
    assert len(merge([ran("/a/run.py", text, module), ran("/b/run.py", text, module)]).rows) == rows


def test_cpu_and_wall_samples_are_neither_added_nor_compared(project):
    rows = (Row(Place("f"), kind="sample", samples=1, nanoseconds=10**7),)
    for clock in "cpu", "wall":
        Profile(rows, "samples", clock=clock).save(project.path / clock)
    with pytest.raises(OptionError, match=r"CPU time .* wall-clock time cannot be added"):
        merge(Profile.load(project.path / name) for name in ("wall", "cpu"))
    project.refuses("diff", "cpu", "wall", saying="wall-clock time cannot be compared")
    assert project.aprof("report", "cpu", "cpu").stdout.startswith("Sampled by CPU time")


def test_every_counter_is_added_up_and_stored():
    row = Row(Place("f"), **{name: number for number, name in enumerate(COUNTERS, 1)})
    (total,) = Profile.from_bytes(Profile(merged([row, row])).to_bytes()).rows
    assert [getattr(total, name) for name in COUNTERS] == [2 * n for n in range(1, len(COUNTERS) + 1)]


def worker(pid, peak, started_ns=1):
    rows = (Row(Place("f"), "bytes", count=1, bytes=peak, peak_count=1, peak_bytes=peak, peak_resident=peak),)
    memory = Memory(pid, started_ns, started_ns + 1, True, peak=Balance(python=peak))
    return Profile(rows, pid=pid, started_ns=started_ns, memory=(memory,))


def peak_of(profile, **view):
    return json.loads(render(profile, View(format="json", measure="peak", **view)))


def test_a_worker_outside_the_joint_peak_keeps_its_own():
    total = Sum()
    total.add(worker(1, 70_000_000))
    total.add(worker(2, 20_000_000), is_in_peak=False)
    profile = Profile.from_bytes(total.profile().to_bytes())
    assert peak_of(profile)["total_bytes"] == 70_000_000
    assert peak_of(profile, process=2)["total_bytes"] == 20_000_000
    assert "Peak footprint 20 MB" in render(profile, View(measure="peak", process=2)).decode()
    groups = peak_of(profile, by="process")["groups"]
    assert [(one["group"], one["bytes"]) for one in groups] == [
        ("process 1", 70_000_000),
        ("process 2", 20_000_000),
    ]


def test_the_windows_of_one_process_have_the_higher_peak_and_not_the_sum():
    profile = merge([worker(1, 30_000_000, 10), worker(1, 20_000_000, 20), worker(2, 5)])
    assert peak_of(profile, process=1)["total_bytes"] == 30_000_000


def test_no_view_gives_a_process_the_live_bytes_of_only_its_rows_in_the_peak():
    first = worker(1, 50_000_000)
    late = Row(Place("g"), "bytes", count=1, bytes=7_654_321, live_count=1, live_bytes=7_654_321)
    profile = merge([replace(first, rows=(*first.rows, late)), worker(2, 5)])

    def figures(measure):
        found = json.loads(render(profile, View(format="json", measure=measure)))["by_process"][0]
        return found["live_bytes"], found["peak_resident"]

    assert figures("allocated") == (7_654_321, 50_000_000)
    assert (figures("peak"), figures("live")) == ((None, 50_000_000), (7_654_321, None))
    assert "Live" in render(profile, View(by="process")).decode()
    assert "Live" not in render(profile, View(by="process", measure="peak")).decode()


@pytest.mark.parametrize("measure", ["live", "peak"])
@pytest.mark.parametrize("second_start", [10, 20], ids=["together", "in turn"])
def test_a_sum_of_processes_that_never_ran_together_says_so(measure, second_start):
    profile = merge([worker(1, 30_000_000, 10), worker(2, 20_000_000, second_start)])
    assert ("never in memory at once" in report_text(profile, measure=measure)) == (second_start == 20)


@pytest.mark.parametrize("measure", ["live", "peak"])
@pytest.mark.parametrize("left_alive", [0, 30_000_000])
def test_a_peak_that_lacks_what_an_earlier_window_left_alive_says_so(measure, left_alive):
    first, total = worker(1, 30_000_000, 10), Sum()
    total.append(replace(first, rows=(first.rows[0]._replace(live_bytes=left_alive),)))
    total.append(worker(1, 20_000_000, 20))
    assert ("more than once" in report_text(total.profile(), measure=measure)) == bool(left_alive)


@pytest.mark.parametrize(("depths", "said"), [((4, 4), "end at 4 frames"), ((4, 2), "not all recorded")])
def test_a_tree_names_the_depth_of_its_stacks_only_if_they_have_one(depths, said):
    def window(depth):
        frames = [Place(f"f{number}", "app", "/app.py", number) for number in range(depth)]
        return Profile((Row(frames[0], "bytes", stack=tuple(frames[1:]), bytes=9),), stack_depth=depth)

    assert said in report_text(merge(map(window, depths)), section="tree")


@pytest.mark.parametrize("view", [View(), View(by="function"), View(by="site"), View("collapsed")])
def test_files_of_one_name_are_shown_with_the_folders_that_tell_them_apart(view):
    total = merge([ran("/srv/a/run.py", "bytes(n)"), ran("/srv/b/run.py", "zeros(n)")])
    shown = render(total, view).decode()
    assert "a/run.py:" in shown and "b/run.py:" in shown and "srv" not in shown


@pytest.mark.parametrize("view", [View(by="process"), View(section="holders"), View(section="tree")])
def test_files_of_one_name_are_told_apart_in_processes_holders_and_callers(view):
    def process(pid, file, text):
        (row,) = (profile := ran(file, text)).rows
        holder = Holder(("__main__", f".kept{pid}"), "bytes", 3, origin=row, count=1, bytes=100)
        helper = Row(
            Place("make", "helpers", "/srv/helpers.py", 1, 0, 2), "bytes", stack=(row.place,), bytes=9
        )
        rows = (helper,) if view.section == "tree" else (row,)
        heap = Heap(pid, False, (Walk(holders=(holder,)),))
        return replace(profile, rows=rows, heaps=(heap,), pid=pid, stack_depth=4)

    total = merge([process(1, "/srv/a/run.py", "bytes(n)"), process(2, "/srv/b/run.py", "zeros(n)")])
    shown = render(total, view).decode()
    assert "a/run.py:" in shown and "b/run.py:" in shown and "srv" not in shown


def test_annotate_shows_each_file_that_a_name_fits(project):
    merge([ran("/srv/a/run.py", "bytes(n)"), ran("/srv/b/run.py", "zeros(n)")]).save(
        project.path / "out.aprof"
    )
    both, one = (project.aprof("annotate", "out.aprof", name).stdout for name in ("run.py", "/srv/b/run.py"))
    assert all(text in both for text in ("/srv/a/run.py", "bytes(n)", "/srv/b/run.py", "zeros(n)"))
    assert "zeros(n)" in one and "bytes(n)" not in one


def test_a_holder_that_two_scripts_filled_names_both():
    def process(pid, file, size):
        (row,) = (profile := ran(file, f"bytes({size})")).rows
        holder = Holder(("__main__", ".kept"), "bytes", 3, origin=row, count=1, bytes=size)
        return replace(profile, heaps=(Heap(pid, False, (Walk(holders=(holder,)),)),))

    shown = render(
        merge([process(1, "/a/run.py", 600), process(2, "/b/run.py", 400)]), View(section="holders")
    )
    assert b"600 B made at a/run.py:2" in shown and b"400 B made at b/run.py:2" in shown


@pytest.mark.slow
def test_annotate_shows_the_version_that_is_on_disk(project):
    for size in 1_000_000, 2_000_000:
        project.write("app.py", f"kept = bytes({size})")
        project.aprof("--enable", "-o", f"{size}.aprof", "app.py")
    project.aprof("merge", "1000000.aprof", "2000000.aprof", "-o", "sum.aprof")
    shown = project.aprof("annotate", "sum.aprof", "app.py").stdout
    assert "bytes(2000000)" in shown and "Warning" not in shown


def test_a_process_is_shown_with_its_heaviest_line_and_its_own_peak():
    def process(pid):
        kept, dropped = (Place("work", "app", "app.py", line=line) for line in (2, 3))
        rows = (
            Row(kept, "bytes", count=1, bytes=50, live_count=1, live_bytes=50, peak_count=1, peak_bytes=50),
            Row(dropped, "bytes", count=1, bytes=8000, peak_count=1, peak_resident=8000),
        )
        memory = Memory(pid, peak=Balance(before=77_777), end=Balance(before=22_222))
        return Profile(rows, pid=pid, memory=(memory,))

    total = merge([process(1), process(2)])
    allocated, peak = (render(total, View(by="process", measure=m)).decode() for m in ("allocated", "peak"))
    assert "app.py:3" in allocated and "app.py:2" not in allocated
    assert ("22.2 kB" in allocated, "77.8 kB" in peak, "22.2 kB" in peak) == (True, True, False)


@pytest.mark.parametrize("measure", ["--live", "--peak"])
def test_heaps_cannot_pass_a_gate_by_a_measure_that_they_lack(project, measure):
    project.write("app.py", "import aprof; aprof.aprof_heap().save('heap.aprof')")
    project.python("app.py")
    project.refuses(
        "diff", "heap.aprof", "heap.aprof", measure, "--fail-over", "1%", saying=f"Drop {measure}"
    )
