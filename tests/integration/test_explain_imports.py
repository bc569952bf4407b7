"""`import`: the import is moved or dropped, and the footprint is measured on plain Python."""

import re

import pytest
from explaining import TOLERANCE, changed, explain, of_kind
from support import need_module, slow

pytestmark = slow

#: Pages of files are no part of the footprint, so the most that was resident would not do.
SIZE = """
print(next(line.split()[1] for line in open("/proc/self/smaps_rollup") if line.startswith("Pss_Anon")))
"""
HEAVY = """
    TABLE = [f"{n:0200}" for n in range(40_000)]

    class Frame:
        pass

    def draw(rows):
        return [str(row) for row in rows]
"""
REPORT = """
    import sys
    import heavy

    def report(rows):
        return heavy.draw(rows)

    if "--report" in sys.argv:
        report([1])
"""


@pytest.fixture
def install(project):
    """Returns a function that installs a library. `heavy` and `base` are there, with 10 MB each."""
    project.env["PYTHONPATH"] = str(project.path / "site-packages")

    def write(name, text):
        project.write(f"site-packages/{name}/__init__.py", text)

    write("heavy", HEAVY), write("base", HEAVY)
    return write


def footprint(project, source):
    project.write("plain.py", changed(source) + SIZE)
    return int(project.python("plain.py").stdout.split()[-1]) * 1024


def check_import(project, source, *edits):
    footprint(project, source)  # this leaves the libraries compiled
    (finding,) = of_kind(explain(project, source), "import")
    saved = footprint(project, source) - footprint(project, changed(source, *edits))
    assert finding["saving"] == pytest.approx(saved, rel=TOLERANCE)
    return finding


def test_a_real_package_that_only_an_unused_function_needs(project):
    source = """
        import argparse, dataclasses, json, pathlib, typing
        from sqlglot import parse

        def report(text):
            parse(text)
            return parse(text)
    """
    statement = "from sqlglot import parse"
    finding = check_import(project, source, f"{statement}\n", "", "(text):", f"(text):\n    {statement}")
    assert f"Move `{statement}` down to where it is used, before line 5 in report()." in finding["text"]
    assert finding["line"] == 2


def test_pandas_is_saved_without_the_numpy_that_the_program_uses(project):
    need_module("pandas")
    finding = check_import(project, "import pandas\nimport numpy\nnumpy.ones(9).sum()", "import pandas\n", "")
    assert "Drop `import pandas`" in finding["text"]


def test_what_a_needed_library_also_imports_is_not_saved(project, install):
    install("heavy", f"    import base\n{HEAVY}")
    install("needed", "from . import inner")
    project.write("site-packages/needed/inner.py", "from base import Frame\nclass Own(Frame): pass")
    check_import(project, "import heavy\nimport needed\nneeded.inner.Own()", "import heavy\n", "")


def test_what_a_needed_library_loads_as_it_runs_is_not_saved(project, install):
    install("heavy", f"    import base\n{HEAVY}")
    install("needed", "def draw():\n    return __import__('base').draw(range(9999))")
    check_import(project, "import heavy\nimport needed\nkept = needed.draw()", "import heavy\n", "")


def test_unused_packages_that_share_their_imports_go_together(project, install):
    install("heavy", f"    import base\n{HEAVY}")
    finding = check_import(project, "import heavy\nimport base\n", "import heavy\nimport base\n", "")
    assert "`import heavy`" in finding["text"]
    assert "`import base`" in finding["text"]


def test_a_librarys_import_is_said_to_be_so_with_the_programs_line(project, install):
    library = "import heavy\ndef plot(rows):\n    return heavy.draw(rows)\ndef add(a, b):\n    return [a, b]"
    install("tool", library)
    source = "import sys\nimport tool\ntool.add(1, 2)\n"
    before = footprint(project, source)
    (finding,) = of_kind(explain(project, source), "import")
    assert "This is inside tool" in finding["text"]
    assert (finding["file"].rpartition("/")[2], finding["line"]) == ("app.py", 2)
    assert not of_kind(explain(project, source + "tool.plot([1])"), "import")
    install(
        "tool",
        changed(library, "import heavy\n", "", "    return heavy", "    import heavy\n    return heavy"),
    )
    assert finding["saving"] == pytest.approx(before - footprint(project, source), rel=TOLERANCE)


def test_a_use_after_the_peak_counts_only_if_the_data_is_gone_by_then(project, install):
    source = f"""{REPORT}
    import time
    block = b"x" * 60_000_000
    time.sleep(0.2)
    del block
    time.sleep(0.2)
    report([1])
    """
    (finding,) = of_kind(explain(project, source), "import")
    assert finding["saving"] == pytest.approx(40_000 * 264, rel=TOLERANCE)
    assert not of_kind(explain(project, changed(source, "del block", "")), "import")


#: Each needs the package that it is named after.
NEEDED = {
    "called": "import called\ndef report():\n    return called.draw([1])\nreport()",
    "subclassed": "import subclassed\nclass Own(subclassed.Frame): pass",
    "tested": "import tested\ndef is_frame(x):\n    return isinstance(x, tested.Frame)\nis_frame(1)",
    "constant": "from constant import TABLE\ndef first():\n    return TABLE[0]\nfirst()",
    "marked": "import marked  # noqa: F401",
    "optional": "try:\n    import optional\nexcept ImportError:\n    pass",
    "passed_on": "import helper\nhelper.passed_on.TABLE",
    "dynamic": "__import__('dynamic')",
}


def test_only_the_package_that_is_not_needed_gets_a_finding(project, install):
    for name in NEEDED:
        install(name, HEAVY)
    project.write("helper.py", "import passed_on\nimport heavy")
    document = explain(project, "\n".join(NEEDED.values()))
    (finding,) = of_kind(document, "import")
    assert (finding["holder"], finding["file"].rpartition("/")[2], finding["line"]) == (
        "heavy",
        "helper.py",
        2,
    )
    assert finding["saving"] == pytest.approx(40_000 * 264, rel=TOLERANCE)


def test_a_large_import_that_is_used_is_named_and_is_nothing_to_change(project, install):
    project.write("app.py", REPORT)
    screen = " ".join(project.aprof("explain", "app.py", "--report").stderr.split())
    assert "nothing to change" in screen
    megabytes = re.search(r"uses its large import, heavy \(([\d.]+) MB, app.py:2\)", screen)[1]
    assert float(megabytes) * 1e6 == pytest.approx(40_000 * 264, rel=TOLERANCE)
