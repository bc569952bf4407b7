"""APROF_DEBUG tells what each process did and which errors it swallowed, and changes nothing else."""

import os
import re

import pytest
from support import count

LINE = r"aprof\[(\d+)\] \d+\.\d{3} (.*)"
WORK = "made = [{n} for n in range(7)]\n"
PRELUDE = "import os, aprof\nfrom _aprof.runtime.system import debug\n"


def messages(log):
    """Every line must be one of the log's."""
    return [re.fullmatch(LINE, line)[2] for line in log.splitlines()]


@pytest.mark.parametrize("setting", ["1", "true", "debug.log"])
def test_the_log_has_the_steps_and_a_swallowed_error_with_its_place(project, setting):
    project.write("__pycache__", "a file, so that the cache cannot be written")
    project.profile(f"import os\nos.chdir('/')\n{WORK}", env={"APROF_DEBUG": setting})
    log = project.last.stderr
    if setting == "debug.log":
        assert log == ""
        log = (project.path / setting).read_text()
    found = "\n".join(messages(log))
    assert re.search(
        r"swallowed FileExistsError: .*__pycache__.* \(in \S+\.instrumented_code, line \d+\)", found
    )
    assert re.search(r"(?s)counting starts.*counting has stopped", found)


@pytest.mark.parametrize("env", [{}, {"APROF_DEBUG": ""}, {"APROF_DEBUG": "0"}, {"APROF_DEBUG": "false"}])
def test_while_it_is_off_nothing_is_written(project, env):
    project.write("__pycache__", "a file, so that the cache cannot be written")
    project.profile(WORK, env=env)
    assert project.last.stderr == ""
    assert sorted(os.listdir(project.path)) == ["__pycache__", "app.py", "out.aprof"]


def test_it_changes_neither_the_counts_nor_the_programs_descriptors(project):
    source = """
        import os, sys
        sys.dont_write_bytecode = True
        import late
        print(os.open(os.devnull, os.O_RDONLY), sorted(os.listdir("/proc/self/fd")))
        """
    project.write("late.py", WORK)  # instrumented, and so logged, while counting is on

    def outcome(setting):
        profile = project.profile(source, "--no-native", env={"APROF_DEBUG": setting})
        rows = sorted(
            (row.place, row.type, row.count, row.bytes) for row in profile.rows if row.module == "late"
        )
        assert count(profile, "set", module="late") == 7
        return rows, profile.total_count, project.last.stdout

    outcome("0")  # fills the caches
    assert outcome("1") == outcome("debug.log") == outcome("0")
    assert "late.py" in (project.path / "debug.log").read_text()


def test_threads_forks_and_finalizers_at_shutdown_each_write_whole_lines(project):
    source = """
import threading, warnings
from functools import partial
warnings.simplefilter("ignore")
def chatter(word):
    for _ in range(200): debug.log(word * 100)
class Late:
    def __del__(self):
        with debug.swallow(ZeroDivisionError): 1 / 0
late = Late()
os.register_at_fork(before=partial(debug.log, "before"), after_in_child=partial(debug.log, "in the child"))
threads = [threading.Thread(target=chatter, args=[word]) for word in "ab"]
for thread in threads: thread.start()
if not os.fork():
    chatter("c"); os._exit(0)
os.wait()
"""
    assert project.python("-c", PRELUDE + source, env={"APROF_DEBUG": "debug.log"}).stderr == ""
    *earlier, last = messages((project.path / "debug.log").read_text())
    assert [earlier.count(word * 100) for word in "abc"] == [200] * 3
    assert {"before", "in the child"} <= set(earlier)
    assert last.startswith("swallowed ZeroDivisionError")


def test_logging_raises_nothing_once_python_has_cleared_the_modules(project):
    source = """
class Last:
    def __call__(self): pass
    def __del__(self, log=debug.log, write=os.write):
        log("last")
        write(1, b"survived")
os.register_at_fork(before=Last())  # which Python frees after its modules
"""
    assert project.python("-c", PRELUDE + source, env={"APROF_DEBUG": "debug.log"}).stdout == "survived"


def test_any_error_can_be_logged_on_one_line_and_others_are_not_swallowed(project):
    source = """
class Odd(Exception):
    def __str__(self): raise TypeError
for error in (Odd(), ValueError("two\\nlines \\udcff"), KeyError()):
    try:
        with debug.swallow(Odd, ValueError): raise error
    except KeyError: print("raised")
"""
    done = project.python("-c", PRELUDE + source, env={"APROF_DEBUG": "1"})
    assert done.stdout == "raised\n"
    assert messages(done.stderr) == [
        "swallowed Odd: <no message> (in __main__.<module>, line 8)",
        "swallowed ValueError: two lines \\udcff (in __main__.<module>, line 8)",
    ]


@pytest.mark.parametrize("path", ["nowhere/debug.log", "fifo"])
def test_a_log_that_cannot_be_written_gets_one_warning(project, path):
    os.mkfifo(project.path / "fifo")  # which nothing reads
    assert count(project.profile(WORK, env={"APROF_DEBUG": path}), "set") == 7
    (warning,) = project.last.stderr.splitlines()
    assert "cannot write the log that APROF_DEBUG names" in warning and path in warning


def test_the_log_does_not_go_into_a_file_that_took_the_place_of_stderr(project):
    source = "os.close(2)\nwith open('data', 'w') as data: assert data.fileno() == 2; debug.log('lost')"
    project.python("-c", PRELUDE + source, env={"APROF_DEBUG": "1"})
    assert (project.path / "data").read_text() == ""
