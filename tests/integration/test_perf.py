import json
import sys
import sysconfig

import pytest
from support import count, need_tool

from _aprof.integrations.perf import _failure

PROGRAM = """
import sys, time, instrument
def burn():
    end = time.process_time() + 0.3
    while time.process_time() < end: sum(range(1000))
def outside(): burn(); burn(); burn()
def inside(): burn(); raise KeyError
outside()
try:
    with instrument.perf_region(): inside()
except KeyError: outside()
sys.exit(3)
"""
needs_trampolines = pytest.mark.skipif(sys.version_info < (3, 12), reason="perf trampolines are new in 3.12")


@needs_trampolines
def test_only_the_region_is_recorded_as_a_tree_or_says_why_not(project):
    need_tool("perf")
    project.write("app.py", PROGRAM)
    project.aprof("perf", "--regions", "-o", "out.aprof", "app.py", status=3)
    profile = project.load()
    assert count(profile, field="nanoseconds") == pytest.approx(0.3e9, rel=0.5)
    if profile.stack_depth > 1:
        python_callers = {tuple(place.function for place in row.stack if place.file) for row in profile.rows}
        assert ("burn", "inside", "<module>") in python_callers
        assert not any("outside" in callers for callers in python_callers)
        assert any(not row.file for row in profile.rows)
    else:
        assert "-fno-omit-frame-pointer" not in sysconfig.get_config_var("CFLAGS")
        assert "without frame pointers" in profile.not_measured[0]


def test_what_is_missing_is_named(project):
    saying = "apt install linux-perf" if sys.version_info >= (3, 12) else "3.12 or later"
    project.refuses("perf", "-c", "pass", saying=saying, env={"PATH": str(project.path)})
    assert "perf_event_paranoid=1" in str(
        _failure("Consider adjusting /proc/sys/kernel/perf_event_paranoid setting")
    )


@needs_trampolines
def test_perfs_own_complaint_is_passed_on(project):
    need_tool("perf")
    project.refuses("perf", "--event", "no-such-event", "-c", "pass", saying="perf list")


@needs_trampolines
def test_a_dash_is_stdout(project):
    need_tool("perf")
    done = project.aprof("perf", "-o", "-", "--format", "json", "-c", "sum(range(10**6))")
    assert json.loads(done.stdout)["kind"] == "samples"
