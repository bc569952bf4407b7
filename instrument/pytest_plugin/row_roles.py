"""Finds rows by what else their expression made in the same run of a test, which changes their meaning."""

from collections import defaultdict
from enum import Enum, auto
from functools import cache

from ..measure.meter import Reading, RowKey
from ..runtime.profile import Place
from ..runtime.readout.ledger import TOOL_CAUSES
from .row_filters import instance_size_varies

_CONTAINERS = ("list", "tuple", "dict", "set", "frozenset", "collections.deque")


class _Role(Enum):
    CALLS_TUPLE = auto()
    OTHER_TUPLE = auto()
    STORAGE = auto()
    CONTAINER = auto()
    INSTANCE = auto()
    EXCEPTION = auto()


def _role_of(key: RowKey) -> _Role | None:
    row = key.row
    if key.cause in TOOL_CAUSES:
        return None
    if row.kind == "result" and row.type in _CONTAINERS and not row.via:
        return _Role.CONTAINER
    if row.type == "tuple" and row.kind == "implicit" and key.cause != "display":
        return _Role.CALLS_TUPLE if key.cause == "call" else _Role.OTHER_TUPLE
    if row.type in ("traceback", "StopIteration"):
        return _Role.EXCEPTION
    if row.type in ("dict", "<buffer>"):
        return _Role.STORAGE
    return _Role.INSTANCE if instance_size_varies(row.type) else None


@cache
def _twin(key: RowKey) -> RowKey:
    """Returns the same row with `temporary` the other way round."""
    return RowKey(key.row._replace(temporary=not key.row.temporary), key.cause)


class RowRoles:
    """A suite has thousands of rows in each test, so each gets its role once, and then sets are compared."""

    def __init__(self) -> None:
        self._seen: set[RowKey] = set()
        self._by_role = defaultdict[_Role | None, set[RowKey]](set)
        #: A place as a number, which is quicker to hash.
        self._numbers: dict[Place, int] = {}
        self._place_of: dict[RowKey, int] = {}

    def _keys_of(self, reading: Reading) -> set[RowKey]:
        keys = set[RowKey]().union(*(piece[0] for piece in reading.pieces))
        for key in keys - self._seen:
            self._seen.add(key)
            if role := _role_of(key):
                self._by_role[role].add(key)
                self._place_of[key] = self._numbers.setdefault(key.row.place, len(self._numbers))
        return keys

    def _beside(self, keys: set[RowKey], role: _Role, other: _Role) -> set[RowKey]:
        """Returns the rows of one role whose place also has a row of the other."""
        places = set(map(self._place_of.get, keys & self._by_role[other]))
        return {key for key in keys & self._by_role[role] if self._place_of[key] in places}

    def reclassify_tuples(self, reading: Reading) -> None:
        """Corrects which of a reading's tuples are temporaries.

        A call's tuples are taken for its arguments, which warm code can do without. But no call that makes a
        container is specialized in that way, so those of `list(d.items())` always count. And where an
        exception passes, Python 3.11 makes a tuple for a coverage tool, which cannot be told from the rest.
        """
        keys = self._keys_of(reading)
        items = self._beside(keys, _Role.CALLS_TUPLE, _Role.CONTAINER)
        items -= self._beside(keys, _Role.CALLS_TUPLE, _Role.EXCEPTION)
        changed = {key for key in items if not key.row.via}
        changed |= self._beside(keys, _Role.OTHER_TUPLE, _Role.EXCEPTION)
        if twins := {key: _twin(key) for key in changed}:
            reading.pieces = [
                (list(map(twins.get, its, its)), counts, sizes) for its, counts, sizes in reading.pieces
            ]

    def room_for_attributes(self, reading: Reading) -> set[RowKey]:
        """Returns the blocks that come with an instance, whose sizes go by the instances that came before."""
        return self._beside(self._keys_of(reading), _Role.STORAGE, _Role.INSTANCE)


row_roles = RowRoles()
