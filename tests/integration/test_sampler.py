import os
import sys
import threading
import time

import pytest
from support import count, slow, wait_for

from instrument import AprofError, OptionError, sample_thread, sampling

pytestmark = pytest.mark.core
spent = {}


def burn(name, seconds, between):
    start = time.perf_counter()
    while time.perf_counter() < start + seconds:
        sum(range(100))
        between()
    spent[name] = spent.get(name, 0) + time.perf_counter() - start


def heavy(between):
    burn("heavy", 0.003, between)


def light(between):
    burn("light", 0.001, between)


def share(profile, function):
    below = [
        row for row in profile.rows if function in (row.function, *(place.function for place in row.stack))
    ]
    return count(below, field="nanoseconds") / count(profile, field="nanoseconds")


@slow
@pytest.mark.parametrize(("in_heavy", "in_light"), [(int, int), (os.getcwd, int), (int, os.getcwd)])
def test_shares_match_the_clock_whoever_releases_the_gil(in_heavy, in_light):
    spent.clear()
    with sampling(interval=0.5) as run:
        for _ in range(500):
            heavy(in_heavy)
            light(in_light)
    both = share(run.profile, "heavy") + share(run.profile, "light")
    assert share(run.profile, "heavy") / both == pytest.approx(spent["heavy"] / sum(spent.values()), abs=0.05)


def blocked(descriptor):
    os.read(descriptor, 1)


def test_a_blocked_thread_shows_where_it_waits_in_wall_time_and_not_in_cpu_time():
    reader, writer = os.pipe()
    thread = threading.Thread(target=blocked, args=[reader])
    thread.start()
    wait_for(lambda: sys._current_frames()[thread.ident].f_code.co_name == "blocked")
    wall = sample_thread(thread, 0.2, interval=2)
    with sampling(interval=2, cpu=True) as cpu:
        burn("busy", 0.2, int)
        time.sleep(0.2)
    os.write(writer, b".")
    thread.join()
    assert {row.function for row in wall.rows} == {"blocked"}
    assert share(cpu.profile, "burn") > 0.9
    with pytest.raises(OptionError, match="not running"):
        sample_thread(thread, 1)


def test_a_second_sampler_and_a_bad_interval_are_refused():
    with sampling(), pytest.raises(AprofError, match="already running"), sampling():
        pass
    with pytest.raises(OptionError, match="milliseconds"):
        sampling(interval=0)


@slow
def test_the_command_shows_first_lines_and_follows_forks(project):
    project.write(
        "app.py",
        """
        import os, time
        exec("def generated(): time.sleep(0.2)")
        def nap(seconds=0.2):
            time.sleep(seconds)
        if os.fork(): nap(); os.wait()
        else: generated()
        """,
    )
    report = project.aprof("sample", "--interval", "2", "app.py").stderr
    assert "def nap(seconds=0.2):" in report
    assert "<no source>" in report
    assert "multi-threaded" not in report
    assert "2 processes" in report
    assert "Callers above callees" in project.aprof("sample", "--tree", "app.py").stderr
