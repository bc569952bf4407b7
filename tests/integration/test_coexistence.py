"""Having aprof installed, or running under it, takes no name and no module from a program."""

import sys
from pathlib import Path

import pytest
from support import count, slow

SCRIPT = Path(sys.executable).parent / "aprof"
CONTROL = {"APROF_CONTROL": "1"}


@pytest.mark.parametrize("launcher", [["-m", "instrument", "--enable"], []])
def test_the_program_may_shadow_the_profilers_dependencies(project, launcher):
    names = ["runtime", "bytecode", "click", "rich", "json", "fractions"]
    for name in names:
        project.write(f"{name}.py", "mine = True")
    project.write(
        "app.py",
        f"""
        import {", ".join(names)}, instrument, pickle, sys
        profile = instrument.aprof_run(lambda: {{1}})
        assert pickle.loads(pickle.dumps(profile)) == profile
        assert all(__import__(name).mine for name in {names})
        """,
    )
    assert "set" in project.python(*launcher, "app.py").stdout


@slow
@pytest.mark.parametrize(
    "name", ["numbers", "token", "random", "copy", "select", "textwrap", "opcode", "aprof"]
)
def test_a_script_that_is_named_like_a_module_runs_once(project, name):
    """The profiler's dependencies import most of these only indirectly."""
    project.write(
        f"tool/{name}.py", "print('ran')\nimport instrument\ninstrument.aprof_run(lambda: {'größe'})"
    )
    for launcher in ([], ["-m", "instrument", "--enable", "--format", "html"]):
        printed = project.python(*launcher, f"tool/{name}.py").stdout
        assert (printed.count("ran\n"), "set" in printed) == (1, True)


# From 3.14 multiprocessing itself needs dataclasses.
@slow
@pytest.mark.parametrize(
    "name", ["instrument", "aprof", "runtime", "dataclasses" if sys.version_info < (3, 14) else "gettext"]
)
def test_the_program_keeps_its_own_module(project, name):
    project.write(f"tool/{name}.py", "mine = True")
    project.write(
        "tool/app.py",
        f"""
        import multiprocessing, {name}
        def work(): return {{{name}.mine}}
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool: print(pool.apply(work), work())
        """,
    )
    project.write("tool/alone.py", f"import {name}; print({name}.mine)")
    assert project.python("tool/alone.py", env=CONTROL).stdout == "True\n"
    for launcher in ([SCRIPT], [sys.executable, "-m", "aprof"], [sys.executable, "-m", "instrument"]):
        assert (
            project.command(*launcher, "--enable", "-o", "out.aprof", "tool/app.py").stdout
            == "{True} {True}\n"
        )
        assert count(project.load(), "set", function="work") == 2


@slow
@pytest.mark.parametrize("name", ["json", "inspect", "typing"])
def test_a_file_that_hides_a_standard_module_breaks_no_report(project, name):
    """C code imports `typing` by name, and 3.15's `dataclasses` imports `inspect` lazily."""
    project.write(f"{name}.py", "mine = True")
    project.write("app.py", f"import {name}\nmade = {{{name}.mine}}")
    project.write("own.py", f"import aprof\naprof.aprof_run(__import__, ['app'])\nimport {name}\n{name}.mine")
    assert "Allocated" in project.python("own.py").stdout
    for launcher in ([SCRIPT], [sys.executable, "-m", "aprof"]):
        assert ".mine}  set" in project.command(*launcher, "--enable", "--type", "set", "app.py").stderr


@slow
@pytest.mark.parametrize("way", ["plain", "control", "launcher", "measuring"])
def test_pytest_in_a_strict_project_with_its_own_runtime_and_instrument(project, way):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error\npythonpath = .\naddopts = -p no:asyncio")
    project.write("runtime/__init__.py", "mine = True")
    project.write("instrument.py", "mine = True")
    project.write(
        "test_it.py",
        f"""
        import instrument, runtime, sys
        def test_it():
            assert instrument.mine and runtime.mine
            assert ("_aprof.runtime" in sys.modules) == {way != "plain"}
        """,
    )
    launcher = [SCRIPT, "--enable", "-o", "out.aprof"] if way == "launcher" else [sys.executable]
    done = project.command(
        *launcher,
        "-m",
        "pytest",
        *["--aprof"] * (way == "measuring"),
        env=CONTROL if way == "control" else {},
    )
    assert "1 passed" in done.stdout


@slow
@pytest.mark.parametrize("name", ["aprof", "instrument"])
def test_strict_pytest_under_the_module_launcher(project, name):
    project.write("test_it.py", f"import {name}\ndef test_it(): assert {name}.aprof_snapshot().rows")
    assert (
        "1 passed"
        in project.python(
            "-m", name, "--enable", "-o", "out.aprof", "-m", "pytest", "-W", "error", "-pno:asyncio"
        ).stdout
    )


def test_other_threads_import_what_they_always_would(project):
    project.write("click.py", "mine = True")
    project.write(
        "app.py",
        """
        import io, sys, threading, click, instrument
        seen, done = set(), threading.Event()
        def watch():
            while not done.is_set():
                import click, rich
                seen.add((click.mine, id(rich), len(sys.meta_path)))
        import rich
        instrument.aprof_start()
        made = {1}
        sys.setswitchinterval(1e-5)
        (thread := threading.Thread(target=watch)).start()
        for _ in range(5): instrument.aprof_show(stream=io.StringIO())
        done.set(); thread.join()
        assert seen == {(True, id(rich), len(sys.meta_path))} and "rich.console" not in sys.modules
        """,
    )
    assert project.python("app.py").stderr == ""


def test_wide_characters_need_no_copy_of_rich_in_the_program(project):
    project.write("rich.py", "raise SystemExit('the wrong rich')")
    assert "大小" in project.aprof("--enable", "-c", "def 大小(): return {1}\n大小()").stderr


@pytest.mark.parametrize("launcher", [[], ["-m", "aprof", "--enable", "-o", "out.aprof"]])
def test_a_subinterpreter_starts_in_silence(project, launcher):
    project.write(
        "app.py",
        """
        import importlib, importlib.util
        interpreters = importlib.import_module("_interpreters" if importlib.util.find_spec("_interpreters") else "_xxsubinterpreters")
        other = interpreters.create()
        interpreters.run_string(other, "import sys; print('_aprof.runtime' in sys.modules, flush=True)")
        interpreters.destroy(other)
        """,
    )
    done = project.python(*launcher, "app.py", env=CONTROL)
    assert (done.stdout, done.stderr) == ("False\n", "")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="start files are new in 3.15")
def test_the_start_file_replaces_the_import_line(project):
    assert "Executing entry point: _aprof.autoload:start" in project.python("-v", "-c", "pass").stderr
