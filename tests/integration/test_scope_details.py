"""What takes a module's probes away, what makes a cached module stale, and what is warned about."""

import pytest

from _aprof.bootstrap import shadowing
from _aprof.rewriting import cache, rewrite
from _aprof.runtime.system import marker


@pytest.mark.parametrize(
    ("source", "is_reader"),
    [
        ("farm.pony = numba = ponytail", False),
        ("from farm import pony", False),
        ("from .pony import ride", False),
        ("import ponytail", False),
        ("import pony.orm as orm", True),
        ("def late():\n    from numba import njit", True),
        ("".join(f"name{n} = {n}.5\n" for n in range(300)) + "from numba import njit", True),
    ],
    ids=range(7),
)
def test_only_an_import_of_a_bytecode_reader_takes_probes_away(source, is_reader):
    plain = compile(source + "\nprint([x])", "farm.py", "exec")
    assert (rewrite.instrument(plain, []) is plain) == is_reader


def test_another_version_of_bytecode_or_of_the_marker_makes_the_cache_stale(project, monkeypatch):
    def key():
        cache._rewriter_fingerprint.cache_clear()
        return cache._key(b"source", "app.py")

    project.write("bytecode/__init__.py", "raise SystemExit('imported')")
    with monkeypatch.context() as patch:
        patch.setattr(shadowing, "library_path", lambda: [str(project.path)])
        project.write("bytecode/version.py", "__version__ = '1.0'")
        keys = [key(), key()]
        project.write("bytecode/version.py", "__version__ = '1.1'")
        keys.append(key())
        patch.setattr(marker, "PREFIX", b"aprof\x00\x02")
        keys.append(key())
    key()
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize("options", [(), ("--include", "timeit")])
def test_the_module_that_is_run_counts_as_matched(project, options):
    done = project.aprof("--enable", *options, "-m", "timeit", "-n1", "-r1", "pass")
    assert "matches no module" not in done.stderr
