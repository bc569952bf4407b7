"""Runs the manual: every `$` line of a console block, and every `python` block.

A `text` block is what the command before it printed. Its lines must be in that output, figures included.
Counts differ between versions of Python, and the manual's are from 3.11. A block with no language is output
that differs from run to run.
"""

import os
import re
import shutil
import sys

import pytest
from support import ROOT, slow

from _aprof.runtime.profile.notes import Code

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = {"README.md", "tutorial.md", "leak-tutorial.md", "testing.md"}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[slow] * (page.name in SLOW_PAGES)) for page in PAGES],
)
def test_commands_examples_and_links_work(project, page):
    text = page.read_text()
    for folder in "benchmarks", "examples":
        shutil.copytree(ROOT / folder, project.path / folder)
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M):
        if language == "console":
            for line in re.findall(r"^\$ (.*)", block, re.M):
                done = project.command("sh", "-c", line, env={"PATH": path})
        elif language == "text" and sys.version_info[:2] == (3, 11):
            printed = " ".join((done.stdout + done.stderr).split())
            assert [line for line in block.splitlines() if " ".join(line.split()) not in printed] == []
        elif language == "python":
            named = re.match(r"# (\w+\.py)\n", block)
            example = project.write(named[1] if named else "example.py", block)
            project.python(*["-m", "pytest", "-q"] * ("def test_" in block), example)
    for target, anchor in re.findall(r"\]\((?!http|/)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or re.search(rf"^#+ {anchor.replace('-', '.')}$", linked.read_text(), re.I | re.M)


def test_every_note_code_is_explained():
    text = (ROOT / "docs/accounting.md").read_text()
    explained = {
        code: severity
        for codes, severity in re.findall(r"^\| (`.*`) \| (info|warning|incomplete) \|", text, re.M)
        for code in re.findall("`(.*?)`", codes)
    }
    assert explained == {code.value: code.severity.value for code in Code}
