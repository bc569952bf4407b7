"""Starting in a running program gives its functions probes, unless the program could tell."""

import textwrap

import pytest

PRELUDE = """
import sys, weakref, instrument
def probed(function):
    with instrument.profiling() as run: function()
    (kind,) = {row.kind for row in run.profile.rows if row.type == "set"}
    return kind == "result"
"""


@pytest.fixture
def run(project):
    def run(source, *how):
        project.write("app.py", PRELUDE + textwrap.dedent(source))
        return project.python(*how or ["app.py"])

    return run


def test_registries_of_every_sort_still_know_their_code(run):
    run("""
        functions = [eval("lambda: {%d, len}" % n, globals()) for n in range(8)]
        in_set, in_dict, weak, same, by_id, nested_id, monitored, free = functions
        codes, table, weakly = {in_set.__code__}, {in_dict.__code__: 1}, weakref.WeakKeyDictionary({weak.__code__: 1})
        saved, ids, deep = same.__code__, {id(by_id.__code__): 1}, {"key": (1, id(nested_id.__code__))}
        __import__("gc").collect()  # which stops tracking containers of plain values
        events = []
        if hasattr(sys, "monitoring"):
            sys.monitoring.use_tool_id(3, "test")
            sys.monitoring.register_callback(3, sys.monitoring.events.PY_START, lambda *event: events.append(1))
            sys.monitoring.set_local_events(3, monitored.__code__, sys.monitoring.events.PY_START)
        assert list(map(probed, functions)) == [False] * 6 + [not hasattr(sys, "monitoring"), True]
        assert in_set.__code__ in codes and in_dict.__code__ in table and weak.__code__ in weakly
        assert saved is same.__code__ and id(by_id.__code__) in ids and id(nested_id.__code__) == deep["key"][1]
        assert len(events) == hasattr(sys, "monitoring")
        assert any("refers to their code objects: <lambda>." in note for note in instrument.aprof_snapshot().not_measured)
        """)


def test_nested_and_shared_code_stays_shared(run):
    run("""
        def factory(): return lambda: {len}
        def held_factory(): return lambda: {len}
        def holds_child(): return {len}, lambda: [1]
        def constants_held(): return lambda: {len}
        early, held_early = factory(), held_factory()
        elsewhere = type(early)(early.__code__, {"__name__": "json", "__file__": __import__("json").__file__})
        registry = {held_factory.__code__, holds_child()[1].__code__}
        constants = constants_held.__code__.co_consts
        assert [probed(early), probed(held_early), probed(holds_child)] == [True, False, True]
        assert early.__code__ is factory().__code__ is elsewhere.__code__
        assert held_early.__code__ is held_factory().__code__ and holds_child()[1].__code__ in registry
        assert constants_held().__code__ in constants
        """)


FRAMES = """
        def fails(): raise ValueError({len})
        def steps(): yield {len}; yield {len}
        def ordinary(): return {len}
        try: fails()
        except ValueError as error: traceback = error.__traceback__.tb_next
        suspended = steps(); next(suspended); finished = steps(); list(finished); ordinary()
        def caught():
            try: fails()
            except ValueError: pass
"""


def test_frames_from_before_the_start_match_their_functions(run):
    run(f"""{FRAMES}
        def main():
            assert probed(ordinary) and sys._getframe().f_code is main.__code__
        main()
        assert traceback.tb_frame.f_code is fails.__code__ and suspended.gi_code is steps.__code__
        """)


@pytest.mark.parametrize("how", [("app.py",), ("-m", "app")])
def test_frames_cost_no_probes_in_a_program_that_does_not_look_at_them(run, how):
    source = f"""{FRAMES}
        decorated = __import__("functools").cache(lambda: {{len}})
        assert all(map(probed, (caught, lambda: next(steps()), ordinary, decorated)))
        """
    run(source, *how)
