"""The roster, with made-up processes."""

import random
from dataclasses import replace

import pytest
from made_up import SECOND, peak_of, urgent, worker

from _aprof.runtime.merge.roster import Gap, Roster, State
from aprof import AprofError


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("_aprof.runtime.merge.roster._BATCH_PROFILES", 8)


def roster_of(*profiles, state=State.ENDED, roster=None):
    roster = Roster() if roster is None else roster
    for profile in profiles:
        roster.add(f"key {profile.pid}", profile.pid, state, profile.to_bytes())
        roster.compact()
    return roster


def test_only_processes_that_were_alive_together_add_up_and_each_keeps_its_own_peak():
    profile = roster_of(worker(1, 1, 3, 10), worker(2, 2, 4, 20), worker(3, 5, 6, 25)).profile()
    assert (peak_of(profile), profile.total_bytes, profile.processes) == (30, 55, 3)
    assert {part.pid: peak_of(part) for part in profile.parts} == {1: 10, 2: 20, 3: 25}
    assert [record.is_in_peak for record in profile.memory] == [True, True, False]


@pytest.mark.parametrize(("ended", "peak"), [(0, 30), (4, 20), (6, 30)])
def test_a_process_lives_on_after_its_last_reading_until_its_end_is_known(ended, peak):
    roster = roster_of(worker(1, 1, 2, 10), state=State.RUNNING)
    roster.change("key 1", ended_ns=ended * SECOND)
    assert peak_of(roster_of(worker(2, 5, 7, 20), roster=roster).profile()) == peak


def test_a_process_counts_once_and_a_pid_may_be_used_again():
    roster = roster_of(worker(1, peak=5), state=State.RUNNING)
    roster.update(Roster.from_bytes(roster_of(worker(1, peak=7)).to_bytes()))
    roster.add("after an exec", 1, State.ENDED, worker(1, peak=100))
    assert roster.profile().total_bytes == 107


def test_a_process_that_answered_and_was_then_summed_by_its_parent_counts_once():
    parent = roster_of(*(worker(n, 2 * n, 2 * n + 1) for n in range(1, 101)))
    client = roster_of(worker(1, 2, 3), state=State.RUNNING)
    client.update(Roster.from_bytes(parent.to_bytes()))
    assert (client.profile().total_bytes, client.profile().processes) == (100, 100)


@pytest.mark.parametrize("seed", range(6))
def test_compacting_changes_neither_the_peak_nor_any_total(seed):
    """Workers come in as they end. The oracle tries every second."""
    draw = random.Random(seed).randint
    lives = [(start := draw(1, 500), start + draw(1, 12), draw(1, 1000)) for _ in range(250)]
    ended = [worker(pid, *life) for pid, life in enumerate(sorted(lives, key=lambda life: life[1]), 1)]
    running = [(draw(1, 500), 600, draw(1, 1500)) for _ in range(3)]
    roster = roster_of(*ended)
    roster_of(
        *(worker(pid, *life) for pid, life in enumerate(running, 1000)), state=State.RUNNING, roster=roster
    )
    profile, lives = roster.profile(), lives + running
    held = (sum(peak for start, end, peak in lives if start <= second <= end) for second in range(600))
    assert peak_of(profile) == max(held)
    assert sorted(map(peak_of, profile.parts)) == sorted(peak for _, _, peak in lives)


def test_a_late_process_can_move_the_peak_to_a_worker_that_ended_long_ago():
    peaks = {10: 100, 50: 80}
    roster = roster_of(*(worker(n, 2 * n, 2 * n + 1, peaks.get(n, 1)) for n in range(1, 201)))
    assert peak_of(roster.profile()) == 100
    roster.add("late", 999, State.RUNNING, worker(999, 60, 500, 30))
    assert peak_of(roster.profile()) == 80 + 30


def most_held(lives):
    return max(sum(peak for start, end, peak in lives if start <= at <= end) for at, _, _ in lives)


@pytest.mark.parametrize("seed", range(3))
def test_the_peak_is_of_workers_that_ran_together_under_different_parents(seed, small_batches):
    """Each parent compacts its own workers, and cannot know when those of the other held most."""
    draw, client, lives = random.Random(seed).randint, Roster(), []
    for first_pid in (1000, 2000):
        own = [(3 * n, 3 * n + 2, draw(1, 1000)) for n in range(1, 51)]
        parent = roster_of(*(worker(pid, *life) for pid, life in enumerate(own, first_pid)))
        client.update(Roster.from_bytes(parent.to_bytes()))
        lives += own
    profile = client.profile()
    assert (peak_of(profile), profile.total_bytes) == (most_held(lives), sum(peak for _, _, peak in lives))
    first, second = (part for part in profile.parts if part.memory[0].is_in_peak)
    assert first.started_ns == second.started_ns and peak_of(first) + peak_of(second) == peak_of(profile)
    assert {record.pid for record in profile.memory if record.is_in_peak} == {first.pid, second.pid}
    assert (len(profile.rows), profile.notes) == (1, ())


@pytest.mark.parametrize("began", [15, 33, 51])
def test_a_late_process_adds_to_the_right_worker_where_peaks_fell_steadily(began, small_batches):
    lives = [(2 * n, 2 * n + 1, 1000 - n) for n in range(1, 61)]
    roster = roster_of(*(worker(pid, *life) for pid, life in enumerate(lives, 1)))
    roster.add("late", 999, State.RUNNING, worker(999, began, 500, 700))
    assert peak_of(roster.profile()) == 700 + 1000 - began // 2


def test_a_sum_that_passes_through_a_second_parent_keeps_its_workers_peaks(small_batches):
    inner = [worker(1000 + n, 2 * n, 2 * n + 1, 500 - n) for n in range(1, 51)]
    outer = [worker(n, 2 * n, 2 * n + 1, 400 if n == 10 else 1) for n in range(1, 81)]
    roster = roster_of(*outer[:50])
    roster.update(Roster.from_bytes(roster_of(*inner).to_bytes()))
    assert peak_of(roster_of(*outer[50:], roster=roster).profile()) == 400 + 490


def test_a_note_says_when_too_many_workers_have_exited_to_be_sure_of_the_peak(monkeypatch, small_batches):
    monkeypatch.setattr("_aprof.runtime.merge.parts.MAX_PARTS", 24)
    profile = roster_of(*(worker(n, 2 * n, 2 * n + 1, n) for n in range(1, 61))).profile()
    assert (peak_of(profile), profile.processes) == (60, 60)
    assert "it is too low by their share" in " ".join(profile.not_measured)
    # They ran in turn, and none of them at the peak.
    assert {peak_of(part) for part in profile.parts if part.processes > 1} == {0}


@pytest.mark.parametrize("peak", [lambda n: 5, lambda n: n, lambda n: 1000 - n], ids=["level", "up", "down"])
def test_the_number_of_entries_is_bounded(peak, monkeypatch, small_batches):
    monkeypatch.setattr("_aprof.runtime.merge.roster._MAX_REMEMBERED", 10)
    roster = roster_of(*(worker(n, 2 * n, 2 * n + 1, peak(n)) for n in range(1, 101)))
    assert len(roster._entries) <= 2 * 8 + 16 + 1 + 10  # two batches, the moments, the sum, and the keys
    profile = roster.profile()
    assert (profile.processes, peak_of(profile)) == (100, max(peak(1), peak(100)))


def test_the_first_process_gives_the_command_and_the_user_gives_the_pid():
    roster = roster_of(replace(worker(7), command="worker"), replace(worker(1), command="master"))
    roster.change("key 1", pid=4321)
    profile = roster.profile(first="key 1")
    assert (profile.command, [part.pid for part in profile.parts]) == ("master", [4321, 7])
    assert [record.pid for record in profile.memory] == [4321, 7]


def test_one_note_names_a_few_processes_and_counts_all():
    roster = Roster()
    for pid in [1, *range(1, 1001)]:
        roster.report(Gap.DIED_UNCOUNTED, pid, "Do this.")
        roster.compact()
    assert len(roster.to_bytes()) < 4000
    assert urgent(Roster.from_bytes(roster.to_bytes()).profile()) == [
        "Incomplete: processes 1, 2, 3, 4, 5 and 995 more died without handing over any counts. Do this."
    ]


def test_a_damaged_profile_is_named_and_the_others_count():
    roster = roster_of(worker(1, peak=5))
    roster.add("cut off", 2, State.ENDED, worker(2).to_bytes()[:-9])
    (note,) = urgent(profile := roster.profile())
    assert profile.total_bytes == 5 and "process 2 is damaged" in note


@pytest.mark.parametrize(
    "data", [b"", b"7\n", b'[[["k", 1, "asleep", 0]], []]\n', b'[[], [["DIED", "", 3]]]\n']
)
def test_a_damaged_roster_is_refused(data):
    with pytest.raises(AprofError, match="damaged"):
        Roster.from_bytes(data)
