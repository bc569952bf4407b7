import hashlib
import json
import os
import shutil
import sys

import pytest
from support import ROOT, slow

REPORT = """
import sys, instrument, shop.cart
profile = instrument.aprof_run(shop.cart.make, report=False)
assert not {"bytecode", "click", "rich"} & sys.modules.keys()
print([(row.count, row.kind) for row in profile.rows if row.type == "set"], "".join(profile.not_measured)[:9])
"""


@pytest.fixture
def source(project):
    project.write("src/shop/__init__.py", "")
    project.write("src/shop/cart.py", "def make():\n    return {1}, 'x' in {'x', 'y', 'é'}\n")
    project.write(
        "src/shop/__main__.py", "from shop import cart; print(cart.make(), len(cart.make.__code__.co_code))"
    )
    project.write("src/shop/data.txt", "data")
    project.write("src/report.py", REPORT)
    return project


def inside(project, tree, *words):
    return project.python(*words, env={"PYTHONPATH": str(project.path / tree)})


def digests(tree):
    return {
        path.relative_to(tree): hashlib.sha256(path.read_bytes()).digest()
        for path in tree.rglob("*")
        if path.is_file()
    }


@pytest.mark.parametrize("options", [[], ["--sourceless"], ["--prepatched"]])
def test_a_build_runs_without_the_package_and_counts_with_it(source, options):
    source.aprof("build", "src", "-o", "out", *options)
    moved = shutil.move(source.path / "out", source.path / "moved")
    for path in [*moved.rglob("*"), moved]:
        os.utime(path, (0, 0))
        path.chmod(0o555)
    before = digests(moved)
    plain, built = (
        inside(source, tree, "-S", "-m", "shop").stdout.rsplit(" ", 1) for tree in ("src", "moved")
    )
    assert built[0] == plain[0]
    assert int(built[1]) > int(plain[1])
    for flags in ([], ["-O"], ["-OO"]):
        assert inside(source, "moved", *flags, "-m", "report").stdout.startswith("[(1, 'result')]")
    assert (moved / "shop/data.txt").read_text() == "data"
    assert (moved / "shop/cart.py").exists() != ("--sourceless" in options)
    assert "current" in source.aprof("build", "--check", "moved").stdout
    assert digests(moved) == before


def test_prepatched_code_is_never_written_to_and_counts_only_when_started(source):
    source.aprof("build", "src", "-o", "out", "--prepatched")
    program = """if True:
        import dis, instrument
        from shop.cart import make
        jump = make.__code__.co_code[::2].index(dis.opmap["JUMP_FORWARD"])
        for step in (int, instrument.aprof_start, instrument.aprof_stop):
            step(); make(); print(make.__code__._co_code_adaptive[2 * jump + 1], end="")
        print(sum(row.count for row in instrument.aprof_snapshot().rows if row.type == "set"))"""
    assert inside(source, "out", "-c", program).stdout == "0001\n"


@slow
def test_builds_are_reproducible(source):
    shutil.copytree(os.path.dirname(json.__file__), source.path / "src/vendored")
    shutil.copytree(ROOT / "instrument/reports", source.path / "src/more")
    shutil.copytree(source.path / "src", source.path / "elsewhere/src")
    source.aprof("build", "src", "-o", "one", env={"PYTHONHASHSEED": "1"})
    source.aprof("build", "elsewhere/src", "-o", "two", env={"PYTHONHASHSEED": "2"})
    assert digests(source.path / "one") == digests(source.path / "two")


@slow
def test_only_its_own_output_is_overwritten(source):
    source.write("precious/notes.txt", "mine")
    source.refuses("build", "src", "-o", "precious", saying="did not make it")
    source.refuses("build", "src", "-o", ".", saying="holds the sources")
    source.refuses("build", "src", "--in-place", "--sourceless", saying="only sources")
    source.aprof("build", "src", "--in-place")
    source.refuses("build", "precious", "-o", "src", saying="did not make it")
    assert inside(source, "src", "-m", "report").stdout.startswith("[(1, 'result')]")
    for _ in range(2):
        source.aprof("build", "src", "-o", "src/out")
    assert not (source.path / "src/out/out").exists()


def test_the_libraries_of_a_virtualenv_built_in_place_are_in_scope(source):
    shutil.copytree(source.path / "src", source.path / "venv/lib/site-packages")
    source.aprof("build", "venv", "--in-place")
    assert inside(source, "venv/lib/site-packages", "-m", "report").stdout.startswith("[(1, 'result')]")
    program = "import instrument, shop.cart as c; print({r.via for r in instrument.aprof_run(c.make, report=False).rows})"
    assert inside(source, "venv/lib/site-packages", "-c", program).stdout == "{None}\n"


def test_a_syntax_error_is_named_and_the_rest_is_built(source):
    source.write("src/old.py", "print 'python 2'")
    assert "old.py is left as it was: line 1" in source.aprof("build", "src", "-o", "out", status=1).stderr
    assert inside(source, "out", "-m", "report").stdout.startswith("[(1, 'result')]")


@slow
def test_stale_and_foreign_builds_are_reported(source):
    assert "not instrumented" in source.aprof("build", "--check", "src", status=1).stdout
    source.aprof("build", "src", "-o", "out")
    source.write("out/shop/cart.py", "def make():\n    return {2}\n")
    assert "cart.py has changed" in source.aprof("build", "--check", "out", status=1).stdout
    assert inside(source, "out", "-m", "report").stdout.startswith("[(1, 'implicit')]")
    manifest = source.path / "out/.aprof-build.json"
    manifest.write_text(manifest.read_text().replace(sys.implementation.cache_tag, "cpython-399"))
    assert "built for cpython-399" in source.aprof("build", "--check", "out", status=1).stdout
    done = inside(source, "out", "-c", "import instrument, shop.cart as c; instrument.aprof_run(c.make)")
    assert "built for cpython-399" in done.stderr
    assert "set" in done.stdout
