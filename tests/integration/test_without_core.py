"""People record on a server and read on a laptop. test_installing.py has the real installations."""

import pytest
from support import ROOT, slow

import instrument
from _aprof.analysis.view import FORMATS
from _aprof.runtime.system import cpython

SAMPLE = ROOT / "tests/samples/version-1.aprof"
#: Takes away what Windows lacks and aprof's counting uses.
LIKE_WINDOWS = """
import click, ctypes, os, rich.console, runpy, select, sys, _signal, _socket
del os.register_at_fork, os.fork, os.getuid, select.poll, _signal.SIGKILL, _signal.pthread_sigmask, _socket.AF_UNIX
sys.platform = "darwin"
runpy.run_module("instrument", run_name="__main__")
"""


@pytest.fixture
def checkout(project):
    """Unbuilt, and as git leaves it on Windows: the link to runtime/ is a text file."""
    project.copy_checkout()
    (project.path / "instrument/runtime").unlink()
    project.write("instrument/runtime", "../runtime")
    return project


@slow
def test_an_unbuilt_checkout_reads_profiles_and_says_how_to_profile(checkout):
    assert "__main__.make" in checkout.aprof("report", SAMPLE).stdout
    for command in ([], ["sample"], ["trace"]):
        done = checkout.aprof(*command, "-c", "print('ran')", status=2)
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
        assert "pip install -e ." in done.stderr
    assert "--enable" in checkout.aprof("--help").stdout


def test_a_killed_run_is_read_without_the_core(project):
    project.profile("import signal\nheld = bytearray(7_654_321)\nsignal.raise_signal(9)", status=-9)
    project.copy_checkout()
    program = f"import sys; sys.modules['fcntl'] = sys.modules['resource'] = None\n{LIKE_WINDOWS}"
    report = project.python("-c", program, "report", "out.aprof", "--by", "site").stdout
    assert "did not finish" in report and "bytearray(7_654_321)" in report


def test_marked_code_runs_and_measuring_is_refused(checkout):
    checkout.write(
        "app.py",
        """
        import instrument as aprof, pytest
        @aprof.instrumented
        def work():
            with aprof.label(route="/"), aprof.perf_region(): return 7
        assert work() == 7
        for call in (aprof.aprof_start, aprof.profiling, aprof.sampling, aprof.tracing, aprof.aprof_snapshot, aprof.aprof_listen):
            with pytest.raises(aprof.AprofError, match="cannot profile here"): call()
        print(len([getattr(aprof, name) for name in aprof.__all__]))
        """,
    )
    assert checkout.python("app.py").stdout == f"{len(instrument.__all__)}\n"


@slow
@pytest.mark.parametrize("format", FORMATS)
def test_reading_needs_nothing_of_linux(project, format):
    project.python("-c", LIKE_WINDOWS, "report", SAMPLE, "--format", format, "-o", "there")
    project.aprof("report", SAMPLE, "--format", format, "-o", "here")
    assert (project.path / "there").read_bytes() == (project.path / "here").read_bytes()


@pytest.mark.parametrize(
    ("name", "value", "found"),
    [
        ("_VERSION", (3, 16), "cpython 3.16"),
        ("sys.platform", "darwin", "macOS"),
        ("sys.platform", "win32", "Windows"),
    ],
)
def test_other_interpreters_get_one_sentence(monkeypatch, name, value, found):
    with monkeypatch.context() as patch:
        patch.setattr(f"{cpython.__name__}.{name}", value)
        sentence = cpython.unsupported_interpreter()
    assert (
        sentence
        == f"aprof needs 64-bit CPython 3.11 to 3.15 with the GIL, on Linux, to profile, and this is {found}."
    )
