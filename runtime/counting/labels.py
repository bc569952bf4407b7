"""`with label(route="/cart"):` tags what a thread or task allocates, through a context variable."""

from contextvars import ContextVar

from ..errors import OptionError
from ..model.rows import OVERFLOW, Labels
from ..optional_core import unprofiled, use_labels

MAX_LABEL_SETS = 10_000

#: The variable holds an id, which the C core can read without running Python code.
current: ContextVar[int] = ContextVar("aprof labels", default=0)
_ids: dict[Labels, int] = {(): 0}
_sets: dict[int, Labels] = {0: ()}
_next_id = iter(range(1, 2**31)).__next__


def labels_of(identifier: int) -> Labels:
    return _sets[identifier]


def extended(identifier: int, added: dict[str, str]) -> int:
    """The id of a set of labels with some more. Past the limit, new values all read `<overflow>`."""
    labels = tuple(sorted({**dict(_sets[identifier]), **added}.items()))
    if labels not in _ids and len(_ids) >= MAX_LABEL_SETS:
        labels = tuple((key, OVERFLOW) for key, _ in labels)
    if labels not in _ids:
        use_labels(current)
        new = _next_id()
        _sets[new] = labels
        _ids.setdefault(labels, new)
    return _ids[labels]


class Labelled:
    def __init__(self, added: dict[str, str]) -> None:
        self._added = added
        self._outer: list[int] = []

    @unprofiled
    def __enter__(self) -> None:
        self._outer.append(current.get())
        current.set(extended(self._outer[-1], self._added))

    @unprofiled
    def __exit__(self, *exception: object) -> None:
        # Not reset(): that deletes the variable, and a read from the allocator hook in the middle
        # of the deletion would leave the old value in the variable's cache.
        current.set(self._outer.pop())


@unprofiled
def label(**labels: object) -> Labelled:
    """Tags allocations and samples in a `with` block. Blocks nest, and tasks inherit their labels."""
    if not labels:
        raise OptionError('label() needs at least one keyword, such as label(route="/cart").')
    return Labelled({key: str(value) for key, value in labels.items()})
