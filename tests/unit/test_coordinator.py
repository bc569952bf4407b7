"""Who writes the output, and when. Several coordinators in this process stand for a program's processes."""

import os
import sys
from types import SimpleNamespace

import pytest
from made_up import LIVING, urgent, worker

from _aprof.launch import coordinator
from _aprof.launch.counting_run import CountingRun
from _aprof.launch.run_settings import RunSettings
from _aprof.runtime.processes.recovery import spool_of
from _aprof.runtime.processes.scan import Role
from _aprof.runtime.processes.spool_writer import SpoolWriter
from aprof import Profile


class MadeUpRun(CountingRun):
    def __init__(self, settings, size):
        super().__init__(settings)
        self.size = size

    def read(self, is_final):
        return worker(self.size, peak=self.size)


class Program:
    def __init__(self, folder):
        self.folder, self.output = folder, str(folder / "out.aprof")
        self.settings = RunSettings(str(folder / ".spool/inner"), LIVING, output=self.output)
        self.run = MadeUpRun(self.settings, 1)
        self.first = coordinator.Coordinator(self.settings, self.run)
        self.first.lead()

    def fork(self, size):
        self.first.children.before_start("fork", ())[1](os.getpid())
        child = coordinator.Coordinator(self.settings, MadeUpRun(self.settings, size))
        child.join(Role.FORKED)
        return child

    def result(self):
        """The total in the output, its notes, and whether a spool is left."""
        profile = Profile.load(self.output)
        return profile.total_bytes, urgent(profile), (self.folder / ".spool").exists()


@pytest.fixture
def program(tmp_path, monkeypatch):
    """The real switch would keep this test process's own counts in the spool."""
    monkeypatch.setattr(
        coordinator, "switch", SimpleNamespace(keep_journals=lambda _: None, was_ever_on=True)
    )
    return Program(tmp_path)


def test_a_process_alone_makes_no_spool_and_delivers_once(program):
    assert os.listdir(program.folder) == []
    program.first.end()
    program.run.size = 5
    program.first.end()
    assert program.result() == (1, [], False)


def test_workers_that_end_first_write_no_output(program):
    for size in 10, 100:
        program.fork(size).end()
    assert (program.first.so_far().total_bytes, os.path.exists(program.output)) == (111, False)
    program.first.end()
    assert program.result() == (111, [], False)


def test_the_last_daemon_delivers(program, capfd):
    early, late = program.fork(10), program.fork(100)
    program.first.end()
    assert "out.aprof is written again" in capfd.readouterr().err
    early.end()
    total, notes, has_spool = program.result()
    assert (total, "still going" in notes[0], has_spool) == (11, True, True)
    late.end()
    assert program.result() == (111, [], False)
    assert spool_of(program.output) is None


def test_a_daemon_spares_the_output_of_a_later_run(program, capfd):
    daemon = program.fork(10)
    program.first.end()
    worker(5, peak=5000).save(program.output)
    daemon.end()
    assert program.result() == (5000, [], False)
    assert "has been replaced" in capfd.readouterr().err


@pytest.mark.parametrize("is_worker_running", [False, True])
def test_an_exec_saves_first_and_loses_nothing_if_it_fails(program, is_worker_running):
    program.fork(10).end()
    other = program.fork(100)
    if not is_worker_running:
        other.end()
    _, roll_back = program.first.before_exec("execv", (sys.executable, ["python", "--version"]))
    assert program.result()[0] == (11 if is_worker_running else 111)
    roll_back(None)
    other.end()
    program.run.size = 2
    program.first.end()
    assert program.result() == (112, [], False)


def test_an_exec_that_is_bound_to_fail_saves_nothing(program):
    assert program.first.before_exec("execv", ("/missing", ["missing"]))[1] is None
    assert os.listdir(program.folder) == []


def test_a_spool_that_was_removed_is_not_taken_for_an_empty_one(program):
    program.first.children.before_start("fork", ())[1](2**23)  # above any PID
    SpoolWriter(program.settings.spool).remove()
    program.first.end()
    total, (note,), _ = program.result()
    assert total == 1 and "was removed while it ran" in note
