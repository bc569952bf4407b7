"""Tells whether a variable may be read by its name alone, with no instruction that loads it."""

import ast
import re

from .liveness import Scope, called_name
from .program_source import ProgramSource

#: These see all of a scope's variables when they are called with no namespace of their own.
_WITHOUT_ARGUMENTS = {"locals", "vars", "breakpoint", "set_trace", "interact", "embed"}
_EVALUATORS = {"eval", "exec"}
#: These look names up in their caller's frame: pandas, numexpr, timeit, cProfile and statsmodels have them.
_TAKING_TEXT = {
    "query",
    "evaluate",
    "timeit",
    "repeat",
    "run",
    "runctx",
    "dmatrix",
    "dmatrices",
    "from_formula",
}
_FRAME_ATTRIBUTES = {"f_locals", "f_globals", "getargvalues"}
#: These give an object's address, through which its memory can be read with no reference to it.
_ADDRESS_ATTRIBUTES = {"ctypes", "data_ptr", "buffer_info", "__array_interface__", "buffers"}
_ADDRESS_FUNCTIONS = {"addressof", "id", "cast", "byref", "as_ctypes", "from_buffer", "c_char_p"}
_MAIN_GUARD = re.compile(r"""__name__\s*[=!]=\s*['"]__main__['"]|['"]__main__['"]\s*[=!]=\s*__name__""")


def _texts(node: ast.AST) -> list[str]:
    return [one.value for one in ast.walk(node) if isinstance(one, ast.Constant) and type(one.value) is str]


def _is_evaluated(scope: Scope, name: str, is_global: bool) -> bool:
    word = re.compile(rf"\b{name}\b")
    for call in (node for node in ast.walk(scope) if isinstance(node, ast.Call)):
        called = called_name(call)
        if (called in _WITHOUT_ARGUMENTS and not call.args) or (called == "globals" and is_global):
            return True
        if called in _EVALUATORS and isinstance(call.func, ast.Name):
            return True
        if called in _EVALUATORS | _TAKING_TEXT and any(map(word.search, _texts(call))):
            return True
    # As in pandas' `query("x > @limit")`, in DuckDB's `sql("select * from frame")`, and in a formula.
    in_text = re.compile(rf"(@|\bselect\b.*\b(from|join)\b.*|^\s*from\s+|~.*)\b{name}\b", re.I | re.S)
    return any(map(in_text.search, _texts(scope)))


def _has_address_taken(scope: Scope, name: str) -> bool:
    for node in ast.walk(scope):
        if isinstance(node, ast.Attribute) and node.attr in _ADDRESS_ATTRIBUTES:
            given: list[ast.expr] = [node.value]
        else:
            given = (
                node.args if isinstance(node, ast.Call) and called_name(node) in _ADDRESS_FUNCTIONS else []
            )
        if any(getattr(one, "id", "") == name for part in given for one in ast.walk(part)):
            return True
    return False


def _is_reached_as_attribute(source: ProgramSource, file: str, name: str) -> bool:
    """Whether any of the program's files gets hold of the module `__main__`, and may want this of it."""
    for other in {file, *source.files}:
        text = _MAIN_GUARD.sub("", source.text(other) or "")
        has_module = "__main__" in text or (other == file and re.search(r"modules\b.*__name__", text))
        if has_module and re.search(rf"\b{name}\b|import \*|getattr|vars\(|__dict__", text):
            return True
    return False


def may_be_read_indirectly(source: ProgramSource, file: str, scope: Scope, name: str) -> bool:
    is_global = isinstance(scope, ast.Module)
    trees = [source.tree(file), *(tree for _, tree in source.mentioning(*_FRAME_ATTRIBUTES))]
    if any(
        getattr(node, "attr", "") in _FRAME_ATTRIBUTES for tree in trees if tree for node in ast.walk(tree)
    ):
        return True
    return (
        _is_evaluated(scope, name, is_global)
        or _has_address_taken(scope, name)
        or (is_global and _is_reached_as_attribute(source, file, name))
    )
