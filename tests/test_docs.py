"""Runs the manual: every `$` line of a console block, and every `python` block."""

import os
import re
import shutil
import sys

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_examples_and_links_work(project, page):
    text = page.read_text()
    shutil.copytree(ROOT / "benchmarks", project.path / "benchmarks")
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.S | re.M):
        if language == "console":
            for line in re.findall(r"^\$ (.*)", block, re.M):
                project.command("sh", "-c", line, env={"PATH": path})
        elif language == "python":
            named = re.match(r"# (\w+\.py)\n", block)
            example = project.write(named[1] if named else "example.py", block)
            project.python(*["-m", "pytest", "-q"] * ("def test_" in block), example)
    for target, anchor in re.findall(r"\]\((?!http|/)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        assert not anchor or re.search(rf"^#+ {anchor.replace('-', '.')}$", linked.read_text(), re.I | re.M)
