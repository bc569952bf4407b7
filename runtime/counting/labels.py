"""`with label(route="/cart"):` tags what a thread or task allocates, through a context variable."""

import json
from contextvars import ContextVar
from typing import NamedTuple

from ..profile import OVERFLOW, Labels
from ..profile.statistics import ENTERED
from ..system.errors import OptionError
from ..system.optional_core import count_entry, entering, exiting, uninterrupted, unprofiled, use_labels

#: Sets are never freed, so a label with a value for each request must not grow without end.
MAX_LABEL_SETS = 10_000

#: The variable holds an id, which the C core can read without running Python code.
current: ContextVar[int] = ContextVar("aprof labels", default=0)
_ids: dict[Labels, int] = {(): 0}
_sets: dict[int, Labels] = {0: ()}
#: Each set as JSON, by its id, for the core to write to the journal.
_texts = [b"[]"]


def labels_of(identifier: int) -> Labels:
    return _sets[identifier]


@uninterrupted
def _add(labels: Labels) -> None:
    use_labels(current, _texts)
    text, known = json.dumps(labels).encode(), len(_texts)
    _texts.append(text)
    new = _texts.index(text, known)  # another thread may have added its own in between
    _sets[new] = labels
    _ids.setdefault(labels, new)


def _id_of(labels: Labels) -> int:
    """Past the limit, new values all read `<overflow>`."""
    if labels not in _ids and len(_ids) >= MAX_LABEL_SETS:
        labels = tuple((key, OVERFLOW) for key, _ in labels)
    if labels not in _ids:
        _add(labels)
    return _ids[labels]


def extended(identifier: int, added: dict[str, str]) -> int:
    """Returns the id of a set of labels with some more."""
    return _id_of(tuple(sorted({**dict(_sets[identifier]), **added}.items())))


def without(identifier: int, key: str) -> int:
    """Returns the id of a set of labels less one."""
    return _id_of(tuple(pair for pair in _sets[identifier] if pair[0] != key))


class _OpenBlock(NamedTuple):
    block: "Labelled"
    labels_before: int
    outer: "_OpenBlock | None"


#: The open blocks. They belong to the task or thread, since many may be inside one `Labelled` at a time.
_innermost: ContextVar[_OpenBlock | None] = ContextVar("aprof label blocks", default=None)


class Labelled:
    def __init__(self, added: dict[str, str]) -> None:
        self._added = added

    @entering
    def __enter__(self) -> None:
        before = current.get()
        current.set(extended(before, self._added))
        _innermost.set(_OpenBlock(self, before, _innermost.get()))
        for key in self._added:
            count_entry(ENTERED + key)

    @exiting
    def __exit__(self, *exception: object) -> None:
        entry = _innermost.get()
        while entry and entry.block is not self:  # a suspended generator may have left a block open
            entry = entry.outer
        if entry:  # or else another task entered it, and its labels were never this one's
            # Not reset(): that deletes the variable, and a read from the allocator hook in the middle
            # of the deletion would leave the old value in the variable's cache.
            current.set(entry.labels_before)
            _innermost.set(entry.outer)


@unprofiled
def label(**labels: object) -> Labelled:
    """Returns a context manager that labels what the current thread or task allocates inside it.

    Each keyword is a label, as in `with label(route="/cart"):`, and its value is turned into a string. Rows
    and samples have them in `labels`. Blocks nest, and a task inherits the labels of the code that made it.
    """
    if not labels:
        raise OptionError('label() needs at least one keyword, such as label(route="/cart").')
    return Labelled({key: str(value) for key, value in labels.items()})
