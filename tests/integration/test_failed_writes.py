"""Output that cannot be written gets one line on stderr, and a status that is not 0."""

import os
import shlex
import sys

import pytest
from support import ROOT, slow

SAMPLE = shlex.quote(str(ROOT / "tests/samples/version-1.aprof"))
pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


def shell(project, line, status):
    return project.command("sh", "-c", f"{shlex.quote(sys.executable)} -m instrument {line}", status=status)


@slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--help >/dev/full", "No space left"),
        ("diff --help >&-", "closed"),
        (f"report {SAMPLE} >/dev/full", "No space left"),
        (f"report {SAMPLE} --format html >/dev/full", "No space left"),
        (f"report {SAMPLE} --format pprof >&-", "closed"),
        (f"report {SAMPLE} --format csv -o /dev/full", "No space left"),
        (f"diff {SAMPLE} {SAMPLE} --format json 1</dev/null", "Bad file descriptor"),
        (f"annotate {SAMPLE} >&-", "closed"),
        ("build --check . >/dev/full", "No space left"),
    ],
)
def test_one_line(project, line, cause):
    (message,) = shell(project, line, 2).stderr.splitlines()
    assert message.startswith("aprof: cannot write")
    assert cause in message


def test_a_stream_that_is_not_needed_may_be_closed(project):
    shell(project, f"report {SAMPLE} -o out.txt >&- 2>&-", 0)
    assert "total" in (project.path / "out.txt").read_text()


def test_a_launched_program_has_the_real_streams(project):
    project.check("import sys; assert (sys.stdout, sys.stderr) == (sys.__stdout__, sys.__stderr__)")
