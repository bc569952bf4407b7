"""Rewritten code behaves as compiled code does."""

import contextlib
import dis
import subprocess
import sys

import pytest
from conformance.round_trip import differences
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ROOT, count, need_module

from _aprof.rewriting import rewrite, sites
from instrument import aprof_start, aprof_stop, profiling


def both(source):
    plain = compile(source, __file__, "exec")
    return plain, rewrite.instrument(plain, [])


@pytest.mark.parametrize("constants", [255, 256, 70_000])
def test_many_constants(constants):
    _, code = both("".join(f"x = {n}.5\n" for n in range(constants)) + "for i in (1, 2, 3):\n    y = [i]")
    with profiling() as run:
        exec(code, {"__name__": __name__, "__file__": __file__})
    assert count(run.profile, "list", kind="result", line=constants + 2) == 3


@pytest.mark.parametrize("sites_in_loop", [*range(28, 90, 6), 9000])
def test_loops_that_outgrow_their_jumps(sites_in_loop):
    source = "def f(n):\n    for i in range(n):\n" + "        x = [i]\n" * sites_in_loop + "    return (n, x)"
    plain, code = both(source)
    names = {"__name__": __name__, "__file__": __file__}
    exec(code, names)
    with profiling() as run:
        assert names["f"](3) == (3, [2])
    expected = [i.offset for i in dis.get_instructions(plain.co_consts[0]) if i.opname == "BUILD_LIST"]
    assert {
        row.pc: row.count
        for row in run.profile.rows
        if (row.type, row.kind, row.function) == ("list", "result", "f")
    } == dict.fromkeys(expected, 3)
    assert list(differences(plain, code)) == []


def test_fused_instructions_stay_together():
    _, code = both("def f(x, items):\n    x = x + 'ab'\n    items.append(g(x) if x else [x])\n    return x")
    names = [i.opname for i in dis.get_instructions(code.co_consts[0])]
    assert names[names.index("BINARY_OP") + 1].startswith("STORE_FAST")
    last_call = len(names) - 1 - names[::-1].index("CALL")
    assert names[last_call + 1] == "POP_TOP"
    assert names.count("CONTAINS_OP") == 2


def test_appending_to_a_string_stays_linear_while_on():
    def grow():
        x = ""
        for _ in range(20_000):
            x = x + "ab"

    with profiling() as run:
        grow()
    assert count(run.profile, "str", "bytes") + count(run.profile, "<growth>", "bytes") < 100_000


def test_code_without_sites_is_untouched_and_rewriting_twice_changes_nothing():
    plain = compile("x = a + b", "", "exec")
    assert rewrite.instrument(plain, []) is plain
    _, once = both("def f():\n    'doc'\n    return [f]\ndef g(): return [g]")
    assert rewrite.instrument(once, []) is once
    exec(once, names := {})
    assert (names["f"].__doc__, names["g"].__doc__) == ("doc", None)


def test_a_function_that_cannot_be_rewritten_runs_unchanged_and_is_listed(monkeypatch):
    def failing_on_bad(code):
        return sites.find_probes(code) if code.co_name != "bad" else 1 / 0

    monkeypatch.setattr(rewrite, "find_probes", failing_on_bad)
    plain, notes = compile("def bad(): return [1]\ndef good(): return [2]", "file.py", "exec"), []
    code = rewrite.instrument(plain, notes)
    assert code.co_consts[0] is plain.co_consts[0]
    assert code.co_consts[1].co_code != plain.co_consts[1].co_code
    assert len(notes) == 1
    assert "bad (file.py)" in notes[0]


def test_part_of_the_standard_library_round_trips():
    command = [
        sys.executable,
        ROOT / "tests/conformance/round_trip.py",
        "asyncio",
        "dataclasses.py",
        "typing.py",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


PROTOCOLS = """
import asyncio, contextlib, sys, traceback
log = []
def generator():
    try:
        received = yield [1]
        yield from ([received] for _ in "ab")
    except KeyError as error:
        yield {"caught": error.args}
    finally:
        log.append(("closed", [0]))
async def ticks():
    for n in range(2):
        yield [await asyncio.sleep(0, (n, n))]
@contextlib.asynccontextmanager
async def managed():
    yield {1: [2]}
async def main():
    async with managed() as value:
        return [tick async for tick in ticks()], value
def matching(value):
    match value:
        case [first, *rest]: return {"rest": [first, rest]}
        case {"k": v, **others}: return (v, others)
def groups():
    try: raise ExceptionGroup("g", [KeyError(1), ValueError(2)])
    except* KeyError as e: log.append([repr(e)])
    except* ValueError as e: log.append((repr(e), sorted(locals())))
def failing(a): return [a, {1: a}[[x for x in (a,)][0]]]
for _ in range(70):
    g = generator(); log += [next(g), g.send(5), g.throw(KeyError(1))]; g.close()
    log += [asyncio.run(main()), matching([1, 2]), matching({"k": 1, "z": 2}), groups()]
    try: failing(7)
    except KeyError: log.append(traceback.format_exc())
print(log, failing.__code__.co_varnames)
"""


@pytest.mark.parametrize("options", [[], ["--enable"]])
def test_protocols_behave_as_plain_cold_and_specialized(project, options):
    project.write("app.py", PROTOCOLS)
    assert project.aprof(*options, "app.py").stdout == project.python("app.py").stdout


def test_calls_specialize_as_plain_after_a_function_is_rewritten_in_place(project):
    project.write(
        "app.py",
        """
        import dis, instrument, sys
        def simple(n): return [n]
        def chosen(n): return [n]
        def altered(n, m=1): return [n, m]
        altered.__defaults__ = (2,)
        def caller(): return simple(1), chosen(2), altered(3)
        if sys.argv[1:]:
            instrument.instrumented(chosen)
            instrument.aprof_start(); instrument.aprof_stop()
        for _ in range(1000): result = caller()
        print(result, [i.opname for i in dis.get_instructions(caller, adaptive=True) if "CALL_PY" in i.opname])
        simple.__code__ = (lambda n: "replaced").__code__; altered.__defaults__ = (4,)
        print(caller())
        """,
    )
    plain = project.python("app.py").stdout
    assert plain.count("CALL_PY_EXACT_ARGS") == 2
    assert project.python("app.py", "rewrite").stdout == plain


@pytest.mark.slow
def test_coverage_reports_the_same_lines_and_branches(project):
    project.write("subject.py", PROTOCOLS + "def unused(): return [x for x in log if x]\n")
    project.write(
        "app.py",
        """
        import coverage, instrument, sys
        measure = coverage.Coverage(branch=True, data_file=None, include=["subject.py"]); measure.start()
        import subject
        if sys.argv[1:]: instrument.aprof_stop()
        subject.matching([0]); measure.stop()
        print(sorted(measure.get_data().arcs(subject.__file__)), measure.analysis2(subject.__file__)[1:])
        """,
    )
    plain = project.python("app.py").stdout
    assert project.aprof("app.py").stdout == project.aprof("--enable", "app.py", "toggle").stdout == plain


def test_pdb_steps_the_same_across_a_toggle(project):
    project.write(
        "app.py",
        """
        def pairs(n):
            found = [(i, [i]) for i in range(n)]
            for pair in found:
                if pair[1]: yield dict(a=pair)
        def main():
            breakpoint()
            total = list(pairs(2))
            return {len(total)}
        main()
        """,
    )
    keys = "s\n" * 6 + "!__import__('instrument').aprof_stop()\n" + "s\n" * 10 + "c\n"
    plain = project.python("app.py", input=keys).stdout
    assert plain.count("pairs()") > 5
    assert project.aprof("--enable", "app.py", input=keys).stdout == plain


@pytest.mark.slow
def test_numba_works_with_no_flag(project):
    need_module("numba")
    project.write(
        "kernels.py", "def total(n):\n    return sum([1, 2, 3]) + len([i for i in range(n)]) + max(*(n, 1))"
    )
    source = """
        import numba, kernels
        @numba.njit
        def here():
            return len([1, 2, 3])
        assert (here(), numba.njit(kernels.total)(4)) == (3, 14)
        """
    assert any("uses numba" in note for note in project.profile(source).not_measured)


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="Pony does not run on 3.15")
def test_pony_works_with_no_flag(project):
    need_module("pony")
    project.write(
        "models.py",
        """
        from pony.orm import *
        db = Database("sqlite", ":memory:")
        class Person(db.Entity):
            name = Required(str)
        db.generate_mapping(create_tables=True)
        """,
    )
    source = """
        from models import *
        with db_session:
            Person(name="Ada")
            assert list(select((p.name, len(p.name)) for p in Person)) == [("Ada", 3)]
            assert Person.select(lambda p: p.name.startswith("A")).count() == 1
        """
    assert any("Pony" in note for note in project.profile(source).not_measured)


# ---- Generated programs ----

expressions = st.recursive(
    st.sampled_from(["a", "b", "1", "'s'", "[]", "toggle()", "f'{a}'"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "[{0}, {1}]", "({0},\n{1})", "{{1: {0}, **{{2: {1}}}}}", "[*[{0}], {1}]", "note({0}, k={1})",
                "({0} if a else {1})", "({0} or\n{1})", "[{0} for a in (0, 1) if {1}]", "(lambda: {0})()",
                "{{a: {0}\nfor a in (1, 2)}}", "tuple({0} for _ in [{1}])", "[{0}, {1}][1:]", "fail({0})",
                "any({0} for _ in 'ab')",
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)  # fmt: skip


def compound(template, test, *bodies):
    return template.format(test, *("    " + body.replace("\n", "\n    ") for body in bodies))


statements = st.recursive(
    st.builds(str.format, st.sampled_from(["b = {}", "note({})", "yield {}", "log.append({})", "return {}"]), expressions),
    lambda inner: st.builds(
        compound,
        st.sampled_from(
            [
                "if {0}:\n{1}\nelse:\n{2}", "for a in (0, 1):\n{1}\n    if {0}: continue\n{2}",
                "for a in [{0}]:\n{1}\n    if b: break\nelse:\n{2}", "try:\n{1}\nexcept KeyError:\n{2}",
                "try:\n{1}\nfinally:\n{2}", "with suppress(KeyError):\n{1}\n{2}",
            ]
        ),
        expressions,
        inner,
        inner,
    ),
    max_leaves=6,
)  # fmt: skip


def observe(code, toggles=(), traced=True):
    """Everything that a run shows: its values, its exception, and its trace events."""
    log, events, toggles = [], [], iter(toggles)

    def tracer(frame, event, argument):
        if frame.f_code.co_filename != "<generated>":
            return None
        events.append((event, frame.f_code.co_name, frame.f_lineno))
        return tracer

    def toggle():
        {True: aprof_start, False: aprof_stop, None: int}[next(toggles, None)]()

    names = {
        "log": log,
        "toggle": toggle,
        "suppress": contextlib.suppress,
        "__name__": __name__,
        "__file__": __file__,
    }
    names |= {"note": lambda value, k=0: log.append(repr((value, k))), "fail": lambda value: value and {}[0]}
    exec(code, names)
    previous = sys.gettrace()
    sys.settrace(tracer if traced else None)
    try:
        log.append(list(names["program"](1, 0)))
    except KeyError as error:
        log.append(error.__traceback__.tb_next.tb_lineno)
    finally:
        sys.settrace(previous)
    return repr(log), events


@pytest.mark.core
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@settings(
    max_examples=150, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(statements, min_size=1, max_size=3), st.lists(st.booleans(), max_size=6), st.booleans())
def test_generated_programs_run_the_same_plain_off_on_and_toggled(body, toggles, traced):
    plain = compile(
        compound("def program(a, b):\n{1}\n    yield b", "", "\n".join(body)), "<generated>", "exec"
    )
    code = rewrite.instrument(plain, notes := [])
    assert notes == list(differences(plain, code)) == []
    expected = observe(plain, traced=traced)
    try:
        assert observe(code, traced=traced) == expected
        aprof_start()
        assert observe(code, traced=traced) == expected
        assert observe(code, toggles, traced) == expected
    finally:
        aprof_stop()
