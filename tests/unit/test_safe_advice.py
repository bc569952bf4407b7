"""Where `del` and `__slots__` are safe, judged from the source."""

import ast
import dis
import inspect
import json.decoder
import tarfile
import textwrap

import pytest

from _aprof.explain.class_source import declaration_of, is_used_as_open
from _aprof.explain.indirect_reads import may_be_read_indirectly
from _aprof.explain.liveness import _Graph, release_of, scope_of
from _aprof.explain.program_source import ProgramSource
from instrument import Place, Profile


def advice(tmp_path, source, other=""):
    """Says what to do about `data` while `peak()` is running: in `main`, or at the top level without one."""
    source = textwrap.dedent(source).lstrip("\n")
    (tmp_path / "app.py").write_text(source)
    (tmp_path / "other.py").write_text(other)
    file, tree = str(tmp_path / "app.py"), ast.parse(source)
    call = next(n for n in ast.walk(tree) if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "peak")
    main = next((node for node in tree.body if getattr(node, "name", "") == "main"), None)
    function, first_line = ("main", main.lineno) if main else ("<module>", 1)
    frame = Place(function, "__main__", file, first_line, 0, call.lineno, call.col_offset, call.end_lineno)
    files = ProgramSource(Profile(), {file, str(tmp_path / "other.py")})
    if may_be_read_indirectly(files, file, scope_of(tree, frame), "data"):
        return None
    if not (release := release_of(tree, frame, "data")):
        return None
    line = release.statement.end_lineno if release.is_after else release.statement.lineno
    return f"{'del' if release.can_delete else 'None'} {'after' if release.is_after else 'before'} {line}"


def in_main(body):
    return "def main(flag):\n" + textwrap.indent(body, "    ")


#: With the advice at the top level. In a function each line is one further down.
SAFE = {
    "data = load()\nuse(data)\nother()\npeak()": ("del after", 2),
    "data = load()\nfor x in data:\n    use(x)\npeak()": ("del after", 3),
    "data = load()\nuse(data)\nif flag:\n    peak()": ("del after", 2),
    "data = load()\npeak()\ndata = load()\nuse(data)": ("del after", 1),
    "data = load()\nuse([data[n] for n in flag])\npeak()": ("del after", 2),
    "data = load()\nuse(sum(data[n] for n in flag))\npeak()": ("del after", 2),
    "data = load()\ntry:\n    use(data)\nexcept OSError:\n    log(data)\npeak()": ("del after", 5),
    "data = load()\nprint('the data is loaded')\npeak()": ("del after", 1),
    "for _ in flag:\n    data = peak()\n    use(data)": ("del after", 3),
    "for _ in flag:\n    data = peak()\n    use(data)\nuse(data)": ("None before", 2),
    "if flag:\n    data = load()\npeak()": ("None after", 2),
    "data = load()\npeak()\ndel data": ("None after", 1),
}
UNSAFE = [
    "data = load()\npeak()\nuse(data)",
    "data = load()\npeak()\nif flag:\n    use(data)",
    "data = load()\nwhile flag:\n    use(data)\n    peak()",
    "data = load()\nfor _ in flag:\n    peak()\n    if flag:\n        continue\n    use(data)",
    "data = load()\ntry:\n    peak()\nexcept OSError:\n    use(data)",
    "data = load()\ntry:\n    peak()\n    data = load()\nfinally:\n    use(data)",
    "data = load()\nwith suppress(OSError):\n    peak()\n    data = load()\nuse(data)",
    "data = load()\nlater = lambda: data\npeak()",
    "data = load()\ndef later():\n    return data\npeak()",
    "data = load()\nlazy = (data[n] for n in flag)\npeak()\nuse(lazy)",
    "data = load()\nuse([lambda: data for _ in flag])\npeak()",
    "data = load()\npeak()\nuse([data[n] for n in flag])",
    "data = load()\npeak()\nclass Late:\n    size = len(data)",
    "data = load()\npeak()\ndata += flag",
    "data = load()\npeak()\nfirst, second = flag, data",
    "data = load()\npeak()\nuse([data for data in flag])\nuse(data)",
    "data = load()\npeak()\nuse(f'{data}')",
    "data = load()\npeak()\nuse(locals())",
    "data = load()\naddress = data.ctypes.data\npeak()\nuse(address)",
    "data = load()\naddress = ctypes.addressof(data)\npeak()\nuse(address)",
    "data = load()\npeak()\neval(flag)",
    "data = load()\npeak()\nframe.query('x in @data')",
    "data = load()\npeak()\nduckdb.sql('SELECT * FROM data')",
    "data = load()\npeak()\nuse(sys._getframe().f_locals)",
    "data = load()\nmatch peak():\n    case 1:\n        use(data)",
]


@pytest.mark.parametrize("body", SAFE)
def test_del_goes_after_the_last_use(tmp_path, body):
    words, line = SAFE[body]
    assert advice(tmp_path, body) == f"{words} {line}"
    assert advice(tmp_path, in_main(body)) == f"{words} {line + 1}"


@pytest.mark.parametrize("body", UNSAFE)
def test_no_del_for_a_name_that_can_still_be_read(tmp_path, body):
    assert advice(tmp_path, body) is None
    assert advice(tmp_path, in_main(body)) is None


def test_an_argument_is_deleted_at_the_start(tmp_path):
    assert advice(tmp_path, 'def main(data):\n    """Text."""\n    peak()') == "del before 3"


def test_a_global_is_not_confused_with_a_functions_own_variable(tmp_path):
    assert advice(tmp_path, "def size(data):\n    return len(data)\ndata = load()\npeak()") == "del after 3"


@pytest.mark.parametrize(
    "other", ["from __main__ import data", "import sys\ndef late():\n    return sys.modules['__main__'].data"]
)
def test_no_del_for_a_global_that_another_module_reads(tmp_path, other):
    assert (
        advice(tmp_path, "data = load()\npeak()", "if __name__ == '__main__':\n    data = 1") == "del after 1"
    )
    assert advice(tmp_path, "data = load()\npeak()", other) is None


def test_the_graph_has_a_handler_wherever_the_exception_table_has_one():
    functions = [
        function
        for module in (tarfile, json.decoder, inspect)
        for owner in (module, *(value for value in vars(module).values() if inspect.isclass(value)))
        for function in vars(owner).values()
        if inspect.isfunction(function) and function.__code__.co_exceptiontable
    ]
    assert len(functions) > 30
    for function in functions:
        code = dis.Bytecode(function)
        expected = [
            any(entry.start <= one.offset < entry.end for entry in code.exception_entries)
            for one in code
            if one.opname != "EXTENDED_ARG"
        ]
        assert list(map(bool, _Graph(function.__code__).handlers)) == expected, function


POINT = "class Point:\n    def __init__(self):\n        self.x = self.y = 0\n"


def could_have_slots(source):
    tree = ast.parse(source)
    found = declaration_of(tree, "Point")
    return bool(found) and not is_used_as_open(tree, "Point", found.attributes)


@pytest.mark.parametrize(
    "rest",
    [
        "",
        "points = [Point()]\nfor one in points:\n    one.x = 1",
        "thread = Thread()\nthread.daemon = True",
        "class Other:\n    def __init__(self):\n        self.x = self.note = 1",
        "print(vars(arguments))",
    ],
)
def test_slots_are_safe(rest):
    assert could_have_slots(POINT + rest)


@pytest.mark.parametrize(
    "rest",
    [
        "first = Point()\nif debug:\n    first.note = 1",
        "things = [Point()]\nthings[0].note = 1",
        "things = []\nthings.append(Point())\nfor one in things:\n    one.note = 1",
        "def mark(one):\n    one.note = one.x",
        "def mark(point):\n    setattr(point, name, 1)",
        "def watch(point):\n    return weakref.ref(point)",
        "def save(point):\n    return point.__dict__",
        "json.dumps(things, default=vars)",
        "pickle.dumps(things, protocol=0)",
        "class Near(Point):\n    pass\nclass Failure(Near, Exception):\n    pass",
        "def mark(thing, name):\n    setattr(thing, name, 1)\nthings = [Point()]\nmark(things[0], 'note')",
        "    def copy(self):\n        return dict(self.__dict__)",
        "    def __getattr__(self, name):\n        pass",
    ],
)
def test_slots_are_not_safe(rest):
    assert not could_have_slots(POINT + rest)


def test_a_dataclass_that_slots_would_break_is_left_alone():
    start = "@dataclass\nclass Point(Base):\n    x: int\n    def __post_init__(self):\n        "
    assert could_have_slots(start + "self.x += 1")
    assert not could_have_slots(start + "self.cache = 1")
    assert not could_have_slots(start + "super().check()")
