"""What a parent keeps of its workers, with made-up messages."""

from made_up import LIVING, dead, urgent, worker

from _aprof.runtime.control.worker_registry import WorkerRegistry
from _aprof.runtime.merge.roster import Roster, State


def counts(key, size):
    roster = Roster()
    roster.add(key, 1, State.ENDED, worker(1, peak=size))
    return roster.to_bytes()


def seen(registry, forget=False):
    profile = registry.exited(forget).profile()
    return profile.total_bytes, urgent(profile)


def test_counts_stay_for_dumps_and_go_once_a_recording_has_them():
    registry = WorkerRegistry(lambda: None)
    registry.join("a", dead(1))
    registry.leave("a", counts("a", 5))
    registry.exited(forget=False).add("parent", 2, State.RUNNING, worker(2))  # as a reply does, to its copy
    assert [seen(registry), seen(registry, forget=True), seen(registry)] == [(5, []), (5, []), (0, [])]
    assert not registry.has_workers


def test_only_a_worker_that_has_ended_without_leaving_has_died():
    registry = WorkerRegistry(lambda: None)
    for key, process in ("running", LIVING), ("found by the client", dead(11)), ("killed", dead(12)):
        registry.join(key, process)
    registry.leave("found by the client", b"")
    (note,) = seen(registry)[1]
    assert "process 12 died" in note


def test_a_leave_that_has_yet_to_be_read_is_no_death():
    registry = WorkerRegistry(lambda: registry.leave("a", counts("a", 5)))
    registry.join("a", dead(1))
    assert seen(registry) == (5, [])


def test_a_worker_whose_exec_failed_counts_once():
    registry = WorkerRegistry(lambda: None)
    registry.leave("a", counts("a", 5))
    registry.join("a", LIVING)
    assert seen(registry) == (0, [])  # since it answers for itself again
    registry.leave("a", counts("a", 8))
    assert seen(registry) == (8, [])


def test_a_reset_forgets_all_but_the_workers_that_go_on_counting():
    registry = WorkerRegistry(lambda: None)
    registry.leave("a", counts("a", 5))
    registry.join("killed", dead(2))
    registry.join("running", LIVING)
    registry.reset(is_on=True)
    assert (seen(registry), registry.has_workers) == ((0, []), True)
    registry.reset(is_on=False)
    assert not registry.has_workers


def test_deaths_take_bounded_room_though_no_client_asks():
    registry = WorkerRegistry(lambda: None)
    for pid in range(1, 1001):
        registry.join(str(pid), dead(pid))
    assert len(registry._counting) <= 256
    assert "and 995 more died" in seen(registry)[1][0]
