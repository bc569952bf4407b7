"""`[tool.aprof]`, in files as people save them."""

import pytest

from _aprof import project_file
from _aprof.runtime.system.errors import OptionError

TEXT = "# größe\n[tool.aprof]\nstack = 2\n\n[tool.aprof.pytest]\nruns = 1\n"


def read(folder, data):
    (folder / "pyproject.toml").write_bytes(data)
    return project_file.nearest(folder / "src" / "shop")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mark_and_line_ends_change_nothing(tmp_path, encoding, newline):
    found = read(tmp_path, TEXT.replace("\n", newline).encode(encoding))
    assert found == (tmp_path / "pyproject.toml", {"stack": 2}, {"runs": 1})


@pytest.mark.parametrize(
    ("data", "saying"),
    [
        (TEXT.encode("utf-16"), "saved as UTF-8"),
        (TEXT.encode("cp1252"), "saved as UTF-8"),
        (b"[tool.aprof]\nstack = ", "Invalid value"),
        (b"[tool]\naprof = 1", "must be tables"),
        (b"[tool.aprof]\npytest = 1", "must be tables"),
    ],
)
def test_a_file_for_aprof_that_cannot_be_read_is_refused(tmp_path, data, saying):
    with pytest.raises(OptionError, match=saying):
        read(tmp_path, data)


@pytest.mark.parametrize("data", [b"[tool.black\n", b"tool = 1", "[tool.black]".encode("utf-16"), b"\xff"])
def test_an_unrelated_file_has_no_settings_however_broken(tmp_path, data):
    assert read(tmp_path, data)[1:] == ({}, None)


def test_paths_start_at_the_file(tmp_path):
    given = {"include": ["json", "./lib"], "output": "out.aprof"}
    assert project_file.checked(given, {"include": list, "output": str}, tmp_path, "") == {
        "include": ("json", f"{tmp_path}/./lib"),
        "output": f"{tmp_path}/out.aprof",
    }


def test_one_table_serves_every_command_that_runs_a_program(project):
    project.write("pyproject.toml", '[tool.aprof]\nenable = true\ncpu = true\nevent = "cycles"')
    assert "Allocated" in project.aprof("-c", "{1}").stderr


def test_pytest_says_what_is_wrong_with_the_file(project):
    project.write("pyproject.toml", "[tool.aprof]\npytest = true")
    assert "must be tables" in project.python("-m", "pytest", status=4).stderr


def test_pytest_loads_no_profiler_for_a_file_without_settings(project):
    project.write("pyproject.toml", '[project]\nname = "shop"\ndependencies = ["aprof"]')
    project.write("test_it.py", "import sys\ndef test_it(): assert '_aprof.runtime' not in sys.modules")
    project.python("-m", "pytest")
