"""Runs the manual: every `$` line of a `console` block, and every `python` and `toml` block.

A block that opens with a comment such as `# shop.py` is saved under that name. A `text` block is what the command
before it printed: its lines must be in that output, figures included. In `text varies` the figures may differ,
as those of time and resident memory do. Counts differ between Pythons, so output is checked on 3.11.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
from support import ROOT, need_module, need_tool, slow

from _aprof.runtime.profile.notes import Code

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = {
    "README.md",
    "explain.md",
    "allocations.md",
    "peak.md",
    "kept.md",
    "native.md",
    "leaks.md",
    "services.md",
    "testing.md",
    "time.md",
}
#: What a page's examples need beyond the `test` extra.
NEEDS = {"services.md": [(need_module, "distributed"), (need_tool, "go")]}
#: .ci/run runs the README's `sh` blocks, and the same commands as those of CONTRIBUTING.md.
NOT_RUN_HERE = {
    "README.md": {"sh"},
    "CONTRIBUTING.md": {"sh"},
    "architecture.md": {"diagram"},
    "running.md": {"diagram"},
    "native.md": {"diagram"},
    "services.md": {"alloy", "yaml"},
}
FIGURE = re.compile(r"(about )?~?[+-]?\d[\d,.]*( ?[kMG]?B\b)?(/(s|min|h)| a day)?|[·▁-█]+")


def blocks_of(page):
    return re.findall(r"^```([\w ]*)\n(.*?)^```", page.read_text(), re.S | re.M)


def run_line(project, line):
    """Each line has a shell of its own, so $PID is kept in a file between them."""
    script = f'PID=$(cat .pid 2>/dev/null)\n{line}\nstatus=$?; echo "$PID" > .pid; exit $status'
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    done = project.command("bash", "-c", script, env={"PATH": path, "PYTHONPATH": str(project.path)})
    return done.stdout + done.stderr


def run_block(project, language, block):
    """Returns what the block's last command printed."""
    if language == "console":
        return [run_line(project, line) for line in re.findall(r"^\$ (.*)", block, re.M)][-1]
    named = re.match(r"# (\w+\.(?:py|toml))\n", block)
    example = project.write(named[1] if named else "example.py", block)
    if named:  # a later command runs it
        return ""
    return project.python(*(["-m", "pytest", "-q"] if "def test_" in block else []), example).stdout


@pytest.fixture
def manual(project):
    for folder in "benchmarks", "examples":
        shutil.copytree(ROOT / folder, project.path / folder)
    yield project
    with contextlib.suppress(OSError, ValueError):  # a page that fails may leave its server running
        pid = int((project.path / ".pid").read_text())
        if os.readlink(f"/proc/{pid}/cwd") == str(project.path):
            os.kill(pid, signal.SIGTERM)


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=[slow] if page.name in SLOW_PAGES else []) for page in PAGES],
)
def test_every_example_runs_and_prints_what_is_shown(manual, page):
    for need, name in NEEDS.get(page.name, ()):
        need(name)
    for language, block in blocks_of(page):
        if language in ("console", "python", "toml"):
            printed = run_block(manual, language, block)
        elif language == "sh" and (command := re.search(r"\.venv/bin/(aprof .*)", block)):
            printed = run_line(manual, command[1])
        elif language not in ("text", "text varies"):
            assert language in NOT_RUN_HERE.get(page.name, ()), f"no test runs this:\n{block}"
        elif sys.version_info[:2] == (3, 11):
            texts = (" ".join(text.split()) for text in (printed, *block.splitlines()))
            whole, *lines = (FIGURE.sub("N", text) if "varies" in language else text for text in texts)
            assert [line for line in lines if line not in whole] == [], printed


def anchors_of(page):
    text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    return {
        re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
        for title in re.findall(r"^#+ (.*)", text, re.M)
    }


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http|/)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            if not linked.exists() or (anchor and anchor not in anchors_of(linked)):
                broken.append(f"{page.name}: {target}#{anchor}")
    assert broken == []


def test_the_source_files_that_contributors_are_sent_to_exist():
    files = [
        path.as_posix()
        for folder in ("instrument", "runtime", "tests")
        for path in (ROOT / folder, *(ROOT / folder).rglob("*"))
        if "node_modules" not in path.parts
    ]
    text = (ROOT / "docs/architecture.md").read_text() + (ROOT / "CONTRIBUTING.md").read_text()
    named = re.findall(r"`([\w/]+(?:\.pyi?|\.[ch]|\.tsx?|/))`", text)
    examples = {"shop.py", "setup.py", "dist/", "benchmarks/", "benchmarks/pss.py"}
    missing = [name for name in named if not any(file.endswith("/" + name.rstrip("/")) for file in files)]
    assert set(missing) - examples == set()


def test_the_reference_is_current(tmp_path):
    # It is made in a process of its own: other tests import aprof's modules with the public click.
    subprocess.run([sys.executable, ROOT / "tests/project/reference.py", tmp_path], check=True)
    for name in ("commands.md", "api.md"):
        made = (tmp_path / name).read_text()
        assert (ROOT / "docs" / name).read_text() == made, "Run tests/project/reference.py"


def test_every_note_code_is_explained():
    text = (ROOT / "docs/accounting.md").read_text()
    explained = {
        code: severity
        for codes, severity in re.findall(r"^\| (`.*`) \| (info|warning|incomplete) \|", text, re.M)
        for code in re.findall("`(.*?)`", codes)
    }
    assert explained == {code.value: code.severity.value for code in Code}


@pytest.mark.parametrize("is_release", [True, False])
def test_the_readme_on_pypi_has_no_link_that_leads_nowhere(project, is_release):
    need_module("setuptools")
    release = {"GITHUB_REPOSITORY": "owner/aprof" if is_release else "", "GITHUB_SHA": "abc123"}
    done = project.command(
        "sh", "-c", 'cd "$0" && "$1" setup.py --long-description', ROOT, sys.executable, env=release
    )
    links = re.findall(r"\]\(([^)\s]+)\)", done.stdout)
    ours = [
        found[1] for link in links if (found := re.search(r"/owner/aprof/(?:blob/)?abc123/([^#]+)", link))
    ]
    assert [link for link in links if not link.startswith("https://")] == []
    assert [path for path in ours if not (ROOT / path).exists()] == []
    picture = "https://raw.githubusercontent.com/owner/aprof/abc123/docs/report.png"
    assert (picture in links, "docs/leaks.md" in done.stdout) == (is_release, True)
