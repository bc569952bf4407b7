"""Builds a random graph of objects under globals, and checks a walk of it against independent measurements.

    python tests/core/random_heap.py SEED on|off

What a global retains must be what tracemalloc sees freed when it is dropped. Counts by type must be those of a
search with gc.get_referents.
"""

import collections
import gc
import os
import random
import sys
import tracemalloc

import aprof

ROOTS = [f"ROOT_{number}" for number in range(12)]


class Slotted:
    __slots__ = ("left", "right")


class Plain:
    pass


def link(holder, target, choice):
    if type(holder) in (list, collections.deque):
        holder.append(target)
    elif isinstance(holder, dict):
        holder[len(holder) + 0.5] = target
    else:
        setattr(holder, choice.choice(Slotted.__slots__), target)


def build(choice, kinds):
    holders = [choice.choice(kinds)() for _ in range(choice.randrange(20, 300))]
    leaves = [bytes(choice.randrange(2, 2000)) for _ in range(60)]
    leaves += ["é€"[number % 2] * choice.randrange(2, 99) for number in range(30)]
    leaves += [(choice.choice(holders), choice.choice(leaves)) for _ in range(30)]
    leaves += [frozenset([number / 2 for number in range(choice.randrange(1, 30))]) for _ in range(10)]
    everything = holders + leaves
    for _ in range(int(len(holders) * choice.uniform(1, 2.5))):
        link(choice.choice(holders), choice.choice(everything), choice)
    for name in ROOTS:  # each has a list of its own, so that it is listed even if all else is shared
        globals()[name] = [bytes(3000), *(choice.choice(holders) for _ in range(choice.randrange(4)))]


def counts_by_search():
    seen, waiting = {}, [globals()[name] for name in ROOTS]
    while waiting:
        found = waiting.pop()
        if id(found) not in seen and not isinstance(found, type):
            seen[id(found)] = type(found).__name__
            waiting += gc.get_referents(found)
    return collections.Counter(seen.values())


def shrinkage(name):
    gc.collect()
    before = tracemalloc.get_traced_memory()[0]
    globals()[name] = None
    gc.collect()
    return before - tracemalloc.get_traced_memory()[0]


def freed_by_dropping(name):
    """In a fork, so that each is dropped from the same heap."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        # The first two drop nothing. They fill caches, and show what measuring itself takes.
        _, nothing, freed = [shrinkage(dropped) for dropped in ("__doc__", "__doc__", name)]
        os.write(writer, str(freed - nothing).encode())
        os._exit(0)
    os.waitpid(child, 0)
    return int(os.read(reader, 99))


def main(seed, is_on):
    # Only the ledger knows how much spare room an instance got.
    kinds = [list, dict, Slotted, collections.deque, collections.OrderedDict, *[Plain] * is_on]
    gc.collect()  # which empties the free lists, whose blocks tracemalloc would not know
    tracemalloc.start()
    if is_on:
        aprof.aprof_start()
    build(random.Random(seed), kinds)
    profile = aprof.aprof_heap()
    aprof.aprof_stop()
    counted = collections.Counter()
    for holder in profile.holders:
        if holder.name.startswith("__main__.ROOT_"):
            counted[holder.type.rpartition(".")[2]] += holder.count
    assert +counted == counts_by_search(), (counted, counts_by_search())
    sizes = {name: (profile.retained_by(f"__main__.{name}"), freed_by_dropping(name)) for name in ROOTS}
    assert all(retained == freed for retained, freed in sizes.values()), sizes
    print("agreed")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "on")
