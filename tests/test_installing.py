import ast
import os
import shutil
import sys

import pytest
from support import ROOT

from runtime import cpython


def test_an_unbuilt_checkout_says_what_to_do(project):
    for package in ("runtime", "instrument"):
        shutil.copytree(ROOT / package, project.path / package, ignore=shutil.ignore_patterns("*.so"))
    done = project.python("-S", "-m", "instrument", "-c", "pass", status=1)
    assert "pip install -e ." in done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("name", "value"), [("_VERSION", (3, 10)), ("_VERSION", (3, 16)), ("sys.abiflags", "t")]
)
def test_other_interpreters_get_one_sentence(monkeypatch, name, value):
    monkeypatch.setattr(f"runtime.cpython.{name}", value)
    assert cpython.unsupported_interpreter().startswith("aprof needs 64-bit CPython 3.11 to 3.15")


def test_runtime_imports_only_the_standard_library(project):
    modules = ", ".join(f"runtime.{path.stem}" for path in (ROOT / "runtime").glob("[a-z]*.py"))
    program = f"import sys, {modules}; print({{name.partition('.')[0] for name in sys.modules}} - sys.stdlib_module_names)"
    assert eval(project.python("-S", "-c", program, env={"PYTHONPATH": str(ROOT)}).stdout) == {
        "runtime",
        "__main__",
    }


#: The parts of `instrument`, lowest first.
LAYERS = [
    "isolation",
    "bytecode_readers",
    "rewriting",
    "reports",
    "exports",
    "output",
    "launch",
    "deploy",
    "api",
    "integrations",
    "cli",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    package = ROOT / "instrument"
    entry_points = {"__init__", "__main__", "startup"}
    assert {path.relative_to(package).parts[0].removesuffix(".py") for path in package.rglob("*.py")} == {
        *LAYERS,
        *entry_points,
    }
    imported = {
        f"{node.module}.{alias.name}".split(".")[1]
        for path in (*package.glob(f"{layer}.py"), *package.glob(f"{layer}/**/*.py"))
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "instrument"
        for alias in node.names
    }
    assert imported.isdisjoint(LAYERS[LAYERS.index(layer) + 1 :])


@pytest.mark.skipif(
    not os.environ.get("APROF_TESTS_INSTALL"), reason="downloads packages; set APROF_TESTS_INSTALL=1"
)
@pytest.mark.parametrize("source", ["wheel from sdist", "git"])
def test_installed_outside_the_checkout(project, source):
    project.command("git", "clone", "-q", ROOT, "clone")
    if source == "git":
        target = f"git+{(project.path / 'clone').as_uri()}"
    else:
        project.python("-m", "build", "clone", "-o", "dist")
        target = next(project.path.glob("dist/*.whl"))
    project.command(sys.executable, "-m", "venv", project.path.parent / "venv")
    project.command("../venv/bin/pip", "install", "-q", target)
    project.write(
        "app.py",
        "import multiprocessing as m\nif __name__ == '__main__':\n    with m.get_context('spawn').Pool(1) as p: p.apply(set)",
    )
    project.command("../venv/bin/aprof", "--enable", "-o", "out.aprof", "app.py")
    assert project.load().processes == 2  # so aprof.pth was installed
    assert (
        "d3-flame-graph"
        in project.command("../venv/bin/aprof", "report", "out.aprof", "--format", "html").stdout
    )
