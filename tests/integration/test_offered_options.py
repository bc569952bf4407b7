"""A command takes each option and value that its help lists, and gives a reason for those that it does not."""

import re
import sys

import click
import pytest
from shop_profile import WORKERS
from support import need_module, need_tool, slow, soak

from _aprof.analysis.combinations import NOT_OFFERED
from _aprof.cli import notebook
from _aprof.cli.main import aprof
from _aprof.runtime.system.errors import OptionError

PROGRAM = """
    import sys, time, aprof
    def work():
        with aprof.label(route="/"):
            end = time.monotonic() + 0.05
            while time.monotonic() < end: kept = [{1} for _ in range(100)]
    print("ready", flush=True)
    work()
    while "--serve" in sys.argv: work(), time.sleep(0.05)
"""
#: What to give each option that takes a value of the user's, and what else an option needs.
WORDS = {
    "--output": "written", "--include": "json", "--exclude": "json", "--stack": "4", "--timeline": "10",
    "--top": "1", "--module": "__main__", "--function": "work", "--type": "set", "--label": "route",
    "--thread": "MainThread", "--process": "{pid}", "--interval": "1 -o written", "--dump-at": "90G",
    "--fail-over": "5%", "--seconds": "0.05", "--setup": "pass", "--calls": "2", "--event": "cpu-clock",
    "--frequency": "99", "--all-frames": "--sort stack", "--marked": "--annotate pprof",
    "--format pprof": "-o written",
}  # fmt: skip
#: These have tests of their own: they run until they are stopped, need a library, or need the program's PID.
LEFT_OUT = {
    "--help",
    "--version",
    "--every",
    "--keep",
    "--pid",
    "--annotate opentelemetry",
    "--annotate opencensus",
}


def command_named(name):
    if name == "%%aprof":
        return notebook._ARGUMENTS
    return aprof.get_command(click.Context(aprof), name) if name else aprof


def offers(name):
    """Each option in the command's help, once for each value that is listed."""
    text = (command := command_named(name)).get_help(click.Context(command))
    for names, values in re.findall(r"^  (?:-\w, )?(--[\w-]+(?: / --[\w-]+)?)(?: \[(\S+)\])?", text, re.M):
        listed = values.replace("label[:KEY]", "label|label:route").split("|")
        yield from (f"{option} {value}".strip() for option in names.split(" / ") for value in listed)


def refusals(project, name, line, pid=0, but=()):
    """Tries each offer. `line` has the command's other words, and {} where the option goes."""
    found = {}
    for offer in set(offers(name)) - LEFT_OUT - set(but):
        more = "" if (name, offer) == ("report", "--timeline") else WORDS.get(offer, "").format(pid=pid)
        more = "1" if (name, offer) == ("top", "--interval") else more
        more += " --every 0.05" * ((name, offer) == ("heap", "--seconds"))
        done = project.aprof(*name.split(), *line.format(f"{offer} {more}").split(), status=None)
        # The launcher keeps its program's status, and saves a profile that it could not report.
        if done.returncode or re.search("there is no report|the profile is in", done.stderr):
            found[offer] = done.stderr
        if name == "start":  # or the next would meet a process that is counting in another way
            project.aprof("stop", pid)
        (project.path / "written").unlink(missing_ok=True)
    return found


@slow
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("report", "{} w.aprof"),
        ("diff", "{} w.aprof w.aprof"),
        ("annotate", "{} w.aprof"),
        ("merge", "-o written {} w.aprof"),
        ("bench", "{} pass"),
    ],
)
def test_commands_on_files_take_what_they_offer(project, name, line):
    WORKERS.save(project.path / "w.aprof")
    assert refusals(project, name, line, pid=101) == {}


@pytest.mark.long
@pytest.mark.parametrize("name", [pytest.param("", marks=soak), "sample", "trace", "perf"])
@slow
def test_commands_that_run_a_program_take_what_they_offer(project, name):
    if name == "perf" and need_tool("perf") and sys.version_info < (3, 12):
        pytest.skip("perf trampolines are new in 3.12")
    project.write("app.py", PROGRAM)
    line = "{} app.py" if name else "--enable {} app.py"
    scope = ["--include", "--exclude", "--all"] if name == "sample" else []
    assert refusals(project, name, line, but=["--process", "--seconds", *scope]) == {}


@pytest.mark.parametrize("scope", ["--include json", "--exclude json", "--all"])
def test_a_scope_for_the_sampler_is_refused_unless_an_annotator_goes_by_it(project, scope):
    project.refuses("sample", *scope.split(), "-c", "pass", saying="Drop it, or narrow the report")
    project.refuses("sample", *scope.split(), "--pid", "1", saying="Drop it, or narrow the report")
    assert (
        "aprof:"
        not in project.aprof("sample", *scope.split(), "--annotate", "pprof", "-c", "import json").stderr
    )


@soak
@pytest.mark.parametrize("name", ["record", "top", "dump", "heap", "start"])
def test_commands_on_a_process_take_what_they_offer(project, name):
    project.write("app.py", PROGRAM)
    recording = ["--enable", "--stack=4", "--threads", "--leaks"] if name in ("dump", "heap") else []
    service = project.start("-m", "aprof", "--control", *recording, "app.py", "--serve")
    assert service.stdout.readline() == "ready\n"
    line = f"--seconds 0.1 {{}} {service.pid}" if name in ("record", "top") else f"{{}} {service.pid}"
    assert refusals(project, name, line, service.pid) == {}


@slow
def test_the_cell_magic_takes_what_it_offers(project):
    need_module("IPython")
    more = WORDS | {"--format html": "-o written"}
    lines = [f"{offer} {more.get(offer, '')}" for offer in offers("%%aprof")]
    source = f"""
        import os, IPython
        shell = IPython.InteractiveShell.instance()
        shell.run_line_magic("load_ext", "aprof")
        for line in {lines}:
            shell.run_cell_magic("aprof", line, "kept = {{1}}")
            os.path.exists("written") and os.remove("written")
        """
    project.python(project.write("cells.py", source), env={"IPYTHONDIR": str(project.path)})


@soak
def test_serve_takes_what_it_offers(project):
    project.write("app.py", PROGRAM)
    service = project.start("-m", "aprof", "--control", "app.py", "--serve")
    assert service.stdout.readline() == "ready\n"
    more = WORDS | {"--host": "127.0.0.1", "--port": "0", "--max-seconds": "5", "--max-requests": "2"}
    words = [
        word
        for offer in offers("serve")
        if offer != "--help"
        for word in (offer, *more.get(offer, "").split())
    ]
    assert project.start("-m", "aprof", "serve", *words, service.pid).stderr.readline().startswith("Serving")


@pytest.mark.parametrize("name", NOT_OFFERED)
def test_what_is_not_offered_is_not_listed_and_is_refused_with_the_reason(name):
    command, listed = command_named(name), set(offers(name))
    known = {one.opts[-1] for one in command.params}
    arguments = {"diff": ["a", "b"], "%%aprof": []}.get(name, ["1"])
    for words, reason in NOT_OFFERED[name].items():
        assert not any(f"{offer} ".startswith(f"{words} ") for offer in listed)
        line = [
            *words.split(),
            *{"--by": "type", "--process": "1"}.get(words, WORDS.get(words, "")).split(),
            *arguments,
        ]
        if words.split()[0] in known and reason:
            with pytest.raises(OptionError, match=re.escape(f"takes no {words}: {reason}")):
                command.make_context(name, line)
        elif words in known:
            command.make_context(name, line)


def test_a_default_that_a_command_does_not_offer_gives_way(project):
    project.write("app.py", PROGRAM)
    project.write("pyproject.toml", '[tool.aprof]\nlive = true\nby = "type"')
    for name, heading in (("sample", "Sampled by wall-clock time:"), ("trace", "Traced:")):
        said = project.aprof(name, "app.py", env={"APROF_TYPE": "set", "APROF_GC": "1"}).stderr
        assert said.startswith(heading) and "aprof:" not in said and "work" in said


@pytest.mark.parametrize(
    ("setting", "flags", "heading"),
    [
        ('sort = "stack"', "--gc", "Garbage collector:"),
        ("gc = true", "--sort stack", "Allocated, with all that is called:"),
        ("live = true", "--peak", "In memory at the peak"),
        ("live = true", "--gc", "Garbage collector:"),
    ],
)
def test_a_default_gives_way_to_a_flag_that_it_does_not_go_with(project, setting, flags, heading):
    project.write("pyproject.toml", f"[tool.aprof]\n{setting}")
    assert project.aprof("--enable", *flags.split(), "-c", "made = {1}").stderr.startswith(heading)


def test_two_flags_that_do_not_go_together_are_refused(project):
    project.refuses("--enable", "--gc", "--sort", "stack", "-c", "pass", saying="Drop --sort stack")


@pytest.mark.parametrize("command", ["--enable", "trace", "sample --annotate pprof"])
def test_a_pattern_that_matches_nothing_gets_one_warning_however_often_the_program_forks(project, command):
    program = "import os\nfor _ in range(2): os.wait() if os.fork() else os._exit(0)"
    said = project.aprof(*command.split(), "--include", "no_such_package", "-c", program).stderr
    assert said.count("aprof: 'no_such_package' matches no module") == 1
