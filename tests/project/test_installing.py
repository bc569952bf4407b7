"""Real installations, in fresh environments. They download packages, so only `-m installs` runs them."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT, Project, need_tool

pytestmark = pytest.mark.installs
SAMPLE = ROOT / "tests/samples/version-1.aprof"


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """An sdist of the files that git tracks, and the wheel that is built from it."""
    project = Project(tmp_path_factory.mktemp("dist"))
    for name in subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]:
        (project.path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, project.path / "source" / name, follow_symlinks=False)
    project.python("-m", "build", "source", "-o", ".")
    return {kind: next(project.path.glob(f"*.{kind}")) for kind in ("whl", "gz")}


def install(project, *requirements, python=sys.executable, env=None):
    project.command(python, "-m", "venv", "../venv")
    project.command("../venv/bin/pip", "install", "-q", "--no-cache-dir", *requirements, env=env)
    return lambda *words, **options: project.command(f"../venv/bin/{words[0]}", *words[1:], **options)


def test_a_wheel_holds_only_its_own_names(dist):
    names = zipfile.ZipFile(dist["whl"]).namelist()
    top = {name.partition("/")[0] for name in names if ".dist-info" not in name}
    assert top == {"_aprof", "aprof", "instrument", "aprof.pth", "aprof.start"}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(project, dist, source):
    run = install(project, dist["whl"] if source == "wheel" else f"git+{ROOT.as_uri()}")
    project.write(
        "app.py",
        """
        import multiprocessing, aprof, instrument
        if __name__ == "__main__":
            assert aprof.profiling is instrument.profiling
            with multiprocessing.get_context("spawn").Pool(1) as pool: pool.apply(set)
        """,
    )
    for command in (["aprof"], ["python", "-m", "aprof"], ["python", "-m", "instrument"]):
        run(*command, "--enable", "-o", "out.aprof", "app.py")
        assert project.load().processes == 2  # so the start-up file was installed
        assert not {row.module.partition(".")[0] for row in project.load().rows} & {
            "_aprof",
            "aprof",
            "instrument",
        }
    assert "preact" in run("aprof", "report", "out.aprof", "--format", "html").stdout


def test_type_checkers_and_editors_see_through_both_names(project, dist):
    run = install(project, dist["whl"], "mypy", "jedi")
    project.write(
        "app.py",
        """
        import aprof, instrument
        from aprof.integrations.dask import collect
        with aprof.profiling() as run:
            reveal_type(run.profile.rows[0].bytes)
        reveal_type(instrument.Profile.load("x").not_measured)
        reveal_type(collect(None).elapsed)
        """,
    )
    revealed = [
        line.split('"')[1].replace("builtins.", "")
        for line in run("mypy", "--strict", "app.py").stdout.splitlines()[:-1]
    ]
    assert revealed == ["int", "tuple[str, ...]", "float"]
    goto = (
        "import jedi; print(jedi.Script('import aprof; aprof.Row').goto(follow_imports=True)[0].module_path)"
    )
    found = run("python", "-c", goto, env={"VIRTUAL_ENV": str(project.path.parent / "venv")}).stdout
    assert found.endswith("_aprof/runtime/profile/rows.py\n")


@pytest.mark.parametrize(
    "versions", [["pytest==6.2.5", "pluggy==0.13.1"], ["pytest==7.2.2", "pluggy==1.0.0"]]
)
def test_an_old_pytest_is_unharmed_and_is_told_why_it_cannot_measure(project, dist, versions):
    run = install(project, dist["whl"], *versions)
    project.write("test_it.py", "import sys\ndef test_it(): assert '_aprof.runtime' not in sys.modules")
    assert "1 passed" in run("pytest").stdout
    assert "Upgrade pytest" in run("pytest", "--aprof", status=4).stderr


def reads_but_does_not_profile(project, run, saying):
    assert "make" in run("aprof", "report", SAMPLE).stdout
    assert "Nothing grew" in run("python", "-m", "instrument", "diff", SAMPLE, SAMPLE).stdout
    run("python", "-m", "aprof", "merge", SAMPLE, SAMPLE, "-o", "out.aprof")
    assert (
        run("python", "-c", "import aprof; print(aprof.Profile.load('out.aprof').processes)").stdout == "2\n"
    )
    refusal = run("aprof", "--enable", "-c", "print('ran')", status=2)
    assert (refusal.stdout, refusal.stderr.count("\n"), saying in refusal.stderr) == ("", 1, True)


def test_without_a_compiler(project, dist):
    reads_but_does_not_profile(project, install(project, dist["gz"], env={"CC": "false"}), "C compiler")


def test_on_a_free_threaded_python(project, dist):
    project.command(
        need_tool("micromamba"),
        "create",
        "-q",
        "-y",
        "-p",
        project.path / "python",
        "-c",
        "conda-forge",
        "python=3.14",
        "python-freethreading",
    )
    run = install(project, dist["gz"], python="python/bin/python")
    reads_but_does_not_profile(project, run, "a free-threaded build")
    assert run("python", "-c", "import aprof, sys; print(sys._is_gil_enabled())").stdout == "False\n"
