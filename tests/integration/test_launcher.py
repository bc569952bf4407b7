import dis
import json
import os
import signal
import sys
import zipapp

import pytest
from support import count, need_module, slow

SHOW_ENVIRONMENT = """
import os, pickle, sys, traceback, warnings
class Here: pass
print(sorted(globals()), __name__, __package__, __spec__ and __spec__.name, globals().get("__file__"))
print(sys.argv, sys.path, sys.excepthook is sys.__excepthook__, [name for name in os.environ if "APROF" in name])
print(type(pickle.loads(pickle.dumps(Here()))), [frame.name for frame in traceback.extract_stack()])
def depth():
    try: return depth() + 1
    except RecursionError: return 0
print(depth(), {"bytecode", "click", "rich", "runtime"} & sys.modules.keys())
def fail(): raise KeyError([1])
fail()
"""


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        *(
            ([], target)
            for target in (["tool/app.py"], ["tool"], ["tool.zip"], ["-m", "tool.app"], ["-mtool"])
        ),
        ([], ["-c", SHOW_ENVIRONMENT]),
        (["-P"], ["tool/app.py"]),
        (["-I"], ["tool"]),
    ],
    ids=lambda words: " ".join(words)[:12],
)
def test_the_program_sees_what_plain_python_gives_it(project, flags, target):
    for name in ("app", "__main__"):
        project.write(f"tool/{name}.py", SHOW_ENVIRONMENT)
    zipapp.create_archive(project.path / "tool", project.path / "tool.zip")
    words = [*target, "--enable", "-o", "x"]
    plain = project.python(*flags, *words, status=1)
    ours = project.python(*flags, "-m", "instrument", "--enable", "-o", "out.aprof", *words, status=1)
    assert (ours.stdout, ours.stderr) == (plain.stdout, plain.stderr)
    assert count(project.load(), "__main__.Here", function="<module>") == 2


@pytest.mark.parametrize("setting", ["enable", "disable", "freeze"])
def test_the_collector_is_left_as_python_started_it(project, setting):
    project.write("site/sitecustomize.py", f"import gc; early = []; gc.{setting}()")
    project.write(
        "app.py",
        """
        import gc, sitecustomize
        print(gc.isenabled(), any(seen is sitecustomize.early for seen in gc.get_objects()))
        """,
    )
    env = {"PYTHONPATH": "site"}
    expected = f"{setting != 'disable'} {setting != 'freeze'}\n"
    assert project.python("app.py", env=env).stdout == project.aprof("app.py", env=env).stdout == expected


@slow
@pytest.mark.parametrize(
    "ending",
    [
        "raise SystemExit(7)",
        "raise SystemExit('why')",
        "import broken",
        "import os; os._exit(3)",
        "import os; os.kill(2**30, 15)",
        "1 / 0",
    ],
)
def test_a_failing_program_keeps_its_status_and_yields_its_profile(project, ending):
    project.write("broken.py", "def (")
    project.write("app.py", f"made = {{1}}\n{ending}")
    plain = project.python("app.py", status=None)
    ours = project.aprof("--enable", "-o", "out.aprof", "app.py", status=plain.returncode)
    assert ours.stderr == plain.stderr
    assert count(project.load(), "set", line=1) == 1


def test_the_console_script_outlives_an_interrupt(project):
    """Python then returns to the script that it began with. The debug allocator fills what is freed."""
    script = project.write("start", "from _aprof.autoload import main\nmain()")
    project.write("app.py", "import gc\ngc.collect()\nmade = {1}\nraise KeyboardInterrupt")
    words = script, "--enable", "-o", "out.aprof", "app.py"
    project.python(*words, env={"PYTHONMALLOC": "debug"}, status=-signal.SIGINT)
    assert count(project.load(), "set", line=3) == 1


def test_an_interrupt_is_still_the_cause_of_death_after_a_report(project):
    assert (
        "__main__"
        in project.aprof("--enable", "-c", "{1}; raise KeyboardInterrupt", status=-signal.SIGINT).stderr
    )


def test_ctrl_c(project):
    # Short sleeps, because Python may notice a signal that comes just before one only after it.
    sleep = "for _ in range(6000): time.sleep(0.01)"
    project.write("app.py", f"import time\nmade = {{1}}\nprint('ready', flush=True)\n{sleep}")
    process = project.start("-m", "instrument", "--enable", "-o", "out.aprof", "app.py")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    stderr = process.communicate()[1]
    assert (process.returncode, stderr.count("KeyboardInterrupt"), stderr.count("File ")) == (
        -signal.SIGINT,
        1,
        1,
    )
    assert count(project.load(), "set") == 1


def test_exit_handlers_and_late_threads_are_counted(project):
    source = """
        import atexit, threading
        atexit.register(lambda: {1})
        threading.Thread(target=lambda: (threading.main_thread().join(), {2})).start()
        """
    assert count(project.profile(source), "set", function="<lambda>") == 2


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["nowhere.py"], "No such file"),
        (["-m", "nowhere"], "No module named nowhere"),
        (["broken.py"], "SyntaxError"),
        (["-o", "no/such/out", "app.py"], "cannot write no/such/out"),
        (["-o", ".", "app.py"], "it is a directory"),
        (["--stack", "0", "app.py"], "from 1 to 10,000"),
        (["--timeline", "nan", "app.py"], "milliseconds"),
        (["--interval", "1", "app.py"], "needs -o"),
        (["--enabel", "app.py"], "--enable"),
        (["--enable"], "give a script"),
        (["dis", "app.py", "absent"], "has no function absent"),
    ],
)
def test_bad_input_is_refused_before_the_program_starts(project, words, saying):
    project.write("broken.py", "def (")
    project.write("app.py", "print('ran')")
    assert project.refuses(*words, saying=saying).stdout == ""


def test_a_program_that_is_never_switched_on_says_so_in_one_line(project):
    done = project.aprof("-c", "print([1])")
    assert (done.stdout, done.stderr.count("\n")) == ("[1]\n", 1)
    assert "--enable" in done.stderr
    assert "aprof_start()" in done.stderr


def test_a_profile_whose_directory_vanishes_is_announced_and_kept(project):
    (project.path / "out").mkdir()
    done = project.aprof(
        "--enable",
        "-o",
        "out/p",
        "-c",
        "import shutil; shutil.rmtree('out')",
        env={"TMPDIR": str(project.path)},
    )
    assert "cannot write" in done.stderr
    assert project.load(next(project.path.glob("aprof-*.aprof"))).rows


@slow
def test_pygments_prints_the_same_html_and_one_screen_of_report(project):
    words = ["-m", "pygments", "-f", "html", json.decoder.__file__]
    done = project.aprof("--enable", *words)
    assert done.stdout == project.python(*words).stdout
    lines = done.stderr.splitlines()
    assert len(lines) <= 36
    assert max(map(len, lines)) <= 80
    assert "pygments.lexer.RegexLexer" in done.stderr
    assert done.stderr.count("(imports: --imports expands them)") == 1


@slow
def test_scope_options(project):
    project.write("mine/a.py", "def f(): return {1}")
    project.write("mine/b.py", "def f(): return {1}")
    source = "import mine.a, mine.b, textwrap\nmine.a.f(); mine.b.f(); textwrap.wrap('a b')"

    def modules(*options):
        return {row.module for row in project.profile(source, *options).rows if not row.importing} - {
            "",
            "__main__",
        }

    assert modules() == {"mine.a", "mine.b"}
    assert modules("--include", "textwrap", "--exclude", "mine") == {"textwrap"}
    assert (
        modules("--exclude", "mine", "--include", "mine.b") == modules("--exclude", "mine/a.py") == {"mine.b"}
    )
    assert modules("--all") >= {"mine.a", "textwrap"}
    assert project.last.stderr == ""
    modules("--include", "markdown-it-py")
    assert "'markdown-it-py' matches no module" in project.last.stderr
    assert "'markdown_it'" in project.last.stderr


def test_a_flag_beats_a_variable_which_beats_the_file(project):
    project.write(
        "pyproject.toml",
        b'\xef\xbb\xbf[tool.aprof]\r\nenable = true\r\nstack = 2\r\nexclude = "json"\r\noutput = "out.aprof"',
    )
    for words, variables, depth in [
        ([], {}, 2),
        ([], {"APROF_STACK": "3"}, 3),
        (["--stack=4"], {"APROF_STACK": "3"}, 4),
    ]:
        project.aprof(*words, "-c", "import json", env=variables)
        assert project.load().stack_depth == depth
    project.write("pyproject.toml", "[tool.aprof]\nstak = 2")
    project.refuses("-c", "pass", saying="Did you mean stack?")
    project.write("pyproject.toml", "[tool.aprof]\nstack = [2]")
    project.refuses("-c", "pass", saying="has a bad stack")


def test_loaders_keep_their_features(project):
    project.write("space/part/__init__.py", "loads = globals().get('loads', 0) + 1\ndef f(): return {loads}")
    project.write("space/part/data.txt", "data")
    project.write("demo-1.dist-info/METADATA", "Name: demo\nVersion: 1")
    project.write("demo-1.dist-info/entry_points.txt", "[demo]\nf = space.part:f")
    project.write("elsewhere/editable.py", "def f(): return {0}")
    source = """
        import importlib, importlib.metadata, importlib.resources, importlib.util, inspect, pkgutil, sys, space.part
        assert importlib.resources.files("space.part").joinpath("data.txt").read_text() == "data"
        assert pkgutil.get_data("space.part", "data.txt") == b"data"
        assert [found.name for found in pkgutil.iter_modules(space.__path__)] == ["part"]
        assert importlib.reload(space.part).loads == 2 and "return" in inspect.getsource(space.part.f)
        assert next(iter(importlib.metadata.entry_points(group="demo"))).load()() == {2}
        class EditableFinder:  # as setuptools installs one
            def find_spec(name, path=None, target=None):
                return importlib.util.spec_from_file_location(name, "elsewhere/editable.py") if name == "editable" else None
        sys.meta_path.append(EditableFinder)
        import editable; editable.f()
        """
    assert count(project.profile(source), "set", function="f", kind="result") == 2


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in 3.15")
def test_lazy_imports(project):
    project.write("late.py", "table = {1}\ndef f(): return {2}")
    profile = project.profile("lazy import late\nimport sys\nassert 'late' not in sys.modules\nlate.f()")
    assert [
        count(profile, "set", module="late", kind="result", importing=flag) for flag in (True, False)
    ] == [1, 1]


@slow
def test_other_import_hooks_work_and_what_they_load_is_counted_and_listed(project):
    need_module("typeguard")
    project.write("checked.py", "def f(n: int): return {n}")
    project.write(
        "test_it.py",
        """
        import pytest, typeguard
        typeguard.install_import_hook("checked")
        import checked
        def test_it():
            checked.f(1)
            with pytest.raises(typeguard.TypeCheckError): checked.f("one")
            assert [1, 2] == [1, 3]
        """,
    )
    assert (
        "At index 1 diff"
        in project.aprof("--enable", "-o", "out.aprof", "-m", "pytest", "-q", status=1).stdout
    )
    profile = project.load()
    assert count(profile, "set", module="checked", opcode="BUILD_SET") == 1
    assert any(
        "without probes" in note and "checked" in note and "test_it" in note for note in profile.not_measured
    )


@slow
def test_the_cache_is_used_and_is_never_stale_or_poisonous(project):
    source = "import lib, sys\nprint(lib.f(), '_aprof.rewriting.rewrite' in sys.modules)"
    library = project.write("lib.py", "def f(): return [1, __debug__]")
    project.write("app.py", source)

    def run(*flags):
        return project.python(*flags, "-m", "instrument", "app.py").stdout

    assert [run(), run(), run("-O")] == ["[1, True] True\n", "[1, True] False\n", "[1, False] True\n"]
    assert not list(project.path.rglob("*.pyc"))
    times = library.stat()
    library.write_text("def f(): return [2, __debug__]")
    os.utime(library, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert run() == "[2, True] True\n"
    for entry in project.path.rglob("lib*.aprof-cache"):
        entry.write_bytes(entry.read_bytes()[:-9])
    writers = [project.start("-m", "instrument", "app.py") for _ in range(3)]
    assert all(writer.communicate()[0].startswith("[2, True]") for writer in writers)
    assert run() == "[2, True] False\n"
    project.write("blocked/__pycache__", "a file, so that even root cannot cache here")
    project.write("blocked/app.py", "print([3])")
    assert project.aprof("blocked/app.py").stdout == "[3]\n"


SAVED = "def größe():\n\treturn 'é€', {'ü': 1}\ngröße()\n"


@pytest.mark.parametrize(
    "data",
    [
        SAVED.encode("utf-8-sig"),
        SAVED.replace("\n", "\r\n").encode(),
        f"# coding: iso-8859-15\n{SAVED}".encode("iso-8859-15"),
        f"\f\n# \u2028\n{SAVED}".encode(),
        "größe = ['é€', {'ü': 1}]".encode("utf-8-sig"),
    ],
    ids=["bom", "crlf", "coding line", "odd line breaks", "bom on the same line"],
)
def test_source_as_people_save_it(project, data):
    profile = project.profile(data)
    (row,) = (row for row in profile.rows if (row.type, row.kind) == ("dict", "result"))
    assert (row.count, profile.expression(row.place)) == (1, "{'ü': 1}")


def test_dis_marks_sites_with_their_original_pcs(project):
    project.write("app.py", source := "def f(a):\n    return [a], (a, a)\n")
    plain = [
        i
        for i in dis.get_instructions(compile(source, "", "exec").co_consts[0])
        if i.opname.startswith("BUILD")
    ]
    marked = [
        line.split()[-1]
        for line in project.aprof("dis", "app.py", "f").stdout.splitlines()
        if "<- site" in line
    ]
    assert marked == [str(instruction.offset) for instruction in plain]


@pytest.mark.parametrize("ending", ["pass", "sys.exit(0)"])
def test_a_program_may_leave_a_trace_function_on(project, ending):
    assert (
        project.aprof("--enable", "-c", f"import sys; sys.settrace(lambda *event: None); {ending}; ").stdout
        == ""
    )
