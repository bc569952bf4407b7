"""The kinds of finding. Each is a module with one function, which takes a `Case` and yields `Outcome`s."""

from collections.abc import Callable, Iterable

from ..case import Case
from ..proposal import Outcome
from . import (
    autograd_graph,
    boxed_numbers,
    collector,
    copy_on_write,
    dict_records,
    duplicates,
    empty_containers,
    freed_but_kept,
    garbage,
    leak,
    no_slots,
    pinned_base,
    unused_import,
    unused_variable,
)

KINDS: dict[str, Callable[[Case], Iterable[Outcome]]] = {
    "leak": leak.find,
    "unused-variable": unused_variable.find,
    "garbage": garbage.find,
    "duplicates": duplicates.find,
    "no-slots": no_slots.find,
    "dict-records": dict_records.find,
    "empty-containers": empty_containers.find,
    "boxed-numbers": boxed_numbers.find,
    "pinned-base": pinned_base.find,
    "autograd-graph": autograd_graph.find,
    "freed-but-kept": freed_but_kept.find,
    "copy-on-write": copy_on_write.find,
    "import": unused_import.find,
    "collector": collector.find,
}
