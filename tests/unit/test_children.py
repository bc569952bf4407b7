"""Which calls are taken to start Python. A real shell runs each script too, and must agree."""

import os
import subprocess
from unittest import mock

import pytest

from _aprof.runtime.counting import children


@pytest.fixture
def environment(tmp_path):
    """Only its PATH has `python9`, which prints its arguments."""
    (program := tmp_path / "python9").write_text("#!/bin/sh\nprintf '<%s>' \"$@\" > ran\n")
    program.chmod(0o755)
    return {"PATH": f"{tmp_path}:{os.defpath}"}


def recognized(script, environment):
    return children.python_command("posix_spawn", ("/bin/sh", ["sh", "-c", script], environment))


@pytest.mark.parametrize(
    "script",
    [
        "python9 app.py",
        "true&&python9 app.py;true",
        "true\n\npython9 'my app.py' \"a;b\" c\\ d ''",
        "X='a b' env Y=1 nice -n 5 python9 app.py | cat",
        "echo $(python9 app.py)",
        "echo `python9 app.py`",
        "test $# = 0 && python9 app.py",
        "# don't stop here\npython9 app.py",
        "python9 \\\n  app.py",
        "sh -c 'true; python9 \"my app.py\"'",
        "echo python9 app.py",
        "echo 'a; python9 app.py'",
        "echo a\\; python9 app.py",
        "echo '' python9 app.py",
        "echo 'never closed",
        "",
    ],
)
def test_a_shells_script(script, environment, tmp_path):
    subprocess.run(["/bin/sh", "-c", script], env=environment, cwd=tmp_path, capture_output=True)
    expected = (tmp_path / "ran").read_text() if (tmp_path / "ran").exists() else None
    command = recognized(script, environment)
    assert (command and "".join(f"<{word}>" for word in command.words[1:])) == expected


def test_the_childs_path_is_searched_and_not_the_parents(environment, monkeypatch):
    monkeypatch.setenv("PATH", environment["PATH"])
    assert children.python_command("system", ("python9 app.py",))
    assert not recognized("python9 app.py", {"PATH": os.defpath})


def test_the_search_calls_no_mock(environment):
    with mock.patch("shutil.which") as which, mock.patch("os.access") as access:
        assert recognized("python9 app.py", environment)
    assert not which.called and not access.called


def test_a_variable_replaces_its_namesake_and_leaves_the_rest_as_they_were():
    before = None, None, None, None, None
    arguments = (*before, [b"A=old", b"B=\xff=x"], "rest")
    assert children.with_variable("fork_exec", arguments, "A", "new") == (
        *before,
        [b"A=new", b"B=\xff=x"],
        "rest",
    )
    assert children.with_variable("execve", ("p", [], {b"A": b"old"}), "A", "new") == ("p", [], {"A": "new"})
    assert children.with_variable("execv", ("p", []), "A", "new") == ("p", [])
