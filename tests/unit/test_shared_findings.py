"""--no-source leaves out the program's name, which an explanation opens with."""

from dataclasses import replace

import pytest
from explained_profile import SHARE, explained


@pytest.mark.parametrize(
    ("command", "name"), [("a.py", "a.py"), ("jobs/a.py", "a.py"), ("-m a.b", "-m a.b"), ("-m a.b", "a.b")]
)
def test_the_name_goes_and_the_findings_stay(command, name):
    shared = replace(explained(SHARE, opening=f"{name} peaked at 9 MB."), command=command).without_sources()
    assert (shared.explanation.opening, shared.findings) == ("The program peaked at 9 MB.", (SHARE,))
