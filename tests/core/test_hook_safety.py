"""The allocator hooks run no Python code, and the core is safe whenever Python shuts down."""

import pytest

pytestmark = pytest.mark.core


def test_a_threads_name_is_read_wherever_it_is_stored_and_never_computed(check):
    check("""
        import threading
        asked = []
        class Computed(threading.Thread):
            @property
            def _name(self): asked.append(1); return "computed"
            @_name.setter
            def _name(self, value): pass
        class Slotted(threading.Thread): __slots__ = ("_name",)
        def work(): return [{n} for n in range(100)]
        threads = [kind(target=work, name=name) for kind, name in
                   [(Computed, ""), (Slotted, "slot"), (threading.Thread, "plain"), (threading.Thread, "dict")]]
        vars(threads[-1])[0] = "a key that is no str"
        plain = Computed(target=work); plain.start(); plain.join()
        asked_by_python = len(asked); asked.clear()
        aprof_start(threads=True)
        for thread in threads: thread.start(); thread.join()
        assert [count("set", thread=name) for name in ("Computed", "slot", "plain", "dict")] == [100] * 4
        assert len(asked) <= asked_by_python
        """)


def test_no_key_is_asked_whether_it_is_equal(check):
    check("""
        import threading
        asked = []
        class Twin:
            def __init__(self, name): self.hash = hash(name)
            def __hash__(self): return self.hash
            def __eq__(self, other): asked.append(other); return False
        def put_first(names, name):
            value = names.pop(name); names[Twin(name)] = None; names[name] = value
        names = {Twin("__file__"): None, "__name__": "__main__"}
        exec("def work(kind): return kind()", names)
        __import__("warnings").simplefilter("ignore")
        Odd = type("Odd", (), {Twin("__module__"): None, "__module__": "odd"})
        put_first(sys.modules, "threading"); put_first(vars(threading), "_active")
        work = names["work"]
        aprof_start(threads=True)
        asked.clear(); work(Odd); found = list(asked)
        assert found == [] and count("odd.Odd", thread="MainThread", function="work") == 1
        """)


def test_reading_labels_at_the_recursion_limit_raises_nothing(check):
    check("""
        import contextvars
        def deepest(depth):
            try: return deepest(depth + 1)
            except RecursionError: return depth
        def dive(depth, context):
            if depth: return dive(depth - 1, context)
            return [depth]
        with instrument.label(any=1): pass
        variables = [contextvars.ContextVar(str(n)) for n in range(200)]
        aprof_start()
        for variable in variables:  # one of them shares a slot with the labels' variable
            context = contextvars.Context(); context.run(variable.set, 1)
            depth = context.run(deepest, 0)
            assert context.run(dive, depth, context) == [0]
        """)


@pytest.mark.parametrize(
    "start",
    [
        "instrument.aprof_start(threads=True, stack_depth=4, timeline=1)",
        "kept.extend(run.__enter__() for run in (instrument.sampling(), instrument.tracing()))",
        "instrument.aprof_start(threads=True); atexit._clear()",
    ],
)
def test_starting_after_the_profilers_own_exit_handler(project, start):
    source = f"""
        import atexit, os, threading
        kept = []
        def late(): {start}
        {"import instrument; late()" if "_clear" in start else "atexit.register(late)"}
        import instrument
        class Last:
            def __del__(self, write=os.write): write(1, b"%d" % len([{{n}} for n in (1, 2, 3)]))
        last = Last(); last.me = last
        """
    done = project.python("-X", "dev", project.write("app.py", source))
    assert (done.stdout, done.stderr) == ("3", "")
