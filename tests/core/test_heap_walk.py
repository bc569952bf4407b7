"""A walk finds every object, names its holder, knows what dropping that frees, and leaves the program alone."""

import ctypes
import re
import textwrap

import pytest
from support import ROOT, need_module, slow, soak, wait_for

from _aprof.remote.process_tree import generations
from _aprof.runtime.platform.processes import Process, is_heap_walker
from _aprof.runtime.profile import holders

pytestmark = [
    pytest.mark.core,
    pytest.mark.skipif(hasattr(ctypes.CDLL(None), "__tsan_init"), reason="it knows nothing of a raw clone"),
]

PRELUDE = """
import gc, os, sys, aprof
def blob(number): return bytes(100_000 + 1000 * number)
def paths_of_blobs(profile):
    found = (h for h in profile.holders if h.type == "bytes" and h.count == 1 and 100_000 < h.bytes < 200_000)
    return {(h.bytes - 100_000) // 1000: h.name.replace("__main__.", "") for h in found}
def same(found, expected): assert found == expected, found
"""


@pytest.fixture
def run(project):
    def run(source, **settings):
        project.write("app.py", f"{PRELUDE}{textwrap.dedent(source)}\nprint('reached the end')")
        done = project.python("app.py", **settings)
        assert (done.stdout, done.stderr) == ("reached the end\n", "")

    return run


@slow
@pytest.mark.heavy
@pytest.mark.parametrize("mode", ["on", "off"])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=soak) for seed in range(1, 12))])
def test_random_graphs_against_tracemalloc_and_get_referents(project, seed, mode):
    # Development mode pads each block, and tracemalloc counts the padding.
    assert project.python("-E", ROOT / "tests/core/random_heap.py", seed, mode).stdout == "agreed\n"


@pytest.mark.parametrize("start", ["", "aprof.aprof_start()"])
def test_each_way_to_hold_has_its_name(run, start):
    run(f"""
        import asyncio, atexit, collections, contextvars, functools, io, threading
        {start}
        class Plain: shared = blob(1)
        class Slotted: __slots__ = ("field",)
        PLAIN, SLOTTED, VIEWED = Plain(), Slotted(), Plain()
        PLAIN.rows, SLOTTED.field, vars(VIEWED)["seen"] = [blob(2)], blob(3), blob(4)
        TABLE, KEYED = {{"alice": blob(5)}}, {{blob(6): 1}}
        def outer(rows): return lambda: rows
        CALLBACK = outer(blob(7))
        def remember(first, seen=[blob(8)], *, more=blob(9)): pass
        def produce(chunk): yield
        PAUSED = produce(blob(10))
        def flaky():
            rows = blob(11)
            try: int("x")
            except ValueError as error: return error
        ERRORS = [flaky()]
        LOCAL = threading.local(); LOCAL.session = blob(12)
        REQUEST = contextvars.ContextVar("request"); REQUEST.set(blob(13))
        @functools.cache
        def cached(key): return blob(14)
        @functools.lru_cache(5)
        def bounded(key): return blob(15)
        cached(1), bounded(1)
        BOUND, QUEUE, STREAM = functools.partial(print, blob(16)), collections.deque([blob(17)]), io.BytesIO(blob(18))
        LINKS = tail = Plain()
        for _ in range(50): tail.next = tail = Plain()
        tail.load = blob(19); del tail
        atexit.register(len, blob(20))
        def wait(event):
            batch = blob(21); event.wait()
        async def worker():
            items = blob(22); await asyncio.sleep(99)
        async def main():
            global TASK, DONE
            own = blob(23)
            TASK, DONE = asyncio.create_task(worker()), asyncio.Future()
            DONE.set_result(blob(24))
            await asyncio.sleep(0)
            return aprof.aprof_heap()
        event = threading.Event()
        threading.Thread(target=wait, args=[event], daemon=True).start()
        while len(sys._current_frames()) < 2 or not event._cond._waiters: os.sched_yield()
        found = paths_of_blobs(asyncio.run(main(), debug=False))
        assert found.pop(23).endswith("-> main(): own") and found.pop(20).startswith("<atexit>")
        assert found.pop(13).endswith(" -> ContextVar request")
        same(found, {{
            1: "Plain.shared", 2: "PLAIN.rows[*]", 3: "SLOTTED.field", 4: "VIEWED.seen", 5: "TABLE[*]", 6: "KEYED.keys()",
            7: "CALLBACK -> closure of outer.<locals>.<lambda>(): rows", 8: "remember -> default of remember(): seen[*]",
            9: "remember.__kwdefaults__.more", 10: "PAUSED -> produce(): chunk", 11: "ERRORS[*].__traceback__ -> flaky(): rows",
            12: "LOCAL.session", 14: "cached.<cache>[*]", 15: "bounded.<bounded cache>[*]", 16: "BOUND.args[*]", 17: "QUEUE[*]",
            18: "STREAM", 19: "LINKS(.next)*.load", 21: "wait(): batch", 22: "TASK -> task -> worker(): items",
            24: "DONE.result()",
        }})
        """)


def test_sizes_are_those_of_getsizeof(run):
    run("""
        import array, collections, datetime
        def produce(): yield
        TEXT, WIDE, LARGE = "x" * int("999"), "€" * int("999"), 7 ** int("9999")
        LIST, TUPLE, SET = [None] * 999, (None,) * int("999"), set(range(200))
        DICT, ORDERED = dict.fromkeys(range(200)), collections.OrderedDict.fromkeys(range(200))
        QUEUE, ARRAY, MUTABLE = collections.deque([None] * 999), array.array("d", [0]) * 999, bytearray(999)
        WHEN = datetime.datetime(2020, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=1), "x" * int("999")))
        GENERATORS = [produce() for _ in range(50)]
        profile = aprof.aprof_heap()
        for name in "TEXT WIDE LARGE LIST TUPLE SET DICT ORDERED QUEUE ARRAY MUTABLE".split():
            same((name, profile.retained_by(f"__main__.{name}")), (name, sys.getsizeof(globals()[name])))
        assert profile.retained_by("__main__.WHEN") > sys.getsizeof(WHEN) + sys.getsizeof(WHEN.tzinfo) - 1
        same(profile.retained_by("__main__.GENERATORS[*]"), sum(map(sys.getsizeof, GENERATORS)))
        """)


def test_numpy_arrays_have_their_data_bases_and_objects(run):
    need_module("numpy")
    run("""
        import numpy
        OWNER, VIEW, OBJECTS = numpy.ones((300, 500), order="F"), numpy.ones(200_000)[:1], numpy.array([None, blob(1)])
        profile = aprof.aprof_heap()
        assert 0 < profile.retained_by("__main__.OWNER") - OWNER.nbytes < 200
        assert 0 < profile.retained_by("__main__.VIEW.base") - 1_600_000 < 200
        same(paths_of_blobs(profile), {1: "OBJECTS[*]"})
        """)


def test_what_two_hold_is_retained_by_neither(run):
    run("""
        FIRST = [blob(1)]; SECOND = {"also": FIRST[0]}
        profile = aprof.aprof_heap()
        (shared,) = (h for h in profile.holders if h.name == "__main__.FIRST[*]")
        same(("".join(shared.also), shared.bytes), ("__main__.SECOND[*]", sys.getsizeof(FIRST[0])))
        same(profile.retained_by("__main__.FIRST"), sys.getsizeof(FIRST))
        """)


def test_garbage_has_its_cycle_and_is_left_alone(run):
    run("""
        class Node:
            def __del__(self): events.append("finalized")
        events = []
        gc.collect(); gc.set_threshold(10 ** 6)
        parent = Node(); parent.children = [Node()]; parent.children[0].owner = parent; parent.load = blob(1); del parent
        gc.set_threshold(700); gc.callbacks.append(lambda *phase: events.append("collected"))
        profile = aprof.aprof_heap()
        same(events, []); gc.disable()
        (garbage,) = (h for h in profile.holders if h.name.startswith("<garbage> __main__.Node") and h.path[-1] == ".load")
        assert ".children" in "".join(garbage.also) and ".owner" in "".join(garbage.also), garbage
        """)


def test_lost_and_hidden_references(run, extensions):
    run(
        """
        import holders
        aprof.aprof_start()
        holders.lose(blob(1)); holders.lose([blob(2)])
        BOX = holders.Box(blob(3))
        KEPT = blob(4); holders.lose(KEPT)
        for number in range(3000): getattr(BOX, f"do_{number}", None)
        profile = aprof.aprof_heap()
        same(paths_of_blobs(profile), {1: "<unreferenced> bytes", 2: "<unreferenced> list[*]", 3: "BOX.<bytes>", 4: "KEPT"})
        assert 0 < profile.retained_by("__main__.BOX") - 103_000 - 50_000 < 100
        (kept,) = (h for h in profile.holders if h.name == "__main__.KEPT")
        same((profile.retained_by("__main__.KEPT"), kept.also, kept.origin.function), (0, ("<C code>",), "blob"))
        # Names in the attribute cache are the interpreter's.
        assert sum(h.count for h in profile.holders if h.name == "<unreferenced> str" and h.origin) < 10
        """,
        env=extensions,
    )


def test_a_loops_iterable_is_held_by_its_function(run):
    run("""
        def work():
            for _ in [None, blob(1)]:
                return max([0], key=lambda _: found.update(paths_of_blobs(aprof.aprof_heap())))
        found = {}; work()
        assert found[1].startswith("work()"), found
        """)


@pytest.mark.heavy
def test_an_operand_is_named_by_the_variable_that_leads_to_it(run):
    run("""
        class Box: pass
        def walk(): same(paths_of_blobs(aprof.aprof_heap()), {1: "fill(): box.items[*]"}); return []
        def fill():
            box = Box()
            box.items = [blob(1)]
            box.items += walk()
        fill()
    """)


def test_a_list_nested_a_million_deep(run):
    run("""
        DEEP = []
        for _ in range(1_000_000): DEEP = [DEEP]
        profile = aprof.aprof_heap()
        same(profile.retained_by("__main__.DEEP"), 1_000_000 * sys.getsizeof(DEEP) + sys.getsizeof([]))
        same(max((h.name for h in profile.holders if "DEEP" in h.name), key=len), "__main__.DEEP[*][*][*]([*])*")
        """)


def test_a_list_of_types_is_not_taken_for_an_object(run):
    run("""
        aprof.aprof_start()
        LISTS = [[] for _ in range(20)]
        for kind in (tuple, str, bytes) * 9:
            for types in LISTS: types.append(kind)
            LISTS.append([])
        del types
        same(aprof.aprof_heap().retained_by("__main__.LISTS[*]"), sum(map(sys.getsizeof, LISTS)))
        """)


def test_a_class_variable_is_as_near_as_an_attribute(run):
    run("""
        import logging, concurrent.futures
        logging.getLogger("mine").load = blob(1)
        same(paths_of_blobs(aprof.aprof_heap()), {1: "logging.Logger.manager.loggerDict[*].load"})
        """)


def test_frozen_objects_are_found(run):
    run("""
        cycle = [blob(1)]; cycle.append(cycle); gc.freeze(); del cycle
        same(paths_of_blobs(aprof.aprof_heap()), {1: "<frozen garbage> list[*]"})
        """)


def test_a_profile_has_no_data(run):
    run("""
        import json, types, zlib
        secret = "".join(["hunter", "two"])
        DATA = [{secret: blob(1)}, types.SimpleNamespace(), secret * 999]
        vars(DATA[1]).update(json.loads('{"%s": "%s"}' % (secret, "x" * 9999)))
        profile = aprof.aprof_heap()
        assert any(h.name == "__main__.DATA[*].__dict__[*]" for h in profile.holders)
        assert secret.encode() not in zlib.decompress(profile.to_bytes()[10:])
        """)


def test_the_program_sees_no_child_signal_or_call(run):
    run("""
        import signal, threading
        class Spy:
            def __sizeof__(self): events.append("sizeof"); return 0
            def __getattribute__(self, name): events.append(name)
        events, SPY = [], Spy()
        os.register_at_fork(before=lambda: events.append("fork"))
        signal.signal(signal.SIGCHLD, lambda *caught: events.append("SIGCHLD"))
        def reap():
            while not done:
                try: events.append(os.waitpid(-1, os.WNOHANG))
                except ChildProcessError: pass
        done = False
        (reaper := threading.Thread(target=reap)).start()
        descriptors = os.listdir("/proc/self/fd")
        assert aprof.aprof_heap().holders
        done = True; reaper.join()
        same((events, os.listdir("/proc/self/fd")), ([], descriptors))
        """)


@pytest.mark.parametrize(("held", "fault"), [("1", "crashed"), pytest.param("None", "got stuck", marks=slow)])
def test_a_extensions_harms_only_the_walk(run, extensions, held, fault):
    run(
        f"""
        import faulthandler, holders
        faulthandler.enable()
        FAULTY = holders.Faulty({held})
        try: aprof.aprof_heap()
        except aprof.AprofError as error: assert "{fault} in the C code of holders.Faulty" in str(error), error
        else: assert False
        """,
        env=extensions,
    )


def test_the_walker_holds_no_descriptor_and_dies_with_the_program(project, extensions):
    process = project.start(
        "-c", "import aprof, holders; stuck = holders.Faulty(None); aprof.aprof_heap()", env=extensions
    )
    children = f"/proc/{process.pid}/task/{process.pid}/children"
    walker = Process.of(int(wait_for(lambda: project.path.joinpath(children).read_text())))
    wait_for(lambda: project.path.joinpath(f"/proc/{walker.pid}/comm").read_text() == "aprof-heap\n")
    wait_for(lambda: project.path.joinpath(f"/proc/{walker.pid}/oom_score_adj").read_text() == "1000\n")
    # It opens its own /proc files for a moment, before it gets stuck.
    wait_for(lambda: not any(project.path.joinpath(f"/proc/{walker.pid}/fd").iterdir()))
    assert is_heap_walker(walker.pid) and generations(process.pid) == [[process.pid]]
    process.kill()
    wait_for(lambda: not walker.is_running, seconds=5)


def test_without_room_it_is_refused_with_the_amount(run):
    run("""
        from _aprof.runtime.platform import memory_limits
        memory_limits.available = lambda: 3_000_000
        DATA = [[] for _ in range(500_000)]
        try: aprof.aprof_heap()
        except aprof.AprofError as error: words = str(error).split()
        assert int(words[words.index("needs") + 1]) >= 20 and "and 3 MB is available" in " ".join(words)
        """)


def test_c_and_python_agree_on_the_names_of_steps():
    defined = re.findall(
        r'#define (\w+_(?:GROUP|STEP)) "(.*)"', (ROOT / "runtime/core/base/schema.h").read_text()
    )
    assert len(defined) > 5 and [(name, getattr(holders, name)) for name, _ in defined] == defined
