"""Explaining a program as a user would, and measuring a change to it from outside."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

#: How far a predicted saving may be from the measured one.
TOLERANCE = 0.15


def explain(project, source, *arguments, **settings):
    """Returns the JSON of `aprof explain` on `source`, which is saved as app.py."""
    project.write("app.py", source)
    project.aprof("explain", "--format", "json", "-o", "out.json", "app.py", *arguments, **settings)
    return json.loads((project.path / "out.json").read_text())


def of_kind(document, kind):
    return [finding for finding in document["findings"] if finding["kind"] == kind]


def plain_peak(project, source):
    """Returns the most that was resident on plain Python, as the kernel tells the parent, and the output."""
    project.write("plain.py", source)
    # A child's figure begins at its parent's size, so a small process stands between pytest and the program.
    between = (
        "import resource, subprocess, sys; subprocess.run([sys.executable, 'plain.py'], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", between],
        cwd=project.path,
        env=os.environ | project.env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    *output, kibibytes = done.stdout.splitlines()
    return int(kibibytes) * 1024, output


def changed(source, *edits):
    """Applies pairs of an old and a new text, each of which must be there."""
    source = textwrap.dedent(source)
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    return source


def measured_saving(project, source, *edits):
    (before, output), (after, new_output) = (
        plain_peak(project, s) for s in (source, changed(source, *edits))
    )
    assert new_output == output
    return before - after


def check_saving(project, kind, source, *edits):
    """Checks the largest finding of a kind against making the edits, and returns it."""
    document = explain(project, source)
    assert of_kind(document, kind), (document["findings"], document["explanation"])
    finding = of_kind(document, kind)[0]
    assert finding["saving"] == pytest.approx(measured_saving(project, source, *edits), rel=TOLERANCE), (
        finding
    )
    return finding
