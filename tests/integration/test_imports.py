"""What an import allocates goes to the package being imported."""

import json

import pytest
from support import ROOT, count, need_module

MB = 1_000_000
PACKAGES = {
    "top/__init__.py": "import middle.part\nfrom . import inner\nDATA = b'x' * 1_000_000",
    "top/inner.py": "import middle\nDATA = b'x' * 2_000_000\ndef later(): import lazy",
    "middle/__init__.py": "import bottom",
    "middle/part.py": "import bottom\nDATA = bottom.make(4_000_000)\nlen(bottom.make(50_000_000))",
    "bottom.py": "DATA = b'x' * 8_000_000\ndef make(size): return b'x' * size",
    "lazy.py": "DATA = b'x' * 16_000_000",
}


@pytest.fixture
def profile(project):
    for name, source in PACKAGES.items():
        project.write(f"lib/site-packages/{name}", source)
    project.write("mine.py", "TABLE = b'x' * 3_000_000")
    project.env["PYTHONPATH"] = str(project.path / "lib/site-packages")
    return project.profile("import mine\nimport top\ntop.inner.later()")


def test_each_package_has_what_it_keeps_with_its_imports_and_its_importer(project, profile):
    found = {
        one["package"]: (one["own_bytes"] // MB, one["total_bytes"] // MB, one["importer"].rpartition("/")[2])
        for one in json.loads(project.report("--imports", "--format", "json"))["imports"]
    }
    assert found == {
        "top": (3, 15, "app.py:2"),
        "middle": (4, 12, "top"),
        "bottom": (8, 8, "middle.part"),
        "lazy": (16, 16, "top.inner"),
        "mine": (3, 3, "app.py:1"),
    }
    report = " ".join(project.report("--imports").split())
    assert "middle as middle.part, by top" in report and "top by app.py:2" in report
    groups = json.loads(project.report("--imports", "--live", "--by", "package", "--format", "json"))[
        "groups"
    ]
    assert {one["group"]: one["bytes"] // MB for one in groups if one["bytes"] > MB} == {
        name: own for name, (own, _, _) in found.items()
    }


def test_only_code_in_scope_keeps_its_lines(profile):
    large = {row.import_chain: (row.module, row.line) for row in profile.rows if row.live_bytes > MB}
    assert large == {
        "mine": ("mine", 1),
        "top": ("__main__", 2),
        "top > middle.part": ("__main__", 2),
        "top > middle.part > bottom": ("__main__", 2),
        "top.inner() > lazy": ("__main__", 3),
    }
    assert count(profile, "bytes", "bytes", import_chain="top > middle.part") // MB == 54


def test_an_import_with_no_caller_in_scope_has_a_site_of_its_own(project, profile):
    source = (
        "import _thread, importlib, sys, time\n_thread.start_new_thread(importlib.import_module, ('lazy',))\n"
    )
    rows = project.profile(
        source + "while not hasattr(sys.modules.get('lazy'), 'DATA'): time.sleep(0.01)"
    ).rows
    assert {row.place.name for row in rows if row.import_chain == "lazy"} == {"lazy.<import>"}
    assert "via None" not in project.report("--imports")


def test_an_import_in_a_constructor_that_python_has_specialized(project):
    """From 3.13 a frame of the interpreter's own, with stale globals, is then below the constructor's."""
    project.write("late.py", "DATA = b'x' * 1_000_000")
    source = """
        names = {}
        exec("class Nameless:\\n def __init__(self, wanted):\\n  if wanted: import late", names)
        def dirty(): a = b = c = d = e = f = g = h = i = j = k = l = m = n = o = p = q = r = s = t = u = None
        def make(wanted): names["Nameless"](wanted)
        for n in range(200): dirty(); make(n == 199)
        """
    assert count(project.profile(source), "bytes", field="live_bytes", import_chain="late") > MB


@pytest.mark.slow
def test_a_function_of_the_script_has_its_source_in_a_joblib_worker(project):
    need_module("joblib")
    profile = project.profile("""
        from joblib import Parallel, delayed
        def job(n):
            return len([str(i) * 10 for i in range(n)])
        if __name__ == "__main__":
            Parallel(n_jobs=2)(delayed(job)(30_000) for _ in range(2))
        """)
    heaviest = max((row for row in profile.rows if not row.importing), key=lambda row: row.bytes)
    assert (heaviest.file, profile.expression(heaviest.place)) == (
        str(project.path / "app.py"),
        "str(i) * 10",
    )


@pytest.mark.parametrize(
    ("source", "is_empty"), [("import json, re, typing", True), ("import decimal", False)]
)
def test_the_report_says_that_it_did_not_see_modules_that_were_loaded_already(project, source, is_empty):
    project.profile(source)
    report = " ".join(project.report("--imports").split())
    assert "standard library first, such as json, re and typing" in report
    assert ("No import was seen" in report) == is_empty


@pytest.mark.slow
def test_no_import_is_said_to_keep_nothing_where_that_was_not_seen(project):
    project.profile("import decimal\nrows = [0] * 1000")
    filtered = project.report("--imports", "--type", "list", "--module", "__main__")
    older = project.aprof("report", ROOT / "tests/samples/version-2.aprof", "--imports").stdout
    timed = project.aprof("sample", "--imports", "-c", "import asyncio, time; time.sleep(0.1)").stderr
    for report in filtered, older, timed:
        assert "__main__.<module>" in report
        assert "No import was seen" not in report
