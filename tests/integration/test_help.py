"""What the command line says about itself: its help, its suggestions, and its answers to a shell's Tab key."""

import re
import sys
from importlib.metadata import version

import click
import pytest
from support import need_tool, slow

from _aprof.cli.main import aprof


@pytest.mark.parametrize("command", [[], ["report"], ["dump"]])
def test_help_is_grouped_by_purpose(project, command):
    text = project.aprof(*command, "--help").stdout
    sections = dict(re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", text, re.M))
    assert "--leaks" in sections["Which report"] and "--module" in sections["Filters"]
    assert command == ["dump"] or "--timeline" in sections["Which report" if command else "What to count"]
    assert "--format" in sections["Output"] and set(re.findall(r"--\w+", sections["Other options"])) <= {
        "--help",
        "--version",
    }


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("re", "report record reset"),
        ("--lea", "--leaks"),
        ("--enable --format h", "html"),
        ("--stack a", "all"),
        ("report --by t", "type thread"),
        ("diff old.aprof --fail", "--fail-over"),
        ("diff --sort s", ""),
        ("sample --by t", "thread"),
        ("sample --l", "--label"),
        ("--stack 0 --tr", "--tree"),
        ("trace app", "(files)"),
        ("--enable app", "(files)"),
        ("report old", "(files)"),
        ("--enable -o ou", "(files)"),
    ],
)
def test_bash_completes(project, line, offered):
    script = f"""
        compopt() {{ echo "(files)"; }}
        printf '#!/bin/sh\\nexec {sys.executable} -m aprof "$@"\\n' > aprof; chmod +x aprof
        eval "$(_APROF_COMPLETE=bash_source ./aprof)"
        COMP_WORDS=(aprof {line}); COMP_CWORD={len(line.split())}
        _aprof_completion ./aprof; echo "${{COMPREPLY[@]}}"
    """
    assert project.command(need_tool("bash"), "-c", script).stdout.split() == offered.split()


def test_every_command_and_option_has_help():
    context = click.Context(aprof)
    for command in (aprof, *(aprof.get_command(context, name) for name in aprof.list_commands(context))):
        texts = [command.help, *(one.help for one in command.params if isinstance(one, click.Option))]
        assert all(text.strip().endswith(".") for text in texts), command.name


def test_the_version(project):
    assert project.aprof("--version").stdout == f"aprof {version('aprof')}\n"


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("reprot x.aprof", "did you mean `report`?"),
        ("--by type reprot x.aprof", "did you mean `report`?"),
        ("stat 1", "did you mean `start`?"),  # though there is a /usr/bin/stat
        ("--by type report x.aprof", "comes before its options"),
        ("report.py", "No such file"),
        ("help", "aprof --help"),
        ("x.aprof", "Use `aprof report x.aprof`"),
        ("report x.aprof --hodlers", "--holders"),
        ("report x.aprof --by fucntion", "Did you mean function?"),
        ("--by lable:route app.py", "Did you mean label:route?"),
        ("report x.aprof --by type:str", "is not one of"),
        ("report x.aprof --format jsno", "Did you mean json?"),
    ],
)
def test_a_misspelling_gets_a_suggestion(project, line, saying):
    project.refuses(*line.split(), saying=saying)


@slow
def test_a_command_wins_over_a_file_and_a_file_over_a_suggestion(project):
    for name in ("bench", "reprot"):
        project.write(name, "import sys; print(sys.argv)")
    assert "STATEMENTS" in project.aprof("bench", "--help").stdout
    for name in ("./bench", "reprot"):
        assert (
            project.aprof(name, "--help", "--version", "report").stdout
            == f"{[name, '--help', '--version', 'report']}\n"
        )


def test_a_launch_imports_no_other_command(project):
    loaded = set(project.aprof("-c", "import sys; print(*sys.modules)").stdout.split())
    assert "_aprof.cli.run" in loaded
    assert loaded.isdisjoint(
        {"_aprof.cli.files", "_aprof.cli.control", "_aprof.private.rich", "difflib", "locale"}
    )


def test_the_launcher_s_settings_do_not_reach_other_commands(project):
    project.write("pyproject.toml", "[tool.aprof]\nstack = 0")
    project.refuses("report", "absent.aprof", saying="absent.aprof", env={"APROF_TOP": "many"})
