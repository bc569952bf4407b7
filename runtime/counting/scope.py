"""Which code is the user's, as rules that the C core applies."""

import os
import sys

from .. import _core
from . import entry_points
from .patterns import Scope, is_path

_core.set_servers(entry_points.SERVERS)

_PACKAGE = __name__.partition(".")[0]
#: The public packages are hidden by path, since a program may use their names for modules of its own.
_OWN_DIRECTORY = os.path.dirname(sys.modules[_PACKAGE].__file__ or "")
_PUBLIC_NAMES = ("aprof", "instrument") if os.path.basename(_OWN_DIRECTORY) == _PACKAGE else ()
_PUBLIC_DIRECTORIES = [os.path.join(os.path.dirname(_OWN_DIRECTORY), name) for name in _PUBLIC_NAMES]
_SITE_DIRECTORIES = sys.modules["site"].getsitepackages() if "site" in sys.modules else []


def _library_directories() -> list[str]:
    installed = [entry for entry in sys.path if str(entry).endswith(("site-packages", "dist-packages"))]
    return [os.path.dirname(os.__file__), *installed, *_SITE_DIRECTORIES]


def _rules(pattern: str, verdict: int) -> list[tuple[str, bool, int]]:
    if is_path(pattern):
        spellings = dict.fromkeys((pattern, os.path.realpath(pattern)))
        return [(spelling.rstrip(os.sep), True, verdict) for spelling in spellings]
    # A bare name may be a directory that is not a package, such as `src`.
    is_directory = os.path.isdir(pattern)
    return [(pattern, False, verdict), *(_rules(os.path.abspath(pattern), verdict) if is_directory else ())]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


_applied: tuple[Scope, list[str]] | None = None


@_core.uninterrupted
def apply(scope: Scope) -> None:
    """Makes `scope` the one that `contains` and the ledger use."""
    global _applied
    libraries = [*_library_directories(), *entry_points.console_scripts()]
    if _applied == (scope, libraries):
        return
    _applied = scope, libraries
    verdicts = [
        *((pattern, _core.OUTSIDE) for pattern in scope.exclude),
        *((pattern, _core.INSIDE) for pattern in scope.include),
        *((os.path.abspath(directory), _core.OUTSIDE) for directory in libraries if not scope.everything),
    ]
    rules = [(_PACKAGE, False, _core.HIDDEN)]
    rules += (rule for own in (_OWN_DIRECTORY, *_PUBLIC_DIRECTORIES) for rule in _rules(own, _core.HIDDEN))
    # The more specific rule wins, a name before a path, and the earlier one a tie. So naming a
    # project's directory does not bring in the virtualenv that lies inside it.
    unsorted = (rule for pair in verdicts for rule in _rules(*pair))
    rules += sorted(unsorted, key=lambda rule: (rule[1], -len(rule[0])))
    if scope.everything or not entry_points.is_worker_bootstrap():
        rules.append(("" if scope.everything else "__main__", False, _core.INSIDE))
    _core.set_scope([(_encoded(prefix), by_path, verdict) for prefix, by_path, verdict in rules])


def contains(module: object, path: object) -> bool:
    """Whether a module is in scope, by its `__name__` and `__file__`, which a program may set to anything."""
    texts = (value.partition("\0")[0] if isinstance(value, str) else "" for value in (module, path))
    return _core.in_scope(*map(_encoded, texts))


def apply_default_if_none() -> None:
    """For a walk of a process that has never counted, which must still tell the user's code from the rest."""
    if not _applied:
        apply(Scope())
