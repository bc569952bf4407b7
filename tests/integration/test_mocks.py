"""The profiler neither calls a program's mocks nor fails because of them."""

import pytest
from support import count, need_module, slow

MOCK_EVERYTHING = """
import builtins, io, json, os, sys, time, zlib
from unittest import mock
calls = []
def refuse(name):
    def refusal(*arguments, **named):
        calls.append(name); WRITE(1, name.encode() + b" was called\\n")
        raise AssertionError(name)
    return refusal
WRITE = os.write
for module, names in {
    builtins: "open", io: "open", json: "dumps loads", zlib: "compress crc32", time: "time time_ns monotonic sleep",
    os: "stat fstat lstat open close write listdir scandir makedirs mkdir replace unlink getpid getcwd urandom",
    os.path: "exists isfile isdir realpath abspath basename dirname join",
}.items():
    for name in names.split():
        mock.patch.object(module, name, refuse(name)).start()
"""
WORK = "def work(): return [{n} for n in range(5)]\n"


@slow
@pytest.mark.parametrize("options", [[], ["--format", "json"], ["--format", "html"], ["--format", "text"]])
def test_mocks_that_last_until_exit(project, options):
    project.write("late.py", WORK)
    project.write("app.py", f"{MOCK_EVERYTHING}import late\nlate.work()")
    done = project.aprof("--enable", "-o", "out.aprof", *options, "app.py")
    assert (done.stdout, done.stderr) == ("", "")
    if options:
        assert (project.path / "out.aprof").stat().st_size > 100
    else:
        assert count(project.load(), "set", module="late", kind="result") == 5


def test_the_api_under_mocks(project):
    uses = "with aprof.profiling() as run: work()\nrun.profile.save('out.aprof'); aprof.aprof_show()"
    project.write("app.py", f"import aprof\n{WORK}{MOCK_EVERYTHING}{uses}")
    assert "was called" not in project.python("app.py").stdout
    assert count(project.load(), "set", kind="result") == 5


@slow
def test_pyfakefs_and_freezegun_that_last_until_exit(project):
    need_module("pyfakefs"), need_module("freezegun")
    project.write("late.py", WORK)
    profile = project.profile(
        """
        import freezegun, os
        from pyfakefs.fake_filesystem_unittest import Patcher
        patcher = Patcher(); patcher.setUp(); freezegun.freeze_time("2001-01-01").start()
        before = sorted(patcher.fs.root.entries), patcher.fs.get_disk_usage()
        import late
        late.work()
        assert (sorted(patcher.fs.root.entries), patcher.fs.get_disk_usage()) == before
        """
    )
    assert (count(profile, "set", module="late", kind="result"), project.last.stderr) == (5, "")
    assert profile.started_ns > 1.7e18 and 0 < profile.elapsed < 150
    assert profile.sources[str(project.path / "late.py")].lines[1] == WORK.strip()
