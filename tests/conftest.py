import contextlib
import os
import signal
import subprocess
import sysconfig
import textwrap

import pytest

pytest.register_assert_rewrite("support")

from instrument import aprof_reset  # noqa: E402

# isort: split
# Second, so that the modules of `_aprof` that tests import are the ones that were loaded in isolation.
from support import ROOT, Project, need_tool, wait_for  # noqa: E402

#: What a CI service or a shell may set, and would change how the programs that tests start behave.
SETTINGS_OF_THE_MACHINE = {
    *("CI", "BUILD_NUMBER", "PYTEST_ADDOPTS"),  # with the first two, pytest prints each failure twice
    *("COLUMNS", "LINES", "FORCE_COLOR", "NO_COLOR", "PY_COLORS", "PYTHON_COLORS"),
    *("PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED"),
}
for name in list(os.environ):
    if name in SETTINGS_OF_THE_MACHINE or (name.startswith("APROF_") and not name.startswith("APROF_TESTS")):
        del os.environ[name]


# A shell starts background jobs with Ctrl-C ignored, and children would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--update-goldens", action="store_true", help="Rewrite the reports in tests/goldens.")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "my project").mkdir()
    project = Project(tmp_path / "my project")
    yield project
    for process in project.started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    if (log := project.path / "log.txt").exists():  # a server's output, which pytest shows if the test failed
        print(log.read_text(errors="replace"))


@pytest.fixture
def cgroup():
    """A cgroup of 300 MB inside the tests' own. It takes version 1, and the right to make one."""
    with open("/proc/self/cgroup") as stream:
        own = [line.strip().split(":", 2)[2] for line in stream if ":memory:" in line]
    path = f"/sys/fs/cgroup/memory{''.join(own)}/aprof-test-{os.getpid()}"
    try:
        os.mkdir(path)
    except OSError:
        pytest.skip("no memory cgroup can be made here")
    try:
        with open(f"{path}/memory.limit_in_bytes", "w") as stream:
            stream.write("300000000")
        yield path
    finally:

        def is_removed():
            with contextlib.suppress(OSError):
                os.rmdir(path)
            return not os.path.exists(path)

        wait_for(is_removed)


@pytest.fixture(scope="session")
def extensions(tmp_path_factory):
    """The environment in which `import holders` and `import graphs` give those of core/native/."""
    folder = tmp_path_factory.mktemp("extension")
    flags = "-shared", "-fPIC", "-fno-builtin", "-I" + sysconfig.get_path("include")
    for name in "holders", "graphs":
        command = [need_tool("cc"), *flags, ROOT / f"tests/core/native/{name}.c", "-o", folder / f"{name}.so"]
        subprocess.run(command, check=True, env={"PATH": os.environ["PATH"]})
    return {"PYTHONPATH": str(folder)}


PRELUDE = """
import gc, sys, instrument
from instrument import aprof_start, aprof_stop, aprof_snapshot, aprof_reset, profiling
def count(name, profile=None, **where):
    rows = (profile or aprof_snapshot()).rows
    return sum(r.count for r in rows if r.type == name and all(getattr(r, k) == v for k, v in where.items()))
"""


@pytest.fixture
def check(project):
    """Runs assertions under the launcher, with PRELUDE's names at hand."""
    return lambda source, *options, **settings: project.check(
        PRELUDE + textwrap.dedent(source), *options, **settings
    )


@pytest.fixture(autouse=True)
def _no_counts_from_earlier_tests():
    aprof_reset()
