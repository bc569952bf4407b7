"""What crosses from the core to Python: its fields, its names, and the stub that describes them."""

import ast
import textwrap

import pytest
from support import ROOT, core

from _aprof.runtime.profile.kinds import ROW_KINDS
from _aprof.runtime.system import marker

pytestmark = pytest.mark.core
STUB = ast.parse((ROOT / "runtime" / "_core.pyi").read_text()).body


def declared(body):
    return [node.target.id for node in body if isinstance(node, ast.AnnAssign)]


def test_the_stub_has_the_cores_functions_and_constants():
    members = {name: value for name, value in vars(core).items() if not name.startswith("__")}
    functions = {name for name, value in members.items() if callable(value) and not isinstance(value, type)}
    assert {node.name for node in STUB if isinstance(node, ast.FunctionDef)} == functions
    assert set(declared(STUB)) == {name for name, value in members.items() if not callable(value)}


def test_the_stub_has_the_cores_classes_and_their_fields():
    classes = {name: value for name, value in vars(core).items() if isinstance(value, type)}
    public = (node for node in STUB if isinstance(node, ast.ClassDef) and not node.name.startswith("_"))
    assert {node.name: declared(node.body) for node in public} == {
        name: list(getattr(value, "__match_args__", ())) for name, value in classes.items()
    }
    assert {value.__module__ for value in classes.values()} == {"_aprof.runtime._core"}


@pytest.mark.parametrize("wrap", [core.unprofiled, core.profiled, core.importing])
def test_wrappers_can_be_recognised(wrap):
    assert isinstance(wrap(len), core.Wrapper)
    assert wrap(len).__wrapped__ is len


def test_marker_flags_keep_the_values_that_builds_have_stored():
    assert (core.OPTED_IN, core.OPTED_OUT) == (1, 2)


@pytest.fixture
def with_core(check):
    prelude = f"import collections, importlib, opcode\nfrom _aprof.runtime.system import cpython\ncore = importlib.import_module({core.__name__!r})\n"
    return lambda source: check(prelude + textwrap.dedent(source))


def test_each_field_of_a_row_holds_what_its_name_says(with_core):
    with_core("""
        def work(kept, x):
            for n in range(5):
                kept[n % 2] = set()
                kept[2] = (x, x)
                kept[3] = x * x
        kept = [None] * 4
        core.start((1, False, False), 0, False); work(kept, 1.5); readout = core.stop(True)
        rows = {row.type: row for row in readout.rows if row.place.function == "work"}
        assert [(rows[name].kind, rows[name].cause) for name in ("set", "tuple", "float")] == [
            ("result", "call"), ("result", "display"), ("implicit", "operator")
        ]
        row, size = rows["set"], sys.getsizeof(set())
        assert (row.count, row.bytes, row.live_count, row.live_bytes) == (5, 5 * size, 2, 2 * size)
        assert (row.via, row.imports, row.label, row.thread, row.instrumented) == ("", "", 0, "", True)
        assert [place.function for place in row.stack] == ["<module>"]
        assert (row.place.line - row.place.first_line, row.place.column, row.place.end_column) == (2, 22, 27)
        assert ([*readout.timeline], [*readout.heap], readout.displaced, readout.exhausted) == ([], [], False, False)
        """)


def test_places_are_filled_by_name_and_an_unknown_name_changes_nothing(with_core):
    with_core("""
        def work(): return set()
        def refusal(place_type):
            try: core.configure(place_type, tuple(opcode.opname), *cpython.opcode_tables())
            except (TypeError, ValueError) as error: return str(error)
        Brief = collections.namedtuple("Brief", "opcode line function")
        assert refusal(Brief) is None
        assert "field 'colour'" in refusal(collections.namedtuple("Odd", "line colour"))
        assert "must be a named tuple" in refusal(dict)
        core.start((0, False, False), 0, False); work(); readout = core.stop(True)
        [place] = [row.place for row in readout.rows if row.type == "set"]
        assert type(place) is Brief and place == ("CALL", work.__code__.co_firstlineno, "work")
        """)


def test_what_works_without_the_core_agrees_with_it():
    assert (marker.OPTED_IN, marker.OPTED_OUT) == (core.OPTED_IN, core.OPTED_OUT)
    assert set(core.ROW_KINDS) - {"statistic"} == ROW_KINDS.keys() - {"sample", "call"}


def test_rows_can_be_read_again_and_by_two_readers_at_once(with_core):
    with_core("""
        def work(): return bytes(1 << 20), bytes(5)
        core.start((0, False, False), 0, False); work(); rows = core.stop(True).rows
        pairs = list(zip(rows, rows, strict=True))
        assert len(pairs) == len(rows) and all(left == right for left, right in pairs)
        sizes = [row.bytes for row in rows if row.type == "bytes"]
        assert sizes == [sys.getsizeof(bytes(1 << 20)), sys.getsizeof(bytes(5))]
        """)
