"""The report on holders says all that has to go, and leads with what the user can change."""

import json

import pytest
from support import need_module, report_text


@pytest.mark.slow
def test_every_name_that_keeps_an_object_is_listed(project):
    source = """
        class Job: pass
        ROWS = ALIAS = [bytes(1000) for _ in range(5000)]
        JOB, BY_NAME, COPY = Job(), {"rows": ROWS}, ROWS[:]
        JOB.rows = ROWS
        """
    profile = project.profile(source, "--holders")
    listed = report_text(profile, section="holders").partition("also held by ")[2].partition(" made at")[0]
    assert set(listed.split(" and ")) == {
        f"__main__.{n}" for n in ("ALIAS", "JOB.rows", "BY_NAME[*]", "COPY[*]")
    }
    items = json.loads(project.report("--holders", "--format", "json"))["holders"][0]
    assert (items["holder"], items["other_paths"]) == ("__main__.ROWS[*]", ["__main__.COPY[*]"])


@pytest.mark.parametrize(
    ("registering", "group"),
    [
        ("os.register_at_fork(after_in_child=hook)", "<os.register_at_fork hooks>"),
        ("sys.addaudithook(hook)", "<audit hooks>"),
        ("codecs.register(hook)", "<codecs>"),
    ],
)
def test_the_interpreters_own_lists_have_names(project, registering, group):
    source = (
        f"import codecs, os, sys\ndef hook(*arguments, data=bytes(int(3e6))): pass\n{registering}\ndel hook"
    )
    assert project.profile(source, "--holders").retained_by(group) == pytest.approx(3_000_000, rel=0.05)


@pytest.mark.slow
def test_small_holders_are_added_up_by_package_and_pythons_own_come_last(project):
    for number in range(60):
        project.write(f"shop/part{number}.py", "".join(f"NAME{n} = bytes(int(2e4))\n" for n in range(10)))
    source = "CACHE = bytes(int(5e6))\nfor n in range(60): __import__(f'shop.part{n}')"
    project.profile(source, "--holders")
    table = project.report("--holders").partition(" Holder\n")[2].partition(" total\n")[0]
    lines = [
        line.split() for line in table.splitlines() if line.lstrip()[0].isdigit() and "." in line.split()[0]
    ]
    assert "shop" in lines[0]
    assert int(lines[0][1].replace(",", "")) == pytest.approx(60 * 10 * 20_000, rel=0.03)
    assert any("__main__.CACHE" in line for line in lines[1:3])
    assert any(word.startswith(("<interpreter>", "<aprof>")) for word in lines[-1])


NOTEBOOK = """
import contextlib, io, weakref
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
def run(*cells):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for cell in cells: shell.run_cell(cell, store_history=True).raise_error()
    return " ".join(printed.getvalue().split())
run("%load_ext aprof", "class Frame:\\n def __init__(self, size): self.data = bytes(size)")
run("old = Frame(9_000_000)\\nold", "new = Frame(7_000_000)\\nnew", "del old", "quiet = Frame(5_000_000)")
references = [weakref.ref(shell.user_ns[name]) for name in ("_3", "new")]
print(run("%aprof --holders"))
run("%xdel _3", "%xdel new")
print([reference() for reference in references])
"""


@pytest.mark.slow
def test_a_notebook_lists_its_variables_and_its_advice_frees_them(project):
    need_module("IPython")
    project.write("app.py", NOTEBOOK)
    report, left = project.python("app.py", env={"IPYTHONDIR": str(project.path)}).stdout.splitlines()
    old, new, quiet = (f"{name} __main__.Frame" for name in ("_3", "new", "quiet"))
    assert report.index(" Variable ") < report.index(old) < report.index(new) < report.index(quiet)
    assert f"{old} also held by __ and Out[3] and IPython's hidden names %xdel _3 frees it" in report
    others = report.partition(f"{new} also held by ")[2].partition(" %xdel new frees it")[0]
    assert set(others.split(" and ")) == {"_", "_4", "Out[4]", "IPython's hidden names"}
    assert left == "[None, None]"
