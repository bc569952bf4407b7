"""What the command line says about itself: its help, and its answers to a shell's Tab key."""

import re
import sys

import pytest
from support import need_tool


@pytest.mark.parametrize("command", [[], ["report"], ["dump"]])
def test_help_is_grouped_by_purpose(project, command):
    text = project.aprof(*command, "--help").stdout
    sections = dict(re.findall(r"^(\w[\w ]+):\n((?:  .*\n)+)", text, re.M))
    assert "--leaks" in sections["Which report"] and "--module" in sections["Filters"]
    assert command == ["dump"] or "--timeline" in sections["Which report" if command else "What to count"]
    assert "--format" in sections["Output"] and sections["Other options"].split()[:2] == ["-h,", "--help"]


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("re", "record report reset"),
        ("--lea", "--leaks"),
        ("--enable --format h", "html"),
        ("--stack a", "all"),
        ("report --by t", "type thread"),
        ("diff old.aprof --fail", "--fail-over"),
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
