"""What a spool says of its processes, with made-up files."""

import pytest
from made_up import LIVING, MadeUpSpool, dead, peak_of, urgent, worker

from _aprof.runtime.processes.scan import SpoolScan
from aprof import Profile

OWN = worker(1, 1, 100, peak=1000)


@pytest.fixture
def spool(tmp_path):
    return MadeUpSpool(str(tmp_path / "outer/spool"))


def summed(spool, own=OWN):
    scan = SpoolScan(spool)
    return scan.profile(own, scan.running(), "Wait.")


def test_a_process_alone_needs_no_sum(spool):
    assert summed(spool).rows is OWN.rows
    assert summed(spool, own=None) is None


def test_saved_workers_are_added_and_those_in_turn_share_no_peak(spool):
    for pid, start, peak in (11, 2, 10), (12, 5, 20):
        spool.started(dead(pid))
        spool.joined(dead(pid), saved=worker(pid, start, start + 1, peak))
    profile = summed(spool)
    assert (profile.total_bytes, peak_of(profile), urgent(profile)) == (1030, 1020, [])


def test_the_first_process_counts_once(spool):
    spool.joined(LIVING, "first", saved=worker(1, peak=7))
    assert (summed(spool).total_bytes, summed(spool, own=None).total_bytes) == (1000, 7)


@pytest.mark.parametrize(
    ("plan", "is_killed", "saying"),
    [
        ("forked", False, "killed at once"),
        ("spawned", False, "did not load aprof"),
        ("fork server", False, "did not load aprof"),
        ("not asked", False, "--subprocesses"),
        ("no hook", True, "--target"),
        ("forks only", True, "follow only forks"),
        ("spawned", True, None),  # it had run none of the program
    ],
)
def test_a_child_that_never_joined(spool, plan, is_killed, saying):
    spool.started(dead(11), plan)
    if is_killed:
        spool.killed(dead(11))
    notes = urgent(summed(spool))
    assert ["11 (python work.py)" in note and saying in note for note in notes] == ([True] if saying else [])


def test_a_child_may_join_through_a_shell_but_not_before_it_was_started(spool):
    spool.started(dead(11), "spawned", at=10)
    spool.joined(dead(12), "spawned", at=20, ancestors=[11], saved=worker(12))
    assert urgent(summed(spool)) == []
    spool.started(dead(11), "spawned", at=30)  # another with the same PID
    assert "not counted: 11 " in urgent(summed(spool))[0]


@pytest.mark.parametrize("event", [MadeUpSpool.started, MadeUpSpool.joined])
def test_a_worker_that_runs_on_is_not_called_dead(spool, event):
    event(spool, LIVING)
    assert urgent(summed(spool)) == [
        f"Incomplete: the program ended while process {LIVING.pid} ran on. Wait."
    ]


@pytest.mark.parametrize(
    ("process", "plan", "saved", "is_in_use"),
    [
        (LIVING, "first", None, True),
        (LIVING, "first", OWN, False),  # it has gone on to another program
        (dead(LIVING.pid), "first", None, False),
        (LIVING, "spawned", None, True),
        (LIVING, "fork server", None, False),
        (LIVING, "not asked", None, False),
    ],
)
def test_who_keeps_a_spool_in_use(spool, process, plan, saved, is_in_use):
    spool.joined(process, plan, saved=saved)
    assert SpoolScan(spool).is_any_running() == is_in_use


def test_a_worker_that_left_nothing(spool):
    spool.joined(dead(11))
    assert "process 11 died without" in urgent(summed(spool))[0]


@pytest.mark.parametrize("suffix", ["process", "aprof"])
def test_a_damaged_file(spool, suffix):
    with open(f"{spool.joined(dead(11), saved=worker(11))}.{suffix}", "w") as stream:
        stream.write("{}")
    (note,) = urgent(profile := summed(spool))
    assert profile.total_bytes == 1000 and "process 11 is damaged" in note


def test_a_worker_that_never_counted_is_named_only_if_another_process_did(spool):
    spool.joined(dead(11), saved=Profile())
    assert "never on in process 11" in urgent(summed(spool))[0]
    assert urgent(summed(spool, own=Profile())) == []
