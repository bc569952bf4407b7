"""What -o may replace, and what happens to the counts when it cannot be written."""

import os
import stat
import sys

import pytest
from support import count, need_tool, slow

from aprof import Profile, ProfileFileError

APP = "open('ran', 'w').close(); made = {len}\n"


@pytest.mark.parametrize(
    ("output", "content", "options", "saying"),
    [
        ("app.py", APP, [], "it is the program"),
        ("app.py", APP, ["--format", "json"], "it is the program"),
        ("other.py", "", ["--format", "html"], "it is a source file"),
        ("deploy", "#!/bin/sh\n", ["--format", "text"], "it is a source file"),
        ("orders.csv", "1,2\n", [], "it is not a profile"),
        ("out.aprof", "my notes\n", [], "it is not a profile"),
        ("input.csv", "1,2\n", ["--format", "csv"], "one of the program's arguments"),
    ],
)
def test_a_file_of_value_is_refused_before_the_run(project, output, content, options, saying):
    project.write("app.py", APP)
    file = project.write(output, content)
    project.refuses("--enable", *options, "-o", output, "app.py", "--from=input.csv", saying=saying)
    assert file.read_text() == content and not (project.path / "ran").exists()


def test_a_link_to_a_source_file_is_refused_by_every_writer(project):
    source = project.write("shop.py", "x = 1\n")
    (project.path / "link").symlink_to("shop.py")
    Profile().save(project.path / "out.aprof")
    for command in "report", "merge":
        project.refuses(command, "out.aprof", "-o", "link", saying="it is a source file")
    with pytest.raises(ProfileFileError, match="it is a source file"):
        Profile().save(source)
    assert source.read_text() == "x = 1\n"


def test_an_empty_file_and_a_profile_are_replaced_and_keep_their_mode(project):
    file = project.write("out.aprof", "")
    for mode in 0o600, 0o664:
        file.chmod(mode)
        assert count(project.profile(APP), "set") == 1
        assert stat.S_IMODE(file.stat().st_mode) == mode


@pytest.mark.parametrize(("ending", "status"), [("", 120), ("raise SystemExit(3)", 3)])
def test_a_lost_profile_is_no_success_and_its_journal_stays(project, ending, status):
    source = f"""
        import resource
        made = {{len}}
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, resource.RLIM_INFINITY))
        {ending}
        """
    assert count(project.profile(source, status=status), "set") == 1
    assert "`aprof report" in project.last.stderr


def test_a_report_that_cannot_be_printed_is_no_success(project):
    project.command("sh", "-c", '"$0" -m aprof --enable -c pass 2>/dev/full', sys.executable, status=120)


def test_counting_is_kept_after_a_failed_exec(project):
    source = """
        import os
        def make(number):
            for _ in range(number): made = {number}
        make(100)
        with open("junk", "w") as file: file.write("junk")
        os.chmod("junk", 0o700)
        try: os.execv("junk", ["junk"])
        except OSError: make(1000)
        """
    for ending, status in ("os.kill(os.getpid(), 9)", -9), ("pass", 0):
        assert count(project.profile(f"{source}{ending}", status=status), "set", function="make") == 1100
    assert project.aprof("--enable", "app.py").stderr.count("__main__.make") == 1


@pytest.fixture
def running(project):
    project.env["TMPDIR"] = str(project.path.parent)  # so that the journal lies beside the output
    program = "made = {len}; print(flush=True); input()"
    process = project.start("-m", "instrument", "--enable", "-o", "out.aprof", "-c", program)
    process.stdout.readline()
    return process


def test_a_second_run_on_one_output_is_refused(project, running):
    project.refuses("--enable", "-o", "out.aprof", "-c", "pass", saying="a run that is still going")
    project.refuses("--enable", "--format", "json", "-o", "out.aprof", "-c", "1", saying="still going")
    project.refuses("merge", "out.aprof", "-o", "out.aprof", saying="still going")
    running.kill(), running.wait()
    assert count(project.load(), "set") == 1
    project.aprof("--enable", "-o", "out.aprof", "-c", "pass")
    assert os.listdir(project.path) == ["out.aprof"]


@slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make a PID namespace")
def test_another_pid_namespace_sees_that_the_run_is_going(project, running):
    elsewhere = need_tool("unshare"), "--pid", "--fork", "--mount-proc"
    if project.command(*elsewhere, "true", status=None).returncode:
        pytest.skip("this machine does not allow a PID namespace")
    aprof = *elsewhere, sys.executable, "-m", "aprof"
    assert "still going" in " ".join(project.command(*aprof, "report", "out.aprof").stdout.split())
    assert "still going" in project.command(*aprof, "--enable", "-o", "out.aprof", "-c", "1", status=2).stderr
    running.communicate("\n")
    assert (running.returncode, count(project.load(), "set")) == (0, 1)


@pytest.mark.parametrize(
    ("view", "heading"), [("--peak", "Peak"), ("--holders", "Holders"), ("--leaks", "Leaks")]
)
def test_a_view_is_printed_and_the_profile_saved(project, view, heading):
    assert count(project.profile(APP, view), "set") == 1
    assert heading in project.last.stderr


def test_a_view_with_counting_off_is_said_before_the_program_starts(project):
    project.write("app.py", "import sys; print('started', file=sys.stderr)")
    assert "Add --enable" in project.aprof("--peak", "app.py").stderr.partition("started")[0]


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        ("sample --seconds 1 app.py", "--seconds is for --pid"),
        ("sample --pid 1 app.py", "takes no program"),
        ("--enable --marked app.py", "Add --annotate"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(project, words, saying):
    project.write("app.py", APP)
    project.refuses(*words.split(), saying=saying)
    assert not (project.path / "ran").exists()


def test_a_timeline_cannot_begin_while_counting_is_on(project):
    process = project.start("-m", "instrument", "--enable", "--control", "-c", "print(flush=True); input()")
    process.stdout.readline()
    for words in ("start",), ("record", "--seconds", "0.1"):
        project.refuses(*words, process.pid, "--timeline", "10", saying="timeline")


@slow
def test_a_long_expression_is_shown_with_its_last_call(project):
    query = ", ".join(f"column_{n}" for n in range(30))
    project.write(
        "app.py",
        "class Query:\n    def __init__(self, text): pass\n    df = staticmethod(bytearray(5_000_000).copy)\n"
        f'def load():\n    return Query("select {query} from orders").df()\nload()\n',
    )
    project.aprof("--enable", "-o", "out.aprof", "app.py")
    for view in [], ["--by", "site"]:
        assert ".df()" in project.report("--function", "load", *view)
